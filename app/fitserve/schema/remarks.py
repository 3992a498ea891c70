"""A batch's warnings and refusals, which stay arrays of codes until someone writes them out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import Problem
from fitserve.schema.cells import NULL, Coded
from fitserve.schema.columns import Remark


def warning(field: str | None, remark: Remark) -> str:
    """A remark as a result gives it: the field, a colon and a sentence."""
    return f"{field}: {remark.message}" if field else remark.message


@dataclass(frozen=True, slots=True)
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
        kept = [*map(holds, self.remarks)]
        if all(kept):
            return self
        return self[np.array(kept)[self.codes]] if any(kept) else NO_NOTE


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
            texts = [warning(note.field, remark) for remark in note.remarks]
            pairs = codes[note.rows] * len(texts) + note.codes
            distinct, places = np.unique(pairs, return_inverse=True)
            codes[note.rows] = len(said) + places
            both = map(divmod, distinct.tolist(), repeat(len(texts)))
            said += [(*said[earlier], texts[own]) for earlier, own in both]
        return Coded(codes + NULL, said[1:]).used()

    def characters(self, beside_each: int) -> int:
        """The length of all the sentences, with so many more characters for each."""
        total = 0
        for note in self.notes:
            lengths = np.array([len(warning(note.field, remark)) for remark in note.remarks])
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
