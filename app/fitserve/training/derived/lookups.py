"""A table that a model holds: its keys, and its other columns beside the training rows."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from itertools import compress, count
from operator import eq
from typing import Any, Self

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import CannotTrain, UsageError, quoted
from fitserve.progress import Progress
from fitserve.schema.cells import NULL
from fitserve.schema.columns import CategoryColumn, Column, KeyColumn
from fitserve.schema.columns.base import Values
from fitserve.schema.columns.key import UNKNOWN
from fitserve.scoring.derivation import Gather
from fitserve.tables.locations import is_named
from fitserve.tables.table import Table
from fitserve.training.preparation.columns import values_of
from fitserve.training.recipe.roles import column_named
from fitserve.training.recipe.sections import Recipe
from fitserve.training.sources import load, title


def load_lookups(
    recipe: Recipe, progress: Progress, frames: Mapping[str, Any]
) -> dict[str, tuple[Table, str]]:
    """By its key, each table and its SHA-256."""
    tables = {}
    for key, data in recipe.lookup.items():
        if data.path and not is_named(data.path) and key not in frames:
            raise UsageError(
                f"The table for {quoted(key)} was a data frame or a pipe, which cannot be read "
                f"again. Give --lookup {quoted(key + '=FILE')}."
            )
        progress(f"Reading {title(data)}")
        table, digest = load(data, [key], progress, frames.get(key))
        tables[key] = replace(table, missing_words=data.missing_words), digest
    return tables


@dataclass(frozen=True)
class LookupTable:
    """`table` has a row for each key, and its columns have their names as features."""

    key: KeyColumn
    table: Table
    title: str

    @classmethod
    def of(cls, key: str, table: Table, title: str) -> Self:
        try:
            own = column_named(key, table, title)
        except UsageError as error:
            raise UsageError(
                f"{error} A key has the same name in both tables, so rename it in one of them."
            ) from None
        table = table.take(np.flatnonzero(table.columns[own].filled))
        names = {name: name for name in table.columns if name != table.index} | {own: key}
        if not len(table) or len(names) == 1:
            raise CannotTrain(f"{title} has nothing to look up by {quoted(own)}.")
        column, order = KeyColumn.of(key, [*map(str, cells := table.columns[own])])
        for at in compress(count(), map(eq, column.keys, column.keys[1:])):
            rows = order[at : at + 2]
            raise CannotTrain(
                f"The key {quoted(cells[rows[0]])} is repeated in {title}, at "
                f"{table.place(rows[0])} and {table.place(rows[1])}. A lookup table has one row "
                f"for each {quoted(own)}: remove the others."
            )
        return cls(column, table.renamed(names).take(order), title)

    @property
    def columns(self) -> list[str]:
        return [name for name in self.table.columns if name != self.key.name]

    def named_beside(self, taken: Container[str], listed: Container[str]) -> Self:
        """A name that is taken gets the key in front, as in shop.size, and keeps it in a recipe."""
        names = {name: name for name in self.table.columns}
        for name in self.columns:
            longer = f"{self.key.name}.{name}"
            names[name] = longer if name in taken or longer in listed else name
        return replace(self, table=self.table.renamed(names))

    def rows_for(self, table: Table) -> Values:
        """Where the key of each training row is here: `UNKNOWN` if nowhere, and NaN for no key."""
        return values_of(table, self.key.model_copy(update={"nullable": True}))

    def joined_to(self, table: Table, *, is_new: bool) -> Table:
        """The training table with these columns too. They are empty where the key is unknown."""
        key, rows = self.key.name, self.rows_for(table)
        if not (is_known := rows >= 0).any():
            raise UsageError(
                f"No row's {quoted(key)} is in {self.title}, which has keys such as "
                f"{quoted(self.key.keys[0])}. Check that the two tables spell it alike."
            )
        notes = table.notes
        if unknown := int((rows == UNKNOWN).sum()):
            message = (
                f"{unknown:,} of {len(rows):,} rows have a {quoted(key)} that is not in "
                f"{self.title}, so its columns count as missing there."
            )
            notes = (*notes, Finding("unknown_keys", message))
        # Each column gets an empty cell at its end, for the other rows.
        rows = np.where(is_known, rows, len(self.table)).astype(np.intp)
        columns = {
            name: replace(cells, codes=np.pad(cells.codes, (0, 1), constant_values=NULL)).take(rows)
            for name, cells in self.table.columns.items()
            if name != key
        }
        return replace(
            table,
            columns=table.columns | columns,
            notes=notes,
            new=table.new.union(columns if is_new else ()),
            signs={**table.signs, **self.table.signs},
            categorical=table.categorical | self.table.categorical,
        )

    def step(self, slot: int, column: Column) -> Gather:
        """The step that gives a column's value for the key in `slot`, as that column reads it."""
        try:
            values = values_of(self.table, column)
        except CannotTrain as error:
            raise CannotTrain(f"In {self.title}: {error}") from None
        return Gather(sources=(slot,), values=values, other=column.missing_value)


def as_looked_up(column: Column) -> Column:
    """Open to what rows of the table hold that training did not use, and to an unknown key."""
    is_open = isinstance(column, CategoryColumn) and not column.declared
    return column.model_copy(update={"nullable": True} | ({"closed": False} if is_open else {}))
