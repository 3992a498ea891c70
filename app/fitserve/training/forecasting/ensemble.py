"""Forecasts every series from an origin in several ways, and weighs those by earlier backtests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitserve.tasks.metrics import Floats
from fitserve.training.forecasting.arrays import changes, filled, mean, packed, windows
from fitserve.training.forecasting.effects import Effects, fit_effects
from fitserve.training.forecasting.global_models import GlobalModels, memory
from fitserve.training.forecasting.local import local_forecasts, seasonal_naive
from fitserve.training.forecasting.seasons import season_in
from fitserve.training.preparation.outliers import are_outlying

MEMBERS = {
    "exponential smoothing and Theta": 0.2,
    "a linear model of all series": 0.37,
    "boosted trees of all series": 0.37,
    "seasonal naive": 0.04,
    "the last value": 0.02,
}
"""Each with its weight before any backtest."""
_ERROR_POWER = 6
"""A member's weight falls with this power of its error."""
_HALF_POWER_CASES = 30
"""With backtests of so many series and origins, that power is half reached."""


@dataclass(frozen=True)
class Panel:
    """Series on one grid of periods. NaN is a period with no value."""

    values: Floats
    """(series, period)"""
    inputs: Floats
    """(series, input, period)"""
    seasons: tuple[int, ...]
    """Their lengths, the shortest first."""
    has_calendar: bool = True
    """If not, the seasons were found in the values."""
    keeps_outliers: bool = True

    @property
    def season(self) -> int:
        return min(self.seasons, default=1)

    @property
    def least(self) -> float:
        return -np.inf if (self.values < 0).any() else 0.0

    def until(self, origin: int) -> "Panel":
        """As it was known then, when no later value could show a season or excuse an outlier."""
        values = self.values[:, :origin].copy()
        if not self.keeps_outliers and (known := ~np.isnan(values)).any():
            values[known] = np.where(are_outlying(values[known]), np.nan, values[known])
        seasons = self.seasons if self.has_calendar else season_in(values)
        return replace(self, values=values, inputs=self.inputs[..., :origin], seasons=seasons)

    def naive_errors(self) -> Floats:
        """What MASE divides by: each series' mean change across a season. NaN if that is 0."""
        seasonal = mean(np.abs(changes(self.values, self.season)))
        errors = filled(seasonal, mean(np.abs(changes(packed(self.values)))))
        return np.where(errors > 0, errors, np.nan)


@dataclass(frozen=True)
class Outlook:
    """The members' forecasts from one origin, and what their intervals are scaled by."""

    origin: int
    """How many periods were known."""
    members: Floats
    """(member, series, step), with each input at its centre."""
    effects: Effects
    scale: Floats
    """(series, 1): a typical change from one period to the next."""
    distance: Floats
    """(series, step): how many periods lie between the series' last value and the step."""


class Ensemble:
    """What is learnt from a panel. It can then forecast from the end of that or of a longer one."""

    def __init__(self, panel: Panel, horizon: int) -> None:
        self._horizon = horizon
        self._effects = fit_effects(panel.values, panel.inputs, panel.season)
        self._global = GlobalModels(self._without_effects(panel), panel.seasons, horizon)

    def outlook(self, panel: Panel) -> Outlook:
        values, horizon = self._without_effects(panel), self._horizon
        periods = values.shape[-1]
        history = windows(values, [periods], memory(periods, panel.seasons))
        # A series that ended before the memory begins is known by its last value.
        is_over = np.isnan(history[0]).all(-1)
        history[0, is_over, 0] = packed(values[is_over])[:, -1]
        local = local_forecasts(history, panel.seasons, horizon)
        naive = [seasonal_naive(history, season, horizon) for season in (panel.season, 1)]
        members = np.concatenate([local.forecast, *self._global.forecasts(local), *naive])
        periods_since = (~np.isnan(values[:, ::-1])).argmax(-1, keepdims=True)
        distance = periods_since + np.arange(1.0, horizon + 1)
        return Outlook(periods, members, self._effects, local.scale[0], distance)

    def _without_effects(self, panel: Panel) -> Floats:
        return panel.values - self._effects.of(panel.inputs)


def weights_of(losses: Sequence[Floats]) -> Floats:
    """Each member's, from some backtests' scaled errors as (member, series, step)."""
    prior = np.array([*MEMBERS.values()])
    cases = sum(int(np.isfinite(each[0]).any(-1).sum()) for each in losses)
    if not cases:
        return prior
    totals = sum(np.nansum(each, axis=(1, 2)) for each in losses) + np.full(len(prior), 1e-9)
    power = _ERROR_POWER * cases / (cases + _HALF_POWER_CASES)
    weights = prior * (totals.min() / totals) ** power
    return np.asarray(weights / weights.sum())
