"""What a saved version says about itself. A change here needs a new format number."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fitserve.schema.columns import Schema
from fitserve.scoring.decision import Decision, Thresholds
from fitserve.tasks import Label as Label
from fitserve.tasks import Loss, Task, TaskName, task_of
from fitserve.tasks.forecast import Forecast
from fitserve.tasks.metrics import Floats, TopScored

MLflowOutput = Literal[
    "probability", "probabilities", "log_probabilities", "margins", "nested_labels"
]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Dropped(_Record):
    """A column of the data that the model does not use."""

    name: str
    reason: str


class Added(_Record):
    """A feature that the model computes by a formula, or of what it looks up by a key."""

    name: str
    formula: str | None = None
    key: str | None = None

    @property
    def origin(self) -> str:
        return f"from the table of {self.key}" if self.formula is None else f"= {self.formula}"


class Validation(_Record):
    """Which rows were held out, and so whom a score is for."""

    kind: Literal["random", "group", "time", "split"]
    column: str | None = Field(None, description="Of the groups or the time. None for row order.")
    time: str | None = Field(
        None,
        exclude_if=lambda time: time is None,
        description="If new groups' rows were later ones too: the time's column, or 'rows'.",
    )

    @property
    def dependence(self) -> Literal["group", "time"] | None:
        """What ties the table's rows together, if anything does."""
        return self.kind if self.kind == "group" or self.kind == "time" else None

    @property
    def by_groups(self) -> bool:
        """Whether whole groups were held out, so that the score is for new ones."""
        return self.kind == "group"

    @property
    def by_time(self) -> bool:
        """Whether time alone parted the rows."""
        return self.kind == "time"

    @property
    def tests_later_rows(self) -> bool:
        """By time alone, or beside groups."""
        return self.by_time or self.time is not None

    @property
    def time_column(self) -> str | None:
        """That of the time, alone or beside groups."""
        return self.column if self.by_time else self.time


RANDOM, SPLIT = Validation(kind="random"), Validation(kind="split")


class OtherScores(_Record):
    """The same model's scores under another reading of the table."""

    validation: Validation
    metrics: dict[str, float]
    ranges: dict[str, tuple[float, float]] = {}


class Coverage(_Record):
    """How a regression's intervals at one level did, on rows that set no width."""

    level: float
    covered: float
    noisiest: float = Field(description="The share covered of the quarter with the widest ones.")
    width: float = Field(description="Their mean width.")


class Abstention(_Record):
    """The share of held-out rows that a classifier answers, and the share of those it has right."""

    min_probability: float
    answered: float
    right: float


class Scores(_Record):
    """How a model did on rows that neither fitting nor choosing saw."""

    method: str = Field(description="How the scores were measured, in a phrase.")
    validation: Validation | None = Field(None, description="None when nothing was measured.")
    metrics: dict[str, float]
    spread: dict[str, float] = Field({}, description="Standard deviation over the folds.")
    ranges: dict[str, tuple[float, float]] = Field({}, description="Over the folds, if in time.")
    baseline: dict[str, float] = Field({}, description="Of the majority class, or of the mean.")
    beats_baseline: bool | None = Field(None, description="None when nothing was measured.")
    other_scores: tuple[OtherScores, ...] = ()
    unconstrained: dict[str, float] = Field({}, description="Of training without constraints.")
    coverage: tuple[Coverage, ...] = ()
    abstention: tuple[Abstention, ...] = ()
    top_scored: tuple[TopScored, ...] = ()


class TestScores(_Record):
    """How a version did on the rows of `--test`, beside the one that was live. Few give none."""

    sha256: str = ""
    rows: int
    seen: int = Field(0, description="Rows left out since a version may have been made from them.")
    unscored: int = Field(0, description="Rows that a version refused, or that had no label.")
    metrics: dict[str, float] = {}
    intervals: dict[str, tuple[float, float]] = {}
    baseline: dict[str, float] = {}
    live: int | None = Field(None, description="The version that it was compared with, if any.")
    live_metrics: dict[str, float] = {}
    differences: dict[str, tuple[float, float]] = Field({}, description="Less the live version's.")


class Protected(_Record):
    """A column that is no feature, and for whose groups results are reported."""

    name: str
    edges: tuple[float, ...] = Field((), description="Where its bands begin, if it is numeric.")
    proxies: dict[str, float] = Field({}, description="The inputs tied to it, by Cramér's V.")


class Backtested(_Record):
    """A forecast's scores beside two naive ones, so many steps ahead or, with None, over all."""

    step: int | None
    metrics: dict[str, float]
    seasonal_naive: dict[str, float]
    last_value: dict[str, float]


class Forecasting(_Record):
    """How a forecast was made. The schema's horizon says what it can be asked."""

    frequency: str = Field(description="The length of a period in words, such as '2 weeks'.")
    seasons: tuple[int, ...] = Field(description="In periods. MASE goes by the first.")
    origin: str | int | float = Field(description="The last period of the data.")
    members: dict[str, float] = Field(description="The weight of each way to forecast.")
    backtests: tuple[Backtested, ...]
    naive_errors: tuple[float, ...] = Field(description="Each series' divisor for MASE, or 0.")
    last_season: tuple[tuple[float, ...], ...] = Field(
        description="What seasonal naive repeats for each series, and then for a new one.",
        repr=False,
    )

    @cached_property
    def divisors(self) -> Floats:
        """By a series' number, and NaN for one that has none or is new."""
        return np.array([each or np.nan for each in (*self.naive_errors, 0)])

    @cached_property
    def repeated(self) -> Floats:
        return np.array(self.last_season)


class OperatingPoint(_Record):
    """What a two-class model gives at one threshold, on held-out rows."""

    threshold: float
    precision: float
    recall: float


class Probe(_Record):
    """A made-up request, with scikit-learn's probabilities or its one predicted value."""

    row: dict[str, Any]
    answer: tuple[float, ...]
    error_size: float | None = Field(None, description="Of a regression that has intervals.")


class ModelCard(_Record):
    """What a model takes and answers, and how well: all that is known of it before it is saved."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    task_name: TaskName = Field(alias="task")
    target: str | None
    target_unit: str | None = Field(None, description="The currency or % that its numbers had.")
    target_gaps: tuple[str, ...] = Field((), description="Its sentinel values, such as -9999.")
    loss: Loss | None = Field(None, description="What a regression minimised. None is squared.")
    weight: str | None = Field(None, description="The ignored column by which each row counted.")
    exposure: str | None = Field(None, description="The input that predictions are a multiple of.")
    rows: int
    estimator: str = Field(description="The kind of model in words, such as 'logistic regression'.")
    compiled: bool = Field(True, description="If not, it runs from its pickle, where trusted.")
    embeddings: str | None = Field(None, description="The sentence model that reads its texts.")
    inputs: Schema
    key: str | None = Field(None, description="The ignored column that callers send to name a row.")
    added: tuple[Added, ...] = ()
    dropped: tuple[Dropped, ...] = ()
    protected: tuple[Protected, ...] = ()
    increasing: tuple[str, ...] = Field((), description="The answer never falls as these rise.")
    decreasing: tuple[str, ...] = Field((), description="It never rises as these do.")
    classes: tuple[Label, ...] | None = None
    positive_class: Label | None = None
    threshold: float | None = None
    thresholds: dict[str, float] = Field({}, description="Of several labels, each one's.")
    label_shares: dict[str, float] = Field({}, description="The share of rows with each label.")
    threshold_rule: Literal["rare_event"] | None = Field(None, description="If chosen unasked.")
    strict_threshold: bool = Field(False, description="Whether a tie goes to the other class.")
    miss_cost: float | None = Field(None, description="Of a missed positive, in false alarms.")
    operating_points: tuple[OperatingPoint, ...] = ()
    scores: Scores
    forecast: Forecasting | None = Field(None, exclude_if=lambda own: own is None)
    test: TestScores | None = None
    example: dict[str, Any] = Field({}, description="A request. Saving makes one up if need be.")
    credit: str | None = Field(None, description="Who made the data.")
    mlflow_output: MLflowOutput | None = Field(
        None, description="What MLflow's server gave for it, if not each row's class or value."
    )

    @property
    def task(self) -> Task:
        if self.forecast:
            return Forecast()
        return task_of(self.classes, self.positive_class, self.miss_cost, self.task_name, self.loss)

    @property
    def decision(self) -> Decision:
        if self.thresholds:
            return Thresholds(each=np.array([self.thresholds[str(c)] for c in self.task.classes]))
        return self.task.decision(self.threshold, self.strict_threshold)

    def yardsticks(self, columns: Sequence[Any]) -> dict[str, Floats]:
        """What a forecast of these rows is measured by, as fields of `Scored`."""
        if not ((forecast := self.forecast) and (horizon := self.inputs.horizon)):
            return {}
        series, steps = horizon.each_series(columns), horizon.each_step(columns[horizon.time])
        return {
            "naive_errors": forecast.divisors[series],
            "seasonal_naive": forecast.repeated[series, steps % forecast.repeated.shape[1]],
        }

    @model_validator(mode="after")
    def _can_decide(self) -> Self:
        _ = self.decision  # Raises if the task, the classes and the positive one disagree.
        return self


class Manifest(ModelCard):
    """All of a version but its plan. Its name and number are those of the folder it lies in."""

    probes: tuple[Probe, ...]
    data_sha256: str
    fingerprint: str = Field(description="Equal for two runs only when nothing they read differs.")
    libraries: dict[str, str]
    created: str = Field(description="When it was trained, in ISO 8601.")

    @property
    def has_intervals(self) -> bool:
        return any(probe.error_size is not None for probe in self.probes)
