"""Small seeded tables, and the steps of training on them without saving anything."""

import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from fitserve.tables.table import Table
from fitserve.training.preparation.prepare import prepare
from fitserve.training.recipe.reading import checked
from fitserve.training.trainer import train

LINEAR = {"kind": "linear", "C": 1}


def customers(rows=300, seed=0):
    """Two useful columns, and the label `y`."""
    random = np.random.default_rng(seed)
    x, plan = random.normal(size=rows).round(3), random.choice(["basic", "plus", "pro"], rows)
    yes = random.logistic(size=rows) < 2 * x + (plan == "pro")
    return {"x": x, "plan": plan, "y": np.where(yes, "Yes", "No")}


def recipe(**keys):
    return checked({"name": "m", "target": "y", "data": {"path": "t.csv"}} | keys, "r.toml")


def prepared(columns, /, **keys):
    table = Table.of({name: np.asarray(c, dtype=object).tolist() for name, c in columns.items()})
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return prepare(table, recipe(**keys))


def trained(columns, /, effort="quick", **keys):
    ready = prepared(columns, effort=effort, **keys)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return train(*ready, lambda message: None)


def notes_of(found):
    """The notes of a prepared table or of a trained model, as the terminal shows them."""
    return [str(note) for note in (found.data if hasattr(found, "data") else found.evidence).notes]
