"""Finds columns that give the answer away, as opposed to predicting it well."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats

from fitserve.schema.columns import Column
from fitserve.training.dataset import Target, value_codes

_LUCK = 1e-6


def leak(column: Column, values: NDArray[Any], target: Target) -> str | None:
    """How the column gives the target away, if it does."""
    filled = column.filled(values)
    if target.classes is None:
        numeric = column.type in ("number", "integer")
        rescaled = numeric and _is_rescaled(values[filled], target.truth[filled])
        return "gives the answer away: it is the target on another scale" if rescaled else None
    if _renames(column, values[filled], target.truth[filled]):
        return "gives the answer away: each of its values stands for one class"
    if _presence_decides(filled, target.truth):
        return "gives the answer away: whether it is filled in nearly decides the class"
    return None


def suspicion(column: Column, values: NDArray[Any], target: Target) -> str | None:
    """What a column does that a leak would, though an honest one may too."""
    if target.classes is None or len(values) < 50:
        return None
    if column.type in ("number", "integer") and _is_cut_into_classes(values, target.truth):
        count = "two " if len(target.classes) == 2 else ""
        return f"parts the {count}classes without fault"
    if column.type in ("category", "boolean"):
        kinds, slips = _slips(values, target.truth)
        unexplained = len(values) - np.bincount(target.truth).max()
        if kinds <= len(values) / 20 and slips <= 0.1 * unexplained:
            return f"tells the class of {len(values) - slips:,} of {len(values):,} rows"
    return None


def _is_cut_into_classes(values: NDArray[np.float64], truth: NDArray[np.intp]) -> bool:
    """Whether each class has a stretch of the values to itself."""
    known = ~np.isnan(values)
    order = np.argsort(values[known], kind="stable")
    values, truth = values[known][order], truth[known][order]
    changes = np.diff(truth) != 0
    apart = (np.diff(values)[changes] > 0).all() and 0 < changes.sum() < len(np.unique(truth))
    return bool(apart and known.mean() > 0.5)


def _slips(values: NDArray[Any], truth: NDArray[np.intp]) -> tuple[int, int]:
    """How many different values there are, and how many rows lack their value's usual class."""
    counts = sparse.csr_array((np.ones(len(truth)), (value_codes(values), truth)))
    return counts.shape[0], len(truth) - int(counts.max(axis=1).sum())


def _is_rescaled(values: NDArray[np.float64], truth: NDArray[np.float64]) -> bool:
    """A straight line, or any change of units that keeps the order, rounded or not."""
    if len(values) < 10 or np.ptp(values) == 0 or np.ptp(truth) == 0:
        return False
    if abs(stats.pearsonr(values, truth)[0]) > 0.9999:
        return True
    rank = stats.spearmanr(values, truth)[0]
    if len(values) < 50 or abs(rank) < 0.99:
        return False
    rising = values * np.sign(rank)
    return bool((np.diff(rising[np.lexsort((rising, truth))]) >= 0).all())


def _renames(column: Column, values: NDArray[Any], truth: NDArray[np.intp]) -> bool:
    """One value for each class, bar a few slips; or several names for each, with no slip."""
    sizes = np.bincount(truth, minlength=1)
    unexplained = len(truth) - sizes.max()
    if unexplained < 3:
        return False
    kinds, slips = _slips(values, truth)
    if kinds <= np.count_nonzero(sizes):
        return bool(slips <= 0.02 * unexplained)
    well_attested = unexplained >= 30 and kinds <= len(truth) / 20
    return bool(column.type == "category" and well_attested and slips == 0)


def _presence_decides(filled: NDArray[np.bool_], truth: NDArray[np.intp]) -> bool:
    """Whether a value nearly always means one class, or a gap marks nearly all rows of one."""
    if filled.all():
        return False
    sizes = np.bincount(truth)
    for rows, least_share in ((filled, 0.0), (~filled, 0.9)):
        counts = np.bincount(truth[rows], minlength=len(sizes))
        top, total = counts.argmax(), counts.sum()
        others, usual = total - counts[top], 1 - sizes[top] / len(truth)
        pure = others <= total * min(0.05, usual / 10)
        covers = counts[top] >= least_share * sizes[top]
        if pure and covers and stats.binom.cdf(others, total, usual) < _LUCK:
            return True
    return False
