"""What numbers and dates share: the range that training saw."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field

from fitserve.schema.columns.base import (
    MISSING,
    BaseColumn,
    Json,
    Remark,
    Values,
)


class RangedColumn(BaseColumn):
    low: float = Field(description="The least value seen in training.")
    high: float = Field(description="The greatest value seen in training.")

    @cached_property
    def ceiling(self) -> float:
        """The greatest value that draws no warning."""
        return self.high

    def fitted_on(self, values: Values, rows: Values) -> tuple[Self, Values]:
        known = values[rows][self.filled(values[rows])]
        seen = {"low": known.min(), "high": known.max()} if len(known) else {}
        return self.model_copy(update=seen), values

    def mild_values(self) -> list[Any]:
        values = super().mild_values()
        taken = [v for v in values if v != v or self._takes(v)]
        return taken or values

    def _takes(self, value: float) -> bool:
        read = self.read(self.show(value))
        return not isinstance(read, Remark) or read.value is not None

    def describe(self) -> Json:
        return super().describe() | {"training_range": [self.show(self.low), self.show(self.high)]}

    def typical(self, values: Values) -> Iterator[float]:
        known = values[self.filled(values)]
        for share in (0.5, 0.6, 0.4) if len(known) else ():
            for near in self._round_values(float(np.quantile(known, share, method="lower"))):
                if not isinstance(self.read(self.show(near)), Remark):
                    yield near
        yield self.low

    def _round_values(self, value: float) -> tuple[float, float]:
        """The value rounded, and a neighbour."""
        return float(round(value)), float(round(value + 1))

    def _mild_values(self) -> list[Any]:
        return [float(round(value)) for value in self._spread()]

    def _spread(self) -> list[float]:
        return [self.low * (1 - part) + self.high * part for part in (0.1, 0.3, 0.5, 0.8)]

    def _range_sentence(self) -> str:
        return f"Training saw {self.show(self.low)} to {self.show(self.high)}."

    def _out_of_range(self, value: float) -> Remark | None:
        if self.low <= value <= self.ceiling:
            return None
        given, low, high = map(self._spelt, (value, self.low, self.high))
        message = f"{given} is outside the training range, {low} to {high}."
        return Remark("out_of_range", message, value)

    def _misses(self, gap: str) -> bool:
        return self.read(gap) is not MISSING

    def _spelt(self, value: float) -> str:
        return str(self.show(value))
