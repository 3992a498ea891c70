"""Faults of a retrain's file that no contest shows, since both versions are scored on that file."""

from collections.abc import Iterator

import numpy as np

from fitserve.errors import listed, quoted
from fitserve.evaluation.metrics import Integers
from fitserve.monitoring.profile import Profile, read_profile
from fitserve.publishing.contest import Verdict
from fitserve.publishing.seen import read_seen
from fitserve.report.evidence import Evidence
from fitserve.report.wording import percent
from fitserve.schema.columns import Column, DateColumn, NumberColumn
from fitserve.store.manifest import Manifest
from fitserve.store.version import Version

_FAR_FROM_PERFECT = 0.9
_FAR_BELOW = 0.15
_MATTERS, _SHIFT = 0.05, 0.2
"""As shares of a model's influence."""
_FEWEST_VARIED = 20
_EARLIER, _FEWER = 0.02, 0.1
"""As shares of the live version's time, and of its rows."""


def find_faults(live: Version, new: Manifest, evidence: Evidence, profile: Profile) -> Verdict:
    """For two versions that answer the same question. `profile` is the new one's."""
    if new.data_sha256 == live.manifest.data_sha256:
        return Verdict()
    old, before = live.manifest, read_profile(live.path)
    now = {column.name: column.weight for column in profile.columns}
    then = {column.name: column.weight for column in before.columns} if before else {}
    weights = {name: (then[name], now[name]) for name in then if name in now}
    faults = (
        *_new_leaks(old, new, evidence, weights),
        *(_emptied(before, new, evidence) if before else ()),
        *_older(live, new, evidence),
    )
    return Verdict(faults, "" if faults else _fall(old, new, weights))


def _new_leaks(
    live: Manifest, new: Manifest, evidence: Evidence, weights: dict[str, tuple[float, float]]
) -> Iterator[str]:
    """A column that was honest may be filled in afterwards in a later export.

    A model that is better for more rows rests on the columns that it did before.
    """
    before = live.scores.metrics.get(_metric(live), 1)
    leaps = new.scores.metrics.get(_metric(new), 0) > max(_FAR_FROM_PERFECT, 1 - (1 - before) / 4)
    is_perfect = any(note.code == "near_perfect" for note in evidence.notes)
    if before >= _FAR_FROM_PERFECT or not (leaps or is_perfect):
        return
    leaks = [str(note.column) for note in evidence.notes if note.code == "leak"]
    if not leaks and live.scores.beats_baseline:
        leaks = [
            name
            for name, (then, now) in weights.items()
            if now - then > min(_SHIFT, (1 - then) / 2)
        ]
    if leaks:
        yield f"its score is suddenly nearly perfect, as if {listed(leaks)} gave the answer away"


def _emptied(before: Profile, new: Manifest, evidence: Evidence) -> Iterator[str]:
    """A failed join leaves one value, or a gap, in nearly all rows of a column."""
    mattered = {each.name: each for each in before.columns if each.weight >= _MATTERS}
    for column, values in zip(new.inputs.columns, evidence.columns, strict=True):
        if column.name not in mattered or _moves_on(column):
            continue
        usual = max(each.rows for each in mattered[column.name].histograms[0].bins) / before.rows
        _, first, counts = np.unique(values, return_index=True, return_counts=True)
        expected = (1 - usual) * len(values)
        if expected >= _FEWEST_VARIED and len(values) - counts.max() <= expected / 5:
            state = "has one value" if column.filled(values)[first[counts.argmax()]] else "is empty"
            yield (
                f"{quoted(column.name)}, which the live version relies on, now {state} in "
                f"{percent(counts.max() / len(values))} of the rows, as after a failed join or in "
                "another season"
            )


def _older(live: Version, new: Manifest, evidence: Evidence) -> Iterator[str]:
    """A model for later rows gets its score only on those that come soon after its own."""
    old, validation = live.manifest, live.manifest.scores.validation
    if not validation or not (validation.kind == "time" or validation.time):
        return
    name = validation.time_column or ""
    theirs, ours = ({c.name: c for c in each.inputs.columns}.get(name) for each in (old, new))
    if isinstance(theirs, DateColumn | NumberColumn) and isinstance(ours, type(theirs)):
        short, span = theirs.high - ours.high, theirs.high - theirs.low
        if short <= _EARLIER * span:
            return
        times = evidence.columns[new.inputs.names.index(name)]
        latest = np.flatnonzero(times >= np.nanquantile(times, 0.95))
        # If its latest rows are new, the live version's time may end in a slip.
        if not (short < span / 2 and _holds_new(live, new, evidence, latest)):
            yield (
                f"its {quoted(name)} ends at {ours.show(ours.high)} and the live version's at "
                f"{theirs.show(theirs.high)}, as if the file were an older one"
            )
    elif new.rows < (1 - _FEWER) * old.rows:
        rows = np.arange(len(evidence.columns[0]))
        if _holds_new(live, new, evidence, rows) is False:
            yield "its rows are only some of the live version's, so the file may be an older one"


def _holds_new(live: Version, new: Manifest, evidence: Evidence, rows: Integers) -> bool | None:
    """Whether any of these rows is new to the live version. None if that cannot be told."""
    seen = read_seen(live.path)
    if seen is None or not seen.tells_apart(live.manifest.rows, new.inputs):
        return None
    return bool(seen.unseen(new.inputs, evidence, rows).any())


def _fall(live: Manifest, new: Manifest, weights: dict[str, tuple[float, float]]) -> str:
    """The rows cannot tell a misaligned column from one that has ceased to matter."""
    metric, theirs, ours = _metric(live), live.scores, new.scores
    if theirs.validation != ours.validation or metric not in theirs.metrics.keys() & ours.metrics:
        return ""
    before, after = theirs.metrics[metric], ours.metrics[metric]
    noise = max(each.spread.get(metric, 0) for each in (theirs, ours))
    if before - after <= max(_FAR_BELOW, 2 * noise):
        return ""
    faded = [name for name, (then, now) in weights.items() if then >= _SHIFT and now < then / 3]
    return (
        f"Its own {metric} of {after:.3f} is far below the {before:.3f} that the live version had"
        + (f", and it makes little use of {listed(faded)}, unlike that one" if faded else "")
        + ". Check the file for a misaligned column or wrong labels."
    )


def _metric(manifest: Manifest) -> str:
    return "mcc" if manifest.classes else "r2"


def _moves_on(column: Column) -> bool:
    """Whether a short period rightly holds one value of it."""
    return isinstance(column, DateColumn) or (isinstance(column, NumberColumn) and column.rising)
