"""Estimates a request's work before it is done, from its rows and its model."""

from fitserve.errors import MAX_PROBLEMS
from fitserve.serving.request import Operation

# Microseconds, each for its worst case.
_CELL = 1.5  # A gap that is filled, with its warning.
_PROBABILITY = 0.3
_CONTRIBUTION = 3
_LIKENESS = 30  # Of an unknown field's name to a column's, for "Did you mean".


class OverBudget(Exception):
    """The work is too heavy for where it is running. Nothing was done, so it can run elsewhere."""


class Work:
    """What one model's answers may take, in microseconds."""

    def __init__(self, columns: int, classes: int, scoring: float) -> None:
        row = scoring + columns * _CELL
        self.row: dict[Operation, float] = {
            "predict": row,
            "predict_proba": row + classes * _PROBABILITY,
            "explain": row + scoring + columns * _CONTRIBUTION,
        }
        self.unknown_fields = columns * MAX_PROBLEMS * _LIKENESS
