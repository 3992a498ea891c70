"""Reads a column as the server will, and settles what it tells callers of its values."""

import sys
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import BadTable, CannotTrain, quoted
from fitserve.schema.columns import BooleanColumn, Column, ColumnRule, NumberColumn, Schema
from fitserve.schema.validator import Validator
from fitserve.tables.doubts import column_notes
from fitserve.tables.inference import infer_column
from fitserve.tables.table import Table
from fitserve.training.dataset import Positions, TypedColumn
from fitserve.training.preparation.outliers import without_outliers
from fitserve.training.preparation.target import LARGEST
from fitserve.training.preparation.times import calendars, rises, time_keys
from fitserve.training.recipe.sections import Recipe

_MOST_TIMES = 5


def read_features(
    table: Table, recipe: Recipe, unused: Container[str]
) -> tuple[dict[str, TypedColumn], list[Finding]]:
    typed, notes = {}, []
    for name in table.columns:
        if name != recipe.target and name not in unused:
            rule = recipe.columns.get(name)
            typed[name] = read_column(table, name, rule)
            if not recipe.keep_outliers:
                typed[name], found = without_outliers(
                    table, typed[name], name in recipe.constrained
                )
                notes += found
            if not (rule and rule.type):
                notes += column_notes(table, typed[name][0])
            _check_size(table, typed[name])
    return typed, notes


def read_leniently(table: Table, names: Iterable[str]) -> dict[str, TypedColumn]:
    """Columns that are no features. One may have been dropped because its cells fit no type."""
    typed = {}
    for name in names:
        for rule in (None, ColumnRule(type="text")):
            with suppress(BadTable, CannotTrain):
                typed[name] = read_column(table, name, rule)
                break
    return typed


def read_column(table: Table, name: str, rule: ColumnRule | None = None) -> TypedColumn:
    column = infer_column(table, name, rule or ColumnRule())
    return column, values_of(table, column)


def values_of(table: Table, column: Column) -> NDArray[Any]:
    name, validator = column.name, Validator(Schema(columns=(column,)), max_text=sys.maxsize)
    batch = validator.columns({name: table.columns[name].cells(column)}, keep_going=True)
    if problems := [problem for problem in batch.problems if problem.kind != "empty_row"]:
        others = f" So do {len(problems) - 1:,} more." if len(problems) > 1 else ""
        raise CannotTrain(
            f"The cell of column {quoted(name)} at {table.place(problems[0].row or 0)} breaks the "
            f"column's rule. {problems[0].message}{others} Mend the data or the rule."
        )
    return batch.columns[0]


def _check_size(table: Table, pair: TypedColumn) -> None:
    """Refuse numbers that are too large to fit."""
    name, values = pair[0].name, pair[1]
    if values.dtype.kind == "f" and (huge := np.flatnonzero(np.abs(values) > LARGEST)).size:
        raise CannotTrain(
            f"Column {quoted(name)} holds {values[huge[0]]:g} at {table.place(huge[0])}, and "
            f"training takes numbers up to {LARGEST:g}. Empty that cell, or rescale the column."
        )


def with_rising(
    features: Mapping[str, TypedColumn], typed: Mapping[str, TypedColumn], times: Positions | None
) -> dict[str, TypedColumn]:
    """The features, with years and counters marked: later rows will pass their training range."""
    dates = calendars(typed)
    orders = [time_keys(years) for years in [*dates.values()][:_MOST_TIMES]]
    orders += [] if times is None else [times]
    marked = dict(features)
    for name, (column, values) in features.items():
        if isinstance(column, NumberColumn) and (
            name in dates or any(rises(values, keys) for keys in orders)
        ):
            marked[name] = column.model_copy(update={"rising": True}), values
    return marked


def taking(rows: Table, pairs: Sequence[TypedColumn], recipe: Recipe) -> list[TypedColumn]:
    """The columns, open to the missing and new values of these rows, unless a rule says otherwise.

    A file's rows with no label are often the very ones to score. Mostly empty ones are remarks.
    """
    cells = {column.name: rows.columns[column.name] for column, _ in pairs}
    is_real = [2 * row.count(None) <= len(row) for row in zip(*cells.values(), strict=True)]
    if not any(is_real):
        return [*pairs]
    taken = []
    for column, values in pairs:
        validator = Validator(Schema(columns=(column,)), max_text=sys.maxsize)
        own = {column.name: [*compress(cells[column.name], is_real)]}
        faults = {each.kind for each in validator.columns(own, keep_going=True).problems}
        rule, changes = recipe.columns.get(column.name, ColumnRule()), {}
        if "missing" in faults and rule.nullable is None:
            changes["nullable"] = True
        if "category" in faults and rule.categories is None:
            changes["closed"] = False
        taken.append((column.model_copy(update=changes), values))
    return taken


def pinned(recipe: Recipe, column: Column) -> ColumnRule:
    """The rule with the type that was found, unless declaring it would refuse more numbers."""
    rule = recipe.columns.get(column.name, ColumnRule())
    lenient = column.type == "integer" or (isinstance(column, BooleanColumn) and column.numeric)
    return rule if lenient else rule.model_copy(update={"type": column.type})
