"""Takes the data's rows through a model's schema, and says what became of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import BadTable, Problem, quoted
from fitserve.report.wording import counted
from fitserve.schema.columns import CategoryColumn, NumberColumn, Remark, Schema
from fitserve.schema.validator import Validator
from fitserve.tables.table import Table

_ODD_CATEGORIES = {
    "unseen": "a category that the pipeline was not fitted on",
    "respelt": "another spelling than the pipeline was fitted on, which draws a warning",
}


@dataclass(frozen=True)
class Accepted:
    """The rows that a model takes. Its `schema` knows which of their categories may be named."""

    schema: Schema
    columns: list[NDArray[Any]]
    positions: list[int]
    notes: list[Finding]


def accepted(
    schema: Schema,
    cells: Mapping[str, Sequence[Any]],
    table: Table,
    failures: Sequence[Problem] = (),
) -> Accepted:
    """Raises BadTable if most rows are refused, by the schema or as the model's own `failures`."""
    batch = Validator(schema).columns(cells, fill=True, keep_going=True)
    problems = [*batch.problems, *failures]
    rows = sorted(set(range(len(table))).difference(problem.row for problem in problems))
    notes = [_left_out(problems[0], len(rows), table)] if problems else []
    columns, described = [values[rows] for values in batch.columns], []
    for column, values in zip(schema.columns, columns, strict=True):
        if isinstance(column, CategoryColumn):
            notes += _odd_categories(column, cells[column.name])
            column = column.counted(values)
        elif isinstance(column, NumberColumn) and np.isnan(values).all():
            message = f"{quoted(column.name)} is empty, so any number in it but 0 draws a warning."
            notes.append(Finding("empty_column", message, column.name))
        described.append(column)
    return Accepted(Schema(columns=tuple(described), ignored=schema.ignored), columns, rows, notes)


def _left_out(first: Problem, kept: int, table: Table) -> Finding:
    field = f", column {quoted(first.field)}" if first.field else ""
    count = f"{len(table) - kept:,} of the data's {counted(len(table), 'row')}"
    where = f"The model refuses {count}. The first is {table.place(first.row or 0)}{field}"
    if kept < len(table) / 2:
        raise BadTable(f"{where}: {first.message} Give --data as the pipeline takes it.")
    detail = f"{where}: {first.message} They were left out."
    return Finding("rows_left_out", f"{where}. They were left out.", first.field, detail=detail)


def _odd_categories(column: CategoryColumn, cells: Sequence[Any]) -> list[Finding]:
    kinds = {c: read.kind for c in set(cells) if isinstance(read := column.read(c), Remark)}
    notes = []
    for kind, what in _ODD_CATEGORIES.items():
        if odd := [cell for cell in cells if kinds.get(cell) == kind]:
            said = f"In {counted(len(odd), 'row')}, {quoted(column.name)} holds {what}"
            detail = f"{said}, such as {quoted(odd[0])}."
            notes.append(Finding(f"{kind}_category", f"{said}.", column.name, odd[0], detail))
    return notes
