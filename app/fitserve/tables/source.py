"""An open table of any format: its column names, and its rows a chunk at a time."""

import hashlib
import json
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.tables import arrays
from fitserve.tables.arrays import RawColumn

MAX_COLUMNS = 100_000
CHUNK_ROWS = 4096
"""Of rows that are gathered as Python's values. Those that Arrow reads are counted by size."""
CHUNK_CHARACTERS = 4_000_000

_WIDE = 100

Row = tuple[int, list[Any]]
"""A line number, and the cells on that line."""


def chunk_size(width: int) -> int:
    """In characters or bytes. Each column of a chunk has a cost, so a wide table's are larger."""
    return CHUNK_CHARACTERS * (1 + (width > _WIDE))


@dataclass(frozen=True)
class Chunk:
    """Some rows, by column. Cells are as written: text from a CSV file, values from the others.

    `faults` say, by row, why its cells do not fit the columns. `arrow` is the chunk as a Parquet
    file held it.
    """

    lines: Sequence[int]
    columns: Sequence[RawColumn]
    faults: dict[int, str] = field(default_factory=dict)
    arrow: Any = None

    @classmethod
    def of(
        cls, lines: Sequence[int], columns: Iterable[Any], faults: dict[int, str] | None = None
    ) -> Self:
        return cls(lines, [*map(arrays.raw_column, columns)], faults or {})

    def rows(self) -> Iterator[Row]:
        cells = zip(*map(arrays.values_of, self.columns), strict=True)
        return zip(self.lines, map(list, cells), strict=True)

    def __getitem__(self, rows: slice) -> Self:
        """Of a chunk with no faults."""
        return type(self)(self.lines[rows], [cells[rows] for cells in self.columns])


def spooled(chunks: Iterable[Chunk], copy: Path) -> Callable[[], Iterator[Chunk]]:
    """Gives the same chunks as often as it is called, from a copy in a private folder."""
    with copy.open("wb") as file:
        for chunk in chunks:
            pickle.dump(chunk, file)

    def again() -> Iterator[Chunk]:
        with copy.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)

    return again


@dataclass(frozen=True)
class Source:
    """A table whose layout is known. Each call of `chunks` reads it from the start.

    `title` is what messages call it. `headings` are the names as written, so they may be empty or
    repeated. `separator` is None for a format whose cells have types, and `decimal` where the mark
    is yet to be worked out. `notes` say what was skipped or assumed, and are complete once the last
    chunk has been read. `file` is the one file that holds the table and nothing else, if any.

    `has_types` is true where whole columns have types, and `categorical` names those that pandas
    saved as categories. `unreadable` says of a column why its cells cannot be had, and `currencies`
    which sign its format shows on each line. `estimated_rows` is known without reading them.
    """

    title: str
    headings: Sequence[str]
    chunks: Callable[[], Iterator[Chunk]]
    unit: str
    notes: list[Finding] = field(default_factory=list)
    has_header: bool = True
    separator: str | None = None
    decimal: str | None = None
    arrow_schema: Any = None
    has_types: bool = False
    currencies: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    categorical: frozenset[str] = frozenset()
    unreadable: Mapping[str, str] = field(default_factory=dict)
    file: Path | None = None
    estimated_rows: int | None = None

    def named_cells(self) -> Iterator[tuple[str, RawColumn]]:
        """Each column's name and cells, for one chunk after another."""
        for chunk in self.chunks():
            yield from zip(self.names, chunk.columns, strict=True)

    def prices(
        self, name: str, lines: Sequence[int] | NDArray[Any], cells: RawColumn
    ) -> dict[int, str]:
        """By position, the sign of each of these cells that is a number shown in a currency."""
        signs = self.currencies.get(name, {})
        values = arrays.values_of(cells) if signs else ()
        numbers = (row for row, cell in enumerate(values) if type(cell) in (int, float))
        return {row: signs[lines[row]] for row in numbers if lines[row] in signs}

    def note(self, finding: Finding) -> None:
        """Add a note, unless an earlier chunk gave it."""
        if all(finding.message != note.message for note in self.notes):
            self.notes.append(finding)

    def sha256(self) -> str:
        """The digest of its file or, where it has none, of its cells."""
        if self.file:
            with self.file.open("rb") as binary:
                return hashlib.file_digest(binary, "sha256").hexdigest()
        digest = hashlib.sha256(json.dumps([self.names, sorted(self.categorical)]).encode())
        for _, cells in self.named_cells():
            digest.update(arrays.fingerprint(cells))
        return digest.hexdigest()

    @cached_property
    def names(self) -> list[str]:
        """A name of its own for each column: `column_3` for no heading, `age_2` for a repeat."""
        written = set(self.headings)
        names: dict[str, None] = {}
        copies: dict[str, int] = {}
        for position, heading in enumerate(self.headings, 1):
            name = stem = heading or f"column_{position}"
            while name in names or (name != heading and name in written):
                copies[stem] = copies.get(stem, 1) + 1
                name = f"{stem}_{copies[stem]}"
            names[name] = None
        return list(names)
