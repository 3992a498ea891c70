"""The column types, each with the one rule by which it reads a value.

`read` turns what a user wrote into what a plan computes with:

    number, integer   a float                        gap: NaN
    boolean           0.0 or 1.0                     gap: NaN
    date              days since 1970-01-01, a float gap: NaN
    category          its index in `categories`      gap: `gap_code`; unseen: `unseen_code`
    text              the string                     gap: ""

A value that needs a word, be it a gap, a warning or a refusal, comes back as a `Remark`.
"""

import math
import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import CoreSchema, core_schema

from fitserve.errors import listed, quoted, suggestion
from fitserve.schema.spellings import (
    EPOCH,
    GAP_SPELLINGS,
    MINUTES,
    NUMBER,
    SECONDS,
    category_key,
    days_since_1970,
    measurement,
)

ColumnType = Literal["number", "integer", "boolean", "category", "text", "date"]
Value = float | int | str

_PANDAS_GAPS = ("NAType", "NaTType")


@dataclass(frozen=True, slots=True)
class Remark:
    """What is to be said about a value. With no `value` to compute with, it is a refusal."""

    kind: str
    message: str
    value: Value | None = None


GAP = Remark("missing", "A value is required.")


class _Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    dtype: ClassVar[type] = np.float64

    name: str
    description: str | None = None
    nullable: bool = False
    fillable: bool = Field(True, description="Whether the model can compute with a gap at all.")
    gaps: tuple[str, ...] = Field((), description="Other spellings of a gap, in lower case.")

    @property
    def gap_value(self) -> Value:
        return math.nan

    def read(self, raw: Any) -> Value | Remark:
        if isinstance(raw, np.generic):
            raw = raw.item()
        if raw is None or (isinstance(raw, float) and math.isnan(raw)):
            return GAP
        if self._spells_gap(raw) if isinstance(raw, str) else type(raw).__name__ in _PANDAS_GAPS:
            return GAP
        return self._read(raw)

    def validator(self) -> CoreSchema:
        """`read` as a pydantic schema. A type may put a native check of its usual case in front."""
        return core_schema.no_info_plain_validator_function(self.read)

    def show(self, value: Any) -> Any:
        """A value from `read` as JSON would carry it in a request."""
        raise NotImplementedError

    def _spells_gap(self, text: str) -> bool:
        folded = text.strip().casefold()
        return folded in GAP_SPELLINGS or folded in self.gaps

    def _read(self, raw: Any) -> Value | Remark:
        raise NotImplementedError


class NumberColumn(_Column):
    """A quantity. What the recipe declares refuses a value; what training saw only warns."""

    type: Literal["number", "integer"] = "number"
    low: float = Field(description="The least value seen in training.")
    high: float = Field(description="The greatest value seen in training.")
    whole: bool = Field(False, description="Whether the recipe declares the type integer.")
    unit: str | None = Field(None, description="The unit that training's values were written in.")
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    below: float | None = None

    def validator(self) -> CoreSchema:
        if self.type == "integer":
            low, high = math.ceil(max(self.low, -(2**53))), math.floor(min(self.high, 2**53))
            usual: CoreSchema = core_schema.int_schema(ge=low, le=high, strict=True)
        else:
            usual = core_schema.float_schema(
                ge=self.low, le=self.high, allow_inf_nan=False, strict=True
            )
        return core_schema.union_schema([usual, super().validator()], mode="left_to_right")

    def show(self, value: Any) -> int | float | None:
        if math.isnan(value):
            return None
        return int(value) if self.type == "integer" and _is_exact_integer(value) else float(value)

    def _read(self, raw: Any) -> Value | Remark:
        if self.unit and isinstance(raw, str | time | timedelta):
            number, unit = measurement(str(raw).strip()) or (raw, self.unit)
            # Where training had seconds, 48:17 may be hours or minutes.
            if unit != self.unit and (unit, self.unit) != (SECONDS, MINUTES):
                return Remark("unit", f"Expected a value in {self.unit}, not {quoted(str(raw))}.")
            raw = number
        spelt = isinstance(raw, str) and NUMBER.fullmatch(raw := raw.strip())
        if not spelt and (isinstance(raw, bool) or not isinstance(raw, Real | Decimal)):
            return Remark("number_type", f"Expected a number, not {_described(raw)}.")
        try:
            value = float(raw)
        except OverflowError:
            value = math.inf
        if not math.isfinite(value):
            return Remark("finite_number", "Expected a finite number.")
        return self._broken_rule(value) or self._doubt(value) or value

    def _broken_rule(self, value: float) -> Remark | None:
        if self.whole and not value.is_integer():
            kind, rule = "integer_type", "a whole number"
        elif self.minimum is not None and value < self.minimum:
            kind, rule = "greater_than_equal", f"at least {self.minimum:.12g}"
        elif self.above is not None and value <= self.above:
            kind, rule = "greater_than", f"above {self.above:.12g}"
        elif self.maximum is not None and value > self.maximum:
            kind, rule = "less_than_equal", f"at most {self.maximum:.12g}"
        elif self.below is not None and value >= self.below:
            kind, rule = "less_than", f"below {self.below:.12g}"
        else:
            return None
        return Remark(kind, f"Must be {rule}, not {value:.12g}.")

    def _doubt(self, value: float) -> Remark | None:
        if not self.low <= value <= self.high:
            seen = f"{self.low:.12g} to {self.high:.12g}"
            return _out_of_range(f"{value:.12g}", seen, value)
        if self.type == "integer" and not value.is_integer():
            message = f"{value:.12g} is a fraction, and training saw only whole numbers."
            return Remark("fraction", message, value)
        return None


class BooleanColumn(_Column):
    """Yes or no."""

    type: Literal["boolean"] = "boolean"
    spellings: dict[str, bool] = Field({}, description="Words seen in training, in lower case.")

    @cached_property
    def _values(self) -> dict[str, float]:
        words = {"true": True, "false": False, "1": True, "0": False} | self.spellings
        return {word: float(truth) for word, truth in words.items()}

    def show(self, value: Any) -> bool | None:
        return None if math.isnan(value) else bool(value)

    def _read(self, raw: Any) -> Value | Remark:
        if isinstance(raw, int | float) and raw in (0, 1):
            return float(raw)
        if isinstance(raw, str) and (value := self._values.get(category_key(raw))) is not None:
            return value
        return Remark("boolean_type", f"Expected {listed(self._values)}, not {_described(raw)}.")


class DateColumn(_Column):
    """A day or a moment. One with a time zone is taken in UTC."""

    type: Literal["date"] = "date"
    low: float = Field(description="The earliest date seen in training, in days since 1970.")
    high: float = Field(description="The latest date seen in training, in days since 1970.")
    formats: tuple[str, ...] = Field((), description="`strptime` formats seen in training.")

    def show(self, value: Any) -> str | None:
        if math.isnan(value):
            return None
        moment = EPOCH + timedelta(seconds=min(round(value * 86400), _LAST_SECOND))
        return moment.isoformat().removesuffix("T00:00:00")

    def _read(self, raw: Any) -> Value | Remark:
        days = days_since_1970(raw, self.formats)
        if days is None:
            forms = " or ".join(["ISO 8601, such as 2024-01-31", *map(repr, self.formats)])
            return Remark("date_type", f"Expected a date in {forms}, not {_described(raw)}.")
        if not self.low <= days <= self.high:
            seen = f"{self.show(self.low)} to {self.show(self.high)}"
            return _out_of_range(str(self.show(days)), seen, days)
        return days


class CategoryColumn(_Column):
    """One of a set of values."""

    dtype: ClassVar[type] = np.intp

    type: Literal["category"] = "category"
    categories: tuple[str, ...]
    closed: bool = Field(description="Whether any other value is refused.")
    padded: bool = Field(False, description="Whether 01234 is 1234, as pandas reads a postcode.")

    @property
    def unseen_code(self) -> int:
        return len(self.categories)

    @property
    def gap_code(self) -> int:
        return len(self.categories) + 1

    @property
    def gap_value(self) -> Value:
        return self.gap_code

    @cached_property
    def choices(self) -> tuple[str | int, ...]:
        """The categories as a request would hold them: integers, if all of them are."""
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in self.categories):
            return tuple(map(int, self.categories))
        return self.categories

    @cached_property
    def _exact(self) -> dict[str | int, int]:
        return {
            name: code for names in (self.categories, self.choices)
            for code, name in enumerate(names)
        }  # fmt: skip

    @cached_property
    def _alike(self) -> dict[str, list[int]]:
        codes: dict[str, list[int]] = {}
        for code, name in enumerate(self.categories):
            codes.setdefault(category_key(name), []).append(code)
        return codes

    def validator(self) -> CoreSchema:
        exact, read = self._exact, self.read

        def code(raw: Any) -> Value | Remark:
            # The type is checked because True equals 1 as a key.
            if (type(raw) is str or type(raw) is int) and raw in exact:
                return exact[raw]
            return read(raw)

        return core_schema.no_info_plain_validator_function(code)

    def show(self, value: Any) -> str | int | None:
        return self.choices[value] if value < len(self.categories) else None

    def _spells_gap(self, text: str) -> bool:
        return text.strip().casefold() in self.gaps

    def _read(self, raw: Any) -> Value | Remark:
        if not isinstance(raw, str | int | float | Decimal):
            return Remark("category_type", f"Expected a category, not {_described(raw)}.")
        if not isinstance(raw, str) and not -1e300 < raw < 1e300:
            return Remark("finite_number", "Expected a category, not an infinite number.")
        text = str(raw)
        if not _is_unicode(text):
            return _NOT_UNICODE
        for spelling in (text, text.strip()):
            if spelling in self._exact:
                return self._exact[spelling]
        if self.padded and re.fullmatch("0[0-9]{1,15}", text) and int(text) in self._exact:
            return self._exact[int(text)]
        codes = self._alike.get(category_key(text), [])
        if len(codes) == 1:
            return codes[0]
        if codes:
            options = listed(self.categories[code] for code in codes)
            return Remark("category", f"{quoted(text)} could be any of {options}. Spell it as one.")
        if self.closed:
            return Remark("category", f"{quoted(text)} is not one of {listed(self.categories)}.")
        message = f"{quoted(text)} was not seen in training, and is taken as a rare value."
        return Remark("unseen", message, self.unseen_code)


class TextColumn(_Column):
    """Free text."""

    dtype: ClassVar[type] = object

    type: Literal["text"] = "text"

    @property
    def gap_value(self) -> Value:
        return ""

    def limited(self, characters: int) -> CoreSchema:
        """The validator, refusing a text of more than so many characters."""

        def read(raw: Any) -> Value | Remark:
            if isinstance(raw, str) and len(raw) > characters:
                message = f"Has {len(raw):,} characters, and the limit is {characters:,}."
                return Remark("string_too_long", message)
            return self.read(raw)

        usual = core_schema.str_schema(max_length=characters, strict=True)
        other = core_schema.no_info_plain_validator_function(read)
        return core_schema.union_schema([usual, other], mode="left_to_right")

    def show(self, value: Any) -> str:
        return str(value)

    def _spells_gap(self, text: str) -> bool:
        return False

    def _read(self, raw: Any) -> Value | Remark:
        if not isinstance(raw, str):
            return Remark("string_type", f"Expected a string, not {_described(raw)}.")
        return raw if _is_unicode(raw) else _NOT_UNICODE


Column = Annotated[
    NumberColumn | BooleanColumn | DateColumn | CategoryColumn | TextColumn,
    Field(discriminator="type"),
]


class Schema(BaseModel):
    """What a model takes: its columns in training order, and the names it lets pass unread."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[Column, ...] = Field(min_length=1)
    ignored: tuple[str, ...] = Field((), description="The target and the dropped columns.")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def unknown(self, name: str) -> str:
        """The message for a field that the model does not have."""
        return f"The model has no such field. {suggestion(name, self.names)}"


def _out_of_range(shown: str, seen: str, value: float) -> Remark:
    return Remark("out_of_range", f"{shown} is outside the training range, {seen}.", value)


def _is_exact_integer(value: float) -> bool:
    return abs(value) <= 2**53 and float(value).is_integer()


def _is_unicode(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def _described(raw: Any) -> str:
    if isinstance(raw, str):
        return quoted(raw)
    if isinstance(raw, bool):
        return str(raw).lower()
    names = {dict: "an object", list: "an array", int: "this number", float: "this number"}
    return names.get(type(raw), f"a value of type {type(raw).__name__}")


_NOT_UNICODE = Remark("string_unicode", "Holds a lone surrogate, which is not valid Unicode.")
_LAST_SECOND = (datetime.max - EPOCH) // timedelta(seconds=1)
