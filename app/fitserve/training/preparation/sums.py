"""Finds the columns that add up to the target, and so give it away together."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import orthogonal_mp

from fitserve.training.dataset import Target, TypedColumn

_MOST_ROWS = 1000
_MOST_ADDENDS = 60
_ROUNDING = 3e-3
_NEARLY_ALL = 0.9


def parts_of_target(typed: Mapping[str, TypedColumn], target: Target) -> list[str]:
    """The columns that add up to the target exactly, each taken with a plus or a minus."""
    labels = target.classes or ()
    if labels and (len(labels) < 3 or not all(type(label) is int for label in labels)):
        return []
    total = np.array(labels, dtype=np.float64)[target.truth] if labels else target.truth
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
    """A greedy sparse fit proposes them, and the sum itself decides. A gap adds nothing."""
    rows = np.arange(0, len(total), 1 + len(total) // _MOST_ROWS)
    most = min(len(pool), _MOST_ADDENDS, len(rows) // 3)
    matrix = np.nan_to_num(np.column_stack([values[rows] for values in pool.values()]))
    # A few rows may break the rule, by a slip or a gap, so the fit is made again without them.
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
        exact = abs(matrix @ signs - total[rows]) <= _ROUNDING * total.std()
        # Where most totals are 0, any columns that are mostly 0 would fit those rows.
        if signs.any() and exact[total[rows] != 0].mean() >= _NEARLY_ALL:
            return [name for name, sign in zip(pool, signs, strict=True) if sign]
        misses = matrix @ weights - total[rows]
        misses = abs(misses - np.median(misses))
        kept = misses <= np.quantile(misses, 0.8)
    return []
