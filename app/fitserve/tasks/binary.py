"""Two classes, of which one is to be found. A threshold decides, and the metrics are that one's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.tasks.metrics import Floats, Scored, TopScored, average_precision, share, top_scored
from fitserve.tasks.multiclass import Multiclass


@dataclass(frozen=True)
class Binary(Multiclass):
    class_counts = range(2, 3)
    takes_threshold = True

    def __post_init__(self) -> None:
        if self.positive_class is None:
            object.__setattr__(self, "positive_class", self.classes[1])

    @property
    def positive(self) -> int:
        return self.classes.index(self.positive_class)

    def event_share(self, truth: NDArray[Any]) -> float:
        second = float(np.mean(truth))
        return min(second, 1 - second)

    @np.errstate(all="ignore")
    def from_sums(self, totals: Floats) -> dict[str, Any]:
        actual, said, right, _ = np.moveaxis(totals[..., self.positive], -1, 0)
        scores = {"precision": share(right, said), "recall": share(right, actual)}
        if self.miss_cost:
            rows = totals[..., 0, :].sum(-1)
            scores["cost"] = (self.miss_cost * (actual - right) + said - right) / rows
        return super().from_sums(totals) | scores

    def from_ranks(self, scored: Scored) -> dict[str, tuple[float, Floats]]:
        if ranked := super().from_ranks(scored):
            ranked["average_precision"] = average_precision(*self._ranking(scored))
        return ranked

    def top_scored(self, scored: Scored) -> tuple[TopScored, ...]:
        return top_scored(*self._ranking(scored))

    def _ranking(self, scored: Scored) -> tuple[NDArray[np.bool_], Floats, Floats]:
        return scored.truth == self.positive, scored.answers[:, self.positive], scored.counts

    def _judged(self, sizes: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.arange(self.width) == self.positive)

    def rates(self, scored: Scored) -> dict[str, tuple[Any, Any]]:
        (actual, chances, _), said = self._ranking(scored), scored.predicted == self.positive
        return {
            "selection_rate": (said, 1),
            "actual_rate": (actual, 1),
            "error_rate": (said != actual, 1),
            "false_positive_rate": (said & ~actual, ~actual),
            "false_negative_rate": (actual & ~said, actual),
            "calibration_gap": (chances - actual, 1),
        }

    def cases(self, metric: str, totals: Floats) -> float:
        actual, said = totals[:2, self.positive]
        own = {"precision": said, "recall": actual, "average_precision": actual}
        return float(own.get(metric, super().cases(metric, totals)))

    def baseline_metrics(self, totals: Floats, sample: Scored) -> dict[str, float]:
        positives = float(totals[0, self.positive] / totals[0].sum())
        scores = super().baseline_metrics(totals, sample) | {"average_precision": positives}
        if self.miss_cost:  # That of the cheaper of the two constant answers.
            scores["cost"] = min(self.miss_cost * positives, 1 - positives)
        return scores
