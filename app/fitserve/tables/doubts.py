"""Notes on a column that was read in the likelier of two ways, each offering the other."""

import re
from collections import Counter
from itertools import islice

from fitserve.checks import Finding
from fitserve.errors import quoted
from fitserve.schema.columns import CategoryColumn, Column, NumberColumn, TextColumn
from fitserve.schema.spellings import NUMBER, folded, is_serial
from fitserve.tables.codes import may_be_codes
from fitserve.tables.table import Table

_DATE_NAME = re.compile(r"(?i:date|datum|fecha|(?:\b|_)(?:day|dob|dt|at|on|when|time)$)")
_DIGITS = re.compile("[0-9][0-9., ]*")
_PARTED = re.compile("[0-9][.,'/: ][0-9]")
_FEW_SHAPES = 12
"""Enough for a date with its month's name."""
_SHORT = 32
# 1990 to 2040, as a spreadsheet counts days.
_RECENT_SERIALS = (32874, 51136)


def column_notes(table: Table, column: Column) -> list[Finding]:
    """For a column whose type was inferred."""
    name = column.name
    counts = Counter(filter(None, table.columns[name]))
    if isinstance(column, CategoryColumn | TextColumn) and _are_figures(counts):
        message = (
            f"{quoted(name)} was taken as words. If it holds numbers or dates, the model would "
            "make more of them: write them plainly, or give --date-format."
        )
        return [Finding("unread_figures", message, name)]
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
    return [Finding(kind, message, name)]


def _are_figures(counts: Counter[str]) -> bool:
    """Whether the texts are many, short, alike but for their digits, and unlike codes in those."""
    texts = [*islice(counts, 1000)]
    shapes = Counter(_DIGITS.sub("0", text) for text in texts if len(text) <= _SHORT)
    are_alike = sum(count for _, count in shapes.most_common(_FEW_SHAPES)) > 0.9 * len(texts)
    are_many = len(counts) > max(4 * _FEW_SHAPES, counts.total() / 2)
    return are_many and are_alike and sum(map(bool, map(_PARTED.search, texts))) > len(texts) / 2


def _merged_spellings(name: str, counts: Counter[str]) -> list[Finding]:
    """Two spellings that are both common may be two values, as the genotypes AA and aa are."""
    usual: dict[str, str] = {}
    for text, count in counts.most_common():
        first = usual.setdefault(folded(text), text)
        if first != text and count >= max(5, counts[first] / 5):
            advice = "If they differ, list the column's `categories` in a recipe."
            message = f"{quoted(name)} has values in two letter cases, taken as one. {advice}"
            detail = f"{quoted(name)}: took {quoted(text)} for {quoted(first)}. {advice}"
            return [Finding("merged_spellings", message, name, text, detail)]
    return []
