"""Makes up rows: those on which a plan is likeliest to differ from its pipeline, and its probes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.compiler.builder import numbers_of
from fitserve.compiler.frames import unseen_among
from fitserve.schema.columns import CategoryColumn, Column, NumberColumn, Schema
from fitserve.schema.validator import Validator
from fitserve.scoring.features import Bin, Clip, Float32, Scale
from fitserve.scoring.heads import Head
from fitserve.scoring.plan import Plan
from fitserve.scoring.steps import Columns, Floats, Integers, Step
from fitserve.scoring.trees import Trees
from fitserve.store.manifest import Probe

_MOST_THRESHOLDS = 1000
_MIXED_ROWS = 200
_MOST_CELLS = 1_000_000
_PROBES = 8
_TRIED = 32


def edge_rows(schema: Schema, plan: Plan, columns: Columns) -> list[NDArray[Any]]:
    """Given rows with one value swapped for an odd one, then rows of several mildly odd values.

    In a wide table a row takes several odd values, so that the cells grow with the columns alone.
    """
    random = np.random.default_rng(0)
    on_thresholds = _on_thresholds(plan, random)
    mild = [column.probe_values() for column in schema.columns]
    odd = []
    for at, column in enumerate(schema.columns):
        values = [*mild[at], *column.extreme_values(columns[at], random)]
        if isinstance(column, NumberColumn):
            values += on_thresholds.get(at, [])
        odd.append(values)
    ends = np.cumsum([len(values) for values in odd])
    count = min(ends[-1], max(_MOST_CELLS // len(columns), _MIXED_ROWS))
    picked = random.integers(len(columns[0]), size=count + _MIXED_ROWS)
    rows = [column[picked] for column in columns]
    for cells, values, own, end in zip(rows, odd, mild, ends, strict=True):
        cells[np.arange(end - len(values), end) % count] = values
        swapped = count + np.flatnonzero(random.random(_MIXED_ROWS) < 0.5)
        cells[swapped] = [own[at] for at in random.integers(len(own), size=len(swapped))]
    return rows


def _on_thresholds(plan: Plan, random: np.random.Generator) -> dict[int, list[float]]:
    """By column, values that land on a threshold or a bin's edge, and on the floats either side."""
    steps = plan.by_slot()
    jumps = [(s.sources[0], edge) for s in plan.steps if isinstance(s, Bin) for edge in s.edges]
    heads = [step for step in plan.steps if isinstance(step, Head)]
    for head in heads:
        slots, thresholds = splits(steps, head)
        some = random.permutation(len(slots))[: math.ceil(_MOST_THRESHOLDS / len(heads))]
        jumps += zip(slots[some].tolist(), thresholds[some].tolist(), strict=True)
    values: dict[int, list[float]] = {}
    for slot, edge in jumps:
        source, near = before_scaling(steps, slot, np.array([edge, np.float32(edge)]))
        around = [*near, *np.nextafter(near[0], [-np.inf, np.inf])]
        values.setdefault(source, []).extend(filter(math.isfinite, around))
    return values


def splits(steps: Mapping[int, Step], head: Head) -> tuple[Integers, Floats]:
    """The slot and the threshold of each of a head's splits on a number."""
    if not isinstance(head, Trees):
        return np.zeros(0, np.intp), np.zeros(0)
    numbers = np.array(numbers_of(steps, head), np.intp)
    own = (head.input >= 0) & (head.input < len(numbers)) & (abs(head.threshold) < 1e30)
    return numbers[head.input[own]], head.threshold[own]


def before_scaling(steps: Mapping[int, Step], slot: int, values: Floats) -> tuple[int, Floats]:
    """The slot that this one was scaled from, and what these values were there."""
    while isinstance(step := steps.get(slot), Scale | Clip | Float32):
        if isinstance(step, Scale):
            values = (values - step.add) / step.multiply * step.divide + step.subtract
        slot = step.sources[0]
    return slot, values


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
        mild = [v for v in column.probe_values() if not isinstance(v, str) or len(v) < 100]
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


def with_error_sizes(
    probes: Sequence[Probe], schema: Schema, sizes_of: Callable[[Columns], Floats]
) -> tuple[Probe, ...]:
    rows = Validator(schema).records([probe.row for probe in probes], fill=True).columns
    pairs = zip(probes, sizes_of(rows).tolist(), strict=True)
    return tuple(probe.model_copy(update={"error_size": size}) for probe, size in pairs)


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
