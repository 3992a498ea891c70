"""Reads the rows' weights and exposures, and settles the loss of a regression."""

from dataclasses import replace

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import CannotTrain, UsageError, quoted
from fitserve.schema.columns import ColumnRule
from fitserve.scoring.derivation import LARGEST
from fitserve.tables.table import Table
from fitserve.tasks import Loss
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Target, TypedColumn
from fitserve.training.preparation.columns import read_column
from fitserve.training.recipe.sections import Recipe

_SKEWED, _LEANING = 1.5, 0.3
"""The least skewness of an amount, and of a small count."""
_SMALL_COUNT = 30
"""With a larger median, most of a count's error is the model's, and not the luck of counting."""
_VARIED = 0.5
"""The standard deviation over the mean. Amounts that vary less are as well served by any loss."""
_MANY_ZEROS = 0.1
_DENSE, _LARGEST_MIDDLE = 0.6, 200
"""A count takes this share of the whole numbers up to its median above 0, which is no larger."""
_RULES = {"weight": "0 or more", "exposure": "above 0"}


def read_amounts(table: Table, recipe: Recipe, role: str) -> Floats:
    """The values of the `weight` or of the `exposure`."""
    name = getattr(recipe, role)
    values = read_column(table, name, ColumnRule(type="number"))[1]
    is_sound = (values >= 0 if role == "weight" else values > 0) & (values <= LARGEST)
    if len(faulty := np.flatnonzero(~is_sound)):
        value = values[faulty[0]]
        such = f"the {len(faulty):,} rows where it is not" if faulty[1:].size else "that row"
        raise CannotTrain(
            f"The --{role} {quoted(name)} is {'missing' if np.isnan(value) else f'{value:g}'} at "
            f"{table.place(faulty[0])}. It must be a number that is {_RULES[role]}. Mend or remove "
            f"{such}."
        )
    return values


def exposure_of(table: Table, recipe: Recipe) -> dict[str, TypedColumn]:
    """The exposure, if there is one, as an input that no request may leave out."""
    if (name := recipe.exposure) is None:
        return {}
    values = read_amounts(table, recipe, "exposure")
    column = read_column(table, name, recipe.columns[name])[0]
    return {name: (column.model_copy(update={"fillable": False}), values)}


def implied(recipe: Recipe) -> Recipe:
    """A loss or an exposure says that the target is a number, however few its values are."""
    if recipe.multilabel:
        return recipe.model_copy(update={"task": "classification"})
    if name := recipe.exposure:
        own = recipe.columns.get(name, ColumnRule())
        rule = {"type": "number", "nullable": False, "above": max(own.above or 0.0, 0.0)}
        columns = recipe.columns | {name: own.model_copy(update=rule)}
        recipe = recipe.model_copy(update={"columns": columns})
    for key in ("loss", "exposure"):
        if getattr(recipe, key):
            if recipe.task == "classification":
                raise UsageError(
                    f"--{key} is for a count or an amount, and the task is classification. Leave "
                    "it out, or give --task regression."
                )
            return recipe.model_copy(update={"task": recipe.task or "regression"})
    return recipe


def with_amounts(target: Target, table: Table, recipe: Recipe) -> tuple[Target, list[Finding]]:
    """The target with its weights, its exposures and its loss."""
    weights, exposures = (
        read_amounts(table, recipe, role) if getattr(recipe, role) else None for role in _RULES
    )
    target = replace(target, weights=weights, exposures=exposures)
    if target.task.loss is None:
        return target, []
    if recipe.loss:
        _check_range(target, table, recipe.loss)
        return replace(target, loss=recipe.loss), []
    loss, shape = _suited_loss(target)
    if loss == "squared":
        return replace(target, loss=loss), []
    advice = f"it is fitted by the {loss} loss. For the squared error, give --loss squared."
    # A recipe that was written for the squared error goes on meaning that.
    is_pinned = not recipe.exposure and (recipe.is_settled or recipe.model.kind != "auto")
    if is_pinned:
        advice = f"--loss {loss} may suit it better than the squared error of its recipe."
    message = f"{quoted(target.name)} is {shape}, so {advice}"
    target = replace(target, loss="squared" if is_pinned else loss)
    return target, [Finding("loss", message, target.name, evidence={"loss": loss})]


def _suited_loss(target: Target) -> tuple[Loss, str]:
    """The loss for a target of this shape, and the shape in words."""
    values, weights, has_exposure = target.truth, target.weights, target.exposures is not None
    if values.min() < 0:
        return "squared", ""
    mean, zeros = (np.average(each, weights=weights) for each in (values, values == 0))
    second, third = (np.average((values / mean - 1) ** n, weights=weights) for n in (2, 3))
    skew, middle = third / second**1.5, np.median(values[values > 0])
    is_lopsided = skew > _SKEWED and second > _VARIED**2
    is_dense = len(np.unique(values[values <= middle])) >= _DENSE * middle
    is_count = middle <= _LARGEST_MIDDLE and is_dense and (values % 1 == 0).all()
    if is_count and (has_exposure or skew > (_LEANING if middle <= _SMALL_COUNT else _SKEWED)):
        return "poisson", "a count"
    if not (has_exposure or is_lopsided or zeros > 0.5):
        return "squared", ""
    if zeros:
        return "tweedie", f"an amount that is {'often' if zeros >= _MANY_ZEROS else 'at times'} 0"
    return "gamma", "a skewed amount" if is_lopsided else "an amount"


def _check_range(target: Target, table: Table, loss: Loss) -> None:
    if loss in ("squared", "absolute"):
        return
    faulty = target.truth <= 0 if loss == "gamma" else target.truth < 0
    if faulty.any():
        row = int(faulty.argmax())
        other = "tweedie" if target.truth.min() == 0 else "squared"
        raise CannotTrain(
            f"The target {quoted(target.name)} is {target.truth[row]:g} at {table.place(row)}, and "
            f"the {loss} loss takes only values {'above 0' if loss == 'gamma' else 'from 0 up'}. "
            f"Mend such rows, or give --loss {other}."
        )
