"""Finds sentinel values, such as -9999 or 1900-01-01, and lone outliers.

Either would flatten a linear model, and in the target every score. A long tail is neither, so what
counts is the distance from all other values, in units of those values' whole range.
"""

import re
from collections import Counter
from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import quoted
from fitserve.schema.columns import DateColumn, NumberColumn
from fitserve.tables.table import Table
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import TypedColumn

_MOST_AT_AN_END = 3
_LEAST_VALUES = 5
_LEAST_ROWS = 10
_NEAR, _FAR, _VERY_FAR = 2, 10, 20
_NINES = re.compile(r"-?9+[789](\.9+)?")


def without_outliers(
    table: Table, pair: TypedColumn, is_constrained: bool = False
) -> tuple[TypedColumn, list[Finding]]:
    """The column without such values. A sentinel value is then missing in requests too.

    That would break a constraint, so a constrained column keeps its sentinel values.
    """
    column, values = pair
    if not isinstance(column, NumberColumn | DateColumn):
        return pair, []

    def least_distance(value: float, rows: int, rest: Floats) -> float:
        if isinstance(column, DateColumn) and rows > 2:
            return _NEAR
        return _FAR if rows <= len(values) / 3 else np.inf

    if not (rows := _beyond(values, least_distance)).any():
        return pair, []
    spellings = sentinels(table, column.name, values, rows)
    if spellings and is_constrained:
        outcome = "kept, since the constraint holds for every value"
        return pair, [_note(table, column.name, rows, outcome)]
    values = np.where(rows, np.nan, values)
    changes = {
        "gaps": tuple(sorted({*column.gaps, *spellings})),
        "nullable": column.nullable or bool(spellings),
    }
    outcome = "taken as missing" + (", and will be in requests too" if spellings else "")
    note = _note(table, column.name, rows, outcome)
    return column.model_copy(update=changes).fitted_on(values, np.flatnonzero(~rows)), [note]


def sentinels(table: Table, name: str, values: Floats, outliers: NDArray[np.bool_]) -> set[str]:
    """The spellings of those outliers that will come again."""
    counts, cells = Counter(values[outliers].tolist()), table.columns[name]
    found = [value for value, count in counts.items() if count > 2 or _is_nines(value)]
    return {text.casefold() for text in cells.take(np.flatnonzero(np.isin(values, found))).counts}


def outlying_targets(
    table: Table, name: str, truth: Floats
) -> tuple[NDArray[np.bool_], list[Finding]]:
    """The rows whose target is such a value. Leaving a real one out would flatter the scores."""
    rows = are_outlying(truth)
    return rows, [_note(table, name, rows, "left out")] if rows.any() else []


def are_outlying(truth: Floats) -> NDArray[np.bool_]:
    quartiles = np.quantile(truth, [0.25, 0.75])

    def least_distance(value: float, rows: int, rest: Floats) -> float:
        has_long_tail = np.ptp(rest) > _FAR * np.ptp(quartiles)
        if value < 0 <= rest[0] or (rows <= 2 and not has_long_tail):
            return _VERY_FAR
        return np.inf

    return _beyond(truth, least_distance)


def _beyond(values: Floats, usual: Callable[[float, int, Floats], float]) -> NDArray[np.bool_]:
    """The rows of the most values at the two ends that each lie past their least distance.

    `usual` gives that for a value that is no run of nines, from its rows and the other values.
    """

    def least_distance(value: float, rows: int, rest: Floats) -> float:
        if len(rest) < _LEAST_VALUES:
            return _FAR if _is_nines(value) else np.inf
        return _NEAR if _is_nines(value) else usual(value, rows, rest)

    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    ends = range(_MOST_AT_AN_END, -1, -1)
    for low, high in sorted(product(ends, ends), key=sum, reverse=True)[:-1]:
        rest = distinct[low : max(0, len(distinct) - high)]
        if len(rest) < 2:
            continue
        places = [*range(low), *range(len(distinct) - high, len(distinct))]
        outliers = {float(distinct[at]): int(counts[at]) for at in places}
        span = rest[-1] - rest[0]
        distances = {value: max(rest[0] - value, value - rest[-1]) / span for value in outliers}
        if min(distances.values()) < _NEAR or counts.sum() - sum(outliers.values()) < _LEAST_ROWS:
            continue
        # Several values that each come again and again are a scale of their own.
        common = sum(rows > 2 and not _is_nines(value) for value, rows in outliers.items())
        if common <= max(1, bool(low) + bool(high)) and all(
            distances[value] >= least_distance(value, rows, rest)
            for value, rows in outliers.items()
        ):
            return np.isin(values, [*outliers])
    return np.zeros(len(values), bool)


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.15g}"))


def _note(table: Table, name: str, rows: NDArray[np.bool_], outcome: str) -> Finding:
    first, count = int(rows.argmax()), int(rows.sum())
    cell = str(table.columns[name][first])
    where = f"In {count:,} rows" if count > 1 else f"At {table.place(first)}"

    def worded(value: str, option: str) -> str:
        return (
            f"{where}, {quoted(name)} holds {value} far from all its other values, which was "
            f"{outcome}. If it means missing, say so with {option}. If it is real, give "
            "--keep-outliers."
        )

    detail = worded(f"{quoted(cell)},", f"--gap {quoted(cell)}")
    return Finding("outlier", worded("a value", "--gap"), name, cell, detail)
