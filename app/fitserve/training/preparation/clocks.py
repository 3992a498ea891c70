"""Reads the columns that may say when a row was made, as numbers that rise with time.

Besides dates there are years, 202401, 20240131, seconds since 1970 and labels such as 2024-Q1.
Those are known by their values, under any name but an identifier's, a place's or a birth's.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.columns import CategoryColumn
from fitserve.tables import names
from fitserve.training.dataset import TypedColumn

Floats = NDArray[np.float64]

_YEAR = r"(?:FY ?)?(?P<year>(?:19|20)\d\d)"
_LABELS = (
    re.compile(rf"(?i){_YEAR}(?:(?:[ /_-]?(?:[HQMPW]|KW)|/)(?P<part>\d\d?))?"),
    re.compile(rf"(?i)(?:[HQMPW]|KW ?|(?=\d\d?/))(?P<part>\d\d?)[ /_-]{_YEAR}"),
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_IN_A_YEAR = {"month": 12, "week": 53, "quarter": 4}
# Years of birth or of building, and long serial numbers, spread over more than this.
_MOST_YEARS = 25
_DAY = 86_400


@dataclass(frozen=True)
class Clock:
    """Each row's time. One that is not `dated` is a bare count, which may go round."""

    values: Floats
    dated: bool = True
    part: str | None = None
    """The column of months, weeks or quarters that tells a year's rows apart."""


def clocks(typed: Mapping[str, TypedColumn]) -> dict[str, Clock]:
    found = {}
    for name, pair in typed.items():
        if (dates := dates_of(pair)) is not None:
            found[name] = Clock(dates)
        elif pair[0].type in ("number", "integer") and names.tells_time(name):
            found[name] = Clock(pair[1], dated=False)
    for year in [name for name in found if names.is_year(name) and typed[name][0].type != "date"]:
        if not names.part_of_year(year) and (refined := _with_part(year, found[year], typed)):
            found = {name: each for name, each in found.items() if name != refined.part}
            found[year] = refined
    return found


def declared_clock(name: str, typed: Mapping[str, TypedColumn]) -> Clock | None:
    """The time that a user means by a column. A month beside its year means both."""
    for own, clock in clocks(typed).items():
        if name in (own, clock.part):
            return clock
    if name not in typed:
        return None
    column, values = typed[name]
    known = values if column.type in ("date", "number", "integer") else labelled(typed[name])
    return None if known is None else Clock(known, dated=False)


def dates_of(pair: TypedColumn) -> Floats | None:
    """The column as numbers, if its values are places in the calendar."""
    (column, values), name = pair, pair[0].name
    if names.is_birth(name):
        return None
    if column.type == "date":
        return values
    is_named = names.tells_time(name)
    if not is_named and (names.names_entity(name) or names.names_place_or_kind(name)):
        return None
    if column.type in ("number", "integer"):
        return values if _spell_dates(values[~np.isnan(values)], is_named) else None
    return labelled(pair)


def labelled(pair: TypedColumn) -> Floats | None:
    """A category of periods, such as 2024-Q1 or W05 2024, as 202401 or 202405."""
    return _read_category(pair, _period)


def may_be_period(cell: str) -> bool:
    """Whether a column that starts with this cell is worth reading as a time."""
    if re.fullmatch(r"[0-9]{4,13}", cell):
        return bool(re.match("19|20", cell)) or len(cell) in (10, 13)
    return _period(cell) is not None


def _spell_dates(known: Floats, is_named: bool) -> bool:
    if not len(known):
        return False

    def within(values: Floats, low: float, high: float) -> bool:
        return bool(low <= values.min() and values.max() <= high)

    for seconds in (known, known / 1000):
        if within(seconds, 1e9, 2.2e9):
            return is_named or bool(_DAY <= np.ptp(seconds) <= _MOST_YEARS * 365 * _DAY)
    if (known % 1).any():
        return False
    if within(known, 1900, 2100):
        span, steps = np.ptp(known), np.sign(np.diff(known))
        # A weight may lie near 2000 too, but does not go one way down the file.
        is_steady = abs(steps.sum()) > 0.7 * np.count_nonzero(steps)
        return is_named or bool(is_steady and span / 2 < len(np.unique(known)) <= _MOST_YEARS)
    head, tail = np.divmod(known, 100)
    if within(head, 1900, 2100):
        # 200001 to 200040 are serial numbers, unless they start anew in another year.
        return within(tail, 1, 53 if np.ptp(head) else 12)
    return within(head // 100, 1900, 2100) and within(head % 100, 1, 12) and within(tail, 1, 31)


def _with_part(year: str, clock: Clock, typed: Mapping[str, TypedColumn]) -> Clock | None:
    parts = {names.part_of_year(name, year): pair for name, pair in typed.items()}
    for unit, most in _IN_A_YEAR.items():
        if unit not in parts:
            continue
        column, values = parts[unit]
        numbers = values if column.type in ("number", "integer") else None
        if numbers is None and (numbers := _read_category(parts[unit], _part)) is None:
            continue
        if np.mean((numbers >= 0) & (numbers <= most)) >= 0.9 and not (numbers > most).any():
            return Clock(clock.values * 100 + numbers, clock.dated, column.name)
    return None


def _read_category(pair: TypedColumn, read: Callable[[str], int | None]) -> Floats | None:
    """The number that each row's category spells, if all of them spell one."""
    column, codes = pair
    if not isinstance(column, CategoryColumn) or not all(map(read, column.categories)):
        return None
    numbers = np.array([*map(read, column.categories), np.nan], dtype=float)
    return numbers[np.where(column.filled(codes), codes, -1).astype(np.intp)]


def _period(label: str) -> int | None:
    found = _LABELS[0].fullmatch(label) or _LABELS[1].fullmatch(label)
    return int(found["year"]) * 100 + int(found["part"] or 0) if found else None


def _part(label: str) -> int | None:
    """Such as March, Q1 or 03."""
    if (month := label[:3].lower()) in _MONTHS:
        return _MONTHS.index(month) + 1
    return int(found[1]) if (found := re.fullmatch(r"[A-Za-z]{0,2}([0-9]{1,2})", label)) else None
