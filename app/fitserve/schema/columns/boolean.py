"""Booleans, read as 0.0 and 1.0. A gap is NaN."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from fitserve.errors import listed
from fitserve.schema.columns.base import (
    BaseColumn,
    Json,
    Remark,
    Value,
    Values,
    described,
)
from fitserve.schema.spellings import (
    category_key,
)


class BooleanColumn(BaseColumn):
    """Yes or no."""

    type: Literal["boolean"] = "boolean"
    spellings: dict[str, bool] = Field({}, description="Words seen in training, in lower case.")

    @cached_property
    def _values(self) -> dict[str, float]:
        words = {"true": True, "false": False, "1": True, "0": False} | self.spellings
        return {word: float(truth) for word, truth in words.items()}

    def show(self, value: Any) -> bool | None:
        return None if math.isnan(value) else bool(value)

    def typical(self, values: Values) -> Iterator[float]:
        commoner = float((values == 1).sum() > (values == 0).sum())
        yield from (commoner, 1 - commoner)

    def levels(self, values: Values) -> dict[int, str]:
        return {0: "false", 1: "true"}

    def _read(self, raw: Any) -> Value | Remark:
        if isinstance(raw, int | float) and raw in (0, 1):
            return float(raw)
        if isinstance(raw, str) and (value := self._values.get(category_key(raw))) is not None:
            return value
        return Remark("boolean_type", f"Expected {listed(self._values)}, not {described(raw)}.")

    def _json_schema(self, max_text: int) -> Json:
        return {"type": "boolean"}

    def _mild_values(self) -> list[Any]:
        return [0.0, 1.0]

    def _words(self) -> tuple[str, ...]:
        return tuple(self.spellings)
