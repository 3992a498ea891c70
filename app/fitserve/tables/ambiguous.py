"""Columns that fit two types, as postcodes do: which is likelier, and a note on the other."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitserve.checks import Finding
from fitserve.errors import quoted
from fitserve.schema.columns import CategoryColumn, Column, ColumnType, NumberColumn, TextColumn
from fitserve.schema.columns.category import MOST_CLOSED
from fitserve.schema.spellings import NUMBER, category_key, folded, is_serial
from fitserve.schema.words import UNSPACED
from fitserve.tables import arrays
from fitserve.tables.arrays import Array, matching
from fitserve.tables.columns import TableColumn
from fitserve.tables.numbers import QUALIFIED
from fitserve.tables.table import Table

_DATE_NAME = re.compile(r"(?i:date|datum|fecha|(?:\b|_)(?:day|dob|dt|at|on|when|time)$)")
_DIGITS = re.compile("[0-9][0-9., ]*")
_PARTED = re.compile("[0-9][.,'/: ][0-9]")
_UNSPACED = re.compile(f"[{UNSPACED}]")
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
_UNSIGNED = r"[0-9]+(?:\.[0-9]+|[eE][0-9]+)?"
# Programs write an exponent after one digit, and a capital one with a point or a sign.
_NO_EXPONENT = r"[0-9]+E[0-9]+|[0-9]{2,}e[0-9]+"
_PADDED = r"0[0-9].*"
_ONLY_ZEROS = r"[0.]*"


def column_notes(table: Table, column: Column) -> list[Finding]:
    """For a column whose type was inferred."""
    name, cells = column.name, table.columns[column.name]
    if isinstance(column, CategoryColumn | TextColumn) and _are_figures(cells.counts):
        message = (
            f"{quoted(name)} was taken as words. If it holds numbers or dates, the model would "
            "make more of them: write them plainly, name other words with --gap, or give "
            "--date-format."
        )
        return [Finding("unread_figures", message, name)]
    is_stored = name in table.categorical and cells.distinct > MOST_CLOSED
    if is_stored and all(map(str.isdecimal, cells.counts)):
        return _offer("codes", name, "codes, as it is stored", "numbers", "number")
    if isinstance(column, CategoryColumn):
        return _merged_spellings(name, cells.counts)
    if not isinstance(column, NumberColumn) or column.unit:
        return []
    kept = ~np.isnan(cells.value_numbers) & ~np.isin(cells.value_numbers, [*column.sentinels])
    are_recent = _RECENT_SERIALS[0] <= column.low <= column.high <= _RECENT_SERIALS[1]
    may_be_dates = are_recent or _DATE_NAME.search(name)
    if may_be_dates and all(is_serial(text.as_py()) for text in _texts(cells, kept)):
        return _offer("serial_dates", name, "numbers", "a spreadsheet's dates", "date")
    recur = kept.sum() <= cells.value_rows[kept].sum() / 4
    is_ambiguous = recur and _may_be_codes(_texts(cells, kept))
    return _offer("codes", name, "numbers", "codes", "category") if is_ambiguous else []


def _offer(code: str, name: str, taken: str, perhaps: str, other: ColumnType) -> list[Finding]:
    message = (
        f"{quoted(name)} was taken as {taken}. If they are {perhaps}, give "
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


def is_prose(counts: Counter[str]) -> bool:
    """Whether the texts are phrases and sentences, rather than labels, names or codes."""
    sample = list(counts)[:: max(1, len(counts) // 1000)]
    words = sum(map(_words, sample)) / len(sample)
    distinct = len(set(map(category_key, counts)))
    if distinct <= counts.total() / 2:
        return words >= (4 if distinct > MOST_CLOSED else 5)

    def mostly(test: Callable[[str], bool]) -> bool:
        return sum(map(test, sample)) > 0.7 * len(sample)

    if mostly(str.istitle):
        return words >= 6
    return words >= (3 if mostly(lambda text: any(map(str.isdigit, text))) else 1.8)


def _words(text: str) -> float:
    """About how many words a text has. In a script without spaces, two characters make one."""
    spaced, characters = _UNSPACED.subn(" ", text[:500])
    return characters / 2 + sum(any(map(str.isalpha, word)) for word in spaced.split())


def are_codes(name: str, cells: TableColumn) -> bool:
    """Whether digits name things, as a postcode does."""
    is_number = ~np.isnan(cells.value_numbers)
    if not is_number.any() or pa.types.is_floating(cells.values.type):
        return False
    numbers = _texts(cells, is_number)
    content, lengths = arrays.content(numbers), pc.binary_length(numbers).to_numpy()
    from_zero = arrays.where(numbers, arrays.starts_with_any(numbers, b"0"))
    padded = (matching(from_zero, _PADDED) & ~matching(from_zero, _ONLY_ZEROS)).any()
    if b"." in content and not padded:
        return False
    if not (content.isdigit() or matching(numbers, _UNSIGNED).all()):
        return False
    if b"." not in content and not content.isdigit() and matching(numbers, _NO_EXPONENT).any():
        return True
    shortest, longest = lengths.min(), lengths.max()
    if not content.isdigit():
        # An instrument pads its readings too, but to one length, and they seldom repeat.
        are_even = shortest == longest and len(pc.find_substring(numbers, ".").unique()) == 1
        return bool(padded and not (are_even and cells.distinct > cells.value_rows.sum() / 2))
    if padded or shortest > 15 or (_POSTAL_NAME.search(name) and longest >= 4):
        return True
    others = cells.words
    lettered = len(others) > 1 and all(re.fullmatch(r"[\w-]*\d[\w-]*", text) for text in others)
    return bool(shortest == longest >= 4 and (lettered or _CODE_NAME.search(name)))


def _may_be_codes(numbers: Array) -> bool:
    """Whether numbers that recur either have one great length or differ as 1.1 and 1.10 do."""
    fractions = arrays.where(numbers, matching(numbers, r".*\..*[^0].*"))
    if len(pc.ascii_rtrim(fractions, "0").unique()) < len(fractions):
        return True
    lengths = pc.binary_length(numbers).unique().to_pylist()
    is_one_length = arrays.content(numbers).isdigit() and len(lengths) == 1 and lengths[0] >= 5
    return is_one_length and matching(numbers, ".*0").sum() < len(numbers) / 2


def _texts(cells: TableColumn, chosen: arrays.Mask) -> Array:
    return arrays.texts_of(arrays.where(cells.values, chosen))
