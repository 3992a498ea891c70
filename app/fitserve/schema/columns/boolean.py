"""Booleans, read as 0.0 and 1.0. A missing value is NaN."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field
from pydantic_core import CoreSchema, core_schema

from fitserve.errors import listed
from fitserve.schema.columns.base import (
    BaseColumn,
    Json,
    Remark,
    Value,
    Values,
    described,
    number_in,
)
from fitserve.schema.spellings import category_key

_KEY_TYPES = {str, bool, int}


class BooleanColumn(BaseColumn):
    """Yes or no."""

    type: Literal["boolean"] = "boolean"
    spellings: dict[str, bool] = Field({}, description="Words seen in training, in lower case.")
    numeric: bool = Field(False, description="Whether it may be a count that was only 0 or 1.")

    @cached_property
    def _values(self) -> dict[str, float]:
        words = {"true": True, "false": False, "1": True, "0": False} | self.spellings
        return {word: float(truth) for word, truth in words.items()}

    def validator(self, max_text: int) -> CoreSchema:
        words = [form(word) for word in self._values for form in (str.lower, str.title, str.upper)]
        # As keys, True and False are 1 and 0, and they read the same unless those are sentinels.
        usual: list[Any] = [*words, *([] if self.sentinels else [0, 1])]
        known, read = {raw: self.read(raw) for raw in usual}, self.read

        def value(raw: Any) -> Value | Remark:
            return known[raw] if type(raw) in _KEY_TYPES and raw in known else read(raw)

        return core_schema.no_info_plain_validator_function(value)

    def show(self, value: Any) -> bool | float | None:
        if math.isnan(value):
            return None
        return bool(value) if value in (0, 1) else float(value)

    def extreme_values(self, seen: Values, random: np.random.Generator) -> list[Any]:
        return [-1.0, 0.5, 2.0, 100.0] if self.numeric else []

    def typical(self, values: Values) -> Iterator[float]:
        commoner = float((values == 1).sum() > (values == 0).sum())
        yield from (commoner, 1 - commoner)

    def levels(self, values: Values) -> dict[int, str]:
        return {0: "false", 1: "true"}

    def _read(self, raw: Any) -> Value | Remark:
        if isinstance(raw, str) and (value := self._values.get(category_key(raw))) is not None:
            return value
        number = raw if isinstance(raw, int | float) else number_in(raw)
        if number is not None and abs(number) < 1e300:
            if number in (0, 1):
                return float(number)
            if self.numeric:
                message = f"{number:.12g} is outside the training range, which is only 0 and 1."
                return Remark("out_of_range", message, float(number))
        return Remark("boolean_type", f"Expected {listed(self._values)}, not {described(raw)}.")

    def _json_schema(self, max_text: int) -> Json:
        return {"type": "boolean"}

    def _probe_values(self) -> list[Any]:
        return [0.0, 1.0]

    def _breaking_changes(self, old: Self) -> Iterator[str]:
        if old.numeric and not self.numeric:
            yield "no longer takes numbers other than 0 and 1"

    def _words(self) -> tuple[str, ...]:
        return tuple(self.spellings)
