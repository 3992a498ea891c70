"""A text column's features: its terms' weighted counts, and the way back from terms to words."""

import heapq
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from struct import pack
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fitserve.schema.scripts import IDEOGRAPHIC
from fitserve.scoring.analyzers import analyzer_of
from fitserve.scoring.ngrams import code_points
from fitserve.scoring.steps import (
    NUMBER,
    Array,
    Batch,
    Context,
    Credits,
    Floats,
    Integers,
    RowStep,
    Shape,
    Step,
    require,
)

MAX_WORDS = 20

_ENDS = pack("ii", -1, 2**31 - 1)
_SUBLINEAR = np.append(0, np.log(np.arange(1, 4096)) + 1)
# Chinese and Japanese are written without spaces, so each character stands for a word.
_WORD = re.compile(rf"[{IDEOGRAPHIC}]|[^\s{IDEOGRAPHIC}]{{1,60}}")
_TOKEN = re.compile(r"\w{1,60}|[^\w\s]{1,60}")
# The last entry stands for every later code point.
_IS_INK = np.array([not chr(code).isspace() for code in range(0x3002)])


class Text(Step):
    """One feature for each term of a vocabulary: its count in a text column, weighted.

    The count is made `binary` or `sublinear`, multiplied by `idf`, divided by the text's `norm`
    and multiplied by `scale`, in that order.
    """

    exact: ClassVar[bool] = True

    kind: Literal["text"] = "text"
    sources: tuple[int]
    analyzer: Literal["word", "char", "char_wb"]
    sizes: tuple[int, int] = Field(description="The shortest and the longest n-gram.")
    lowercase: bool
    strip_accents: Literal["ascii", "unicode"] | None
    token_pattern: str | None
    stop_words: tuple[str, ...]
    terms: tuple[str, ...] = Field(min_length=1)
    binary: bool
    sublinear: bool = False
    idf: Array | None = None
    norm: Literal["l1", "l2"] | None = None
    scale: Array | None = None

    def shape(self, sources: Sequence[Shape]) -> Shape:
        weights = [array for array in (self.idf, self.scale) if array is not None]
        require(sources[0] == NUMBER and all(w.shape == (len(self.terms),) for w in weights), self)
        return Shape("terms", len(self.terms))

    def prepare(self, context: Context) -> "Vectorizer":
        return Vectorizer(self, context.word_cache)


TextStep = Text


@dataclass(frozen=True, slots=True)
class Terms:
    """A sparse matrix of rows by terms, ordered by row and then by term."""

    rows: Integers
    terms: Integers
    values: Floats


@dataclass(frozen=True, slots=True)
class TermCredits:
    """What a text adds to each row's score, and what each entry of its `Terms` adds."""

    total: Floats
    found: Floats

    def __add__(self, other: "TermCredits") -> "TermCredits":
        return TermCredits(self.total + other.total, self.found + other.found)


class Vectorizer:
    """Runs a `Text`. Its cost goes by the length of the text, and not by the row."""

    cells, work = 0, 0.0

    def __init__(self, text: Text, cache_bytes: int) -> None:
        self.sources = text.sources
        self._text = text
        self._analyzer = analyzer_of(text, cache_bytes)

    def one(self, *at: int) -> RowStep:
        (column,), terms_of = at, self._terms_of
        return lambda row: terms_of(row[column])

    def run(self, batch: Batch) -> Terms:
        return self.many(batch.columns[self.sources[0]])

    def explain(self, batch: Batch, baselines: Batch, credit: TermCredits) -> Credits:
        return [(self.sources[0], credit.total)]

    def _terms_of(self, text: str) -> tuple[Integers, Floats]:
        """The terms that a text holds, and their values."""
        found = np.frombuffer(self._analyzer.one(self._plain(text)) + _ENDS, np.int32).copy()
        terms, counts = _counted(found)
        values = self._weighted(terms, counts, few=len(found) < len(_SUBLINEAR))
        if self._text.norm and len(values):
            values /= math.sqrt(values.dot(values)) if self._text.norm == "l2" else values.sum()
        if self._text.scale is not None:
            values *= self._text.scale.take(terms)
        return terms, values

    def many(self, texts: Sequence[str] | NDArray[Any]) -> Terms:
        rows, terms = self._analyzer.many([*map(self._plain, texts)])
        bits = len(self._text.terms).bit_length()
        # Sorting is the main cost, and it is twice as fast on 32 bits.
        beyond = len(texts) << bits
        keys = np.full(len(rows) + 2, -1, np.int32 if beyond < 2**31 else np.int64)
        keys[1] = beyond
        keys[2:] = rows.astype(keys.dtype, copy=False) << bits | terms
        keys, counts = _counted(keys)
        rows, terms = keys >> bits, keys & (1 << bits) - 1
        values = self._weighted(terms, counts)
        if self._text.norm == "l2":
            values /= np.sqrt(np.bincount(rows, values * values)).take(rows)
        elif self._text.norm == "l1":
            values /= np.bincount(rows, values).take(rows)
        if self._text.scale is not None:
            values *= self._text.scale.take(terms)
        return Terms(rows, terms, values)

    def credit_words(self, text: str, terms: Integers, credits: Floats) -> dict[str, float]:
        """Spread each term's credit over its occurrences, their characters and so the words.

        Places are counted in ink, the characters that are not spaces, because that count is the
        same in the text as it was searched and in its words laid end to end.
        """
        searched, found, starts, ends = self._analyzer.spans(self._plain(text))
        ink = np.append(0, _IS_INK.take(code_points(searched), mode="clip").cumsum())
        starts, ends, size = ink[starts], ink[ends], ink[-1] + 1
        at = terms.searchsorted(found)
        each = credits[at] / np.bincount(at)[at] / np.maximum(ends - starts, 1)
        by_character = (np.bincount(starts, each, size) - np.bincount(ends, each, size)).cumsum()
        words = (_TOKEN if self._text.analyzer == "word" else _WORD).findall(text)
        plain = words if text.isascii() else ["".join(self._plain(w).split()) for w in words]
        edges = np.cumsum([0, *map(len, plain)])
        by_word = np.diff(np.append(0, by_character.cumsum()).take(edges, mode="clip"))
        totals: dict[str, float] = defaultdict(float)
        for word, credit in zip(words, by_word.tolist(), strict=True):
            totals[word] += credit
        return totals

    def _plain(self, text: str) -> str:
        if self._text.lowercase:
            text = text.lower()
        if self._text.strip_accents is None or text.isascii():
            return text
        text = unicodedata.normalize("NFKD", text)
        if self._text.strip_accents == "ascii":
            return text.encode("ascii", "ignore").decode()
        return "".join([char for char in text if not unicodedata.combining(char)])

    def _weighted(self, terms: Integers, counts: Integers, few: bool = False) -> Floats:
        if self._text.binary:
            values = np.ones(len(counts))
        elif self._text.sublinear and few:
            values = _SUBLINEAR.take(counts)
        elif self._text.sublinear:
            values = np.log(counts)
            values += 1.0
        else:
            values = counts.astype(np.float64)
        if self._text.idf is not None:
            values *= self._text.idf.take(terms)
        return values


def strongest_words(credits: Sequence[dict[str, float]]) -> list[tuple[str, float]]:
    """The words with the most credit from a column's vectorizers, without rounding's leftovers."""
    totals: dict[str, float] = defaultdict(float)
    for words in credits:
        for word, credit in words.items():
            totals[word] += credit
    strongest = heapq.nlargest(MAX_WORDS, totals.items(), key=lambda pair: abs(pair[1]))
    return [pair for pair in strongest if abs(pair[1]) > 1e-9 * abs(strongest[0][1])]


def _counted(keys: NDArray[Any]) -> tuple[Integers, Integers]:
    """The distinct keys in order, with their counts.

    `keys` holds two extra, one below all and one above all, and is sorted in place.
    """
    keys.sort()
    lasts = (keys[1:] != keys[:-1]).nonzero()[0]
    own = lasts[1:]
    return keys.take(own).astype(np.intp), own - lasts[:-1]
