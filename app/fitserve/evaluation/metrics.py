"""Measures answers against the truth.

Every metric but ROC AUC is a function of a few sums over the rows. Sums add up over the chunks of
a file, and taking some rows' sums away gives the metric without them, as the jackknife needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

LOSSES = frozenset({"log_loss", "rmse", "mae", "cost"})
"""The metrics of which less is better."""
OF_POSITIVE = frozenset({"precision", "recall", "f1"})
"""The metrics that, of two classes, are the positive one's."""

_CHANCE = 3
"""How many standard errors from zero a correlation must be, not to be taken for luck."""


@dataclass(frozen=True)
class Scored:
    """A model's answers for labelled rows."""

    truth: NDArray[Any]
    """Each row's class index, or its value in a regression."""
    answers: Floats
    """For each row, each class's probability (NaN from a model with none), or the one value."""
    predicted: NDArray[Any]
    """Like `truth`, as the model decided."""

    @property
    def width(self) -> int:
        return int(self.answers.shape[1])

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.truth[rows], self.answers[rows], self.predicted[rows])


def measure(
    truth: NDArray[Any],
    answers: Floats,
    predicted: NDArray[Any],
    positive: int | None,
    unscored: Sequence[int] = (),
    miss_cost: float | None = None,
) -> dict[str, float]:
    """The scores that these rows allow. F1 and AUC are means over the classes but `unscored`."""
    scored = Scored(truth, answers, predicted)
    scores = from_sums(sums(scored, truth[0])[0], positive, unscored, miss_cost)
    if ranking := class_auc(scored, positive, unscored):
        scores["roc_auc"] = ranking[0]
    return finite(scores)


def finite(scores: dict[str, Any]) -> dict[str, float]:
    return {name: float(score) for name, score in scores.items() if np.isfinite(score)}


def sums(scored: Scored, origin: float, units: Integers | None = None) -> Floats:
    """The sums of each unit's rows, or of all as one unit: an array of (unit, sum, class).

    A regression's values are counted from `origin`, one of them, so that squares lose no digits.
    """
    truth, width = scored.truth, scored.width
    units = np.zeros(len(truth), np.intp) if units is None else units
    losses = row_losses(truth, scored.answers)
    terms: list[tuple[Integers, Any]]
    if width == 1:
        moved = truth - origin
        terms = [(units, term) for term in (None, moved, moved**2, losses, np.sqrt(losses))]
    else:
        actual, said = units * width + truth, units * width + scored.predicted
        terms = [(actual, None), (said, None), (actual, actual == said), (actual, losses)]
    size = (units.max() + 1) * width
    totals = [np.bincount(bins, term, size).reshape(-1, width) for bins, term in terms]
    return np.stack(totals, axis=1, dtype=np.float64)


@np.errstate(all="ignore")
def from_sums(
    totals: Floats,
    positive: int | None,
    unscored: Sequence[int] = (),
    miss_cost: float | None = None,
) -> dict[str, Any]:
    """The metrics of one unit's sums, or arrays of them for many units'."""
    if totals.shape[-1] == 1:
        rows, values, squares, squared, absolute = np.moveaxis(totals[..., 0], -1, 0)
        return {
            # Rounded, so that the mean's own is 0.
            "r2": np.round(1 - squared / (squares - values**2 / rows), 12) + 0.0,
            "rmse": np.sqrt(squared / rows),
            "mae": absolute / rows,
        }
    actual, said, right, losses = np.moveaxis(totals, -2, 0)
    rows, judged = actual.sum(-1), _judged(actual, positive, unscored)
    scatter = (rows**2 - (actual**2).sum(-1)) * (rows**2 - (said**2).sum(-1))
    scores = {
        "accuracy": right.sum(-1) / rows,
        "log_loss": losses.sum(-1) / rows,
        "f1": (_share(2 * right, actual + said) * judged).sum(-1) / judged.sum(-1),
        "mcc": _share(right.sum(-1) * rows - (actual * said).sum(-1), np.sqrt(scatter)),
    }
    if positive is not None:
        scores["precision"] = _share(right, said)[..., positive]
        scores["recall"] = _share(right, actual)[..., positive]
        if miss_cost:
            scores["cost"] = (miss_cost * (actual - right) + said - right)[..., positive] / rows
    return scores


def constant_cost(positives: float, miss_cost: float) -> float:
    """A row's cost under the cheaper of the two constant answers, given the share of positives."""
    return min(miss_cost * positives, 1 - positives)


def class_auc(
    scored: Scored, positive: int | None, unscored: Sequence[int] = ()
) -> tuple[float, Floats] | None:
    """The mean of `auc` for each class against the rest. None where no two can be ranked."""
    if scored.width == 1 or np.isnan(scored.answers).any():
        return None
    sizes = np.bincount(scored.truth, minlength=scored.width)
    judged = np.flatnonzero(_judged(sizes, positive, unscored) & (sizes > 0))
    if np.count_nonzero(sizes) < 2 or not len(judged):
        return None
    areas, influence = [], np.zeros(len(scored.truth))
    for index in judged:
        area, own = auc(scored.truth == index, scored.answers[:, index])
        areas.append(area)
        influence += own / len(judged)
    return float(np.mean(areas)), influence


def auc(hits: NDArray[np.bool_], scores: Floats) -> tuple[float, Floats]:
    """The chance that a hit outscores a miss, and what each row adds to that (DeLong's terms)."""
    levels = np.unique(scores, return_inverse=True)[1]
    of_hits, of_misses = np.bincount(levels, hits), np.bincount(levels, ~hits)
    hit_count, miss_count = of_hits.sum(), of_misses.sum()
    misses_below = (of_misses.cumsum() - of_misses / 2) / miss_count
    hits_above = 1 - (of_hits.cumsum() - of_hits / 2) / hit_count
    area = float((of_hits * misses_below).sum() / hit_count)
    as_hit, as_miss = (misses_below - area) / hit_count, (hits_above - area) / miss_count
    return area, np.where(hits, as_hit[levels], as_miss[levels])


def row_losses(truth: NDArray[Any], answers: Floats) -> Floats:
    """Each row's log loss, or its squared error in a regression."""
    if answers.shape[1] == 1:
        return np.asarray((answers[:, 0] - truth) ** 2)
    given = answers[np.arange(len(truth)), truth]
    return np.asarray(-np.log(np.maximum(given, np.finfo(np.float64).eps)))


def clearly_lower(losses: Floats, others: Floats, errors: float) -> bool:
    """Whether the mean loss on the same rows is lower by more than so many standard errors."""
    gains = others - losses
    return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))


def baseline_answers(known: NDArray[Any], width: int, rows: int) -> Floats:
    """What can be said with no column at all: the share of each class, or the mean."""
    answer = [known.mean()] if width == 1 else np.bincount(known, minlength=width) / len(known)
    return np.tile(np.asarray(answer, dtype=np.float64), (rows, 1))


def beats(truth: NDArray[Any], answers: Floats, baseline: Floats) -> bool:
    """Whether the model is better than the baseline by more than luck.

    Accuracy cannot tell, since with skewed classes a useful model may never predict the small one.
    The loss can, unless class weights or a few wild values blur it: then the ranking decides.
    """
    losses, others = row_losses(truth, answers), row_losses(truth, baseline)
    if clearly_lower(losses, others, errors=2):
        return True
    if answers.shape[1] > 1:
        likeliest = Scored(truth, answers, answers.argmax(axis=1))
        correlation = from_sums(sums(likeliest, 0)[0], None)["mcc"]
    else:
        correlation = rank_correlation(truth, answers[:, 0]) if losses.sum() < others.sum() else 0
    return bool(correlation * np.sqrt(len(truth)) > _CHANCE)


@np.errstate(all="ignore")
def rank_correlation(first: Floats, second: Floats) -> float:
    """Spearman's, or 0 if either is constant."""
    return float(np.nan_to_num(np.corrcoef(_ranks(first), _ranks(second))[0, 1]))


def _ranks(values: Floats) -> Floats:
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[levels])


def _judged(sizes: NDArray[Any], positive: int | None, unscored: Sequence[int]) -> NDArray[Any]:
    """Which classes F1 and AUC are a mean over."""
    classes = np.arange(sizes.shape[-1])
    if positive is not None:
        return np.asarray(classes == positive)
    wanted = (sizes > 0) & ~np.isin(classes, unscored)
    return np.where(wanted.any(-1, keepdims=True), wanted, sizes > 0)


def _share(part: Any, whole: Any) -> Any:
    return np.where(whole > 0, part / whole, 0.0)
