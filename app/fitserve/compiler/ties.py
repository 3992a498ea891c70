"""Settles the rows that lie on a tree's threshold after a PCA, or another inexact step.

Histogram boosting puts thresholds on training values. After a matrix product, the side that such a
row takes hangs on the last bit, which differs from one way of adding up to the next. So a threshold
is moved slightly away from the row, to the side that keeps scikit-learn's answer.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fitserve.compiler.builder import Builder
from fitserve.scoring.features import Quotient
from fitserve.scoring.functions import Function
from fitserve.scoring.heads import Head
from fitserve.scoring.steps import Floats

_RELATIVE_MARGIN = 1e-12


def settle_ties(builder: Builder, chunks: Callable[[], Iterable[Any]]) -> None:
    """Move such thresholds in all heads. `chunks` gives the rows as the pipeline takes them."""
    inexact, relative = set[int](), set[int]()
    for slot, step in builder.steps.items():
        # These round in proportion to each value, where a sum does so to its largest term.
        if isinstance(step, Function | Quotient) and step.sources[0] not in inexact:
            relative.add(slot)
        is_fed_inexactly = not inexact.isdisjoint(step.sources)
        if is_fed_inexactly or not step.exact:
            inexact.add(slot)
        if not (is_fed_inexactly and isinstance(step, Head)):
            continue
        if len(step.thresholds()[0]) and builder.count_numbers(step) == len(step.sources):
            matrix = np.vstack([_matrix(builder.paths[step.sources], rows) for rows in chunks()])
            builder.steps[slot] = _settled(step, matrix, inexact, relative)


def _settled(head: Head, matrix: Floats, inexact: set[int], relative: set[int]) -> Head:
    inputs, thresholds = head.thresholds()
    thresholds = thresholds.copy()
    for position, slot in enumerate(head.sources):
        values = np.sort(matrix[np.isfinite(matrix[:, position]), position])
        if slot in inexact and len(values):
            nodes = np.flatnonzero(inputs == position)
            own = thresholds[nodes]
            sizes = np.abs(own).clip(max=1e300) if slot in relative else np.abs(values).max()
            margin = _RELATIVE_MARGIN * sizes
            near = values.take(values.searchsorted(own - margin), mode="clip")
            moved = np.where(near <= own, near + margin, near - margin)
            thresholds[nodes] = np.where(np.abs(near - own) <= margin, moved, own)
    return head.with_thresholds(thresholds)


def _matrix(path: Sequence[Any], rows: Any) -> Any:
    for step in path:
        rows = step.transform(rows)
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows, dtype=np.float64)
