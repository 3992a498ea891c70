"""A whole table in memory, as text."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from fitserve.checks import Finding
from fitserve.errors import quoted
from fitserve.tables.cells import as_text, marked
from fitserve.tables.names import is_unnamed
from fitserve.tables.numbers import Mark


@dataclass(frozen=True)
class Table:
    """Cells without stray spaces, None for an empty one, and numbers in the plain spelling.

    `notes` say what was skipped or assumed. `lines` hold each row's place in its file, counted in
    `unit`s. `date_format` is the one that the user gave for the file, and `gaps` are their own
    words for a missing number, date or boolean, in lower case.

    The rest is what the plain text no longer shows: the currency or percent sign that a column's
    numbers had, the columns that were held as categories, pandas' index and the decimal mark.
    """

    columns: dict[str, list[str | None]]
    has_header: bool = True
    notes: tuple[Finding, ...] = ()
    lines: Sequence[int] = ()
    unit: str = "row"
    date_format: str | None = None
    gaps: frozenset[str] = frozenset()
    signs: Mapping[str, str] = field(default_factory=dict)
    categorical: frozenset[str] = frozenset()
    index: str | None = None
    decimal: Mark | None = None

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

    def without_missing(self, name: str) -> Self:
        """The table with this column's cells emptied where they hold one of `gaps`."""
        found = marked({*filter(None, self.columns[name])}, self.gaps)
        cells = [None if cell in found else cell for cell in self.columns[name]]
        return replace(self, columns=self.columns | {name: cells})

    def unused_markers(self) -> list[Finding]:
        """A note for each of `gaps` that no cell holds."""
        return [
            Finding(
                "unused_gap", f"No cell holds {quoted(gap)}, which --gap names. Check its spelling."
            )
            for gap in sorted(self.gaps)
            if not any(marked({*filter(None, cells)}, [gap]) for cells in self.columns.values())
        ]

    def place(self, row: int) -> str:
        """Where a user finds the row, such as 'line 12'."""
        return f"{self.unit} {self._line(row)}"

    def _line(self, row: int) -> int:
        return self.lines[row] if self.lines else row + 1


def row_key(table: Table, identifiers: Container[str]) -> str | None:
    """The first of the identifiers that has a name and tells the rows apart."""
    for name, cells in table.columns.items():
        if name in identifiers and not is_unnamed(name) and len(set(cells)) >= 0.95 * len(cells):
            return name
    return None
