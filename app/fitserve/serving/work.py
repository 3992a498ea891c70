"""Estimates a request's work, and the size of its answer, before it is done."""

from collections.abc import Sequence

import orjson

from fitserve.serving.request import Operation, Options

# Microseconds, each for its worst case.
_LONE_CELL = 2  # A gap that is filled, with its warning.
_COLUMN = 15  # Of a batch, whatever its rows.
_CELL = 0.3
_ANSWER_BYTE = 0.05  # Several times its true cost, so that a quick lane holds only small answers.

# Bytes of JSON, with their keys and punctuation but without names.
_RESULT = 56
_PROBABILITY = 24
_BOUNDS = 60
_EXPLANATION = 80
_CONTRIBUTION = 66


class OverBudget(Exception):
    """The work is too heavy for where it is running. Nothing was done, so it can run elsewhere."""


class Work:
    """What one model's answers may take, in microseconds and in bytes."""

    def __init__(
        self, columns: Sequence[str], classes: Sequence[str], scoring: float, call: float
    ) -> None:
        """`scoring` is the scorer's time for each row, and `call` its time whatever the rows."""
        result = _RESULT + max(map(_size, classes), default=0)
        self._answer: dict[Operation, int] = {
            "predict": result,
            "predict_proba": result + sum(_PROBABILITY + _size(name) for name in classes),
            "explain": result + _EXPLANATION + sum(_CONTRIBUTION + _size(n) for n in columns),
        }
        self._classes = len(classes)
        self._ranked = _PROBABILITY + max(map(_size, classes), default=0)
        self._scoring, self._reading = scoring, len(columns) * _CELL
        self.batch = call + len(columns) * _COLUMN
        self.lone_row = call + scoring + len(columns) * _LONE_CELL

    def answer(self, operation: Operation, options: Options) -> int:
        """The bytes of one row's result."""
        if not options.top:
            return self._answer[operation] + (_BOUNDS if options.interval else 0)
        size = self._answer["explain" if operation == "explain" else "predict"]
        return size + min(options.top, self._classes) * self._ranked

    def row(self, operation: Operation, options: Options) -> float:
        """The time for each row of a batch."""
        passes = 1 + (operation == "explain") + bool(options.interval)
        writing = self.answer(operation, options) * _ANSWER_BYTE
        return passes * self._scoring + self._reading + writing


def _size(name: str) -> int:
    return len(orjson.dumps(name))
