"""Reads a column as the server will, and settles what it tells callers of its values."""

import sys
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import BadTable, CannotTrain, UsageError, quoted, suggestion
from fitserve.schema.columns import BooleanColumn, Column, NumberColumn, Schema
from fitserve.schema.names import find_column
from fitserve.schema.rules import ColumnRule
from fitserve.schema.validator import Validator
from fitserve.tables import names
from fitserve.tables.dates import looks_like_date
from fitserve.tables.inference import infer_column
from fitserve.tables.table import Table
from fitserve.training.dataset import Structure, TypedColumn
from fitserve.training.preparation.clocks import clocks, dates_of, may_be_period
from fitserve.training.preparation.order import rises, time_keys
from fitserve.training.preparation.target import LARGEST
from fitserve.training.recipe.sections import ROW_ORDER, Recipe, Rows
from fitserve.training.sources import title

_MOST_CLOCKS = 5


def column_named(name: str, table: Table, source: str) -> str:
    """The column that a user means: by its name in any case and spacing, or by its position."""
    names = list(table.columns)
    if (found := find_column(name, names)) is not None:
        return found
    positions = {"first": 0, "last": -1} | {str(n + 1): n for n in range(len(names))}
    if name in positions:
        return names[positions[name]]
    advice = suggestion(name, names)
    if not table.has_header:
        advice = (
            f"It was read as having no header, so give first, last or a position from 1 to "
            f"{len(names)}. If its first row is a header, give --header."
        )
    raise UsageError(f"Column {quoted(name)} is not in {source}. {advice}")


def with_real_names(recipe: Recipe, table: Table, absent: Container[str]) -> Recipe:
    """The recipe with each column named as the table does, and without the `absent` drops."""

    def real(by_name: dict[str, Any]) -> dict[str, Any]:
        return {column_named(name, table, source): value for name, value in by_name.items()}

    source = title(recipe.data)
    target = column_named(recipe.target, table, source)
    columns = real(recipe.columns)
    drop = real({name: why for name, why in recipe.drop.items() if name not in absent})
    if target in columns or target in drop:
        raise UsageError(f"{quoted(target)} is the target, so it cannot be kept, typed or dropped.")
    for name in columns.keys() & drop.keys():
        raise UsageError(f"{quoted(name)} is both used and dropped. Remove it from one of the two.")
    rows = Rows(complete=recipe.rows.complete, where=real(recipe.rows.where))
    keys = {"target": target, "columns": columns, "drop": drop, "rows": rows}
    for key, given in (("id", recipe.id), ("group", recipe.group), ("time", recipe.time)):
        if (
            given is None
            or (key, given) == ("time", ROW_ORDER)
            or (key == "id" and given in absent)
        ):
            continue
        keys[key] = column_named(given, table, source)
        if keys[key] == target:
            raise UsageError(f"{quoted(target)} is the target, so --{key} cannot name it.")
    if keys.get("id") in columns:
        raise UsageError(f"{quoted(str(recipe.id))} is the --id, so it cannot be kept or typed.")
    return recipe.model_copy(update=keys)


def read_column(table: Table, name: str, rule: ColumnRule | None = None) -> TypedColumn:
    column = infer_column(table, name, rule or ColumnRule())
    validator = Validator(Schema(columns=(column,)), max_text=sys.maxsize)
    batch = validator.columns({name: table.columns[name]}, keep_going=True)
    if problems := [problem for problem in batch.problems if problem.kind != "empty_row"]:
        others = f" So do {len(problems) - 1:,} more." if len(problems) > 1 else ""
        raise CannotTrain(
            f"The cell of column {quoted(name)} at {table.place(problems[0].row or 0)} breaks the "
            f"column's rule. {problems[0].message}{others} Mend the data or the rule."
        )
    return column, batch.columns[0]


def check_size(table: Table, pair: TypedColumn) -> None:
    """Refuse numbers that are too large to fit."""
    name, values = pair[0].name, pair[1]
    if values.dtype.kind == "f" and (huge := np.flatnonzero(np.abs(values) > LARGEST)).size:
        raise CannotTrain(
            f"Column {quoted(name)} holds {values[huge[0]]:g} at {table.place(huge[0])}, and "
            f"training takes numbers up to {LARGEST:g}. Empty that cell, or rescale the column."
        )


def dropped_times(table: Table, recipe: Recipe, dropped: Iterable[str]) -> dict[str, TypedColumn]:
    """The dropped columns that may tell the rows' time all the same."""
    found = {}
    for name in dropped:
        first = next(filter(None, table.columns[name]), "")
        is_named = names.tells_time(name) or names.part_of_year(name)
        if name == recipe.time:
            found[name] = read_column(table, name)
        elif is_named or looks_like_date(first) or may_be_period(first):
            # A column may have been dropped because it cannot be read.
            with suppress(BadTable, CannotTrain):
                found[name] = read_column(table, name)
    return found


def with_rising(
    features: Mapping[str, TypedColumn], typed: Mapping[str, TypedColumn], structure: Structure
) -> dict[str, TypedColumn]:
    """The features, with years and counters marked: later rows will pass their training range."""
    dated = [clock for clock in clocks(typed).values() if clock.dated]
    orders = [time_keys(clock.values) for clock in dated[:_MOST_CLOCKS]]
    times = structure.keys if structure.validation.kind == "time" else structure.times
    if times is not None:
        orders.append(times)

    def marked(column: Column, values: NDArray[Any]) -> TypedColumn:
        if not isinstance(column, NumberColumn):
            return column, values
        rising = (
            (names.is_year(column.name) and 1900 <= column.high <= 2100)
            or dates_of((column, values)) is not None
            or (names.tells_time(column.name) and rises(values))
            or any(rises(values, keys) for keys in orders)
        )
        return column.model_copy(update={"rising": True}) if rising else column, values

    return {name: marked(*pair) for name, pair in features.items()}


def pinned(recipe: Recipe, column: Column) -> ColumnRule:
    """The rule with the type that was found, unless declaring it would refuse more numbers."""
    rule = recipe.columns.get(column.name, ColumnRule())
    lenient = column.type == "integer" or (isinstance(column, BooleanColumn) and column.numeric)
    return rule if lenient else rule.model_copy(update={"type": column.type})
