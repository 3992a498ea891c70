"""From a schema's columns to what a scikit-learn pipeline takes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitserve.schema.columns import CategoryColumn, Column, DateColumn, Schema, TextColumn
from fitserve.scoring.steps import Columns

_CHUNK_ROWS = 5_000


@dataclass(frozen=True)
class Feed:
    """How a pipeline takes its rows.

    `names` are its inputs in order; one that the schema lacks is an input that it never reads.
    `levels` holds what each code of a category column is to the pipeline: the categories, then an
    unseen value, then a gap. A boolean column that an encoder reads has levels too.
    """

    names: tuple[str, ...]
    levels: Mapping[str, Sequence[Any]]
    form: Literal["frame", "array", "texts"] = "frame"

    @classmethod
    def of(cls, schema: Schema) -> "Feed":
        """The feed of a pipeline that fitserve trains."""
        levels = {
            column.name: [*column.categories, unseen_among(column.categories), math.nan]
            for column in schema.columns
            if isinstance(column, CategoryColumn)
        }
        return cls(schema.names, levels)

    def rows(self, schema: Schema, columns: Columns) -> Any:
        if self.form == "texts":
            return list(columns[0])
        known = {
            column.name: self._series(column, values)
            for column, values in zip(schema.columns, columns, strict=True)
        }
        frame = pd.DataFrame({name: known.get(name, 0.0) for name in self.names})
        return frame.to_numpy() if self.form == "array" else frame

    def chunks(self, schema: Schema, columns: Columns) -> Iterator[Any]:
        """The rows in parts, since a pipeline can need much memory for each."""
        for start in range(0, len(columns[0]), _CHUNK_ROWS):
            yield self.rows(schema, [column[start : start + _CHUNK_ROWS] for column in columns])

    def _series(self, column: Column, values: NDArray[Any]) -> "pd.Series[Any]":
        if (levels := self.levels.get(column.name)) is not None:
            numeric = all(
                type(level) in (int, float) and not abs(level) > 2**53 for level in levels
            )
            table = np.array(levels, dtype=np.float64 if numeric else object)
            return pd.Series(
                table[np.nan_to_num(values, nan=-1).astype(np.intp)], dtype=table.dtype
            )
        if isinstance(column, DateColumn):
            seconds = np.rint(np.nan_to_num(values) * 86400).astype("datetime64[s]")
            return pd.Series(np.where(np.isnan(values), np.datetime64("NaT", "s"), seconds))
        return pd.Series(values, dtype=object if isinstance(column, TextColumn) else np.float64)


def to_frame(schema: Schema, columns: Columns) -> pd.DataFrame:
    """Rows as a pipeline that fitserve trains takes them."""
    frame: pd.DataFrame = Feed.of(schema).rows(schema, columns)
    return frame


def unseen_among(categories: Sequence[Any]) -> Any:
    """A value of the categories' own kind that is none of them."""
    if categories and not any(isinstance(category, str) for category in categories):
        return max(categories) + 1
    unseen = "(unseen)"
    while unseen in categories:
        unseen += "?"
    return unseen
