"""Finds what may put the rows in time order: a date, a year or a count of time, or the file.

A time that rises through the file is a strong sign. A date in no order, or the bare order of the
rows, is a weak one, and counts only if the target changes along it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from fitserve.store.manifest import Validation
from fitserve.tables import names
from fitserve.training.dataset import Positions, Structure, Target, TypedColumn, value_codes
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
    typed: Mapping[str, TypedColumn], features: Mapping[str, TypedColumn], target: Target
) -> list[Ordering]:
    """The finest time that rises through the file or, with none, the weak signs.

    `typed` holds the dropped columns too, and `features` only those in use.
    """
    times = [*_times(typed)]
    if rising := [each for each in times if each.strong]:
        return [max(rising, key=lambda each: each.keys.max())]
    if not _is_sorted(features, target):
        times.append(Ordering(None, np.arange(len(target.truth))))
    numbers = [values for _, values in features.values() if values.dtype.kind == "f"]
    return [each for each in times if changes_along(each.keys, target, numbers[:_MOST_COLUMNS])]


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


def _times(typed: Mapping[str, TypedColumn]) -> Iterator[Ordering]:
    for name, (column, values) in typed.items():
        is_date = column.type == "date" and not names.is_birth(name)
        if not (is_date or (column.type in ("number", "integer") and names.tells_time(name))):
            continue
        keys = time_keys(values)
        if np.isnan(values).mean() > 0.1 or time_parts(keys).max() + 1 < FEWEST_PARTS:
            continue
        strong = rises(values) or rises(-values) or (is_date and _holds_series(values))
        if strong or is_date:
            yield Ordering(name, keys, strong)


def _holds_series(dates: NDArray[np.float64]) -> bool:
    """Whether the file holds long series one after another, such as each shop's days."""
    steps = np.diff(dates)
    return bool(np.sum(steps > 0) > _LONG_RUN * np.sum(steps < 0))


def _is_sorted(features: Mapping[str, TypedColumn], target: Target) -> bool:
    """Whether the file's order comes from sorting it by the target, or by what is no time."""
    if is_sorted_by(target.truth):
        return True
    return any(
        is_sorted_by(values)
        for name, (column, values) in features.items()
        if column.type != "text" and not (names.tells_time(name) or _is_counter(values))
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
