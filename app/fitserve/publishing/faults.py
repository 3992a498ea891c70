"""Checks for faults of a retrain's columns that no score shows, as both versions get them."""

import math
from collections.abc import Iterator

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import listed, quoted
from fitserve.publishing.context import LIMITS, Context, hold_back
from fitserve.report.wording import percent
from fitserve.schema.columns import DateColumn


def new_leakage(context: Context) -> Iterator[Finding]:
    """A column that was honest may be filled in afterwards in a later export.

    A model that is better for more rows rests on the columns that it did before.
    """
    live, notes, metric = context.live, context.evidence.notes, context.new.task.skill_metric
    before, now = live.scores.metrics.get(metric, 1), context.new.scores.metrics.get(metric, 0)
    leaps = now > max(LIMITS.near_perfect, before + LIMITS.leap * (1 - before))
    is_perfect = any(note.code == "near_perfect" for note in notes)
    if context.has_same_data or before >= LIMITS.near_perfect or not (leaps or is_perfect):
        return
    leaks = [str(note.column) for note in notes if note.code == "leak"]
    if not leaks and live.scores.beats_baseline:
        leaks = [
            name
            for name, old, new in _influences(context)
            if new - old > min(LIMITS.much_influence, (1 - old) / 2)
        ]
    if leaks:
        reason = f"its score is suddenly nearly perfect, as by target leakage from {listed(leaks)}"
        yield hold_back("target_leakage", reason, leaks[0])


def fallen_score(context: Context) -> Iterator[Finding]:
    """The rows cannot tell a misaligned column from one that has ceased to matter."""
    theirs, ours, metric = context.live.scores, context.new.scores, context.new.task.skill_metric
    if context.has_same_data or theirs.validation != ours.validation:
        return
    before, after = (each.metrics.get(metric, math.nan) for each in (theirs, ours))
    spread = max(each.spread.get(metric, 0) for each in (theirs, ours))
    if before - after > max(LIMITS.far_below, 2 * spread):
        faded = [
            name
            for name, old, new in _influences(context)
            if old >= LIMITS.much_influence and new < LIMITS.faded * old
        ]
        yield Finding(
            "score_fell",
            f"Its own {metric} of {after:.3f} is far below the {before:.3f} that the live version "
            "had"
            + (f", and it makes little use of {listed(faded)}, unlike that one" if faded else "")
            + ". Check the file for a misaligned column or wrong labels.",
        )


def _influences(context: Context) -> list[tuple[str, float, float]]:
    """Each column that both versions use, with its influence in the live one and in the new."""
    old, new = (
        {column.name: column.weight for column in profile.columns} if profile else {}
        for profile in (context.live_profile, context.profile)
    )
    return [(name, old[name], new[name]) for name in old if name in new]


def constant_columns(context: Context) -> Iterator[Finding]:
    """A failed join leaves one value, or a missing one, in nearly all rows of a column."""
    if context.has_same_data or not (before := context.live_profile) or not context.columns:
        return
    mattered = {each.name: each for each in before.columns if each.weight >= LIMITS.least_influence}
    for column in context.new.inputs.columns:
        # A short period rightly holds one value of a date or a year.
        moves_on = isinstance(column, DateColumn) or getattr(column, "rising", False)
        if column.name not in mattered or moves_on:
            continue
        values = context.columns[column.name]
        usual = max(each.rows for each in mattered[column.name].histograms[0].bins) / before.rows
        _, first, counts = np.unique(values, return_index=True, return_counts=True)
        expected, varied = (1 - usual) * len(values), len(values) - counts.max()
        if expected >= LIMITS.fewest_varied and varied <= LIMITS.vanished * expected:
            state = "has one value" if column.filled(values)[first[counts.argmax()]] else "is empty"
            yield hold_back(
                "column_constant",
                f"{quoted(column.name)}, which the live version relies on, now {state} in "
                f"{percent(counts.max() / len(values))} of the rows, as after a failed join",
                column.name,
            )


def older_file(context: Context) -> Iterator[Finding]:
    """A model for later rows gets its score only on those that come soon after its own."""
    if not context.validation.tests_later_rows or context.new.rows >= context.live.rows:
        return
    overlap = replay.overlap if (replay := context.replay(context.rows)) else None
    if overlap and overlap.matches.all() and overlap.is_significant:
        reason = "its rows are only some of the live version's, so the file may be an older one"
        yield hold_back("older_file", reason)
