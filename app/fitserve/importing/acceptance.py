"""Which values a model can compute with, and so which of the data's rows it accepts."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.compiler.survey import Use
from fitserve.errors import BadTable, Problem, UsageError, quoted
from fitserve.report.wording import counted
from fitserve.schema.columns import CategoryColumn, Column, NumberColumn, Remark, Schema
from fitserve.schema.spellings import find_column
from fitserve.schema.validator import Validator
from fitserve.scoring.steps import Columns
from fitserve.tables.columns import TableColumn
from fitserve.tables.table import Table

# A call costs by the column, so a wide model gets fewer, and its import stays linear.
_CELLS_TRIED = 100_000
_FEWEST_CALLS = 40


def with_limits(
    schema: Schema,
    cells: Mapping[str, TableColumn],
    answers: Callable[[Columns], bool],
    uses: Mapping[str, Use],
) -> Schema:
    """The schema that lets through no more than the model `answers`, given a row."""
    columns, known = schema.columns, [uses.get(name, Use()) for name in schema.names]
    usual = [_usual(column, cells[column.name]) for column in columns]

    def passing(odd: dict[int, Any]) -> set[int]:
        """The odd values are tried together and then in halves. What is never reached fails."""
        passed, waiting = set[int](), deque([[*odd]] if odd else [])
        for _ in range(max(_CELLS_TRIED // len(columns), _FEWEST_CALLS)):
            if not waiting:
                break
            group = waiting.popleft()
            row = dict(enumerate(usual)) | {at: odd[at] for at in group}
            if answers([np.array([row[at]], own.dtype) for at, own in enumerate(columns)]):
                passed.update(group)
            elif len(group) > 1:
                waiting += [group[: len(group) // 2], group[len(group) // 2 :]]
        return passed

    # Columns that are alike mostly pass together, so each sort is tried apart from the others.
    sorts: dict[str, dict[int, Any]] = {"imputed": {}, "nullable": {}, "whole": {}}
    for at, (column, use) in enumerate(zip(columns, known, strict=True)):
        if column.fillable:
            sort = "imputed" if use.expects_missing else "nullable" if column.nullable else "whole"
            sorts[sort][at] = column.missing_value
    fillable = set[int]().union(*map(passing, sorts.values()))
    nullable = fillable - sorts["whole"].keys()
    unseen = {
        at: column.unseen_code
        for at, column in enumerate(columns)
        if isinstance(column, CategoryColumn) and not column.closed
    }
    still_open = passing(unseen)
    rules = {at: use.rule for at, use in enumerate(known) if use.rule and use.kinds == {"number"}}
    outside = {at: bound - (field == "minimum") for at, (field, bound) in rules.items()}
    bounded = rules.keys() - passing(outside)
    settled = [
        column.model_copy(
            update={"fillable": at in fillable, "nullable": at in nullable}
            | ({"closed": at not in still_open} if at in unseen else {})
            | (dict([rules[at]]) if at in bounded and columns[at].type != "boolean" else {})
        )
        for at, column in enumerate(columns)
    ]
    return schema.with_columns(settled)


def exposure_in(schema: Schema, given: str | None) -> str | None:
    """The input that --exposure names."""
    return find_column(given, schema.names) if given else None


def with_exposure(schema: Schema, given: str | None) -> Schema:
    """The schema in which any exposure must be sent, and be above 0."""
    name = exposure_in(schema, given)
    rule = {"type": "number", "above": 0.0, "nullable": False, "fillable": False}
    if name and not isinstance(schema.columns[schema.names.index(name)], NumberColumn):
        raise UsageError(f"The --exposure {quoted(name)} does not hold numbers. Name another.")
    columns = (own.model_copy(update=rule) if own.name == name else own for own in schema.columns)
    return schema.with_columns(columns)


def _usual(column: Column, cells: TableColumn) -> Any:
    read = (column.read(cell) for cell in cells.each_value() if cell)
    usual = (value for value in read if not isinstance(value, Remark))
    return next(usual, column.probe_values()[0])


@dataclass(frozen=True)
class Accepted:
    """The rows that a model takes. Its `schema` knows which of their categories may be named."""

    schema: Schema
    columns: list[NDArray[Any]]
    positions: list[int]
    cells: Mapping[str, TableColumn]
    """Those of all the rows, as requests would hold them."""
    problem: Problem | None
    """Of the first row that is refused."""

    def refusals(self, table: Table) -> str:
        assert self.problem
        field = f", column {quoted(self.problem.field)}" if self.problem.field else ""
        count = f"{len(table) - len(self.positions):,} of the data's {counted(len(table), 'row')}"
        first = table.place(self.problem.row or 0)
        return f"The model refuses {count}. The first is {first}{field}"


def accepted(
    schema: Schema,
    cells: Mapping[str, TableColumn],
    table: Table,
    failures: Sequence[Problem] = (),
) -> Accepted:
    """Raises BadTable if most rows are refused, by the schema or as the model's own `failures`."""
    typed = {column.name: cells[column.name].cells(column) for column in schema.columns}
    batch = Validator(schema).columns(typed, fill=True, keep_going=True)
    problems = [*batch.problems, *failures]
    rows = np.delete(np.arange(len(table)), [problem.row or 0 for problem in problems])
    columns = [values[rows] for values in batch.columns]
    schema = schema.with_columns(
        column.counted(values) if isinstance(column, CategoryColumn) else column
        for column, values in zip(schema.columns, columns, strict=True)
    )
    kept = Accepted(schema, columns, rows.tolist(), cells, next(iter(problems), None))
    if len(rows) < len(table) / 2:
        raise BadTable(
            f"{kept.refusals(table)}: {problems[0].message} Give --data as the pipeline takes it."
        )
    return kept
