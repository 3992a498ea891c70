"""What a caller asks of the prediction service, whichever way it came."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from fitserve.errors import InvalidOption, Problem
from fitserve.schema.spellings import NUMBER
from fitserve.schema.validator import Batch, Cells, Validator

Operation = Literal["predict", "predict_proba", "explain"]
OPERATIONS: tuple[Operation, ...] = get_args(Operation)

OPTION_NAMES = ("threshold", "missing")
"""The keywords of `Options.read`: what a query, or a protocol's parameters, may hold."""


@dataclass(frozen=True, slots=True)
class Options:
    """What a caller may choose for one request."""

    threshold: float | None = None
    fill: bool = False

    @classmethod
    def read(cls, threshold: Any = None, missing: Any = None) -> Self:
        """The options as a caller wrote them."""
        if isinstance(threshold, str) and NUMBER.fullmatch(threshold):
            threshold = float(threshold)
        number = isinstance(threshold, int | float) and not isinstance(threshold, bool)
        if threshold is not None and not (number and 0 <= threshold <= 1):
            raise invalid_option("threshold", "Must be a number from 0 to 1.")
        if missing not in (None, "fill"):
            raise invalid_option("missing", "The only choice is 'fill'.")
        return cls(threshold, missing == "fill")


def invalid_option(name: str, message: str) -> InvalidOption:
    return InvalidOption([Problem(message, "option", field=name)])


@dataclass(slots=True)
class Record:
    """A lone row, keyed by column name. It is scored without arrays, which cost by the call."""

    fields: Any

    def __len__(self) -> int:
        return 1

    def check(self, validator: Validator, fill: bool) -> Batch:
        validator.row(self.fields, fill)  # So that a refusal names no row.
        return validator.records([self.fields], fill)


@dataclass(slots=True)
class Records:
    """Rows that are each keyed by column name."""

    records: Sequence[Any]

    def __len__(self) -> int:
        return len(self.records)

    def check(self, validator: Validator, fill: bool) -> Batch:
        return validator.records(self.records, fill)


@dataclass(slots=True)
class Positional:
    """Rows with the values in training order."""

    rows: Cells

    def __len__(self) -> int:
        return len(self.rows)

    def check(self, validator: Validator, fill: bool) -> Batch:
        return validator.positional(self.rows, fill)


@dataclass(slots=True)
class Columns:
    """Named columns, each a list or a flat array."""

    columns: Mapping[str, Cells]

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def check(self, validator: Validator, fill: bool) -> Batch:
        return validator.columns(self.columns, fill)


@dataclass(slots=True)
class Checked:
    """Rows that their reader has validated, as a file's are. A refused one stops no other."""

    batch: Batch

    def __len__(self) -> int:
        return len(self.batch)

    def check(self, validator: Validator, fill: bool) -> Batch:
        return self.batch


Rows = Record | Records | Positional | Columns | Checked


@dataclass(slots=True)
class Request:
    rows: Rows
    operation: Operation = "predict"
    options: Options = Options()
    model: str | None = None
    """None means the default model."""
    version: int | None = None
    """None leaves the choice to routing."""
    made_up: bool = False
    """Whether the rows are the playground's, which drift, the record and trials leave out."""
