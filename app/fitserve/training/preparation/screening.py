"""Finds the columns that say nothing about a new row: constants, identifiers, repeats and names."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from fitserve.errors import quoted
from fitserve.schema.columns import CategoryColumn, Column, TextColumn
from fitserve.tables import names
from fitserve.training.dataset import Target, TypedColumn, value_codes
from fitserve.training.selection.codes import ROWS_A_CODE

ROW_NUMBER = "a row number or identifier"
IDENTIFIER = "an identifier"
OWN_CODES = "an identifier: nearly every row has its own code"
IDENTIFIERS = (ROW_NUMBER, IDENTIFIER, OWN_CODES)

_NEARLY_EMPTY = 0.05
_SHORT_TEXT = 40
_ROWS_A_CATEGORY = 20
_LUCK = 1e-4


def uselessness(column: Column, values: NDArray[Any], target: Target) -> str | None:
    """Why the column cannot help, if it cannot."""
    filled = column.filled(values)
    known, name = values[filled], column.name
    distinct = len(set(known.tolist()))
    if distinct == 1 and len(known) == len(values):
        return "the same in every row"
    if len(known) < _NEARLY_EMPTY * len(values) and not _rows_stand_out(filled, target):
        return f"nearly empty: {len(known):,} of {len(values):,} rows have a value"
    # With few rows each, a model would only learn whose rows they are.
    many = distinct > min(len(known) / 2, max(20, len(known) / _ROWS_A_CATEGORY))
    unique = distinct >= 0.95 * len(known)
    named = (many and names.is_id(name)) or (unique and names.is_serial(name))
    may_count = len(known) >= 0.9 * len(values) and not names.counts_time(name)
    if column.type == "integer" and (named or (may_count and _counts_rows(known, distinct))):
        recurs = distinct <= len(known) / ROWS_A_CODE
        return None if recurs and _tells_of_target(known, filled, target) else ROW_NUMBER
    if isinstance(column, CategoryColumn | TextColumn) and named:
        return IDENTIFIER
    if unique and _are_codes(column, known):
        return OWN_CODES
    return None


def repeats(columns: Iterable[TypedColumn]) -> dict[str, str]:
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
    known = values[column.filled(values)]
    if isinstance(column, CategoryColumn):
        return not column.closed and len(column.categories) > len(known) / 2
    return isinstance(column, TextColumn) and sum(map(len, known)) < _SHORT_TEXT * len(known)


def _rows_stand_out(rows: NDArray[np.bool_], target: Target) -> bool:
    """Whether the target differs in these few rows from the rest by more than luck."""
    if rows.sum() < 10:
        return False
    if target.classes is None:
        return bool(stats.mannwhitneyu(target.truth[rows], target.truth[~rows]).pvalue < _LUCK)
    shares = np.bincount(target.truth) / len(rows)
    counts = np.bincount(target.truth[rows], minlength=len(shares))
    return bool(stats.binom.sf(counts - 1, rows.sum(), shares).min() * len(shares) < _LUCK)


def _tells_of_target(known: NDArray[np.float64], rows: NDArray[np.bool_], target: Target) -> bool:
    """Whether rows with one value are more alike in the target than luck would make them."""
    truth = target.truth[rows]
    if not np.ptp(truth):
        return False
    _, codes, counts = np.unique(known, return_inverse=True, return_counts=True)
    sides = (truth == at for at in np.unique(truth)) if target.classes else [stats.rankdata(truth)]
    spreads = [(np.bincount(codes, stats.zscore(side * 1.0)) ** 2 / counts).sum() for side in sides]
    return bool(stats.chi2.sf(max(spreads), len(counts) - 1) * len(spreads) < _LUCK)


def _counts_rows(known: NDArray[np.float64], distinct: int) -> bool:
    """Whether whole numbers were handed out, and not measured. Years and 20240131 are let be."""
    month, day = known // 100 % 100, known % 100
    are_dates = ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all()
    for years in (known, known // 10_000) if are_dates else (known,):
        if years.min() >= 1800 and years.max() <= 2100:
            return False
    if distinct == len(known) == np.ptp(known) + 1:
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
