"""Reads a recipe's keys from a TOML file, and says what is wrong with them."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fitserve.errors import UsageError, quoted, shortened, suggestion
from fitserve.schema.rules import ColumnRule
from fitserve.tables.locations import is_named
from fitserve.training.recipe.sections import Recipe


def read_recipe(path: Path) -> dict[str, Any]:
    """A recipe file's keys, unchecked, with the data's path taken from the file's own folder."""
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    data = keys.get("data")
    if isinstance(data, dict) and isinstance(data.get("path"), str) and is_named(data["path"]):
        data["path"] = path.parent / Path(data["path"]).expanduser()
    return keys


def checked(keys: Mapping[str, Any], source: str, flags: Mapping[str, str] = {}) -> Recipe:
    """The recipe that the keys spell. A message names their `source`, and a key by its flag."""
    try:
        return Recipe.model_validate(keys)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling is the cause.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise UsageError(f"In {source}, {_explained(faults[0], flags)}") from None


def _explained(fault: ErrorDetails, flags: Mapping[str, str]) -> str:
    if not fault["loc"]:
        return f"{fault['ctx']['error']}."
    section, known, path = _followed(fault["loc"])
    key = flags.get(".".join(path)) or quoted(".".join(path))
    if fault["type"] == "extra_forbidden":
        return (
            f"{key} is not a recipe key. {suggestion(path[-1], known) + _home(path[-1], section)}"
        )
    if fault["type"] == "missing":
        return f"{key} is missing."
    if fault["type"] == "value_error":
        return f"under {key}: {fault['ctx']['error']}."
    rule = fault["msg"].replace("Input", "It", 1)
    return f"{key} cannot be {shortened(repr(fault['input']))}. {rule}."


def _followed(place: tuple[int | str, ...]) -> tuple[type[BaseModel], list[str], list[str]]:
    """The section that holds a faulty key, that section's keys, and the path to the key."""
    section: type[BaseModel] = Recipe
    steps = list(map(str, place))
    depth = 0
    if steps[0] == "columns" and len(steps) > 2:
        section, depth = ColumnRule, 2
    elif steps[0] in _SECTIONS and len(steps) > 1:
        section, depth = _SECTIONS[steps[0]], 1
    return section, list(section.model_fields), steps[: depth + 1]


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
