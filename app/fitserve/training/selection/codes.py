"""Finds the columns of whole numbers that may name things, and so deserve a category's encoding."""

import numpy as np

from fitserve.evaluation.metrics import Floats
from fitserve.training.dataset import Dataset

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
    truth = data.target.truth
    wanted = (truth == at for at in range(data.width)) if data.target.classes else [truth]
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    by_class = [(np.bincount(codes, each) / counts, each.var()) for each in wanted]
    means, noise = np.array([own for own, _ in by_class]), sum(own for _, own in by_class)

    def excess(order: np.ndarray) -> float:
        """The squared steps between means over what noise alone gives, less 1."""
        by_chance = noise * (1 / counts[order[1:]] + 1 / counts[order[:-1]])
        return float(((np.diff(means[:, order]) ** 2).sum(axis=0) / by_chance).mean() - 1)

    order = np.arange(len(counts))
    near, far = excess(order), excess(np.random.default_rng(0).permutation(order))
    return bool(near > max(_STANDARD_ERRORS * np.sqrt(3 / len(order)), far / 2))
