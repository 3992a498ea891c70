"""A target that is one of some classes."""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.spellings import category_key
from fitserve.tasks.base import Label, LabelReader, Task
from fitserve.tasks.metrics import (
    EPSILON,
    Floats,
    Integers,
    Scored,
    auc,
    finite,
    log_losses,
    share,
    summed,
)

_MOST_RATED = 10
_SURE_LEVELS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class Multiclass(Task):
    name = "classification"
    class_counts = range(1, sys.maxsize)
    dtype = np.intp
    usual, baseline_title = "the commonest class", "majority class"
    expected = "one of the model's classes"
    loss_metric, loss_power = "log_loss", 1.0
    skill_metric = "mcc"
    # Accuracy alone would miss a fall in finding a small class.
    judged_by = ("accuracy", "roc_auc")

    def reader(
        self, renamed: Mapping[str, Label] | None = None, missing: Iterable[str] = ()
    ) -> LabelReader:
        labels = list(enumerate(self.classes))
        exact = {str(label): index for index, label in labels}
        alike = {str(int(label)): index for index, label in labels if type(label) is bool}
        alike |= {category_key(text): index for text, index in exact.items()}
        names = {category_key(old): str(new) for old, new in (renamed or {}).items()}

        def parse(text: str) -> float:
            text = names.get(category_key(text), text)
            return exact.get(text, alike.get(category_key(text), math.nan))

        return LabelReader(parse, self.label, missing)

    def label(self, truth: float) -> Label:
        return self.classes[int(truth)]

    def labels(self, truth: NDArray[Any]) -> NDArray[Any]:
        return np.array(self.classes, dtype=object).take(truth)

    def strata(self, truth: NDArray[Any]) -> Integers:
        return truth

    def measures(self, truth: NDArray[Any]) -> Iterable[NDArray[Any]]:
        return (truth == index for index in range(self.width))

    def predicted(self, answers: Floats, chosen: Integers) -> NDArray[Any]:
        return chosen

    @property
    def prediction_type(self) -> type:
        return type(self.classes[0])

    @property
    def prediction_schema(self) -> dict[str, Any]:
        return {"enum": list(self.classes)}

    def losses(self, truth: NDArray[Any], answers: Floats) -> Floats:
        return log_losses(answers[np.arange(len(truth)), truth])

    def sums(self, scored: Scored, origin: float, units: Integers | None = None) -> Floats:
        units = np.zeros(len(scored.truth), np.intp) if units is None else units
        actual, said = units * self.width + scored.truth, units * self.width + scored.predicted
        losses = self.losses(scored.truth, scored.answers)
        terms = [(actual, None), (said, None), (actual, actual == said), (actual, losses)]
        return summed(terms, units.max() + 1, self.width, scored.weights)

    @np.errstate(all="ignore")
    def from_sums(self, totals: Floats) -> dict[str, Any]:
        actual, said, right, losses = np.moveaxis(totals, -2, 0)
        rows, judged = actual.sum(-1), self._judged(actual)
        scatter = (rows**2 - (actual**2).sum(-1)) * (rows**2 - (said**2).sum(-1))
        return {
            "accuracy": right.sum(-1) / rows,
            "log_loss": losses.sum(-1) / rows,
            "f1": (share(2 * right, actual + said) * judged).sum(-1) / judged.sum(-1),
            "mcc": share(right.sum(-1) * rows - (actual * said).sum(-1), np.sqrt(scatter)),
        }

    def from_ranks(self, scored: Scored) -> dict[str, tuple[float, Floats]]:
        """ROC AUC is the mean of each class's against the rest, where two can be ranked."""
        sizes = np.bincount(scored.truth, minlength=self.width)
        judged = np.flatnonzero(self._judged(sizes) & (sizes > 0))
        if np.count_nonzero(sizes) < 2 or not len(judged) or np.isnan(scored.answers).any():
            return {}
        areas, influence = [], np.zeros(len(scored.truth))
        for index in judged:
            area, own = auc(scored.truth == index, scored.answers[:, index], scored.counts)
            areas.append(area)
            influence += own / len(judged)
        return {"roc_auc": (float(np.mean(areas)), influence)}

    def _judged(self, sizes: NDArray[Any]) -> NDArray[Any]:
        """Which classes F1 and AUC are a mean over."""
        wanted = (sizes > 0) & ~np.isin(np.arange(self.width), self.unscored)
        return np.where(wanted.any(-1, keepdims=True), wanted, sizes > 0)

    def abstention(self, scored: Scored) -> list[dict[str, float]]:
        own = scored.answers[np.arange(len(scored.truth)), scored.predicted]
        right, counts = scored.truth == scored.predicted, scored.counts
        return [
            {
                "min_probability": level,
                "answered": np.average(sure, weights=counts),
                "right": np.average(right[sure], weights=counts[sure]),
            }
            for level in _SURE_LEVELS
            if (sure := own >= level).any()
        ]

    def rates(self, scored: Scored) -> dict[str, tuple[Any, Any]]:
        is_right = scored.truth == scored.predicted
        sureness = scored.answers[np.arange(len(is_right)), scored.predicted]
        rates: dict[str, tuple[Any, Any]] = {
            "error_rate": (~is_right, 1),
            "calibration_gap": (sureness - is_right, 1),
        }
        for index, label in enumerate(self.classes if self.width <= _MOST_RATED else ()):
            actual = scored.truth == index
            rates[f"selection_rate:{label}"] = scored.predicted == index, 1
            rates[f"false_negative_rate:{label}"] = actual & ~is_right, actual
        return rates

    def cases(self, metric: str, totals: Floats) -> float:
        actual = totals[0]
        return float(actual.sum() if metric == "accuracy" else actual.sum() - actual.max())

    def baseline_metrics(self, totals: Floats, sample: Scored) -> dict[str, float]:
        actual, rows = totals[0], totals[0].sum()
        usual = np.arange(self.width) == actual.argmax()
        losses = actual * np.log(rows / np.where(actual > 0, actual, rows))
        constant = np.array([actual, usual * rows, usual * actual, losses])
        return finite(self.from_sums(constant) | {"roc_auc": 0.5})

    def set_aside(self, answers: Floats, baseline: Floats, classes: NDArray[np.bool_]) -> Floats:
        """The other classes divide what the baseline leaves, as the model divides their part."""
        own = np.maximum(answers, EPSILON)
        shares = own / own[:, ~classes].sum(axis=1, keepdims=True).clip(EPSILON)
        left = baseline[:, ~classes].sum(axis=1, keepdims=True)
        return super().set_aside(shares * left, baseline, classes)

    def _correlation(self, scored: Scored, is_lower: bool) -> float:
        likeliest = replace(scored, predicted=scored.answers.argmax(axis=1))
        return float(self.from_sums(self.sums(likeliest, 0)[0])["mcc"])

    def is_comparable(self, other: Task) -> bool:
        # Unlike ==, repr tells 1 from True.
        shared = {*map(repr, self.classes)} & {*map(repr, other.classes)}
        return super().is_comparable(other) and len(shared) > 1

    def scored(
        self, truth: NDArray[Any], answers: Floats, chosen: Integers, own: Task | None = None
    ) -> Scored:
        places = np.array(list(map(self.classes.index, (own or self).classes)))
        widened = np.zeros((len(truth), self.width))
        widened[:, places] = answers
        return super().scored(truth, widened, places[chosen])
