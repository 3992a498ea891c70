"""Puts a plan's steps in the order that is fastest for one row."""

from collections.abc import Callable, Mapping, Sequence
from operator import getitem
from typing import Any

import numpy as np

from fitserve.schema.columns import CategoryColumn, Schema
from fitserve.scoring.features import Feature, Lookup
from fitserve.scoring.graph import picker, renumbered
from fitserve.scoring.steps import Runner


def row_form(
    schema: Schema, runners: Mapping[int, Runner], wanted: Sequence[int]
) -> tuple[Callable[[Sequence[Any]], list[Any]], dict[int, int]]:
    """A function from a row's values to a list of the wanted slots, and each slot's place there.

    Lookups on categories come first, as tables that one call reads. The other features of the
    columns follow, since Python's calls are faster from a loop that meets few kinds of function.
    """
    columns = len(schema.columns)
    tables: dict[int, list[float]] = {}
    features: dict[int, None] = {}
    for slot in wanted:
        if not isinstance(step := runners.get(slot), Feature):
            continue
        column = schema.columns[step.sources[0]] if step.sources[0] < columns else None
        if isinstance(step, Lookup) and isinstance(column, CategoryColumn) and _fills(step, column):
            tables[slot] = step.many(np.arange(column.missing_code + 1.0)).tolist()
        elif all(at < columns or at in tables or at in features for at in step.sources):
            features[slot] = None
    places = renumbered(columns, [*tables, *features, *wanted])
    later = [runners[slot] for slot in [*places][columns + len(tables) :]]
    forms = [each.one(*(places[slot] for slot in each.sources)) for each in later]
    first, others = forms[: len(features)], forms[len(features) :]
    entries, codes_of = [*tables.values()], picker([runners[slot].sources[0] for slot in tables])

    def filled(values: Sequence[Any]) -> list[Any]:
        row = [*values, *map(getitem, entries, codes_of(values))] if entries else [*values]
        for feature in first:
            row.append(feature(row))
        for step in others:
            row.append(step(row))
        return row

    return filled, places


def _fills(lookup: Lookup, column: CategoryColumn) -> bool:
    """Whether its table would be small for its keys. A wide column's one-hot tables would not."""
    return column.missing_code <= 32 * len(lookup.keys)
