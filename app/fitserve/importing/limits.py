"""Asks a model which gaps, unseen categories and numbers it can compute with."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitserve.compiler.survey import Use
from fitserve.schema.columns import CategoryColumn, Column, Remark, Schema
from fitserve.scoring.steps import Columns

# A call costs by the column, so a wide model gets fewer, and its import stays linear.
_CELLS_TRIED = 100_000
_FEWEST_CALLS = 40


def with_limits(
    schema: Schema,
    cells: Mapping[str, Sequence[Any]],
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
    return Schema(columns=tuple(settled), ignored=schema.ignored)


def _usual(column: Column, cells: Sequence[Any]) -> Any:
    read = (column.read(cell) for cell in cells if cell)
    return next((value for value in read if not isinstance(value, Remark)), column.mild_values()[0])
