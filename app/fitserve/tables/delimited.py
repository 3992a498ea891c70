"""Reads CSV and its kin: works out the dialect, and holds stray quote marks to account."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from fitserve.checks import Finding
from fitserve.errors import BadTable
from fitserve.schema.spellings import FORMULA, name_key
from fitserve.tables import arrays
from fitserve.tables.cells import is_value
from fitserve.tables.layout import lay_out
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import MAX_COLUMNS, Chunk, Row, Source, chunk_size
from fitserve.tables.splitting import Dialect, Lines, split
from fitserve.tables.text import MAX_CELL, TextFile

BEFORE_INPUTS = ("id", "time", "version")
AFTER_INPUTS = ("prediction", "probability", "warnings")
"""The columns of a file from `fitserve history`. The target follows these."""
AS_WRITTEN = ReadOptions(header=True, separator=",", decimal=".")
"""A recipe's options describe the training file, and would misread a history."""

# On a tie the first wins: a comma is the likeliest to be part of the cells.
_SEPARATORS = "\t;|, "
_ONE_COLUMN = "\x1f"
_SAMPLE_LINES = 500
_SAMPLE_CHARACTERS = 2_000_000


def open_delimited(file: TextFile, options: ReadOptions, expected: Collection[str]) -> Source:
    """`expected` holds the `name_key` of each column that the caller looks for."""
    csv.field_size_limit(MAX_CELL)
    skipped = options.skip_rows or 0

    def lines() -> Iterator[str]:
        return islice(file.lines(), skipped, None)

    sample = _sample(lines())
    separator = options.separator or _separator(sample, expected)
    width = _usual_width(_split(sample, separator))
    first = next((line for line in sample if line.count(separator) >= max(1, width - 1)), "")
    padded = 0 < first.count(separator) == first.count(separator + " ")
    dialect = Dialect(separator, padded=padded and separator != "\t")
    notes = list(file.notes)

    def pieces() -> Iterator[Chunk | Lines]:
        blocks = file.blocks(skipped, chunk_size(width))
        return split(blocks, dialect, min(width, MAX_COLUMNS), skipped + 1)

    if _quotes_are_text(file, skipped, pieces, sample, dialect, width):
        dialect = replace(dialect, quotes=False)
        message = "Read quote marks as ordinary text, since they do not enclose whole cells."
        notes.append(Finding("quotes", message))

    def rows() -> Iterator[Chunk | Row]:
        return _rows(file.path, separator, pieces(), skipped + 1, notes)

    source = replace(
        lay_out(file.path, rows, options, expected, notes, "line"),
        separator=separator,
        estimated_rows=file.path.stat().st_size
        * len(sample)
        // len("".join(sample).encode(file.encoding, "replace")),
    )
    return _without_guards(source) if is_history(source.headings) else source


def _sample(lines: Iterator[str]) -> list[str]:
    sample: list[str] = []
    room = _SAMPLE_CHARACTERS
    for line in islice(lines, _SAMPLE_LINES):
        sample.append(line[:_SAMPLE_CHARACTERS])
        if (room := room - len(line)) < 0:
            break
    return sample


def _rows(
    path: Path, separator: str, pieces: Iterator[Chunk | Lines], line: int, notes: list[Finding]
) -> Iterator[Chunk | Row]:
    spanning = first = 0
    try:
        for piece in pieces:
            if isinstance(piece, Chunk):
                yield piece
                line += len(piece.lines)
                continue
            lines, cells = piece
            if len(cells) > MAX_COLUMNS:
                raise BadTable(
                    f"Line {line} of {path.name} has over {MAX_COLUMNS:,} cells, which is the "
                    "limit. Write each row on a line of its own."
                )
            if len(lines) > 1:
                # Once a file has shown that it keeps line breaks in cells, it is believed.
                if not spanning and _swallows_rows(cells, separator):
                    raise csv.Error
                spanning, first = spanning + 1, first or line
            yield line, cells
            line = lines.stop
    except csv.Error:
        raise BadTable(
            f"Line {line} of {path.name} has a quote mark that does not close at the end of its "
            f"cell, or a cell of over {MAX_CELL:,} characters. Remove the mark, or put the cell in "
            'quotes and double the marks inside it: "5"" nail".'
        ) from None
    if spanning:
        message = (
            f"Kept line breaks inside quotes as part of a cell, in {spanning:,} of the rows. "
            f"The first starts on line {first}."
        )
        notes.append(Finding("line_breaks", message))


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell with line breaks is really rows that lie between two stray quote marks."""
    lines = [line.split(separator) for line in re.split("\r\n?|\n", separator.join(cells))]
    lines = [line for line in lines if line != [""]]
    if len(lines) < 2 or any(len(line) != len(cells) for line in lines):
        return False
    columns = [set(map(is_value, column)) for column in zip(*lines, strict=True)]
    # Prose often has a comma on each line, but seldom a tab.
    return {True} in columns or (separator == "\t" and columns[0] == {False})


def _split(sample: list[str], separator: str) -> list[list[str]]:
    """The sample's rows that hold anything, with quotes or without: whichever is more even."""
    dialects = [Dialect(separator, padded=True)]
    if any('"' in line for line in sample):
        dialects.append(Dialect(separator, quotes=False))
    ways = (
        [row for row in dialect.reader(sample, strict=False) if any(map(str.strip, row))]
        for dialect in dialects
    )
    return max(ways, key=lambda rows: _evenness(rows) if len(rows) > 1 else 0)


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width] * min(width, 3), width), default=1)


def _evenness(rows: list[list[str]]) -> float:
    width = _usual_width(rows)
    return sum(len(row) == width for row in rows) / max(1, len(rows))


def _separator(sample: list[str], expected: Collection[str]) -> str:
    """The separator that shows the most expected names and, after that, the most even rows."""

    def merit(separator: str) -> tuple[int, float]:
        rows = _split(sample, separator)
        width, evenness = _usual_width(rows), _evenness(rows)
        if separator == _ONE_COLUMN:
            return sum(name_key(row[0]) in expected for row in rows[:1]), 0.4
        if separator == " ":
            cells = [cell for row in rows[:50] for cell in row]
            if evenness < 0.9 or sum(map(is_value, cells)) <= len(cells) / 2:
                return 0, 0
            evenness = 0.45
        headers = (row for row in rows[:30] if expected and len(row) > 1)
        named = max((sum(name_key(c) in expected for c in row) for row in headers), default=0)
        return (named, evenness) if width > 1 else (0, 0)

    present = [each for each in _SEPARATORS if any(each in line for line in sample)]
    return max([*present, _ONE_COLUMN], key=merit)


def _quotes_are_text(
    file: TextFile,
    skipped: int,
    pieces: Callable[[], Iterator[Chunk | Lines]],
    sample: list[str],
    dialect: Dialect,
    width: int,
) -> bool:
    """Whether the lines are whole rows as they are, and would break or merge if quotes counted."""
    # Text between tabs, or alone on its line, is often written with no thought of quoting.
    unquoted = dialect.separator in ("\t", _ONE_COLUMN)
    with_quotes = sum('"' in line for line in sample)
    if with_quotes > len(sample) / 2 or not (unquoted or with_quotes):
        return False
    if not any('"' in block for block in file.blocks(skipped)):
        return False
    try:
        for piece in pieces():
            lines, cells = (piece.lines, []) if isinstance(piece, Chunk) else piece
            if cells and len(lines) > 1 and _swallows_rows(cells, dialect.separator):
                break
            if not unquoted and lines[-1] - skipped >= len(sample):
                return False
        else:
            return False
    except csv.Error:
        pass
    quoted = (line for line in islice(file.lines(), skipped, None) if '"' in line)
    return all(line.count(dialect.separator) == width - 1 for line in quoted)


def is_history(headings: Sequence[str]) -> bool:
    names = [name.removeprefix("fitserve_") for name in headings]
    # Derived columns, or the user's own, may follow the target.
    triples = [*zip(names, names[1:], names[2:-1], strict=False)]
    return triples[:1] == [BEFORE_INPUTS] and AFTER_INPUTS in triples


def _without_guards(source: Source) -> Source:
    """Without the apostrophes that keep a spreadsheet from running a text such as @car."""

    def chunks() -> Iterator[Chunk]:
        for chunk in source.chunks():
            yield replace(chunk, columns=[*map(_unguarded_column, chunk.columns)])

    return replace(source, headings=_unguarded(source.headings), chunks=chunks)


def _unguarded_column(texts: arrays.RawColumn) -> arrays.RawColumn:
    if arrays.is_text(texts) and not arrays.starts_with_any(texts, b"'").any():
        return texts
    return arrays.raw_column(_unguarded(arrays.values_of(texts)))


def _unguarded(texts: Sequence[str]) -> list[str]:
    return [text[1:] if text[:1] == "'" and FORMULA.match(text, 1) else text for text in texts]
