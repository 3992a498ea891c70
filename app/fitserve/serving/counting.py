"""Counts answered rows into their version's bins."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitserve.monitoring.counts import Counts, Window
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Request

_AT_ONCE = 256


class RowCounter:
    """Arrays cost by the call, so lone rows are held until there are many."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._held: defaultdict[Model, list[Prediction]] = defaultdict(list)
        self._flushing = threading.Lock()

    def answered(self, request: Request, prediction: Prediction) -> None:
        model = prediction.model
        if type(prediction.answers) is list:
            (held := self._held[model]).append(prediction)
            if len(held) >= _AT_ONCE:
                self._count_held(model)
        elif prediction.labels:
            self._count(model, prediction.inputs, prediction.answers)

    def flush(self) -> None:
        """Afterwards, the window has every row that was answered before."""
        with self._flushing:
            for model in list(self._held):
                self._count_held(model)

    def _count_held(self, model: Model) -> None:
        if held := self._held.pop(model, None):
            columns = list(zip(*[each.inputs for each in held], strict=True))
            self._count(model, columns, np.array([each.answers[0] for each in held]))

    def _count(self, model: Model, columns: Sequence[Any], answers: Any) -> None:
        profile = model.subject.profile
        bins = profile.count(columns, answers, model.decision) if profile else None
        with self._window.counting(model.name, model.subject.digest, len(answers)) as counts:
            counts.add(Counts(bins=bins))
