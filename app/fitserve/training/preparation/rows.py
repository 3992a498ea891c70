"""Picks the rows to train on, and reads their target."""

from dataclasses import replace

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import UsageError, quoted, suggestion
from fitserve.schema.spellings import category_key
from fitserve.tables.table import Table
from fitserve.training.dataset import Target
from fitserve.training.preparation.columns import read_column
from fitserve.training.preparation.dropping import unwanted
from fitserve.training.preparation.outliers import stand_ins, wild_targets
from fitserve.training.preparation.target import labelled_rows, read_target
from fitserve.training.recipe.sections import Recipe


def chosen_rows(table: Table, recipe: Recipe) -> tuple[Table, Target, list[Finding]]:
    notes = table.unused_markers()
    table = table.without_missing(recipe.target)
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
    table = _taken(table, rows, f"had no label in {quoted(recipe.target)}", notes)
    if recipe.rows.complete and (
        wanted := table.columns.keys() - {recipe.target, *unwanted(table, recipe)}
    ):
        pairs = (read_column(table, name, recipe.columns.get(name)) for name in wanted)
        filled = [column.filled(values) for column, values in pairs]
        table = _taken(table, np.flatnonzero(np.all(filled, axis=0)).tolist(), "had a gap", notes)
    target, found = read_target(table, recipe.target, recipe.task, recipe.labels)
    if not recipe.keep_outliers and not target.classes:
        wild, said = wild_targets(table, target.name, target.truth)
        if wild.any():
            notes += said
            gaps = sorted(stand_ins(table, target.name, target.truth, wild))
            table = table.take(np.flatnonzero(~wild))
            target, found = read_target(table, recipe.target, "regression", recipe.labels)
            target = replace(target, stand_ins=tuple(gaps))
    return table, target, notes + found


def _taken(table: Table, rows: list[int], fault: str, notes: list[Finding]) -> Table:
    if len(rows) == len(table):
        return table
    message = f"Left out {len(table) - len(rows):,} of {len(table):,} rows, which {fault}."
    notes.append(Finding("rows_left_out", message))
    return table.take(rows)
