"""Runs commands in this process, on made-up tables."""

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from fitserve.cli.main import app

LINEAR = '[model]\nkind = "linear"\nC = 1\n'


def customers(rows, seed, weights=(2, 1)):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows)).round(4)
    yes = random.logistic(size=rows) < weights[0] * x + weights[1] * z - 1
    plan = random.choice(["basic", "pro"], rows)
    return pd.DataFrame({"x": x, "z": z, "plan": plan, "y": np.where(yes, "yes", "no")})


def prices(rows, seed):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, rows)).round(4)
    return pd.DataFrame({"x": x, "z": z, "y": (100 + 10 * x + 5 * z + 3 * noise).round(3)})


def patients(first, count, seed):
    """Each has 20 visits and a level of their own."""
    random = np.random.default_rng(seed)
    table = prices(20 * count, seed)
    table["y"] += np.repeat(random.normal(size=count) * 4, 20).round(3)
    return table.assign(patient_id=np.repeat([f"P{first + n}" for n in range(count)], 20))


class Home:
    """A working folder with the model `m`."""

    def __init__(self, path):
        self.path, self.models = path, path / "models"

    def run(self, *arguments):
        arguments = [*map(str, arguments), "--models", str(self.models)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    def file(self, table, name="data.csv", **options):
        table.to_csv(self.path / name, index=False, **options)
        return self.path / name

    def train(self, table, *options, keys=LINEAR):
        self.file(table)
        (self.path / "m.toml").write_text(f'target = "y"\n[data]\npath = "data.csv"\n{keys}')
        return self.run("train", self.path / "m.toml", *options)

    def retrain(self, table, *options):
        return self.run("retrain", "m", self.file(table, "new.csv"), *options)

    @property
    def live(self):
        pointer = self.models / "m/live.txt"
        return int(pointer.read_text()) if pointer.exists() else None
