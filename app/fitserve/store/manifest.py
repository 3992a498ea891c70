"""What a saved version says about itself. A change here needs a new format number."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from fitserve.schema.columns import Schema

FORMAT = 1

Label = bool | int | float | str
Task = Literal["classification", "regression"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Dropped(_Record):
    """A column of the data that the model does not use."""

    name: str
    reason: str


class Scores(_Record):
    """How a model did on rows that neither fitting nor choosing saw."""

    method: str = Field(description="How the scores were measured, in a phrase.")
    metrics: dict[str, float]
    spread: dict[str, float] = Field({}, description="Standard deviation over the folds.")
    baseline: dict[str, float] = Field({}, description="Of the majority class, or of the mean.")
    beats_baseline: bool | None = Field(None, description="None when nothing was measured.")


class OperatingPoint(_Record):
    """What a two-class model gives at one threshold, on held-out rows."""

    threshold: float
    precision: float
    recall: float


class Probe(_Record):
    """A made-up request, with scikit-learn's probabilities or its one predicted value."""

    row: dict[str, Any]
    answer: tuple[float, ...]


class Manifest(_Record):
    """All of a version but its plan. Its name and number are those of the folder it lies in."""

    format: int = FORMAT
    task: Task
    target: str | None
    rows: int
    estimator: str = Field(description="The kind of model in words, such as 'logistic regression'.")
    inputs: Schema
    dropped: tuple[Dropped, ...] = ()
    classes: tuple[Label, ...] | None = None
    positive_class: Label | None = None
    threshold: float | None = None
    operating_points: tuple[OperatingPoint, ...] = ()
    scores: Scores
    example: dict[str, Any]
    probes: tuple[Probe, ...]
    credit: str | None = Field(None, description="Who made the data.")
    data_sha256: str
    fingerprint: str = Field(description="Equal for two runs only when nothing they read differs.")
    libraries: dict[str, str]
    created: str = Field(description="When it was trained, in ISO 8601.")
