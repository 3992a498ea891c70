"""What every column type has, and what each may do in its own way."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import CoreSchema, core_schema

from fitserve.errors import listed, quoted
from fitserve.schema.cells import Flat, plain
from fitserve.schema.spellings import MISSING_SPELLINGS, NUMBER, PANDAS_MISSING_TYPES, written

Value = float | int | str
Values = NDArray[Any]
Json = dict[str, Any]

_DESCRIBED = {"name", "type", "nullable", "description"}


@dataclass(frozen=True, slots=True)
class Remark:
    """What is to be said about a value. With no `value` to compute with, it is a refusal."""

    kind: str
    message: str
    value: Value | None = None


@dataclass(frozen=True, slots=True)
class RemarkArray(Sequence[Remark]):
    """Warnings of one kind on many values, which are sorted without an object for each."""

    kind: str
    messages: list[str]
    values: Values

    def __len__(self) -> int:
        return len(self.messages)

    def __getitem__(self, at: Any) -> Any:
        return Remark(self.kind, self.messages[at], self.values[at].item())


MISSING = Remark("missing", "A value is required.")


class BaseColumn(BaseModel):
    """A type supplies `_read`, `show`, `typical`, `_probe_values` and `_json_schema`."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    dtype: ClassVar[type] = np.float64
    reading_work: ClassVar[float] = 10
    """About how many microseconds `read` takes, with a remark."""

    name: str
    type: str
    description: str | None = None
    nullable: bool = False
    fillable: bool = Field(True, description="Whether the model can compute without it.")
    gaps: tuple[str, ...] = Field((), description="More spellings of no value, in lower case.")
    quiet: tuple[Literal["missing", "unseen"], ...] = Field(
        (), description="The remarks that draw no warning, since training's rows often drew them."
    )

    @property
    def missing_value(self) -> Value:
        return math.nan

    @cached_property
    def sentinels(self) -> frozenset[float]:
        """The numbers that stand for a missing value, such as -9999, however they are spelt."""
        return frozenset(map(float, filter(NUMBER.fullmatch, self.gaps)))

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic's own copy would keep the cached properties of the old fields."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**fields | dict(update or {}))

    def read(self, raw: Any) -> Value | Remark:
        if isinstance(raw, np.generic):
            [raw] = plain(np.array([raw]))
        if raw is None or (isinstance(raw, float) and math.isnan(raw)):
            return MISSING
        if (
            self._spells_missing(raw)
            if isinstance(raw, str)
            else type(raw).__name__ in PANDAS_MISSING_TYPES
        ):
            return MISSING
        return MISSING if self.sentinels and number_in(raw) in self.sentinels else self._read(raw)

    def validator(self, max_text: int) -> CoreSchema:
        """`read` as a pydantic schema. A type may put a native check of its usual case in front."""
        return core_schema.no_info_plain_validator_function(self.read)

    def read_usual(self, cells: Flat, max_text: int) -> tuple[Values, Values] | None:
        """A shortcut: a new array of values, and which of them `read` would give with no remark.

        The other cells go to `read`, as all do when this gives None. So it judges no value.
        """
        return None

    def only_out_of_range(self, values: Values) -> tuple[Values, RemarkArray, Values] | None:
        """Of values from `read_usual`, those that surely draw that warning and no other.

        It gives their positions, the warnings, and which of those each has.
        """
        return None

    def read_limited(self, raw: Any, max_text: int) -> Value | Remark:
        """`read`, within the limit on a text's length."""
        return self.read(raw)

    def show(self, value: Any) -> Any:
        """A value from `read` as JSON would carry it in a request."""
        raise NotImplementedError

    def show_given(self, value: Any, raw: Any) -> Any:
        """The same for a value that was read from `raw`, which may say more than the value does."""
        return self.show(value)

    def fitted_on(self, values: Values, rows: Values) -> tuple[Self, Values]:
        """The column as these rows alone show it, and all the values as that column reads them."""
        return self, values

    def published(self, values: Values) -> Self:
        """The column as it is saved, when what it says of these values is open to callers."""
        return self

    def public_value(self, raw: Any) -> Any:
        """A value of a made-up request, or another in its place if it may not be shown."""
        return raw

    def knows(self, text: str) -> bool:
        """Whether the text is a value like those of training, and could not be just any text."""
        return not isinstance(self.read(text), Remark)

    def filled(self, values: Values) -> NDArray[np.bool_]:
        """Which rows have a value."""
        return np.asarray(
            ~np.isnan(values) if values.dtype.kind == "f" else values != self.missing_value
        )

    def describe(self) -> Json:
        """The column's entry under `features` in a model description."""
        return self.model_dump(include=_DESCRIBED, exclude_none=True)

    def json_schema(self, max_text: int) -> Json:
        """The field in a request, as JSON Schema. Its `description` is plain text."""
        field = self._json_schema(max_text)
        if self.nullable:
            field["type"] = [field["type"], "null"]
        sentences = filter(None, [self.description, field.pop("description", None)])
        return field | ({"description": text} if (text := " ".join(sentences)) else {})

    def summary(self) -> str:
        """What training saw, in a few words for the terminal of the data's owner."""
        return ", ".join([*self._summary(), *(["may be missing"] if self.nullable else [])])

    def typical(self, values: Values) -> Iterator[Any]:
        """Values for an example, which draw no warning. The most typical is first."""
        raise NotImplementedError

    def middle(self, values: Values) -> Any:
        """The median or commonest value, at which to hold the column while another varies."""
        known = np.sort(values[self.filled(values)])
        return known[len(known) // 2] if len(known) else self.missing_value

    def levels(self, values: Values) -> dict[int, str]:
        """The values that a report may name, with their names. The one to compare with is first."""
        return {}

    def probe_values(self) -> list[Any]:
        """Made-up values to try a model on, with a missing and an unseen one if it takes them."""
        return [*self._probe_values(), *([self.missing_value] if self.fillable else [])]

    def extreme_values(self, seen: Values, random: np.random.Generator) -> list[Any]:
        """Values at and far past the edges of those seen, on which arithmetic may go wrong."""
        return []

    def breaking_changes(self, old: "BaseColumn") -> Iterator[str]:
        """Each way in which this column refuses what its older version took, as a predicate."""
        if old.type != self.type or not isinstance(old, type(self)):
            yield f"has the type {self.type}, not {old.type}"
            return
        if (old.nullable and not self.nullable) or (old.fillable and not self.fillable):
            yield "may no longer be missing"
        yield from self._breaking_changes(old)
        lost = [word for word in old.gaps if self._no_longer_missing(word)]
        if refused := [*lost, *filter(self._refuses, old._words())]:
            yield f"no longer takes {listed(refused)}"

    def _no_longer_missing(self, word: str) -> bool:
        """Whether an older version's word for no value is now refused, or taken for a value."""
        return self._refuses(word)

    def _refuses(self, text: str) -> bool:
        read = self.read(text)
        return isinstance(read, Remark) and read.value is None and read is not MISSING

    def _breaking_changes(self, old: Self) -> Iterator[str]:
        yield from ()

    def _words(self) -> tuple[str, ...]:
        """The spellings of values that the column learnt in training."""
        return ()

    def _summary(self) -> list[str]:
        return []

    def _json_schema(self, max_text: int) -> Json:
        raise NotImplementedError

    def _probe_values(self) -> list[Any]:
        raise NotImplementedError

    def _spells_missing(self, text: str) -> bool:
        folded = text.strip().casefold()
        return folded in MISSING_SPELLINGS or folded in self.gaps

    def _read(self, raw: Any) -> Value | Remark:
        raise NotImplementedError


def number_in(raw: Any) -> Any:
    """The number that a value is or spells, or None."""
    if isinstance(raw, str):
        return float(text) if NUMBER.fullmatch(text := raw.strip()) else None
    if isinstance(raw, Decimal):
        return float(raw)
    return raw if type(raw) in (int, float) else None


def label_in(raw: Any, kind: str) -> str | int | float | Decimal | Remark:
    """What may be a "category" or a "key": a string, a finite number, or a date as its text."""
    if isinstance(raw, str):
        return raw
    if not isinstance(raw, int | float | Decimal):
        return written(raw) or Remark(f"{kind}_type", f"Expected a {kind}, not {described(raw)}.")
    if raw == raw and -1e300 < raw < 1e300:
        return raw
    return Remark("finite_number", f"Expected a {kind}, not an infinite number.")


def too_long(text: str, limit: int) -> Remark | None:
    if len(text) <= limit:
        return None
    return Remark("string_too_long", f"Has {len(text):,} characters, and the limit is {limit:,}.")


def not_unicode(text: str) -> Remark | None:
    if text.isascii() or not re.search("[\ud800-\udfff]", text):
        return None
    return Remark("string_unicode", "Holds a lone surrogate, which is not valid Unicode.")


def made_up_label(is_integer: bool, is_known: Callable[[str], bool]) -> str | int:
    """One for an example, which no training row had."""
    tried = itertools.count(0, -1) if is_integer else map("example {}".format, itertools.count(1))
    return next(label for label in tried if not is_known(str(label)))


def described(raw: Any) -> str:
    if isinstance(raw, str):
        return quoted(raw)
    if isinstance(raw, bool):
        return str(raw).lower()
    names = {dict: "an object", list: "an array", int: "this number", float: "this number"}
    return names.get(type(raw), f"a value of type {type(raw).__name__}")
