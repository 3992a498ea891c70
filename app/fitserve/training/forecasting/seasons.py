"""Finds each series' seasonal pattern, and keeps as much of it as repeats from cycle to cycle.

A pattern is judged wave by wave, as a Wiener filter does. So two noisy years of weeks give a smooth
curve, and two that agree keep their Christmas.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import detrend, find_peaks

from fitserve.tasks.metrics import Floats
from fitserve.training.forecasting.arrays import changes, cycles, fading, filled, mean

_HALF_LIFE = 2
"""In cycles of twelve periods or more. Shorter cycles are remembered for longer."""
_AUTOCORRELATION = 0.4
"""The autocorrelation that shows a season."""
_CLOSED = 0.1
"""A period with less than this share of the usual value, such as a Sunday, says little of it."""


def without_seasons(
    history: Floats, seasons: Sequence[int], horizon: int, *, relative: bool
) -> tuple[Floats, Floats]:
    """The adjusted history, and the coming periods' seasonal terms or, if `relative`, factors."""
    length = history.shape[-1]
    coming = np.full((*history.shape[:-1], horizon), float(relative))
    for season in (each for each in seasons if each + 1 < length):
        trend, places = _trend(history, season), np.arange(-length, horizon) % season
        if relative:
            deviations = np.where(trend > 0, history / trend - 1, np.nan)
            factors = (1 + _pattern(deviations, season)).clip(0)[..., places]
            past = factors[..., :length]
            history = np.where(past > _CLOSED, history / past, np.nan)
            coming *= factors[..., length:]
        else:
            terms = _pattern(history - trend, season)[..., places]
            history = history - terms[..., :length]
            coming += terms[..., length:]
    return history, coming


def _trend(history: Floats, season: int) -> Floats:
    """The mean of the season around each period. At the ends it goes on as it was going."""
    length, known = history.shape[-1], ~np.isnan(history)
    totals, counts = (
        changes(np.cumulative_sum(each, axis=-1, dtype=float, include_initial=True), season)
        for each in (filled(history), known)
    )
    periods, first = np.arange(length), known.argmax(-1, keepdims=True)
    means, slope = totals / counts, filled(mean(changes(history, season))) / season
    centred = []
    for before in {season // 2, (season - 1) // 2}:
        start = np.minimum(np.maximum(periods - before, first), length - season)
        off_centre = periods - start - (season - 1) / 2
        centred.append(np.take_along_axis(means, start, -1) + slope * off_centre)
    return np.asarray(np.mean(centred, axis=0))


def _pattern(deviations: Floats, season: int) -> Floats:
    """For each place in the season. `deviations` are from the trend."""
    by_cycle = cycles(deviations, season)
    weights = fading(by_cycle.shape[-2], _HALF_LIFE * max(1, 12 / season) ** 0.5)[:, None]
    pattern = mean(by_cycle, weights, axis=-2)
    noise = _noise(by_cycle - pattern, weights * ~np.isnan(by_cycle))
    waves = np.fft.rfft(filled(pattern)[..., 0, :])
    waves[..., 0] = 0
    strength = filled(np.abs(waves) ** 2 / (noise + 1e-300), 1e300)
    strength[..., 0] = strength[..., min(2, season // 2)]
    strength = (_smooth(strength, 3) + _smooth(strength, max(5, season // 4))) / 2
    kept = filled(1 - 1 / strength).clip(0, 1) * (noise >= 0)
    return np.fft.irfft(kept * waves, season)


def _noise(residuals: Floats, weights: Floats) -> Floats:
    """The power that noise alone gives each wave of a pattern. NaN if no place was seen twice."""
    shares = weights / weights.sum(-2, keepdims=True)
    variance = (shares**2).sum(-2, keepdims=True)
    is_repeated = variance < 0.999
    unbiased = np.where(is_repeated, filled(residuals * np.sqrt(shares / (1 - variance))), 0)
    power = (np.abs(np.fft.rfft(unbiased)) ** 2).sum(-2)
    power[..., 0] = power[..., 1]
    share = (mean(variance) / is_repeated.mean(-1, keepdims=True))[..., 0, :]
    return _smooth(power, max(5, residuals.shape[-1] // 8)) * filled(share, np.nan)


def _smooth(values: Floats, width: int) -> Floats:
    return np.asarray(uniform_filter1d(values, width, mode="mirror"))


def season_in(values: Floats) -> tuple[int, ...]:
    """For periods with no calendar: the first lag at which series clearly resemble themselves."""
    for own in (changes(values), values):
        own = detrend(filled(own - mean(own)))
        power = (
            np.abs(np.fft.rfft(filled(own / own.std(-1, keepdims=True)), 2 * own.shape[-1])) ** 2
        )
        correlation = np.fft.irfft(power.sum(0))[: own.shape[-1] // 3 + 2]
        correlation = correlation / correlation[0]
        lags = find_peaks(correlation, height=_AUTOCORRELATION)[0]
        rise = correlation - np.minimum.accumulate(correlation)
        lags = lags[rise[lags] >= _AUTOCORRELATION]
        if len(lags):
            return (int(lags[correlation[lags] >= 0.8 * correlation[lags].max()][0]),)
    return ()
