"""Decides which columns to leave out, and why. One that the recipe lists always stays."""

from collections.abc import Iterable

from fitserve.errors import listed
from fitserve.schema.missing import NO_VALUE
from fitserve.schema.rules import ColumnRule
from fitserve.tables import names
from fitserve.tables.table import Table
from fitserve.training.dataset import Structure, Target, TypedColumn
from fitserve.training.preparation import leaks, screening
from fitserve.training.preparation.columns import read_column
from fitserve.training.preparation.order import changes_along, is_sorted_by
from fitserve.training.preparation.sums import parts_of_target
from fitserve.training.recipe.sections import Recipe
from fitserve.training.selection.probes import improves_fit


def unwanted(table: Table, recipe: Recipe) -> dict[str, str]:
    """The columns that are dropped before they are even typed."""
    dropped = dict(recipe.drop)
    for name, cells in table.columns.items():
        if name == recipe.target or name in recipe.columns or name in dropped:
            continue
        if name == recipe.id:
            dropped[name] = screening.IDENTIFIER
        elif recipe.other_columns == "drop":
            dropped[name] = "not listed in the recipe"
        elif name == table.index:
            dropped[name] = screening.ROW_NUMBER
        elif _is_empty(cells):
            dropped[name] = "empty"
        elif all(cell is None or (cell.startswith('{"') and cell[-1] == "}") for cell in cells):
            dropped[name] = "holds JSON objects: give each of their fields a column"
    return dropped


def _is_empty(cells: Iterable[str | None]) -> bool:
    return all(cell is None or cell.casefold() in NO_VALUE for cell in cells)


def screened(typed: dict[str, TypedColumn], recipe: Recipe, target: Target) -> dict[str, str]:
    """The reasons to drop columns, among those that the recipe does not ask for."""
    reasons = {}
    for name, pair in typed.items():
        if name in recipe.columns:
            continue
        if reason := screening.uselessness(*pair, target) or leaks.leak(*pair, target):
            reasons[name] = reason
    parts = parts_of_target(typed, target)
    reason = f"gives the answer away: {listed(parts, 5)} add up to the target"
    reasons |= {name: reason for name in parts if name not in recipe.columns}
    asked_first = sorted(typed, key=lambda name: name not in recipe.columns)
    repeats = screening.repeats(typed[name] for name in asked_first if name not in reasons)
    return reasons | {name: why for name, why in repeats.items() if name not in recipe.columns}


def weigh_names(
    table: Table,
    features: dict[str, TypedColumn],
    recipe: Recipe,
    target: Target,
    structure: Structure,
) -> dict[str, str]:
    """Take names and titles out of `features`, or make them text if the model needs them.

    Nothing in their look tells a passenger's name from a product's title.
    """
    doubtful = {
        name: pair
        for name, pair in features.items()
        if name not in recipe.columns and screening.holds_names(*pair)
    }
    others = [pair for name, pair in features.items() if name not in doubtful]
    reasons = {}
    for name, pair in doubtful.items():
        if pair[0].type != "text":
            features[name] = read_column(table, name, ColumnRule(type="text"))
        if len(features) > 1 and not improves_fit(features[name], others, target, structure):
            texts = [text for text in features.pop(name)[1] if text]
            numeric = sum(text[0].isdigit() for text in texts) > 0.9 * len(texts)
            reasons[name] = (
                "codes, or numbers in a spelling that is not read: if so, write them plainly"
                if numeric
                else "names or codes, which add little to the other columns"
            )
    return reasons


def is_measurement(
    pair: TypedColumn, others: list[TypedColumn], target: Target, structure: Structure
) -> bool:
    """Whether whole numbers that look like row numbers are a quantity after all, such as a dose.

    They are if the model needs them. In a file sorted by its target any row number would be
    needed, so there the other columns must also have nothing to say.
    """
    column, values = pair
    named = names.is_id(column.name) or names.is_serial(column.name)
    if named or names.counts_rows(column.name) or not changes_along(values, target, []):
        return False
    is_sorted = is_sorted_by(values) and is_sorted_by(target.truth)
    if is_sorted and any(
        changes_along(each, target, []) for _, each in others if each.dtype != object
    ):
        return False
    return not leaks.leak(column, values, target) and improves_fit(pair, others, target, structure)
