"""Makes up the rows on which a plan is most likely to differ from its pipeline."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.columns import (
    BooleanColumn,
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    Schema,
    TextColumn,
)
from fitserve.scoring.features import Clip, Columns, Scale
from fitserve.scoring.plan import Plan, Trees

ODD_TEXTS = (
    "",
    "Call me when you get home, I have a question about the free tickets",
    "WIN a £1000 prize!!! Text YES to 80085 now now now",
    "a I  x\ty\n\nz \r\n ok",
    "Café crème, İstanbul, STRAẞE, ΟΔΟΣ, ﬁne, e\u0301, ①",
    "很好吃，送餐很快 😀 👩\u200d👩\u200d👧",
    " \u00a0non\u2003breaking\u2028line\x1cfile\x85next\x00nul ",
    " ",
    "ha" * 400,
    "the and of to in it is you " * 40,
)

# 0001-01-01, either side of 1970, a leap day's last second, and 9999-12-31.
_ODD_DAYS = (-719162.0, -1 / 86400, 0.0, (19783 * 86400 - 1) / 86400, 2932896.0)
_MOST_VALUES = 300
_MOST_THRESHOLDS = 1000
_MIXED_ROWS = 200


def edge_rows(schema: Schema, plan: Plan, columns: Columns) -> list[NDArray[Any]]:
    """Given rows with one value swapped for an odd one, then rows of several mildly odd values."""
    random = np.random.default_rng(0)
    on_thresholds = _on_thresholds(plan, random)
    mild = [mild_values(column) for column in schema.columns]
    odd = []
    for at, column in enumerate(schema.columns):
        values = [*mild[at], *_extremes(column, columns[at], random)]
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


def mild_values(column: Column) -> list[Any]:
    """Made-up values of a column, with a gap and an unseen category if it takes them."""
    values: list[Any]
    if isinstance(column, TextColumn):
        return list(ODD_TEXTS)
    if isinstance(column, CategoryColumn):
        count = len(column.categories)
        values = [*range(0, count, count // _MOST_VALUES + 1)]
        values += [] if column.closed else [column.unseen_code]
    elif isinstance(column, BooleanColumn):
        values = [0.0, 1.0]
    else:
        values = [column.low * (1 - part) + column.high * part for part in (0.1, 0.3, 0.5, 0.8)]
        if column.type != "number":
            values = [float(round(value)) for value in values]
    return [*values, column.gap_value] if column.fillable else values


def _extremes(column: Column, seen: NDArray[Any], random: np.random.Generator) -> list[Any]:
    if isinstance(column, DateColumn):
        return [column.low, column.high, *_ODD_DAYS]
    some = random.choice(seen, 8).tolist()
    if isinstance(column, TextColumn):
        return [*map(str.upper, some), *(text[::-1] for text in some), "  ".join(some)[:20_000]]
    if not isinstance(column, NumberColumn):
        return []
    span = column.high - column.low or 1.0
    beyond = [
        end for far in (1, 100) for end in (column.low - far * span, column.high + far * span)
    ]
    rounded = [round(value, digits) for value in some for digits in (0, 1)]
    values = [column.low, column.high, 0.0, -1.0, 1e-300, *beyond, *rounded]
    return [value for value in values if math.isfinite(value)]


def _on_thresholds(plan: Plan, random: np.random.Generator) -> dict[int, list[float]]:
    """By column, values that land on a tree's threshold and on the floats either side of it."""
    if not isinstance(trees := plan.head, Trees):
        return {}
    features = plan.slots().features
    values: dict[int, list[float]] = {}
    splits = (trees.input >= 0) & (trees.input < len(plan.inputs)) & (abs(trees.threshold) < 1e30)
    for node in random.permutation(np.flatnonzero(splits))[:_MOST_THRESHOLDS]:
        slot, edge = plan.inputs[trees.input[node]], trees.threshold[node]
        near = np.array([edge, np.float32(edge)])
        while isinstance(feature := features.get(slot), Scale | Clip):
            if isinstance(feature, Scale):
                near = (near - feature.add) / feature.multiply * feature.divide + feature.subtract
            slot = feature.sources[0]
        around = [*near, *np.nextafter(near[0], [-np.inf, np.inf])]
        values.setdefault(slot, []).extend(filter(math.isfinite, around))
    return values
