"""Finds the columns by which rows depend on each other, from their values. A name breaks ties.

A column whose values recur may name groups, and an ordered one may tell the time. Its values set
the cost that it must reach, and a quick model then measures what holding rows out by it costs.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from fitserve.store.manifest import Validation
from fitserve.tables.names import counts_rows, names_entity
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import (
    Positions,
    Structure,
    Target,
    TypedColumn,
    value_codes,
)
from fitserve.training.preparation.probes import Probe, subsample
from fitserve.training.preparation.thresholds import STRUCTURE
from fitserve.training.preparation.times import calendars, ticks, time_keys
from fitserve.training.selection.columns import steps
from fitserve.training.validation.splitters import FEWEST_PARTS, outsized, time_parts

_MOST_COLUMNS = 300
_MOST_COMPARED = 12
_PAIRS, _MOST_ROWS = 300, 5_000
_MOST_DESCRIBED = 100_000


@dataclass(frozen=True)
class Reading:
    """A column taken for the groups or for the time. With no `column`, it is the rows' order.

    It counts if its `cost`, which a quick model measures, reaches the `least_cost` of its values.
    """

    column: str | None
    keys: Positions
    is_time: bool
    least_cost: float = 1
    cost: float = 1
    years: Floats | None = None
    """Each row's time, if it is a place in the calendar."""

    @property
    def structure(self) -> Structure:
        validation = Validation(kind="time" if self.is_time else "group", column=self.column)
        return Structure(validation, self.keys)

    @property
    def counts(self) -> bool:
        return self.cost >= self.least_cost

    @property
    def is_regular(self) -> bool:
        return self.least_cost == STRUCTURE.regular_cost


def find_readings(
    typed: Mapping[str, TypedColumn], features: Collection[TypedColumn], target: Target
) -> tuple[Reading | None, Reading | None]:
    """The likeliest groups and the likeliest time. `typed` holds dropped columns too."""
    probe = Probe(features, target)
    ranks = stats.rankdata(probe.data.target.truth)
    dates = calendars(typed)
    others = dict(islice(((n, p) for n, p in typed.items() if n not in dates), _MOST_COLUMNS))
    times = sorted(_dated(dates), key=lambda time: time.least_cost)[:_MOST_COMPARED]
    time = _costliest(times, probe)
    groups = _groups(others, ranks, [each.keys for each in times])
    groups = [each for each in groups if not (time and _is_part_of(each, time))]
    group = _costliest(_without_attributes(groups[:_MOST_COMPARED], others), probe)
    entity = group if group and group.counts else None
    # A date of birth is a patient's own, and says nothing of when their rows were made.
    is_lifetime = time and time.least_cost >= STRUCTURE.plain_cost
    if time and not (entity and is_lifetime and is_nested(entity.keys, time.keys)):
        return group, time
    times = [*_counted(others, ranks, entity)]
    # Where groups lie together, they are all that the order of the rows shows.
    times += [] if times or entity else _ordered(others, target, ranks)
    return group, _costliest(times, probe)


def _is_part_of(group: Reading, time: Reading) -> bool:
    """A weekday's name comes back, but along a time that ticks it is only a part of that."""
    # With one row at each time, every column is nested in it.
    is_telling = time.keys.max() + 1 < len(time.keys) or group.keys.max() < STRUCTURE.many_groups
    return bool(time.is_regular and is_telling and is_nested(time.keys, group.keys))


def group_keys(pair: TypedColumn) -> Positions:
    """Each row's group. A row with no value is a group of its own."""
    column, values = pair
    return value_codes(
        np.where(column.filled(values), value_codes(values), ~np.arange(len(values)))
    )


def is_nested(inner: NDArray[Any], outer: NDArray[Any]) -> bool:
    """Whether each of the first values comes with only one of the second."""
    return _pairs(inner, outer) == int(value_codes(inner).max()) + 1


def is_crossed(one: Positions, other: Positions) -> bool:
    """Whether there is about one row for each pair, as shops have a row a week."""
    pairs, possible = _pairs(one, other), (one.max() + 1) * (other.max() + 1)
    return bool(pairs > max(STRUCTURE.crossed_rows * len(one), STRUCTURE.crossed_pairs * possible))


def _pairs(one: NDArray[Any], other: NDArray[Any]) -> int:
    return int(value_codes(value_codes(one) * len(one) + value_codes(other)).max()) + 1


def _costliest(readings: Sequence[Reading], probe: Probe) -> Reading | None:
    """Of the first few, the one that passes its least cost by the most."""
    measured: list[Reading] = []
    for each in sorted(readings, key=lambda each: each.least_cost)[: STRUCTURE.most_probed]:
        if any(other.counts and other.least_cost < each.least_cost for other in measured):
            break
        cost = probe.cost_of(each.structure)
        # Any file has an order, which may be that of a sort. So both measures must bear it out.
        either = min if each.least_cost == STRUCTURE.order_cost else max
        each = replace(each, cost=either(cost.over_random, cost.over_neighbours))
        # A date may merely be a column with an effect of its own. Then neighbours err unalike.
        if cost.over_neighbours == 1 and not each.is_regular:
            each = replace(each, least_cost=max(each.least_cost, STRUCTURE.plain_cost))
        measured.append(each)
    best = max(measured, key=lambda each: each.cost / each.least_cost, default=None)
    # Costs tell a year from the date beside it no better than luck would.
    finest = (each for each in measured if each.is_time and each.counts)
    return max(finest, key=lambda each: each.keys.max(), default=best)


def _groups(
    typed: Mapping[str, TypedColumn], ranks: Floats, times: Sequence[Positions]
) -> list[Reading]:
    """The columns that may name groups, from that which best predicts the target."""
    numbers = {name: values for name, (_, values) in typed.items() if values.dtype.kind == "f"}
    found = []
    for name, (column, values) in typed.items():
        if column.type not in ("integer", "category", "text"):
            continue
        keys = group_keys((column, values))
        # A value such as GUEST would drown what the real groups show.
        rows = np.flatnonzero(column.filled(values) & ~outsized(keys))
        sizes = np.bincount(value_codes(keys[rows]))
        is_sparse = np.mean(~column.filled(values)) > STRUCTURE.most_missing
        if is_sparse or np.count_nonzero(sizes > 1) < STRUCTURE.fewest_groups:
            continue
        is_number, own = name in numbers, values[rows] if name in numbers else keys[rows]
        near, far = _steps(own, ranks[rows])
        if is_number and near < STRUCTURE.smooth * far:
            continue  # Neighbouring numbers are alike, as ages are, so they measure something.
        measures = [ranks, *(each for other, each in numbers.items() if other != name)]
        are_alike = len(sizes) >= STRUCTURE.many_groups and sizes.mean() >= 2
        are_alike &= sizes.std() < STRUCTURE.like_sizes * sizes.mean()
        recurs = sizes.mean() > STRUCTURE.rows_a_value
        if recurs and (_are_equal(sizes) or any(is_crossed(keys, time) for time in times)):
            least = STRUCTURE.regular_cost
        elif _is_described(own, rows, measures):
            least = STRUCTURE.likely_cost if are_alike else STRUCTURE.described_cost
        elif are_alike and far:
            least = STRUCTURE.plain_cost
        else:
            continue
        found.append((far / sizes.mean(), Reading(name, keys, False, least)))
    return [reading for _, reading in sorted(found, key=lambda pair: -pair[0])]


def _without_attributes(
    groups: Sequence[Reading], typed: Mapping[str, TypedColumn]
) -> list[Reading]:
    """A shop's floor space follows from the shop, so it is the shop that names the groups."""

    def is_number(each: Reading) -> bool:
        return typed[str(each.column)][0].type == "integer"

    def rank(each: Reading) -> tuple[int, bool, bool, bool]:
        column, values = typed[str(each.column)]
        is_measured = is_number(each) and not ticks(values)
        return -each.keys.max(), is_measured, not names_entity(column.name), is_number(each)

    ranks = {each.column: rank(each) for each in groups}

    def follows(each: Reading, other: Reading) -> bool:
        is_attribute = is_number(each) or each.keys.max() == other.keys.max()
        is_finer = ranks[other.column] < ranks[each.column] and other.least_cost <= each.least_cost
        return is_attribute and is_finer and is_nested(other.keys, each.keys)

    return [each for each in groups if not any(follows(each, other) for other in groups)]


def _is_described(groups: NDArray[Any], rows: Positions, measures: Sequence[Floats]) -> bool:
    """Whether a group's rows share some measurement, and are no mere copies of each other."""
    random = np.random.default_rng(0)
    if len(rows) > _MOST_DESCRIBED:
        # The groups of some rows, with all their rows if they are small.
        own = subsample(np.flatnonzero(np.isin(groups, random.choice(groups, _MOST_ROWS))))
        groups, rows = groups[own], rows[own]
    order = np.lexsort((random.random(len(groups)), groups))
    starts = random.permutation(np.flatnonzero(np.diff(groups[order]) == 0))[:_PAIRS]
    first, second = rows[order[starts]], rows[order[starts + 1]]
    shared = [each for each in measures if np.mean(each[first] == each[second]) > STRUCTURE.shared]
    if len(shared) == len(measures) and len(groups) < 2 * len(np.unique(groups)):
        return False
    some = random.permutation(rows)[:_MOST_ROWS]
    for values in shared:
        # Any rows agree on a column that is nearly all of one value.
        sizes = np.bincount(value_codes(np.nan_to_num(values[some])))
        if len(sizes) < STRUCTURE.fewest_groups or sizes.max() >= len(some) / 2:
            continue
        # A number's square or logarithm follows it smoothly, and describes nothing.
        near, far = _steps(groups, stats.rankdata(np.nan_to_num(values[rows])))
        if groups.dtype.kind != "f" or near > STRUCTURE.smooth * far:
            return True
    return False


def _dated(dates: Mapping[str, Floats]) -> Iterator[Reading]:
    """Dates of birth or of building are dates too, but come unevenly over many years."""
    for name, years in dates.items():
        keys = time_keys(years)
        is_sparse = np.isnan(years).mean() > STRUCTURE.missing_times
        if is_sparse or time_parts(keys).max() + 1 < FEWEST_PARTS:
            continue
        least = STRUCTURE.plain_cost
        if ticks(years) and _are_equal(np.bincount(keys)):
            least = STRUCTURE.regular_cost
        elif np.nanmax(years) - np.nanmin(years) <= STRUCTURE.few_years:
            least = STRUCTURE.likely_cost
        yield Reading(name, keys, True, least, years=years)


def _counted(
    typed: Mapping[str, TypedColumn], ranks: Floats, entity: Reading | None
) -> Iterator[Reading]:
    """Whole numbers that may count periods: each has as many rows, or one row of each group."""
    for name, (column, values) in typed.items():
        if column.type != "integer" or np.isnan(values).any() or (entity and name == entity.column):
            continue
        keys = time_keys(values)
        if not FEWEST_PARTS <= keys.max() + 1 <= len(keys) / STRUCTURE.rows_a_value:
            continue
        if entity:
            is_time = is_crossed(keys, entity.keys)
        else:
            near, far = _steps(values, ranks)
            is_even = keys.max() + 1 >= STRUCTURE.fewest_groups and _are_equal(np.bincount(keys))
            is_time = is_even and ticks(values) and near < far
        if is_time:
            yield Reading(name, keys, True, STRUCTURE.likely_cost)


def _ordered(typed: Mapping[str, TypedColumn], target: Target, ranks: Floats) -> list[Reading]:
    """The order of a column that numbers the rows, or the file's, if neighbours in it are alike."""
    counters = [name for name, (_, values) in typed.items() if _is_counter(values)]
    orders: dict[str | None, Positions] = {
        name: np.argsort(typed[name][1]) for name in sorted(counters, key=counts_rows)
    }
    orders[None] = np.arange(len(ranks))
    alike = {name: np.corrcoef(ranks[o[1:]], ranks[o[:-1]])[0, 1] for name, o in orders.items()}
    best = max(alike, key=lambda name: round(alike[name], 6))
    if not alike[best] * np.sqrt(len(ranks)) > STRUCTURE.standard_errors:
        return []
    if is_sorted_by(target.single.truth[orders[best]]):
        return []
    return [Reading(best, np.argsort(orders[best]), True, STRUCTURE.order_cost)]


def is_sorted_by(values: NDArray[Any]) -> bool:
    """Whether numbers only rise or only fall, or each of a few values lies in one block."""
    changes = np.diff(values)
    blocks = np.count_nonzero(changes) + 1
    in_blocks = blocks == value_codes(values).max() + 1 <= len(values) / 2
    return bool(in_blocks or (changes >= 0).all() or (changes <= 0).all())


def _is_counter(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "f" and len(np.unique(values)) == len(values) and ticks(values)


def _steps(values: NDArray[Any], ranks: Floats) -> tuple[float, float]:
    """How much ranks differ between neighbouring values and between any two, or 0 if by luck."""
    if not np.ptp(ranks):
        return 0, 0
    near, far = steps(values, [ranks])
    is_significant = far.mean() > STRUCTURE.standard_errors * np.sqrt(3 / len(far))
    return (near.mean(), far.mean()) if is_significant else (0, 0)


def _are_equal(sizes: Positions) -> bool:
    """Whether the sizes are more even than chance would make them. A last one may be cut short."""
    sizes = sizes[1:-1] if len(sizes) > STRUCTURE.fewest_groups else sizes
    spread, freedom = sizes.var() / sizes.mean(), len(sizes) - 1
    return bool(spread < STRUCTURE.equal_sizes and stats.chi2.cdf(spread * freedom, freedom) < 1e-3)
