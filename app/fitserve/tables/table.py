"""A whole table in memory, as text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from fitserve.notes import Note
from fitserve.tables.cells import as_text


@dataclass(frozen=True)
class Table:
    """Cells without stray spaces, None for an empty one, and numbers in the plain spelling.

    `notes` say what was skipped or assumed. `lines` hold each row's place in its file, counted in
    `unit`s. `date_format` is the one that the user gave for the file, and `gaps` are their own
    words for a missing number, date or boolean, in lower case.
    """

    columns: dict[str, list[str | None]]
    has_header: bool = True
    notes: tuple[Note, ...] = ()
    lines: Sequence[int] = ()
    unit: str = "row"
    date_format: str | None = None
    gaps: frozenset[str] = frozenset()

    @classmethod
    def of(cls, columns: Mapping[str, Iterable[Any]]) -> Self:
        """A table of values that are already in memory."""
        return cls({name: [as_text(c).strip() or None for c in columns[name]] for name in columns})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def take(self, rows: Iterable[int]) -> Self:
        """These rows, counted from 0. Each keeps its place."""
        rows = list(map(int, rows))
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=[self._line(row) for row in rows])

    def place(self, row: int) -> str:
        """Where a user finds the row, such as 'line 12'."""
        return f"{self.unit} {self._line(row)}"

    def _line(self, row: int) -> int:
        return self.lines[row] if self.lines else row + 1
