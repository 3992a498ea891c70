"""Asks the live version about a new version's rows, and checks that their labels mean the same."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import quoted
from fitserve.evaluation.intervals import Dependence, left_out, margin_of, units_of
from fitserve.evaluation.metrics import Floats, Integers, Scored, auc, rank_correlation
from fitserve.report.evidence import Evidence
from fitserve.report.wording import percent
from fitserve.schema.columns import NumberColumn
from fitserve.schema.validator import Validator
from fitserve.store.manifest import Manifest
from fitserve.store.version import Version

_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000
_FALSE_ALARMS = 0.002
"""How often a live version that merely guesses may be taken for one that is worse than chance."""
OTHER_SCALE = 4
"""Numbers that have grown or shrunk so many times are taken to be in another unit."""
_OTHER_SCALE_IN_TIME = 20
_FEWEST_IN_PART, _LEAST_PART = 20, 0.05
_FEWEST_EXPECTED = 15
"""With fewer rows of the other classes to be expected, luck may leave nearly none."""


@dataclass(frozen=True)
class Replay:
    """The live version's answers for some of the new version's rows."""

    rows: Integers
    live: Scored
    dependence: Dependence
    keys: NDArray[Any]
    """Each row's group, or its place in time."""
    in_range: NDArray[np.bool_]
    """Whether the row's numbers are such as the live version was trained on."""

    def take(self, part: NDArray[np.bool_]) -> "Replay":
        rows, keys, in_range = self.rows[part], self.keys[part], self.in_range[part]
        return Replay(rows, self.live.take(part), self.dependence, keys, in_range)


def replay(live: Version, new: Manifest, evidence: Evidence, rows: Integers) -> Replay | None:
    """For a sample of these rows, less any that the live version refuses. None if none is left."""
    assert evidence.truth is not None
    schema, validation = live.manifest.inputs, new.scores.validation
    most = min(_MOST_ROWS, _MOST_CELLS // len(schema.columns))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:most])
    cells: dict[str, Any] = {
        column.name: list(map(column.show, values[rows].tolist()))
        for column, values in zip(new.inputs.columns, evidence.columns, strict=True)
    }
    dependence, keys = validation.dependence if validation else None, rows
    if validation and validation.column and evidence.groups is not None:
        groups = cells[validation.column] = [evidence.groups[row] for row in rows]
        keys = np.unique([group or "" for group in groups], return_inverse=True)[1]
    elif validation and validation.column in new.inputs.names:
        keys = evidence.columns[new.inputs.names.index(validation.column)][rows]
    asked = {name: cells.get(name, [None] * len(rows)) for name in schema.names}
    batch = Validator(schema).columns(asked, fill=True, keep_going=True)
    taken = np.setdiff1d(np.arange(len(rows)), [problem.row or 0 for problem in batch.problems])
    if len(taken) < 2:
        return None
    columns = [values[taken] for values in batch.columns]
    answers, chosen = live.scorer.predict(columns, live.manifest.decision)
    predicted = chosen if new.classes else answers[:, 0]
    scored = Scored(evidence.truth[rows[taken]], answers, predicted)
    in_range = np.ones(len(taken), dtype=bool)
    for column, values in zip(schema.columns, columns, strict=True):
        if isinstance(column, NumberColumn):
            in_range &= ~((values < column.low) | (values > column.ceiling))
    return Replay(rows[taken], scored, dependence, keys[taken], in_range)


def changed_labels(
    asked: Replay, new: Manifest, parts: Mapping[str, NDArray[np.bool_]]
) -> str | None:
    """Why the labels cannot mean what they did, in all rows or in one of the named parts.

    A part is of rows that may have been appended, whose fault the sound older ones would hide.
    """
    if change := _changed(asked, new, is_part=False):
        return change
    # A few rows on which the live version errs may be its mistakes, put right for the next.
    is_mixed_in = new.classes is not None and asked.dependence != "time"
    fewest = max(_FEWEST_IN_PART, _LEAST_PART * len(asked.rows) * is_mixed_in)
    for name, appended in parts.items():
        # On larger cases than it ever saw, a quantity's answers rightly fall short.
        part = appended if new.classes else appended & asked.in_range
        if part.sum() < fewest or appended.all():
            continue
        if change := _changed(asked.take(part), new, is_part=True) or _one_class(asked, part, new):
            return f"in {name}, {change}"
    return None


def _changed(asked: Replay, new: Manifest, *, is_part: bool) -> str | None:
    """A version that has decayed is only near chance."""
    truth, answers = asked.live.truth, asked.live.answers
    units = units_of(asked.keys, asked.dependence)
    alarms, scale = _FALSE_ALARMS / (10 if is_part else 1), OTHER_SCALE
    if is_part and asked.dependence == "time":
        # A trend may really turn or soar, so only how answers differ within a period counts.
        levels = [answers[units == unit].mean(axis=0) for unit in range(units.max() + 1)]
        answers, scale = answers - np.array(levels)[units], _OTHER_SCALE_IN_TIME
    if new.classes is None:
        if _is_reversed(truth > np.median(truth), answers[:, 0], units, alarms):
            return (
                "the live version is clearly worse than chance on the new labels, as if their "
                "order were reversed"
            )
        return _rescaled(truth, asked.live.answers[:, 0], scale)
    members = {index: np.flatnonzero(truth == index) for index in np.unique(truth).tolist()}
    means = {index: answers[rows].mean(axis=0) for index, rows in members.items()}
    for one, other in combinations(members, 2):
        if means[one][one] - means[one][other] >= means[other][one] - means[other][other]:
            continue
        rows = np.concatenate([members[one], members[other]])
        lead = answers[rows, one] - answers[rows, other]
        if _is_reversed(truth[rows] == one, lead, units[rows], alarms / math.comb(len(members), 2)):
            first, second = (quoted(str(new.classes[index])) for index in (one, other))
            return (
                f"the live version is clearly worse than chance on the new labels, as if {first} "
                f"and {second} were swapped"
            )
    return None


def _one_class(asked: Replay, part: NDArray[np.bool_], new: Manifest) -> str | None:
    """Outcomes that are not known yet tend to be exported as the usual class."""
    if new.classes is None:
        return None
    truth, order = asked.live.truth, np.argsort(asked.keys[~part], kind="stable")
    usual = np.bincount(truth[part]).argmax()
    is_negative = new.positive_class not in (None, new.classes[usual])
    if not is_negative and usual != np.bincount(truth[~part]).argmax():
        return None  # More examples of a rare class were added.
    # Where classes come in runs, as in a sorted file or in groups, only the runs are cases.
    others = truth[~part][order] != usual
    share = np.count_nonzero(np.diff(others)) / 2 / len(others)
    if asked.dependence == "time":  # Nor is it news if the class has come and gone before.
        periods = units_of(asked.keys[~part][order], "time")
        share = min(share, (np.bincount(periods, others) / np.bincount(periods)).min())
    foreseen = (1 - asked.live.answers[part, usual]).sum()
    expected = np.fmin(foreseen, share * part.sum())
    if expected < _FEWEST_EXPECTED or (truth[part] != usual).sum() > expected / 5:
        return None
    return (
        f"{percent((truth[part] == usual).mean())} of the labels are "
        f"{quoted(str(new.classes[usual]))}, as if their outcomes were not known yet"
    )


def _is_reversed(hits: NDArray[np.bool_], scores: Floats, units: Integers, alarms: float) -> bool:
    """Whether misses outscore hits by more than luck would make them in this share of tests."""
    if not 0 < hits.sum() < len(hits):
        return False
    area, influence = auc(hits, scores)
    by_chance = math.sqrt((len(hits) + 1) / (12 * hits.sum() * (~hits).sum()))
    units = np.unique(units, return_inverse=True)[1]
    error = max(by_chance, margin_of(left_out(area, influence, units)) / 1.96)
    return (area - 0.5) / error < NormalDist().inv_cdf(alarms)


@np.errstate(all="ignore")
def _rescaled(truth: Floats, predicted: Floats, scale: float) -> str | None:
    """Labels that the live version still ranks well, at many times its size, changed their unit."""
    ratio = np.abs(truth).mean() / np.abs(predicted).mean()
    if 1 / scale < ratio < scale or rank_correlation(truth, predicted) < 0.5:
        return None
    return (
        f"the new labels are {ratio:.3g} times the size of the live version's answers, as if they "
        "were in another unit"
    )
