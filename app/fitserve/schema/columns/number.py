"""Numbers and integers, read as floats. A missing value is NaN."""

import math
import sys
from collections.abc import Iterator
from datetime import time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from numbers import Real
from operator import countOf
from struct import Struct
from typing import Any, Literal, Self

import numpy as np
import orjson
from pydantic import Field
from pydantic_core import CoreSchema, core_schema

from fitserve.errors import quoted
from fitserve.schema.cells import Flat, coded
from fitserve.schema.columns.base import (
    MISSING,
    Json,
    Remark,
    RemarkArray,
    Value,
    Values,
    described,
)
from fitserve.schema.columns.ranged import MARGIN, RangedColumn
from fitserve.schema.privacy import public_number, round_past
from fitserve.schema.spellings import (
    MINUTES,
    NUMBER,
    SECONDS,
    measurement,
    price,
)

_PLAIN_TYPES = {float, int, type(None)}
# So many times its range beyond training, a rising number is a mistake, not a later row.
_RISE = 100
# Smaller integers, and those as close together as years, are not rounded for an example.
_ROUNDED_FROM = 1000


class NumberColumn(RangedColumn):
    """A number. What the recipe declares refuses a value; what training saw only warns.

    A value may equal `minimum` and `maximum`, but not `above` or `below`.
    """

    type: Literal["number", "integer"] = "number"
    whole: bool = Field(False, description="Whether the recipe declares the type integer.")
    unit: str | None = Field(None, description="The unit that training's values were written in.")
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark of training's file, if it showed one."
    )
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    below: float | None = None
    rising: bool = Field(
        False, description="Whether it grows with time, as a year or counter does."
    )

    @cached_property
    def floor(self) -> float:
        """The margin goes only a little of the way to zero, or a larger unit would pass."""
        return max(self.low - self.margin, self.low * (1 - MARGIN) if self.low >= 0 else -math.inf)

    @cached_property
    def ceiling(self) -> float:
        if self.rising:
            return self.high + _RISE * max(self.high - self.low, 1)
        return min(self.high + self.margin, self.high * (1 - MARGIN) if self.high < 0 else math.inf)

    @cached_property
    def _allowed(self) -> tuple[float, float]:
        """The least and the greatest number that break no declared bound."""
        lows = [-sys.float_info.max, self.minimum, _next(self.above, math.inf)]
        highs = [sys.float_info.max, self.maximum, _next(self.below, -math.inf)]
        return max(x for x in lows if x is not None), min(x for x in highs if x is not None)

    @cached_property
    def _usual_ranges(self) -> list[tuple[Values, Values]]:
        """The stretches, ends included, in which a number of the column's type draws no remark.

        The ends are arrays, which NumPy would otherwise make of them at every comparison.
        """
        low, high = max(self.floor, self._allowed[0]), min(self.ceiling, self._allowed[1])
        inside = sorted(sentinel for sentinel in self.sentinels if low <= sentinel <= high)
        cuts = [math.nextafter(low, -math.inf), *inside, math.nextafter(high, math.inf)]
        ends = ((_next(a, math.inf), _next(b, -math.inf)) for a, b in pairwise(cuts))
        return [(np.array(first), np.array(last)) for first, last in ends]

    def validator(self, max_text: int) -> CoreSchema:
        ranges, read = np.array(self._usual_ranges).tolist(), self.read
        takes_fractions = self.type == "number"

        def other(raw: Any) -> Value | Remark:
            """A column with missing values often comes from a file with its numbers as strings."""
            if type(raw) is str and NUMBER.fullmatch(raw):
                value = float(raw)
                for low, high in ranges:
                    if low <= value <= high and (takes_fractions or value.is_integer()):
                        return value
            return read(raw)

        usual: list[CoreSchema] = [
            core_schema.int_schema(
                ge=math.ceil(max(low, -(2**53))), le=math.floor(min(high, 2**53)), strict=True
            )
            if self.type == "integer"
            else core_schema.float_schema(ge=low, le=high, allow_inf_nan=False, strict=True)
            for low, high in ranges
        ]
        rest = core_schema.no_info_plain_validator_function(other)
        return core_schema.union_schema([*usual, rest], mode="left_to_right")

    def only_out_of_range(self, values: Values) -> tuple[Values, RemarkArray, Values] | None:
        least, most = self._allowed
        far = (values < self.floor) | (values > self.ceiling)
        if not far.any():
            return None
        far &= (values >= least) & (values <= most) & ~np.isin(values, [*self.sentinels])
        places = np.flatnonzero(far & (values == np.floor(values)) if self.whole else far)
        distinct, beyond = coded(values[places]), self._beyond
        numbers = np.asarray(distinct.values)
        messages = [f"{number:.12g} {beyond}" for number in numbers.tolist()]
        return places, RemarkArray("out_of_range", messages, numbers), distinct.codes

    def read_usual(self, cells: Flat, max_text: int) -> tuple[Values, Values] | None:
        if isinstance(cells, np.ndarray):
            if cells.dtype.kind not in "iuf":
                return None
            with np.errstate(invalid="ignore"):
                # Multiplying quiets a signalling NaN, which a binary tensor can hold.
                values = np.multiply(cells, 1.0, dtype=np.float64)
        elif countOf(map(type, cells), float) == len(cells):
            values = np.frombuffer(bytearray(Struct(f"{len(cells)}d").pack(*cells)))
        elif {*map(type, cells)} <= _PLAIN_TYPES:
            try:
                values = np.fromiter(cells, np.float64, len(cells))
            except OverflowError:
                return None
        else:
            return None
        (low, high), *others = self._usual_ranges
        usual = (values >= low) & (values <= high)
        for low, high in others:
            usual |= (values >= low) & (values <= high)
        return values, usual & (values == np.floor(values)) if self.type == "integer" else usual

    def show(self, value: Any) -> int | float | None:
        if math.isnan(value):
            return None
        return int(value) if self.type == "integer" and _is_exact_integer(value) else float(value)

    def public_value(self, raw: Any) -> Any:
        if not isinstance(raw, int | float):
            return raw
        rounded = public_number(raw)
        return self.show(rounded if self._takes(rounded) else public_number(raw, up=True))

    def describe(self) -> Json:
        declared = {"minimum", "maximum", "above", "below", "unit"}
        return super().describe() | self.model_dump(include=declared, exclude_none=True)

    def extreme_values(self, seen: Values, random: np.random.Generator) -> list[Any]:
        span = self.high - self.low or 1.0
        beyond = [
            end for far in (1, 100) for end in (self.low - far * span, self.high + far * span)
        ]
        some = random.choice(seen, 8).tolist()
        rounded = [round(value, digits) for value in some for digits in (0, 1)]
        values = [self.low, self.high, 0.0, -1.0, 1e-300, *beyond, *rounded]
        return [value for value in values if math.isfinite(value)]

    def _read(self, raw: Any) -> Value | Remark:
        if self.unit and isinstance(raw, str | time | timedelta):
            number, unit = measurement(str(raw).strip()) or (raw, self.unit)
            # Where training had seconds, 48:17 may be hours or minutes.
            if unit != self.unit and (unit, self.unit) != (SECONDS, MINUTES):
                return Remark("unit", f"Expected a value in {self.unit}, not {quoted(str(raw))}.")
            raw = number
        elif isinstance(raw, str) and (found := price(raw.strip())):
            read = self._read(found[0])
            message = f"The sign {found[1]} was ignored, since the model knows of no currency."
            return read if isinstance(read, Remark) else Remark("unit", message, read)
        spelt = isinstance(raw, str) and NUMBER.fullmatch(raw := raw.strip())
        if not spelt and (isinstance(raw, bool) or not isinstance(raw, Real | Decimal)):
            return Remark("number_type", f"Expected a number, not {described(raw)}.")
        try:
            value = float(raw)
        except OverflowError:
            value = math.inf
        if not math.isfinite(value):
            return Remark("finite_number", "Expected a finite number.")
        if value in self.sentinels:
            return MISSING
        return (
            self._broken_rule(value) or self._out_of_range(value) or self._fraction(value) or value
        )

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

    def _fraction(self, value: float) -> Remark | None:
        if self.type == "integer" and not value.is_integer():
            message = f"{value:.12g} is a fraction, and training saw only whole numbers."
            return Remark("fraction", message, value)
        return None

    def _spelt(self, value: float) -> str:
        return f"{value:.12g}"

    def _summary(self) -> list[str]:
        digits = 15 if self.type == "integer" else 7
        unit = [f"written in {self.unit}"] if self.unit else []
        return [f"{self.low:.{digits}g} to {self.high:.{digits}g}", *unit]

    def _json_schema(self, max_text: int) -> Json:
        bounds = {
            "minimum": self.minimum,
            "maximum": self.maximum,
            "exclusiveMinimum": self.above,
            "exclusiveMaximum": self.below,
        }
        return {
            "type": "integer" if self.whole else "number",
            **{rule: bound for rule, bound in bounds.items() if bound is not None},
            "description": self._range_sentence(),
        }

    def round_values(self, value: float) -> tuple[float, float]:
        if self.type == "integer" and min(abs(value), self.high - self.low) < _ROUNDED_FROM:
            return value, value + 1
        return float(f"{value:.3g}"), float(f"{value * 1.01:.3g}")

    def _past(self, value: float, step: float, up: bool) -> float:
        past = round_past(value, step, up)
        if self.type == "integer":
            past = math.ceil(past) if up else math.floor(past)
        least = -math.inf if self.minimum is None else self.minimum
        return min(max(past, least), math.inf if self.maximum is None else self.maximum)

    def _probe_values(self) -> list[Any]:
        return super()._probe_values() if self.type == "integer" else self._spread()

    def _breaking_changes(self, old: Self) -> Iterator[str]:
        if any(now > then for now, then in zip(self._rules(), old._rules(), strict=True)):
            yield "has stricter bounds"
        if old.unit not in (None, self.unit):
            yield f"no longer takes values in {quoted(str(old.unit))}"

    def _rules(self) -> tuple[tuple[float, bool], tuple[float, bool], tuple[bool]]:
        """The declared rules, each in a form that is greater when it is stricter."""
        lower = [(self.minimum, False), (self.above, True)]
        upper = [(self.maximum, False), (self.below, True)]
        none = (-math.inf, False)
        return (
            max(((bound, strict) for bound, strict in lower if bound is not None), default=none),
            max(((-bound, strict) for bound, strict in upper if bound is not None), default=none),
            (self.whole,),
        )


def as_written(values: Values, narrow: np.dtype[Any]) -> Values:
    """Each float that the narrow type holds exactly, as the shortest decimal that rounds to it.

    So 5.099999904632568 is 5.1 again, the number that ranges, categories and tree splits were
    learnt from. Whole numbers, and those that were never rounded to the type, stay as they are.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        wide, rounded = values.astype(np.float64), values.astype(narrow)
        blurred = (rounded == wide) & (wide != np.floor(wide))
    if not blurred.any():
        return wide
    if narrow.itemsize == 4:
        # orjson finds these digits many times sooner than NumPy, but takes float16 for float32.
        digits = orjson.dumps(rounded[blurred], option=orjson.OPT_SERIALIZE_NUMPY)
        wide[blurred] = orjson.loads(digits)
    else:
        distinct, places = np.unique(rounded[blurred], return_inverse=True)
        wide[blurred] = distinct.astype(str).astype(np.float64)[places]
    return wide


def _next(bound: float | None, towards: float) -> float | None:
    return None if bound is None else math.nextafter(bound, towards)


def _is_exact_integer(value: float) -> bool:
    return abs(value) <= 2**53 and float(value).is_integer()
