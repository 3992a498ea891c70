"""Gives each answered row an id, and hands it to the record's writer."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fitserve.monitoring.record.rows import Row, key_text, new_id, to_json
from fitserve.monitoring.subject import Answer
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Record, Request, given_rows


class Recorder:
    def __init__(self, add: Callable[[Row], None]) -> None:
        self._add = add

    def answered(self, request: Request, prediction: Prediction) -> None:
        rows, now = request.rows, time.time_ns() // 1_000_000
        if type(rows) is Record and type(prediction.answers) is list:
            answer = _answer(prediction, 0, prediction.answers[0])
            prediction.ids = [self._record(prediction.model, now, rows.fields, answer)]
            return
        model = prediction.model
        pairs = zip(given_rows(rows, model.schema.names), recorded_answers(prediction), strict=True)
        prediction.ids = [self._record(model, now, fields, answer) for fields, answer in pairs]

    def _record(self, model: Model, now: int, fields: dict[str, Any], answer: Answer) -> str:
        subject, row = model.subject, new_id(now)
        if not subject.unrecorded.isdisjoint(fields):
            fields = {name: fields[name] for name in fields if name not in subject.unrecorded}
        key = key_text(fields.get(name)) if (name := model.manifest.key) else None
        texts = to_json(fields), to_json(answer)
        self._add((model.name, row, now, model.version, subject.digest, key, *texts))
        return row


def recorded_answers(prediction: Prediction) -> Iterator[Answer]:
    """Those of a batch."""
    for row, answers in enumerate(prediction.answers):
        yield _answer(prediction, row, answers.tolist())  # type: ignore[union-attr]


def _answer(prediction: Prediction, row: int, answers: list[float]) -> Answer:
    model = prediction.model
    answer: Answer = {"prediction": prediction.labels[row]}
    if model.classes:
        answer["class"] = prediction.chosen[row]
        if model.has_probabilities:
            answer["probabilities"] = answers
        if prediction.options.threshold is not None:
            answer["own_class"] = int(model.decision.many(np.array([answers]))[0])
    if row in prediction.warnings:
        answer["warnings"] = prediction.warnings[row]
    return answer
