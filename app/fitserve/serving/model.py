"""A loaded version, ready to answer: what it can give, and how much work an answer takes."""

import math
from collections.abc import Iterator
from typing import Any

import orjson

from fitserve.errors import BadRequest
from fitserve.monitoring.subject import Subject
from fitserve.schema.spellings import class_key
from fitserve.schema.validator import MAX_TEXT, Batch, Validator
from fitserve.scoring.scorer import Scorer
from fitserve.serving.request import OPERATIONS, OPTION_NAMES, Operation, Options, Request
from fitserve.store.version import Version, describe

# Microseconds, each for its worst case.
_LONE_CELL = 2  # A missing value that is filled, with its warning.
_COLUMN = 15  # Of a batch, whatever its rows.
_CELL = 0.15  # A usual one. The validator tells of the others as it meets them.
_TEXT, _CHARACTER = 6, 0.3
_READINGS_TO_EXPLAIN = 4  # Crediting a text's words takes as long as reading it so many times.
_WARNING = 2
_ANSWER_BYTE = 0.02  # Twice its true cost, so that a quick lane holds only small answers.

# Bytes of JSON, with their keys and punctuation but without names.
_RESULT = 56
_PROBABILITY = 24
_BOUNDS = 60
_EXPLANATION = 80
_CONTRIBUTION = 66


class Work:
    """What one model's answers may take, in microseconds and in bytes."""

    def __init__(self, model: "Model") -> None:
        columns, sizes, scorer = model.contributors, [*map(_size, model.class_names)], model.scorer
        self._task, self._gives_all = model.task, model.gives_all
        self._usual_labels = sum(sorted(sizes)[-model.task.most_explained(None) :])
        self._all_labels = sum(sorted(sizes)[-model.task.most_explained(len(sizes)) :])
        self._probabilities = sum(sizes) + _PROBABILITY * len(sizes)
        self._explanation = _EXPLANATION + sum(_CONTRIBUTION + _size(name) for name in columns)
        self._ranked = _PROBABILITY + max(sizes, default=0)
        self._scorer, self._reading = scorer, len(columns) * _CELL
        self.batch: float = len(columns) * _COLUMN
        self.lone_row = scorer.work + len(columns) * _LONE_CELL

    def explanations(self, request: Request) -> int:
        """The most that a row may get."""
        is_asked = request.operation == "explain"
        return self._task.most_explained(request.options.top) if is_asked else 0

    def answer(self, request: Request) -> int:
        """The bytes of one row's result."""
        operation, options = request.operation, request.options
        size = _RESULT + (self._usual_labels if options.threshold is None else self._all_labels)
        size += self._explanation * self.explanations(request)
        size += _BOUNDS if options.interval else 0
        if options.top:
            return size + min(options.top, self._task.width) * self._ranked
        gives_all = operation == "predict_proba" if request.bare else operation in self._gives_all
        return size + (self._probabilities if gives_all else 0)

    def row(self, request: Request) -> float:
        """The time for each row of a batch."""
        scoring = self._scorer.work * (2 if request.options.interval else 1)
        if explanations := self.explanations(request):
            scoring += explanations * self._scorer.explaining_work(bool(request.options.method))
        return scoring + self._reading + self.answer(request) * _ANSWER_BYTE

    def beyond_rows(self, request: Request, batch: Batch) -> float:
        """The time for a batch's texts and warnings, which its number of rows does not tell."""
        reading = sum(len(each) * _TEXT + sum(map(len, each)) * _CHARACTER for each in texts(batch))
        reading *= 1 + _READINGS_TO_EXPLAIN * self.explanations(request)
        return reading + sum(map(len, batch.warnings.notes)) * _WARNING

    def lone_texts(self, record: Any) -> float:
        """The time for a lone row's texts."""
        values = record.values() if type(record) is dict else ()
        return sum([len(value) for value in values if type(value) is str]) * _CHARACTER


def texts(batch: Batch) -> list[Any]:
    """Its columns of text."""
    return [column for column in batch.columns if column.dtype.hasobject]


def _size(name: str) -> int:
    return len(orjson.dumps(name))


class Model:
    def __init__(self, version: Version, max_text: int = MAX_TEXT) -> None:
        self.name, self.version, self.path = version.name, version.number, version.path
        self.manifest = manifest = version.manifest
        self.digest = version.digest
        self.subject = Subject(version.name, version.number, version.path, manifest)
        self.schema = manifest.inputs
        self.validator = Validator(manifest.inputs, max_text)
        self.scorer = version.scorer
        self.has_text = any(column.type == "text" for column in self.schema.columns)
        self.task = manifest.task
        self.classes = self.task.classes
        self.class_names = tuple(map(class_key, self.classes))
        self.counted_names = (*self.class_names, "")
        """In metrics. The last is for a value, and for a row with no label."""
        self.has_probabilities = self.scorer.has_probabilities
        self.gives_all = OPERATIONS if self.task.answers_each_class else ("predict_proba",)
        """The operations whose results hold every probability, and not the prediction's own."""
        self.takes_threshold = self.has_probabilities and self.task.has_thresholds
        self.decision = manifest.decision
        lacking = {"predict_proba": not self.has_probabilities, "explain": self.scorer.unexplained}
        self.operations = tuple(each for each in OPERATIONS if not lacking.get(each))
        self.lacks = dict(self._lacks())
        """By the name of each option that it cannot take, why."""
        derived = self.scorer.derived if isinstance(self.scorer, Scorer) else ()
        self.contributors = self.schema.names + derived
        """What an explanation gives a contribution for."""
        self.work = Work(self)
        self.sentence_model = self.scorer.sentence_model
        if self.sentence_model:
            self.work.batch = self.work.lone_row = math.inf  # Too much for any shared queue.
        self.owner = None if manifest.compiled and not self.sentence_model else self.path
        """Of the queues in which its requests run, if they cannot share the others'."""

    def description(self) -> dict[str, Any]:
        options = [name for name in OPTION_NAMES if name not in self.lacks]
        able = {"operations": [*self.operations], "options": options}
        return describe(self.name, self.version, self.manifest, self.digest) | able

    def check(self, operation: Operation, options: Options) -> None:
        """Refuse what this kind of model cannot give."""
        if operation not in self.operations:
            if operation == "explain":
                raise BadRequest(self.lacks["reasons"])
            raise BadRequest(f"{self._no_probabilities()}. Use predict.")
        if options.threshold is not None and not self.takes_threshold:
            raise BadRequest(self.lacks["threshold"])
        for name in options.native:
            if name in self.lacks:
                raise BadRequest(self.lacks[name])
            if name == "reasons" and operation != "explain":
                raise BadRequest(f"Reasons come from explain, not from {operation}.")
            if name == "method" and operation != "explain":
                raise BadRequest(f"SHAP values come from explain, not from {operation}.")

    def _lacks(self) -> Iterator[tuple[str, str]]:
        model = f"Model {self.name!r}"
        if not self.takes_threshold:
            needs = "probabilities" if self.task.takes_threshold else "two classes"
            yield "threshold", f"A threshold needs {needs}, which model {self.name!r} lacks."
        if not self.has_probabilities:
            for name in ("top", "min_probability"):
                yield name, f"{self._no_probabilities()} for {name!r} to use."
        if self.task.answers_each_class:
            advice = "For fewer and surer labels, give 'threshold'"
            yield "min_probability", f"{model} gives any number of labels, or none. {advice}."
        if self.scorer.unexplained:
            yield "reasons", f"{model} cannot be explained. {self.scorer.unexplained}"
        if cause := self.scorer.unexplained or self.scorer.lacks_shap:
            yield "method", f"{model} version {self.version} has no exact SHAP values. {cause}"
        if not self.task.takes_interval:
            yield "interval", f"{model} predicts a class, and an interval is for a regression."
        elif not self.manifest.has_intervals:
            cause = (
                "it was saved in format 1, without its held-out errors. Train it again for them"
                if self.manifest.scores.metrics
                else "it was imported, so it has no held-out errors. A trained model has them"
            )
            yield "interval", f"{model} version {self.version} has no intervals: {cause}."

    def _no_probabilities(self) -> str:
        kind = "gives labels only" if self.classes else f"is a {self.task.name}"
        return f"Model {self.name!r} {kind}, so it has no probabilities"
