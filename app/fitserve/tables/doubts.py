"""Columns that can be read in two ways: which is the likelier, and a note that offers the other."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import islice

from fitserve.checks import Finding
from fitserve.errors import quoted
from fitserve.schema.columns import CategoryColumn, Column, ColumnType, NumberColumn, TextColumn
from fitserve.schema.columns.category import MOST_CLOSED
from fitserve.schema.spellings import NUMBER, folded, is_serial
from fitserve.tables.numbers import QUALIFIED
from fitserve.tables.table import Table

_DATE_NAME = re.compile(r"(?i:date|datum|fecha|(?:\b|_)(?:day|dob|dt|at|on|when|time)$)")
_DIGITS = re.compile("[0-9][0-9., ]*")
_PARTED = re.compile("[0-9][.,'/: ][0-9]")
_FEW_SHAPES = 12
"""Enough for a date with its month's name."""
_SHORT = 32
_MANY = 20
# 1990 to 2040, as a spreadsheet counts days.
_RECENT_SERIALS = (32874, 51136)
_POSTAL_NAME = re.compile(
    r"(?i:(?:\b|_)(?:zip5?|zcta5?|postal|postale|plz|cep|fips|postleitzahl|postnummer|postnr)"
    r"|(?:zip|post|postal|pin)[\W_]?(?:code|cd)|郵便番号|邮编|우편번호)$|[a-z]Zip$"
)
_CODE_NAME = re.compile(r"(?i:(?:\b|_)(?:code|sku))$|[a-z]Code$")
_UNSIGNED = re.compile(r"[0-9]+(?:\.[0-9]+|[eE][0-9]+)?")
# Programs write an exponent after one digit, and a capital one with a point or a sign.
_NO_EXPONENT = re.compile(r"[0-9]+E[0-9]+|[0-9]{2,}e[0-9]+")


def column_notes(table: Table, column: Column) -> list[Finding]:
    """For a column whose type was inferred."""
    name = column.name
    counts = Counter(filter(None, table.columns[name]))
    if isinstance(column, CategoryColumn | TextColumn) and _are_figures(counts):
        message = (
            f"{quoted(name)} was taken as words. If it holds numbers or dates, the model would "
            "make more of them: write them plainly, name other words with --gap, or give "
            "--date-format."
        )
        return [Finding("unread_figures", message, name)]
    if name in table.categorical and len(counts) > MOST_CLOSED and all(map(str.isdecimal, counts)):
        return _offer("codes", name, "codes, as it is stored", "numbers", "number")
    if isinstance(column, CategoryColumn):
        return _merged_spellings(name, counts)
    if not isinstance(column, NumberColumn) or column.unit:
        return []
    numbers = {
        t: n for t, n in counts.items() if NUMBER.fullmatch(t) and float(t) not in column.markers
    }
    are_recent = _RECENT_SERIALS[0] <= column.low <= column.high <= _RECENT_SERIALS[1]
    if all(map(is_serial, numbers)) and (are_recent or _DATE_NAME.search(name)):
        return _offer("serial_dates", name, "numbers", "a spreadsheet's dates", "date")
    return _offer("codes", name, "numbers", "codes", "category") if _may_be_codes(numbers) else []


def _offer(code: str, name: str, taken: str, doubt: str, other: ColumnType) -> list[Finding]:
    message = (
        f"{quoted(name)} was taken as {taken}. If they are {doubt}, give "
        f"--type {quoted(f'{name}={other}')}."
    )
    return [Finding(code, message, name)]


def _are_figures(counts: Counter[str]) -> bool:
    """Whether the texts are many, short, alike but for their digits, and unlike codes in those."""
    texts = [*islice(counts, 1000)]
    shapes = Counter(_DIGITS.sub("0", text) for text in texts if len(text) <= _SHORT)
    are_alike = sum(count for _, count in shapes.most_common(_FEW_SHAPES)) > 0.9 * len(texts)
    figures = [t for t in texts if _PARTED.search(t) or QUALIFIED.fullmatch(t)]
    unread = sum(not NUMBER.fullmatch(text) for text in figures)
    return len(counts) > _MANY and are_alike and unread > len(texts) / 2


def _merged_spellings(name: str, counts: Counter[str]) -> list[Finding]:
    """Two spellings that are both common may be two values, as the genotypes AA and aa are."""
    usual: dict[str, str] = {}
    for text, count in counts.most_common():
        first = usual.setdefault(folded(text), text)
        if first != text and count >= max(5, counts[first] / 5):
            advice = "If they differ, list the column's `categories` in a recipe."
            message = f"{quoted(name)} has values in two letter cases, taken as one. {advice}"
            detail = f"{quoted(name)}: took {quoted(text)} for {quoted(first)}. {advice}"
            return [Finding("merged_spellings", message, name, text, detail)]
    return []


def are_codes(name: str, counts: Mapping[str, int], numbers: Collection[str]) -> bool:
    """Whether digits name things, as a postcode does. `numbers` are among the column's `counts`."""
    if not numbers or not all(map(_UNSIGNED.fullmatch, numbers)):
        return False
    if any(map(_NO_EXPONENT.fullmatch, numbers)) and not any("." in text for text in numbers):
        return True
    padded = any(re.match("0[0-9]", text) and text.strip("0.") for text in numbers)
    if not all(map(str.isdigit, numbers)):
        # An instrument pads its readings too, but to one length, and they seldom repeat.
        are_even = len({(len(text), text.find(".")) for text in numbers}) == 1
        return padded and not (are_even and len(counts) > sum(counts.values()) / 2)
    shortest, longest = min(map(len, numbers)), max(map(len, numbers))
    if padded or shortest > 15 or (_POSTAL_NAME.search(name) and longest >= 4):
        return True
    others = [text for text in counts if text not in numbers]
    lettered = len(others) > 1 and all(re.fullmatch(r"[\w-]*\d[\w-]*", text) for text in others)
    return shortest == longest >= 4 and (lettered or bool(_CODE_NAME.search(name)))


def _may_be_codes(counts: Mapping[str, int]) -> bool:
    """Whether a few numbers recur and either have one great length or differ as 1.1 and 1.10 do."""
    if len(counts) > sum(counts.values()) / 4:
        return False
    fractions = [text for text in counts if "." in text.rstrip("0").removesuffix(".")]
    if len({text.rstrip("0") for text in fractions}) < len(fractions):
        return True
    round_ones = sum(text.endswith("0") for text in counts)
    is_one_length = all(map(str.isdigit, counts)) and len(set(map(len, counts))) == 1
    return is_one_length and len(min(counts)) >= 5 and round_ones < len(counts) / 2
