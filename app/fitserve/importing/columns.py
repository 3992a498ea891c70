"""Gives an imported pipeline its schema.

The fitted steps say which columns are categories, what those are and which gaps can be filled. The
data gives the other columns' types and ranges.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitserve.compiler.frames import Feed
from fitserve.compiler.proof import pipeline_answers
from fitserve.compiler.survey import Inputs, Use
from fitserve.errors import BadTable, UsageError, listed, quoted, suggestion
from fitserve.schema.columns import (
    BooleanColumn,
    CategoryColumn,
    Column,
    NumberColumn,
    Schema,
    TextColumn,
)
from fitserve.schema.gaps import NO_VALUE, PANDAS_GAPS
from fitserve.schema.names import match_columns
from fitserve.schema.rules import ColumnRule
from fitserve.schema.spellings import NUMBER
from fitserve.scoring.steps import Columns
from fitserve.tables.inference import MOST_CLOSED, infer_column
from fitserve.tables.table import Table


def input_names(inputs: Inputs, table: Table, target: str | None) -> tuple[str, ...]:
    """A name for each of the pipeline's inputs: its own, or else the data's, in order."""
    if inputs.names is not None:
        return inputs.names
    names = [name for name in table.columns if name != target]
    if inputs.form == "texts" and len(names) > 1:
        names = [name for name in names if _is_text(table, name)] or names
    if len(names) != len(inputs.uses):
        takes = f"{len(inputs.uses)} unnamed columns" if inputs.form == "array" else "one text"
        raise UsageError(
            f"The pipeline takes {takes}, and the data offers {len(names)}: {listed(names)}. Give "
            "--data with only the pipeline's columns, in the order of fitting, and name any "
            "column of answers with --target."
        )
    return tuple(names)


def headings_read(inputs: Inputs, names: Sequence[str], table: Table) -> dict[str, str]:
    """For each input that the pipeline reads, the table's column that holds it."""
    headings, columns = {}, list(table.columns)
    matches = match_columns(names, columns)
    for name, use in zip(names, inputs.uses, strict=True):
        if not use.kinds:
            continue
        if len(matches[name]) != 1:
            raise UsageError(
                f"The pipeline reads the column {quoted(name)}, which the data lacks. Give --data "
                f"with the columns that it was fitted on. {suggestion(name, table.columns)}"
            )
        headings[name] = columns[matches[name][0]]
    return headings


def schema_of(
    pipeline: Any, inputs: Inputs, names: tuple[str, ...], table: Table
) -> tuple[tuple[Column, ...], Feed]:
    """The columns that the pipeline reads, from a table that has them under those names."""
    uses = {name: use for name, use in zip(names, inputs.uses, strict=True) if use.kinds}
    columns = tuple(_column(table, name, use) for name, use in uses.items())
    levels = {name: use.levels for name, use in uses.items() if "category" in use.kinds}
    for column in columns:
        if isinstance(column, BooleanColumn) and column.name in levels:
            levels[column.name] = [False, True, False, uses[column.name].gap]
    feed = Feed(names, levels, inputs.form)
    prober = _Prober(pipeline, feed, Schema(columns=columns))
    takes_all_gaps = prober.answers({at: column.gap_value for at, column in enumerate(columns)})
    settled = []
    for at, (column, use) in enumerate(zip(columns, uses.values(), strict=True)):
        fillable = takes_all_gaps or prober.answers({at: column.gap_value})
        found = {
            "fillable": fillable,
            "nullable": fillable and (use.expects_gaps or column.nullable),
        }
        if isinstance(column, CategoryColumn) and not column.closed:
            found["closed"] = not prober.answers({at: column.unseen_code})
        settled.append(column.model_copy(update=found))
    return tuple(settled), feed


class _Prober:
    """Asks the pipeline itself whether it can compute with a value."""

    def __init__(self, pipeline: Any, feed: Feed, schema: Schema) -> None:
        self._pipeline, self._feed, self._schema = pipeline, feed, schema
        self._usual = [column.mild_values()[0] for column in schema.columns]

    def answers(self, odd: dict[int, Any]) -> bool:
        row: Columns = [
            np.array([odd.get(at, self._usual[at])], dtype=column.dtype)
            for at, column in enumerate(self._schema.columns)
        ]
        try:
            answers = pipeline_answers(self._pipeline, self._feed.rows(self._schema, row))
        except (ValueError, TypeError):
            return False
        return bool(np.isfinite(answers).all())


def _column(table: Table, name: str, use: Use) -> Column:
    cells = table.columns[name]
    if "text" in use.kinds:
        return TextColumn(name=name, nullable=None in cells)
    if "date" in use.kinds:
        return infer_column(table, name, ColumnRule(type="date"))
    if "category" not in use.kinds:
        return _quantity(table, name)
    categories = tuple(map(_spelt, use.categories))
    gaps = PANDAS_GAPS | {_spelt(use.gap).casefold()}
    gaps -= {category.strip().casefold() for category in categories}
    nullable = any(cell is None or cell.casefold() in gaps for cell in cells)
    if [*map(type, use.categories)] == [bool, bool]:
        return BooleanColumn(name=name, nullable=nullable)
    # A step that takes the category as a number too would need an unseen one's own value.
    closed = len(categories) <= MOST_CLOSED or "number" in use.kinds
    numeric = not any(isinstance(category, str) for category in use.categories)
    padded = numeric and any(cell and cell[0] == "0" and cell[1:].isdigit() for cell in cells)
    return CategoryColumn(
        name=name,
        categories=categories,
        closed=closed,
        padded=padded,
        nullable=nullable,
        gaps=tuple(sorted(gaps)),
    )


def _quantity(table: Table, name: str) -> Column:
    cells = table.columns[name]
    values = [cell for cell in dict.fromkeys(cells) if cell and cell.casefold() not in NO_VALUE]
    if not values:
        raise BadTable(f"Column {quoted(name)} is empty. Give --data that shows its range.")
    if {value.casefold() for value in values} <= {"true", "false"}:
        return infer_column(table, name, ColumnRule(type="boolean"))
    for value in values:
        if not (NUMBER.fullmatch(value) and math.isfinite(float(value))):
            raise BadTable(
                f"Column {quoted(name)}, {table.place(cells.index(value))}: {quoted(value)} is not "
                "a number, and the pipeline reads this column as one. Give --data as the pipeline "
                "takes it, or make the encoding a step of the pipeline."
            )
    column = infer_column(table, name, ColumnRule(type="number"))
    if isinstance(column, NumberColumn) and all(float(value).is_integer() for value in values):
        return column.model_copy(update={"type": "integer"})
    return column


def _spelt(category: Any) -> str:
    is_whole = isinstance(category, float) and category.is_integer()
    return str(int(category) if is_whole else category)


def _is_text(table: Table, name: str) -> bool:
    try:
        return infer_column(table, name).type == "text"
    except BadTable:
        return False
