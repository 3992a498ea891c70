"""Counts answered rows into their version's bins."""

import struct
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitserve.monitoring.counts import Window
from fitserve.scoring.steps import Floats
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction

_AT_ONCE, _NUMBER, _TEXT = 200, 0.04, 4
"""Microseconds: how long counting may hold the event loop, and what it takes for each value."""
_FEWEST, _A_COLUMN = 128, 20
"""So many rows and microseconds more, or it would pay for each column's calls too often."""
_MOST_CELLS, _AN_ARRAY = 100_000, 50
"""Of the batches that wait to be counted, and how many more each of their arrays stands for."""


class _Rows:
    """Arrays cost by the call, so a model's lone rows wait in one flat list, with their answers."""

    def __init__(self, model: Model) -> None:
        self.values: list[Any] = []
        self._dtypes = [column.dtype for column in model.schema.columns]
        self._texts = [at for at, dtype in enumerate(self._dtypes) if dtype is object]
        self._width = len(self._dtypes) + model.manifest.task.width
        row = self._width * _NUMBER + len(self._texts) * _TEXT
        self.most = (_FEWEST + int((_AT_ONCE + _A_COLUMN * self._width) / row)) * self._width

    def arrays(self) -> tuple[list[Any], Floats]:
        """The columns, and the answers. It can be called only once."""
        values, width = self.values, self._width
        texts = {at: values[at::width] for at in self._texts}
        for at, own in texts.items():
            values[at::width] = [0] * len(own)
        # struct reads a list twice as fast as NumPy does.
        table = np.frombuffer(struct.pack(f"{len(values)}d", *values)).reshape(-1, width)
        columns: list[Any] = [
            texts.get(at) or table[:, at].astype(dtype) for at, dtype in enumerate(self._dtypes)
        ]
        return columns, table[:, len(columns) :]


class RowCounter:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._held: dict[Model, _Rows] = {}
        self._batches: dict[Model, list[list[Any]]] = {}
        self._cells = 0
        self._holding, self._flushing = threading.Lock(), threading.Lock()

    def answered(self, prediction: Prediction) -> None:
        model, answers = prediction.model, prediction.answers
        if type(answers) is list:
            row = [*prediction.inputs, *answers[0]]
            try:
                # No call lies between finding the list and adding to it, so no thread takes it.
                (held := self._held[model]).values += row
            except KeyError:
                self._hold_first(model, row)
            else:
                if len(held.values) >= held.most:
                    self._count_held(model)
        elif len(prediction):
            self._hold_batch(model, [*prediction.inputs, answers])

    def flush(self) -> None:
        """Afterwards, the window has every row that was answered before."""
        with self._flushing:
            for model in list(self._held):
                self._count_held(model)
            with self._holding:
                batches, self._batches, self._cells = self._batches, {}, 0
            for model, parts in batches.items():
                self._count_batches(model, parts)

    def _hold_batch(self, model: Model, arrays: list[Any]) -> None:
        """Small batches are counted together, as lone rows are. Texts take too long to pile up."""
        cells = sum(array.size for array in arrays)
        with self._holding:
            has_room = self._cells + cells <= _MOST_CELLS
            if has_room and not any(array.dtype.hasobject for array in arrays):
                self._batches.setdefault(model, []).append(arrays)
                self._cells += cells + _AN_ARRAY * len(arrays)
                return
            parts = self._batches.pop(model, [])
            self._cells -= sum(array.size + _AN_ARRAY for part in parts for array in part)
        self._count_batches(model, [*parts, arrays])

    def _count_batches(self, model: Model, parts: list[list[Any]]) -> None:
        *columns, answers = map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0]
        self._count(model, columns, answers)

    def _hold_first(self, model: Model, row: list[Any]) -> None:
        with self._holding:
            self._held.setdefault(model, _Rows(model)).values += row

    def _count_held(self, model: Model) -> None:
        with self._holding:
            held = self._held.pop(model, None)
        if held:
            self._count(model, *held.arrays())

    def _count(self, model: Model, columns: Sequence[Any], answers: Any) -> None:
        profile = model.subject.profile
        _, predictions = model.task.tallies(model.task.decide(answers, model.decision))
        bins = profile.count(columns, predictions) if profile else None
        self._window.add_rows(model.name, model.subject.digest, len(answers), bins)
