"""Numbers as people write them, such as 1.234,5 or $1,200 or 12%, and their plain spelling.

Most can be read in one way only. For the rest, such as 1,234, the decimal mark is that of the other
numbers in the column or, failing those, in the file or, failing those, in training.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal

from fitserve.errors import BadTable, quoted
from fitserve.schema.spellings import CURRENCY, NO_VALUE, NUMBER, PERCENT, measurement

Mark = Literal[".", ","]

_DRESSED = re.compile(
    rf"([+-]?)(?:{CURRENCY} ?)?([+-]?)([0-9.,][0-9.,' ]*?)([eE][+-]?[0-9]+)? ?(%|{CURRENCY})?"
)
QUALIFIED = re.compile(
    rf"[<>≤≥~≈=±]{{0,2}} ?[+-]?{CURRENCY}?[0-9.,]{{1,20}}"
    r"(?:[%+*]| ?[a-z°µ]{2,8}| [a-zA-Z°]{1,8})?|"
    rf"{CURRENCY} ?[0-9.,]{{1,20}}[kKmMB]"
)
_SIGN = re.compile(f"{CURRENCY}|{PERCENT}")
_MANY = 20
_DEBIT = re.compile(rf"(?:{CURRENCY} *)?\(([^()]+)\)|(.*[0-9])-")
_NIL = re.compile(rf"{CURRENCY} *-|- *{CURRENCY}")
"""How a spreadsheet's accounting format shows 0."""
_DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}([{other}' ])(?:[0-9]{{3}}\1)*[0-9]{{3}}{lakhs})"
        rf"(?:[{mark}][0-9]+)?"
    )
    for mark, other, lakhs in [(".", ",", "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"), (",", ".", "")]
}
_EITHER_WAY = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_DECIMAL_POINT = re.compile(r"\|-?[0-9]*\.(?:[0-9]{1,2}|[0-9]{4,})\|")
_UNGROUPED = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
# Normalising would turn these into digits, and 5² into 52.
_NOT_DIGITS = re.compile("[²³¹⁰-₉①-⓿]")
_TYPESET = str.maketrans("−’", "-'")


def readings(text: str) -> dict[str, str]:
    """The plain spelling of a stripped text under each decimal mark that makes it a number."""
    if NUMBER.fullmatch(text) and not _EITHER_WAY.fullmatch(text):
        return {".": text} if "." in text else {".": text, ",": text}
    if len(text) > 40 or (not text.isascii() and _NOT_DIGITS.search(text)):
        return {}
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPESET)
    if _NIL.fullmatch(text):
        return {".": "0", ",": "0"}
    if debit := _DEBIT.fullmatch(text):
        text = f"-{debit[1] or debit[2]}"
    match = _DRESSED.fullmatch(text)
    if not match or (match[1] and match[2]) or (match[4] and match[5]):
        return {}
    found = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(match[3]):
            digits = match[3].translate(_UNGROUPED[mark])
            plain = match[1] + match[2] + digits + (match[4] or "")
            found[mark] = f"{Decimal(plain).scaleb(-2):f}" if match[5] == "%" else plain
    return found


def mostly_numbers(counts: Mapping[str, int], numbers: Collection[str]) -> bool:
    """Whether a column, given as the count of each text, is meant to hold numbers.

    It is when its other words are rare, or when it has many different numbers, bare or qualified
    as in <5 and 3 kg, and the rest are notes rather than codes.
    """
    words = [text for text in counts if text not in numbers and text.casefold() not in NO_VALUE]
    rows, strays = sum(counts[text] for text in numbers), sum(counts[text] for text in words)
    if not words or strays <= max(rows / 19, 1 if rows >= 4 else 0):
        return rows > 0
    others = [w for w in words if len(w) > 40 or not (QUALIFIED.fullmatch(w) or readings(w))]
    if len(numbers) + len(words) - len(others) <= _MANY or not (rows or _are_measured(words)):
        return False
    if len(others) <= 3:
        return True
    are_most = sum(counts[text] for text in others) < (rows + strays) / 2
    codes = sum(bool(re.match(r"[A-Z].*[0-9]|[0-9]+[A-Z/-]", text)) for text in others)
    return are_most and codes < len(others) / 2


def _are_measured(texts: Collection[str]) -> bool:
    """Whether any is a number, or all are in a unit or two: not 1st to 4th, nor day and days."""
    units = {found[1] if (found := measurement(text)) else "" for text in texts}
    in_units = len(units) <= 2 and all(unit and f"{unit}s" not in units for unit in units)
    return in_units or any(map(readings, texts))


def sign_of(text: str) -> str:
    """The currency or percent sign of a number, or nothing."""
    found = _SIGN.search(text if text.isascii() else unicodedata.normalize("NFKC", text))
    return found[0] if found else ""


def signs_of(numbers: Iterable[str]) -> dict[str, str]:
    """Each sign that a column's numbers have, with the first that has it. Two are two units.

    A bare number beside prices is one of them, but beside 12% it may be 12 or 0.12.
    """
    signs: dict[str, str] = {}
    for text in numbers:
        if (sign := sign_of(text)) or text.strip(" 0.,"):
            signs.setdefault(sign, text)
    if PERCENT not in signs:
        signs.pop("", None)
    return signs


def unlike_units(texts: Collection[str]) -> tuple[str, str] | None:
    """A number that is in another unit than the first, and a sentence on it."""
    units = {found[1]: text for text in texts if (found := measurement(text))}
    signs = signs_of(filter(readings, texts))
    match [*(signs if len(signs) > 1 else units).values()]:
        case [first, other, *_]:
            return other, f"{quoted(other)} is not in the unit of {quoted(first)}."
    return None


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
        whole_file: Callable[[], Iterable[tuple[str, Sequence[Any]]]],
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

    def are_plain(self, name: str, texts: Iterable[str]) -> bool:
        """A quick test of a whole column, true only if none of its texts needs respelling."""
        joined = "|".join(texts)
        if not joined.isascii() or joined.encode().translate(None, b"0123456789.eE+-|"):
            return False
        if "." not in joined or self._decimal:
            return "." not in joined or self._decimal == "."
        if _DECIMAL_POINT.search(f"|{joined}|"):
            self._marks.setdefault(name, set()).add(".")
        return self._marks.get(name) == {"."}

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
                counts = Counter(cell.strip() for cell in cells if isinstance(cell, str))
                found = {text: ways for text in counts if (ways := readings(text))}
                if other == name or mostly_numbers(counts, found):
                    self._learn(other, found.values())
        return self._marks[name] or set().union(*self._marks.values())
