"""Forecasts from past origins, each with nothing after it in sight."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitserve.tasks.metrics import Floats
from fitserve.training.forecasting.arrays import windows
from fitserve.training.forecasting.ensemble import Ensemble, Outlook, Panel, weights_of
from fitserve.training.forecasting.local import seasonal_naive

_FEWEST_ORIGINS, _MOST_ORIGINS = 4, 16
_ENOUGH_CASES = 400
"""Few series are tested from more origins, up to so many of both together."""
_FITS = 2


@dataclass(frozen=True)
class Backtest:
    """Arrays are (series, step). `truth` is NaN where a series has no value, or had none before."""

    outlook: Outlook
    truth: Floats
    forecast: Floats
    member_forecasts: Floats
    seasonal_naive: Floats
    last_value: Floats
    naive_errors: Floats

    def until(self, periods: int) -> Self:
        """With only the truth that is known after so many periods."""
        is_known = self.outlook.origin + np.arange(self.truth.shape[-1]) < periods
        return replace(self, truth=np.where(is_known, self.truth, np.nan))

    def losses(self) -> Floats:
        """Each member's scaled errors."""
        return np.abs(self.member_forecasts - self.truth) / self.naive_errors


def origins_for(panel: Panel, horizon: int) -> list[int]:
    """Late ones. Each leaves a horizon to test, unless that is over a third of the periods."""
    series, periods = panel.values.shape
    count = int(np.clip(_ENOUGH_CASES // series, _FEWEST_ORIGINS, _MOST_ORIGINS))
    last = periods - min(horizon, max(1, periods // 3))
    first = max(2, periods // 2, last - max(count - 1, panel.season, count * horizon // 2))
    # The served model knows the season, so a backtest that cannot says little of it.
    seasoned = panel.season * 5 // 4 + 2 if panel.has_calendar else 3 * panel.season
    if seasoned < last:
        first = max(first, seasoned)
    return sorted({*np.linspace(first, last, count).round().astype(int).tolist()})


def run_backtests(panel: Panel, horizon: int, origins: Sequence[int]) -> list[Backtest]:
    """Each weighs its members by what the earlier ones had shown at its origin."""
    done: list[Backtest] = []
    for known, outlook in _outlooks(panel, horizon, origins):
        origin = outlook.origin
        truth, effects = (
            windows(each, [origin + horizon], horizon)[0]
            for each in (panel.values, outlook.effects.of(panel.inputs))
        )
        members = outlook.members + effects
        forecast = np.tensordot(weights_at(origin, done), members, 1).clip(known.least)
        done.append(
            Backtest(
                outlook,
                truth=np.where(np.isnan(forecast), np.nan, truth),
                forecast=forecast,
                member_forecasts=members.clip(known.least),
                seasonal_naive=seasonal_naive(known.values, known.season, horizon),
                last_value=seasonal_naive(known.values, 1, horizon),
                naive_errors=known.naive_errors(),
            )
        )
    return done


def weights_at(origin: int, backtests: Sequence[Backtest]) -> Floats:
    return weights_of([each.until(origin).losses() for each in backtests])


def _outlooks(
    panel: Panel, horizon: int, origins: Sequence[int]
) -> Iterator[tuple[Panel, Outlook]]:
    """With what was known at each origin. The seasons are those of the latest fit."""
    for some in np.array_split(origins, min(_FITS, len(origins))):
        ensemble = Ensemble(fitted := panel.until(some[0]), horizon)
        for origin in some:
            known = replace(panel.until(origin), seasons=fitted.seasons)
            yield known, ensemble.outlook(known)
