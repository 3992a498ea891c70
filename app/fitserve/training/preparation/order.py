"""Finds what may put the rows in time order: a date, a year or a count of time, or the file.

A time that rises through the file, or that the same groups all run through, is a strong sign. A
date in no order, or the bare order of the rows, is a weak one, and counts only if the target
changes along it.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from fitserve.store.manifest import Validation
from fitserve.tables import names
from fitserve.training.dataset import Positions, Structure, Target, TypedColumn, value_codes
from fitserve.training.preparation.clocks import Clock, clocks
from fitserve.training.preparation.groups import Grouping
from fitserve.training.validation.splitters import FEWEST_PARTS, time_parts

_LUCK = 1e-3
_LONG_RUN = 20
_MOST_COLUMNS = 100
_MOST_CLASSES = 5
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Ordering:
    """What may be the rows' time. With no `name`, it is their place in the file."""

    name: str | None
    keys: Positions
    strong: bool = False
    part: str | None = None
    recurring: tuple[str, ...] = ()
    """The columns whose groups last through this time, so that later rows will be theirs."""

    @property
    def structure(self) -> Structure:
        return Structure(Validation(kind="time", column=self.name), self.keys)

    @property
    def rank(self) -> int:
        """From 0, the likeliest."""
        return int(not self.strong)


def time_keys(values: NDArray[np.float64]) -> Positions:
    """Each row's rank in time. A row with a gap comes first, so it is never held out."""
    return np.unique(np.where(np.isnan(values), -np.inf, values), return_inverse=True)[1]


def orderings(
    typed: Mapping[str, TypedColumn],
    features: Mapping[str, TypedColumn],
    target: Target,
    groups: Sequence[Grouping],
) -> list[Ordering]:
    """The finest time that is a strong sign or, with none, the weak signs.

    `typed` holds the dropped columns too, and `features` only those in use.
    """
    numbers = [values for _, values in features.values() if values.dtype.kind == "f"]

    def matters(time: Ordering) -> bool:
        return changes_along(time.keys, target, numbers[:_MOST_COLUMNS])

    found = clocks(typed)
    times = [*_times(found, groups)]
    # Where one time orders the file, another that groups run through is their age or the like.
    times = [each for each in times if each.strong] or times
    for place, time in enumerate(times):
        lasting = tuple(group.name for group in groups if _lasts(group, time.keys))
        if lasting and matters(time):
            times[place] = replace(time, strong=True, recurring=lasting)
    if strong := [each for each in times if each.strong]:
        return [max(strong, key=lambda each: each.keys.max())]
    if not _is_sorted(features, target, found):
        times.append(Ordering(None, np.arange(len(target.truth))))
    return [*filter(matters, times)]


def changes_along(keys: NDArray[Any], target: Target, numbers: list[NDArray[Any]]) -> bool:
    """Whether the target, or its tie to one of the numbers, varies along the keys beyond luck."""
    order = np.lexsort((np.random.default_rng(0).random(len(keys)), keys))
    order = order[:: 1 + len(order) // _MOST_ROWS]
    truth = target.truth[order]
    if target.classes:
        largest = np.argsort(-np.bincount(truth))[: min(_MOST_CLASSES, len(target.classes) - 1)]
        outcomes = [_centred(truth == index) for index in largest]
    else:
        outcomes = [_centred(truth)]
    ties = [outcomes[0] * _centred(np.nan_to_num(values[order])) for values in numbers]
    stretches = np.array_split(
        np.column_stack([*outcomes, *ties]), max(2, min(10, len(keys) // 10))
    )
    chances = [*stats.f_oneway(*stretches).pvalue]
    chances += [stats.pearsonr(each[1:], each[:-1]).pvalue for each in outcomes]
    return bool((np.array(chances) * len(chances) < _LUCK).any())


def rises(values: NDArray[np.float64], keys: NDArray[Any] | None = None) -> bool:
    """Whether the values go up along the keys, or down the file, bar a few that are out of turn."""
    keys = np.arange(len(values)) if keys is None else keys
    known = ~np.isnan(values)
    values, keys = values[known], keys[known]
    if len(values) < 2 or np.ptp(values) == 0 or np.ptp(keys) == 0:
        return False
    ordered = values[np.lexsort((values, keys))]
    if np.mean(ordered == np.maximum.accumulate(ordered)) > 0.97:
        # They rise in steps, whose ties keep the correlation down.
        return bool(stats.spearmanr(keys, values)[0] > 0.5)
    return _may_rise(ordered) and bool(stats.spearmanr(keys, values)[0] > 0.97)


def _may_rise(ordered: NDArray[np.float64]) -> bool:
    """A cheap test that spares most columns the ranking."""
    early, late = np.array_split(ordered, 2)
    return bool(np.mean(early < np.median(late)) > 0.9)


def _times(found: Mapping[str, Clock], groups: Sequence[Grouping]) -> Iterator[Ordering]:
    for name, clock in found.items():
        values, keys = clock.values, time_keys(clock.values)
        if np.isnan(values).mean() > 0.1 or time_parts(keys).max() + 1 < FEWEST_PARTS:
            continue
        # A file may be sorted by its years alone.
        readings = [values, values // 100] if clock.part else [values]
        strong = any(rises(each) or rises(-each) for each in readings)
        strong = strong or (clock.dated and _is_steady(np.diff(values)))
        is_long_count = names.counts_periods(name) and keys.max() >= _LONG_RUN
        if strong or clock.dated or (is_long_count and any(_runs(keys, each) for each in groups)):
            yield Ordering(name, keys, strong, clock.part)


def _is_steady(steps: NDArray[Any]) -> bool:
    """Whether the steps are those of long series one after another, such as each shop's days."""
    fewer, more = sorted([np.sum(steps > 0), np.sum(steps < 0)])
    return bool(more > _LONG_RUN * fewer)


def _runs(keys: Positions, group: Grouping) -> bool:
    """Whether a count goes one way among each group's rows, and not round as a month's days do."""
    steps = np.diff(keys)[np.diff(group.keys) == 0]
    return group.together and bool((steps > 0).any() != (steps < 0).any())


def _lasts(group: Grouping, keys: Positions) -> bool:
    """Whether most groups have one row at most times, as shops have a row a week.

    Rows that are merely scattered over groups and years fill few of those places, or share them.
    """
    if not (group.strong and group.identifier) or names.names_subject(group.name):
        return False
    times, groups = keys.max() + 1, group.keys.max() + 1
    filled = len(np.unique(group.keys * times + keys))
    return bool(filled > 0.9 * len(keys) and filled > 0.6 * groups * times)


def _is_sorted(features: Mapping[str, TypedColumn], target: Target, times: Container[str]) -> bool:
    """Whether the file's order comes from sorting it by the target, or by what is no time."""
    if is_sorted_by(target.truth):
        return True
    return any(
        is_sorted_by(values)
        for name, (column, values) in features.items()
        if column.type != "text"
        and not (name in times or names.tells_time(name) or _is_counter(values))
    )


def _is_counter(values: NDArray[Any]) -> bool:
    return bool((np.diff(values) == 1).all())


def is_sorted_by(values: NDArray[Any]) -> bool:
    """Whether numbers only rise or only fall, or each of a few classes lies in one block."""
    steps = np.diff(values)
    if values.dtype.kind == "f":
        return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))
    blocks = np.count_nonzero(steps) + 1
    return bool(1 < blocks == value_codes(values).max() + 1 <= len(values) / 2)


def _centred(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(stats.rankdata(values) - (len(values) + 1) / 2)
