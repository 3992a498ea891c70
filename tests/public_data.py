"""Finds the public data files that tests and benchmarks read. None of them is in the repository."""

import os
from pathlib import Path

from fitserve.errors import CannotTrain
from fitserve.store.examples import EXAMPLES
from fitserve.training.orders import Order, recipe_for
from fitserve.training.sources import fetched

_DOWNLOADS = {"titanic.csv": "titanic", "SMSSpamCollection": "spam"}


def public_file(name):
    """The file under FITSERVE_DATA_DIR. An example's data may also be downloaded."""
    if name in _DOWNLOADS:
        recipe = recipe_for(EXAMPLES / _DOWNLOADS[name] / "recipe.toml", Order())
        return fetched(recipe.data, lambda _: None).resolve()
    path = Path(os.environ.get("FITSERVE_DATA_DIR", "")) / name
    if not path.is_file():
        raise CannotTrain(f"{name} is needed. Set FITSERVE_DATA_DIR to a folder that holds it.")
    return path.resolve()
