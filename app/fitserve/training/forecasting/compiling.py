"""Writes the forecasts as a plan, and proves that it answers as the arrays do."""

import math
from collections.abc import Sequence

import numpy as np

from fitserve.compiler.compile import Compiled
from fitserve.compiler.proof import one_by_one
from fitserve.errors import CannotCompile
from fitserve.schema.validator import Validator
from fitserve.scoring.decision import Decision
from fitserve.scoring.features import Feature
from fitserve.scoring.forecasts import Forecasts
from fitserve.scoring.functions import Bounds
from fitserve.scoring.plan import TOLERANCE, Outputs, Plan
from fitserve.scoring.scorer import Scorer
from fitserve.scoring.steps import Columns, Floats
from fitserve.store.manifest import Probe
from fitserve.training.forecasting.arrays import filled
from fitserve.training.forecasting.ensemble import Outlook
from fitserve.training.forecasting.scores import IntervalWidths
from fitserve.training.forecasting.series import Series

_MOST_PROVEN, _PROBES = 500, 8
_LEVEL = 0.9


def requests_of(series: Series) -> list[Floats]:
    """The table's rows, each moved to some period of the horizon."""
    horizon, columns = series.horizon, [*series.data.columns]
    time = series.schema.columns[horizon.time]
    times = np.array([*map(time.read, horizon.periods)], np.float64)
    columns[horizon.time] = times[series.grid.places % len(times)]
    return columns


def compile_forecasts(
    series: Series,
    features: Sequence[Feature],
    outlook: Outlook,
    forecasts: Floats,
    widths: IntervalWidths,
    example: dict[str, object],
) -> Compiled:
    """`forecasts` are (series, step), with each input at its centre."""
    count, named = len(series.schema.columns), (*series.horizon.series, series.horizon.time)
    table, slopes, centres = (
        np.vstack([each, each.mean(axis=0)])
        for each in (forecasts, outlook.effects.slopes, outlook.effects.centres)
    )
    # A new series may be like any of the others.
    unlike = np.quantile(np.abs(forecasts - table[-1]).max(axis=1), _LEVEL, method="higher")
    sizes = widths.sizes(outlook)
    sizes = np.vstack([sizes, sizes.mean(axis=0) + unlike / (widths.intervals.factor(_LEVEL) or 1)])
    bias, none, head = table[-1].mean(keepdims=True), slopes[:, :0], count + len(features)
    inputs = (*named, *range(count, head))
    steps = [
        *features,
        Forecasts(sources=inputs, bias=bias, table=table - bias, slopes=slopes, centres=centres),
        Bounds(sources=(head,), low=widths.intervals.least, high=math.inf),
        Forecasts(sources=named, bias=np.zeros(1), table=sizes, slopes=none, centres=none),
    ]
    outputs = Outputs(kind="value", answers=head + 1, score=head + 1, error_size=head + 2)
    plan = Plan(columns=count, steps=steps, outputs=outputs, intervals=widths.intervals)
    plan = Plan.from_files(files := plan.to_files())
    scorer = Scorer(series.schema, plan)

    rows = np.random.default_rng(0).permutation(len(series.data))[:_MOST_PROVEN]
    some, own = [values[rows] for values in requests_of(series)], series.numbers[rows]
    expected = forecasts[own, series.grid.places[rows] % forecasts.shape[1]]
    for feature, slope, centre in zip(features, slopes.T, centres.T, strict=True):
        values = feature.many(some[feature.sources[0]].astype(float))
        expected += slope[own] * filled(values - centre[own])
    error = _largest_error(scorer, some, expected.clip(widths.intervals.least))
    return Compiled(files, scorer, _probes(series, scorer, some, example), error, Decision(), plan)


def _largest_error(scorer: Scorer, columns: Columns, expected: Floats) -> float:
    found = np.hstack([scorer.many(columns), one_by_one(scorer, columns)])
    errors = np.abs(found - expected[:, None])
    if not (error := float(errors.max() / max(1, np.abs(expected).max()))) <= TOLERANCE:
        raise CannotCompile("The forecasts changed as they were compiled, so nothing was saved.")
    return error


def _probes(
    series: Series, scorer: Scorer, some: Columns, example: dict[str, object]
) -> tuple[Probe, ...]:
    """The example's inputs, for some series and periods."""
    columns, horizon, rows = series.schema.columns, series.horizon, []
    for row in range(min(_PROBES, len(some[0]))):
        keys = {columns[at].name: columns[at].show(some[at][row].item()) for at in horizon.series}
        period = horizon.periods[-1 - row % len(horizon.periods)]
        rows.append(example | keys | {columns[horizon.time].name: period})
    read = Validator(series.schema).records(rows, fill=True).columns
    answers = zip(rows, scorer.many(read).tolist(), scorer.error_sizes(read).tolist(), strict=True)
    return tuple(Probe(row=row, answer=own, error_size=size) for row, own, size in answers)
