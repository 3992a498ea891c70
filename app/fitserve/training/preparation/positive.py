"""Settles which of two classes is the positive one: that which a threshold is for."""

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import UsageError, quoted
from fitserve.schema.spellings import category_key
from fitserve.store.manifest import Label, ModelCard
from fitserve.tables.inference import TRUTH_PAIRS
from fitserve.training.dataset import Target
from fitserve.training.recipe.sections import Recipe

_USUAL_PAIRS = (*TRUTH_PAIRS, ("1", "-1"), ("positive", "negative"), ("pos", "neg"), ("+", "-"))


def positive_class(
    target: Target, recipe: Recipe, live: ModelCard | None
) -> tuple[Label | None, list[Finding]]:
    """None unless there are two classes. What an earlier version aimed at stays."""
    rule, classes = recipe.threshold, target.classes or ()
    if len(classes) != 2:
        if rule.given():
            what = f"has {len(classes)} classes" if classes else "is a quantity"
            raise UsageError(
                f"A threshold and a positive class are for two classes, and "
                f"{quoted(target.name)} {what}. Leave them out."
            )
        return None, []
    if rule.positive is not None:
        return classes[target.index(rule.positive, "--positive")], []
    usual = _by_labels(classes)
    default = classes[1 - int(np.bincount(target.truth)[::-1].argmin())] if usual is None else usual
    if recipe.is_settled:
        # A recipe that was saved before recipes named their positive class.
        positive, why = classes[1], "the last in sorted order, as in a saved recipe that names none"
    elif live and live.classes == classes and live.positive_class is not None:
        positive, why = live.positive_class, "as in the live version"
    else:
        positive, why = default, "the rarer one"
    if positive == default and (usual is not None or not rule.given()):
        return positive, []
    other = quoted(str(classes[positive == classes[0]]))
    message = (
        f"The threshold, precision, recall and F1 are for the class {quoted(str(positive))}, "
        f"{why}. To aim at the other, give --positive {other}."
    )
    return positive, [Finding("positive_class", message)]


def _by_labels(classes: tuple[Label, ...]) -> Label | None:
    """The class that means yes, if the labels are a usual pair."""
    labels = {category_key(str(label)): label for label in classes}
    return next((labels[yes] for yes, no in _USUAL_PAIRS if labels.keys() == {yes, no}), None)
