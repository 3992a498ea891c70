"""The threshold of a two-class model, which predicts its positive class when P(positive) >= it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import CannotTrain
from fitserve.store.manifest import OperatingPoint
from fitserve.tasks.metrics import Floats, auc, clearly_lower
from fitserve.training.recipe.sections import Threshold

USUAL = 0.5
_ALMOST_NEVER = 0.2
"""So many positive answers for each positive row are too few to serve."""


def is_sought(rule: Threshold) -> bool:
    """Whether the threshold has to be found in the data."""
    return bool(rule.min_precision or rule.min_recall or rule.miss_cost)


def is_rare_event(rule: Threshold, actual: NDArray[np.bool_], chances: Floats) -> bool:
    """Whether nothing was asked, and 0.5 would waste a model that ranks the positives higher."""
    positives, others = actual.sum(), (~actual).sum()
    if rule.given().keys() - {"positive"} or not 0 < positives < others:
        return False
    luck = np.sqrt((len(actual) + 1) / (12 * positives * others))  # Mann and Whitney's.
    is_shy = (chances >= USUAL).sum() < _ALMOST_NEVER * positives
    return bool(is_shy and auc(actual, chances)[0] > 0.5 + 2 * luck)


def best_f1(actual: NDArray[np.bool_], chances: Floats) -> float:
    """The threshold of the highest expected F1 that passes no row less likely than the average.

    Each row counts by its probability. With so few positives, the labels' own best is mostly luck.
    """
    if not len(chances):
        return USUAL
    levels, counts = np.unique(chances, return_counts=True)
    called, expected = (each[::-1].cumsum()[::-1] for each in (counts, counts * levels))
    f1 = 2 * expected / (called + actual.sum())
    return _just_below(levels, int(np.lexsort((f1, levels >= chances.mean()))[-1]))


def threshold_for(rule: Threshold, actual: NDArray[np.bool_], chances: Floats) -> float:
    """The least cost, most recall at the least precision, or most precision at the least recall.

    Where the precision cannot be reached, it is the threshold that comes nearest.
    """
    if not is_sought(rule):
        return USUAL if rule.value is None else rule.value
    if rule.miss_cost:
        return _cheapest(rule.miss_cost, actual, chances)
    if not len(chances):  # A lone fold has no others to go by.
        return USUAL
    levels = np.unique(chances)
    precision, recall = _curve(actual, chances, levels)
    if rule.min_precision:
        allowed, order = precision >= min(rule.min_precision, precision.max()), (precision, recall)
    else:
        allowed, order = recall >= min(rule.min_recall or 0, recall.max()), (recall, precision)
    return _just_below(levels, np.lexsort((*order, allowed))[-1])


def _cheapest(miss_cost: float, actual: NDArray[np.bool_], chances: Floats) -> float:
    """If the probabilities are true, 1 / (1 + cost) is best. Another must be clearly cheaper.

    The cost is nearly level around its least, so the rows' own best is mostly their luck.
    """

    def costs(threshold: float) -> Floats:
        return np.where(actual, miss_cost * (chances < threshold), chances >= threshold)

    levels = np.unique([0, *chances, 1])
    called, right = _counts(actual, chances, levels)
    found = _just_below(levels, int(np.argmin(called - right - miss_cost * right)))
    in_theory = 1 / (1 + miss_cost)
    return found if clearly_lower(costs(found), costs(in_theory), errors=2) else in_theory


def _just_below(levels: Floats, best: int) -> float:
    """Halfway to the next lower chance decides these rows alike, and is not on a knife's edge."""
    if best == 0:
        return float(levels[0])
    halfway = (levels[best] + levels[best - 1]) / 2
    return float(halfway if halfway > levels[best - 1] else levels[best])


def operating_points(
    rule: Threshold, threshold: float, actual: NDArray[np.bool_], chances: Floats
) -> tuple[OperatingPoint, ...]:
    """Precision and recall at each hundredth and at the threshold, which must meet the rule."""
    if is_sought(rule) and (actual.all() or not actual.any()):
        raise CannotTrain(
            "No threshold can be found, since all held-out rows are of one class. Add later rows "
            "of the other, or set it with --threshold."
        )
    levels = np.unique([*(np.arange(1, 100) / 100), threshold])
    points = tuple(
        OperatingPoint(threshold=level, precision=precision, recall=recall)
        for level, precision, recall in zip(levels, *_curve(actual, chances, levels), strict=True)
    )
    chosen = next(point for point in points if point.threshold == threshold)
    if rule.min_precision and chosen.precision < rule.min_precision:
        raise CannotTrain(
            f"No threshold gives a precision of {rule.min_precision:g}. The best on held-out rows "
            f"is {np.floor(chosen.precision * 1000) / 1000:g}, with a recall of "
            f"{chosen.recall:.3f}. Ask for less, or add rows or columns."
        )
    return points


def _curve(actual: NDArray[np.bool_], chances: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """Precision and recall at each level. Where nothing is predicted, both are 0."""
    called, right = _counts(actual, chances, levels)
    return right / np.maximum(called, 1), right / max(actual.sum(), 1)


def _counts(actual: NDArray[np.bool_], chances: Floats, levels: Floats) -> tuple[Any, Any]:
    """How many rows reach each level, and how many of those are positive."""
    called = len(chances) - np.searchsorted(np.sort(chances), levels)
    return called, actual.sum() - np.searchsorted(np.sort(chances[actual]), levels)
