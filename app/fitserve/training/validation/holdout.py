"""The splitter of a large table: one part chooses the model and another scores it."""

import math
from dataclasses import dataclass

import numpy as np

from fitserve.training.dataset import Dataset, Positions, Structure, value_codes
from fitserve.training.validation.splitters import (
    FOLDS,
    Fold,
    outsized,
    row_groups,
    splitter_for,
)

_TESTED_ROWS = 40_000
_TESTED_EVENTS = 2_000
"""Of the rarer of two classes, or of the counts and amounts above 0."""
_CHOOSING_PARTS, _GROUPS_A_PART = 2, 8
_FEWEST_GROUPS = 200
"""With fewer, a score would hang on which of them were held out."""
_SPARED = 1 / 8
"""The share of the rows that a model may go without, in place of being fitted again."""


@dataclass(frozen=True)
class HoldOut:
    """Where the `tested` folds share their training rows, one fit serves them all.

    `served` are the rows of the model that is saved.
    """

    tested: list[Fold]
    choosing: Fold
    served: Positions
    method: str

    def folds(self) -> list[Fold]:
        return self.tested

    def inner_folds(self, outer: int | None, *, few: bool) -> list[Fold]:
        return [self.choosing]


def hold_out(data: Dataset, structure: Structure, rows: Positions) -> HoldOut:
    """The parts of these rows that the structure calls for."""
    random = np.random.default_rng(0)
    if structure.keys is None:
        groups, how = row_groups(data.columns, rows, random), ""
    else:
        groups, how = value_codes(structure.keys[rows]), ", in whole groups"
    if groups.max() >= _FEWEST_GROUPS and not structure.validation.tests_later_rows:
        return _at_random(data, rows, groups, how)
    splitter = splitter_for(data, structure, rows)
    *earlier, last = splitter.folds()
    choosing = splitter.inner_folds(len(earlier), few=True)[-1]
    if structure.keys is None or not structure.validation.by_time:
        return HoldOut([*earlier, last], choosing, rows, splitter.method)
    in_order = last.test[np.argsort(structure.keys[last.test], kind="stable")]
    parts = [Fold(last.train, np.sort(own)) for own in np.array_split(in_order, FOLDS) if len(own)]
    return HoldOut(parts, choosing, rows, f"the last {len(last.test):,} rows in time")


def _at_random(data: Dataset, rows: Positions, groups: Positions, how: str) -> HoldOut:
    strata = data.target.strata[rows]
    wanted = max(_TESTED_ROWS, _TESTED_EVENTS / data.task.event_share(data.target.truth))
    first = np.unique(groups, return_index=True)[1]
    count = min(FOLDS * max(FOLDS, math.floor(len(rows) / wanted)), len(first) // _GROUPS_A_PART)
    # Assigned in turn within each class, in no order of size, lest the largest groups be tested.
    order = np.lexsort((np.random.default_rng(0).random(len(first)), strata[first]))
    part = (np.argsort(order) % count)[groups]
    is_held = (part < FOLDS + _CHOOSING_PARTS) & ~outsized(groups)
    # A class of a row or two must be among those that the model learns.
    is_held &= ~np.isin(groups, groups[~np.isin(strata, strata[~is_held])])
    train = rows[~is_held]
    tested = [Fold(train, rows[is_held & (part == number)]) for number in range(FOLDS)]
    choosing = Fold(train, rows[is_held & (part >= FOLDS)])
    method = f"{sum(len(fold.test) for fold in tested):,} held-out rows{how}"
    return HoldOut(tested, choosing, train if is_held.mean() <= _SPARED else rows, method)
