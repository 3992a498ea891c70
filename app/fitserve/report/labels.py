"""Users' names as labels. Each is whole or, where there is no room, cannot be taken for another."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from string import ascii_uppercase

from fitserve.report.canvas import Key
from fitserve.report.wording import named
from fitserve.store.manifest import Label

_LONGEST = 100
_POINTS_A_LETTER = 5.2


def distinct(names: Iterable[Label], longest: int = _LONGEST) -> list[str]:
    """The names for running text and tables. Any that come out alike are numbered."""
    labels = [named(name, longest) for name in names]
    counts = Counter(labels)
    return [f"{label} ({n})" if counts[label] > 1 else label for n, label in enumerate(labels, 1)]


def fits(text: str, inches: float) -> bool:
    """Whether a plot has room for it. The browser picks the font, so this errs on the wide side."""
    return sum(map(_letters, text)) * _POINTS_A_LETTER <= 72 * inches


def _letters(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%":
        return 1.7
    return 1.25 if character.isupper() or character.isdigit() else 1


class Lettering:
    """Puts letters on a plot for names that do not fit. Its `keys` spell them out below it."""

    def __init__(self) -> None:
        self.keys: list[Key] = []

    def fit(self, names: Sequence[str], inches: float) -> list[str]:
        """The names, if each fits in so many inches, and otherwise a letter for each."""
        if all(fits(name, inches) for name in names):
            return list(names)
        letters = list(ascii_uppercase[len(self.keys) :][: len(names)])
        self.keys += [Key(name, glyph=sign) for sign, name in zip(letters, names, strict=True)]
        return letters
