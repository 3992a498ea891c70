"""Splits delimited text into cells.

The `csv` module says how. Arrow does it many times sooner, for each block of lines in which the two
cannot differ: one whole row on every line, with quotes only around cells.
"""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fitserve.tables.arrays import matching
from fitserve.tables.source import Chunk
from fitserve.tables.text import MAX_CELL

Lines = tuple[range, list[str]]
"""The numbers of the lines that a row is written on, and its cells."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool = True
    padded: bool = False

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        return csv.reader(
            map(str.strip, lines) if self.separator == " " else lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=self.padded or self.separator == " ",
            strict=strict,
        )


def split(
    blocks: Iterator[str], dialect: Dialect, width: int, line: int = 1
) -> Iterator[Chunk | Lines]:
    """A chunk for each block whose lines all have `width` cells, and the rows of the others.

    The blocks end where lines do, and `line` is the first one's number. Raises `csv.Error`.
    """
    waiting: deque[str] = deque()

    def lines() -> Iterator[str]:
        """A cell in quotes may run on into the next block."""
        while waiting:
            yield waiting.popleft()
            if not waiting:
                waiting.extend(_lines(next(blocks, "")))

    for block in blocks:
        if columns := _columns(block, dialect, width):
            yield Chunk(range(line, line := line + len(columns[0])), columns)
            continue
        waiting.extend(_lines(block))
        reader, first = dialect.reader(lines()), line
        while waiting:
            cells = next(reader)
            yield range(line, line := first + reader.line_num), cells


def _lines(block: str) -> Iterable[str]:
    return io.StringIO(block, newline="")


def _columns(block: str, dialect: Dialect, width: int) -> list[Any]:
    """None at all, unless the block is one that Arrow splits as the `csv` module does."""
    separator, data = dialect.separator, block.encode(errors="backslashreplace")
    is_quoted = dialect.quotes and b'"' in data
    if (
        separator in " \0"
        or not separator.isascii()
        or len(block) > MAX_CELL
        or block.startswith("\ufeff")
        or (is_quoted and (dialect.padded or not _has_sound_quotes(data, separator)))
    ):
        return []
    names = [*map(str, range(width))]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=is_quoted and '"', ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return []
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    return [pc.ascii_ltrim(column, " ") for column in columns] if dialect.padded else columns


def _has_sound_quotes(data: bytes, separator: str) -> bool:
    """Whether each cell that opens with a quote mark closes with one, on the same line."""
    end = rf"\x{ord(separator):02x}\r\n"
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"{end}][^{end}]*|)'
    return bool(matching(pa.array([data]), f"{cell}(?:[{end}]{cell})*")[0])
