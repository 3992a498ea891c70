"""What training and importing give, and publishing takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fitserve.checks import Finding
from fitserve.compiler.compile import Proven
from fitserve.report.evidence import Evidence
from fitserve.store.manifest import ModelCard


@dataclass(frozen=True)
class TrainedModel:
    """A fitted scikit-learn pipeline, and what is known of it."""

    pipeline: Any
    """None for a model that only another Python can open."""
    card: ModelCard
    evidence: Evidence
    recipe: str | None = None
    """The TOML that trains it again."""
    compiled: Proven | None = None
    """A proof that was already made, and need not be made again."""
    libraries: Mapping[str, str] = field(default_factory=dict)
    """The releases that fitted it, where they are not the ones installed here."""
    findings: Sequence[Finding] = ()
    """What its maker's own checks say of its going live."""
