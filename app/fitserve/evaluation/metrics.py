"""Use `fitserve.tasks.metrics` and a `Task`'s methods."""

from typing import Any

from fitserve.tasks import Task, task_of
from fitserve.tasks.metrics import (
    LOSSES,
    OF_POSITIVE,
    Floats,
    Integers,
    Scored,
    auc,
    clearly_lower,
    rank_correlation,
)

__all__ = [
    "LOSSES",
    "OF_POSITIVE",
    "Floats",
    "Integers",
    "Scored",
    "auc",
    "clearly_lower",
    "rank_correlation",
]


def _task(width: int) -> Task:
    return task_of(range(width) if width > 1 else None)


def measure(truth: Any, answers: Floats, predicted: Any, positive: None) -> dict[str, float]:
    return _task(answers.shape[1]).measure(Scored(truth, answers, predicted))


def row_losses(truth: Any, answers: Floats) -> Floats:
    return _task(answers.shape[1]).losses(truth, answers)


def baseline_answers(known: Any, width: int, rows: int) -> Floats:
    return _task(width).baseline(known, rows)
