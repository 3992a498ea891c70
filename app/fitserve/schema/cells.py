"""The forms in which a column of a table travels, from its reader to the validator and back out.

A list holds Python's values. An array holds numbers, booleans or moments with no time zone, and
NaN or NaT where one is missing. `Coded` holds any values that repeat, and any that may be null.
`Zoned` holds moments in a time zone, and `Lists` the lists in a column of results.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from itertools import accumulate, pairwise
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
    values: "Flat"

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


@dataclass(frozen=True, slots=True, eq=False)
class Zoned:
    """Moments in a time zone, held as the times that they are in UTC."""

    moments: NDArray[Any]
    zone: tzinfo

    def __len__(self) -> int:
        return len(self.moments)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Zoned":
        return Zoned(self.moments[rows], self.zone)

    def __iter__(self) -> Iterator[Any]:
        return map(self._local, plain(self.moments))

    def offsets(self) -> NDArray[np.float64]:
        """Each one's seconds ahead of UTC. NaN if it is missing, or on a day that clocks change."""
        if (fixed := self.zone.utcoffset(None)) is not None:
            return np.where(np.isnat(self.moments), np.nan, fixed.total_seconds())
        days = coded(self.moments.astype("M8[D]"))
        starts = np.asarray(days.values).astype("M8[s]")
        first, last = (
            np.array([_offset(moment) for moment in Zoned(ends, self.zone)])
            for ends in (starts, starts + np.timedelta64(1, "D"))
        )
        return np.where(first == last, first, np.nan).take(days.codes)

    def _local(self, moment: Any) -> Any:
        if not isinstance(moment, datetime):
            return moment
        try:
            return moment.replace(tzinfo=UTC).astimezone(self.zone)
        except OverflowError:
            return moment.replace(tzinfo=UTC)


def _offset(moment: Any) -> float:
    return moment.utcoffset().total_seconds() if hasattr(moment, "utcoffset") else np.nan


Flat = Sequence[Any] | NDArray[Any] | Zoned
Cells = Flat | Coded


@dataclass(frozen=True, slots=True, eq=False)
class Lists:
    """A list for each row: how long it is, or `NULL`, and all the lists' items end to end.

    Items that are records are given as a column for each of their keys.
    """

    counts: NDArray[Any]
    items: "Cells | Mapping[str, Cells | Lists]"

    @classmethod
    def of(cls, column: Coded) -> "Lists":
        """From a column of tuples, in which a null is an empty list."""
        tuples = [*column.values, ()]
        lengths = np.fromiter(map(len, tuples), np.intp, len(tuples))
        counts, starts = lengths.take(column.codes), (lengths.cumsum() - lengths).take(column.codes)
        places = np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
        return cls(counts, Coded(places, [item for own in tuples for item in own]))

    def tolist(self) -> list[Any]:
        items = _records(self.items) if isinstance(self.items, Mapping) else plain(self.items)
        lists: list[Any] = np.empty((len(self.counts), 0)).tolist()
        rows = np.flatnonzero(self.counts > 0)
        ends = pairwise(accumulate(self.counts[rows].tolist(), initial=0))
        for row, (start, end) in zip(rows.tolist(), ends, strict=True):
            lists[row] = items[start:end]
        for row in np.flatnonzero(self.counts == NULL).tolist():
            lists[row] = None
        return lists


def _records(columns: Mapping[str, Cells | Lists]) -> list[dict[str, Any]]:
    """A key whose list is null is left out."""
    records: list[dict[str, Any]] = []
    for key, column in columns.items():
        is_optional = isinstance(column, Lists)
        values = column.tolist() if isinstance(column, Lists) else plain(column)
        records = records or [{} for _ in values]
        for record, value in zip(records, values, strict=True):
            if value is not None or not is_optional:
                record[key] = value
    return records


def plain(cells: Cells) -> list[Any]:
    """As Python's values. A moment that `datetime` cannot hold is a text."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        seconds = cells.astype("M8[s]")
        beyond = (seconds < _FIRST) | (seconds > _LAST)
        moments = np.empty(len(cells), object)
        moments[~beyond] = (
            cells[~beyond].astype("M8[D]" if cells.dtype == "M8[D]" else "M8[us]").tolist()
        )
        moments[beyond] = cells[beyond].astype(str)
        cells = moments
    if isinstance(cells, np.ndarray | Coded):
        values: list[Any] = cells.tolist()
        return values
    return cells if isinstance(cells, list) else list(cells)


def taken(cells: Flat, rows: NDArray[np.intp]) -> Any:
    """The cells at these positions."""
    return [cells[row] for row in rows.tolist()] if isinstance(cells, Sequence) else cells[rows]


def coded(cells: Cells) -> Coded:
    """The column with each value once, as far as values can be told to be the same."""
    if isinstance(cells, Coded):
        return cells
    if isinstance(cells, Zoned):
        distinct = _coded_array(cells.moments)
        return Coded(distinct.codes, Zoned(np.asarray(distinct.values), cells.zone))
    if isinstance(cells, np.ndarray):
        is_typed = cells.dtype.kind in "biufM" and cells.itemsize <= 8
        return _coded_array(cells) if is_typed else coded(cells.tolist())
    types = {*map(type, cells)}
    if any(types <= alike for alike in _ALIKE_IF_EQUAL):
        return Coded(*_numbered(cells))
    keys = [(type(c), c) if isinstance(c, str | int | None) else at for at, c in enumerate(cells)]
    codes, own = _numbered(keys)
    return Coded(codes, [cells[key] if isinstance(key, int) else key[1] for key in own])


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
