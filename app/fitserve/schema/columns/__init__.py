"""The column types, one to a file, the schema that holds a model's columns, and its example.

A column's `read` turns what a user wrote into what a plan computes with. A value that is missing,
draws a warning or is refused comes back as a `Remark`.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from fitserve.schema.columns.base import MISSING, Remark, Value, Values
from fitserve.schema.columns.boolean import BooleanColumn
from fitserve.schema.columns.category import CategoryColumn
from fitserve.schema.columns.date import DateColumn
from fitserve.schema.columns.horizon import Horizon
from fitserve.schema.columns.key import KeyColumn
from fitserve.schema.columns.number import NumberColumn
from fitserve.schema.columns.text import TextColumn

__all__ = [
    "MISSING",
    "BooleanColumn",
    "CategoryColumn",
    "Column",
    "ColumnType",
    "DateColumn",
    "KeyColumn",
    "NumberColumn",
    "Remark",
    "Schema",
    "TextColumn",
    "Value",
]

ColumnType = Literal["number", "integer", "boolean", "category", "text", "date"]
Column = Annotated[
    NumberColumn | BooleanColumn | DateColumn | CategoryColumn | TextColumn | KeyColumn,
    Field(discriminator="type"),
]


class Schema(BaseModel):
    """What a model takes: its columns in training order, and the names it lets pass unread."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[Column, ...] = Field(min_length=1)
    ignored: tuple[str, ...] = Field((), description="The target and the dropped columns.")
    horizon: Horizon | None = Field(None, exclude_if=lambda own: own is None)
    """Of a forecast: the series and the periods that its columns may name."""

    def with_columns(self, columns: Iterable[Column]) -> "Schema":
        """With other columns in the places of its own."""
        return Schema(columns=tuple(columns), ignored=self.ignored, horizon=self.horizon)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The names that have accents, by their other spelling: composed, or decomposed."""
        known = self.names + self.ignored
        spellings = {unicodedata.normalize(form, n): n for n in known for form in ("NFC", "NFD")}
        return {other: spellings[other] for other in spellings.keys() - known}

    def published(self, columns: Sequence[Values]) -> "Schema":
        """The schema as it is saved, which says nothing that few of these rows share."""
        public = (each.published(own) for each, own in zip(self.columns, columns, strict=True))
        return self.with_columns(public)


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


class ColumnRule(BaseModel):
    """A column that is always used. A request or a training row that breaks a rule is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    type: ColumnType | None = None
    """By default, the values decide."""
    description: str | None = None
    """Shown on the API's page."""
    nullable: bool | None = None
    """Whether a request may leave it out. By default, whether training saw it missing."""
    minimum: float | None = None
    """The least number allowed."""
    maximum: float | None = None
    """The greatest."""
    above: float | None = None
    """A lower bound that a number may not reach."""
    below: float | None = None
    """An upper one."""
    categories: tuple[str | int, ...] | None = None
    """The only values allowed."""
    date_format: str | None = None
    """How its dates are spelt, such as `%d/%m/%Y`."""
