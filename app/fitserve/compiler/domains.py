"""Where a pipeline has no answer to be held to: out of a function's domain, or lost in rounding."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from fitserve.scoring.features import Scale
from fitserve.scoring.functions import Function
from fitserve.scoring.gaussians import Gaussians
from fitserve.scoring.graph import needed
from fitserve.scoring.heads import Head
from fitserve.scoring.plan import Plan
from fitserve.scoring.steps import Batch, Columns, Step

# As the fields of a number's column name them.
_DOMAINS: dict[str, tuple[str, float]] = {
    **dict.fromkeys(("log", "log2", "log10", "box_cox"), ("above", 0.0)),
    "log1p": ("above", -1.0),
    "sqrt": ("minimum", 0.0),
}
_LARGEST = float(np.finfo(np.float32).max)
_RELATIVE_ROUNDING = 1e-15


def column_limits(steps: Mapping[int, Step]) -> dict[int, tuple[str, float]]:
    """By column, the tightest rule under which the functions of it are defined."""
    limits: dict[int, tuple[str, float]] = {}
    for step in steps.values():
        if isinstance(step, Function) and step.name in _DOMAINS:
            (slot,) = step.sources
            while isinstance(source := steps.get(slot), Scale) and source.only_fills:
                (slot,) = source.sources
            if slot not in steps:
                rules = limits.get(slot, _DOMAINS[step.name]), _DOMAINS[step.name]
                limits[slot] = max(rules, key=lambda rule: (rule[1], rule[0] == "above"))
    return limits


def undefined_rows(plan: Plan, columns: Columns) -> NDArray[np.bool_]:
    """Which made-up rows a proof must leave out, as the pipeline may raise or give noise."""
    steps, undefined = plan.by_slot(), np.zeros(len(columns[0]), dtype=np.bool_)
    batch = Batch(steps, columns)
    with np.errstate(all="ignore"):
        for slot, step in steps.items():
            if not isinstance(step, Function | Gaussians):
                continue
            if any(isinstance(steps.get(at), Head) for at in needed(steps, step.sources)):
                continue
            if isinstance(step, Function):
                undefined |= ~(np.abs(batch[slot]) < _LARGEST) & ~np.isnan(batch[step.sources[0]])
            else:
                undefined |= -batch[slot].max(axis=1) * _RELATIVE_ROUNDING > plan.tolerance
    return undefined
