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
from fitserve.tasks import Label, Loss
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
_NOT_WITH_LABELS = {
    "labels are no numbers": ("task regression", "loss", "exposure"),
    "a column may raise one label and lower another": ("increasing", "decreasing"),
    "each label has a threshold, and none is the positive one": ("positive", "miss_cost"),
    "its models are set by 'model.kind' and 'model.C' alone": (
        *("kind sgd", "model.class_weight", "model.penalty", "model.solver", "model.multiclass"),
        *("model.iterations", "model.learning_rate", "model.leaves"),
    ),
}


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def given(self) -> dict[str, Any]:
        """The keys that differ from their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)


class Data(ReadOptions):
    """Where the table comes from, and how to read it. Give one of `path`, `url` and `sklearn`."""

    path: Path | None = None
    """A file, from the recipe's folder, or `-` for standard input."""
    url: str | None = Field(None, repr=False, exclude_if=lambda url: url is None)
    """A file to download once, which needs `sha256`. With `sql`, a database."""
    sklearn: Literal["iris", "wine", "breast_cancer", "diabetes"] | None = None
    """One of scikit-learn's tables. Its last column is `target`."""
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")
    """The checksum that the file must have."""
    file: str | None = Field(None, pattern=r"^[^./\\][^/\\]*$")
    """The download's name, by default the end of `url`. A copy in `FITSERVE_DATA_DIR` is used."""
    gaps: tuple[str, ...] = ()
    names: tuple[str, ...] | None = None
    """New names for all the columns, in order."""
    credit: str | None = None
    """Who made the data, for the description and the report."""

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
    """Keep only rows with no missing value in the columns that are not dropped."""
    where: dict[str, tuple[Label, ...]] = {}
    """Keep only rows with these values: `{ species = ["setosa"] }`. It follows `sample`."""


class FeatureSettings(_Section):
    """How columns become numbers. What is left out is chosen from the data."""

    scaling: Literal["standard", "minmax", "maxabs", "robust", "none"] = "standard"
    """For the numbers and dates of a linear model."""
    drop_first: bool = False
    """Leave each category's first value out of its one-hot encoding."""
    polynomial: int = Field(1, ge=1, le=10)
    """The degree of products, for a linear model with no text. At most 5,000 features."""
    interactions_only: bool = False
    """Leave powers out of those products."""
    text: Literal["words", "characters"] | None = None
    """What a term is made of."""
    ngrams: tuple[PositiveInt, PositiveInt] | None = None
    """The shortest and longest term: `[1, 2]` for words, and `[2, 5]` for characters."""
    min_df: PositiveInt | None = None
    """The fewest rows that a term must be in: 2, or 1 for words in under 5,000 rows."""
    max_terms: PositiveInt | None = None
    """The most terms of a text: up to 200,000, or 100 for trees and networks."""
    sublinear: bool = True
    """Use the logarithm of a term's count."""
    embeddings_weight: PositiveFloat | None = None
    """How many times as much a text's embedding counts as its terms do: 1 or 2."""

    @model_validator(mode="after")
    def _has_sound_ngrams(self) -> Self:
        if self.ngrams and not self.text:
            raise ValueError('\'ngrams\' needs text = "words" or text = "characters"')
        if self.ngrams and not self.ngrams[0] <= self.ngrams[1] <= 10:
            raise ValueError("'ngrams' is the shortest length, then the longest, at most 10")
        return self


class ModelSettings(_Section):
    """The estimator. What is left out is tuned by cross-validation, or has a usual value."""

    kind: Kind = "auto"
    """`sgd` is logistic regression, one row at a time, in order and at a constant rate."""
    class_weight: Literal["balanced"] | dict[str, PositiveFloat] | None = None
    """Also a table, such as `{ spam = 5 }`."""
    penalty: Literal["l2", "l1", "elasticnet", "none"] | None = None
    """For `linear` and `sgd`. It is `l2`, or `none` for `sgd` with no `C`."""
    C: PositiveFloat | None = None
    """The inverse of the penalty's strength, or of ridge regression's alpha."""
    l1_ratio: Share | None = None
    """The share of L1 in an elastic net: 0.5."""
    solver: Literal["lbfgs", "newton-cg", "newton-cholesky", "liblinear", "sag", "saga"] | None = (
        None
    )
    """For `linear`: `lbfgs`, or `newton-cg` with text, or `saga` with L1."""
    multiclass: Literal["multinomial", "ovr"] | None = None
    """For `linear`: all classes at once, or each against the rest."""
    iterations: PositiveInt | None = None
    """A solver's most iterations (1,000), the epochs of `sgd` (100), or boosting's rounds."""
    learning_rate: PositiveFloat | None = None
    """For `sgd`: 0.01. For `boosting`: 0.1, or 0.2 with more than 8 classes."""
    leaves: int | None = Field(None, ge=2)
    """The most leaves of a tree."""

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
    """The share of rows to test on, as in scikit-learn's `train_test_split`."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Its `random_state`."""
    stratify: bool = False
    """Keep the classes' shares in both parts."""
    first: PositiveInt | None = None
    """Train on so many rows from the top, and test on the rest."""

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if (self.test is None) == (self.first is None):
            raise ValueError("give either 'test', a share of the rows, or 'first', a count")
        if self.first and (self.stratify or self.seed):
            raise ValueError("'first' takes the rows in order, with no 'seed' or 'stratify'")
        return self


class Threshold(_Section):
    """When a two-class model predicts its positive class. Give one rule at most."""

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
    """It holds all that a training run is told. Only `target` and `[data]` are needed."""

    name: str
    target: str
    task: Literal["classification", "regression"] | None = None
    multilabel: bool | None = None
    loss: Loss | None = None
    other_columns: Literal["infer", "drop"] = "infer"
    """What becomes of the columns that are not under `[columns]`."""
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
    embeddings: str = ""
    data: Data
    lookup: dict[str, Data] = {}
    """For each key column, its table's path, or the keys of `[data]`."""
    derive: dict[str, str] = {}
    """For each derived column, its formula: `each = "paid / items"`."""
    rows: Rows = Rows()
    labels: dict[str, Label] = {}
    """New names for classes: `0 = "died"`. Two with one name become one class."""
    columns: dict[str, ColumnRule] = {}
    drop: dict[str, str] = {}
    """A list of columns to leave out, or a table that gives each a reason."""
    features: FeatureSettings = FeatureSettings()
    model: ModelSettings = ModelSettings()
    split: Split | None = None
    threshold: Threshold = Threshold()
    example: dict[str, Any] | None = None
    """The request that the summary and the pages show. By default, one is made up."""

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

    @model_validator(mode="after")
    def _suits_several_labels(self) -> Self:
        if not self.multilabel:
            return self
        given = self.given()
        keys = {*given, *(f"model.{key}" for key in self.model.given())}
        keys |= {*self.threshold.given(), f"task {self.task}", f"kind {self.model.kind}"}
        for reason, refused in _NOT_WITH_LABELS.items():
            if key := next(filter(keys.__contains__, refused), None):
                raise ValueError(f"--multilabel takes no '{key}': {reason}. Leave out one of them")
        return self

    @field_validator(*(role.key for role in ROLES if not role.many), mode="before")
    @classmethod
    def _takes_a_position(cls, column: Any) -> Any:
        return str(column) if type(column) is int else column

    @field_validator("drop", mode="before")
    @classmethod
    def _takes_names_without_reasons(cls, drop: Any) -> Any:
        return dict.fromkeys(map(str, drop), ON_REQUEST) if isinstance(drop, list) else drop
