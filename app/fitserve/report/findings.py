"""Everything that a training run hands to the report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.scoring.scorer import Scorer
from fitserve.store.manifest import Manifest


@dataclass(frozen=True)
class Trial:
    """One candidate model, with its cross-validated score."""

    name: str
    metric: str
    score: float
    spread: float
    chosen: bool


@dataclass(frozen=True)
class HeldOut:
    """Predictions for rows that the model which made them never saw."""

    rows: NDArray[np.intp]
    """Positions in `Findings.columns`: all after cross-validation, or a split's test part."""
    answers: NDArray[np.float64]
    """For each of those rows, the probability of each class, or one column with the value."""
    predicted: NDArray[Any]
    """For each of those rows, the index of the class that the threshold gives, or the value."""


@dataclass(frozen=True)
class Findings:
    """A finished run. `truth` holds each row's class index, or its value in a regression."""

    name: str
    manifest: Manifest
    scorer: Scorer
    columns: list[NDArray[Any]]
    truth: NDArray[Any] | None
    held_out: HeldOut | None
    trials: tuple[Trial, ...] = ()
    epoch_losses: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
