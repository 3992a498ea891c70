"""The forms in which a column of a table travels, from its reader to the validator and back out.

A list holds Python's values. An array holds numbers, booleans or moments with no time zone, and
NaN or NaT where one is missing. `Coded` holds any values that repeat, and any that may be null.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

NULL = -1
"""The code of a missing value."""

# Within each set, values that are equal are also read alike. 1 and True are not, nor 0.0 and -0.0.
_ALIKE_IF_EQUAL = ({str, int, date, NoneType}, {str, bool, NoneType})
_FIRST, _LAST = np.datetime64(datetime.min, "s"), np.datetime64(datetime.max, "s")


@dataclass(frozen=True, slots=True, eq=False)
class Coded:
    """A dictionary-encoded column: each row's position among `values`, or `NULL`."""

    codes: NDArray[Any]
    values: Sequence[Any] | NDArray[Any]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        """One row's value, or the column of a slice, of positions or of a mask."""
        if isinstance(codes := self.codes[rows], np.ndarray):
            return Coded(codes, self.values)
        return None if codes == NULL else plain(self.values[codes : int(codes) + 1])[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def tolist(self) -> list[Any]:
        own = self.trimmed()
        values = np.fromiter([*plain(own.values), None], object, len(own.values) + 1)
        cells: list[Any] = values.take(own.codes).tolist()
        return cells

    def trimmed(self) -> "Coded":
        """With no more values than rows, since a few rows may come with a large dictionary."""
        return self if len(self.values) <= len(self) else self.used()

    def used(self) -> "Coded":
        """With only the values that its rows have."""
        kept = np.zeros(len(self.values) + 1, bool)
        kept[self.codes] = True
        codes = np.cumsum(kept) - 1
        codes[NULL] = NULL
        return Coded(codes.take(self.codes), taken(self.values, np.flatnonzero(kept[:NULL])))


Cells = Sequence[Any] | NDArray[Any] | Coded


def plain(cells: Cells) -> list[Any]:
    """As Python's values. A moment that `datetime` cannot hold is a text."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        moments, seconds = cells.astype("M8[us]").astype(object), cells.astype("M8[s]")
        beyond = (seconds < _FIRST) | (seconds > _LAST)
        moments[beyond] = cells[beyond].astype(str)
        cells = moments
    if isinstance(cells, np.ndarray | Coded):
        values: list[Any] = cells.tolist()
        return values
    return cells if isinstance(cells, list) else list(cells)


def taken(cells: Sequence[Any] | NDArray[Any], rows: NDArray[np.intp]) -> Any:
    """The cells at these positions."""
    return cells[rows] if isinstance(cells, np.ndarray) else [cells[row] for row in rows.tolist()]


def coded(cells: Cells) -> Coded:
    """The column with each value once, as far as values can be told to be the same."""
    if isinstance(cells, Coded):
        return cells
    if isinstance(cells, np.ndarray):
        is_typed = cells.dtype.kind in "biufM" and cells.itemsize <= 8
        return _coded_array(cells) if is_typed else coded(cells.tolist())
    types = {*map(type, cells)}
    if any(types <= alike for alike in _ALIKE_IF_EQUAL):
        return Coded(*_numbered(cells))
    keys = [(type(c), c) if isinstance(c, str | int | None) else at for at, c in enumerate(cells)]
    codes, distinct = _numbered(keys)
    return Coded(codes, [cells[key] if isinstance(key, int) else key[1] for key in distinct])


def _numbered(keys: Sequence[Any]) -> tuple[NDArray[np.intp], list[Any]]:
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    return np.fromiter(map(places.__getitem__, keys), np.intp, len(keys)), [*places]


def _coded_array(cells: NDArray[Any]) -> Coded:
    """Values are told apart by their bits, and with no sorting where those lie close together."""
    bits = cells.view(f"i{cells.itemsize}")
    if len(bits) and int(bits.max()) - (least := int(bits.min())) < len(bits):
        codes = np.subtract(bits, least, dtype=np.int64)
        span = (np.arange(codes.max() + 1) + least).astype(bits.dtype)
        return Coded(codes, span.view(cells.dtype)).used()
    distinct, codes = np.unique(bits, return_inverse=True)
    return Coded(codes, distinct.view(cells.dtype))
