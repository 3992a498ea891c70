"""Decides which of a model's inputs were float32 in fitting, and so must be rounded to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitserve.compiler.frames import Feed
from fitserve.compiler.proof import differences, pipeline_answers
from fitserve.compiler.survey import Use
from fitserve.errors import UsageError, listed
from fitserve.importing.data import Data
from fitserve.importing.rows import Accepted
from fitserve.schema.columns import NumberColumn, Schema

_LARGEST_EXACT = 2**24
_FLOAT32_ROUNDING = 1e-4


def float32_inputs(
    feed: Feed, schema: Schema, uses: Mapping[str, Use], data: Data
) -> frozenset[str]:
    """By the data's own types, or else by what the model has learnt."""
    shown = data.narrow or {name for name, use in uses.items() if use.float32}
    if not shown:
        return frozenset()
    others = {*feed.levels, *(c.name for c in schema.columns if c.type in ("date", "text"))}
    # An array has one type, and a column that is never read widens no other.
    narrow = {n for n in feed.names if n in shown or n not in uses or feed.form == "array"}
    return frozenset(narrow - others)


def check_whole_numbers(model: Any, feed: Feed, rows: Accepted) -> None:
    """Whole numbers leave no sign of their type in a model. Raises if its answers hang on that."""
    large = [
        column.name
        for column in rows.schema.columns
        if isinstance(column, NumberColumn)
        and column.type == "integer"
        and max(-column.low, column.high) > _LARGEST_EXACT
    ]
    if not large:
        return

    def answers(float32: frozenset[str]) -> Any:
        own = replace(feed, float32=float32)
        chunks = own.chunks(own.values(rows.schema, rows.columns))
        return np.concatenate([pipeline_answers(model, chunk) for chunk in chunks])

    narrow, wide = answers(feed.float32.union(large)), answers(feed.float32.difference(large))
    if differences(narrow, wide).max() > _FLOAT32_ROUNDING:
        raise UsageError(
            f"The model was fitted on float32, and its answers hang on whether {listed(large)} "
            "had that type too, which the data does not say. Save the frame that it was fitted on "
            "with `to_parquet`, and give that as --data."
        )
