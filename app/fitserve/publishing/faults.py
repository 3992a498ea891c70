"""Checks for faults of a retrain's file that no score shows, since both versions get that file."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import listed, quoted
from fitserve.evaluation.intervals import left_out, margin_of, units_of
from fitserve.publishing.context import LIMITS, Context, Replay, hold_back
from fitserve.report.wording import percent
from fitserve.schema.columns import DateColumn
from fitserve.tasks.metrics import Floats, Integers, auc, rank_correlation

_WORSE_THAN_CHANCE = "the live version is clearly worse than chance on the new labels"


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


def changed_labels(context: Context) -> Iterator[Finding]:
    """Whether the labels cannot mean what they did. A version that decayed is only near chance.

    Rows that may have been appended are judged again, since sound older ones would hide a fault.
    """
    if not (replay := context.replay(context.rows)):
        return
    judge = _JUDGES[context.new.task_name]
    if finding := judge(context, replay, None):
        yield finding
        return
    parts = {"the new rows": ~replay.overlap.matches} if replay.overlap else {}
    parts[f"the rows after the first {context.live.rows:,}"] = replay.rows >= context.live.rows
    if context.validation.by_time:
        parts["the latest rows"] = np.isin(replay.rows, context.tested)
    for name, part in parts.items():
        if not part.all() and (finding := judge(context, replay, part)):
            yield replace(finding, message=f"in {name}, {finding.message}")
            return


def _of_values(context: Context, replay: Replay, part: NDArray[np.bool_] | None) -> Finding | None:
    if part is not None:
        # On larger cases than it ever saw, a regression's answers rightly fall short.
        replay = replay.take(part & replay.in_range)
        if len(replay.rows) < LIMITS.fewest_appended:
            return None
    truth, predicted = replay.live.truth, replay.live.predicted
    answers, units, alarms = _for_ranking(context, replay, is_part=part is not None)
    if _is_reversed(truth > np.median(truth), answers[:, 0], units, alarms):
        reason = f"{_WORSE_THAN_CHANCE}, as if their order were reversed"
        return hold_back("labels_changed", reason)
    scale = LIMITS.other_unit
    with np.errstate(all="ignore"):
        ratio = np.abs(truth).mean() / np.abs(predicted).mean()
        if 1 / scale < ratio < scale or rank_correlation(truth, predicted) < LIMITS.still_ranked:
            return None
    return hold_back(
        "labels_changed",
        f"the new labels are {ratio:.3g} times the size of the live version's answers, as if they "
        "were in another unit",
    )


def _of_classes(context: Context, replay: Replay, part: NDArray[np.bool_] | None) -> Finding | None:
    if part is None:
        return _swapped(context, replay, is_part=False)
    # A few rows on which the live version errs may be its mistakes, put right for the next.
    least = 0 if context.validation.by_time else LIMITS.least_appended * len(part)
    if part.sum() < max(LIMITS.fewest_appended, least):
        return None
    return _swapped(context, replay.take(part), is_part=True) or _one_class(context, replay, part)


_JUDGES = {"regression": _of_values, "classification": _of_classes}


def _swapped(context: Context, replay: Replay, *, is_part: bool) -> Finding | None:
    truth = replay.live.truth
    answers, units, alarms = _for_ranking(context, replay, is_part=is_part)
    members = {index: np.flatnonzero(truth == index) for index in np.unique(truth).tolist()}
    means = {index: answers[rows].mean(axis=0) for index, rows in members.items()}
    for one, other in combinations(members, 2):
        if means[one][one] - means[one][other] >= means[other][one] - means[other][other]:
            continue
        rows = np.concatenate([members[one], members[other]])
        lead = answers[rows, one] - answers[rows, other]
        if _is_reversed(truth[rows] == one, lead, units[rows], alarms / math.comb(len(members), 2)):
            first, second = (quoted(str(context.new.task.label(index))) for index in (one, other))
            reason = f"{_WORSE_THAN_CHANCE}, as if {first} and {second} were swapped"
            return hold_back("labels_changed", reason)
    return None


def _one_class(context: Context, replay: Replay, part: NDArray[np.bool_]) -> Finding | None:
    """Outcomes that are not known yet tend to be exported as the usual class."""
    task = context.new.task
    truth, order = replay.live.truth, np.argsort(replay.keys[~part], kind="stable")
    usual = int(np.bincount(truth[part]).argmax())
    if task.positive in (None, usual) and usual != np.bincount(truth[~part]).argmax():
        return None  # More examples of a rare class were added.
    # Where classes come in runs, as in a sorted file or in groups, only the runs are cases.
    others = truth[~part][order] != usual
    share = np.count_nonzero(np.diff(others)) / 2 / len(others)
    foreseen = (1 - replay.live.answers[part, usual]).sum()
    expected, found = np.fmin(foreseen, share * part.sum()), (truth[part] != usual).sum()
    if expected < LIMITS.fewest_expected or found > LIMITS.vanished * expected:
        return None
    return hold_back(
        "labels_changed",
        f"{percent(1 - found / part.sum())} of the labels are {quoted(str(task.label(usual)))}, "
        "as if their outcomes were not known yet",
    )


def _for_ranking(
    context: Context, replay: Replay, *, is_part: bool
) -> tuple[Floats, Integers, float]:
    """The live version's answers, each row's unit, and the rate of false alarms to allow."""
    answers, units = replay.live.answers, units_of(replay.keys, context.validation.dependence)
    return answers, units, LIMITS.false_alarms_in_part if is_part else LIMITS.false_alarms


def _is_reversed(hits: NDArray[np.bool_], scores: Floats, units: Integers, alarms: float) -> bool:
    """Whether misses outscore hits by more than luck would make them in this share of tests."""
    if not 0 < hits.sum() < len(hits):
        return False
    area, influence = auc(hits, scores)
    by_chance = math.sqrt((len(hits) + 1) / (12 * hits.sum() * (~hits).sum()))
    units = np.unique(units, return_inverse=True)[1]
    error = max(by_chance, margin_of(left_out(area, influence, units)) / 1.96)
    return (area - 0.5) / error < NormalDist().inv_cdf(alarms)
