"""Checks that a retrain's labels mean what they did, by the live version's answers for its rows."""

import math
from collections.abc import Callable, Iterator
from itertools import compress
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import listed, quoted
from fitserve.evaluation.intervals import left_out, margin_of, units_of
from fitserve.publishing.context import LIMITS, Context, Replay, hold_back
from fitserve.report.wording import percent
from fitserve.tasks.metrics import Floats, Integers, Scored, auc, rank_correlation

Part = NDArray[np.bool_] | None
Judge = Callable[[Context, Replay, Part], str | None]
"""Gives the fault of a part of the rows, or of all, if they have one."""

_WORSE_THAN_CHANCE = "the live version is clearly worse than chance on the new labels"
_MOST_PAIRS = 50


def changed_labels(judge: Judge, context: Context) -> Iterator[Finding]:
    """Whether the labels cannot mean what they did. A version that decayed is only near chance.

    Rows that may have been appended are judged again, since sound older ones would hide a fault.
    """
    if not (replay := context.replay(context.rows)):
        return
    parts: dict[str, Part] = {"": None}
    if replay.overlap:
        parts["in the new rows, "] = ~replay.overlap.matches
    parts[f"in the rows after the first {context.live.rows:,}, "] = replay.rows >= context.live.rows
    if context.validation.by_time:
        parts["in the latest rows, "] = np.isin(replay.rows, context.tested)
    for where, part in parts.items():
        if (part is None or not part.all()) and (fault := judge(context, replay, part)):
            yield hold_back("labels_changed", where + fault)
            return


def of_values(context: Context, replay: Replay, part: Part) -> str | None:
    if part is not None:
        # On larger cases than it ever saw, a regression's answers rightly fall short.
        replay = replay.take(part & replay.in_range)
        if len(replay.rows) < LIMITS.fewest_appended:
            return None
    truth, predicted = replay.live.truth, replay.live.predicted
    if _is_reversed(truth > np.median(truth), predicted, _units(context, replay), _alarms(part)):
        return f"{_WORSE_THAN_CHANCE}, as if their order were reversed"
    scale = LIMITS.other_unit
    with np.errstate(all="ignore"):
        ratio = np.abs(truth).mean() / np.abs(predicted).mean()
        if 1 / scale < ratio < scale or rank_correlation(truth, predicted) < LIMITS.still_ranked:
            return None
    return (
        f"the new labels are {ratio:.3g} times the size of the live version's answers, as if they "
        "were in another unit"
    )


def of_classes(context: Context, replay: Replay, part: Part) -> str | None:
    if part is None:
        return _swapped(context, replay, part)
    if _is_too_small(context, part):
        return None
    return _swapped(context, replay.take(part), part) or _one_class(context, replay, part)


def of_labels(context: Context, replay: Replay, part: Part) -> str | None:
    if part is not None and _is_too_small(context, part):
        return None
    own = replay if part is None else replay.take(part)
    return _swapped(context, own, part) or _lost_labels(context, own.live, replay.live)


def _lost_labels(context: Context, part: Scored, whole: Scored) -> str | None:
    """An export may hold untagged rows, or lack some labels, or all but one of each row's."""
    labels, rows = [*map(str, context.new.task.classes)], len(part.truth)
    shares = np.array([context.live.label_shares.get(label, 0) for label in labels])
    found, usual, sizes = part.truth.sum(axis=0), rows * shares, part.truth.sum(axis=1)
    if rows < len(whole.truth) and (found - 2 * usual).clip(0).sum() > rows / 2:
        return None  # More examples of rare labels were added.
    expected = np.minimum(part.answers.sum(axis=0), usual)
    # In a sorted file, what a part lacks is in the rest.
    lacking = len(whole.truth) * shares - whole.truth.sum(axis=0)
    if _has_vanished(found.sum(), expected.sum()) and lacking.sum() > usual.sum() / 2:
        return f"{percent((sizes == 0).mean())} of the rows have no label, as if not tagged yet"
    if (is_lost := _has_vanished(found, expected) & (lacking > usual / 2)).any():
        return f"hardly any row has {listed(compress(labels, is_lost))}, as if an export lost that"
    further = expected.sum() - np.count_nonzero(sizes)
    if (
        _has_vanished((sizes > 1).sum(), further)
        and lacking.sum() > further / 2
        and shares.sum() > 1
    ):
        return "hardly any row has several labels, as if each had lost all but one"
    return None


def _has_vanished(found: Any, expected: Any) -> Any:
    return (expected >= LIMITS.fewest_expected) & (found <= LIMITS.vanished * expected)


def _is_too_small(context: Context, part: NDArray[np.bool_]) -> bool:
    """A few rows on which the live version errs may be its mistakes, put right for the next."""
    least = 0 if context.validation.by_time else LIMITS.least_appended * len(part)
    return bool(part.sum() < max(LIMITS.fewest_appended, least))


def _swapped(context: Context, replay: Replay, part: Part) -> str | None:
    """Whether the live version tends to give rows with just one of two labels the other."""
    task, answers, units = context.new.task, replay.live.answers, _units(context, replay)
    has = task.ideal_answers(replay.live.truth)
    sizes = has.sum(axis=0)
    means = has.T @ answers / sizes.clip(1)[:, np.newaxis]
    leads = means.diagonal()[:, np.newaxis] - means
    # How clearly the mean answers are the wrong way round, which picks the pairs worth a test.
    signs = np.triu(-(leads + leads.T) * np.sqrt(np.minimum.outer(sizes, sizes)))
    suspects = np.argwhere(signs > 0)[np.argsort(-signs[signs > 0], kind="stable")]
    # Of the pairs that it cannot tell apart, which alone raise false alarms, half are suspects.
    alarms = _alarms(part) / (min(math.comb(np.count_nonzero(sizes), 2), 2 * len(suspects)) or 1)
    for one, other in suspects[:_MOST_PAIRS].tolist():
        rows = has[:, one] != has[:, other]
        lead = answers[rows, one] - answers[rows, other]
        if _is_reversed(has[rows, one] > 0, lead, units[rows], alarms):
            first, second = (quoted(str(task.classes[index])) for index in (one, other))
            return f"{_WORSE_THAN_CHANCE}, as if {first} and {second} were swapped"
    return None


def _one_class(context: Context, replay: Replay, part: NDArray[np.bool_]) -> str | None:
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
    if not _has_vanished(found, expected):
        return None
    return (
        f"{percent(1 - found / part.sum())} of the labels are {quoted(str(task.label(usual)))}, "
        "as if their outcomes were not known yet"
    )


def _units(context: Context, replay: Replay) -> Integers:
    return units_of(replay.keys, context.validation.dependence)


def _alarms(part: Part) -> float:
    return LIMITS.false_alarms if part is None else LIMITS.false_alarms_in_part


def _is_reversed(hits: NDArray[np.bool_], scores: Floats, units: Integers, alarms: float) -> bool:
    """Whether misses outscore hits by more than luck would make them in this share of tests."""
    if not 0 < hits.sum() < len(hits):
        return False
    area, influence = auc(hits, scores)
    by_chance = math.sqrt((len(hits) + 1) / (12 * hits.sum() * (~hits).sum()))
    units = np.unique(units, return_inverse=True)[1]
    error = max(by_chance, margin_of(left_out(area, influence, units)) / 1.96)
    return (area - 0.5) / error < NormalDist().inv_cdf(alarms)
