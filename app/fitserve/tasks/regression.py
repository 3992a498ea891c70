"""A numeric target, by its squared or its absolute error."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.spellings import NUMBER, category_key
from fitserve.tasks.base import Label, LabelReader, Loss, Task
from fitserve.tasks.metrics import (
    Floats,
    Integers,
    Scored,
    finite,
    quantiles,
    rank_correlation,
    summed,
)

_LARGEST = 1e100
"""Past this, a sum of squares may overflow."""
_ALIKE = 0.05
"""Two values agree if they differ by no more than this share of the larger."""


class Regression(Task):
    name = "regression"
    class_counts = range(1)
    dtype = np.float64
    usual = baseline_title = "the mean"
    expected = "a number"
    loss: ClassVar[Loss] = "squared"
    loss_metric, loss_power = "rmse", 0.5
    skill_metric = "r2"
    judged_by: ClassVar[tuple[str, ...]] = ("rmse", "mae")
    takes_interval = has_distances = True

    def reader(
        self, renamed: Mapping[str, Label] | None = None, missing: Iterable[str] = ()
    ) -> LabelReader:
        sentinels = set(map(category_key, missing))

        def parse(text: str) -> float:
            if not NUMBER.fullmatch(text) or (sentinels and category_key(text) in sentinels):
                return math.nan
            return float(text) if abs(float(text)) < _LARGEST else math.nan

        return LabelReader(parse, self.label, sentinels)

    def label(self, truth: float) -> Label:
        return float(truth)

    def labels(self, truth: NDArray[Any]) -> NDArray[Any]:
        return truth

    def strata(self, truth: NDArray[Any]) -> Integers:
        return np.zeros(len(truth), np.intp)

    def measures(self, truth: NDArray[Any]) -> Iterable[NDArray[Any]]:
        return [truth]

    def predicted(self, answers: Floats, chosen: Integers) -> NDArray[Any]:
        return answers[:, 0]

    def lone_label(self, answers: Sequence[float], chosen: int) -> Label:
        return answers[0]

    def direction(self, score: float, baseline: float) -> int:
        return 1 if score >= baseline else -1

    @property
    def prediction_type(self) -> type:
        return float

    @property
    def prediction_schema(self) -> dict[str, Any]:
        return {"type": "number"}

    def losses(self, truth: NDArray[Any], answers: Floats) -> Floats:
        return np.asarray((answers[:, 0] - truth) ** 2)

    def slopes(self, truth: Floats, values: Floats) -> Floats:
        """Of each row's loss, by its predicted value."""
        return 2 * (values - truth)

    def sums(self, scored: Scored, origin: float, units: Integers | None = None) -> Floats:
        units = np.zeros(len(scored.truth), np.intp) if units is None else units
        terms = [(units, term) for term in self._terms(scored, origin)]
        return summed(terms, units.max() + 1, 1, scored.weights)

    def _terms(self, scored: Scored, origin: float) -> list[Any]:
        moved, misses = scored.truth - origin, scored.answers[:, 0] - scored.truth
        return [None, moved, moved**2, misses**2, np.abs(misses)]

    @np.errstate(all="ignore")
    def from_sums(self, totals: Floats) -> dict[str, Any]:
        rows, values, squares, squared, absolute = np.moveaxis(totals[..., :5, 0], -1, 0)
        return {
            # Rounded, so that the mean's own is 0.
            "r2": np.round(1 - squared / (squares - values**2 / rows), 12) + 0.0,
            "rmse": np.sqrt(squared / rows),
            "mae": absolute / rows,
        }

    def rates(self, scored: Scored) -> dict[str, tuple[Any, Any]]:
        """With exposures, each is for one unit of them."""
        sizes = 1 if scored.exposures is None else scored.exposures
        misses = scored.predicted - scored.truth
        return {
            "mean_prediction": (scored.predicted, sizes),
            "mean_actual": (scored.truth, sizes),
            "mae": (np.abs(misses), sizes),
            "bias": (misses, sizes),
        }

    def cases(self, metric: str, totals: Floats) -> float:
        return float(totals[0, 0])

    @np.errstate(all="ignore")
    def baseline_metrics(self, totals: Floats, sample: Scored) -> dict[str, float]:
        found = self.measure(self.flat(sample))
        # The sums give the mean's error over all rows, and a subclass has another baseline.
        if sample.exposures is None and type(self) is Regression:
            rows, values, squares = totals[:3, 0]
            found |= finite({"rmse": np.sqrt(max(squares - values**2 / rows, 0) / rows)})
        return found

    def _correlation(self, scored: Scored, is_lower: bool) -> float:
        # More exposure gives more of both, and that is no skill of the model's.
        is_fair = is_lower and scored.exposures is None
        return rank_correlation(scored.truth, scored.answers[:, 0]) if is_fair else 0

    def among(self, tasks: Iterable[Task], more: Iterable[Label] = ()) -> Any:
        """Versions are compared by one deviance: that of the first which has any."""
        return next((task for task in tasks if task.variance_power), self)

    def agreement(self, one: Any, other: Any) -> tuple[bool, float]:
        return abs(one - other) <= _ALIKE * max(abs(one), abs(other)), abs(one - other)


class Median(Regression):
    """The absolute error is least for the median, which a few large values cannot pull."""

    usual = baseline_title = "the median"
    loss = "absolute"
    loss_metric, loss_power = "mae", 1.0
    judged_by = ("mae", "rmse")

    def losses(self, truth: NDArray[Any], answers: Floats) -> Floats:
        return np.asarray(np.abs(answers[:, 0] - truth))

    def slopes(self, truth: Floats, values: Floats) -> Floats:
        return np.asarray(np.sign(values - truth))

    def baseline(
        self,
        known: NDArray[Any],
        rows: int,
        weights: Floats | None = None,
        exposures: Floats | None = None,
    ) -> Floats:
        if exposures is not None:
            known, weights = known / exposures, exposures * (1 if weights is None else weights)
        return np.full((rows, 1), quantiles(known, 0.5, weights))
