"""Tells a target whose numbers only name kinds, such as 26 letters, from one that counts."""

from collections.abc import Collection
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.feature_extraction.text import HashingVectorizer

from fitserve.checks import Finding
from fitserve.errors import quoted
from fitserve.tables.table import Table
from fitserve.training.dataset import MIN_CLASS_ROWS, Target, TypedColumn
from fitserve.training.preparation.target import MAX_CLASSES, read_target
from fitserve.training.selection.codes import steps

_MOST_ROWS = 10_000
_MOST_COLUMNS = 200
_BUCKETS = 32
_LEAST_SHARE = 0.1
"""Of the columns' variance. Less may come from a few patients with many rows each."""


def are_kinds(target: Target, columns: Collection[TypedColumn]) -> bool:
    """Whether a quantity runs 0, 1, 2 or 1, 2, 3, in an order that the columns know nothing of."""
    rows = np.random.default_rng(0).permutation(len(target.truth))[:_MOST_ROWS]
    numbers = np.unique(target.truth)
    is_numbering = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    size = len(rows) / len(numbers)
    if not (columns and is_numbering) or len(numbers) > MAX_CLASSES or size < MIN_CLASS_ROWS:
        return False
    some = (values[rows] for _, values in islice(columns, _MOST_COLUMNS))
    # Medians, since a count's 0 may stand apart from all its other values.
    near, far = map(np.median, steps(target.truth[rows], chain.from_iterable(map(_measures, some))))
    return bool(near > max(1, _LEAST_SHARE * size, far / 2))


def read_kinds(table: Table, name: str) -> tuple[Target, list[Finding]]:
    target, notes = read_target(table, name, "classification", {})
    message = (
        f"The numbers in {quoted(name)} were taken as classes, since rows with neighbouring ones "
        "are no more alike than others. To predict it as a quantity, give --task regression."
    )
    return target, [Finding("target", message, name), *notes]


def _measures(values: NDArray[Any]) -> NDArray[np.float64]:
    """A column as rows of numbers, whose variances add up to 1."""
    if values.dtype == object:
        found = HashingVectorizer(n_features=_BUCKETS).transform(values).toarray().T
    elif values.dtype.kind == "f":
        found = stats.rankdata([np.nan_to_num(values, nan=-np.inf)], axis=1)
    else:
        found = np.eye(_BUCKETS)[values % _BUCKETS].T
    return np.asarray(found / np.sqrt(found.var(axis=1).sum() or 1))
