"""95% confidence intervals, by the jackknife: leave out each unit of rows, and see what moves.

Rows of one patient, or of one month, err together, so they are left out together.
"""

import math
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fitserve.tasks.metrics import LOSSES, RATIO, Floats, Integers

Dependence = Literal["group", "time"] | None
"""What ties rows together, if anything does."""

_MOST_UNITS = 1000
_PERIODS = 8
"""Few, since a period must be longer than the spells in which errors stay alike."""


def units_of(keys: NDArray[Any], dependence: Dependence) -> Integers:
    """Each row's unit, from 0 with none empty. `keys` hold its group, or its place in time."""
    if dependence is None:
        return np.random.default_rng(0).permutation(len(keys)) % _MOST_UNITS
    _, levels, counts = np.unique(keys, return_inverse=True, return_counts=True)
    if dependence == "group":
        return levels % _MOST_UNITS
    # So coarse a time, such as a year, is parted by the rows' order.
    if len(counts) < _PERIODS / 2:
        levels, counts = np.argsort(np.argsort(levels, kind="stable")), np.ones_like(levels)
    periods = (counts.cumsum() - counts) * _PERIODS // len(keys)
    return np.unique(periods, return_inverse=True)[1][levels]


def left_out(value: float, influence: Floats, units: Integers) -> Floats:
    """A value without each unit in turn, from what each row adds to it."""
    others = np.maximum(len(units) - np.bincount(units), 1)
    return np.asarray(value - np.bincount(units, influence) * len(units) / others)


def margin_of(replicates: Floats) -> float:
    """Half the width of the interval, from a value without each unit in turn. It may be inf."""
    count = len(replicates)
    if count < 2 or not np.isfinite(replicates).all():
        return math.inf
    return _student(count - 1) * math.sqrt((count - 1) * replicates.var())


def interval(metric: str, value: float, margin: float, cases: int) -> tuple[float, float] | None:
    """The interval within the metric's own range, or None if the rows cannot give one.

    `cases` is how many independent cases a share rests on at most. Ten right answers out of ten
    show no spread, and are still no proof of a perfect model.
    """
    if margin == math.inf:
        return None
    if metric in LOSSES or metric == RATIO:
        return _of_loss(value, margin)
    if metric in ("r2", "d2"):
        least, most = _of_loss(1 - value, margin)
        return 1 - most, 1 - least
    if metric == "mcc":
        low, high = wilson((1 + value) / 2, cases, margin / 2)
        return 2 * low - 1, 2 * high - 1
    return wilson(value, cases, margin)


def _of_loss(value: float, margin: float) -> tuple[float, float]:
    """A mean of losses is skewed, and nearer normal in logarithms."""
    factor = math.exp(min(margin / value, 50)) if value > 0 else 1
    return value / factor, value * factor


def wilson(share: float, cases: int, margin: float = 0) -> tuple[float, float]:
    """Wilson's interval, for so many independent cases, or as many as would give the margin."""
    variance = share * (1 - share)
    if variance < 1e-12 or margin < 1e-12:
        if not cases:
            return 0.0, 1.0
        variance, pull = max(variance, 0), 1.96**2 / cases
    else:
        pull = margin**2 / variance
    middle, reach = share + pull / 2, math.sqrt(pull * variance + pull**2 / 4)
    low, high = (middle - reach) / (1 + pull), (middle + reach) / (1 + pull)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


@cache
def _student(freedom: int) -> float:
    """The 97.5th percentile of Student's t. As an angle, t has a cosine's power for density."""
    edges = np.linspace(0, math.pi / 2, 20_001)
    mass = (np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)).cumsum()
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))
