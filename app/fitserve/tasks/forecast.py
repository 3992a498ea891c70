"""A series' coming values: a regression whose errors are also measured on each series' scale."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitserve.tasks.metrics import Floats, Scored
from fitserve.tasks.regression import Regression


class Forecast(Regression):
    usual = "as seasonal naive does"
    baseline_title = "seasonal naive"
    skill_metric = "mase"
    # The RMSE of some of the series, or of one season, says little of that of all.
    judged_by = ("mase",)
    answers_own_rows = False

    def flat(self, scored: Scored) -> Scored:
        if (naive := scored.seasonal_naive) is None:
            return super().flat(scored)
        return replace(scored, answers=naive[:, np.newaxis], predicted=naive)

    def _terms(self, scored: Scored, origin: float) -> list[Any]:
        """A new series has no naive error, nor has one that never changed, so MASE omits them."""
        errors = np.abs(scored.answers[:, 0] - scored.truth)
        scaled = errors / (np.nan if scored.naive_errors is None else scored.naive_errors)
        return [*super()._terms(scored, origin), np.nan_to_num(scaled), ~np.isnan(scaled)]

    @np.errstate(all="ignore")
    def from_sums(self, totals: Floats) -> dict[str, Any]:
        return {"mase": totals[..., 5, 0] / totals[..., 6, 0]} | super().from_sums(totals)
