"""Finds the table in the rows of a text file or a sheet: below titles, and above totals."""

import heapq
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitserve.checks import Finding
from fitserve.errors import BadTable, listed, quoted
from fitserve.schema.spellings import NO_VALUE
from fitserve.tables import arrays
from fitserve.tables.cells import as_text, is_value
from fitserve.tables.header import SAMPLE_ROWS, Header, column_of, filled, find_header
from fitserve.tables.numbers import readings
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import CHUNK_CHARACTERS, CHUNK_ROWS, Chunk, Row, Source

_FOOTER_ROWS = 10
_FEWEST_KEPT = 10
"""Of the rows above, at least so many are at hand, if there are so many."""
_HELD_BACK = _FOOTER_ROWS + _FEWEST_KEPT
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|total g[eé]n[eé]ral|totale|totaal|sum|summe|gesamt(ergebnis)?"
    r"|итого|合计|总计|合計|総計) ?:?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"(.+ )?(sub-?)?total ?:?", re.IGNORECASE)
_AROUND_HEADER = '\ufeff"'
"""Files that were joined end to end each bring their byte-order mark."""

_SHORT_ROWS = Finding("short_rows", "Some rows end early. Took the cells that they lack as empty.")

Cells = Sequence[str]


def lay_out(
    path: Path,
    rows: Callable[[], Iterator[Chunk | Row]],
    options: ReadOptions,
    expected: Collection[str],
    notes: list[Finding],
    unit: str,
) -> Source:
    """The table in a grid. `unit` is what it counts.

    `rows` reads the grid from its start: a row at a time, or a chunk of texts where it can.
    """
    texts = ((line, _texts(cells)) for line, cells in _each_row(rows()))
    sample = list(islice((row for row in texts if any(row[1])), SAMPLE_ROWS))
    if not sample:
        raise BadTable(f"{path.name} is empty. Check the export that made it.")
    header = find_header(path, sample, options, expected)
    for line, cells in sample:
        if line < header.first_line and line not in header.lines:
            notes.append(_skipped(unit, line, cells, "is above the data"))
    if not header.lines and options.header is None:
        message = (
            "Found no header, so the columns are column_1, column_2 and so on. "
            f"If the first {unit} holds their names, give --header."
        )
        notes.append(Finding("no_header", message))
    data = [cells for line, cells in sample if line >= header.first_line]
    body = _Body(rows, header, data, notes, unit)
    return Source(
        path.name, header.headings, body.chunks, unit, notes, has_header=bool(header.lines)
    )


@dataclass(frozen=True)
class _Body:
    """The rows below the header. `sample` holds the first of them."""

    rows: Callable[[], Iterator[Chunk | Row]]
    header: Header
    sample: list[list[str]]
    notes: list[Finding]
    unit: str

    def chunks(self) -> Iterator[Chunk]:
        headings, first_line = self.header.headings, self.header.first_line
        second = headings[1] if len(headings) > 1 and self.header.lines else None
        join = "".join if self.unit == "line" else _joined
        empty, repeats = _Tally("empty row"), _Tally("repeat of the header")
        subtotals = _Tally("row of totals")
        held: list[Row] = []
        size = empty_within = group_start = 0
        for row in self._bulk_apart():
            if isinstance(row, Chunk):
                if held:
                    yield self._chunk(held)
                yield row
                held, size = [], 0
                continue
            line, cells = row
            text = join(cells)
            if line < first_line:
                continue
            if not text or text.isspace():
                empty.add(line)
            elif second is not None and second in text and self._is_header(cells):
                repeats.add(line)
            elif _mentions_total(text) and _is_subtotal(_texts(cells), held, group_start):
                subtotals.add(group_start := line)
            else:
                held.append(row)
                size += len(text) + len(headings)
                empty_within = empty.count
                full = size > CHUNK_CHARACTERS or len(held) >= CHUNK_ROWS
                # The last few rows wait, since only the end of the file shows them to be a footer.
                if full and len(held) > _HELD_BACK:
                    yield self._chunk(held[:-_HELD_BACK])
                    held, size = held[-_HELD_BACK:], 0
        empty.count = empty_within
        footer = self._footer(held)
        if rest := held[: len(held) - len(footer)]:
            yield self._chunk(rest)
        self.notes.extend(
            tally.note(self.unit) for tally in (empty, repeats, subtotals) if tally.count
        )
        self.notes.extend(footer)

    def _bulk_apart(self) -> Iterator[Chunk | Row]:
        """The rows one by one, except for the chunks in which none may be skipped.

        A run of those gives up its last rows, since totals or a footer may be among or after them.
        """
        bulk: Chunk | None = None
        for piece in chain(self.rows(), [None]):
            is_bulk = isinstance(piece, Chunk) and self._is_all_data(piece)
            if bulk and is_bulk:
                yield bulk
            elif bulk:
                yield bulk[:-_HELD_BACK]
                yield from bulk[-_HELD_BACK:].rows()
            bulk = piece if is_bulk and isinstance(piece, Chunk) else None
            if piece and not bulk:
                yield from _each_row([piece])

    def _is_all_data(self, chunk: Chunk) -> bool:
        """An empty row, a header and a row of totals each show in their first filled cell."""
        headings = self.header.headings
        is_body = chunk.lines[0] >= self.header.first_line and len(chunk.columns) == len(headings)
        if not is_body or len(chunk.lines) <= _HELD_BACK:
            return False
        heading = next(filter(None, headings), "")
        rows = np.ones(len(chunk.lines), bool)
        for column in chunk.columns:
            texts = pc.utf8_trim_whitespace(arrays.where(column, rows))
            is_blank = arrays.mask_of(pc.equal(texts, ""))
            bare = pc.utf8_trim(arrays.where(texts, ~is_blank), _AROUND_HEADER)
            if pc.any(pc.is_in(bare, pa.array([heading, ""]))).as_py() or _mentions_total(
                arrays.content(texts).decode()
            ):
                return False
            rows[rows] = is_blank
            if not rows.any():
                return True
        return False

    def _is_header(self, cells: list[Any]) -> bool:
        texts = [text.strip(_AROUND_HEADER) for text in _texts(cells)]
        return texts == self.header.headings and not any(map(is_value, texts))

    def _footer(self, rows: list[Row]) -> list[Finding]:
        """A note for each of the last rows that is a total or a remark."""
        notes: list[Finding] = []
        for position in range(len(rows) - 1, max(0, len(rows) - _FOOTER_ROWS - 1), -1):
            line, cells = rows[position][0], _texts(rows[position][1])
            label, *others = filter(None, cells)
            if _is_total(cells, [_texts(above) for _, above in rows[:position]]):
                notes.append(_skipped(self.unit, line, cells, "holds totals"))
            elif not others and not is_value(label) and self._is_remark(rows, position):
                notes.append(_skipped(self.unit, line, cells, "is below the data"))
            else:
                break
        return notes[::-1]

    def _is_remark(self, rows: list[Row], position: int) -> bool:
        """Whether a last row, with words in one cell only, stands apart from the data."""
        width, cells = len(self.header.headings), rows[position][1]
        if width == 1 or not as_text(cells[0]).strip():
            return False
        if len(cells) == 1:
            return True
        while position and filled(_texts(rows[position - 1][1])) == 1:
            position -= 1
        if not position:
            return False
        line, above = rows[position - 1]
        return rows[position][0] > line + 1 or is_value(as_text(above[0]).strip())

    def _leaves_out_last(self, cells: list[str]) -> bool:
        """Whether a short row's cells suit their columns, and another row ends as early."""
        return len(cells) >= self._early_end and all(
            cell.casefold() in NO_VALUE or holds_values in (None, is_value(cell))
            for cell, holds_values in zip(_texts(cells), self._hold_values, strict=False)
        )

    @cached_property
    def _hold_values(self) -> list[bool | None]:
        """For each column, whether it holds values or words. None if it has both, or neither."""
        whole = [row for row in self.sample if len(row) >= len(self.header.headings)] or self.sample
        columns = (column_of(whole, column) for column in range(len(self.header.headings)))
        kinds = (set(map(is_value, cells)) for cells in columns)
        return [kind.pop() if len(kind) == 1 else None for kind in kinds]

    @cached_property
    def _early_end(self) -> float:
        """The fewest cells that two rows have before their empty ones. It takes a pass."""
        width = len(self.header.headings)
        rows = (cells for line, cells in _each_row(self.rows()) if line >= self.header.first_line)
        ends = (next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0) for row in rows)
        # One cell alone is more likely a remark.
        earliest = heapq.nsmallest(2, (end for end in ends if end >= min(2, width - 1)))
        return [*earliest, math.inf, math.inf][1]

    def _chunk(self, rows: list[Row]) -> Chunk:
        lines, grid = zip(*rows, strict=True)
        headings = self.header.headings
        width, faults = len(headings), {}
        if set(map(len, grid)) != {width}:
            named = max((n for n, heading in enumerate(headings, 1) if heading), default=width)
            for row, cells in enumerate(grid):
                if len(cells) < named and self._leaves_out_last(cells):
                    if _SHORT_ROWS not in self.notes:
                        self.notes.append(_SHORT_ROWS)
                elif len(cells) < named:
                    faults[row] = (
                        f"Has {len(cells)} of the table's {width} cells. "
                        "Add the missing separators, or remove the line."
                    )
                elif len(cells) > width and any(extra := _texts(cells[width:])):
                    faults[row] = (
                        f"Has {len(cells)} cells for {width} columns, which leaves over "
                        f"{listed(extra, 3)}. Put quotes around a cell that holds the separator."
                    )
            grid = tuple((cells + [""] * width)[:width] for cells in grid)
        return Chunk.of(lines, zip(*grid, strict=True), faults)


@dataclass
class _Tally:
    """Counts skipped rows of one kind."""

    kind: str
    count: int = 0
    first: int = 0

    def add(self, line: int) -> None:
        self.count, self.first = self.count + 1, self.first or line

    def note(self, unit: str) -> Finding:
        more = f", and {self.count - 1:,} more" if self.count > 1 else ""
        return Finding("skipped_rows", f"Skipped the {self.kind} at {unit} {self.first}{more}.")


def _each_row(pieces: Iterable[Chunk | Row]) -> Iterator[Row]:
    for piece in pieces:
        yield from piece.rows() if isinstance(piece, Chunk) else [piece]


def _joined(cells: list[Any]) -> str:
    """A sheet's row as one text, in which a stored value need only show that it is there."""
    return "".join([c if isinstance(c, str) else "0" for c in cells if c is not None])


def _texts(cells: list[Any]) -> list[str]:
    return [as_text(cell).strip() for cell in cells]


def _skipped(unit: str, line: int, cells: list[str], reason: str) -> Finding:
    said, text = f"Skipped {unit} {line}, which {reason}", " ".join(filter(None, cells))
    return Finding("skipped_rows", f"{said}.", value=text, detail=f"{said}: {quoted(text)}.")


def _is_total(cells: Cells, above: Sequence[Cells]) -> bool:
    """Whether a row at the end holds totals: so labelled, and with blanks or with sums."""
    if not _TOTAL.fullmatch(label := _label(cells)):
        return False
    column = cells.index(label)
    if any(label in row[column : column + 1] for row in above):
        return False
    return "" in cells or _has_sum(cells, above)


def _mentions_total(text: str) -> bool:
    """Whether it has a spreadsheet's word for a group's totals. A pattern would slow every row."""
    text = text.lower()
    return "total" in text or "ergebnis" in text or "汇总" in text or "集計" in text


def _is_subtotal(cells: Cells, held: list[Row], group_start: int) -> bool:
    """Whether a row such as 'North Total' closes the group of rows after the line `group_start`.

    It needs that very label and blanks, or else a sum of all the group's rows.
    """
    if not _mentions_total(label := _label(cells)):
        return False
    above = takewhile(lambda row: row[0] > group_start, reversed(held))
    group = (_texts(row) for _, row in above)
    if not _has_sum(cells, last := [*islice(group, _FEWEST_KEPT)]):
        return False
    if "" in cells and _SUBTOTAL.fullmatch(label):
        return True
    rows = [*last, *group]
    is_new = not any(label in row for row in rows)
    return is_new and len(rows) > 1 and _has_sum(cells, rows, is_whole=True)


def _label(cells: Cells) -> str:
    """The words of a row that has only numbers after them."""
    label, *others = filter(None, cells)
    return label if others and all(is_value(c) or c == "-" for c in others) else ""


def _has_sum(cells: Cells, above: Sequence[Cells], is_whole: bool = False) -> bool:
    """Whether a number could be its column's sum. `above` may be only the last of its rows."""
    for column, cell in enumerate(cells):
        for mark, total in readings(cell).items():
            spelt = [readings(row[column]).get(mark) for row in above if column < len(row)]
            parts = [float(part) for part in spelt if part]
            is_part = not is_whole and len(above) >= _FEWEST_KEPT
            exceeds = is_part and float(total) > sum(map(abs, parts))
            equals = math.isclose(float(total), sum(parts), rel_tol=1e-4 if is_whole else 0.01)
            if any(parts) and (exceeds or equals):
                return True
    return False
