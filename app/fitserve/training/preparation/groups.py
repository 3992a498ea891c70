"""Finds the columns that may name groups: patients, shops or machines with several rows each.

There are three signs. The column is an identifier, each value's rows lie together, and they agree
in other columns. One alone is weak, since any useful category may show it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.missing import MISSING_SPELLINGS
from fitserve.store.manifest import Validation
from fitserve.tables import names
from fitserve.tables.table import Table
from fitserve.training.dataset import Positions, Structure, Target, TypedColumn, value_codes
from fitserve.training.preparation.clocks import labelled
from fitserve.training.validation.splitters import FOLDS, outsized

MOST_UNGROUPED = 0.8
"""With gaps in more of the rows, folds by a column would be random ones under another name."""

_LEAST_UNNAMED_GROUPS = 10
_MOST_EXAMINED = 30
_MOST_COMPARED = 500
_FINE = 30
_PAIRS = 300
_CODE = re.compile(r"(?a)(?=.*\d\d)(?=.*[A-Za-z])[\w#-]+")


@dataclass(frozen=True)
class Grouping:
    """A column that may name groups, and the signs of that."""

    name: str
    keys: Positions
    cells: Sequence[str | None]
    identifier: bool
    together: bool
    gaps: float
    """The share of the rows that have no value."""
    shares_columns: bool = False
    shares_target: bool = False

    @property
    def structure(self) -> Structure:
        return Structure(Validation(kind="group", column=self.name), self.keys, self.cells)

    @property
    def signs(self) -> int:
        shares = self.shares_columns or (self.identifier and self.shares_target)
        return self.identifier + self.together + shares

    @property
    def strong(self) -> bool:
        return self.signs > 1

    @property
    def rank(self) -> int:
        """From 0, the likeliest. A measurement stands in for groups only if nothing names them."""
        return 2 * (not self.strong) + (not self.identifier)


def group_keys(
    table: Table, name: str, typed: Mapping[str, TypedColumn]
) -> tuple[Positions, float]:
    """Each row's group, and the share of gaps. A row with a gap is a group of its own."""
    values, filled = _group_values(table, name, typed)
    return _apart(value_codes(values), ~filled), float(np.mean(~filled))


def _apart(groups: Positions, rows: NDArray[np.bool_]) -> Positions:
    """The groups, numbered as they appear, with each of these rows in one of its own."""
    return value_codes(np.where(rows, -1 - np.arange(len(groups)), groups))


def _group_values(
    table: Table, name: str, typed: Mapping[str, TypedColumn]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The column's values, and which of them are no gap."""
    if name in typed:
        column, values = typed[name]
        return values, column.filled(values)
    values = np.array([(cell or "").casefold() for cell in table.columns[name]], dtype=object)
    return values, ~np.isin(values, list(MISSING_SPELLINGS))


def groupings(table: Table, typed: Mapping[str, TypedColumn], target: Target) -> list[Grouping]:
    """The columns that show a sign, with the most signs first. Dropped columns count too."""
    found = []
    for name in table.columns:
        is_time = names.tells_time(name) or (
            name in typed and (typed[name][0].type == "date" or labelled(typed[name]) is not None)
        )
        if name == target.name or is_time or names.names_place_or_kind(name):
            continue
        if grouping := _repeated(table, name, typed):
            found.append(grouping)
    found.sort(key=lambda grouping: -grouping.signs)
    examined = [_compared(grouping, typed, target) for grouping in found[:_MOST_EXAMINED]]
    measurements = {name for name, (column, _) in typed.items() if column.type == "number"}
    # A file may merely be sorted by a measurement, so its rows lying together says nothing alone.
    telling = [g for g in examined if (g.shares_columns if g.name in measurements else g.signs)]
    # Of the numbers that stand in for groups, the finest merges the fewest.
    numbers = {name for name, (_, values) in typed.items() if values.dtype.kind == "f"}
    stand_ins = [g for g in telling if g.name in numbers and g.shares_columns and not g.identifier]
    stand_ins.sort(key=lambda grouping: (grouping.signs, grouping.keys.max()))
    coarser = {grouping.name for grouping in stand_ins[:-1]}
    return sorted((g for g in telling if g.name not in coarser), key=lambda g: -g.signs)


def is_nested(pair: TypedColumn, groups: Positions) -> bool:
    """Whether each of a category's values is one group's own, so that no new group has it."""
    column, values = pair
    if column.type != "category":
        return False
    filled = column.filled(values)
    codes = value_codes(values[filled])
    return bool(value_codes(groups[filled] * len(codes) + codes).max() == codes.max())


def _repeated(table: Table, name: str, typed: Mapping[str, TypedColumn]) -> Grouping | None:
    """The grouping by a column of many repeated values, with the signs that it shows alone."""
    keys, gaps = group_keys(table, name, typed)
    # A value such as GUEST would drown the signs that the real groups show.
    shown = np.flatnonzero(~outsized(keys))
    cells = [cell for row in shown[:: 1 + len(shown) // 100] if (cell := table.columns[name][row])]
    coded = sum(map(bool, map(_CODE.fullmatch, cells))) > 0.9 * len(cells)
    identifier = coded or names.names_entity(name)
    # An identifier needs only a few values that recur. Any other column's do so by chance too.
    own = value_codes(keys[shown]) if identifier else keys
    sizes = np.bincount(own)
    most_values, least_groups = (0.95, FOLDS) if identifier else (0.8, _LEAST_UNNAMED_GROUPS)
    if gaps + 1 - len(own) / len(keys) > MOST_UNGROUPED or sizes.max() > len(keys) / 2:
        return None
    if len(sizes) > most_values * len(own) or np.count_nonzero(sizes > 1) < least_groups:
        return None
    together = np.count_nonzero(own[1:] == own[:-1]) >= 0.75 * (len(own) - len(sizes))
    return Grouping(name, keys, table.columns[name], identifier, bool(together), gaps)


def _compared(grouping: Grouping, typed: Mapping[str, TypedColumn], target: Target) -> Grouping:
    """The grouping, with what pairs of rows from one group agree in."""
    random = np.random.default_rng(0)
    # A measurement that stands in for groups, such as a weight, may be the same in two of them.
    # Where rows lie together their runs tell those apart, and elsewhere fewer pairs agree.
    keys, least = grouping.keys, 0.9 if grouping.identifier or grouping.together else 0.6
    if grouping.identifier:
        keys = _apart(keys, outsized(keys))
    elif grouping.together:
        keys = np.cumsum(np.diff(keys, prepend=0) != 0)
    order = np.lexsort((random.random(len(keys)), keys))
    starts = random.permutation(np.flatnonzero(np.diff(keys[order]) == 0))[:_PAIRS]
    first, second = order[starts], order[starts + 1]

    def shared_values(values: NDArray[Any]) -> int:
        """How many values there are, if such pairs agree far more often than any two rows do."""
        known = values[first] == values[first]
        if known.mean() < 0.5 or np.mean((values[first] == values[second])[known]) < least:
            return 0
        sizes = np.bincount(value_codes(values))
        return len(sizes) if sizes.max() < (least - 0.1) * len(values) else 0

    # Any coarse column may follow from a finer one, so unnamed groups must share a fine one.
    fine = FOLDS if grouping.identifier else min(_FINE, grouping.keys.max() / 2)
    measured = others = 0
    for name, (_, values) in islice(typed.items(), _MOST_COMPARED):
        count = shared_values(values)
        if count and name != grouping.name and not names.names_entity(name):
            measured += count >= fine and values.dtype.kind == "f"
            # A category with a value for each group is only another name for it.
            others += 0 < count <= grouping.keys.max() and grouping.identifier
    # Under a name in any language, 1, 2, 3 down the file with measurements of their own is an ID.
    own = typed[grouping.name][1] if grouping.name in typed else grouping.keys[:0]
    numbered = own.dtype.kind == "f" and np.ptp(own - grouping.keys) == 0
    return replace(
        grouping,
        identifier=grouping.identifier or bool(numbered and measured),
        shares_columns=measured > 0 or others > 1,
        shares_target=shared_values(target.truth) > 0,
    )
