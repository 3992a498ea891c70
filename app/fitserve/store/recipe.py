"""What other commands need of a version's recipe. Training alone knows all that it may say."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fitserve.errors import DamagedModel
from fitserve.store.manifest import Label

RECIPE = "recipe.toml"


class _Data(BaseModel):
    gaps: tuple[str, ...] = ()


class SavedRecipe(BaseModel):
    data: _Data = _Data()
    labels: dict[str, Label] = {}
    threshold: dict[str, Any] = {}
    model: dict[str, Any] = {}


def parse_recipe(content: bytes) -> SavedRecipe:
    return SavedRecipe.model_validate(tomllib.loads(content.decode("utf-8-sig")))


def saved_recipe(version: Path) -> SavedRecipe:
    """The recipe in a version's folder. An imported version has none, which reads as empty."""
    try:
        return parse_recipe((version / RECIPE).read_bytes())
    except FileNotFoundError:
        return SavedRecipe()
    except ValueError:
        message = f"{version / RECIPE} is not a valid recipe. Restore it from a copy."
        raise DamagedModel(message) from None
