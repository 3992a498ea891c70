"""Prepares texts and terms so that `kernels/terms.c` finds what scikit-learn's analyzers would.

Each analyzer takes texts that are already in lower case and without accents, if the model asks so.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fitserve.scoring.steps import Integers

if TYPE_CHECKING:
    from fitserve.scoring.text import Text

_SPACES = re.compile(r"\s\s+")
_TOKEN_END = b"\xff"


class Analyzer(Protocol):
    """A term is a run of `shortest` or more units, which are tokens or else characters."""

    shortest: int

    def spelling(self, term: str) -> bytes:
        """The term as the kernel compares it. It is empty if the analyzer never makes it."""

    def searched(self, text: str) -> bytes:
        """The text as the kernel searches it."""

    def places(self, text: str, spans: Integers) -> tuple[str, Integers]:
        """Turns spans of (term, start, end) from units to characters of the text returned."""


class Words:
    """Tokens, and runs of them."""

    def __init__(self, text: "Text") -> None:
        self.shortest = text.sizes[0]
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


class Characters:
    """Runs of characters, across words."""

    def __init__(self, text: "Text") -> None:
        self.shortest = text.sizes[0]

    def spelling(self, term: str) -> bytes:
        return _utf8(term)

    def searched(self, text: str) -> bytes:
        return _utf8(self._spaced(text))

    def places(self, text: str, spans: Integers) -> tuple[str, Integers]:
        return self._spaced(text), spans

    def _spaced(self, text: str) -> str:
        return _SPACES.sub(" ", text)


class WordCharacters(Characters):
    """Runs of characters inside each word, which has a space on either side.

    A word that is shorter than the shortest run counts once, whole.
    """

    def __init__(self, text: "Text") -> None:
        self._shortest_run = text.sizes[0]
        self.shortest = min(self._shortest_run, len(" a "))

    def spelling(self, term: str) -> bytes:
        is_word = len(term) > 2 and term[0] == term[-1] == " "
        can_make = (is_word or len(term) >= self._shortest_run) and "  " not in term
        return _utf8(term) if can_make else b""

    def _spaced(self, text: str) -> str:
        words = text.split()
        return f" {'  '.join(words)} " if words else ""


ANALYZERS: dict[str, Callable[["Text"], Analyzer]] = {
    "word": Words,
    "char": Characters,
    "char_wb": WordCharacters,
}


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
