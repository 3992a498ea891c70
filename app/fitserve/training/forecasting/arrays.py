"""Arithmetic on many series at once. Time is the last axis, and NaN is a period with no value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitserve.tasks.metrics import Floats


def mean(values: Floats, weights: Any = 1.0, axis: int = -1) -> Floats:
    """Of the values that are known, or NaN. The axis is kept, with one place."""
    known = ~np.isnan(values)
    total = (np.where(known, values, 0) * weights).sum(axis, keepdims=True)
    return np.asarray(total / (known * weights).sum(axis, keepdims=True))


def recent_mean(values: Floats, half_life: float) -> Floats:
    return mean(values, fading(values.shape[-1], half_life))


def fading(length: int, half_life: float) -> Floats:
    """Weights for so many periods, of which the last has 1. None is 0, however old."""
    return np.asarray(0.5 ** np.minimum(np.arange(length)[::-1] / half_life, 60))


def filled(values: Floats, other: Floats | float = 0.0) -> Floats:
    return np.where(np.isfinite(values), values, other)


def packed(values: Floats) -> Floats:
    """Each series' known values in their order, moved up to its end."""
    return np.take_along_axis(values, np.argsort(~np.isnan(values), kind="stable"), -1)


def changes(values: Floats, lag: int = 1) -> Floats:
    return values[..., lag:] - values[..., :-lag]


def cycles(values: Floats, season: int) -> Floats:
    """As (…, cycle, place in the season), where the next period would have place 0."""
    padding = np.full((*values.shape[:-1], -values.shape[-1] % season), np.nan)
    return np.concatenate([padding, values], -1).reshape(*values.shape[:-1], -1, season)


def windows(values: Floats, ends: Sequence[int], length: int) -> Floats:
    """So many periods before each end, as (end, series, period)."""
    periods = np.add.outer(ends, np.arange(-length, 0))
    inside = (periods >= 0) & (periods < values.shape[-1])
    cut = np.where(inside, values.take(periods, -1, mode="clip"), np.nan)
    return np.ascontiguousarray(cut.swapaxes(0, 1))
