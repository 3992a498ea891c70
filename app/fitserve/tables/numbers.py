"""Numbers as people write them, such as 1.234,5 or $1,200 or 12%, and their plain spelling."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Literal

from fitserve.errors import quoted
from fitserve.schema.spellings import CURRENCY, NO_VALUE, NUMBER, PERCENT, measurement

Mark = Literal[".", ","]

_FORMATTED = re.compile(
    rf"([+-]?)(?:{CURRENCY} ?)?([+-]?)([0-9.,][0-9.,' ]*(?<! ))([eE][+-]?[0-9]+)? ?(%|{CURRENCY})?"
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
EITHER_WAY = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_UNGROUPED = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
# Normalising would turn these into digits, and 5² into 52.
_NOT_DIGITS = re.compile("[²³¹⁰-₉①-⓿]")
_TYPESET = str.maketrans("−’", "-'")


def readings(text: str) -> dict[str, str]:
    """The plain spelling of a stripped text under each decimal mark that makes it a number."""
    if NUMBER.fullmatch(text) and not EITHER_WAY.fullmatch(text):
        return {".": text} if "." in text else {".": text, ",": text}
    if len(text) > 40 or (not text.isascii() and _NOT_DIGITS.search(text)):
        return {}
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPESET)
    if "-" in text and _NIL.fullmatch(text):
        return {".": "0", ",": "0"}
    if text.endswith((")", "-")) and (debit := _DEBIT.fullmatch(text)):
        text = f"-{debit[1] or debit[2]}"
    match = _FORMATTED.fullmatch(text)
    if not match or (match[1] and match[2]) or (match[4] and match[5]):
        return {}
    found = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(match[3]):
            digits = match[3].translate(_UNGROUPED[mark])
            plain = match[1] + match[2] + digits + (match[4] or "")
            found[mark] = f"{Decimal(plain).scaleb(-2):f}" if match[5] == "%" else plain
    return found


def mostly_numbers(others: Mapping[str, int], numbers: int, rows: int) -> bool:
    """Whether a column is meant to hold numbers. It has so many different ones, in so many rows.

    It is when its `others` are rare, or when it has many different numbers, bare or qualified as
    in <5 and 3 kg, and the rest are notes rather than codes.
    """
    words = [text for text in others if text.casefold() not in NO_VALUE]
    strays = sum(others[text] for text in words)
    if not words or strays <= max(rows / 19, 1 if rows >= 4 else 0):
        return rows > 0
    notes = [w for w in words if len(w) > 40 or not (QUALIFIED.fullmatch(w) or readings(w))]
    if numbers + len(words) - len(notes) <= _MANY or not (rows or _are_measured(words)):
        return False
    if len(notes) <= 3:
        return True
    are_most = sum(others[text] for text in notes) < (rows + strays) / 2
    codes = sum(bool(re.match(r"[A-Z].*[0-9]|[0-9]+[A-Z/-]", text)) for text in notes)
    return are_most and codes < len(notes) / 2


def holds_numbers(counts: Mapping[str, int], numbers: Collection[str]) -> bool:
    """`mostly_numbers` for a column that is given as the count of each text, `numbers` too."""
    others = {text: rows for text, rows in counts.items() if text not in numbers}
    return mostly_numbers(others, len(numbers), sum(counts[text] for text in numbers))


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
