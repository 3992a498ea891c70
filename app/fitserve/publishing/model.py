"""What training and importing give, and publishing takes."""

from dataclasses import dataclass
from typing import Any

from fitserve.compiler.compile import Compiled
from fitserve.report.findings import Evidence
from fitserve.store.manifest import ModelCard


@dataclass(frozen=True)
class TrainedModel:
    """A fitted scikit-learn pipeline, and what is known of it."""

    pipeline: Any
    card: ModelCard
    evidence: Evidence
    recipe: str | None = None
    """The TOML that trains it again."""
    compiled: Compiled | None = None
    """A proof that was already made, and need not be made again."""
