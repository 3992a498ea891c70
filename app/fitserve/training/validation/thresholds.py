"""The threshold of a two-class model, which predicts its positive class when P(positive) >= it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import CannotTrain
from fitserve.store.manifest import OperatingPoint
from fitserve.tasks.metrics import Floats, auc, clearly_lower
from fitserve.training.recipe.sections import Threshold

USUAL = 0.5
_ALMOST_NEVER = 0.2
"""So many positive answers for each positive row are too few to serve."""


class Ranking(NamedTuple):
    """Which rows are positive, their probabilities of being so, and their weights."""

    actual: NDArray[np.bool_]
    chances: Floats
    weights: Floats


def is_sought(rule: Threshold) -> bool:
    """Whether the threshold has to be found in the data."""
    return bool(rule.min_precision or rule.min_recall or rule.miss_cost)


def is_rare_event(rule: Threshold, ranking: Ranking) -> bool:
    """Whether nothing was asked, and 0.5 would waste a model that ranks the positives higher."""
    actual, chances, weights = ranking
    positives, others = weights[actual].sum(), weights[~actual].sum()
    if rule.given().keys() - {"positive"} or not 0 < positives < others:
        return False
    luck = np.sqrt((len(actual) + 1) / (12 * actual.sum() * (~actual).sum()))  # Mann and Whitney's.
    is_shy = weights[chances >= USUAL].sum() < _ALMOST_NEVER * positives
    return bool(is_shy and auc(*ranking)[0] > 0.5 + 2 * luck)


def best_f1(ranking: Ranking) -> float:
    """The threshold of the highest expected F1 that passes no row less likely than the average.

    Each row counts by its probability. With so few positives, the labels' own best is mostly luck.
    """
    actual, chances, weights = ranking
    if not len(chances):
        return USUAL
    levels, places = np.unique(chances, return_inverse=True)
    counts, mean = np.bincount(places, weights), np.average(chances, weights=weights)
    called, expected = (each[::-1].cumsum()[::-1] for each in (counts, counts * levels))
    f1 = 2 * expected / (called + weights[actual].sum())
    return _just_below(levels, int(np.lexsort((f1, levels >= mean))[-1]))


def threshold_for(rule: Threshold, ranking: Ranking) -> float:
    """The least cost, most recall at the least precision, or most precision at the least recall.

    Where the precision cannot be reached, it is the threshold that comes nearest.
    """
    if not is_sought(rule):
        return USUAL if rule.value is None else rule.value
    if rule.miss_cost:
        return _cheapest(rule.miss_cost, ranking)
    if not len(ranking.chances):  # A lone fold has no others to go by.
        return USUAL
    levels = np.unique(ranking.chances)
    precision, recall = _curve(ranking, levels)
    if rule.min_precision:
        allowed, order = precision >= min(rule.min_precision, precision.max()), (precision, recall)
    else:
        allowed, order = recall >= min(rule.min_recall or 0, recall.max()), (recall, precision)
    return _just_below(levels, np.lexsort((*order, allowed))[-1])


def _cheapest(miss_cost: float, ranking: Ranking) -> float:
    """If the probabilities are true, 1 / (1 + cost) is best. Another must be clearly cheaper.

    The cost is nearly level around its least, so the rows' own best is mostly their luck.
    """
    actual, chances, weights = ranking

    def costs(threshold: float) -> Floats:
        return weights * np.where(actual, miss_cost * (chances < threshold), chances >= threshold)

    levels = np.unique([0, *chances, 1])
    called, right = counts_at(ranking, levels)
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
    rule: Threshold, threshold: float, ranking: Ranking
) -> tuple[OperatingPoint, ...]:
    """Precision and recall at each hundredth and at the threshold, which must meet the rule."""
    if is_sought(rule) and (ranking.actual.all() or not ranking.actual.any()):
        raise CannotTrain(
            "No threshold can be found, since all held-out rows are of one class. Add later rows "
            "of the other, or set it with --threshold."
        )
    levels = np.unique([*(np.arange(1, 100) / 100), threshold])
    points = tuple(
        OperatingPoint(threshold=level, precision=precision, recall=recall)
        for level, precision, recall in zip(levels, *_curve(ranking, levels), strict=True)
    )
    chosen = next(point for point in points if point.threshold == threshold)
    if rule.min_precision and chosen.precision < rule.min_precision:
        raise CannotTrain(
            f"No threshold gives a precision of {rule.min_precision:g}. The best on held-out rows "
            f"is {np.floor(chosen.precision * 1000) / 1000:g}, with a recall of "
            f"{chosen.recall:.3f}. Ask for less, or add rows or columns."
        )
    return points


def _curve(ranking: Ranking, levels: Floats) -> tuple[Floats, Floats]:
    """Precision and recall at each level. Where nothing is predicted, both are 0."""
    called, right = counts_at(ranking, np.append(levels, 0))
    return right[:-1] / np.where(called > 0, called, 1)[:-1], right[:-1] / (right[-1] or 1)


def counts_at(ranking: Ranking, levels: Floats) -> tuple[Any, Any]:
    """How many rows reach each level, and how many of those are positive."""
    order = np.argsort(-ranking.chances)
    reached = np.searchsorted(-ranking.chances[order], -levels, side="right")
    weights = ranking.weights[order]
    called, right = (np.append(0, x.cumsum()) for x in (weights, weights * ranking.actual[order]))
    return called[reached], right[reached]
