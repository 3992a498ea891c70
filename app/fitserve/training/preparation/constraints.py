"""Checks what --increasing and --decreasing ask for, and turns it into a direction a column."""

from collections.abc import Mapping

from fitserve.errors import UsageError, quoted
from fitserve.tasks import Label
from fitserve.training.dataset import Target, TypedColumn
from fitserve.training.recipe.sections import Recipe

_ORDERED = ("number", "integer", "boolean", "date")


def monotonic(
    recipe: Recipe, features: Mapping[str, TypedColumn], target: Target, positive: Label | None
) -> dict[str, int]:
    """1 where the value or the last class's probability must rise with a column, and else -1."""
    asked = dict.fromkeys(recipe.increasing, 1) | dict.fromkeys(recipe.decreasing, -1)
    for name, direction in asked.items():
        option = "--increasing" if direction > 0 else "--decreasing"
        if obstacle := _obstacle(recipe, features[name], target):
            raise UsageError(f"{quoted(name)} cannot be {option}: {obstacle}")
    is_reversed = positive is not None and positive == target.task.classes[0]
    return {name: -direction if is_reversed else direction for name, direction in asked.items()}


def _obstacle(recipe: Recipe, pair: TypedColumn, target: Target) -> str | None:
    column, classes = pair[0], target.task.classes
    if column.type not in _ORDERED:
        return (
            f"it is a {column.type}, whose values have no order. Write it as numbers, and if it "
            f"holds numbers already, give --type {quoted(column.name + '=number')}."
        )
    if classes and not target.task.takes_threshold:
        return (
            f"a constraint is for two classes or a regression, and {quoted(target.name)} has "
            f"{len(classes)} classes. If they are numbers in order, give --task regression."
        )
    if recipe.features.polynomial > 1:
        return "the powers and products of 'features.polynomial' cannot keep that. Remove one."
    return None
