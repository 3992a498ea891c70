"""Everything that a training run hands to the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.store.manifest import Manifest
from fitserve.store.version import AnyScorer


@dataclass(frozen=True)
class CandidateScore:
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
    """Positions in `Evidence.columns`: those that some fold tests, in rising order."""
    answers: NDArray[np.float64]
    """For each of those rows, the probability of each class, or one column with the value."""
    predicted: NDArray[Any]
    """For each of those rows, the index of the class that the threshold gives, or the value."""
    fold: NDArray[np.intp] | None = None
    """For each of those rows, the fold that tested it. In time, the highest is the latest."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The rows that a model was made from, and what was learnt on the way. None of it is saved."""

    columns: list[NDArray[Any]]
    truth: NDArray[Any] | None = None
    """Each row's class index, or its value in a regression."""
    groups: Sequence[str | None] | None = None
    """Under validation by group, each row's cell of that column."""
    held_out: HeldOut | None = None
    tuned_for: tuple[Literal["precision", "recall"], float] | None = None
    """What the threshold was to give at the least."""
    leaderboard: tuple[CandidateScore, ...] = ()
    epoch_losses: tuple[float, ...] = ()
    notes: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ModelReport(Evidence):
    """The evidence, with the compiled model that it is about."""

    name: str
    manifest: Manifest
    scorer: AnyScorer
