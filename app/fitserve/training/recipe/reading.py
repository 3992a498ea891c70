"""A recipe as a TOML file: reads one, says what is wrong with it, and writes one as it was run."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fitserve.errors import UsageError, quoted, shortened, suggestion
from fitserve.schema.columns import ColumnRule
from fitserve.store.storage import StoredPath
from fitserve.tables.locations import is_named
from fitserve.training.recipe.sections import Data, FeatureSettings, ModelSettings, Recipe

_HEAD = """\
# The recipe of this version, as it was run. Edit a copy, and run: fitserve train COPY.toml
# A column with no type holds whole numbers. With type = "integer" it would refuse fractions.

"""
_CHOSEN = """
# Cross-validation chose the settings below. To fix them, put them in place of any [features] and
# [model] above. The scores will then be a little too kind, since these same rows chose them.
#
"""


def read_recipe(path: StoredPath) -> dict[str, Any]:
    """A recipe file's keys, unchecked, with its tables' paths taken from the file's own folder."""
    try:
        keys = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    data, home = keys.get("data"), path.parent if isinstance(path, Path) else Path()
    lookups = keys["lookup"] if isinstance(keys.get("lookup"), dict) else {}
    lookups |= {key: {"path": own} for key, own in lookups.items() if isinstance(own, str)}
    for own in (data, *lookups.values()):
        if isinstance(own, dict) and isinstance(own.get("path"), str) and is_named(own["path"]):
            own["path"] = home / Path(own["path"]).expanduser()
    if (test := keys.get("test")) and isinstance(test, str) and is_named(test):
        keys["test"] = str(home / Path(test).expanduser())
    if (model := keys.get("embeddings")) and isinstance(model, str) and (home / model).is_dir():
        keys["embeddings"] = str(home / model)
    return keys


def checked(keys: Mapping[str, Any], source: str, flags: Mapping[str, str] = {}) -> Recipe:
    """The recipe that the keys spell. A message names their `source`, and a key by its flag."""
    try:
        return Recipe.model_validate(keys)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling is the cause.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise UsageError(f"In {source}, {_explained(faults[0], flags)}") from None


def recorded(recipe: Recipe, chosen: tuple[FeatureSettings, ModelSettings] | None) -> str:
    """The TOML text. What cross-validation chose is a comment, so that a new run chooses anew."""
    keys = recipe.given()
    for own in (keys["data"], *keys.get("lookup", {}).values()):
        if "path" in own and is_named(own["path"]):
            own["path"] = str(Path(own["path"]).resolve())
    if keys.pop("test", None) and is_named(recipe.test):  # A pipe cannot be read again.
        keys = {"test": str(Path(recipe.test).resolve()), **keys}
    if recipe.embeddings and (folder := Path(recipe.embeddings).expanduser()).is_dir():
        keys["embeddings"] = str(folder.resolve())
    if recipe.example:
        keys["example"] = recipe.example
    text = _HEAD + tomli_w.dumps(keys)
    if chosen is None:
        return text
    features, model = chosen
    settings = {"features": features.given(), "model": model.given()}
    lines = tomli_w.dumps({name: keys for name, keys in settings.items() if keys}).splitlines()
    return text + _CHOSEN + "".join(f"# {line}".rstrip() + "\n" for line in lines)


def _explained(fault: ErrorDetails, flags: Mapping[str, str]) -> str:
    if not fault["loc"]:
        return f"{fault['ctx']['error']}."
    section, path = _followed(fault["loc"])
    key = flags.get(".".join(path)) or quoted(".".join(path))
    if fault["type"] == "extra_forbidden":
        advice = suggestion(path[-1], section.model_fields) + _home(path[-1], section)
        return f"{key} is not a recipe key. {advice}"
    if fault["type"] == "missing":
        return f"{key} is missing."
    if fault["type"] == "value_error":
        return f"under {key}: {fault['ctx']['error']}."
    rule = fault["msg"].replace("Input", "It", 1)
    return f"{key} cannot be {shortened(repr(fault['input']))}. {rule}."


def _followed(place: tuple[int | str, ...]) -> tuple[type[BaseModel], list[str]]:
    """The section that holds a faulty key, and the path to the key."""
    steps = list(map(str, place))
    if steps[0] == "columns" and len(steps) > 2:
        return ColumnRule, steps[:3]
    if steps[0] == "lookup" and len(steps) > 2:
        return Data, steps[:3]
    if steps[0] in _SECTIONS and len(steps) > 1:
        return _SECTIONS[steps[0]], steps[:2]
    return Recipe, steps[:1]


def _home(key: str, section: type[BaseModel]) -> str:
    """A sentence for a real key that stands under the wrong heading."""
    if section is not Recipe and key in Recipe.model_fields:
        return f" {quoted(key)} belongs above the first table."
    homes = [f"[{name}]" for name, other in _SECTIONS.items() if key in other.model_fields]
    return f" {quoted(key)} belongs under {' or '.join(homes)}." if homes else ""


_SECTIONS: dict[str, type[BaseModel]] = {
    name: kind
    for name, field in Recipe.model_fields.items()
    for kind in (field.annotation, *get_args(field.annotation)[:1])
    if isinstance(kind, type) and issubclass(kind, BaseModel)
}
