"""Makes up the rows on which a plan is most likely to differ from its pipeline."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.columns import NumberColumn, Schema
from fitserve.scoring.features import Clip, Scale
from fitserve.scoring.heads import Head
from fitserve.scoring.plan import Plan
from fitserve.scoring.steps import NUMBER, Columns

_MOST_THRESHOLDS = 1000
_MIXED_ROWS = 200


def edge_rows(schema: Schema, plan: Plan, columns: Columns) -> list[NDArray[Any]]:
    """Given rows with one value swapped for an odd one, then rows of several mildly odd values."""
    random = np.random.default_rng(0)
    on_thresholds = _on_thresholds(plan, random)
    mild = [column.mild_values() for column in schema.columns]
    odd = []
    for at, column in enumerate(schema.columns):
        values = [*mild[at], *column.extreme_values(columns[at], random)]
        if isinstance(column, NumberColumn):
            values += on_thresholds.get(at, [])
        odd.append(values)
    ends = np.cumsum([len(values) for values in odd])
    picked = random.integers(len(columns[0]), size=ends[-1] + _MIXED_ROWS)
    rows = [column[picked] for column in columns]
    for column, values, own, end in zip(rows, odd, mild, ends, strict=True):
        column[end - len(values) : end] = values
        swapped = ends[-1] + np.flatnonzero(random.random(_MIXED_ROWS) < 0.5)
        column[swapped] = [own[at] for at in random.integers(len(own), size=len(swapped))]
    return rows


def _on_thresholds(plan: Plan, random: np.random.Generator) -> dict[int, list[float]]:
    """By column, values that land on a tree's threshold and on the floats either side of it."""
    steps, shapes = plan.by_slot(), plan.shapes()
    heads = [step for step in plan.steps if isinstance(step, Head)]
    values: dict[int, list[float]] = {}
    for head in heads:
        inputs, thresholds = head.thresholds()
        numbers = sum(shapes[slot] == NUMBER for slot in head.sources)
        splits = np.flatnonzero((inputs < numbers) & (abs(thresholds) < 1e30))
        for node in random.permutation(splits)[: math.ceil(_MOST_THRESHOLDS / len(heads))]:
            slot, edge = head.sources[inputs[node]], thresholds[node]
            near = np.array([edge, np.float32(edge)])
            while isinstance(step := steps.get(slot), Scale | Clip):
                if isinstance(step, Scale):
                    near = (near - step.add) / step.multiply * step.divide + step.subtract
                slot = step.sources[0]
            around = [*near, *np.nextafter(near[0], [-np.inf, np.inf])]
            values.setdefault(slot, []).extend(filter(math.isfinite, around))
    return values
