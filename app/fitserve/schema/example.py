"""Makes up a typical request, for the docs, the playground and the printed `curl`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.columns import Schema


def example_row(schema: Schema, columns: Sequence[NDArray[Any]]) -> dict[str, Any]:
    """Each column's typical value, with one changed if together they are a training row.

    Only when the data holds every such row, as a table of a few categories can, is it one of them.
    """
    schema = schema.published(columns)
    choices = [list(c.typical(values)) for c, values in zip(schema.columns, columns, strict=True)]
    typical = [values[0] for values in choices]
    variants = (
        [*typical[:position], value, *typical[position + 1 :]]
        for position, values in enumerate(choices)
        for value in values
    )
    row = next((row for row in variants if not _is_among(row, columns)), typical)
    shown = {c.name: c.show(value) for c, value in zip(schema.columns, row, strict=True)}
    return public_example(schema, shown)


def public_example(schema: Schema, example: dict[str, Any]) -> dict[str, Any]:
    """The example, with another value in place of each that could be a person's."""
    columns = [column for column in schema.columns if column.name in example]
    return example | {column.name: column.public_value(example[column.name]) for column in columns}


def _is_among(row: list[Any], columns: Sequence[NDArray[Any]]) -> bool:
    matches = [column == value for column, value in zip(columns, row, strict=True)]
    return bool(np.logical_and.reduce(matches).any())
