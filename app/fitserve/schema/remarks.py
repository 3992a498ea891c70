"""A batch's warnings and refusals, which stay arrays of codes until someone writes them out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import Problem
from fitserve.schema.cells import NULL, Coded, taken
from fitserve.schema.columns import Remark
from fitserve.schema.columns.base import RemarkArray


def warning(field: str | None, remark: Remark) -> str:
    """A remark as a result gives it: the field, a colon and a sentence."""
    return f"{field}: {remark.message}" if field else remark.message


@dataclass(frozen=True)
class Note:
    """What is said of one field: for each of `rows`, in order, the remark that its code names."""

    field: str | None
    rows: NDArray[np.intp]
    codes: NDArray[np.intp]
    remarks: Sequence[Remark]

    @classmethod
    def on(cls, field: str | None, rows: NDArray[np.intp], remark: Remark) -> Self:
        """One remark on all of these rows."""
        return cls(field, rows, np.zeros(len(rows), np.intp), [remark])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, kept: NDArray[np.bool_] | slice) -> "Note":
        return Note(self.field, self.rows[kept], self.codes[kept], self.remarks)

    def where(self, holds: Callable[[Remark], bool]) -> "Note":
        """Of the rows whose remark passes a test."""
        is_alike = type(self.remarks) is RemarkArray
        kept = [*map(holds, [self.remarks[0]] if is_alike else self.remarks)]
        if all(kept):
            return self
        return self[np.array(kept)[self.codes]] if any(kept) else NO_NOTE

    def spread(self, codes: NDArray[np.intp], distinct: int) -> "Note":
        """From a note on so many distinct values, that on the rows that have these codes."""
        remark_of = np.full(distinct + 1, NULL)
        remark_of[self.rows] = self.codes
        rows = np.flatnonzero((remark_of != NULL).take(codes))
        return Note(self.field, rows, remark_of[codes[rows]], self.remarks)

    @cached_property
    def sentences(self) -> list[str]:
        """Each remark as a result gives it."""
        if type(self.remarks) is RemarkArray:
            return [*map(warning(self.field, Remark("", "")).__add__, self.remarks.messages)]
        return [warning(self.field, remark) for remark in self.remarks]


NO_NOTE = Note(None, np.empty(0, np.intp), np.empty(0, np.intp), ())


class Remarks(Mapping[int, list[str]]):
    """The notes on a batch of `size` rows. As a mapping, it has each noted row's sentences."""

    def __init__(self, size: int, notes: Sequence[Note] = ()) -> None:
        self.size, self.notes = size, [*filter(None, notes)]

    def __bool__(self) -> bool:
        return bool(self.notes)

    def __len__(self) -> int:
        return int(np.count_nonzero(self.rows))

    def __iter__(self) -> Iterator[int]:
        return iter(self._by_row)

    def __getitem__(self, row: int) -> list[str]:
        return [*self._by_row[row]]

    def __contains__(self, row: object) -> bool:
        return row in self._by_row

    def __repr__(self) -> str:
        return f"Remarks({self._by_row})"

    def __add__(self, note: Note) -> "Remarks":
        return Remarks(self.size, [*self.notes, note])

    @cached_property
    def rows(self) -> NDArray[np.bool_]:
        """Which rows have any."""
        noted = np.zeros(self.size, bool)
        for note in self.notes:
            noted[note.rows] = True
        return noted

    def coded(self) -> Coded:
        """A column of tuples of sentences, which is null where a row has none."""
        codes = np.zeros(self.size, np.intp)
        said: list[tuple[str, ...]] = [()]
        for note in self.notes:
            texts = note.sentences
            pairs = codes[note.rows] * len(texts) + note.codes
            distinct, places = np.unique(pairs, return_inverse=True)
            codes[note.rows] = len(said) + places
            earlier, own = np.divmod(distinct, len(texts))
            said += [*map(add, taken(said, earlier), zip(taken(texts, own), strict=True))]
        return Coded(codes + NULL, said[1:]).used()

    def characters(self, beside_each: int) -> int:
        """The length of all the sentences, with so many more characters for each."""
        total = 0
        for note in self.notes:
            lengths = np.fromiter(map(len, note.sentences), np.intp)
            total += int(lengths[note.codes].sum()) + beside_each * len(note)
        return total

    def problems(self, most: int | None = None) -> list[Problem]:
        """The first so many, by row."""
        problems = [
            Problem(note.remarks[code].message, note.remarks[code].kind, row, note.field)
            for note in self.notes
            for row, code in zip(note.rows[:most].tolist(), note.codes[:most].tolist(), strict=True)
        ]
        return sorted(problems, key=lambda problem: problem.row or 0)[:most]

    @cached_property
    def _by_row(self) -> dict[int, tuple[str, ...]]:
        rows = np.flatnonzero(self.rows)
        return dict(zip(rows.tolist(), self.coded()[rows], strict=True))
