"""The rows that the report puts to the model: a seeded sample, and made-up typical ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.report.findings import Findings
from fitserve.schema.columns import CategoryColumn, Column, TextColumn

Columns = list[NDArray[Any]]

FEWEST_ROWS = 5
"""A word or category is named only if this many rows share it: a rarer one may identify them."""
MOST_CATEGORIES = 30
"""The values of a column with more categories may be identifiers, and are never named."""


def shuffled(count: int) -> NDArray[np.intp]:
    return np.random.default_rng(0).permutation(count)


def sample(findings: Findings, limit: int) -> NDArray[np.intp]:
    return shuffled(len(findings.columns[0]))[:limit]


def take(findings: Findings, rows: NDArray[np.intp], characters: int = 0) -> Columns:
    """A copy of those rows. Each text is cut to so many characters, which bounds the time."""
    columns = [values[rows] for values in findings.columns]
    for column, values in zip(findings.manifest.inputs.columns, columns, strict=True):
        if isinstance(column, TextColumn):
            values[:] = [text[:characters] for text in values]
    return columns


def typical_rows(findings: Findings, count: int) -> Columns:
    """Equal rows of each column's middle or commonest value, with empty texts."""
    some = take(findings, sample(findings, 2000))
    return [
        np.full(count, _typical(column, values), dtype=column.dtype)
        for column, values in zip(findings.manifest.inputs.columns, some, strict=True)
    ]


def nameable_codes(column: CategoryColumn, codes: NDArray[Any]) -> list[int]:
    """The categories that the report may name, commonest first."""
    known = len(column.categories)
    if known > MOST_CATEGORIES:
        return []
    counts = np.bincount(codes, minlength=known)[:known]
    return [int(code) for code in np.argsort(-counts, kind="stable") if counts[code] >= FEWEST_ROWS]


def _typical(column: Column, values: NDArray[Any]) -> Any:
    if isinstance(column, TextColumn):
        return ""
    if isinstance(column, CategoryColumn):
        return np.bincount(values[values < column.unseen_code], minlength=1).argmax()
    known = np.sort(values[~np.isnan(values)])
    return known[len(known) // 2] if len(known) else np.nan
