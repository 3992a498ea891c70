"""From a table and a recipe to a dataset: picks the rows, types the columns and drops some."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fitserve.errors import CannotTrain, InvalidInput, UsageError, quoted, suggestion
from fitserve.notes import Note
from fitserve.schema.columns import Column, Schema
from fitserve.schema.gaps import NO_VALUE
from fitserve.schema.names import find_column
from fitserve.schema.rules import ColumnRule
from fitserve.schema.spellings import category_key
from fitserve.schema.validator import Validator
from fitserve.tables.inference import infer_column
from fitserve.tables.table import Table
from fitserve.training.dataset import Dataset, Target, TypedColumn
from fitserve.training.preparation import leaks, screening
from fitserve.training.preparation.target import LARGEST, labelled_rows, read_target
from fitserve.training.recipe.sections import Recipe, Rows
from fitserve.training.selection.search import improves_fit
from fitserve.training.sources import title


class Prepared(NamedTuple):
    """The dataset, and its recipe with every column settled."""

    data: Dataset
    recipe: Recipe


def prepare(table: Table, recipe: Recipe) -> Prepared:
    recipe = _with_real_names(recipe, table)
    table = replace(table, gaps=frozenset(gap.strip().casefold() for gap in recipe.data.gaps))
    table, notes = _chosen_rows(table, recipe)
    dropped = _unwanted(table, recipe)
    wanted = [name for name in table.columns if name != recipe.target and name not in dropped]
    if recipe.rows.complete and wanted:
        pairs = (_typed(table, name, recipe.columns.get(name)) for name in wanted)
        filled = [column.filled(values) for column, values in pairs]
        table = _taken(table, np.flatnonzero(np.all(filled, axis=0)).tolist(), "had a gap", notes)
    target, target_notes = read_target(table, recipe.target, recipe.task, recipe.labels)
    typed = {name: _typed(table, name, recipe.columns.get(name)) for name in wanted}
    dropped |= _screened(typed, recipe, target)
    typed = {name: pair for name, pair in typed.items() if name not in dropped}
    dropped |= _weigh_names(table, typed, recipe, target)
    dropped = {name: dropped[name] for name in table.columns if name in dropped}
    if not typed:
        reasons = "".join(f" {quoted(name)}: {why}." for name, why in [*dropped.items()][:12])
        advice = " To use one all the same, give --keep COLUMN." if dropped else ""
        raise CannotTrain(
            f"No column is left to predict {quoted(target.name)} from.{reasons}{advice}"
        )
    notes += target_notes
    notes += [
        Note(
            "leak",
            f"{quoted(name)} alone {doubt}. If the target was made from it, or it is known only "
            "afterwards, leave it out with --drop.",
            name,
        )
        for name, pair in typed.items()
        if name not in recipe.columns and (doubt := leaks.suspicion(*pair, target))
    ]
    settled = {
        "task": target.task,
        "other_columns": "drop",
        "columns": {name: _pinned(recipe, column) for name, (column, _) in typed.items()},
        "drop": dropped,
    }
    data = Dataset.of([*typed.values()], target, ignored=[target.name, *dropped])
    if recipe.example is not None:
        try:
            Validator(data.schema).row(recipe.example)
        except InvalidInput as error:
            raise UsageError(f"The recipe's [example] is not a valid request: {error}") from None
    return Prepared(replace(data, notes=tuple(notes)), recipe.model_copy(update=settled))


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


def _with_real_names(recipe: Recipe, table: Table) -> Recipe:
    def real(by_name: dict[str, Any]) -> dict[str, Any]:
        return {column_named(name, table, source): value for name, value in by_name.items()}

    source = title(recipe.data)
    target = column_named(recipe.target, table, source)
    columns, drop = real(recipe.columns), real(recipe.drop)
    if target in columns or target in drop:
        raise UsageError(f"{quoted(target)} is the target, so it cannot be kept, typed or dropped.")
    for name in columns.keys() & drop.keys():
        raise UsageError(f"{quoted(name)} is both used and dropped. Remove it from one of the two.")
    rows = Rows(complete=recipe.rows.complete, where=real(recipe.rows.where))
    return recipe.model_copy(
        update={"target": target, "columns": columns, "drop": drop, "rows": rows}
    )


def _chosen_rows(table: Table, recipe: Recipe) -> tuple[Table, list[Note]]:
    notes = list(table.notes)
    for name, values in recipe.rows.where.items():
        cells = [category_key(cell or "") for cell in table.columns[name]]
        allowed, present = {category_key(str(value)) for value in values}, dict.fromkeys(cells)
        for value in sorted(allowed - present.keys()):
            raise UsageError(
                f"'rows.where' asks for {quoted(value)}, which is not in column {quoted(name)}. "
                + suggestion(value, present)
            )
        rows = [row for row, cell in enumerate(cells) if cell in allowed]
        table = _taken(table, rows, f"failed the filter on {quoted(name)}", notes)
    rows = labelled_rows(table.columns[recipe.target])
    return _taken(table, rows, f"had no label in {quoted(recipe.target)}", notes), notes


def _taken(table: Table, rows: list[int], fault: str, notes: list[Note]) -> Table:
    if len(rows) == len(table):
        return table
    message = f"Left out {len(table) - len(rows):,} of {len(table):,} rows, which {fault}."
    notes.append(Note("rows_left_out", message))
    return table.take(rows)


def _unwanted(table: Table, recipe: Recipe) -> dict[str, str]:
    """The columns that are dropped before they are even typed."""
    dropped = dict(recipe.drop)
    for name, cells in table.columns.items():
        if name == recipe.target or name in recipe.columns or name in dropped:
            continue
        if recipe.other_columns == "drop":
            dropped[name] = "not listed in the recipe"
        elif _is_empty(cells):
            dropped[name] = "empty"
        elif all(cell is None or (cell.startswith('{"') and cell[-1] == "}") for cell in cells):
            dropped[name] = "holds JSON objects: give each of their fields a column"
    return dropped


def _is_empty(cells: Iterable[str | None]) -> bool:
    return all(cell is None or cell.casefold() in NO_VALUE for cell in cells)


def _typed(table: Table, name: str, rule: ColumnRule | None) -> TypedColumn:
    column = infer_column(table, name, rule or ColumnRule())
    validator = Validator(Schema(columns=(column,)), max_text=sys.maxsize)
    batch = validator.columns({name: table.columns[name]}, keep_going=True)
    if problems := [problem for problem in batch.problems if problem.kind != "empty_row"]:
        others = f" So do {len(problems) - 1:,} more." if len(problems) > 1 else ""
        raise CannotTrain(
            f"The cell of column {quoted(name)} at {table.place(problems[0].row or 0)} breaks the "
            f"column's rule. {problems[0].message}{others} Mend the data or the rule."
        )
    values = batch.columns[0]
    if values.dtype.kind == "f" and (huge := np.flatnonzero(np.abs(values) > LARGEST)).size:
        raise CannotTrain(
            f"Column {quoted(name)} holds {values[huge[0]]:g} at {table.place(huge[0])}, and "
            f"training takes numbers up to {LARGEST:g}. Empty that cell, or rescale the column."
        )
    return column, values


def _screened(typed: dict[str, TypedColumn], recipe: Recipe, target: Target) -> dict[str, str]:
    """The reasons to drop columns, among those that the recipe does not ask for."""
    reasons = {}
    for name, pair in typed.items():
        if name in recipe.columns:
            continue
        if reason := screening.uselessness(*pair, target) or leaks.leak(*pair, target):
            reasons[name] = reason
    asked_first = sorted(typed, key=lambda name: name not in recipe.columns)
    repeats = screening.repeats(typed[name] for name in asked_first if name not in reasons)
    return reasons | {name: why for name, why in repeats.items() if name not in recipe.columns}


def _weigh_names(
    table: Table, typed: dict[str, TypedColumn], recipe: Recipe, target: Target
) -> dict[str, str]:
    """Take names and titles out of `typed`, or make them text if the model needs them.

    Nothing in their look tells a passenger's name from a product's title.
    """
    doubtful = [n for n in typed if n not in recipe.columns and screening.holds_names(*typed[n])]
    others = [pair for name, pair in typed.items() if name not in doubtful]
    reasons = {}
    for name in doubtful:
        if typed[name][0].type != "text":
            typed[name] = _typed(table, name, ColumnRule(type="text"))
        if len(typed) > 1 and not improves_fit(typed[name], others, target):
            texts = [text for text in typed[name][1] if text]
            numeric = sum(text[0].isdigit() for text in texts) > 0.9 * len(texts)
            reasons[name] = (
                "codes, or numbers in a spelling that is not read: if so, write them plainly"
                if numeric
                else "names or codes, which add little to the other columns"
            )
            del typed[name]
    return reasons


def _pinned(recipe: Recipe, column: Column) -> ColumnRule:
    """The rule with the type that was found. Not 'integer': declared, that refuses fractions."""
    rule = recipe.columns.get(column.name, ColumnRule())
    return rule if column.type == "integer" else rule.model_copy(update={"type": column.type})
