"""Rows in each of the layouts that messages hold. A single one becomes a lone `Record`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fitserve.errors import BadRequest, listed, quoted
from fitserve.protocols.endpoint import Endpoint
from fitserve.schema.validator import Cells
from fitserve.serving.request import Columns, Positional, Record, Records, Rows


def from_records(records: Sequence[Any]) -> Rows:
    return Record(records[0]) if len(records) == 1 else Records(records)


def from_positions(endpoint: Endpoint, rows: Sequence[Any]) -> Rows:
    names = endpoint.model.schema.names
    if len(rows) == 1 and type(rows[0]) is list and len(rows[0]) == len(names):
        return Record(dict(zip(names, rows[0], strict=True)))
    return Positional(rows)


def from_columns(columns: Mapping[str, Cells]) -> Rows:
    if {*map(len, columns.values())} == {1}:
        return Record({name: _first(cells) for name, cells in columns.items()})
    return Columns(columns)


def from_table(endpoint: Endpoint, header: Sequence[str], rows: Sequence[Any]) -> Rows:
    """Rows under a header. pandas numbers the columns of a frame that has no names."""
    schema = endpoint.model.schema
    if is_numbering(header) and not {*header} <= {*schema.names}:
        return from_positions(endpoint, rows)
    known = len(schema.names) + len(schema.ignored)
    if len(header) > known:  # These few already hold a name that will be refused.
        header, rows = header[: known + 1], []
    refuse_repeats(header)
    endpoint.limits.check_rows(len(rows))
    for number, row in enumerate(rows):
        if type(row) is not list or len(row) != len(header):
            raise BadRequest(f"Row {number} needs one value for each of {listed(header)}.")
    cells = zip(*rows, strict=True) if rows else ([] for _ in header)
    return from_columns(dict(zip(header, map(list, cells), strict=True)))


def is_numbering(header: Sequence[str]) -> bool:
    return bool(header) and all(name == str(place) for place, name in enumerate(header))


def refuse_repeats(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise BadRequest(f"The name {quoted(name)} is given twice. Give it once.")
        seen.add(name)


def _first(cells: Cells) -> Any:
    return cells.item() if isinstance(cells, np.ndarray) else cells[0]
