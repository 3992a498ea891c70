"""Works out a file's decimal mark, and reads its numbers by it.

Most numbers can be read in one way only. For the rest, such as 1,234, the mark is that of the other
numbers in the column or, failing those, in the file or, failing those, in training.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitserve.errors import BadTable, quoted
from fitserve.schema.spellings import NO_VALUE, folded
from fitserve.tables import arrays
from fitserve.tables.arrays import Array, RawColumn
from fitserve.tables.numbers import EITHER_WAY, Mark, holds_numbers, readings

_COMMA_NUMBER = re.compile(r"\s*[+-]?[0-9]*,[0-9]+\s*")
_TOP, _SAMPLED = 20, 200


@dataclass(frozen=True)
class PlainNumbers:
    """A column whose numbers are only digits and one mark, so that they are all read at once.

    `texts` have a point for the `mark`. `numbers` are NaN for the cells that hold `words`.
    """

    mark: Mark
    texts: Array
    numbers: NDArray[np.float64]
    words: list[str]

    @classmethod
    def of(cls, cells: RawColumn) -> Self | None:
        """None unless it is such a column."""
        if not arrays.is_text(cells):
            return None
        texts, content = cells, arrays.content(cells)
        if b" " in content:
            texts = pc.ascii_trim(texts, " ")
        has_commas = b"," in content and any(map(_COMMA_NUMBER.fullmatch, sample_of(cells)))
        if has_commas:
            # A point beside them makes no plain number.
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
        numbers = arrays.numbers_in(texts)
        others = np.isnan(numbers)
        words = arrays.where(cells, others).drop_null().unique().to_pylist() if others.any() else []
        if any(readings(word.strip()) for word in words):
            return None
        if has_commas and words:
            texts = pc.if_else(others, cells, texts)
        return cls("," if has_commas else ".", texts, numbers, words)

    def with_mark(self) -> Array:
        """The numbers that have a mark."""
        texts = arrays.where(self.texts, ~np.isnan(self.numbers))
        return texts.filter(pc.match_substring(texts, "."))

    def shows_mark(self) -> bool:
        """Whether any number could not be read with the other mark."""
        top = (self.texts[row].as_py() for row in np.flatnonzero(~np.isnan(self.numbers[:_TOP])))
        if any("." in text and not EITHER_WAY.fullmatch(text) for text in top):
            return True
        return not arrays.matching(self.with_mark(), EITHER_WAY.pattern).all()


def sample_of(texts: Array) -> Iterator[str]:
    """Some of the texts, from the top and then from all over."""
    yield from filter(None, texts[:_SAMPLED].to_pylist())
    if len(texts) > _SAMPLED:
        spread = texts.take(np.arange(0, len(texts), 1 + len(texts) // _SAMPLED))
        yield from filter(None, spread.to_pylist())


class NumberReader:
    """Respells the numbers of one file, and learns its decimal marks as it goes.

    `whole_file` gives every column's name and cells, in as many pieces as it likes. It is called
    at most once, when a column does not settle its own mark. `trained` is the mark of the model's
    training file, and `assumed` holds, by column, a text that only this could settle.
    """

    def __init__(
        self,
        decimal: str | None,
        separator: str | None,
        whole_file: Callable[[], Iterable[tuple[str, RawColumn]]],
        trained: Mark | None = None,
    ) -> None:
        self._decimal, self._separator, self._whole_file = decimal, separator, whole_file
        self._marks: dict[str, set[str]] = {}
        self._trained, self._surveyed = trained, False
        self.assumed: dict[str, str] = {}

    @property
    def mark(self) -> Mark | None:
        """The decimal mark of all that was read, if that has one."""
        marks = {self._decimal} if self._decimal else set().union(*self._marks.values())
        return "," if marks == {","} else "." if marks == {"."} else None

    def agrees(self, name: str, bare: PlainNumbers) -> bool:
        """Whether `respell` would read each of these numbers with their own mark."""
        marks = {self._decimal} if self._decimal else self._marks.setdefault(name, set())
        if marks == {bare.mark} or b"." not in arrays.content(bare.texts):
            return True
        if not self._decimal and bare.shows_mark():
            marks.add(bare.mark)
        if marks == {bare.mark} or not len(bare.with_mark()):
            return True
        return not marks and self._marks_for(name) == {bare.mark}

    def respell(self, name: str, texts: Iterable[str]) -> dict[str, str | BadTable]:
        """The plain spelling of each text that is a number, or the reason why it has two."""
        found = {text: ways for text in texts if (ways := readings(text.strip()))}
        if self._decimal:
            return {t: ways[self._decimal] for t, ways in found.items() if self._decimal in ways}
        self._learn(name, found.values())
        plain: dict[str, str | BadTable] = {}
        marks: set[str] | None = None
        bare = any(text.strip().isdigit() for text in found)
        for text, ways in found.items():
            if len(ways) == 1 or ways["."] == ways[","]:
                plain[text] = ways.get(".") or ways[","]
                continue
            marks = self._marks_for(name) if marks is None else marks
            # A point is the usual mark, but not beside semicolons, nor in 1.200 beside a bare 950.
            usual = not marks and "." in text and self._separator != ";"
            usual = usual and not (bare and text.rstrip().endswith("0"))
            if not marks and self._trained:
                plain[text] = ways[self._trained]
                if not usual or self._trained == ",":
                    self.assumed.setdefault(name, text)
            elif len(marks) == 1 or usual:
                plain[text] = ways[next(iter(marks), ".")]
            else:
                plain[text] = BadTable(
                    f"{quoted(text)} could be {ways['.']} or {ways[',']}. "
                    "Give the decimal mark: --decimal . for the first, --decimal , for the second."
                )
        return plain

    def _learn(self, name: str, found: Iterable[dict[str, str]]) -> None:
        marks = self._marks.setdefault(name, set())
        marks.update(mark for ways in found if len(ways) == 1 for mark in ways)

    def _marks_for(self, name: str) -> set[str]:
        if not self._marks[name] and not self._surveyed:
            self._surveyed = True
            for other, cells in self._whole_file():
                self._survey(other, cells, is_numbers=other == name)
        return self._marks[name] or set().union(*self._marks.values())

    def _survey(self, name: str, cells: RawColumn, is_numbers: bool) -> None:
        if (bare := PlainNumbers.of(cells)) and (
            is_numbers or np.isnan(bare.numbers).all() or {*map(folded, bare.words)} <= NO_VALUE
        ):
            self._marks.setdefault(name, set()).update(bare.mark if bare.shows_mark() else ())
        elif isinstance(cells, list) or arrays.is_text(cells):
            texts = (cell for cell in arrays.values_of(cells) if isinstance(cell, str))
            counts = Counter(map(str.strip, texts))
            found = {text: ways for text in counts if (ways := readings(text))}
            if is_numbers or holds_numbers(counts, found):
                self._learn(name, found.values())
