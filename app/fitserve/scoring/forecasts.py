"""The head of a forecast: a table by series and period, and what inputs add to it."""

import math
from collections.abc import Sequence
from operator import mul, sub
from typing import Any, Literal

import numpy as np
from pydantic import Field

from fitserve.schema.columns.horizon import NO_STEP, Horizon
from fitserve.scoring.heads import Head
from fitserve.scoring.steps import (
    Array,
    Batch,
    Context,
    Credits,
    Floats,
    Integers,
    RowStep,
    Runner,
    picker,
    require,
)


class Forecasts(Head):
    """`bias + table[series, step] + slopes[series] . (inputs - centres[series])`.

    Its sources are the series' columns, the time and then the inputs, of which a missing one adds
    nothing. The schema's horizon gives the series and the step. The last row is a new series'.
    """

    kind: Literal["forecasts"] = "forecasts"
    table: Array = Field(description="(series + 1, steps)")
    slopes: Array = Field(description="(series + 1, inputs)")
    centres: Array = Field(description="(series + 1, inputs)")

    def fits(self, numbers: int, terms: int) -> bool:
        rows, inputs = self.slopes.shape
        shapes = self.bias.shape, self.table.shape[:-1], self.centres.shape
        return not terms and inputs < numbers and shapes == ((1,), (rows,), (rows, inputs))

    def baseline(self) -> Floats:
        return self.bias

    def prepare(self, context: Context) -> Runner:
        horizon, inputs = context.schema.horizon, self.slopes.shape[1]
        require(horizon, self)
        assert horizon
        require(self.table.shape == (len(horizon.keys) + 1, len(horizon.periods)), self)
        require(self.sources[: len(self.sources) - inputs] == (*horizon.series, horizon.time), self)
        return _ForecastsRunner(self, horizon)


class _ForecastsRunner:
    def __init__(self, head: Forecasts, horizon: Horizon) -> None:
        self._head, self._horizon = head, horizon
        self.sources = head.sources
        self._inputs = head.sources[len(horizon.series) + 1 :]
        self.cells = 3 * len(head.sources)
        self.work = 0.05 + 0.02 * len(head.sources)

    def one(self, *at: int) -> RowStep:
        head, horizon = self._head, self._horizon
        series_of, step_of, time = horizon.series_of, horizon.step_of, horizon.time
        bias, value_at, pick = (
            head.bias.item(),
            head.table.item,
            picker(at[len(horizon.series) + 1 :]),
        )

        def step(row: list[Any]) -> list[float]:
            if (ahead := step_of(row[time])) == NO_STEP:
                return [math.nan]
            value = bias + value_at(series := series_of(row), ahead)
            if inputs := pick(row):
                distances = map(sub, inputs, head.centres[series].tolist())
                terms = map(mul, distances, head.slopes[series].tolist())
                value += sum(term for term in terms if term == term)
            return [value]

        return step

    def run(self, batch: Batch) -> Floats:
        series, values = self._looked_up(batch)
        return np.asarray(self._head.bias + values + sum(self._terms(batch, series)))[:, None]

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        """A series' columns share its mean over the horizon, and the time has the rest."""
        (series, values), names, weight = self._looked_up(batch), self._horizon.series, credit[:, 0]
        usual = self._head.table[series].mean(axis=1) if names else 0
        shares = [*(usual / len(names) for _ in names), values - usual, *self._terms(batch, series)]
        return zip(self.sources, (weight * share for share in shares), strict=True)

    def _looked_up(self, batch: Batch) -> tuple[Integers, Floats]:
        series = self._horizon.each_series(batch.columns)
        steps = self._horizon.each_step(batch.columns[self._horizon.time])
        return series, np.where(steps == NO_STEP, np.nan, self._head.table[series, steps])

    def _terms(self, batch: Batch, series: Integers) -> Sequence[Floats]:
        own = zip(self._inputs, self._head.slopes.T, self._head.centres.T, strict=True)
        terms = ((batch[slot] - centres[series]) * slopes[series] for slot, slopes, centres in own)
        return [np.where(np.isnan(term), 0, term) for term in terms]
