"""Gives a column of a table its type, range, categories and missing values. A rule overrules.

All the work is done on a column's different values, and on its numbers and plain dates all at once.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import BadTable, quoted
from fitserve.schema.cells import Zoned
from fitserve.schema.columns import (
    BooleanColumn,
    CategoryColumn,
    Column,
    ColumnRule,
    ColumnType,
    DateColumn,
    NumberColumn,
    TextColumn,
)
from fitserve.schema.columns.category import MOST_CLOSED
from fitserve.schema.privacy import public_codes
from fitserve.schema.spellings import (
    MINUTES,
    MISSING_SPELLINGS,
    NO_CATEGORY,
    NO_VALUE,
    NUMBER,
    SECONDS,
    SERIAL,
    UNIX_TIME,
    category_key,
    category_names,
    days_of,
    is_serial,
    measurement,
    to_datetime,
)
from fitserve.tables.ambiguous import are_codes, is_prose
from fitserve.tables.arrays import texts_of
from fitserve.tables.columns import TableColumn
from fitserve.tables.dates import DateSurvey, fits, format_of, in_one_century, swapped
from fitserve.tables.numbers import mostly_numbers, unlike_units
from fitserve.tables.options import checked_date_format
from fitserve.tables.table import Table
from fitserve.tables.timestamps import (
    Timestamps,
    first_and_last,
    one_of_each_day,
    timestamps_in,
    zoned_in,
)

# A category that was seen less often shows that there are more to come.
_FEWEST_CLOSED_ROWS = 3
_MOST_ARE_DATES = 0.6

_NO_RULE = ColumnRule()
TRUTH_PAIRS = (
    *(("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("1", "0"), ("on", "off")),
    *(("ja", "nein"), ("wahr", "falsch"), ("oui", "non"), ("vrai", "faux"), ("sí", "no")),
    *(("verdadero", "falso"), ("是", "否")),
)
_TRUTH = {word: word == pair[0] for pair in TRUTH_PAIRS for word in pair}
_NUMBERED_DATES: dict[str, Callable[[str], object]] = {
    SERIAL: is_serial,
    "%Y%m": re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(\.0)?").fullmatch,
    "%Y%m%d": re.compile(r"(19|20)\d{6}(\.0)?").fullmatch,
    UNIX_TIME: re.compile(r"(\d{9,10}|\d{13}|\d{16}|\d{19})(\.\d+)?").fullmatch,
}
"""The formats that are recognised from the numbers in a column of dates."""


@dataclass(frozen=True)
class _ParsedColumn:
    """One column, and what its cells can be read as."""

    table: Table
    name: str
    rule: ColumnRule

    @property
    def counts(self) -> Counter[str]:
        return self.table.columns[self.name].counts

    @cached_property
    def known(self) -> TableColumn:
        """The column without the texts that stand for no number, date or boolean."""
        return self.table.columns[self.name].without(self._is_missing)

    @cached_property
    def _is_missing(self) -> NDArray[np.bool_]:
        column = self.table.columns[self.name]
        return column.missing(self.table.missing_words) | column.spelling(NO_VALUE)

    @property
    def values(self) -> Counter[str]:
        return self.known.counts

    @cached_property
    def unit(self) -> str | None:
        """The unit that every value is written in, if there is one."""
        units = set()
        for text in self.values if np.isnan(self.known.value_numbers).all() else ():
            units.add(found[1] if (found := measurement(text)) else None)
            if None in units or len(units) > 1:
                return None
        return units.pop() if units else None

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """For each different value, its number or NaN."""
        if not self.unit:
            return self.known.value_numbers
        numbers = np.array([found[0] for found in map(measurement, self.values) if found])
        return np.where(np.isfinite(numbers), numbers, np.nan)

    @cached_property
    def non_numbers(self) -> Counter[str]:
        """The values that are no numbers."""
        return self.known.counts_of(np.isnan(self.numbers))

    @cached_property
    def iso_dates(self) -> Timestamps | Zoned | None:
        """The values, if all are stored dates or in ISO 8601, and no format was given."""
        has_numbers = not np.isnan(self.known.value_numbers).all()
        if has_numbers or self.rule.date_format or self.table.date_format:
            return None
        zoned = zoned_in(self.known.values)
        return zoned if zoned and zoned.zone.utcoffset(None) is not None else self._all_in(())

    @cached_property
    def uniform_dates(self) -> Timestamps | Zoned | None:
        """The same, or the values if all are in the first of `date_formats`."""
        return self._all_in(self.date_formats) if self.iso_dates is None else self.iso_dates

    def _all_in(self, formats: tuple[str, ...]) -> Timestamps | None:
        moments = timestamps_in(self.known.values, formats)
        return None if moments is None or not len(moments) or np.isnat(moments).any() else moments

    @cached_property
    def date_formats(self) -> tuple[str, ...]:
        """The format that was given, or those that the column's dates need."""
        survey = DateSurvey()
        survey.add(one_of_each_day(texts_of(self.known.values)))
        if survey.corruption:
            raise self.error(*survey.corruption)
        if self.rule.date_format:
            return (checked_date_format(self.rule.date_format),)
        given = self.table.date_format
        is_asked = given or self.rule.type == "date"
        others = [t for t in (self.values if is_asked else ()) if not (given and fits(given, t))]
        kinds = _NUMBERED_DATES.items() if self.rule.type == "date" else ()
        numbered = [form for form, spells in kinds if any(map(spells, others))]
        if given and len(others) < len(self.values):
            return (given, *(f for f in survey.formats if f == swapped(f) != given), *numbered)
        if survey.ambiguity:
            raise self.error(*survey.ambiguity)
        return (*survey.formats, *numbered)

    @cached_property
    def dates(self) -> dict[str, datetime]:
        read = ((text, to_datetime(text, self.date_formats)) for text in self.values)
        dates = {text: moment for text, moment in read if moment is not None}
        return in_one_century(dates, self.date_formats)

    def common_fields(self, filled: int) -> dict[str, Any]:
        """The fields of every type, for a column with a value in so many rows."""
        nullable = filled < len(self.table) if self.rule.nullable is None else self.rule.nullable
        return {"name": self.name, "description": self.rule.description, "nullable": nullable}

    def measured_fields(self) -> dict[str, Any]:
        """The same and `gaps`, for numbers, dates and booleans."""
        missing = {*map(str.casefold, self.table.columns[self.name].counts_of(self._is_missing))}
        return self.common_fields(int(self.known.value_rows.sum())) | {
            "gaps": sorted((missing | self.table.missing_words) - MISSING_SPELLINGS)
        }

    def error(self, text: str, message: str) -> BadTable:
        place = self.table.place(self.table.columns[self.name].index(text))
        return BadTable(f"Column {quoted(self.name)}, {place}: {message}")

    def type_error(self, kind: str) -> BadTable:
        """The error for the values that are no "number", or no "date"."""
        undated = (text for text in self.values if text not in self.dates)
        invalid = [*(self.non_numbers if kind == "number" else undated)]
        if kind == "number" and (unlike := unlike_units(self.values)):
            advice = "Write the column in one unit, --drop it, or make it a category with --type."
            return self.error(unlike[0], f"{unlike[1]} {advice}")
        if kind == "number" and len(invalid) == len(self.values):
            # With no bare number beside it, a number's unit is not the fault.
            invalid = [text for text in invalid if not measurement(text)] or invalid
        rows = sum(self.values[text] for text in invalid)
        others = f" Nor are {rows - 1:,} more of its cells." if rows > 1 else ""
        remedy = " give --date-format," if kind == "date" else ""
        return self.error(
            invalid[0],
            f"{quoted(invalid[0])} is not a {kind}, as the column should hold.{others} Correct or "
            f"empty such cells,{remedy} take them as missing with --gap {quoted(invalid[0])}, "
            "--drop the column, or make it a category with --type.",
        )


def infer_column(table: Table, name: str, rule: ColumnRule = _NO_RULE) -> Column:
    """The column that reads these cells. Raises `BadTable` if they are empty or ambiguous."""
    cells = _ParsedColumn(table, name, rule)
    if table.columns[name].distinct <= len(NO_CATEGORY) and cells.counts.keys() <= NO_CATEGORY:
        raise _empty(name)
    match _declared_type(rule) or _inferred_type(cells):
        case "number" | "integer":
            return _number(cells)
        case "boolean":
            return _boolean(cells)
        case "date":
            return _date(cells)
        case "category":
            return _category(cells)
        case "text":
            return TextColumn(**cells.common_fields(cells.counts.total()))


def _declared_type(rule: ColumnRule) -> ColumnType | None:
    if rule.type:
        return rule.type
    if rule.categories is not None:
        return "category"
    if rule.date_format:
        return "date"
    bounds = (rule.minimum, rule.maximum, rule.above, rule.below)
    return "number" if any(bound is not None for bound in bounds) else None


def _inferred_type(cells: _ParsedColumn) -> ColumnType:
    if _are_booleans(cells):
        return "boolean"
    if cells.iso_dates is not None:
        return "date"
    if _are_dates(cells):
        if cells.uniform_dates is None and len(cells.dates) < len(cells.values):
            raise cells.type_error("date")
        return "date"
    if cells.name in cells.table.categorical or (cells.unit and len(cells.values) <= MOST_CLOSED):
        return "category"
    is_number = ~np.isnan(cells.numbers)
    rows = int(cells.known.value_rows[is_number].sum())
    if mostly_numbers(cells.non_numbers, int(is_number.sum()), rows) and (
        cells.unit or not are_codes(cells.name, cells.known)
    ):
        if cells.non_numbers:
            raise cells.type_error("number")
        return "number"
    return "text" if is_prose(cells.counts) else "category"


def _are_booleans(cells: _ParsedColumn) -> bool:
    if cells.known.distinct > 20:
        return False
    words = set(map(category_key, cells.values))
    # Beside yes and no, these are answers of their own.
    answers = {"none", "unknown"} & {text.casefold() for text in cells.counts}
    if not words <= _TRUTH.keys() or (answers and np.isnan(cells.numbers).all()):
        return False
    whole_pair = any(words.issuperset(pair) for pair in TRUTH_PAIRS)
    mixes_letters = len(words) > 2 and not words.isdisjoint("tf") and "true" not in words
    return (whole_pair and not mixes_letters) or words in ({"true"}, {"false"})


def _are_dates(cells: _ParsedColumn) -> bool:
    """Whether most rows hold a date, with day and month in either order."""
    given, known = cells.table.date_format, cells.known
    # Any number fits %s, and many a one %Y, so those are for the columns that --type names.
    if all(map(NUMBER.fullmatch, known.words)) and "%m" not in (given or ""):
        return False

    def is_date(text: str) -> bool:
        form = format_of(text)
        is_spelt = form and to_datetime(text, (form, swapped(form)))
        return bool(is_spelt or (given and fits(given, text)))

    rows = np.flatnonzero(known.filled)
    sample = known.take(rows[:: 1 + len(rows) // 200]).counts
    if sum(n for text, n in sample.items() if is_date(text)) <= _MOST_ARE_DATES * sample.total():
        return False
    values = cells.values
    if all(fits("%H.%M.%S", text) for text in values) and not all(map(is_date, values)):
        return False
    # Sep-15 is a month of 2015, unless its neighbours run through the days of a month.
    ends = {text[-2:] for text in values if len(text) == 6 and format_of(text) == "%b-%y"}
    return not (len(ends) >= 28 and min(ends) >= "01" and max(ends) <= "31")


def _number(cells: _ParsedColumn) -> NumberColumn:
    rule, numbers = cells.rule, cells.numbers[~np.isnan(cells.numbers)]
    if not len(numbers):
        raise cells.type_error("number") if cells.values else _empty(cells.name)
    is_clock = cells.unit in (MINUTES, SECONDS)
    if cells.unit and not is_clock:
        _check_no_thousands(cells)
    whole = not (rule.type or is_clock) and (numbers == np.floor(numbers)).all()
    unit = f"In hours, or as {cells.unit}" if is_clock else cells.unit and f"In {cells.unit}"
    bounds = rule.model_dump(include={"minimum", "maximum", "above", "below"})
    return NumberColumn(
        type="integer" if whole or rule.type == "integer" else "number",
        low=numbers.min(),
        high=numbers.max(),
        whole=rule.type == "integer",
        unit=cells.unit or cells.table.signs.get(cells.name) or None,
        decimal=cells.table.decimal,
        **bounds,
        **cells.measured_fields() | {"description": rule.description or unit},
    )


def _check_no_thousands(cells: _ParsedColumn) -> None:
    """Beside 950 kg, 1.200 kg may be a thousand times what it seems."""
    places = {len(m[1]) if (m := re.search(r"\.(\d+)", t)) else 0: t for t in cells.values}
    if places.keys() == {0, 3}:
        raise cells.error(
            places[3],
            f"beside {quoted(places[0])}, the point in {quoted(places[3])} may part thousands. "
            "Write the column without its unit, or make it a category with --type.",
        )


def _boolean(cells: _ParsedColumn) -> BooleanColumn:
    seen = set(map(category_key, cells.values)) - {"true", "false", "1", "0"}
    words = sorted(seen & _TRUTH.keys())
    numeric = not cells.rule.type and not cells.non_numbers
    return BooleanColumn(
        spellings={word: _TRUTH[word] for word in words}, numeric=numeric, **cells.measured_fields()
    )


def _date(cells: _ParsedColumn) -> DateColumn:
    alike = cells.uniform_dates
    dates = cells.dates.values() if alike is None else first_and_last(alike)
    if not (days := list(map(days_of, dates))):
        raise cells.type_error("date") if cells.values else _empty(cells.name)
    return DateColumn(
        low=min(days),
        high=max(days),
        formats=cells.date_formats if cells.iso_dates is None else (),
        clock="local",
        zones=sorted({f"{moment:%z}" for moment in dates if moment.tzinfo}),
        **cells.measured_fields(),
    )


def _category(cells: _ParsedColumn) -> CategoryColumn:
    declared = tuple(dict.fromkeys(map(str, cells.rule.categories or ())))
    missing = {text.casefold() for text in NO_CATEGORY.intersection(cells.counts)}
    missing -= {text.casefold() for text in cells.counts if text not in NO_CATEGORY}
    missing -= set(map(str.casefold, declared))
    counts = {text: n for text, n in cells.counts.items() if text.casefold() not in missing}
    rows: Counter[str] = Counter()
    for text, name in category_names(counts).items():
        rows[name] += counts[text]
    common = cells.common_fields(rows.total())
    if common["nullable"]:
        missing |= {"", "?"}.difference(declared)
    if declared:
        return CategoryColumn(
            categories=declared, closed=True, declared=True, gaps=sorted(missing), **common
        )
    names = sorted(rows)
    public = public_codes([rows[name] for name in names])
    return CategoryColumn(
        categories=names,
        closed=bool(public)
        and len(names) <= MOST_CLOSED
        and min(rows.values()) >= _FEWEST_CLOSED_ROWS,
        public=public,
        gaps=tuple(sorted(missing)),
        **common,
    )


def _empty(name: str) -> BadTable:
    return BadTable(f"Column {quoted(name)} is empty. Fill it in, or --drop it.")
