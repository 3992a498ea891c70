"""What a caller asks of the prediction service, whichever way it came."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from numbers import Real
from typing import Any, Literal, Self, get_args

from numpy.typing import NDArray

from fitserve.errors import InvalidOption, Problem, nearest
from fitserve.schema.cells import Cells, plain
from fitserve.schema.spellings import NUMBER
from fitserve.schema.validator import Batch, Spend, Validator, unmetered

Operation = Literal["predict", "predict_proba", "explain"]
OPERATIONS: tuple[Operation, ...] = get_args(Operation)

_NATIVE = ("interval", "top", "min_probability", "reasons", "method")
OPTION_NAMES = ("threshold", "missing", *_NATIVE)
"""The keywords of `Options.read`: what a query, or a protocol's parameters, may hold."""


@dataclass(frozen=True, slots=True)
class Options:
    """What a caller may choose for one request."""

    threshold: float | None = None
    fill: bool = False
    interval: float | None = None
    top: int | None = None
    min_probability: float | None = None
    reasons: int | None = None
    method: Literal["shap"] | None = None
    native: tuple[str, ...] = field(init=False)
    """The names of those given that change a result's shape, as no other protocol allows."""

    def __post_init__(self) -> None:
        given = tuple(name for name in _NATIVE if getattr(self, name) is not None)
        object.__setattr__(self, "native", given)

    @classmethod
    def read(
        cls,
        threshold: Any = None,
        missing: Any = None,
        interval: Any = None,
        top: Any = None,
        min_probability: Any = None,
        reasons: Any = None,
        method: Any = None,
    ) -> Self:
        """The options as a caller wrote them."""
        if missing not in (None, "fill"):
            raise invalid_option("missing", "The only choice is 'fill'.")
        if method not in (None, "shap"):
            raise invalid_option("method", "The only choice is 'shap'.")
        return cls(
            _probability("threshold", threshold),
            missing == "fill",
            _number("interval", interval, lambda x: 0 < x < 1, "between 0 and 1, such as 0.9"),
            _count("top", top),
            _probability("min_probability", min_probability),
            _count("reasons", reasons),
            method,
        )


NO_OPTIONS = Options()


def _probability(name: str, given: Any) -> float | None:
    return _number(name, given, lambda x: 0 <= x <= 1, "a number from 0 to 1")


def _count(name: str, given: Any) -> int | None:
    rule = "a whole number from 1 to 1,000,000"
    count = _number(name, given, lambda x: 1 <= x <= 1e6 and x % 1 == 0, rule)
    return None if count is None else int(count)


def _number(name: str, given: Any, fits: Callable[[Any], bool], rule: str) -> float | None:
    if given is None:
        return None
    if isinstance(given, str) and NUMBER.fullmatch(given):
        given = float(given)
    if isinstance(given, bool) or not isinstance(given, Real) or not fits(given):
        raise invalid_option(name, f"Must be {rule}.")
    return float(given)


def meant_option(name: str, known: Sequence[str] = OPTION_NAMES) -> str | None:
    """The option that a parameter is, or is a slip for. Clients and proxies add their own.

    A result shows whether a native option was heeded, so a slip for one must be nearer to count.
    """
    meant = nearest(name, known, 0.8)
    return nearest(name, _NATIVE, 0.9) if meant in _NATIVE else meant


def invalid_option(name: str, message: str) -> InvalidOption:
    return InvalidOption([Problem(message, "option", field=name)])


@dataclass(slots=True)
class Record:
    """A lone row, keyed by column name. It is scored without arrays, which cost by the call."""

    fields: Any

    def __len__(self) -> int:
        return 1

    def check(self, validator: Validator, fill: bool, spend: Spend = unmetered) -> Batch:
        validator.row(self.fields, fill)  # So that a refusal names no row.
        return validator.records([self.fields], fill, spend)


@dataclass(slots=True)
class Records:
    """Rows that are each keyed by column name."""

    records: Sequence[Any]

    def __len__(self) -> int:
        return len(self.records)

    def check(self, validator: Validator, fill: bool, spend: Spend = unmetered) -> Batch:
        return validator.records(self.records, fill, spend)


@dataclass(slots=True)
class Positional:
    """Rows with the values in training order."""

    rows: Sequence[Any] | NDArray[Any]

    def __len__(self) -> int:
        return len(self.rows)

    def check(self, validator: Validator, fill: bool, spend: Spend = unmetered) -> Batch:
        return validator.positional(self.rows, fill, spend)


@dataclass(slots=True)
class Columns:
    """Named columns."""

    columns: Mapping[str, Cells]

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def check(self, validator: Validator, fill: bool, spend: Spend = unmetered) -> Batch:
        return validator.columns(self.columns, fill, spend)


@dataclass(slots=True)
class Checked:
    """Rows that their reader has validated, as a file's are. A refused one stops no other."""

    batch: Batch

    def __len__(self) -> int:
        return len(self.batch)

    def check(self, validator: Validator, fill: bool, spend: Spend = unmetered) -> Batch:
        return self.batch


Rows = Record | Records | Positional | Columns | Checked


@dataclass(slots=True)
class Request:
    rows: Rows
    operation: Operation = "predict"
    options: Options = NO_OPTIONS
    model: str | None = None
    """None means the default model."""
    version: int | None = None
    """None leaves the choice to routing."""
    made_up: bool = False
    """Whether the rows are the playground's, which drift and trials leave out."""
    draw: float = field(default_factory=random.random)
    """From 0 to 1. A canary answers rows that have no key if this lies within its share."""
    bare: bool = False
    """Whether `predict` is to send the predictions alone, as other servers' protocols do."""


def given_rows(rows: Rows, names: Sequence[str]) -> Iterator[Any]:
    """The rows as the caller gave them, each by column name. `names` are for positional values."""
    match rows:
        case Record():
            yield rows.fields
        case Records():
            yield from rows.records
        case Positional():
            yield from (dict(zip(names, row, strict=False)) for row in plain(rows.rows))
        case Columns():
            cells = zip(*map(plain, rows.columns.values()), strict=False)
            yield from map(dict, map(zip, repeat([*rows.columns]), cells))


def renamed(rows: Rows, names: Mapping[str, str]) -> Rows:
    """The rows with each of these names of fields replaced. A malformed row stays as it is."""

    def keyed(row: Any) -> Any:
        is_misnamed = isinstance(row, dict) and not names.keys().isdisjoint(row)
        return {names.get(key, key): value for key, value in row.items()} if is_misnamed else row

    match rows:
        case Record():
            return Record(keyed(rows.fields))
        case Records():
            return Records(list(map(keyed, rows.records)))
        case Columns():
            return Columns(keyed(dict(rows.columns)))
    return rows
