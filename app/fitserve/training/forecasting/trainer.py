"""Backtests a table's series, forecasts them from its last period, and compiles that."""

from collections.abc import Iterator, Sequence

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import CannotTrain
from fitserve.progress import Progress
from fitserve.publishing.saving import TrainedModel
from fitserve.report.evidence import Evidence, Totals
from fitserve.report.wording import counted
from fitserve.schema.columns import example_row
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.scoring.features import Feature
from fitserve.store.manifest import Backtested, Forecasting
from fitserve.tasks.metrics import Floats
from fitserve.training.describing import model_card
from fitserve.training.forecasting.arrays import filled
from fitserve.training.forecasting.backtests import Backtest, origins_for, run_backtests, weights_at
from fitserve.training.forecasting.compiling import compile_forecasts, requests_of
from fitserve.training.forecasting.ensemble import MEMBERS, Ensemble, Panel
from fitserve.training.forecasting.inputs import features_of
from fitserve.training.forecasting.local import seasonal_naive
from fitserve.training.forecasting.scores import IntervalWidths, by_steps, scores_of
from fitserve.training.forecasting.seasons import season_in
from fitserve.training.forecasting.series import Series, notes_on
from fitserve.training.recipe.reading import recorded
from fitserve.training.recipe.sections import Recipe


@np.errstate(all="ignore")
def train_forecast(series: Series, recipe: Recipe, progress: Progress) -> TrainedModel:
    data, grid, horizon = series.data, series.grid, len(series.horizon.periods)
    panel = _panel(series, features := features_of(series), recipe.keep_outliers)
    origins = origins_for(panel, horizon)
    progress(f"Backtesting {len(series):,} series at {counted(len(origins), 'origin')}")
    backtests = [b for b in run_backtests(panel, horizon, origins) if np.isfinite(b.truth).any()]
    if not backtests:
        raise CannotTrain(
            "No series has values both before and after a late period, so a forecast cannot be "
            "tested. Check that --series names columns whose values recur, or add earlier rows."
        )
    progress(f"Forecasting {counted(horizon, 'period')} after {grid.name(grid.periods - 1)}")
    outlook, weights = Ensemble(panel, horizon).outlook(panel), weights_at(grid.periods, backtests)
    forecasts, requests = np.tensordot(weights, outlook.members, 1), requests_of(series)
    first = {str(recipe.time): series.horizon.periods[0]}
    example = example_row(series.schema, requests) | recipe.given().get("example", {}) | first
    widths, steps = IntervalWidths.of(backtests, panel.least), by_steps(backtests)
    repeated = seasonal_naive(panel.values, panel.season, min(horizon, panel.season))
    forecasting = Forecasting(
        frequency=grid.frequency.label,
        seasons=panel.seasons,
        origin=grid.name(grid.periods - 1),
        members=dict(zip(MEMBERS, weights.round(3).tolist(), strict=True)),
        backtests=steps,
        naive_errors=filled(panel.naive_errors()[:, 0]).tolist(),
        last_season=[*repeated.tolist(), repeated.mean(axis=0).tolist()],
    )
    scores = scores_of(backtests, data.structure.validation, panel.least)
    own = {"inputs": series.schema, "loss": None, "forecast": forecasting, "example": example}
    card = model_card(data, recipe, f"a forecast of {len(series):,} series", scores, own)
    is_going = outlook.distance[:, 0] <= horizon
    evidence = Evidence(
        columns=requests,
        totals=_totals(series, panel, backtests, forecasts[is_going].clip(panel.least)),
        notes=(*data.notes, *notes_on(series, panel.values), *_untested(steps, horizon)),
    )
    compiled = compile_forecasts(series, features, outlook, forecasts, widths, example)
    # By the time of a retrain, the test's periods have passed and would be refused.
    again = recipe.model_copy(update={"test": None})
    return TrainedModel(None, card, evidence, recorded(again, None), compiled)


def _panel(series: Series, features: Sequence[Feature], keeps_outliers: bool) -> Panel:
    values = series.on_grid(series.data.target.truth)
    inputs = np.empty((len(series), len(features), series.grid.periods))
    for at, feature in enumerate(features):
        column = series.data.columns[feature.sources[0]]
        inputs[:, at] = series.on_grid(feature.many(column.astype(float)))
    calendar = series.grid.frequency.seasons
    found = season_in(values) if calendar is None else calendar
    seasons = tuple(each for each in found if each + 1 < values.shape[1])
    return Panel(values, inputs, seasons, calendar is not None, keeps_outliers)


def _untested(steps: Sequence[Backtested], horizon: int) -> Iterator[Finding]:
    if (tested := steps[-1].step or 0) < horizon:
        yield Finding(
            "few_rows",
            f"The series are too short to test more than {counted(tested, 'step')} ahead. For the "
            "others, the scores are too kind and the intervals are extrapolated.",
        )


def _totals(
    series: Series, panel: Panel, backtests: Sequence[Backtest], forecasts: Floats
) -> Totals:
    """A sum of fewer series than may be shown is left out, unless those are all there are."""

    def total(values: Floats) -> Floats:
        is_shown = np.isfinite(values).sum(axis=0) >= min(FEWEST_ROWS, len(series))
        return np.where(is_shown, np.nansum(values, axis=0), np.nan)

    tested = {b.outlook.origin: total(b.forecast + 0 * b.truth) for b in backtests}
    return Totals(total(panel.values), tested, total(forecasts), series.grid.name)
