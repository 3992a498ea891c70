"""Counts answered rows into their version's bins."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitserve.monitoring.counts import Counts, Window
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction

_AT_ONCE, _FEWEST = 4096, 128
"""So many values and so many rows more, so that a wide model does not hold the event loop."""


class RowCounter:
    """Arrays cost by the call, so lone rows' values wait in one flat list until there are many."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._held: defaultdict[Model, list[Any]] = defaultdict(list)
        self._flushing = threading.Lock()

    def answered(self, prediction: Prediction) -> None:
        model = prediction.model
        if type(prediction.answers) is list:
            values = [*prediction.inputs, *prediction.answers[0]]
            (held := self._held[model]).extend(values)
            if len(held) >= _AT_ONCE + _FEWEST * len(values):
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
            dtypes: list[Any] = [column.dtype for column in model.schema.columns]
            inputs = len(dtypes)
            dtypes += [np.float64] * (len(model.classes) or 1)
            columns = [np.fromiter(held[at :: len(dtypes)], t) for at, t in enumerate(dtypes)]
            self._count(model, columns[:inputs], np.array(columns[inputs:]).T)

    def _count(self, model: Model, columns: Sequence[Any], answers: Any) -> None:
        profile = model.subject.profile
        bins = profile.count(columns, answers, model.decision) if profile else None
        with self._window.counting(model.name, model.subject.digest, len(answers)) as counts:
            counts.add(Counts(bins=bins))
