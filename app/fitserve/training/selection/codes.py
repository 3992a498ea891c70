"""Finds the columns of whole numbers that may name things, and so deserve a category's encoding."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Dataset, Positions

_LEAST_CODES = 10
ROWS_A_CODE = 3
_STANDARD_ERRORS = 3


def may_be_codes(data: Dataset) -> list[str]:
    """Those whose values recur, and are either strewn thinly or in an order that tells nothing."""
    found = []
    for column, values in data.of_type("integer"):
        distinct = np.unique(values[~np.isnan(values)])
        if _LEAST_CODES <= len(distinct) <= len(values) / ROWS_A_CODE and (
            np.ptp(distinct) > 3 * len(distinct) or _is_rough(values, data)
        ):
            found.append(column.name)
    return found


def _is_rough(values: Floats, data: Dataset) -> bool:
    """Whether the target differs between neighbouring values about as much as between any two."""
    near, far = (each.mean() for each in steps(values, data.task.measures(data.target.truth)))
    levels = len(np.unique(values))
    return bool(near > max(_STANDARD_ERRORS * np.sqrt(3 / levels), far / 2))


def steps(values: NDArray[Any], measures: Iterable[NDArray[Any]]) -> tuple[Floats, Floats]:
    """How the measures' means move from each value to the next, and in a random order of values.

    Each step is squared and divided by what noise alone gives, less 1.
    """
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    found = [(np.bincount(codes, each) / counts, each.var()) for each in measures]
    means, noise = np.array([own for own, _ in found]), sum(own for _, own in found)

    def along(order: Positions) -> Floats:
        by_chance = noise * (1 / counts[order[1:]] + 1 / counts[order[:-1]])
        return np.asarray((np.diff(means[:, order]) ** 2).sum(axis=0) / by_chance - 1)

    order = np.arange(len(counts))
    return along(order), along(np.random.default_rng(0).permutation(order))
