"""Finds the columns that say nothing about a new row: constants, identifiers, repeats and names."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import quoted
from fitserve.schema.columns import CategoryColumn, Column, TextColumn
from fitserve.training.dataset import Typed, filled_rows
from fitserve.training.folds import value_codes

_NEARLY_EMPTY = 0.05
_SHORT_TEXT = 40
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid)$|^id[\W_]|^(?:index|idx|row|no\.?|#|unnamed: 0)$)|[a-z]I[Dd]$"
)


def uselessness(column: Column, values: NDArray[Any]) -> str | None:
    """Why the column cannot help, if it cannot, judged without the target."""
    known = values[filled_rows(column, values)]
    distinct = len(set(known.tolist()))
    if distinct == 1 and len(known) == len(values):
        return "the same in every row"
    if len(known) < _NEARLY_EMPTY * len(values):
        return f"nearly empty: {len(known):,} of {len(values):,} rows have a value"
    named = distinct > len(known) / 2 and _ID_NAME.search(column.name.strip())
    nearly_full = len(known) >= 0.9 * len(values)
    if column.type == "integer" and (named or (nearly_full and _counts_rows(known, distinct))):
        return "a row number or identifier"
    if isinstance(column, CategoryColumn | TextColumn) and named:
        return "an identifier"
    if distinct >= 0.95 * len(known) and _are_codes(column, known):
        return "an identifier: nearly every row has its own code"
    return None


def repeats(columns: Iterable[Typed]) -> dict[str, str]:
    """The columns of few values that are an earlier one under other names, with the reason."""
    first: dict[bytes, str] = {}
    found = {}
    for column, values in columns:
        codes = value_codes(values)
        # Two columns agree by chance where most rows have values of their own, or all the same.
        if codes.max() >= len(codes) / 10 or len(codes) - np.bincount(codes).max() < 20:
            continue
        # Two quantities that pair up here may not in new rows, and a line uses them differently.
        original = first.setdefault(codes.tobytes(), column.name)
        if original != column.name and column.type in ("category", "boolean"):
            found[column.name] = f"repeats {quoted(original)}"
    return found


def holds_names(column: Column, values: NDArray[Any]) -> bool:
    """Whether the values are short and varied, as names and titles are."""
    known = values[filled_rows(column, values)]
    if isinstance(column, CategoryColumn):
        return not column.closed and len(column.categories) > len(known) / 2
    return isinstance(column, TextColumn) and sum(map(len, known)) < _SHORT_TEXT * len(known)


def _counts_rows(known: NDArray[np.float64], distinct: int) -> bool:
    """Whether whole numbers were handed out, and not measured. Years are let be."""
    if known.min() >= 1800 and known.max() <= 2100:
        return False
    steps = np.diff(known)
    if (steps == 1).all() or (len(known) >= 100 and (steps > 0).all()):
        return True
    # Measurements that crowd into so narrow a range would often coincide.
    expected = len(known) ** 2 / (2 * (np.ptp(known) + 1))
    coincide = len(known) - distinct
    return bool(distinct >= 0.95 * len(known) and expected >= 10 * (coincide + 1))


def _are_codes(column: Column, known: NDArray[Any]) -> bool:
    """Whether nearly all values are one word with a digit in it, such as 7590-VHVEG."""
    if not isinstance(column, CategoryColumn | TextColumn):
        return False
    texts = column.categories if isinstance(column, CategoryColumn) else known
    codes = sum(bool(re.fullmatch(r"(?a)(?=.*\d)[\w#-]+", text)) for text in texts)
    return codes >= 0.9 * len(texts)
