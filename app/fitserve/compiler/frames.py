"""From a schema's columns to what a scikit-learn pipeline takes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitserve.schema.columns import CategoryColumn, Column, DateColumn, Schema
from fitserve.scoring.steps import Columns

_CHUNK_ROWS = 5_000

Form = Literal["frame", "array", "texts"]
Values = Mapping[str, Any]
"""By name, each column as the pipeline takes it: an array, or a pandas categorical."""


@dataclass(frozen=True)
class Feed:
    """How a pipeline takes its rows.

    `names` are its inputs in order; one that the schema lacks is an input that it never reads.
    `levels` holds what each code of a category column is to the pipeline: the categories, then an
    unseen value, then a missing one. A boolean column that an encoder reads has levels too. They
    are a pandas categorical where the pipeline needs one.
    """

    names: tuple[str, ...]
    levels: Mapping[str, Any]
    form: Form = "frame"
    float32: frozenset[str] = frozenset()

    @classmethod
    def of(cls, schema: Schema) -> "Feed":
        """The feed of a pipeline that fitserve trains."""
        levels = {
            column.name: [*column.categories, unseen_among(column.categories), math.nan]
            for column in schema.columns
            if isinstance(column, CategoryColumn)
        }
        return cls(schema.names, levels)

    def values(self, schema: Schema, columns: Columns) -> Values:
        pairs = zip(schema.columns, columns, strict=True)
        return {column.name: self._values(column, values) for column, values in pairs}

    def rows(self, values: Values) -> Any:
        if self.form == "texts":
            return list(values[self.names[0]])
        unread = np.zeros(len(next(iter(values.values()))), np.float32 if self.float32 else float)
        inputs = {name: values.get(name, unread) for name in self.names}
        # pandas would turn an array of strings into its own type, and a None in it into NaN.
        objects = [name for name, own in inputs.items() if own.dtype == object]
        frame = pd.DataFrame(inputs | {n: pd.Series(inputs[n], dtype=object) for n in objects})
        return frame.to_numpy() if self.form == "array" else frame

    def chunks(self, values: Values) -> Iterator[Any]:
        """The rows in parts, since a pipeline can need much memory for each."""
        for start in range(0, len(next(iter(values.values()))), _CHUNK_ROWS):
            yield self.rows(
                {name: own[start : start + _CHUNK_ROWS] for name, own in values.items()}
            )

    def _values(self, column: Column, values: NDArray[Any]) -> Any:
        if (levels := self.levels.get(column.name)) is not None:
            return as_array(levels)[np.nan_to_num(values, nan=-1).astype(np.intp)]
        if isinstance(column, DateColumn):
            seconds = np.rint(np.nan_to_num(values) * 86400).astype("datetime64[s]")
            return np.where(np.isnan(values), np.datetime64("NaT", "s"), seconds)
        return np.asarray(values, np.float32 if column.name in self.float32 else column.dtype)


def as_array(levels: Any) -> Any:
    """Categories in the type that a column of them has."""
    if isinstance(levels, pd.Categorical):
        return levels
    numeric = all(type(level) in (int, float) and not abs(level) > 2**53 for level in levels)
    return np.array(levels, dtype=np.float64 if numeric else object)


def to_frame(schema: Schema, columns: Columns) -> pd.DataFrame:
    """Rows as a pipeline that fitserve trains takes them."""
    feed = Feed.of(schema)
    frame: pd.DataFrame = feed.rows(feed.values(schema, columns))
    return frame


def unseen_among(categories: Sequence[Any]) -> Any:
    """A value of the categories' own kind that is none of them."""
    if categories and not any(isinstance(category, str) for category in categories):
        return max(categories) + 1
    unseen = "(unseen)"
    while unseen in categories:
        unseen += "?"
    return unseen
