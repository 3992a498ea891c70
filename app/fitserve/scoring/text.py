"""A text column's features: its terms' weighted counts, and the way back from terms to words."""

import heapq
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from ctypes import c_char, c_double
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fitserve.schema.columns import TextColumn
from fitserve.schema.words import IDEOGRAPHIC
from fitserve.scoring import kernels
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

# Chinese and Japanese are written without spaces, so each character stands for a word.
_WORD = re.compile(rf"[{IDEOGRAPHIC}]|[^\s{IDEOGRAPHIC}]{{1,60}}")
_TOKEN = re.compile(r"\w{1,60}|[^\w\s]{1,60}")
# The last entry stands for every later code point.
_IS_INK = np.array([not chr(code).isspace() for code in range(0x3002)])
_SPACES = re.compile(r"\s\s+")
_TOKEN_END = b"\xff"


class Text(Step):
    """One feature for each of the `terms`: its count in a text column, weighted.

    The text is cut as scikit-learn's `CountVectorizer` does with `analyzer` (`word`, `char` or
    `char_wb`), `lowercase`, `strip_accents` (`ascii` or `unicode`), `token_pattern` and
    `stop_words`. A count above 0 is made `binary` and `sublinear` (1 + its logarithm), multiplied
    by `idf`, divided by the text's `norm` and multiplied by `scale`, in that order. A part that is
    false or None is skipped.
    """

    exact: ClassVar[bool] = True
    smooth: ClassVar[bool] = False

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
        require(all(kernels.has_form(w, np.float64, len(self.terms)) for w in weights), self)
        require(sources[0] == NUMBER and 1 <= self.sizes[0] <= self.sizes[1], self)
        return Shape("terms", len(self.terms))

    def prepare(self, context: Context) -> "Vectorizer":
        columns, (source,) = context.schema.columns, self.sources
        require(source < len(columns) and isinstance(columns[source], TextColumn), self)
        return Vectorizer(self)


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

    def __init__(self, text: Text) -> None:
        self.sources = text.sources
        self._text = text
        analyzers = {"word": Words, "char": Characters, "char_wb": WordCharacters}
        self._analyzer = analyzers[text.analyzer](text)
        spellings = [*map(self._analyzer.spelling, text.terms)]
        bounds = np.cumsum([0, *map(len, spellings)])
        if bounds[-1] >= 2**31:
            raise ValueError("the vocabulary is too large")
        longest = min(text.sizes[1], max(map(len, spellings)))
        shortest = min(self._analyzer.shortest, longest + 1)
        self._sizes = longest - shortest + 1
        slot_bits = (2 * len(spellings)).bit_length()
        self._vocabulary = kernels.Struct(
            spellings=np.frombuffer(b"".join(spellings), dtype=np.uint8),
            bounds=bounds.astype(np.uint32),
            slots=np.full((2**slot_bits, 2), -1, dtype=np.int32),
            idf=text.idf,
            scale=text.scale,
            term_count=len(spellings),
            slot_bits=slot_bits,
            by_tokens=text.analyzer == "word",
            shortest=shortest,
            longest=longest,
            binary=text.binary,
            sublinear=text.sublinear,
            norm=(None, "l1", "l2").index(text.norm),
        )
        kernels.batch.index_terms(self._vocabulary)

    def one(self, *at: int) -> RowStep:
        (column,), plain, searched = at, self._plain, self._analyzer.searched
        vocabulary, sizes, most = self._vocabulary, self._sizes, len(self._text.terms)
        count_text, view = kernels.row.count_text, (c_char * 0).from_buffer

        def step(row: list[Any]) -> tuple[Integers, Floats]:
            text = searched(plain(row[column]))
            room = min(len(text) * sizes, most)
            terms, values = np.empty(room, np.int64), np.empty(room)
            count = count_text(vocabulary, text, len(text), view(terms.data), view(values.data))
            if count < 0:
                raise MemoryError
            return terms[:count], values[:count]

        return step

    def run(self, batch: Batch) -> Terms:
        return self.many(batch.columns[self.sources[0]])

    def explain(self, batch: Batch, baselines: Batch, credit: TermCredits) -> Credits:
        return [(self.sources[0], credit.total)]

    def many(self, texts: Sequence[str] | NDArray[Any]) -> Terms:
        searched = [self._analyzer.searched(self._plain(text)) for text in texts]
        sizes = np.fromiter(map(len, searched), np.int64, len(searched))
        room = np.minimum(sizes * self._sizes, len(self._text.terms)).sum()
        terms, values, counts = np.empty(room, np.int64), np.empty(room), np.empty_like(sizes)
        joined = b"".join(searched)
        if not kernels.batch.count_texts(
            self._vocabulary, joined, sizes, len(sizes), terms, values, counts
        ):
            raise MemoryError
        rows = np.arange(len(counts), dtype=np.int64).repeat(counts)
        return Terms(rows, terms[: len(rows)], values[: len(rows)])

    def credit_words(self, text: str, terms: Integers, credits: Floats) -> dict[str, float]:
        """Spread each term's credit over its occurrences, their characters and so the words.

        Places are counted in ink, the characters that are not spaces, because that count is the
        same in the text as it was searched and in its words laid end to end.
        """
        searched, places = self._places(self._plain(text))
        found, starts, ends = places.T
        codes = np.frombuffer(searched.encode("utf-32-le", "surrogatepass"), dtype="<u4")
        ink = np.append(0, _IS_INK.take(codes, mode="clip").cumsum())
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

    def _places(self, plain: str) -> tuple[str, Integers]:
        searched = self._analyzer.searched(plain)
        find = partial(kernels.batch.find_terms, self._vocabulary, searched, len(searched))
        spans = np.empty((find(None), 3), dtype=np.int64)
        find(spans.ctypes.data)
        return self._analyzer.places(plain, spans)

    def _plain(self, text: str) -> str:
        if self._text.lowercase:
            text = text.lower()
        if self._text.strip_accents is None or text.isascii():
            return text
        text = unicodedata.normalize("NFKD", text)
        if self._text.strip_accents == "ascii":
            return text.encode("ascii", "ignore").decode()
        return "".join([char for char in text if not unicodedata.combining(char)])


def strongest_words(credits: Sequence[dict[str, float]]) -> list[tuple[str, float]]:
    """The words with the most credit from a column's vectorizers, without rounding's leftovers."""
    totals: dict[str, float] = defaultdict(float)
    for words in credits:
        for word, credit in words.items():
            totals[word] += credit
    strongest = heapq.nlargest(MAX_WORDS, totals.items(), key=lambda pair: abs(pair[1]))
    return [pair for pair in strongest if abs(pair[1]) > 1e-9 * abs(strongest[0][1])]


class Characters:
    """Prepares texts and terms so that `kernels/terms.c` finds what scikit-learn's analyzer would.

    A text comes in lower case and without accents, if the model asks so. A term is a run of
    `shortest` or more units, which here are characters, across words.
    """

    def __init__(self, text: Text) -> None:
        self.shortest = text.sizes[0]

    def spelling(self, term: str) -> bytes:
        """The term as the kernel compares it. It is empty if the analyzer never makes it."""
        return _utf8(term)

    def searched(self, text: str) -> bytes:
        """The text as the kernel searches it."""
        return _utf8(self._spaced(text))

    def places(self, text: str, spans: Integers) -> tuple[str, Integers]:
        """Turns spans of (term, start, end) from units to characters of the text returned."""
        return self._spaced(text), spans

    def _spaced(self, text: str) -> str:
        return _SPACES.sub(" ", text)


class WordCharacters(Characters):
    """Runs of characters inside each word, which has a space on either side.

    A word that is shorter than the shortest run counts once, whole.
    """

    def __init__(self, text: Text) -> None:
        self._shortest_run = text.sizes[0]
        self.shortest = min(self._shortest_run, len(" a "))

    def spelling(self, term: str) -> bytes:
        is_word = len(term) > 2 and term[0] == term[-1] == " "
        can_make = (is_word or len(term) >= self._shortest_run) and "  " not in term
        return _utf8(term) if can_make else b""

    def _spaced(self, text: str) -> str:
        words = text.split()
        return f" {'  '.join(words)} " if words else ""


class Words(Characters):
    """The units are tokens."""

    def __init__(self, text: Text) -> None:
        super().__init__(text)
        try:
            self._pattern = re.compile(text.token_pattern or "")
        except re.error as error:
            raise ValueError(f"the token pattern is malformed: {error}") from error
        if self._pattern.groups > 1:
            raise ValueError("the token pattern has several groups")
        self._stop_words = frozenset(text.stop_words)

    def spelling(self, term: str) -> bytes:
        return _utf8(term + " ")

    def searched(self, text: str) -> bytes:
        tokens = [_utf8(t) for t in self._pattern.findall(text) if t not in self._stop_words]
        return _TOKEN_END.join([*tokens, b""])

    def places(self, text: str, spans: Integers) -> tuple[str, Integers]:
        group = self._pattern.groups
        matches = self._pattern.finditer(text)
        tokens = [m.span(group) for m in matches if (m[group] or "") not in self._stop_words]
        found = [(term, *token) for term, start, end in spans for token in tokens[start:end]]
        return text, np.array(found, dtype=np.intp).reshape(-1, 3)


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


class TermWeights:
    """Multiplies terms by (outputs, terms), with the same bits for a row alone or in a batch."""

    def __init__(self, weights: Floats) -> None:
        self.by_term = np.ascontiguousarray(weights.T, dtype=np.float64)
        self._weights = kernels.Struct(by_term=self.by_term, outputs=len(weights))
        self._new_sums = c_double * len(weights)

    def one(self, terms: Integers, values: Floats) -> list[float]:
        """The outputs for one row's terms."""
        sums = self._new_sums()
        kernels.row.dot_terms(
            self._weights, None, terms.tobytes(), values.tobytes(), len(terms), sums
        )
        return sums[:]

    def many(self, found: Terms, rows: int) -> Floats:
        """The outputs as (rows, outputs)."""
        sums = np.zeros((rows, self.by_term.shape[1]))
        kernels.batch.dot_terms(
            self._weights, found.rows.ctypes.data, found.terms, found.values, len(found.terms), sums
        )
        return sums
