"""Puts a table's times on a grid: finds their frequency and seasons, and names what comes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import CannotTrain, UsageError, quoted
from fitserve.schema.columns import DateColumn, NumberColumn
from fitserve.tasks.metrics import Floats, Integers
from fitserve.training.dataset import TypedColumn

Name = str | int | float

FEWEST_PERIODS, MOST_PERIODS = 3, 2_000_000
_DAY, _WEEK, _MONTH, _YEAR = 86_400, 604_800, 2_629_746, 31_556_952
_UNITS = {"week": _WEEK, "day": _DAY, "hour": 3600, "minute": 60, "second": 1}
_MONTHS = {12: "year", 3: "quarter", 1: "month"}
_LEAST_FILLED = 0.1
_FEWEST_WEEKS = 3
"""A weekday or an hour that had no row in so many weeks is no period, as a market's Sunday."""


class Frequency(ABC):
    """Counts the periods of one frequency. A time is a column's value, and a tick its period."""

    label: str
    """Such as '2 weeks'."""
    seasons: tuple[int, ...] | None
    """In ticks. None if only the values can tell."""
    formats: tuple[str, ...] = ()
    """In which anyone may name a period, however the table did."""

    @abstractmethod
    def ticks(self, times: Floats) -> Integers: ...

    @abstractmethod
    def starts(self, ticks: Integers) -> Floats:
        """The least time of each tick."""

    @abstractmethod
    def name(self, tick: int) -> Name: ...

    def open_ticks(self, seen: Integers, horizon: int) -> Integers:
        """All from the first that was seen to the end of the horizon."""
        return np.arange(seen[0], seen[-1] + 1 + horizon)


@dataclass(frozen=True)
class Grid:
    """`ticks` are those of the table's periods, from its first to its last, and of the horizon."""

    frequency: Frequency
    ticks: Integers
    periods: int
    places: Integers
    """Each row's period, counted from 0."""

    def name(self, place: int) -> Name:
        return self.frequency.name(int(self.ticks[place]))


def grid_of(frequency: Frequency, times: Floats, horizon: int, column: str) -> Grid:
    seen, places = np.unique(frequency.ticks(times), return_inverse=True)
    steps = np.diff(seen, prepend=seen[0])
    if steps.max() > max(4 * (steps.sum() - steps.max()), 20) or steps.sum() > MOST_PERIODS:
        before, after = map(frequency.name, seen[steps.argmax() - 1 :][:2].tolist())
        raise CannotTrain(
            f"{quoted(column)} has no row between {before} and {after}, which is too many periods "
            f"of one {frequency.label} to pass over. Mend or remove the rows on one side."
        )
    ticks = frequency.open_ticks(seen, horizon)
    if len(seen) < _LEAST_FILLED * (len(ticks) - horizon):
        raise CannotTrain(
            f"{quoted(column)} has no even frequency: its usual step is {frequency.label!r}, and "
            f"only {len(seen):,} of {len(ticks) - horizon:,} such periods have a row. Add the rows "
            "up by day, week or month, and write each period as a date."
        )
    return Grid(frequency, ticks, len(ticks) - horizon, ticks.searchsorted(seen)[places])


def frequency_of(time: TypedColumn, series: Integers) -> Frequency:
    """Of a column with no missing value."""
    column, times = time
    if len(np.unique(times)) < FEWEST_PERIODS:
        raise CannotTrain(
            f"A forecast needs at least {FEWEST_PERIODS} periods, and {quoted(column.name)} has "
            "fewer. Add earlier rows."
        )
    if isinstance(column, DateColumn):
        step = round(_usual_step(np.round(times * _DAY), series))
        months = round(step / _MONTH)
        is_monthly = months and abs(step - months * _MONTH) < 4 * _DAY
        # Four weeks are no month, nor 52 a year.
        if is_monthly and (step % _WEEK or (np.diff(np.unique(times)) * _DAY % step).any()):
            return _Months(column, times, months)
        return _Seconds(column, times, step)
    if isinstance(column, NumberColumn):
        return _Numbers(times, _usual_step(times, series))
    raise UsageError(
        f"A forecast's --time holds dates or numbers, and {quoted(column.name)} holds neither. "
        "Write each period as the date of its start."
    )


def _usual_step(times: Floats, series: Integers) -> float:
    """From one of a series' times to its next: the commonest, or the median of uneven ones."""
    order = np.lexsort((times, series))
    steps = np.diff(times[order])[np.diff(series[order]) == 0]
    steps = steps[steps > 0] if steps.any() else np.diff(np.unique(times))
    values, counts = np.unique(steps, return_counts=True)
    is_usual = counts.max() > len(steps) / 4
    return float(values[counts.argmax()] if is_usual else np.quantile(steps, 0.5, method="lower"))


def _counted(count: float, unit: str) -> str:
    return unit if count == 1 else f"{count:g} {unit}s"


class _Months(Frequency):
    """Months, quarters and years of the calendar, whichever of its days names one."""

    def __init__(self, column: DateColumn, times: Floats, months: int) -> None:
        self._column, self._months = column, months
        unit = next(each for each in _MONTHS if months % each == 0)
        self.label = _counted(months // unit, _MONTHS[unit])
        self.seasons = (12 // months,) if months in (1, 2, 3, 4, 6) else ()
        self.formats = ("%Y-%m", "%Y-Q%q") if unit == 3 else ("%Y-%m",)
        days = np.floor(times).astype("M8[D]")
        last, month = days.max(), days.max().astype("M8[M]")
        self._first = month.astype(int) // unit * unit % months
        self._month = (month.astype(int) - self._first) % months
        latest = np.unique(days)[-3:] + np.timedelta64(1, "D")
        self._day = (
            31 if (latest == latest.astype("M8[M]")).all() else int((last - month).astype(int))
        )

    def ticks(self, times: Floats) -> Integers:
        months = np.floor(times).astype("M8[D]").astype("M8[M]").astype(np.intp)
        return np.asarray((months - self._first) // self._months)

    def starts(self, ticks: Integers) -> Floats:
        return _first_days(ticks * self._months + self._first)

    def name(self, tick: int) -> Name:
        start, end = _first_days(tick * self._months + self._first + self._month + np.arange(2))
        return self._column.as_sent(min(start + self._day, end - 1))


def _first_days(months: Integers) -> Floats:
    return months.astype("M8[M]").astype("M8[D]").astype(np.float64)


class _Seconds(Frequency):
    """Even steps. A day is the calendar's, and any other period holds the times nearest to it."""

    def __init__(self, column: DateColumn, times: Floats, step: int) -> None:
        self._column, self._step = column, step
        self._last = round(times.max() * _DAY)
        self._lead = self._last % _DAY if step == _DAY else step // 2
        unit = next(name for name, seconds in _UNITS.items() if step % seconds == 0)
        self.label = _counted(step // _UNITS[unit], unit)
        self._seconds = np.unique(self.ticks(times)) * step + self._last
        if _DAY % step:
            self.seasons = (round(_YEAR / step),) if _WEEK <= step < _YEAR / 2 else ()
            return
        week = np.arange(_WEEK // step)
        a_week = int(self._is_open(week).sum())
        a_day = len(np.unique(week[self._is_open(week)] % (_DAY // step)))
        seasons = (a_week, 52 * a_week) if step == _DAY else (a_day, a_week)
        self.seasons = tuple(sorted({each for each in seasons if each > 1}))

    def ticks(self, times: Floats) -> Integers:
        seconds = np.round(times * _DAY).astype(np.intp)
        return np.asarray((seconds - self._last + self._lead) // self._step)

    def starts(self, ticks: Integers) -> Floats:
        return np.asarray((ticks * self._step + self._last - self._lead) / _DAY)

    def name(self, tick: int) -> Name:
        return self._column.as_sent((tick * self._step + self._last) / _DAY)

    def open_ticks(self, seen: Integers, horizon: int) -> Integers:
        if _DAY % self._step:
            return super().open_ticks(seen, horizon)
        share = self._is_open(week := np.arange(_WEEK // self._step)).mean()
        ticks = super().open_ticks(seen, int(horizon / share) + len(week))
        ticks = ticks[self._is_open(ticks)]
        return ticks[: ticks.searchsorted(seen[-1]) + 1 + horizon]

    def _is_open(self, ticks: Integers) -> NDArray[np.bool_]:
        seen, asked = self._seconds, ticks * self._step + self._last
        if np.ptp(seen) < _FEWEST_WEEKS * _WEEK:
            return np.ones(len(ticks), bool)
        return np.isin(asked // _DAY % 7, seen // _DAY % 7) & np.isin(asked % _DAY, seen % _DAY)


class _Numbers(Frequency):
    """Years, or periods that are merely counted."""

    def __init__(self, times: Floats, step: float) -> None:
        self._last, span = float(times.max()), float(np.ptp(times))
        # Twelfths of a year are written with a few decimals.
        self._step = (
            step if step.is_integer() else span / np.rint(np.diff(np.unique(times)) / step).sum()
        )
        are_years = step.is_integer() and times.min() >= 1000 and self._last <= 2200
        self.label = _counted(self._step, "year") if are_years else f"step of {self._step:.4g}"
        self.seasons = () if are_years else None

    def ticks(self, times: Floats) -> Integers:
        return np.floor((times - self._last) / self._step + 0.5).astype(np.intp)

    def starts(self, ticks: Integers) -> Floats:
        return np.asarray(self._last + (ticks - 0.5) * self._step)

    def name(self, tick: int) -> Name:
        time = round(float(self._last + tick * self._step), 4 - int(min(0, np.log10(self._step))))
        return int(time) if time.is_integer() else time
