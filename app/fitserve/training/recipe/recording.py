"""Writes a recipe as it was run, for its user to edit and run again from anywhere."""

import tomli_w

from fitserve.tables.locations import is_named
from fitserve.training.recipe.sections import FeatureSettings, ModelSettings, Recipe

_HEAD = """\
# The recipe of this version, as it was run. Edit a copy, and run: fitserve train COPY.toml
# A column with no type holds whole numbers. With type = "integer" it would refuse fractions.

"""
_CHOSEN = """
# Cross-validation chose the settings below. To fix them, put them in place of any [features] and
# [model] above. The scores will then be a little too kind, since these same rows chose them.
#
"""


def recorded(recipe: Recipe, chosen: tuple[FeatureSettings, ModelSettings] | None) -> str:
    """The TOML text. What cross-validation chose is a comment, so that a new run chooses anew."""
    keys = recipe.given()
    if recipe.data.path and is_named(recipe.data.path):
        keys["data"]["path"] = str(recipe.data.path.resolve())
    if recipe.example:
        keys["example"] = recipe.example
    text = _HEAD + tomli_w.dumps(keys)
    if chosen is None:
        return text
    features, model = chosen
    settings = {"features": features.given(), "model": model.given()}
    lines = tomli_w.dumps({name: keys for name, keys in settings.items() if keys}).splitlines()
    return text + _CHOSEN + "".join(f"# {line}".rstrip() + "\n" for line in lines)
