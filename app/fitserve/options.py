"""The options of training, importing and reading a table, each declared once.

A field is a flag of the command line, a keyword in Python and, for training, a key of the recipe.
Every command loads this module as it starts, so it imports nothing heavy.
"""

# ruff: noqa: RUF009 (`option` gives a dataclass field)

import re
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from fitserve.errors import UsageError, listed, quoted, suggestion

if TYPE_CHECKING:
    from fitserve.tables.options import ReadOptions

_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?\s*", re.IGNORECASE)

Repeatable = tuple[str, ...]
Effort = Literal["quick", "normal", "thorough"]
Loss = Literal["squared", "absolute", "poisson", "gamma", "tweedie"]


def option(
    help: str,
    metavar: str | None = None,
    *,
    key: str | None = None,
    default: Any = None,
    once: str | None = None,
) -> Any:
    """`key` is its place in a recipe, if that is not its own name at the top.

    `once` is advice for a user who gives it twice, where the last would win without a word.
    """
    return field(
        default=default, metadata={"help": help, "metavar": metavar, "key": key, "once": once}
    )


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How a table is read. Every command that reads one has these options."""

    sql: str | None = option(
        "Read a query's rows. FILE is then a SQLite file or a PostgreSQL URL.",
        "QUERY",
        key="data.sql",
    )
    header: bool | None = option("Whether a row of column names comes first.", key="data.header")
    separator: str | None = option(
        "What parts the cells, such as ';' or 'tab'.", "CHAR", key="data.separator"
    )
    encoding: str | None = option("The text encoding, such as cp1252.", "NAME", key="data.encoding")
    sheet: str | None = option(
        "A workbook's sheet, by name or position from 1.", "NAME", key="data.sheet"
    )
    skip_rows: int | None = option("How many lines lie above the table.", "N", key="data.skip_rows")
    decimal: str | None = option("The decimal mark: '.' or ','.", "MARK", key="data.decimal")
    date_format: str | None = option(
        "How dates are spelt, such as %d/%m/%Y.", "FORMAT", key="data.date_format"
    )

    def __post_init__(self) -> None:
        if self.skip_rows is not None and self.skip_rows < 0:
            raise UsageError(f"--skip-rows cannot be {self.skip_rows}. Give 0 or more.")

    @classmethod
    def declared(cls) -> list[Field[Any]]:
        """The options in the order of the help, which puts those for reading last."""
        return sorted(fields(cls), key=lambda each: each.name in TableOptions.__dataclass_fields__)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """The options that a command's parser or a caller's keywords give. None is not given."""
        known = {each.name: each for each in cls.declared()}
        for name in sorted(given.keys() - known):
            raise UsageError(f"There is no option {quoted(name)}. {suggestion(name, known)}")
        values = {name: _typed(known[name], value) for name, value in given.items()}
        for name, each in known.items():
            if each.default is MISSING and values.get(name) is None:
                raise UsageError(f"Give {flag(name)}. {each.metadata['help']}")
        return cls(**{name: value for name, value in values.items() if value is not None})

    @property
    def reading(self) -> "ReadOptions":
        from fitserve.tables.options import ReadOptions

        return ReadOptions(**{each.name: getattr(self, each.name) for each in fields(TableOptions)})


_ID = "The key that callers send with a row. Never a feature."
_TEST = "Labelled rows that no version saw. They decide between this one and the live one."
_EXPOSURE = "The time or volume that the target is over. Predictions are proportional to it."


@dataclass(frozen=True, kw_only=True)
class TrainOptions(TableOptions):
    """What `train` and `retrain` are told, on top of any recipe."""

    target: str | None = option(
        "The column to predict. With no header: first, last or a position from 1.", "COLUMN"
    )
    name: str | None = option("The model's name. For a new one, the file's.", "NAME")
    task: Literal["classification", "regression"] | None = option(
        "Predict classes or a number. By default, the target's values decide."
    )
    multilabel: bool | None = option(
        "The target holds any number of labels: a list, or text separated by commas."
    )
    loss: Loss | None = option(
        "What a regression minimises. By default, the target's shape decides."
    )
    exposure: str | None = option(_EXPOSURE, "COLUMN")
    weight: str | None = option("How much each row counts, in fitting and in scores.", "COLUMN")
    drop: Repeatable = option("Leave a column out.", "COLUMN", default=())
    keep: Repeatable = option(
        "Use a column that would be dropped.", "COLUMN", key="columns", default=()
    )
    type: Repeatable = option(
        "Use a column as a number, integer, boolean, category, text or date.",
        "COLUMN=TYPE",
        key="columns",
        default=(),
    )
    id: str | None = option(_ID, "COLUMN")
    increasing: Repeatable = option(
        "The prediction never falls as this column rises.", "COLUMN", default=()
    )
    decreasing: Repeatable = option(
        "The prediction never rises as this column rises.", "COLUMN", default=()
    )
    protected: Repeatable = option(
        "Never a feature or a reason. Results are reported for its groups.", "COLUMN", default=()
    )
    test: str | None = option(_TEST, "FILE")
    derive: Repeatable = option(
        "A column that the model computes, such as 'each = paid / items'.", "FORMULA", default=()
    )
    lookup: Repeatable = option(
        "Save another table's columns in the model, to be found by a key.", "KEY=FILE", default=()
    )
    embeddings: str | None = option(
        "Also read texts with this pretrained sentence model: a name on Hugging Face, or a folder. "
        "Needs the extra 'text'.",
        "MODEL",
    )
    gap: Repeatable = option(
        "Among numbers or dates, take this text as missing.", "TEXT", key="data.gaps", default=()
    )
    sample: int | None = option(
        "Train on a random sample of this many rows, if the table has more.", "N", key="rows.sample"
    )
    keep_outliers: bool = option("Take no outlier as a missing value.", default=False)
    effort: Effort | None = option("How much work goes into the model. By default, normal.")
    group: str | None = option(
        "Rows with one value belong together. Score on new groups.",
        "COLUMN",
        once="Join the columns into one.",
    )
    time: str | None = option(
        "Rows come in this order, or with 'rows' in the file's. Score on later ones.",
        "COLUMN",
        once="A year brings its month, week or quarter with it, except in a forecast, for which "
        "you join them into one column.",
    )
    series: Repeatable = option(
        "For a forecast: rows with one value, in each such column, are one series.",
        "COLUMN",
        default=(),
    )
    horizon: int | None = option("Forecast up to N periods of --time past the data.", "N")
    independent: bool = option("New rows are like these. Score on random folds.", default=False)
    positive: str | None = option(
        "Of two classes, the one to detect. By default, the rarer.",
        "CLASS",
        key="threshold.positive",
    )
    threshold: float | None = option(
        "Predict the positive class from this probability up.", "P", key="threshold.value"
    )
    min_precision: float | None = option(
        "Find the threshold that has this precision.", "P", key="threshold.min_precision"
    )
    min_recall: float | None = option(
        "Find the threshold that has this recall.", "P", key="threshold.min_recall"
    )
    miss_cost: float | None = option(
        "A missed positive costs N false alarms. Finds the threshold of least cost.",
        "N",
        key="threshold.miss_cost",
    )


@dataclass(frozen=True, kw_only=True)
class ImportOptions(TableOptions):
    """What `import` is told, besides its model and its data."""

    name: str = option("The model's name.", "NAME", default=MISSING)
    target: str | None = option("The data's column of answers, if any.", "COLUMN")
    id: str | None = option(_ID, "COLUMN")
    test: str | None = option(_TEST, "FILE")
    python: Path | None = option("The Python that saved it, if its libraries differ.", "PATH")
    uncompiled: bool = option(
        "Keep any object with `predict` as a pickle. Serving it needs --trust-pickles.",
        default=False,
    )
    code: Path | None = option("A .py file with the classes that a notebook defined.", "FILE")
    trust_type: Repeatable = option("A type that a skops file may hold.", "NAME", default=())
    missing: float | None = option(
        "The number that XGBoost took for a missing value: 0 for a sparse matrix.", "NUMBER"
    )
    offset: str | None = option(
        "A booster's base_margin, init_score or baseline, or the column that holds it.",
        "NUMBER|COLUMN",
        once="Part those of several classes by commas.",
    )
    exposure: str | None = option(_EXPOSURE, "COLUMN")
    codes: Repeatable = option(
        "A column that the model got as codes 0, 1, …, and its categories in their order.",
        "COLUMN[=A,B]",
        default=(),
    )

    @property
    def offsets(self) -> tuple[float | str, ...]:
        """One for all of a booster's margins, or one for each."""
        each = self.offset.split(",") if self.offset else ()
        return tuple(float(own) if _NUMBER.fullmatch(own) else own.strip() for own in each)


def _typed(declared: Field[Any], given: Any) -> Any:
    """A value in its option's type. A list repeats an option, and a dict gives it as KEY=VALUE."""
    from pydantic import TypeAdapter, ValidationError

    name, kind = declared.name, cast(Any, declared.type)
    if given is None:
        return None
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    if kind in (bool, bool | None):
        if is_many or given not in (True, False):
            raise UsageError(f"Give {name}=True or {name}=False.")
        return bool(given)
    # Through text, since a column or a class may be named by a number.
    texts = tuple(dict.fromkeys(map(str, given if is_many else [given])))
    if kind == Repeatable:
        return texts
    if len(texts) > 1:
        advice = declared.metadata["once"] or "Choose one."
        raise UsageError(f"{flag(name)} takes one value, and was given {listed(texts)}. {advice}")
    try:
        return TypeAdapter(kind).validate_python(texts[0]) if texts else None
    except ValidationError as error:
        rule = error.errors()[0]["msg"].replace("Input", "It", 1)
        raise UsageError(f"{flag(name)} cannot be {quoted(texts[0])}. {rule}.") from None
