"""What the backtests show: scores by steps ahead, and how wide an interval must be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitserve.report.wording import counted
from fitserve.scoring.decision import Intervals
from fitserve.store.manifest import Backtested, Coverage, Scores, Validation
from fitserve.tasks.forecast import Forecast
from fitserve.tasks.metrics import Floats, Scored
from fitserve.training.forecasting.backtests import Backtest
from fitserve.training.forecasting.ensemble import Outlook
from fitserve.training.intervals import REPORTED_LEVELS, calibrated, coverage_of

_METRICS = ("mase", "rmse", "mae")
_SLOWEST, _WALK, _FASTEST = 0.1, 0.5, 1.0
"""The powers of the distance that an error may grow with."""


def scores_of(backtests: Sequence[Backtest], validation: Validation, least: float) -> Scores:
    each = [_measured([one], lambda b: b.forecast) for one in backtests]
    found = {name: [own[name] for own in each if name in own] for name in _METRICS}
    several = {name: values for name, values in found.items() if len(values) > 1}
    own = _measured(backtests, lambda b: b.forecast)
    naive = _measured(backtests, lambda b: b.seasonal_naive)
    judged = "mase" if "mase" in own else "mae"
    return Scores(
        method=f"backtests at {counted(len(backtests), 'origin')}",
        validation=validation,
        metrics=own,
        spread={name: float(np.std(values)) for name, values in several.items()},
        ranges={name: (min(values), max(values)) for name, values in several.items()},
        baseline=naive,
        beats_baseline=own[judged] < naive[judged],
        coverage=_coverage(backtests, least),
    )


def by_steps(backtests: Sequence[Backtest]) -> list[Backtested]:
    """Over all the steps that were tested, and then for each."""
    tested = np.any([~np.isnan(each.truth).all(axis=0) for each in backtests], axis=0)
    return [
        Backtested(
            step=None if step is None else step + 1,
            metrics=_measured(backtests, lambda b: b.forecast, step),
            seasonal_naive=_measured(backtests, lambda b: b.seasonal_naive, step),
            last_value=_measured(backtests, lambda b: b.last_value, step),
        )
        for step in (None, *np.flatnonzero(tested).tolist())
    ]


def _measured(
    backtests: Sequence[Backtest], forecast: Callable[[Backtest], Floats], step: int | None = None
) -> dict[str, float]:
    steps = slice(None) if step is None else slice(step, step + 1)
    truth = np.array([each.truth[:, steps] for each in backtests])
    known = ~np.isnan(truth)
    values = np.array([forecast(each)[:, steps] for each in backtests])[known]
    naive = np.broadcast_to([each.naive_errors for each in backtests], truth.shape)[known]
    found = Forecast().measure(Scored(truth[known], values[:, None], values, naive_errors=naive))
    return {name: found[name] for name in _METRICS if name in found}


@dataclass(frozen=True)
class IntervalWidths:
    """An error's size is its series' scale times a power of the distance from its last value."""

    power: float
    intervals: Intervals

    @classmethod
    def of(cls, backtests: Sequence[Backtest], least: float) -> Self:
        errors = np.array([np.abs(b.truth - b.forecast) / b.outlook.scale for b in backtests])
        distances, known = np.array([b.outlook.distance for b in backtests]), ~np.isnan(errors)
        by_step = np.nanquantile(errors, 0.8, axis=(0, 1))
        power = _WALK
        if len(steps := np.flatnonzero(by_step > 0)) > 2:
            power = np.polyfit(np.log(steps + 1), np.log(by_step[steps]), 1)[0]
        power = float(np.clip(power, _SLOWEST, _FASTEST))
        return cls(power, calibrated(errors[known] / distances[known] ** power, least))

    def sizes(self, outlook: Outlook) -> Floats:
        return np.asarray(outlook.scale * outlook.distance**self.power)


def _coverage(backtests: Sequence[Backtest], least: float) -> tuple[Coverage, ...]:
    """Of the later origins' intervals, each set by the errors that were known by then."""
    truth, bounds = [], []
    for each in backtests[len(backtests) // 2 :]:
        earlier = [other.until(each.outlook.origin) for other in backtests]
        if all(np.isnan(other.truth).all() for other in earlier):
            continue
        widths = IntervalWidths.of(earlier, least)
        known = ~np.isnan(each.truth)
        values, sizes = each.forecast[known], widths.sizes(each.outlook)[known]
        truth.append(each.truth[known])
        bounds.append([widths.intervals.bounds(values, sizes, at) for at in REPORTED_LEVELS])
    if not truth:
        return ()
    by_level = zip(REPORTED_LEVELS, np.concatenate(bounds, axis=1), strict=True)
    return tuple(coverage_of(level, np.concatenate(truth), own) for level, own in by_level)
