"""Dates and moments, read as days since 1970-01-01. A missing value is NaN."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from fitserve.errors import listed
from fitserve.schema.cells import Flat, Zoned
from fitserve.schema.columns.base import (
    MISSING,
    Json,
    Remark,
    Value,
    Values,
    described,
)
from fitserve.schema.columns.ranged import RangedColumn
from fitserve.schema.spellings import (
    EPOCH,
    century_earlier,
    days_of,
    days_since_1970,
    is_serial,
    lacks_century,
    to_datetime,
)

_LAST_SECOND = (datetime.max - EPOCH) // timedelta(seconds=1)
_FIRST_DAY, _LAST_DAY = -719162.0, 2932896.0
# With either side of 1970, and a leap day's last second.
_ODD_DAYS = (_FIRST_DAY, -1 / 86400, 0.0, (19783 * 86400 - 1) / 86400, _LAST_DAY)
_MONTH = 30
_PERIODS = {"10Y": 3650, "5Y": 1825, "Y": 365, "M": _MONTH}
# So many days after training, a date is a mistake or a sentinel value for "never".
_CENTURY = 36525
_UTC = "+0000"
_ISO_EXAMPLES = ("2011-12-10", "2011-12-10 09:08:07", "2011-12-10T09:08:07")
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}:[0-9]{2})?").fullmatch


class DateColumn(RangedColumn):
    """A day or a moment. One later than training saw is the usual case, and draws no warning."""

    reading_work: ClassVar[float] = 50

    type: Literal["date"] = "date"
    formats: tuple[str, ...] = Field((), description="`strptime` formats seen in training.")
    clock: Literal["local", "utc"] = Field(
        "utc", description="The clock by which a time with a zone is read: its own, or UTC."
    )
    zones: tuple[str, ...] = Field((), description="The offsets seen in training, such as +0900.")
    midpoint: float | None = Field(
        None, description="A year of two digits is put in the century that is nearest to this day."
    )

    @cached_property
    def ceiling(self) -> float:
        return self.high + _CENTURY

    @cached_property
    def _sentinel_days(self) -> frozenset[float]:
        """The dates that stand for a missing value, such as 1900-01-01."""
        days = (days_since_1970(word.upper(), self.formats) for word in self.gaps)
        return frozenset(day for day in days if day is not None)

    def read_usual(self, cells: Flat, max_text: int) -> tuple[Values, Values] | None:
        if isinstance(cells, Sequence):
            cells = _iso_moments(cells) if self.reads_iso_first else cells
        if isinstance(cells, Zoned):
            in_utc, offsets = cells.moments.astype("M8[s]").view(np.int64), cells.offsets()
            written = (in_utc + offsets) / 86400
            days = in_utc / 86400 if self.clock == "utc" else written
            usual = np.isin(offsets, self._offsets) if self.zones else ~np.isnan(offsets)
        elif isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
            days = written = cells.astype("M8[s]").view(np.int64) / 86400
            usual = cells == cells.astype("M8[D]") if self.zones == (_UTC,) else ~np.isnat(cells)
        else:
            return None
        usual &= (days >= max(self.floor, _FIRST_DAY + 1)) & (days <= min(self.ceiling, _LAST_DAY))
        for sentinel in self._sentinel_days:
            usual &= written != sentinel
        return days, usual

    @cached_property
    def reads_iso_first(self) -> bool:
        """Whether no format of its own would take 2024-01-02 for another day."""
        return all(to_datetime(text, self.formats) == to_datetime(text) for text in _ISO_EXAMPLES)

    @cached_property
    def _offsets(self) -> list[float]:
        """Its zones, in seconds."""
        zones = (datetime.strptime(zone, "%z").utcoffset() for zone in self.zones if zone)
        return [zone.total_seconds() for zone in zones if zone is not None]

    def show(self, value: Any) -> str | None:
        if math.isnan(value):
            return None
        moment = EPOCH + timedelta(seconds=min(round(value * 86400), _LAST_SECOND))
        return moment.isoformat().removesuffix("T00:00:00")

    def as_sent(self, days: float) -> str:
        """As `show`, but with the zone if a time would draw a warning without it."""
        shown = str(self.show(days))
        return f"{shown}Z" if self.zones == (_UTC,) and "T" in shown else shown

    def describe(self) -> Json:
        return super().describe() | {"formats": self.formats}

    def extreme_values(self, seen: Values, random: np.random.Generator) -> list[Any]:
        return [self.low, self.high, *_ODD_DAYS]

    def published(self, values: Values) -> Self:
        midpoint = round((self.low + self.high) / 2, -2) if self.midpoint is None else self.midpoint
        return super().published(values).model_copy(update={"midpoint": midpoint})

    def round_values(self, value: float) -> tuple[float, float]:
        step = min((self.high - self.low) / 12, _MONTH)
        return self._past(value + 1 / 86400, step, False), self._past(value, step, True)

    def _past(self, value: float, step: float, up: bool) -> float:
        period = next((name for name, days in _PERIODS.items() if days <= step), "D")
        moment = np.datetime64(round(value * 86400) - (not up), "s")
        start = moment.astype(f"M8[{period}]") + np.array(int(up), f"m8[{period}]")
        return float(np.clip(start.astype("datetime64[D]").astype(int), _FIRST_DAY, _LAST_DAY))

    def _read(self, raw: Any) -> Value | Remark:
        moment = to_datetime(raw, self.formats)
        if moment and self.formats and lacks_century(raw, moment, self.formats):
            moment = self._nearest_century(moment)
        if moment is None or (days := self._days(moment)) is None:
            forms = " or ".join(["ISO 8601, such as 2024-01-31", *map(repr, self.formats)])
            message = f"Expected a date in {forms}, not {described(raw)}."
            if isinstance(raw, str) and is_serial(raw.strip()):
                message += " If a spreadsheet saved it, format its cells as dates."
            return Remark("date_type", message)
        if days_of(moment) in self._sentinel_days:
            return MISSING
        return self._out_of_range(days) or self._other_zone(moment, days) or days

    def _nearest_century(self, moment: datetime) -> datetime:
        earlier = century_earlier(moment)
        midpoint = (self.low + self.high) / 2 if self.midpoint is None else self.midpoint
        return earlier if midpoint - days_of(earlier) < days_of(moment) - midpoint else moment

    def _days(self, moment: datetime) -> float | None:
        try:
            in_utc = self.clock == "utc" and moment.tzinfo is not None
            return days_of(moment.astimezone(UTC) if in_utc else moment)
        except OverflowError:
            return None

    def _other_zone(self, moment: datetime, days: float) -> Remark | None:
        if not self.zones or (zone := f"{moment:%z}") in self.zones:
            return None
        if zone:
            message = f"Training saw no time in the zone {zone}. The hour was taken as written."
        elif self.zones == (_UTC,) and moment.time() != time():
            message = "Has no time zone, and was taken for UTC, as training's times were."
        else:
            return None
        return Remark("time_zone", message, days)

    def _summary(self) -> list[str]:
        return [f"{self.show(self.low)} to {self.show(self.high)}"]

    def _json_schema(self, max_text: int) -> Json:
        forms = " or ".join(["ISO 8601", *self.formats])
        return {"type": "string", "description": f"A date in {forms}. {self._range_sentence()}"}

    def _breaking_changes(self, old: Self) -> Iterator[str]:
        if lost := [form for form in old.formats if form not in self.formats]:
            yield f"no longer takes dates as {listed(lost)}"


def _iso_moments(cells: Sequence[Any]) -> Flat:
    """The texts in the plainest forms of ISO 8601 as an array, with NaT for any other cell."""
    try:
        return np.array([c if type(c) is str and _ISO(c) else None for c in cells], "M8[s]")
    except ValueError:  # Such as the 30th of February.
        return cells
