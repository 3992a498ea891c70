"""Makes up the requests that a version is saved with, and replays whenever it is loaded."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fitserve.compiler.frames import unseen_among
from fitserve.schema.columns import CategoryColumn, Column, Schema
from fitserve.schema.validator import Validator
from fitserve.scoring.steps import Columns, Floats
from fitserve.store.manifest import Probe

_PROBES = 8
_TRIED = 32


def make_probes(
    schema: Schema,
    columns: Columns,
    answer: Callable[[Columns], Floats],
    choices: Mapping[str, list[Any]] | None = None,
) -> tuple[Probe, ...]:
    """Requests that are no row of `columns`, with their answers. A row with a NaN is passed over.

    `choices` hold a column's values where made-up ones will not do.
    """
    random = np.random.default_rng(0)
    cells = {}
    for column in schema.columns:
        mild = [v for v in column.mild_values() if not isinstance(v, str) or len(v) < 100]
        values = (choices or {}).get(column.name, mild)
        orders = np.tile(np.arange(len(values)), (_TRIED // len(values) + 1, 1))
        picks = random.permuted(orders, axis=1).ravel()[:_TRIED]
        cells[column.name] = [_as_sent(column, values[at]) for at in picks]
    batch = Validator(schema).columns(cells, fill=True, keep_going=True)
    valid = sorted(set(range(_TRIED)).difference(problem.row for problem in batch.problems))
    answers = answer([column[valid] for column in batch.columns])
    known = {row: own for row, own in zip(valid, answers, strict=True) if np.isfinite(own).all()}
    # Where the columns are so coarse that the data holds every row, a row gives nothing away.
    fresh = [row for row in known if not _is_among(batch.columns, row, columns)]
    return tuple(
        Probe(row={name: cells[name][row] for name in cells}, answer=known[row].tolist())
        for row in (fresh or list(known))[:_PROBES]
    )


def _as_sent(column: Column, value: Any) -> Any:
    if isinstance(column, CategoryColumn) and value == column.unseen_code:
        return unseen_among(column.categories)
    return column.show(value)


def _is_among(made_up: Columns, row: int, columns: Columns) -> bool:
    same = np.arange(len(columns[0]))
    for own, column in zip(made_up, columns, strict=True):
        values = column[same]
        same = same[values == own[row] if own[row] == own[row] else values != values]
        if not len(same):
            return False
    return True
