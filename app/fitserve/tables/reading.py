"""Reads a table whole, with its numbers in their plain spelling."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import BadTable, quoted
from fitserve.schema.cells import NULL, Coded
from fitserve.tables import arrays
from fitserve.tables.arrays import RawColumn
from fitserve.tables.cells import as_text
from fitserve.tables.columns import TableColumn
from fitserve.tables.decimals import NumberReader, PlainNumbers, sample_of
from fitserve.tables.locations import Location
from fitserve.tables.numbers import holds_numbers, mostly_numbers, readings, signs_of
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


def whole_table(source: Source, options: ReadOptions, lists: Container[str] = ()) -> Table:
    """Raises `BadTable` for a row that does not fit, for no rows, or for too many.

    In the columns of `lists`, a comma parts two items, so 3,17 is no number.
    """
    with suppress(MemoryError):
        table = _whole_table(source, options, lists)
        pa.default_memory_pool().release_unused()
        return table
    raise BadTable(f"{source.title} does not fit in memory. Take a sample of its rows.")


def _gathered(source: Source) -> tuple[NDArray[Any], dict[str, list[RawColumn]]]:
    """Each row's line, and each column's parts."""
    for reason in source.unreadable.values():
        raise BadTable(reason)
    lines: list[NDArray[Any]] = []
    parts: dict[str, list[RawColumn]] = {name: [] for name in source.names}
    for chunk in source.chunks():
        for row, fault in chunk.faults.items():
            raise BadTable(f"{source.title}, {source.unit} {chunk.lines[row]}: {fault}")
        own = chunk.lines
        lines.append(np.arange(own.start, own.stop) if isinstance(own, range) else np.array(own))
        for cells, more in zip(parts.values(), chunk.columns, strict=True):
            cells.append(more)
    if not any(map(len, lines)) or not parts:
        raise BadTable(f"{source.title} has no rows of data. Check the export that made it.")
    return np.concatenate(lines), parts


def _whole_table(source: Source, options: ReadOptions, lists: Container[str]) -> Table:
    lines, parts = _gathered(source)
    written = {name: arrays.encoded(arrays.joined(parts.pop(name))) for name in source.names}

    def whole_file() -> Iterator[tuple[str, RawColumn]]:
        for name, (codes, values) in written.items():
            if name not in lists:
                yield name, arrays.taken(values, codes[codes != NULL])

    numbers = NumberReader(source.decimal, source.separator, whole_file)
    columns: dict[str, TableColumn] = {}
    signs: dict[str, str] = {}
    for heading, name in zip(source.headings, source.names, strict=True):
        if source.has_types and _UNNAMED_INDEX.fullmatch(name):
            message = "Left out pandas' index, which has no name. To use it, give it one."
            source.notes.append(Finding("index", message))
            continue
        if name in lists:
            column = TableColumn.of_codes(*written[name])
        else:
            column, signs[name] = _plain(source, name, *written[name], lines, numbers)
        if heading or not source.has_header or column.distinct:
            columns[name] = column
            if source.has_header and name != heading:
                had = f"a second {quoted(heading)}" if heading else "no name"
                message = f"Called a column {quoted(name)}, since the header has {had}."
                source.notes.append(Finding("renamed", message, name))
    distinct = {name: values for name, (_, values) in written.items()}
    categorical = source.categorical.union(_codes(distinct) if source.has_types else ())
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


def _codes(distinct: dict[str, RawColumn]) -> list[str]:
    """The columns of digits held as strings, unless the table holds all its numbers so."""

    def are_digits(values: RawColumn) -> bool:
        if arrays.is_text(values):
            return bool(arrays.mask_of(pc.utf8_is_decimal(values)).all())
        some = arrays.values_of(values if isinstance(values, list) else values[:1])
        return all(isinstance(c, str) and c.isdecimal() for c in some if c is not None)

    firsts = (arrays.values_of(values[:2]) for values in distinct.values())
    has_numbers = any(type(first) in (int, float, Decimal) for own in firsts for first in own)
    return [name for name, values in distinct.items() if has_numbers and are_digits(values)]


def _index(source: Source, columns: dict[str, TableColumn]) -> str | None:
    """The first column, if it is what pandas and R write before a table: unnamed row numbers."""
    name = source.names[0]
    if not (source.has_header and source.headings[0] in ("", "Unnamed: 0") and name in columns):
        return None
    digits = arrays.mask_of(pc.utf8_is_digit(arrays.texts_of(columns[name].values)))
    return name if digits.all() and columns[name].filled.all() else None


def _plain(
    source: Source,
    name: str,
    codes: NDArray[Any],
    values: RawColumn,
    lines: NDArray[Any],
    numbers: NumberReader,
) -> tuple[TableColumn, str]:
    """A column as a `Table` holds it, and the sign that its numbers had."""
    is_spelt = isinstance(values, list) or (
        arrays.is_text(values) and any(readings(text.strip()) for text in sample_of(values))
    )
    if not (is_spelt or name in source.currencies):
        return TableColumn.of_codes(codes, values), ""
    rows = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    if (bare := PlainNumbers.of(values)) and _are_most(bare, rows) and numbers.agrees(name, bare):
        if bare.mark == ".":
            return TableColumn.of_codes(codes, values), ""
        plain = bare.with_mark()[0].as_py()
        source.notes.append(_respelt_note(name, plain.replace(".", ","), plain))
        return TableColumn.of(bare.texts.take(pa.array(codes, mask=codes == NULL))), ""
    return _one_by_one(source, name, Coded(codes, arrays.values_of(values)), rows, lines, numbers)


def _are_most(bare: PlainNumbers, rows: NDArray[np.intp]) -> bool:
    is_word = np.isnan(bare.numbers)
    words: Counter[str] = Counter()
    for word, count in zip(bare.words, rows[is_word].tolist(), strict=True):
        words[word.strip()] += count
    return mostly_numbers(words, int((~is_word).sum()), int(rows[~is_word].sum()))


def _one_by_one(
    source: Source,
    name: str,
    cells: Coded,
    rows: NDArray[np.intp],
    lines: NDArray[Any],
    numbers: NumberReader,
) -> tuple[TableColumn, str]:
    """The same for numbers with signs or separators, and for values of mixed types."""
    values = list(cells.values)
    texts = list(map(as_text, values))
    # A value that its format stores as a number is never respelt.
    spelt = [value for value in values if isinstance(value, str)]
    respelt = _respelt(zip(texts, rows.tolist(), strict=True), spelt, name, numbers)
    prices = source.prices(name, lines, cells.tolist()) if name in source.currencies else {}
    sign, *others = {*filter(None, signs_of(respelt)), *prices.values()} or {""}
    if others:
        # As in a text file, the cells keep their units, and inference finds them unlike.
        shown = [f"{as_text(cell)} {prices.get(row, '')}" for row, cell in enumerate(cells)]
        return TableColumn.of(shown), ""
    for text, number in respelt.items():
        if isinstance(number, BadTable):
            place = f"{source.unit} {lines[cells.tolist().index(text)]}"
            raise BadTable(f"Column {quoted(name)}, {place}: {number}")
    if respelt:
        source.notes.append(_respelt_note(name, *next(iter(respelt.items()))))
    pairs = zip(values, texts, strict=True)
    plain = [respelt.get(text, text) if isinstance(value, str) else text for value, text in pairs]
    return TableColumn.of_codes(cells.codes, plain), sign


def _respelt_note(name: str, text: str, plain: object) -> Finding:
    message = f"Column {quoted(name)}: read formatted numbers as plain ones."
    detail = f"Column {quoted(name)}: read {quoted(text)} as {plain}."
    return Finding("respelt", message, name, text, detail)


def _respelt(
    counts: Iterable[tuple[str, int]], spelt: list[str], name: str, numbers: NumberReader
) -> dict[str, str | BadTable]:
    """The texts whose plain spelling differs, if the column is one of numbers in one unit."""
    stripped: Counter[str] = Counter()
    for text, rows in counts if spelt else ():
        stripped[text.strip()] += rows
    found = list(filter(readings, stripped))
    if not found or not holds_numbers(stripped, set(found)) or len(signs_of(found)) > 1:
        return {}
    plain = numbers.respell(name, spelt)
    return {text: number for text, number in plain.items() if number != text.strip()}
