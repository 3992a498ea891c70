"""A request's rows as the caller gave them, for the record, a shadow and a canary's keys."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fitserve.serving.request import Columns, Positional, Record, Records, Rows


def given_rows(rows: Rows, names: Sequence[str]) -> Iterator[Any]:
    """Each by column name, if it is valid. `names` are those of positional values."""
    match rows:
        case Record():
            yield rows.fields
        case Records():
            yield from rows.records
        case Positional():
            yield from (dict(zip(names, row, strict=False)) for row in _plain(rows.rows))
        case Columns():
            cells = zip(*map(_plain, rows.columns.values()), strict=False)
            yield from (dict(zip(rows.columns, row, strict=True)) for row in cells)


def _plain(cells: Any) -> Any:
    return cells.tolist() if isinstance(cells, np.ndarray) else cells
