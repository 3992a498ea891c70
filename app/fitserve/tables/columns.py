"""A column of a whole table. Each different value is held once, and parsed once."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitserve.schema.cells import NULL, Cells, Coded, Zoned
from fitserve.schema.columns import MISSING, Column, DateColumn, NumberColumn
from fitserve.tables import arrays
from fitserve.tables.arrays import Array, Mask, RawColumn
from fitserve.tables.cells import as_text, missing_among, sentinel_numbers
from fitserve.tables.timestamps import Timestamps, timestamps_in, zoned_in


@dataclass(frozen=True, eq=False)
class TableColumn(Sequence[str | None]):
    """As a sequence, it gives each cell's text without stray spaces, and None for an empty one.

    `values` are the different values in the order of their first rows: texts, or the numbers or
    moments that a format stored as such. `codes` hold each row's position among them, or `NULL`.
    """

    codes: NDArray[Any]
    values: Array

    @classmethod
    def of(cls, cells: Any) -> Self:
        """Of Python's values, or an array's."""
        return cls.of_codes(*arrays.encoded(arrays.raw_column(cells)))

    @classmethod
    def as_written(cls, cells: RawColumn) -> Self:
        """With its texts as they are, even those that are blank."""
        if isinstance(cells, list):
            texts = [c if isinstance(c, str) else as_text(c) or None for c in cells]
            cells = arrays.raw_column(texts)
        return cls(*arrays.encoded(cells)) if arrays.is_text(cells) else cls.of(cells)

    @classmethod
    def of_codes(cls, codes: NDArray[Any], values: RawColumn) -> Self:
        """`values` are in the order of their first rows. If they are a list, they may repeat."""
        if arrays.is_numeric(values):
            kept = ~arrays.mask_of(pc.is_nan(values))
            return cls(codes, values)._keeping(kept)
        if not isinstance(values, list) and pa.types.is_temporal(values.type):
            return cls(codes, values)
        texts = pc.utf8_trim_whitespace(arrays.texts_of(values))
        if isinstance(values, list) or not texts.equals(values):
            places, texts = arrays.encoded(texts)
            codes = _spread(places, codes, NULL)
        return cls(codes, texts)._keeping(arrays.filled(texts))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return self.take(np.arange(len(self))[row])
        return None if (code := self.codes[row]) == NULL else as_text(self.values[code].as_py())

    def __iter__(self) -> Iterator[str | None]:
        return iter(self.coded)

    def __contains__(self, cell: object) -> bool:
        return not self.filled.all() if cell is None else cell in self.counts

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and [*self] == [*other]

    def index(self, cell: Any, *bounds: int) -> int:
        return [*self].index(cell, *bounds)

    def each_value(self) -> Iterator[str]:
        """The different texts, made one at a time."""
        return (as_text(value.as_py()) for value in self.values)

    def take(self, rows: NDArray[Any]) -> Self:
        codes = self.codes[rows]
        codes, used = arrays.encoded(pa.array(codes, mask=codes == NULL))
        return type(self)(codes, self.values.take(used))

    @property
    def distinct(self) -> int:
        return len(self.values)

    @property
    def filled(self) -> Mask:
        return np.asarray(self.codes != NULL)

    @cached_property
    def coded(self) -> Coded:
        """With a Python string for each different value."""
        return Coded(self.codes, _texts(self.values))

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(dict(zip(self.coded.values, self.value_rows.tolist(), strict=True)))

    @cached_property
    def value_rows(self) -> NDArray[np.intp]:
        """How many rows each of `values` has."""
        return np.bincount(self.codes + 1, minlength=self.distinct + 1)[1:]

    @cached_property
    def value_numbers(self) -> NDArray[np.float64]:
        """The number that each of `values` is, or NaN."""
        return arrays.numbers_in(self.values)

    @property
    def numbers(self) -> NDArray[np.float64]:
        """Each row's number, or NaN."""
        return _spread(self.value_numbers, self.codes, np.nan)

    @cached_property
    def words(self) -> Counter[str]:
        """The counts of the texts that are no numbers."""
        return self.counts_of(np.isnan(self.value_numbers))

    def counts_of(self, chosen: Mask) -> Counter[str]:
        """The counts of some of `values`."""
        if chosen.all():
            return self.counts
        texts = _texts(arrays.where(self.values, chosen))
        return Counter(dict(zip(texts, self.value_rows[chosen].tolist(), strict=True)))

    def missing(self, missing_words: Collection[str]) -> Mask:
        """Which of `values` spell one of the user's words for a missing value."""
        found = np.isin(self.value_numbers, [*sentinel_numbers(missing_words)])
        if missing_words and (words := missing_among(self.words, missing_words)):
            found[np.isnan(self.value_numbers)] = [word in words for word in self.words]
        return found

    def spelling(self, words: Collection[str]) -> Mask:
        """Which of `values` are one of these lower-case words, in any letter case."""
        found = np.zeros(self.distinct, bool)
        if arrays.is_text(self.values) and (others := np.isnan(self.value_numbers)).any():
            lower = pc.utf8_lower(arrays.where(self.values, others))
            found[others] = arrays.mask_of(pc.is_in(lower, pa.array([*words], lower.type)))
        return found

    def without(self, values: Mask) -> Self:
        """With the cells emptied that hold these of `values`."""
        return self._keeping(~values)

    def cells(self, column: Column) -> Cells:
        """What a validator of that column reads soonest."""
        if isinstance(column, NumberColumn) and are_missing(column, self.words):
            return self.numbers
        found = plain_dates(column, self.values) if isinstance(column, DateColumn) else None
        if isinstance(found, Zoned):
            return Zoned(_spread(found.moments, self.codes, "NaT"), found.zone)
        if found is not None:
            return _spread(found, self.codes, "NaT")
        return self.coded

    def _keeping(self, values: Mask) -> Self:
        if values.all():
            return self
        places = np.where(values, values.cumsum(dtype=np.int32) - 1, NULL)
        return type(self)(_spread(places, self.codes, NULL), arrays.where(self.values, values))


def are_missing(column: Column, words: Iterable[str]) -> bool:
    return all(column.read(word) is MISSING for word in words)


def plain_dates(column: DateColumn, cells: Array) -> Timestamps | Zoned | None:
    """The cells all at once, as the column would read each, or None."""
    moments = None
    if not arrays.is_text(cells) or column.reads_iso_first:
        if zoned := zoned_in(cells):
            return zoned
        moments = timestamps_in(cells)
    if moments is None and column.formats:
        moments = timestamps_in(cells, column.formats)
    if moments is None:
        return None
    words = arrays.where(cells, np.isnat(moments)).unique().to_pylist()
    return moments if are_missing(column, words) else None


def _texts(values: Array) -> list[str]:
    texts: list[Any] = values.to_pylist()
    return texts if arrays.is_text(values) else [*map(as_text, texts)]


def _spread(each: NDArray[Any], codes: NDArray[Any], null: Any) -> NDArray[Any]:
    """For each row, what its value has."""
    return np.append(each, np.array(null, each.dtype)).take(codes)
