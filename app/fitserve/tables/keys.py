"""Finds the column by which callers can name a row."""

from collections.abc import Container

from fitserve.tables.names import is_unnamed
from fitserve.tables.table import Table


def row_key(table: Table, identifiers: Container[str]) -> str | None:
    """The first of the identifiers that has a name and tells the rows apart."""
    for name, cells in table.columns.items():
        has_name = table.has_header and name != table.index and not is_unnamed(name)
        if has_name and name in identifiers and len(set(cells)) >= 0.95 * len(cells):
            return name
    return None
