"""Reads a table whole, as plain text."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from fitserve.checks import Finding
from fitserve.errors import BadTable, quoted
from fitserve.tables.cells import as_text
from fitserve.tables.locations import Location
from fitserve.tables.numbers import NumberReader, mostly_numbers, readings, signs_of
from fitserve.tables.opening import open_table
from fitserve.tables.options import NO_OPTIONS, ReadOptions
from fitserve.tables.source import Source
from fitserve.tables.table import Table

_UNNAMED_INDEX = re.compile("__index_level_[0-9]+__")
"""What Arrow calls a pandas index that has no name."""


def read_table(
    location: Location, options: ReadOptions = NO_OPTIONS, expected: Sequence[str] = ()
) -> Table:
    return whole_table(open_table(location, options, expected), options)


def whole_table(source: Source, options: ReadOptions) -> Table:
    """Raises `BadTable` for a row that does not fit, for no rows, or for too many."""
    with suppress(MemoryError):
        return _whole_table(source, options)
    raise BadTable(f"{source.title} does not fit in memory. Take a sample of its rows.")


def _whole_table(source: Source, options: ReadOptions) -> Table:
    for reason in source.unreadable.values():
        raise BadTable(reason)
    lines: list[int] = []
    written: dict[str, list[Any]] = {name: [] for name in source.names}
    for chunk in source.chunks():
        for row, fault in chunk.faults.items():
            raise BadTable(f"{source.title}, {source.unit} {chunk.lines[row]}: {fault}")
        lines.extend(chunk.lines)
        for cells, more in zip(written.values(), chunk.columns, strict=True):
            cells.extend(more)
    if not lines or not written:
        raise BadTable(f"{source.title} has no rows of data. Check the export that made it.")
    numbers = NumberReader(source.decimal, source.separator, written.items)
    columns: dict[str, list[str | None]] = {}
    signs: dict[str, str] = {}
    for heading, (name, cells) in zip(source.headings, written.items(), strict=True):
        if source.has_types and _UNNAMED_INDEX.fullmatch(name):
            message = "Left out pandas' index, which has no name. To use it, give it one."
            source.notes.append(Finding("index", message))
            continue
        column, signs[name] = _plain(source, name, cells, lines, numbers)
        if heading or not source.has_header or any(column):
            columns[name] = column
            if source.has_header and name != heading:
                had = f"a second {quoted(heading)}" if heading else "no name"
                message = f"Called a column {quoted(name)}, since the header has {had}."
                source.notes.append(Finding("renamed", message, name))
    categorical = source.categorical.union(_codes(written) if source.has_types else ())
    notes = tuple(dict.fromkeys(source.notes))
    # Any program writes plain numbers, so they say nothing of how its user writes them.
    is_plain = source.separator != ";" and all(note.code != "respelt" for note in notes)
    return Table(
        columns,
        source.has_header,
        notes,
        lines,
        source.unit,
        options.date_format,
        signs=signs,
        categorical=categorical.intersection(columns),
        index=_index(source, columns),
        decimal=None if is_plain else numbers.mark,
    )


def _codes(written: dict[str, list[Any]]) -> list[str]:
    """The columns of digits held as strings, unless the table holds all its numbers so."""
    firsts = (next((c for c in cells if c is not None), None) for cells in written.values())
    has_numbers = any(type(first) in (int, float, Decimal) for first in firsts)
    return [
        name
        for name, cells in written.items()
        if has_numbers and all(isinstance(c, str) and c.isdecimal() for c in cells if c is not None)
    ]


def _index(source: Source, columns: dict[str, list[str | None]]) -> str | None:
    """The first column, if it is what pandas and R write before a table: unnamed row numbers."""
    name = source.names[0]
    is_unnamed = source.has_header and source.headings[0] in ("", "Unnamed: 0") and name in columns
    return name if is_unnamed and all(cell and cell.isdigit() for cell in columns[name]) else None


def _plain(
    source: Source, name: str, cells: list[Any], lines: list[int], numbers: NumberReader
) -> tuple[list[str | None], str]:
    """A column as a `Table` holds it, and the sign that its numbers had."""
    texts = cells if source.separator else list(map(as_text, cells))
    if source.separator and numbers.are_plain(name, texts):
        return [text or None for text in texts], ""
    counts = Counter(texts)
    plain = {text: text.strip() or None for text in counts}
    # A value that its format stores as a number is never respelt.
    spelt = set(counts) if source.separator else {c for c in cells if isinstance(c, str)}
    respelt = _respelt(counts, spelt, name, numbers) if spelt else {}
    prices = source.prices(name, lines, cells)
    sign, *others = {*filter(None, signs_of(respelt)), *prices.values()} or {""}
    if others:
        # As in a text file, the cells keep their units, and inference finds them unlike.
        shown = (f"{text} {prices.get(row, '')}" for row, text in enumerate(texts))
        return [text.strip() or None for text in shown], ""
    for text, number in respelt.items():
        if isinstance(number, BadTable):
            place = f"{source.unit} {lines[cells.index(text)]}"
            raise BadTable(f"Column {quoted(name)}, {place}: {number}")
        plain[text] = number
    if respelt:
        text = next(iter(respelt))
        message = f"Column {quoted(name)}: read formatted numbers as plain ones."
        detail = f"Column {quoted(name)}: read {quoted(text)} as {respelt[text]}."
        source.notes.append(Finding("respelt", message, name, text, detail))
    if source.separator or not respelt:
        return list(map(plain.__getitem__, texts)), sign
    pairs = zip(cells, texts, strict=True)
    return [plain[text] if isinstance(cell, str) else text or None for cell, text in pairs], sign


def _respelt(
    counts: Counter[str], spelt: set[str], name: str, numbers: NumberReader
) -> dict[str, str | BadTable]:
    """The texts whose plain spelling differs, if the column is one of numbers in one unit."""
    stripped = Counter(map(str.strip, counts.elements()))
    found = list(filter(readings, stripped))
    if not found or not mostly_numbers(stripped, set(found)) or len(signs_of(found)) > 1:
        return {}
    plain = numbers.respell(name, (text for text in counts if text in spelt))
    return {text: number for text, number in plain.items() if number != text.strip()}
