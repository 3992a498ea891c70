"""What numbers and dates share: the range that training saw."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field

from fitserve.schema.columns.base import MISSING, BaseColumn, Json, Remark, Values
from fitserve.schema.privacy import is_personal, public_range

MARGIN = 0.2
"""A value that passes the range by this share of its width draws no warning."""


class RangedColumn(BaseColumn):
    """`low` and `high` are the extremes while a model is fitted, and a public range once saved."""

    low: float = Field(description="The lower end of the range seen in training.")
    high: float = Field(description="Its upper end.")

    @property
    def margin(self) -> float:
        return MARGIN * self.high - MARGIN * self.low

    @cached_property
    def floor(self) -> float:
        """The least value that draws no warning."""
        return self.low - self.margin

    @cached_property
    def ceiling(self) -> float:
        """The greatest value that draws no warning."""
        raise NotImplementedError

    def fitted_on(self, values: Values, rows: Values) -> tuple[Self, Values]:
        known = values[rows][self.filled(values[rows])]
        seen = {"low": known.min(), "high": known.max()} if len(known) else {}
        return self.model_copy(update=seen), values

    def published(self, values: Values) -> Self:
        known = values[(values >= self.low) & (values <= self.high)]
        low, high = public_range(known, self._past) if len(known) else (self.low, self.high)
        return self.model_copy(update={"low": low, "high": high})

    def probe_values(self) -> list[Any]:
        values = super().probe_values()
        taken = [v for v in values if v != v or self._takes(v)]
        return taken or values

    def _takes(self, value: float) -> bool:
        read = self.read(self.show(value))
        return not isinstance(read, Remark) or read.value is not None

    def describe(self) -> Json:
        return super().describe() | {"training_range": [self.show(self.low), self.show(self.high)]}

    def typical(self, values: Values) -> Iterator[float]:
        known = values[self.filled(values)]
        middles = (
            np.quantile(known, (0.5, 0.6, 0.4, 0.7, 0.3), method="lower") if len(known) else ()
        )
        for middle in map(float, middles):
            for near in (*self.round_values(middle), middle):
                is_usual = near <= self.high and not isinstance(self.read(self.show(near)), Remark)
                if is_usual and not is_personal(near, known):
                    yield near
        yield self.low

    def round_values(self, value: float) -> tuple[float, float]:
        """The value as an example may hold it, and a neighbour."""
        raise NotImplementedError

    def _past(self, value: float, step: float, up: bool) -> float:
        """The next round value above or below, within about a step."""
        raise NotImplementedError

    def _probe_values(self) -> list[Any]:
        return [float(round(value)) for value in self._spread()]

    def _spread(self) -> list[float]:
        return [self.low * (1 - part) + self.high * part for part in (0.1, 0.3, 0.5, 0.8)]

    def _range_sentence(self) -> str:
        return f"Training saw {self.show(self.low)} to {self.show(self.high)}."

    def _out_of_range(self, value: float) -> Remark | None:
        if self.floor <= value <= self.ceiling:
            return None
        return Remark("out_of_range", f"{self._spelt(value)} {self._beyond}", value)

    @cached_property
    def _beyond(self) -> str:
        return (
            f"is outside the training range, {self._spelt(self.low)} to {self._spelt(self.high)}."
        )

    def _no_longer_missing(self, word: str) -> bool:
        return self.read(word) is not MISSING

    def _spelt(self, value: float) -> str:
        return str(self.show(value))
