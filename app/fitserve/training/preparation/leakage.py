"""Finds target leakage: columns that hold the answer, as opposed to predicting it well."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats
from sklearn.linear_model import orthogonal_mp

from fitserve.schema.columns import Column
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.tasks import Multiclass, Multilabel, Regression, Task
from fitserve.training.dataset import MIN_CLASS_ROWS, Target, TypedColumn, value_codes
from fitserve.training.preparation.probes import subsample
from fitserve.training.preparation.thresholds import SCREENING

_MOST_ROWS = 1000
_MOST_ADDENDS = 60
_WELL_ATTESTED = 30
"""Rows that lack the usual answer."""


def leak(column: Column, values: NDArray[Any], target: Target) -> str | None:
    """How the column holds the target, if it does."""
    for how, shows in target.task.pick(_SIGNS).items():
        if shows(column, values, target.truth):
            return f"target leakage: {how}"
    return None


def suspicion(column: Column, values: NDArray[Any], target: Target) -> str | None:
    """What a column does that a leak would, though an honest one may too."""
    target = target.single
    if len(values) < 50 or target.strata.max() == 0:
        return None
    if column.type in ("number", "integer") and _is_cut_into_classes(values, target.truth):
        return f"parts the {'two ' * target.task.takes_threshold}classes without fault"
    if column.type in ("category", "boolean"):
        kinds, slips = _slips(values, target.truth)
        unexplained = len(values) - np.bincount(target.truth).max()
        if kinds <= len(values) / 20 and slips <= SCREENING.suspect_slips * unexplained:
            return f"predicts the class of {len(values) - slips:,} of {len(values):,} rows"
    return None


def _is_cut_into_classes(values: NDArray[np.float64], truth: NDArray[np.intp]) -> bool:
    """Whether each class has a stretch of the values to itself."""
    known = ~np.isnan(values)
    some = np.flatnonzero(known)[:: 1 + len(values) // _MOST_ROWS]
    # Classes that overlap in some of the rows do so in all, and those are sooner sorted.
    if np.count_nonzero(np.diff(truth[some][values[some].argsort()])) > truth.max():
        return False
    order = np.argsort(values[known], kind="stable")
    values, truth = values[known][order], truth[known][order]
    changes = np.diff(truth) != 0
    apart = (np.diff(values)[changes] > 0).all() and 0 < changes.sum() < len(np.unique(truth))
    return bool(apart and known.mean() > 0.5)


def _slips(values: NDArray[Any], truth: NDArray[np.intp]) -> tuple[int, int]:
    """How many different values there are, and how many rows lack their value's usual class."""
    counts = sparse.csr_array((np.ones(len(truth)), (value_codes(values), truth)))
    return counts.shape[0], len(truth) - int(counts.max(axis=1).sum())


def _is_rescaled(column: Column, values: NDArray[Any], truth: NDArray[np.float64]) -> bool:
    """A straight line, or any change of units that keeps the order, rounded or not."""
    if column.type not in ("number", "integer"):
        return False
    rows = subsample(np.flatnonzero(column.filled(values)))
    values, truth = values[rows], truth[rows]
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
    values, truth = values[filled := column.filled(values)], truth[filled]
    sizes = np.bincount(truth, minlength=1)
    unexplained = len(truth) - sizes.max()
    has_many_values = len(np.unique(values[:_MOST_ROWS])) > len(sizes)
    if unexplained < 3 or (has_many_values and column.type != "category"):
        return False
    kinds, slips = _slips(values, truth)
    if kinds <= np.count_nonzero(sizes):
        return bool(slips <= SCREENING.leak_slips * unexplained)
    well_attested = unexplained >= _WELL_ATTESTED and kinds <= len(truth) / 20
    return bool(column.type == "category" and well_attested and slips == 0)


def _presence_decides(column: Column, values: NDArray[Any], truth: NDArray[np.intp]) -> bool:
    """Whether a value nearly always means one class, or having none marks nearly all of one."""
    if (filled := column.filled(values)).all():
        return False
    sizes = np.bincount(truth)
    for rows, least_share in ((filled, 0.0), (~filled, 0.9)):
        counts = np.bincount(truth[rows], minlength=len(sizes))
        top, total = counts.argmax(), counts.sum()
        others, usual = total - counts[top], 1 - sizes[top] / len(truth)
        pure = others <= total * min(0.05, usual / 10)
        covers = counts[top] >= least_share * sizes[top]
        if pure and covers and stats.binom.cdf(others, total, usual) < SCREENING.leak_p_value:
            return True
    return False


def _copies_a_label(column: Column, values: NDArray[Any], truth: NDArray[np.bool_]) -> bool:
    """One of more values may decide a label and still be needed for the others, so it stays."""
    if (codes := value_codes(values)).max() != 1:
        return False
    sizes, rows = truth.sum(axis=0), len(truth)
    unlike = sizes + codes.sum() - 2 * truth[codes == 1].sum(axis=0)
    slips = np.minimum(unlike, rows - unlike)
    return bool((slips < SCREENING.leak_slips * np.minimum(sizes, rows - sizes)).any())


def _marks_a_label(column: Column, values: NDArray[Any], truth: NDArray[np.bool_]) -> bool:
    return _copies_a_label(column, column.filled(values), truth)


def _counts_labels(column: Column, values: NDArray[Any], truth: NDArray[np.bool_]) -> bool:
    """It may count the labels that are too rare to learn too, so some slips are allowed."""
    if column.type != "integer":
        return False
    counts = truth.sum(axis=1)
    unexplained = len(counts) - np.bincount(counts).max()
    slips = np.count_nonzero(values != counts)
    return bool(unexplained >= _WELL_ATTESTED and slips <= SCREENING.suspect_slips * unexplained)


def _names_a_label(column: Column, values: NDArray[Any], truth: NDArray[np.bool_]) -> bool:
    """As a row's main label does: each value always comes with a label, nearly each its own."""
    if column.type != "category":
        return False
    rows = subsample(np.flatnonzero(column.filled(values)))
    codes = value_codes(values[rows])
    is_common = np.bincount(codes)[codes] >= FEWEST_ROWS
    if is_common.sum() <= len(rows) / 2:
        return False
    codes, truth = value_codes(codes[is_common]), truth[rows[is_common]]
    hits = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ truth
    unexplained, slips = len(codes) - hits.sum(axis=0).max(), len(codes) - hits.max(axis=1).sum()
    are_own = len(np.unique(hits.argmax(axis=1))) > len(hits) / 2
    return bool(
        are_own and unexplained >= _WELL_ATTESTED and slips <= SCREENING.leak_slips * unexplained
    )


def _renames_sets(column: Column, values: NDArray[Any], truth: NDArray[np.bool_]) -> bool:
    """Any column would seem to, in the rows whose set of labels no other row has."""
    sets = value_codes(np.array([*map(bytes, np.packbits(subsample(truth), axis=1))], object))
    rows = np.bincount(sets)[sets] >= MIN_CLASS_ROWS
    return bool(rows.any()) and _renames(column, subsample(values)[rows], value_codes(sets[rows]))


_SIGNS: dict[type[Task], dict[str, Callable[[Column, NDArray[Any], NDArray[Any]], bool]]] = {
    Regression: {"it is the target on another scale": _is_rescaled},
    Multiclass: {
        "each of its values stands for one class": _renames,
        "whether it is filled in nearly decides the class": _presence_decides,
    },
    Multilabel: {
        "it is a copy of one of the labels": _copies_a_label,
        "each of its values stands for one set of labels": _renames_sets,
        "whether it is filled in decides one of the labels": _marks_a_label,
        "each of its values stands for one of the row's labels": _names_a_label,
        "it counts the row's labels": _counts_labels,
    },
}


def parts_of_target(typed: Mapping[str, TypedColumn], target: Target) -> list[str]:
    """The columns that add up to the target exactly, each taken with a plus or a minus."""
    if target.task.takes_threshold or target.task.prediction_type not in (int, float):
        return []
    total = target.task.labels(target.truth).astype(np.float64)
    pool = {
        name: values
        for name, (column, values) in typed.items()
        if column.type in ("number", "integer", "boolean")
    }
    found: list[str] = []
    while len(pool) > 1 and (parts := _addends(pool, total)):
        # A single one is a copy, which has a reason of its own.
        found += parts if len(parts) > 1 else []
        pool = {name: values for name, values in pool.items() if name not in parts}
    return found


def _addends(pool: Mapping[str, NDArray[np.float64]], total: NDArray[np.float64]) -> list[str]:
    """A greedy sparse fit proposes them, and the sum itself decides. Missing is 0."""
    rows = np.arange(0, len(total), 1 + len(total) // _MOST_ROWS)
    most = min(len(pool), _MOST_ADDENDS, len(rows) // 3)
    matrix = np.nan_to_num(np.column_stack([values[rows] for values in pool.values()]))
    # A few rows may break the rule, by a slip or a blank, so the fit is made again without them.
    kept = np.ones(len(rows), dtype=bool)
    for _ in range(3):
        centred, wanted = matrix[kept] - matrix[kept].mean(axis=0), total[rows][kept]
        norms = np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
        scale = wanted.std() or 1
        weights = orthogonal_mp(
            centred / norms, (wanted - wanted.mean()) / scale, n_nonzero_coefs=most
        )
        weights = weights * scale / norms
        signs = np.where(abs(abs(weights) - 1) < 0.2, np.sign(weights), 0)
        exact = abs(matrix @ signs - total[rows]) <= SCREENING.sum_rounding * total.std()
        # Where most totals are 0, any columns that are mostly 0 would fit those rows.
        if signs.any() and exact[total[rows] != 0].mean() >= SCREENING.sum_rows:
            return [name for name, sign in zip(pool, signs, strict=True) if sign]
        misses = matrix @ weights - total[rows]
        misses = abs(misses - np.median(misses))
        kept = misses <= np.quantile(misses, 0.8)
    return []
