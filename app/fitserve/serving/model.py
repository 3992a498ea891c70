"""A loaded version, ready to answer: its validators, its scorer and its rule of decision."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import BadRequest, InvalidInput, InvalidOption, Problem
from fitserve.schema.columns import Remark
from fitserve.schema.spellings import NUMBER
from fitserve.schema.validator import MAX_TEXT, MAX_WARNINGS, Batch, Validator, warning
from fitserve.store.manifest import Label
from fitserve.store.version import Version

Operation = Literal["predict", "predict_proba", "explain"]
Result = dict[str, Any]

_OVERFLOW = "The numbers are too large for the model to compute with."
_EXPLAINED_AT_ONCE = 500


@dataclass(frozen=True, slots=True)
class Options:
    """What a caller may choose for one request."""

    threshold: float | None = None
    fill: bool = False

    @classmethod
    def read(cls, threshold: Any = None, missing: Any = None) -> "Options":
        """The options from `threshold` and `missing` as a caller wrote them."""
        if isinstance(threshold, str) and NUMBER.fullmatch(threshold):
            threshold = float(threshold)
        number = isinstance(threshold, int | float) and not isinstance(threshold, bool)
        if threshold is not None and not (number and 0 <= threshold <= 1):
            raise InvalidOption(
                [Problem("Must be a number from 0 to 1.", "option", None, "threshold")]
            )
        if missing not in (None, "fill"):
            raise InvalidOption([Problem("The only choice is 'fill'.", "option", None, "missing")])
        return cls(threshold, missing == "fill")


@dataclass(frozen=True, slots=True)
class Scored:
    """A batch's answers. `answers` has each class's probability, or one column of values."""

    batch: Batch
    answers: NDArray[np.float64]
    chosen: NDArray[np.intp]
    """For each row, the column of `answers` that was predicted."""
    predictions: list[Label]
    problems: list[Problem]


class Model:
    def __init__(self, version: Version, max_text: int = MAX_TEXT) -> None:
        self.name, self.version, self.path = version.name, version.number, version.path
        self.manifest = manifest = version.manifest
        self.validator = Validator(manifest.inputs, max_text)
        self.classes = manifest.classes or ()
        self.class_names = tuple(map(_as_key, self.classes))
        self._scorer = version.scorer
        self._threshold = manifest.threshold
        self._positive = (
            0 if manifest.positive_class is None else self.classes.index(manifest.positive_class)
        )

    def check(self, operation: Operation, threshold: float | None) -> None:
        """Refuse what this kind of model cannot give."""
        if operation == "predict_proba" and not self.classes:
            raise BadRequest(
                f"Model {self.name!r} is a regression, so it has no probabilities. Use predict."
            )
        if threshold is not None and self._threshold is None:
            raise BadRequest(f"A threshold needs two classes, which model {self.name!r} lacks.")

    def answer_one(
        self, record: Any, operation: Operation, options: Options
    ) -> tuple[Result, int, dict[str, Remark]]:
        """One record's answer, without arrays: the body, the chosen column and the remarks."""
        values, remarks = self.validator.row(record, options.fill)
        threshold = options.threshold
        answers = self._scorer.one(values)
        if not math.isfinite(sum(answers)):
            raise InvalidInput([Problem(_OVERFLOW, "overflow")])
        if self._threshold is None:
            chosen = answers.index(max(answers))
        elif answers[self._positive] >= (self._threshold if threshold is None else threshold):
            chosen = self._positive
        else:
            chosen = 1 - self._positive
        body: Result = {"model": self.name, "version": self.version}
        if not self.classes:
            body["prediction"] = answers[0]
        elif operation != "predict_proba":
            body["prediction"], body["probability"] = self.classes[chosen], answers[chosen]
        else:
            body["prediction"] = self.classes[chosen]
            body["probabilities"] = dict(zip(self.class_names, answers, strict=True))
        if remarks:
            body["warnings"] = [warning(*remark) for remark in remarks.items()][:MAX_WARNINGS]
        if operation == "explain":
            scored = self.score(self.validator.records([record], options.fill), threshold)
            body |= next(self.results(scored, operation))[0]
        return body, chosen, remarks

    def score(self, batch: Batch, threshold: float | None = None) -> Scored:
        self.check("predict", threshold)
        width = len(self.classes) or 1
        answers = self._scorer.many(batch.columns) if len(batch) else np.empty((0, width))
        if self._threshold is None:
            chosen = answers.argmax(axis=1)
        else:
            limit = self._threshold if threshold is None else threshold
            reached = answers[:, self._positive] >= limit
            chosen = np.where(reached, self._positive, 1 - self._positive)
        labels = np.array(self.classes, dtype=object)[chosen] if self.classes else answers[:, 0]
        overflowed = np.flatnonzero(~np.isfinite(answers).all(axis=1)).tolist()
        problems = [Problem(_OVERFLOW, "overflow", row) for row in overflowed]
        return Scored(batch, answers, chosen, labels.tolist(), problems)

    def results(self, scored: Scored, operation: Operation) -> Iterator[list[Result]]:
        """A result for each row, in parts, since explanations are too bulky to hold all at once."""
        step = _EXPLAINED_AT_ONCE if operation == "explain" else max(len(scored.batch), 1)
        warnings = scored.batch.warnings
        for start in range(0, len(scored.batch), step):
            rows = slice(start, start + step)
            part = self._predictions(scored, rows, every_class=operation == "predict_proba")
            if operation == "explain":
                self._explain(scored, rows, part)
            for row in warnings.keys() & range(start, start + len(part)) if warnings else ():
                part[row - start]["warnings"] = warnings[row]
            yield part

    def _predictions(self, scored: Scored, rows: slice, *, every_class: bool) -> list[Result]:
        labels, answers = scored.predictions[rows], scored.answers[rows]
        if not self.classes:
            return [{"prediction": value} for value in labels]
        if every_class:
            names = self.class_names
            return [
                {"prediction": label, "probabilities": dict(zip(names, row))}  # noqa: B905
                for label, row in zip(labels, answers.tolist(), strict=True)
            ]
        own = answers[np.arange(len(answers)), scored.chosen[rows]].tolist()
        return [
            {"prediction": label, "probability": p} for label, p in zip(labels, own, strict=True)
        ]

    def _explain(self, scored: Scored, rows: slice, results: list[Result]) -> None:
        arrays = [column[rows] for column in scored.batch.columns]
        found = self._scorer.explain(arrays, scored.chosen[rows])
        finite = np.isfinite(found.contributions).all(axis=1) & np.isfinite(found.score)
        if not finite.all():
            raise InvalidInput([Problem(_OVERFLOW, "overflow", rows.start + int(finite.argmin()))])
        columns = self.manifest.inputs.columns
        shown = [
            scored.batch.shown(position, columns[position], rows)
            for position in range(len(columns))
        ]
        orders = np.argsort(-np.abs(found.contributions), axis=1, kind="stable").tolist()
        for row, (result, shares) in enumerate(
            zip(results, found.contributions.tolist(), strict=True)
        ):
            entries: list[Result] = [
                {"feature": column.name, "value": values[row], "contribution": share}
                for column, values, share in zip(columns, shown, shares, strict=True)
            ]
            for position, words in found.words.items():
                entries[position]["words"] = [{"word": w, "contribution": c} for w, c in words[row]]
            result["score"], result["baseline"] = (
                float(found.score[row]),
                float(found.baseline[row]),
            )
            result["contributions"] = [entries[position] for position in orders[row]]


def _as_key(label: Label) -> str:
    """A class as a JSON object's key spells it."""
    return str(label).lower() if isinstance(label, bool) else str(label)
