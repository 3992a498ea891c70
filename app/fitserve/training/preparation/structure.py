"""Settles whom the scores are for: new groups, later rows, or rows like these.

Values can show that rows depend on each other, but seldom what a model is for. So a recipe's word
counts first, a single series in time needs none, and in any other doubt training asks.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fitserve.checks import Check, Finding, run_checks
from fitserve.errors import CannotTrain, Choice, UsageError, quoted
from fitserve.store.manifest import Validation
from fitserve.tables.table import Table
from fitserve.training.dataset import INDEPENDENT, Structure, Target, TypedColumn, value_codes
from fitserve.training.preparation.dependence import (
    Reading,
    find_readings,
    group_keys,
    is_crossed,
    is_nested,
)
from fitserve.training.preparation.thresholds import STRUCTURE
from fitserve.training.preparation.times import declared_time, rises, time_keys, years_of
from fitserve.training.recipe.roles import ROW_ORDER
from fitserve.training.recipe.sections import Recipe
from fitserve.training.validation.splitters import FEWEST_PARTS, PanelFolds, outsized, time_parts

_USUAL_HORIZON = 12


@dataclass(frozen=True)
class Settled:
    """`group` and `time` give the scores. The `doubtful` readings give second ones."""

    table: Table
    typed: Mapping[str, TypedColumn]
    recipe: Recipe
    target: Target
    group: Reading | None = None
    time: Reading | None = None
    doubtful: tuple[Reading, ...] = ()

    @property
    def structure(self) -> Structure:
        if not self.group:
            return self.time.structure if self.time else INDEPENDENT
        time = self.time and (self.time.column or ROW_ORDER)
        validation = Validation(kind="group", column=self.group.column, time=time)
        cells = self.table.columns[str(self.group.column)]
        return Structure(validation, self.group.keys, cells, self.time.keys if self.time else None)

    @property
    def others(self) -> tuple[Structure, ...]:
        """The readings that give second scores."""
        chosen = [each for each in (self.time, self.group) if each]
        doubtful = [each for each in self.doubtful if each.cost >= STRUCTURE.likely_cost]
        beside = (each.structure for each in (chosen if chosen[1:] else doubtful))
        return (INDEPENDENT, *beside) if chosen else (*beside,)


def settle_structure(
    table: Table,
    typed: Mapping[str, TypedColumn],
    features: Mapping[str, TypedColumn],
    target: Target,
    recipe: Recipe,
) -> tuple[Settled, list[Finding]]:
    """`features` are the columns in use, and `typed` holds dropped ones too."""
    settled = Settled(table, typed, recipe, target)
    if recipe.group or recipe.time:
        group = _declared_groups(typed, recipe.group) if recipe.group else None
        time = _declared_time(len(table), typed, recipe.time) if recipe.time else None
        if group and time:
            _check_panel(group, time)
        settled = replace(settled, group=group, time=time)
    elif is_open(recipe) and features and len(table) >= STRUCTURE.fewest_rows:
        group, time = find_readings(typed, features.values(), target)
        is_series = time and time.counts and time.is_regular and not (group and group.counts)
        doubtful = tuple(filter(None, [group] if is_series else [group, time]))
        settled = replace(settled, time=time if is_series else None, doubtful=doubtful)
    return settled, run_checks(CHECKS, settled)


def is_open(recipe: Recipe) -> bool:
    """Whether the recipe leaves it to training to say whom the model is for."""
    return not (recipe.group or recipe.time or recipe.independent or recipe.split)


def _question(settled: Settled) -> Iterator[Finding]:
    if not (counted := [each for each in settled.doubtful if each.counts]):
        return
    # The shops' weeks are worth offering, even if only the shops make the rows depend.
    offered = [
        each
        for each in reversed(settled.doubtful)
        if each.counts or each.is_time or is_crossed(each.keys, counted[0].keys)
    ]
    group = next((quoted(str(each.column)) for each in offered if not each.is_time), "")
    seen = " ".join(_evidence(each) for each in counted)
    choices = [
        Choice(
            f"For later rows{f', of the same values of {group}' if group else ''}",
            {"time": each.column or ROW_ORDER},
        )
        if each.is_time
        else Choice(f"For new values of {group}, which it never saw", {"group": str(each.column)})
        for each in offered
    ]
    known = f"of the same values of {group}" if group else "at times like these"
    choices.append(Choice(f"For more rows like these, {known}", {"independent": True}))
    if settled.target.task.has_distances:
        choices += _forecast(settled, offered)
    if settled.recipe.is_settled:
        advice = "The scores are for rows like these. For others, give --group or --time."
        yield Finding("validation", f"{seen} {advice}", counted[0].column)
    else:
        question = f"{seen} What is the model for?"
        yield Finding("use", question, counted[0].column, action="ask", choices=tuple(choices))


def _forecast(settled: Settled, offered: list[Reading]) -> Iterator[Choice]:
    """If a number has one row for each period and each value of one column, or of two."""
    time = next((each.column for each in offered if each.is_time), None)
    if time is None or settled.typed[time][0].type == "category":
        return
    periods = value_codes(settled.typed[time][1])
    series = [each.column for each in offered if each.column and not each.is_time]
    others = [name for name, (column, _) in settled.typed.items() if column.type == "category"]
    for names in (series, *([*series, name] for name in others if name not in (time, *series))):
        keys = np.zeros(len(periods), np.intp)
        for name in names:
            keys = value_codes(keys * len(keys) + value_codes(settled.typed[name][1]))
        is_once_each = len(np.unique(keys * len(keys) + periods)) == len(keys)
        if is_once_each and len(keys) >= 2 * (keys.max() + 1) and periods.max() + 1 >= FEWEST_PARTS:
            horizon = int(np.clip((periods.max() + 1) // 5, 1, _USUAL_HORIZON))
            whose = f" of each {' and '.join(map(quoted, names))}" if names else ""
            yield Choice(
                f"For a forecast{whose} from its own past, as many periods ahead as you say",
                {"time": time, **({"series": names} if names else {}), "horizon": horizon},
            )
            return


def _evidence(reading: Reading) -> str:
    name = quoted(reading.column) if reading.column else "the file's order"
    alike, new = f"with the same {name}", "new ones"
    if reading.is_time:
        alike, new = f"that are near each other by {name}", "later ones"
    return (
        f"Rows {alike} are alike: for {new}, a quick model errs {reading.cost:.2f} times as much."
    )


def _found_time(settled: Settled) -> Iterator[Finding]:
    if settled.time and not settled.recipe.time:
        message = f"{_evidence(settled.time)} So the scores are for later rows."
        yield Finding("validation", message, settled.time.column)


def _one_season(settled: Settled) -> Iterator[Finding]:
    if settled.time and settled.time.years is not None:
        times = np.unique(settled.time.years[~np.isnan(settled.time.years)])
        if (months := 12 * (np.ptp(times) + np.median(np.diff(times)))) < 11.5:
            span = f"{months:.0f} months" if months >= 1.5 else "about a month or less"
            message = (
                f"The rows span {span}, so no other season was seen. In one, the model may do far "
                "worse than its scores."
            )
            yield Finding("one_season", message, settled.time.column, evidence={"months": months})


def _ungrouped_rows(settled: Settled) -> Iterator[Finding]:
    """What only the user can know of the rows that may have no group."""
    if not (settled.group and (name := settled.group.column)):
        return
    if (missing := _share_missing(settled.typed[name])) > STRUCTURE.many_missing:
        message = (
            f"{quoted(name)} is empty in {missing:.0%} of the rows, and each of those was held out "
            "alone. If some of them belong together, the scores flatter the model: fill it in."
        )
        yield Finding("validation", message, name)
    if (rows := outsized(settled.group.keys)).any():
        value = quoted(str(settled.table.columns[name][int(rows.argmax())]))
        message = (
            f"The many rows whose {quoted(name)} is {value} were held out as one group. If that "
            "value stands for none, empty those cells."
        )
        yield Finding("validation", message, name)


def _unseen_values(settled: Settled) -> Iterator[Finding]:
    """The columns whose values no new group, or no later row, will have."""
    group, time = settled.group, settled.time
    for name, (column, values) in settled.typed.items():
        is_category, filled = column.type == "category", column.filled(values)
        if group and (
            name == group.column
            or (is_category and is_nested(value_codes(values[filled]), group.keys[filled]))
        ):
            reason = "names the groups, and the model is for new ones"
            yield Finding("group", reason, name, action="drop")
        periods = years_of((column, values)) if is_category else None
        if time and periods is not None and rises(periods, time.keys):
            reason = "names the periods, and the model is for later ones"
            yield Finding("period", reason, name, action="drop")


CHECKS: list[Check[Settled]] = [
    _question,
    _found_time,
    _one_season,
    _ungrouped_rows,
    _unseen_values,
]


def _share_missing(pair: TypedColumn) -> float:
    return float(np.mean(~pair[0].filled(pair[1])))


def _declared_groups(typed: Mapping[str, TypedColumn], name: str) -> Reading:
    if (missing := _share_missing(typed[name]) if name in typed else 1) > STRUCTURE.most_missing:
        raise CannotTrain(
            f"{quoted(name)} is empty in {missing:.0%} of the rows, so whole groups cannot be held "
            "out. Fill it in, with a value of its own for a row that has no group; for a log of "
            "predictions, callers must send it. If no rows belong together, give --independent."
        )
    if (count := (keys := group_keys(typed[name])).max() + 1) < FEWEST_PARTS:
        raise CannotTrain(
            f"--group needs at least {FEWEST_PARTS} groups to hold some out, and {quoted(name)} "
            f"has {count}. Add rows of other groups, or give --independent."
        )
    return Reading(name, keys, is_time=False)


def _declared_time(rows: int, typed: Mapping[str, TypedColumn], name: str) -> Reading:
    if name == ROW_ORDER and name not in typed:
        return Reading(None, np.arange(rows), is_time=True)
    instead = f"If the file is in time order, with the oldest row first, give --time {ROW_ORDER}."
    if name not in typed or (found := declared_time(name, typed)) is None:
        raise UsageError(
            f"--time takes dates or numbers, or periods such as 2024-Q1, and {quoted(name)} holds "
            f"none of those. {instead}"
        )
    values, in_years = found
    if time_parts(keys := time_keys(values)).max() + 1 < FEWEST_PARTS:
        raise CannotTrain(
            f"Too many rows have the same {quoted(name)} to part them into earlier and later "
            f"ones. {instead}"
        )
    return Reading(name, keys, is_time=True, years=values if in_years else None)


def _check_panel(group: Reading, time: Reading) -> None:
    if len(PanelFolds.of(np.arange(len(group.keys)), group.keys, time.keys).folds()) < FEWEST_PARTS:
        raise CannotTrain(
            f"Too few groups of {quoted(str(group.column))} have rows in the last quarter of the "
            "time to hold out by both. Give only --time, or only --group."
        )
