"""Makes up a typical request, for the docs, the playground and the printed `curl`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    Remark,
    Schema,
    TextColumn,
)


def example_row(schema: Schema, columns: Sequence[NDArray[Any]]) -> dict[str, Any]:
    """Each column's typical value, with one changed if together they are a training row.

    Only when the data holds every such row, as a table of a few categories can, is it one of them.
    """
    choices = [list(_typical(*pair)) for pair in zip(schema.columns, columns, strict=True)]
    typical = [values[0] for values in choices]
    variants = (
        [*typical[:position], value, *typical[position + 1 :]]
        for position, values in enumerate(choices)
        for value in values
    )
    row = next((row for row in variants if not _is_among(row, columns)), typical)
    return {c.name: c.show(value) for c, value in zip(schema.columns, row, strict=True)}


def _is_among(row: list[Any], columns: Sequence[NDArray[Any]]) -> bool:
    matches = [column == value for column, value in zip(columns, row, strict=True)]
    return bool(np.logical_and.reduce(matches).any())


def _typical(column: Column, values: NDArray[Any]) -> Iterator[Any]:
    """Values that the column takes without a warning, the most typical first."""
    if isinstance(column, TextColumn):
        words = Counter(word for text in values[:2000] for word in set(text.lower().split()))
        # A word that few rows hold could be someone's name or number.
        common = sorted((-n, word) for word, n in words.items() if n >= 5 and word.isalpha())
        yield " ".join(word for _, word in common[:8]) or "an example"
        yield "another example"
    elif isinstance(column, CategoryColumn):
        counts = np.bincount(values, minlength=column.unseen_code)[: column.unseen_code]
        yield from np.argsort(-counts, kind="stable")[:5].tolist()
    elif isinstance(column, NumberColumn | DateColumn):
        yield from _typical_quantities(column, values[~np.isnan(values)])
    else:
        commoner = float((values == 1).sum() > (values == 0).sum())
        yield from (commoner, 1 - commoner)


def _typical_quantities(column: NumberColumn | DateColumn, known: NDArray[Any]) -> Iterator[float]:
    if len(known):
        for share in (0.5, 0.6, 0.4):
            value = float(np.quantile(known, share, method="lower"))
            for near in (value, value * 1.01 if column.type == "number" else value + 1):
                rounded = float(f"{near:.3g}" if column.type == "number" else round(near))
                if not isinstance(column.read(column.show(rounded)), Remark):
                    yield rounded
    yield column.low
