"""Notes on a column that was read in the likelier of two ways, each offering the other."""

import re
from collections import Counter

from fitserve.errors import quoted
from fitserve.notes import Note
from fitserve.schema.columns import CategoryColumn, Column, NumberColumn
from fitserve.schema.spellings import NUMBER, folded, is_serial
from fitserve.tables.codes import may_be_codes
from fitserve.tables.table import Table

_DATE_NAME = re.compile(r"(?i:date|datum|fecha|(?:\b|_)(?:day|dob|dt|at|on|when|time)$)")
# 1990 to 2040, as a spreadsheet counts days.
_RECENT_SERIALS = (32874, 51136)


def column_notes(table: Table, column: Column) -> list[Note]:
    """For a column whose type was inferred."""
    name = column.name
    counts = Counter(filter(None, table.columns[name]))
    if isinstance(column, CategoryColumn):
        return _merged_spellings(name, counts)
    if not isinstance(column, NumberColumn) or column.unit:
        return []
    numbers = {
        t: n for t, n in counts.items() if NUMBER.fullmatch(t) and float(t) not in column.markers
    }
    are_recent = _RECENT_SERIALS[0] <= column.low <= column.high <= _RECENT_SERIALS[1]
    if all(map(is_serial, numbers)) and (are_recent or _DATE_NAME.search(name)):
        kind, doubt, other = "serial_dates", "a spreadsheet's dates", "date"
    elif may_be_codes(numbers):
        kind, doubt, other = "codes", "codes", "category"
    else:
        return []
    message = (
        f"{quoted(name)} was taken as a quantity. If its numbers are {doubt}, give "
        f"--type {quoted(f'{name}={other}')}."
    )
    return [Note(kind, message, name)]


def _merged_spellings(name: str, counts: Counter[str]) -> list[Note]:
    """Two spellings that are both common may be two values, as the genotypes AA and aa are."""
    usual: dict[str, str] = {}
    for text, count in counts.most_common():
        first = usual.setdefault(folded(text), text)
        if first != text and count >= max(5, counts[first] / 5):
            advice = "If they differ, list the column's `categories` in a recipe."
            message = f"{quoted(name)} has values in two letter cases, taken as one. {advice}"
            detail = f"{quoted(name)}: took {quoted(text)} for {quoted(first)}. {advice}"
            return [Note("merged_spellings", message, name, text, detail)]
    return []
