"""What a recipe may say."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    field_serializer,
    field_validator,
    model_validator,
)

from fitserve.databases import without_password
from fitserve.options import Effort
from fitserve.schema.columns import ColumnRule
from fitserve.tables.options import ReadOptions
from fitserve.tasks import Label, Loss, TaskName
from fitserve.training.recipe.roles import ROLES

ON_REQUEST = "dropped on request"

Share = Annotated[float, Field(ge=0, le=1)]
Kind = Literal["auto", "linear", "boosting", "sgd"]

_KEYS_OF_KIND: dict[Kind, set[str]] = {
    "auto": set(),
    "linear": {"penalty", "C", "l1_ratio", "solver", "multiclass", "iterations"},
    "boosting": {"learning_rate", "leaves", "iterations"},
    "sgd": {"penalty", "C", "l1_ratio", "learning_rate", "iterations"},
}


_OF_FORECASTS = {
    *("name", "target", "task", "loss", "other_columns", "id", "time", "series", "horizon"),
    *("keep_outliers", "effort", "data", "rows", "columns", "drop", "example", "test"),
}


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def given(self) -> dict[str, Any]:
        """The keys that differ from their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)


class Data(ReadOptions):
    """Where the table comes from, and how to read it."""

    path: Path | None = None
    url: str | None = Field(None, repr=False, exclude_if=lambda url: url is None)
    sklearn: Literal["iris", "wine", "breast_cancer", "diabetes"] | None = None
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")
    file: str | None = Field(None, pattern=r"^[^./\\][^/\\]*$")
    gaps: tuple[str, ...] = ()
    names: tuple[str, ...] | None = None
    credit: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [self.path, self.url, self.sklearn].count(None) != 2:
            raise ValueError("give exactly one of 'path', 'url' and 'sklearn'")
        if self.url and not self.sql:
            if not self.url.startswith(("http://", "https://")):
                raise ValueError("'url' is a download's, over HTTP, or with 'sql' a database's")
            if not self.sha256:
                raise ValueError("'url' needs 'sha256', so that the download can be checked")
        return self

    @property
    def missing_words(self) -> frozenset[str]:
        return frozenset(gap.strip().casefold() for gap in self.gaps)

    @field_serializer("url", when_used="json-unless-none")
    def _keeps_no_password(self, url: str) -> str:
        return without_password(url) if self.sql else url


class Rows(_Section):
    """Which rows to train on."""

    sample: PositiveInt | None = None
    complete: bool = False
    where: dict[str, tuple[Label, ...]] = {}


class FeatureSettings(_Section):
    """How columns become numbers. What is None is chosen from the data."""

    scaling: Literal["standard", "minmax", "maxabs", "robust", "none"] = "standard"
    drop_first: bool = False
    polynomial: int = Field(1, ge=1, le=10)
    interactions_only: bool = False
    text: Literal["words", "characters"] | None = None
    ngrams: tuple[PositiveInt, PositiveInt] | None = None
    min_df: PositiveInt | None = None
    max_terms: PositiveInt | None = None
    sublinear: bool = True

    @model_validator(mode="after")
    def _has_sound_ngrams(self) -> Self:
        if self.ngrams and not self.text:
            raise ValueError('\'ngrams\' needs text = "words" or text = "characters"')
        if self.ngrams and not self.ngrams[0] <= self.ngrams[1] <= 10:
            raise ValueError("'ngrams' is the shortest length, then the longest, at most 10")
        return self


class ModelSettings(_Section):
    """The `[model]` table. What is None is tuned by cross-validation, or has a usual value."""

    kind: Kind = "auto"
    class_weight: Literal["balanced"] | dict[str, PositiveFloat] | None = None
    penalty: Literal["l2", "l1", "elasticnet", "none"] | None = None
    C: PositiveFloat | None = None
    l1_ratio: Share | None = None
    solver: Literal["lbfgs", "newton-cg", "newton-cholesky", "liblinear", "sag", "saga"] | None = (
        None
    )
    multiclass: Literal["multinomial", "ovr"] | None = None
    iterations: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    leaves: int | None = Field(None, ge=2)

    @model_validator(mode="after")
    def _has_only_keys_that_count(self) -> Self:
        for key in sorted(self.given().keys() - {"kind", "class_weight"}):
            if key not in _KEYS_OF_KIND[self.kind]:
                kinds = (f'"{kind}"' for kind, keys in _KEYS_OF_KIND.items() if key in keys)
                raise ValueError(f"'{key}' needs kind = {' or '.join(kinds)}")
        if self.l1_ratio is not None and self.penalty != "elasticnet":
            raise ValueError("'l1_ratio' needs penalty = \"elasticnet\"")
        if self.C is not None and self.penalty == "none":
            raise ValueError("'C' sets the strength of a penalty, and 'penalty' is \"none\"")
        able = {"l1": (None, "saga", "liblinear"), "elasticnet": (None, "saga")}
        if self.solver not in able.get(self.penalty or "", (self.solver,)):
            raise ValueError(f'the penalty "{self.penalty}" needs solver = "saga"')
        return self


class Split(_Section):
    """One fixed split in place of cross-validation. The model is fitted on its training part."""

    test: float | None = Field(None, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    stratify: bool = False
    first: PositiveInt | None = None

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if (self.test is None) == (self.first is None):
            raise ValueError("give either 'test', a share of the rows, or 'first', a count")
        if self.first and (self.stratify or self.seed):
            raise ValueError("'first' takes the rows in order, with no 'seed' or 'stratify'")
        return self


class Threshold(_Section):
    """When a two-class model predicts its positive class."""

    positive: Label | None = None
    value: Share | None = None
    min_precision: float | None = Field(None, gt=0, le=1)
    min_recall: float | None = Field(None, gt=0, le=1)
    miss_cost: float | None = Field(None, ge=1e-6, le=1e6)

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if [self.value, self.min_precision, self.min_recall, self.miss_cost].count(None) < 3:
            raise ValueError(
                "give only one of a threshold, a least precision, a least recall and a miss's cost"
            )
        return self


class Recipe(_Section):
    """All that a training run is told."""

    name: str
    target: str
    task: TaskName | None = None
    loss: Loss | None = None
    other_columns: Literal["infer", "drop"] = "infer"
    exposure: str | None = None
    weight: str | None = None
    id: str | None = None
    group: str | None = None
    time: str | None = None
    protected: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    horizon: int | None = Field(None, ge=1, le=10_000)
    independent: bool = False
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    keep_outliers: bool = False
    effort: Effort = "normal"
    test: str = ""
    data: Data
    lookup: dict[str, Data] = {}
    derive: dict[str, str] = {}
    rows: Rows = Rows()
    labels: dict[str, Label] = {}
    columns: dict[str, ColumnRule] = {}
    drop: dict[str, str] = {}
    features: FeatureSettings = FeatureSettings()
    model: ModelSettings = ModelSettings()
    split: Split | None = None
    threshold: Threshold = Threshold()
    example: dict[str, Any] | None = None

    @property
    def is_settled(self) -> bool:
        """Whether it leaves the task and the columns nothing to infer, as a saved recipe does."""
        return self.task is not None and self.other_columns == "drop"

    @property
    def constrained(self) -> tuple[str, ...]:
        return (*self.increasing, *self.decreasing)

    @model_validator(mode="after")
    def _has_one_validation(self) -> Self:
        for role in ROLES:
            if role.validates and getattr(self, role.key) and (self.independent or self.split):
                other = "a [split]" if self.split else "'independent'"
                raise ValueError(f"give only one of '{role.key}' and {other}")
        return self

    @model_validator(mode="after")
    def _suits_a_forecast(self) -> Self:
        if not self.horizon:
            if self.series:
                raise ValueError("--series is for a forecast. Say how far ahead with --horizon N")
            return self
        if not self.time:
            raise ValueError("a forecast needs --time COLUMN, which holds each row's period")
        given = {*self.given()} - _OF_FORECASTS
        given |= {"task"} if self.task == "classification" else set()
        given |= {"loss"} if self.loss not in (None, "squared") else set()
        if given:
            raise ValueError(f"a forecast takes no '{min(given)}'. Leave out that, or --horizon")
        return self

    @field_validator(*(role.key for role in ROLES if not role.many), mode="before")
    @classmethod
    def _takes_a_position(cls, column: Any) -> Any:
        return str(column) if type(column) is int else column

    @field_validator("drop", mode="before")
    @classmethod
    def _takes_names_without_reasons(cls, drop: Any) -> Any:
        return dict.fromkeys(map(str, drop), ON_REQUEST) if isinstance(drop, list) else drop
