"""A forecast's part of the report. A series may be a person, so it draws only their total."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fitserve.report.canvas import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    UP,
    BarChart,
    Key,
    Plot,
    as_svg,
    fits,
    new_axes,
)
from fitserve.report.evidence import ModelReport, Totals
from fitserve.report.wording import amount, counted, joined, named, percent, score
from fitserve.store.manifest import Forecasting

_MOST_PERIODS, _MOST_BACKTESTS = 1000, 6


def verdict(report: ModelReport) -> str:
    own, naive = report.manifest.scores.metrics, report.manifest.scores.baseline
    said = (
        f"its forecasts are off by {amount(own['mae'])} on average, where repeating the last "
        f"season (seasonal naive) is off by {amount(naive['mae'])}"
    )
    if "mase" in own:
        said += f". Its MASE is {score(own['mase'])}, against {score(naive['mase'])}"
    return said


def subject(report: ModelReport) -> str:
    manifest, horizon = report.manifest, report.manifest.inputs.horizon
    assert horizon
    names = {at: f"“{named(name)}”" for at, name in enumerate(manifest.inputs.names)}
    series, time = joined([names.pop(at) for at in horizon.series]), names.pop(horizon.time)
    said = f"It is {manifest.estimator}: “{named(manifest.target or '')}”"
    said += f" for each {series}," * bool(series)
    said += f" up to {counted(len(horizon.periods), 'period')} of {time} ahead."
    return said + f" It also uses {joined([*names.values()])}." * bool(names)


def parts(report: ModelReport) -> dict[str, Any]:
    forecast, totals = report.manifest.forecast, report.totals
    assert forecast
    assert totals
    target = named(report.manifest.target or "")
    label = f"Total {target}" if fits(f"Total {target}", UP) else "Total"
    schema = report.manifest.inputs
    has_inputs = bool(schema.horizon and schema.names[len(schema.horizon.series) + 1 :])
    plots: list[Plot | BarChart] = [_history(totals, label, has_inputs), _backtests(totals, label)]
    plots += [_errors(forecast)] if forecast.backtests[2:] else []
    caption = "The forecast is their weighted mean. One that erred less in backtests weighs more."
    plots.append(BarChart("What it is made of", caption, "Weight", forecast.members, percent))
    baseline = "repeats the value of a season before"
    return {"forecast_plots": plots, "folds": "backtests", "baseline_does": baseline}


def _history(totals: Totals, label: str, has_inputs: bool) -> Plot:
    known, ahead = len(totals.history), len(totals.forecast)
    axes = _over_time(totals, label, max(0, known - _MOST_PERIODS), known + ahead)
    _line(axes, known, totals.forecast, BLUE)
    caption = (
        f"The sum of the series up to {totals.name(known - 1)}, and of their forecasts for "
        f"{counted(ahead, 'period')}."
    )
    caption += " Other inputs are held at their recent means." * has_inputs
    keys = [Key("actual", INK, dashes="solid"), Key("forecast", BLUE, dashes="solid")]
    return Plot("History and forecast of the total", caption, as_svg(axes), keys)


def _backtests(totals: Totals, label: str) -> Plot:
    origins, known = sorted(totals.backtests), len(totals.history)
    shown = origins[::-1][:: -(-len(origins) // _MOST_BACKTESTS)]
    axes = _over_time(totals, label, max(0, shown[-1] - len(totals.forecast)), known)
    for origin in shown:
        _line(axes, origin, totals.backtests[origin], ORANGE)
    caption = "Each forecast starts at a dot, and was made from the periods before that alone."
    if len(shown) < len(origins):
        caption += f" {len(shown)} of the {len(origins)} are drawn."
    keys = [Key("actual", INK, dashes="solid"), Key("backtest", ORANGE, "●")]
    return Plot("Backtests of the total", caption, as_svg(axes), keys)


def _over_time(totals: Totals, label: str, start: int, end: int) -> Axes:
    axes, history = new_axes("Period", label), totals.history[start:]
    axes.plot(start + np.arange(len(history)), history, color=INK, linewidth=0.9)
    ticks = np.unique(start + np.array([0.12, 0.5, 0.88]) * (end - 1 - start) // 1).astype(int)
    axes.set_xticks(ticks, [str(totals.name(tick)).replace("T", "\n")[:16] for tick in ticks])
    return axes


def _line(axes: Axes, start: int, values: Any, colour: str) -> None:
    periods = start + np.arange(len(values))
    axes.plot(periods, values, color=colour, linewidth=1.3, marker="o", markersize=4, markevery=[0])


def _errors(forecast: Forecasting) -> Plot:
    whole, *steps = forecast.backtests
    metric = "mase" if all("mase" in each.metrics for each in (whole, *steps)) else "rmse"
    axes, keys = new_axes("Periods ahead", metric.upper()), []
    for field, name, colour, dashes in (
        ("metrics", "forecast", BLUE, "solid"),
        ("seasonal_naive", "seasonal naive", ORANGE, "dashed"),
        ("last_value", "last value", MUTED, "dotted"),
    ):
        errors = [getattr(each, field)[metric] for each in steps]
        axes.plot([each.step or 0 for each in steps], errors, color=colour, linestyle=dashes)
        keys.append(Key(name, colour, dashes=dashes))
    axes.set_ylim(bottom=0)
    axes.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    caption = "Seasonal naive repeats the value of a season before. Lower is better."
    return Plot("Error by steps ahead", caption, as_svg(axes), keys)
