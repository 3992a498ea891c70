"""Reads a column as the server will, and settles what it tells callers of its values."""

import sys
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import BadTable, CannotTrain, quoted
from fitserve.schema.columns import BooleanColumn, Column, ColumnRule, NumberColumn, Schema
from fitserve.schema.validator import Batch, Validator
from fitserve.scoring.derivation import LARGEST
from fitserve.tables.ambiguous import column_notes
from fitserve.tables.inference import infer_column
from fitserve.tables.table import Table
from fitserve.training.dataset import Positions, TypedColumn
from fitserve.training.preparation.outliers import without_outliers
from fitserve.training.preparation.probes import subsample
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
    name, batch = column.name, _validated(table, column)
    if problems := batch.problems:
        others = f" So do {len(problems) - 1:,} more." if len(problems) > 1 else ""
        raise CannotTrain(
            f"The cell of column {quoted(name)} at {table.place(problems[0].row or 0)} breaks the "
            f"column's rule. {problems[0].message}{others} Mend the data or the rule."
        )
    return batch.columns[0]


def _validated(table: Table, column: Column) -> Batch:
    """Beside a filled column, since a row with no value at all would be refused as empty."""
    filled = NumberColumn(name=f"{column.name}_", low=0, high=0)
    cells = {
        column.name: table.columns[column.name].cells(column),
        filled.name: np.zeros(len(table)),
    }
    validator = Validator(Schema(columns=(column, filled)), max_text=sys.maxsize)
    return validator.columns(cells, keep_going=True)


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
    orders = [time_keys(subsample(years)) for years in [*dates.values()][:_MOST_TIMES]]
    orders += [] if times is None else [subsample(times)]
    marked = dict(features)
    for name, (column, values) in features.items():
        if isinstance(column, NumberColumn) and (
            name in dates or any(rises(subsample(values), keys) for keys in orders)
        ):
            marked[name] = column.model_copy(update={"rising": True}), values
    return marked


def open_to_callers(
    pair: TypedColumn, table: Table, unlabelled: Table, live: Schema | None, recipe: Recipe
) -> TypedColumn:
    """The column, taking what `unlabelled` rows hold and what the live version took.

    A file's rows with no label are often the very ones to score. A recipe's rule counts first.
    """
    column, values = pair
    name, rule = column.name, recipe.columns.get(column.name, ColumnRule())
    old = live.columns[live.names.index(name)] if live and name in live.names else None
    if old and rule.nullable is not False and not set(old.gaps) <= set(column.gaps):
        wider = column.model_copy(update={"gaps": tuple(sorted({*column.gaps, *old.gaps}))})
        wider = wider.model_copy(update={"nullable": True})
        loses_values = (
            wider.filled(_validated(table, wider).columns[0]) < column.filled(values)
        ).any()
        if not (loses_values or (old.sentinels and name in recipe.constrained)):
            column = column.model_copy(update={"gaps": wider.gaps})
    problems = _validated(unlabelled, column).problems if len(unlabelled) else ()
    faults, changes = {each.kind for each in problems}, {}
    if rule.nullable is None and ("missing" in faults or (old and old.nullable)):
        changes["nullable"] = True
    if rule.categories is None and "category" in faults:
        changes["closed"] = False
    return column.model_copy(update=changes), values


def pinned(recipe: Recipe, column: Column) -> ColumnRule:
    """The rule with the type that was found, unless declaring it would refuse more numbers."""
    rule = recipe.columns.get(column.name, ColumnRule())
    lenient = column.type == "integer" or (isinstance(column, BooleanColumn) and column.numeric)
    return rule if lenient else rule.model_copy(update={"type": column.type})
