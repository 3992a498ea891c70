"""Settles the rows that lie on a tree's threshold after a PCA.

Histogram boosting puts thresholds on training values. After a matrix product, the side that such a
row takes hangs on the last bit, which differs from one way of adding up to the next. So a threshold
is moved a hair away from the row, to the side that keeps scikit-learn's answer.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from fitserve.compiler.assembly import steps_of
from fitserve.scoring.features import Sum
from fitserve.scoring.plan import Plan, Trees

_HAIR = 1e-12


def settle_ties(plan: Plan, pipeline: Any, chunks: Iterable[Any]) -> Plan:
    """The plan, with such thresholds moved. `chunks` are rows as the pipeline takes them."""
    trees, blended = plan.head, set[int]()
    for slot, feature in plan.slots().features.items():
        if isinstance(feature, Sum) or not blended.isdisjoint(feature.sources):
            blended.add(slot)
    if not isinstance(trees, Trees) or not blended or plan.texts:
        return plan
    matrix = np.vstack([_estimators_matrix(pipeline, rows) for rows in chunks])
    thresholds = trees.threshold.copy()
    for position, slot in enumerate(plan.inputs):
        values = np.sort(matrix[np.isfinite(matrix[:, position]), position])
        if slot in blended and len(values):
            nodes = np.flatnonzero(trees.input == position)
            hair = _HAIR * np.abs(values).max()
            own = thresholds[nodes]
            near = values.take(values.searchsorted(own - hair), mode="clip")
            moved = np.where(near <= own, near + hair, near - hair)
            thresholds[nodes] = np.where(np.abs(near - own) <= hair, moved, own)
    return plan.model_copy(update={"head": trees.model_copy(update={"threshold": thresholds})})


def _estimators_matrix(pipeline: Any, rows: Any) -> Any:
    *steps, estimator = steps_of(pipeline)
    for step in [*steps, getattr(estimator, "_preprocessor", None)]:
        rows = rows if step is None else step.transform(rows)
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows, dtype=np.float64)
