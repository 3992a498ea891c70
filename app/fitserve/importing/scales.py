"""Finds columns that seem to have been encoded or scaled before a model was fitted on them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fitserve.checks import Finding
from fitserve.compiler.edges import before_scaling, splits
from fitserve.errors import listed
from fitserve.importing.rows import Accepted
from fitserve.schema.columns import NumberColumn
from fitserve.scoring.heads import Head
from fitserve.scoring.plan import Plan
from fitserve.scoring.steps import Floats

_FEWEST_ROWS = 50


def other_scales(plan: Plan, rows: Accepted) -> Iterator[Finding]:
    steps, thresholds = plan.by_slot(), defaultdict[int, list[Floats]](list)
    for head in (step for step in plan.steps if isinstance(step, Head)):
        slots, values = splits(steps, head)
        for slot in np.unique(slots).tolist():
            source, own = before_scaling(steps, slot, values[slots == slot])
            thresholds[source].append(own)
    names = [
        column.name
        for at, (column, values) in enumerate(zip(rows.schema.columns, rows.columns, strict=True))
        if isinstance(column, NumberColumn)
        and at in thresholds
        and _misses(np.unique(np.concatenate(thresholds[at])), values[column.filled(values)])
    ]
    if names:
        message = (
            f"The model's trees split {listed(names)} on another scale than the data's. If you "
            "encoded or scaled that before fitting, the answers are wrong. Make it a step of the "
            "pipeline, or give --data and send requests with the values that it was fitted on."
        )
        yield Finding("other_scale", message)


def _misses(thresholds: Floats, values: Floats) -> bool:
    """Whether nearly all values lie beyond the thresholds, and most of those part no two."""
    distinct = np.unique(values)
    if len(values) < _FEWEST_ROWS or len(distinct) < 2:
        return False
    below = distinct.searchsorted(thresholds, side="right")
    beyond = max(below[0], len(distinct) - below[-1])
    parting = {*below.tolist()} - {0, len(distinct)}
    return bool(beyond >= 0.9 * len(distinct) and len(parting) <= len(thresholds) / 3)
