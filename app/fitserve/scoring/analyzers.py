"""Cuts texts into a vocabulary's terms, as scikit-learn's three analyzers do.

Each analyzer takes texts that are already in lower case and without accents, if the model asks so.
"""

import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from operator import itemgetter
from struct import pack
from typing import TYPE_CHECKING

import numpy as np

from fitserve.scoring.ngrams import BREAK, Trie, code_points
from fitserve.scoring.steps import Integers

if TYPE_CHECKING:
    from fitserve.scoring.text import Text

# Past this many characters, the fixed cost of searching arrays is repaid.
_LONG_TEXT = 600
_LONGEST_CACHED_WORD = 40
_CACHE_ENTRY_BYTES = 200
_SPACES = re.compile(r"\s\s+")


class Analyzer:
    """What the analyzers share. Terms are given by their places in the vocabulary."""

    def __init__(self, text: "Text") -> None:
        self._text = text
        self._sizes = range(text.sizes[0], text.sizes[1] + 1)
        self._find = dict(zip(text.terms, range(len(text.terms)), strict=True)).get

    def one(self, text: str) -> bytes:
        """Each occurrence of a term in the text, as 32-bit integers."""
        raise NotImplementedError

    def many(self, texts: Sequence[str]) -> tuple[Integers, Integers]:
        """The row and the term of each occurrence."""
        found = [*map(self.one, texts)]
        rows = np.arange(len(texts)).repeat([len(terms) // 4 for terms in found])
        return rows, np.frombuffer(b"".join(found), dtype=np.int32)

    def spans(self, text: str) -> tuple[str, Integers, Integers, Integers]:
        """The text with its spaces as they were searched, and each term, start and end in it."""
        raise NotImplementedError

    def _known(self, grams: Iterable[str]) -> bytes:
        terms = [term for term in map(self._find, grams) if term is not None]
        return pack(f"{len(terms)}i", *terms)


class Words(Analyzer):
    """Tokens, and runs of them."""

    def __init__(self, text: "Text") -> None:
        super().__init__(text)
        self._pattern = re.compile(text.token_pattern or "")
        self._stop_words = frozenset(text.stop_words)

    def one(self, text: str) -> bytes:
        tokens = self._pattern.findall(text)
        if self._stop_words:
            tokens = [token for token in tokens if token not in self._stop_words]
        return b"".join([self._known(_runs(tokens, size)) for size in self._sizes])

    def spans(self, text: str) -> tuple[str, Integers, Integers, Integers]:
        group = self._pattern.groups
        matches = [m for m in self._pattern.finditer(text) if m[group] not in self._stop_words]
        tokens = [match[group] or "" for match in matches]
        found = [
            (term, *match.span(group))
            for size in self._sizes
            for first, term in enumerate(map(self._find, _runs(tokens, size)))
            if term is not None
            for match in matches[first : first + size]
        ]
        terms, starts, ends = np.array(found, dtype=np.intp).reshape(-1, 3).T
        return text, terms, starts, ends


class Characters(Analyzer):
    """Runs of characters, across words."""

    def one(self, text: str) -> bytes:
        if len(text) > _LONG_TEXT:
            return self.many([text])[1].tobytes()
        return self._short(text)

    def many(self, texts: Sequence[str]) -> tuple[Integers, Integers]:
        if sum(map(len, texts)) <= _LONG_TEXT:
            return super().many(texts)
        spaced = [*map(self._spaced, texts)]
        sizes = np.array([len(text) + 1 for text in spaced])
        codes = code_points("\0".join([*spaced, ""])).copy()
        codes[sizes.cumsum() - 1] = BREAK
        _, terms, starts = zip(*self._trie.search(codes), strict=True)
        rows = np.arange(len(texts), dtype=np.int32).repeat(sizes)
        return rows.take(np.concatenate(starts)), np.concatenate(terms)

    def spans(self, text: str) -> tuple[str, Integers, Integers, Integers]:
        text = self._spaced(text)
        found = self._trie.search(np.append(code_points(text), np.uint32(BREAK)))
        terms, starts, ends = np.hstack([(terms, at, at + size) for size, terms, at in found])
        return text, terms, starts, ends

    @cached_property
    def _trie(self) -> Trie:
        # A vocabulary that was given, not learnt, can hold terms that the analyzer never makes.
        return Trie([term if self._can_make(term) else "" for term in self._text.terms])

    def _can_make(self, term: str) -> bool:
        return len(term) in self._sizes

    def _spaced(self, text: str) -> str:
        return _SPACES.sub(" ", text)

    def _short(self, text: str) -> bytes:
        return self._grams(self._spaced(text))

    def _grams(self, text: str) -> bytes:
        end = len(text) + 1
        return self._known([text[at : at + n] for n in self._sizes for at in range(end - n)])


class WordCharacters(Characters):
    """Runs of characters inside each word, which has a space on either side."""

    def __init__(self, text: "Text", cache_bytes: int) -> None:
        super().__init__(text)
        self._cutters = [self._cutter(letters + 2) for letters in range(_LONGEST_CACHED_WORD + 1)]
        # In a reference cycle, a dropped model's vocabulary would wait for a full collection.
        terms_of = partial(WordCharacters._word, weakref.proxy(self))
        self._of_word = _WordCache(terms_of, cache_bytes).__getitem__

    def _can_make(self, term: str) -> bool:
        short_word = 2 < len(term) < self._sizes.start and term[0] == term[-1] == " "
        return (len(term) in self._sizes or short_word) and "  " not in term

    def _spaced(self, text: str) -> str:
        words = text.split()
        return f" {'  '.join(words)} " if words else ""

    def _short(self, text: str) -> bytes:
        return b"".join(map(self._of_word, text.split()))

    def _word(self, word: str) -> bytes:
        if len(word) > _LONGEST_CACHED_WORD:
            return self._grams(f" {word} ")
        return self._known(self._cutters[len(word)](f" {word} "))

    def _cutter(self, length: int) -> Callable[[str], Iterable[str]]:
        """Cuts all n-grams from a padded word in one call. A very short one counts once, whole."""
        cuts = [slice(at, at + n) for n in self._sizes for at in range(length - n + 1)]
        return itemgetter(*cuts) if len(cuts) > 1 else lambda word: (word,)


class _WordCache(dict[str, bytes]):
    """The terms of recent words. It is emptied when full, which a hit never has to pay for."""

    def __init__(self, compute: Callable[[str], bytes], capacity: int) -> None:
        self._compute, self._capacity, self._used = compute, capacity, 0

    def __missing__(self, word: str) -> bytes:
        terms = self._compute(word)
        size = _CACHE_ENTRY_BYTES + 4 * len(word) + len(terms)
        if size <= self._capacity and len(word) <= _LONGEST_CACHED_WORD:
            if self._used + size > self._capacity:
                self._used = 0
                self.clear()
            self._used += size
            self[word] = terms
        return terms


def analyzer_of(text: "Text", cache_bytes: int) -> Analyzer:
    if text.analyzer == "char_wb":
        return WordCharacters(text, cache_bytes)
    return Words(text) if text.analyzer == "word" else Characters(text)


def _runs(tokens: list[str], size: int) -> Iterable[str]:
    if size == 1:
        return tokens
    return map(" ".join, zip(*(tokens[skip:] for skip in range(size)), strict=False))
