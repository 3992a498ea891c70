"""The forecasts that a series gives of itself: naive ones, exponential smoothing and Theta.

A history is (origin, series, period), and a forecast (origin, series, step).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from fitserve.tasks.metrics import Floats
from fitserve.training.forecasting.arrays import (
    changes,
    cycles,
    fading,
    filled,
    mean,
    packed,
    recent_mean,
)
from fitserve.training.forecasting.seasons import without_seasons


class _Smoother(NamedTuple):
    """Exponential smoothing: the shares of an error that the level and the slope take."""

    level: float
    slope: float = 0
    damping: float = 0


_LEVELS = [_Smoother(level) for level in (0.02, 0.07, 0.15, 0.3, 0.5, 0.75, 1)]
_TRENDS = [
    _Smoother(level, level * share, damping)
    for level in (0.15, 0.4, 0.7, 1)
    for share, damping in ((0.08, 0.98), (0.35, 0.88))
]
_ERRORS_HALF_LIFE, _DRIFT_HALF_LIFE, _SCALE_HALF_LIFE = 100, 40, 12
_SCALE_PRIOR = 1
"""The other series count for so many periods in a series' scale."""


@dataclass(frozen=True)
class LocalForecasts:
    """Each series' forecast from its own past, and the features by which to correct it."""

    forecast: Floats
    """The mean of Theta and of a damped trend, each with seasonal terms and with factors."""
    scale: Floats
    """A typical change from one period to the next, apart from the seasons. Above 0."""
    deviations: list[Floats]
    """Other methods' forecasts, less that one."""
    descriptors: list[Floats]
    """Its size, its smoothing factor, the loss of a trend, and its share of zeros."""


def seasonal_naive(history: Floats, season: int, horizon: int) -> Floats:
    """The latest value at the same place in the season, or failing that the last of all."""
    latest = packed(cycles(history, season).swapaxes(-1, -2))[..., -1]
    return filled(latest[..., np.arange(horizon) % season], packed(history)[..., -1:])


def local_forecasts(history: Floats, seasons: Sequence[int], horizon: int) -> LocalForecasts:
    season = seasons[0] if seasons else 1
    adjusted, terms = without_seasons(history, seasons, horizon, relative=False)
    added = _Smoothed(values := packed(adjusted), season, horizon)
    additive = multiplicative = added.forecasts + terms
    if seasons:
        adjusted, factors = without_seasons(history, seasons, horizon, relative=True)
        smoothed = _Smoothed(packed(adjusted), season, horizon)
        multiplied = filled(smoothed.forecasts * factors, additive)
        multiplicative = np.where((history < 0).any(-1, keepdims=True), additive, multiplied)
    level, drifting, damped = additive
    # Theta is the level with half of the drift.
    forecast = np.tensordot([0.125, 0.125, 0.25], additive + multiplicative, 1)
    longest = max([1, *(each for each in seasons if each + 1 < history.shape[-1])])
    levels = [values[..., -1:], mean(values[..., -3:]), mean(values[..., -max(season, 6) :])]
    levels += [recent_mean(values, max(4, season)), mean(values)]
    others = [
        seasonal_naive(history, season, horizon),
        _grown(history, season, horizon),
        _grown(history, longest, horizon),
        *(level, drifting, damped, *multiplicative[1:]),
        *(each + terms for each in levels),
    ]
    scale = _scale(values, season)
    zeros = mean(np.where(np.isnan(history), np.nan, history == 0))
    return LocalForecasts(
        forecast,
        scale,
        deviations=[*(each - forecast for each in others), terms],
        descriptors=[forecast / scale, added.alpha, added.trend_loss, zeros],
    )


class _Smoothed:
    """Series with no seasons and no missing value after their first, smoothed in many ways."""

    def __init__(self, values: Floats, season: int, horizon: int) -> None:
        self._values, self._steps = values, np.arange(1, horizon + 1)
        self._seen = (~np.isnan(values)).cumsum(-1)
        self._weights = fading(values.shape[-1], _ERRORS_HALF_LIFE) * (self._seen > 1)
        level, self.alpha, level_loss = self._averaged(_LEVELS)
        damped, _, trend_loss = self._averaged(_TRENDS)
        self.trend_loss = trend_loss / level_loss
        lag = 1 / self.alpha.clip(0.1) - 1
        drifting = level + self._drift(_DRIFT_HALF_LIFE * season**0.5) * (self._steps + lag)
        self.forecasts = np.array([level, drifting, damped])

    def _averaged(self, smoothers: Sequence[_Smoother]) -> tuple[Floats, Floats, Floats]:
        """The forecast and the level's share, by each smoother's likelihood, and the least loss."""
        forecasts, losses = map(np.array, zip(*map(self._run, smoothers), strict=True))
        likelihoods = (losses.min(0) / losses) ** (self._weights.sum(-1, keepdims=True) / 2)
        likelihoods /= likelihoods.sum(0)
        alpha = np.tensordot([each.level for each in smoothers], likelihoods, 1)
        return (likelihoods * forecasts).sum(0), alpha, losses.min(0)

    def _run(self, smoother: _Smoother) -> tuple[Floats, Floats]:
        """Its errors are a linear filter of the values, and its last state follows from them."""
        values, (level, slope, damping) = self._values, smoother
        start = mean(values, self._seen <= round(1 / level))
        feedback = [1, level + damping * slope - 1 - damping, damping * (1 - level)]
        errors = lfilter([1, -1 - damping, damping], feedback, filled(values - start))
        last_level = values[..., -1:] - (1 - level) * errors[..., -1:]
        last_slope = slope * errors @ damping ** np.arange(values.shape[-1])[::-1, None]
        loss = np.vecdot(np.abs(errors), self._weights)[..., None] + 1e-300
        return last_level + last_slope * (damping**self._steps).cumsum(), loss

    def _drift(self, half_life: float) -> Floats:
        """The slope of a straight line. That of a few values is mostly noise, and counts less."""
        time = np.where(self._seen > 0, self._seen, np.nan)
        time -= recent_mean(time, half_life)
        moved = self._values - self._values[..., -1:]
        return filled(recent_mean(time * moved, half_life) / (recent_mean(time**2, half_life) + 1))


def _grown(history: Floats, season: int, horizon: int) -> Floats:
    """The seasonal naive forecast, with the latest growth from one season to the next."""
    growth = filled(recent_mean(changes(history, season), max(2, season / 6)))
    seasons = (0.9 ** np.arange(horizon)).cumsum()[np.arange(horizon) // season]
    return np.asarray(seasonal_naive(history, season, horizon) + growth * seasons)


def _scale(values: Floats, season: int) -> Floats:
    """A short or flat series borrows from the others, in proportion to its size."""
    moves, half_life = np.abs(changes(values)), max(_SCALE_HALF_LIFE, 2 * season)
    own, size = recent_mean(moves, half_life), recent_mean(np.abs(values), half_life)
    usual = np.exp(mean(np.log(np.where(own > 0, own / size, np.nan)), axis=-2))
    borrowed, count = size * filled(usual, 0.1), (~np.isnan(moves)).sum(-1, keepdims=True)
    scale = (count * filled(own) + _SCALE_PRIOR * borrowed) / (count + _SCALE_PRIOR)
    least = np.where(scale > 0, scale, np.inf).min(-2, keepdims=True)
    return np.where(scale > 0, scale, filled(least, 1.0))
