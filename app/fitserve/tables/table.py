"""A whole table in memory."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import quoted
from fitserve.tables.columns import TableColumn
from fitserve.tables.names import is_unnamed
from fitserve.tables.numbers import Mark


@dataclass(frozen=True)
class Table:
    """Cells without stray spaces, None for an empty one, and numbers in the plain spelling.

    `notes` say what was skipped or assumed. `lines` hold each row's place in its file, counted in
    `unit`s. `date_format` is the one that the user gave for the file, and `missing_words` are their
    own words for a missing number, date or boolean, in lower case.

    The rest is what the plain text no longer shows: the currency or percent sign that a column's
    numbers had, the columns that were held as categories, pandas' index and the decimal mark.
    """

    columns: dict[str, TableColumn]
    has_header: bool = True
    notes: tuple[Finding, ...] = ()
    lines: Sequence[int] | NDArray[Any] = ()
    unit: str = "row"
    date_format: str | None = None
    missing_words: frozenset[str] = frozenset()
    signs: Mapping[str, str] = field(default_factory=dict)
    categorical: frozenset[str] = frozenset()
    index: str | None = None
    decimal: Mark | None = None
    new: frozenset[str] = frozenset()
    """Derived and looked-up columns that the recipe's list of columns has yet to know of."""

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> Self:
        """A table of values that are already in memory."""
        return cls({name: TableColumn.of(cells) for name, cells in columns.items()})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def take(self, rows: Iterable[int]) -> Self:
        """These rows, counted from 0. Each keeps its place."""
        rows = rows if isinstance(rows, np.ndarray) else np.fromiter(rows, np.intp)
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        lines = np.asarray(self.lines)[rows] if len(self.lines) else rows + 1
        return replace(self, columns=columns, lines=lines)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Only the columns that `names` has, in its order, each under its new name."""
        return replace(
            self,
            columns={new: self.columns[old] for old, new in names.items()},
            signs={names[old]: sign for old, sign in self.signs.items() if old in names},
            categorical=frozenset(names[old] for old in self.categorical if old in names),
            index=self.index and names.get(self.index),
        )

    def without_missing(self, name: str) -> Self:
        """The table with this column's cells emptied where they hold one of `missing_words`."""
        cells = self.columns[name]
        return replace(
            self, columns=self.columns | {name: cells.without(cells.missing(self.missing_words))}
        )

    def unused_missing_words(self) -> list[Finding]:
        """A note for each of `missing_words` that no cell holds."""
        return [
            Finding(
                "unused_gap",
                f"No cell holds {quoted(word)}, which --gap names. Check its spelling.",
            )
            for word in sorted(self.missing_words)
            if not any(cells.missing([word]).any() for cells in self.columns.values())
        ]

    def place(self, row: int) -> str:
        """Where a user finds the row, such as 'line 12'."""
        return f"{self.unit} {self.lines[row] if len(self.lines) else row + 1}"


def row_key(table: Table, identifiers: Container[str]) -> str | None:
    """The first of the identifiers that has a name and tells the rows apart."""
    for name, cells in table.columns.items():
        if name in identifiers and not is_unnamed(name) and cells.distinct >= 0.95 * len(cells):
            return name
    return None
