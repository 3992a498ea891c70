"""What the prediction service answers, and the two ways to it: for a lone row, and for a batch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitserve.errors import InvalidInput, Problem
from fitserve.schema.validator import MAX_WARNINGS, Batch, warning
from fitserve.scoring.scorer import Explanation
from fitserve.scoring.steps import Floats
from fitserve.serving.model import Model
from fitserve.serving.request import Checked, Operation, Options, Request
from fitserve.store.manifest import Label

_OVERFLOW = "The numbers are too large for the model to compute with."


@dataclass(slots=True)
class Prediction:
    """One version's answer to every row of a request."""

    model: Model
    operation: Operation
    labels: list[Label]
    """Each row's class, or a regression's value."""
    answers: Floats | list[list[float]]
    """A row for each: every class's probability, or the one value. A lone row's is a list."""
    chosen: list[int]
    """For each row, the column of `answers` that was predicted."""
    warnings: dict[int, list[str]]
    out_of_range: Mapping[str, int]
    """By field, how many values lay outside the training range."""
    problems: Sequence[Problem] = ()
    """The rows that overflow the model, of a request whose refusals stop no other row."""
    explained: tuple[Batch, Explanation] | None = None


def predict_record(model: Model, record: Any, operation: Operation, options: Options) -> Prediction:
    values, remarks = model.validator.row(record, options.fill)
    answers, chosen = model.scorer.predict_one(values, model.decision.at(options.threshold))
    if not math.isfinite(sum(answers)):
        raise InvalidInput([Problem(_OVERFLOW, "overflow")])
    label = model.classes[chosen] if model.classes else answers[0]
    prediction = Prediction(model, operation, [label], [answers], [chosen], {}, {})
    if remarks:
        prediction.warnings[0] = [warning(*remark) for remark in remarks.items()][:MAX_WARNINGS]
        prediction.out_of_range = {n: 1 for n, r in remarks.items() if r.kind == "out_of_range"}
    return prediction


def predict_batch(model: Model, request: Request) -> Prediction:
    batch = request.rows.check(model.validator, request.options.fill)
    decision = model.decision.at(request.options.threshold)
    if len(batch):
        answers, chosen = model.scorer.predict(batch.columns, decision)
    else:
        answers, chosen = np.empty((0, len(model.classes) or 1)), np.empty(0, np.intp)
    labels = np.array(model.classes, dtype=object)[chosen] if model.classes else answers[:, 0]
    finite, explained = np.isfinite(answers).all(axis=1), None
    if request.operation == "explain" and len(batch):
        why = model.scorer.explain(batch.columns, chosen)
        finite &= np.isfinite(why.contributions).all(axis=1) & np.isfinite(why.score)
        explained = (batch, why)
    problems = [Problem(_OVERFLOW, "overflow", row) for row in np.flatnonzero(~finite).tolist()]
    if problems and not isinstance(request.rows, Checked):
        raise InvalidInput(problems)
    return Prediction(
        model,
        request.operation,
        labels.tolist(),
        answers,
        chosen.tolist(),
        batch.warnings,
        batch.out_of_range,
        problems,
        explained,
    )
