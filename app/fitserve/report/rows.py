"""The rows that the report puts to the model: a seeded sample, and made-up typical ones."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.report.evidence import ModelReport
from fitserve.schema.privacy import public_number

Columns = list[NDArray[Any]]


def shuffled(count: int) -> NDArray[np.intp]:
    return np.random.default_rng(0).permutation(count)


def sample(report: ModelReport, limit: int) -> NDArray[np.intp]:
    return shuffled(len(report.columns[0]))[:limit]


def take(report: ModelReport, rows: NDArray[np.intp], characters: int = 0) -> Columns:
    return cut(report.columns, rows, characters)


def cut(columns: Columns, rows: NDArray[np.intp], characters: int) -> Columns:
    """A copy of those rows. Each text is cut to so many characters, which bounds the time."""
    columns = [values[rows] for values in columns]
    for values in columns:
        if values.dtype == object:
            values[:] = [text[:characters] for text in values]
    return columns


def public(values: NDArray[Any]) -> NDArray[np.float64]:
    """Numbers as a plot may place them: a long one is rounded, since it may be a phone's."""
    return np.array([public_number(x) if math.isfinite(x) else x for x in values.tolist()], float)


def typical_rows(report: ModelReport, count: int) -> Columns:
    """Equal rows of each column's middle or commonest value, with empty texts."""
    some = take(report, sample(report, 2000))
    return [
        np.full(count, column.middle(values), dtype=column.dtype)
        for column, values in zip(report.manifest.inputs.columns, some, strict=True)
    ]
