"""The rows that a model learns from, typed and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.columns import Column, Schema
from fitserve.training.folds import Positions
from fitserve.training.target import Target

Typed = tuple[Column, NDArray[Any]]
"""A column and its values."""


@dataclass(frozen=True)
class Dataset:
    """One array for each column of the schema, and the target."""

    schema: Schema
    columns: list[NDArray[Any]]
    target: Target

    def __len__(self) -> int:
        return len(self.target.truth)

    @property
    def width(self) -> int:
        """How many numbers a model answers for one row."""
        return len(self.target.classes) if self.target.classes else 1

    @property
    def strata(self) -> Positions:
        """Each row's class. A regression has one for all rows."""
        return self.target.truth if self.target.classes else np.zeros(len(self), dtype=np.intp)

    def of_type(self, *types: str) -> list[Typed]:
        pairs = zip(self.schema.columns, self.columns, strict=True)
        return [(column, values) for column, values in pairs if column.type in types]

    def take(self, rows: Positions) -> "Dataset":
        target = replace(self.target, truth=self.target.truth[rows])
        return Dataset(self.schema, [values[rows] for values in self.columns], target)

    @classmethod
    def of(cls, pairs: Sequence[Typed], target: Target, ignored: Sequence[str] = ()) -> "Dataset":
        schema = Schema(columns=tuple(column for column, _ in pairs), ignored=tuple(ignored))
        return cls(schema, [values for _, values in pairs], target)


def filled_rows(column: Column, values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which rows have a value in the column, and not a gap."""
    return np.asarray(~np.isnan(values) if values.dtype.kind == "f" else values != column.gap_value)
