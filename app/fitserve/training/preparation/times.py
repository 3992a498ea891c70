"""Reads the columns that may say when a row was made, by their values alone.

Besides dates there are years, 202401, 20240131, seconds since 1970 and labels such as 2024-Q1.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from fitserve.schema.columns import CategoryColumn
from fitserve.tables.dates import MONTHS
from fitserve.tables.names import part_of_year
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Positions, TypedColumn
from fitserve.training.preparation.thresholds import STRUCTURE

_YEAR = r"(?:FY ?)?(?P<year>(?:19|20)\d\d)"
_LABELS = (
    re.compile(rf"(?i){_YEAR}(?:[ /_-]?(?P<unit>[HQMPW/]|KW)(?P<part>\d\d?))?"),
    re.compile(rf"(?i)(?P<unit>[HQMPW]|KW|(?=\d\d?/)) ?(?P<part>\d\d?)[ /_-]{_YEAR}"),
)
_MONTHS = tuple(name[:3] for name in MONTHS.split())
_IN_A_YEAR = {"M": 12, "W": 53, "KW": 53, "Q": 4, "H": 2}
_FIRST_YEAR = 1800
_DAYS, _SECONDS = 365.25, 86_400


def calendars(typed: Mapping[str, TypedColumn]) -> dict[str, Floats]:
    """The columns whose values are places in the calendar, in years. A year brings its month."""
    found = {name: years for name, pair in typed.items() if (years := years_of(pair)) is not None}
    return found | {year: found[year] + part for year, (_, part) in _parts(found, typed).items()}


def declared_time(name: str, typed: Mapping[str, TypedColumn]) -> tuple[Floats, bool] | None:
    """The time that a user means by a column, and if it is in years. A month means its year."""
    found = calendars(typed)
    years = {part: year for year, (part, _) in _parts(found, typed).items()}
    if (own := years.get(name, name)) in found:
        return found[own], True
    column, values = typed[name]
    return (values, False) if column.type in ("number", "integer") else None


def years_of(pair: TypedColumn) -> Floats | None:
    """The column in years, if its values are places in the calendar."""
    column, values = pair
    if column.type == "date":
        return 1970 + values / _DAYS
    if column.type not in ("number", "integer"):
        return _read_category(pair, _period)
    if not (known := ~np.isnan(values)).any() or np.nanmin(values) < _FIRST_YEAR:
        return None

    def within(numbers: Floats, low: float, high: float) -> bool:
        return bool(low <= numbers[known].min() and numbers[known].max() <= high)

    for seconds in (values, values / 1000):
        if within(seconds, 1e9, 2.2e9):
            years = 1970 + seconds / _SECONDS / _DAYS
            return years if 1 / _DAYS <= np.ptp(years[known]) <= STRUCTURE.few_years else None
    if (values[known] % 1).any():
        return None
    head, tail = np.divmod(values, 100)
    if within(values, _FIRST_YEAR, 2100):
        return values
    # 200001 to 200040 are serial numbers, unless they start anew in another year.
    if within(head, 1900, 2100) and within(tail, 1, 53 if np.ptp(head[known]) else 12):
        return np.asarray(head + (tail - 1) / (12 if within(tail, 1, 12) else 53))
    year, month = np.divmod(head, 100)
    if within(year, 1900, 2100) and within(month, 1, 12) and within(tail, 1, 31):
        return np.asarray(year + (month - 1) / 12 + (tail - 1) / _DAYS)
    return None


def time_keys(values: Floats) -> Positions:
    """Each row's rank in time. A row with no time comes first, so it is never held out."""
    return np.unique(np.where(np.isnan(values), -np.inf, values), return_inverse=True)[1]


def ticks(values: Floats) -> bool:
    """Whether most steps from one time to the next are alike, as a month's or a weekday's are."""
    steps = np.diff(np.unique(values[~np.isnan(values)]))
    return bool(len(steps) and np.mean(np.abs(steps / np.median(steps) - 1) < 0.15) >= 0.7)


def rises(values: Floats, keys: NDArray[Any]) -> bool:
    """Whether the values go up along the keys, bar a few that are out of turn."""
    known = ~np.isnan(values)
    values, keys = values[known], keys[known]
    if len(values) < 2 or np.ptp(values) == 0 or np.ptp(keys) == 0:
        return False
    ordered = values[np.lexsort((values, keys))]
    # Values that rise in steps have ties, which keep the correlation down.
    in_steps = np.mean(ordered == np.maximum.accumulate(ordered)) > 0.97
    early, late = np.array_split(ordered, 2)
    may_rise = in_steps or np.mean(early < np.median(late)) > 0.9
    return bool(may_rise and stats.spearmanr(keys, values)[0] > (0.5 if in_steps else 0.97))


def _parts(
    found: Mapping[str, Floats], typed: Mapping[str, TypedColumn]
) -> dict[str, tuple[str, Floats]]:
    """For a column of years, that of its months, weeks or quarters, and those in years.

    Only a name tells a year's months from twelve shops.
    """
    parts, named = {}, [name for name in typed if part_of_year(name, name)]
    for year in (name for name in found if typed[name][0].type == "integer"):
        units = {part_of_year(name, year): name for name in named if name != year}
        for unit in filter(units.__contains__, reversed(_IN_A_YEAR)):
            pair, most = typed[units[unit]], _IN_A_YEAR[unit]
            numbers = pair[1] if pair[0].type == "integer" else _read_category(pair, _part)
            if numbers is not None and np.nanmax(numbers) <= most and np.mean(numbers >= 0) >= 0.9:
                parts[year] = units[unit], (numbers - 1) / most
    return parts


def _read_category(pair: TypedColumn, read: Callable[[str], float | None]) -> Floats | None:
    """The number that each row's category spells, if all of them spell one."""
    column, codes = pair
    if not isinstance(column, CategoryColumn) or not all(map(read, column.categories)):
        return None
    numbers = np.array([*map(read, column.categories), np.nan], dtype=float)
    return numbers[np.where(column.filled(codes), codes, -1).astype(np.intp)]


def _period(label: str) -> float | None:
    if not (found := _LABELS[0].fullmatch(label) or _LABELS[1].fullmatch(label)):
        return None
    # A business year may have thirteen periods.
    count = _IN_A_YEAR.get((found["unit"] or "").upper(), 13)
    return int(found["year"]) + min((int(found["part"] or 1) - 1) / count, 0.999)


def _part(label: str) -> int | None:
    """Such as March, Q1 or 03."""
    if (month := label[:3].lower()) in _MONTHS:
        return _MONTHS.index(month) + 1
    return int(found[1]) if (found := re.fullmatch(r"[A-Za-z]{0,2}([0-9]{1,2})", label)) else None
