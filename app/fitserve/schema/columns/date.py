"""Dates and moments, read as days since 1970-01-01. A gap is NaN."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from fitserve.errors import listed
from fitserve.schema.columns.base import (
    Json,
    Remark,
    Value,
    Values,
    described,
)
from fitserve.schema.columns.ranged import RangedColumn
from fitserve.schema.spellings import (
    EPOCH,
    days_since_1970,
)

_LAST_SECOND = (datetime.max - EPOCH) // timedelta(seconds=1)
# 0001-01-01, either side of 1970, a leap day's last second, and 9999-12-31.
_ODD_DAYS = (-719162.0, -1 / 86400, 0.0, (19783 * 86400 - 1) / 86400, 2932896.0)


class DateColumn(RangedColumn):
    """A day or a moment. One with a time zone is taken in UTC."""

    type: Literal["date"] = "date"
    formats: tuple[str, ...] = Field((), description="`strptime` formats seen in training.")

    def show(self, value: Any) -> str | None:
        if math.isnan(value):
            return None
        moment = EPOCH + timedelta(seconds=min(round(value * 86400), _LAST_SECOND))
        return moment.isoformat().removesuffix("T00:00:00")

    def describe(self) -> Json:
        return super().describe() | {"formats": self.formats}

    def extreme_values(self, seen: Values, random: np.random.Generator) -> list[Any]:
        return [self.low, self.high, *_ODD_DAYS]

    def _read(self, raw: Any) -> Value | Remark:
        days = days_since_1970(raw, self.formats)
        if days is None:
            forms = " or ".join(["ISO 8601, such as 2024-01-31", *map(repr, self.formats)])
            return Remark("date_type", f"Expected a date in {forms}, not {described(raw)}.")
        return self._out_of_range(days) or days

    def _summary(self) -> list[str]:
        return [f"{self.show(self.low)} to {self.show(self.high)}"]

    def _json_schema(self, max_text: int) -> Json:
        forms = " or ".join(["ISO 8601", *self.formats])
        return {"type": "string", "description": f"A date in {forms}. {self._range_sentence()}"}

    def _new_demands(self, old: Self) -> Iterator[str]:
        if lost := [form for form in old.formats if form not in self.formats]:
            yield f"no longer takes dates as {listed(lost)}"
