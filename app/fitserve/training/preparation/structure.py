"""Settles whom the scores are for: new groups, later rows, or rows like these.

A sign of groups or of time counts when holding rows out by it changes the score beyond noise. A
strong one then settles the validation. A weak one only adds a second score beside the usual one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import CannotTrain, UsageError, quoted
from fitserve.store.manifest import Validation
from fitserve.tables.table import Table
from fitserve.training.dataset import INDEPENDENT, Dataset, Structure, Target, TypedColumn
from fitserve.training.preparation.clocks import declared_clock, labelled
from fitserve.training.preparation.groups import (
    MOST_UNGROUPED,
    Grouping,
    group_keys,
    groupings,
    is_nested,
)
from fitserve.training.preparation.order import Ordering, orderings, rises, time_keys
from fitserve.training.recipe.sections import ROW_ORDER, Recipe
from fitserve.training.selection.probes import optimism
from fitserve.training.validation.splitters import FEWEST_PARTS, PanelFolds, outsized, time_parts

_LEAST_ROWS = 30
_MANY_GAPS = 0.25
_MOST_PROBED = 4
_CLEARLY_MORE = 1.1

_Sign = TypeVar("_Sign", Grouping, Ordering)


@dataclass(frozen=True)
class Settled:
    """The structure that gives the scores, those that give others, and the columns it rules out."""

    structure: Structure = INDEPENDENT
    others: tuple[Structure, ...] = ()
    dropped: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[Finding, ...] = ()

    @property
    def has_groups(self) -> bool:
        return any(each.validation.kind == "group" for each in (self.structure, *self.others))

    @property
    def recipe_keys(self) -> dict[str, str | None]:
        """What a recipe says to get this structure again."""
        validation = self.structure.validation
        if not validation.dependence:
            return {}
        return {"time": validation.time, validation.kind: validation.column or ROW_ORDER}


def settle_structure(
    table: Table,
    typed: Mapping[str, TypedColumn],
    features: Mapping[str, TypedColumn],
    target: Target,
    recipe: Recipe,
) -> Settled:
    """`features` are the columns in use, and `typed` holds dropped ones too."""
    if recipe.group:
        grouping = _declared_groups(table, typed, recipe.group)
        dropped, notes = _own_columns(grouping, features), (*_doubts(grouping),)
        if not recipe.time:
            return Settled(grouping.structure, (INDEPENDENT,), dropped, notes)
        ordering = _declared_time(table, typed, recipe.time)
        others = (INDEPENDENT, ordering.structure, grouping.structure)
        dropped |= _own_columns(ordering, features)
        return Settled(_panel(grouping, ordering), others, dropped, notes)
    if recipe.time:
        ordering = _declared_time(table, typed, recipe.time)
        return Settled(ordering.structure, (INDEPENDENT,), _own_columns(ordering, features))
    if recipe.independent or recipe.split or len(table) < _LEAST_ROWS or not features:
        return Settled()
    data = Dataset.of(features.values(), target)
    groups = groupings(table, typed, target)
    times = orderings(typed, features, target, groups)
    # Folds in time keep a period's rows together too.
    groups = [each for each in groups if each.name not in {time.name for time in times}]
    group, by_group = _most_telling(groups, data)
    # Where groups lie together, they are all that the bare order of the rows shows.
    times = [each for each in times if each.name or not (group and group.together)]
    time, by_time = _most_telling(times, data)
    chosen = _cautious(group, time, by_time > _CLEARLY_MORE * by_group)
    # Along a time any period has its rows together, so that makes it no group.
    if chosen is not group and chosen and group and not group.identifier:
        group = None
    beside = tuple(sign.structure for sign in (group, time) if sign and sign is not chosen)
    if chosen is None:
        return Settled(others=beside)
    notes = (_found(chosen), *(_doubts(chosen) if isinstance(chosen, Grouping) else ()))
    return Settled(chosen.structure, (INDEPENDENT, *beside), _own_columns(chosen, features), notes)


def _most_telling(signs: list[_Sign], data: Dataset) -> tuple[_Sign | None, float]:
    """Among the first rank of signs in which any counts, the one with the most optimism."""
    for _, alike in groupby(
        sorted(signs, key=lambda sign: sign.rank)[:_MOST_PROBED], key=lambda sign: sign.rank
    ):
        ratios = [(optimism(data, sign.structure, likely=sign.strong) or 0, sign) for sign in alike]
        ratio, sign = max(ratios, key=lambda pair: pair[0])
        if ratio:
            return sign, ratio
    return None, 0


def _cautious(
    group: Grouping | None, time: Ordering | None, time_costs_more: bool
) -> Grouping | Ordering | None:
    """The strong sign. Of two, the costlier, or time if the same groups keep coming back."""
    if not (time and time.strong):
        return group if group and group.strong else None
    lie_apart = group and group.together and group.name not in time.recurring
    are_new = group and group.strong and (lie_apart or group.shares_target)
    return group if are_new and not time_costs_more else time


def _own_columns(sign: Grouping | Ordering, features: Mapping[str, TypedColumn]) -> dict[str, str]:
    """The columns whose values no new group, or no later row, will have."""
    if isinstance(sign, Ordering):
        return {
            name: "names the periods, and the model is for later ones"
            for name, pair in features.items()
            if (periods := labelled(pair)) is not None and rises(periods, sign.keys)
        }
    reason = "names the groups, and the model is for new ones"
    return {
        name: reason
        for name, pair in features.items()
        if (name == sign.name and sign.identifier) or is_nested(pair, sign.keys)
    }


def _found(sign: Grouping | Ordering) -> Finding:
    name = quoted(str(sign.name))
    if isinstance(sign, Ordering):
        name += f" and {quoted(sign.part)}" if sign.part else ""
        seen = f"The rows are in the order of {name}"
        if sign.recurring:
            seen = f"The same values of {quoted(sign.recurring[0])} come back along {name}"
    elif sign.identifier:
        seen = f"Rows with the same {name} belong together"
    else:
        seen = f"Rows with the same {name} agree in other columns too, as one person's would"
    message = f"{seen}, and random folds would flatter the model."
    return Finding("validation", message, sign.name)


def _doubts(grouping: Grouping) -> Iterator[Finding]:
    """What only the user can know of the rows that may have no group."""
    name = quoted(grouping.name)
    if grouping.gaps > _MANY_GAPS:
        message = (
            f"{name} is empty in {grouping.gaps:.0%} of the rows, and each of those was held out "
            "alone. If some of them belong together, the scores flatter the model: fill it in."
        )
        yield Finding("validation", message, grouping.name)
    if (rows := outsized(grouping.keys)).any():
        value = quoted(str(grouping.cells[int(rows.argmax())]))
        message = (
            f"The many rows whose {name} is {value} were held out as one group. If that value "
            "stands for none, empty those cells."
        )
        yield Finding("validation", message, grouping.name)


def _declared_groups(table: Table, typed: Mapping[str, TypedColumn], name: str) -> Grouping:
    keys, gaps = group_keys(table, name, typed)
    if gaps > MOST_UNGROUPED:
        raise CannotTrain(
            f"{quoted(name)} is empty in {gaps:.0%} of the rows, so whole groups cannot be held "
            "out. Fill it in, with a value of its own for a row that has no group; for a record of "
            "predictions, callers must send it. If no rows belong together, give --independent."
        )
    if (count := keys.max() + 1) < FEWEST_PARTS:
        raise CannotTrain(
            f"--group needs at least {FEWEST_PARTS} groups to hold some out, and {quoted(name)} "
            f"has {count}. Add rows of other groups, or give --independent."
        )
    return Grouping(name, keys, table.columns[name], identifier=True, together=False, gaps=gaps)


def _panel(grouping: Grouping, ordering: Ordering) -> Structure:
    splitter = PanelFolds.of(np.arange(len(grouping.keys)), grouping.keys, ordering.keys)
    if len(splitter.folds()) < FEWEST_PARTS:
        raise CannotTrain(
            f"Too few groups of {quoted(grouping.name)} have rows in the last quarter of the time "
            "to hold out by both. Give only --time, or only --group."
        )
    validation = Validation(kind="group", column=grouping.name, time=ordering.name or ROW_ORDER)
    return Structure(validation, grouping.keys, grouping.cells, ordering.keys)


def _declared_time(table: Table, typed: Mapping[str, TypedColumn], name: str) -> Ordering:
    if name not in table.columns:
        return Ordering(None, np.arange(len(table)))
    instead = f"If the file is in time order, with the oldest row first, give --time {ROW_ORDER}."
    if (clock := declared_clock(name, typed)) is None:
        raise UsageError(
            f"--time takes dates or numbers, or periods such as 2024-Q1, and {quoted(name)} holds "
            f"none of those. {instead}"
        )
    keys = time_keys(clock.values)
    if time_parts(keys).max() + 1 < FEWEST_PARTS:
        raise CannotTrain(
            f"Too many rows have the same {quoted(name)} to part them into earlier and later "
            f"ones. {instead}"
        )
    return Ordering(name, keys, part=clock.part)
