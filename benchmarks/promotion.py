"""How often the checks for going live hold back sound retrains, and harmful ones, on small data.

Run: python -m benchmarks.promotion [SEEDS]
"""

import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from fitserve.store.folder import ModelFolder
from fitserve.training.recipe.reading import checked
from fitserve.training.run import run_recipe

MODELS = [
    {"kind": "linear", "C": 1},
    {"kind": "boosting", "leaves": 6, "iterations": 30, "learning_rate": 0.15},
]
LIVE_ROWS, TEST_ROWS = 150, 300
RETRAINS = {
    "15 more rows": lambda rows: rows[:165],
    "150 more rows": lambda rows: rows[:300],
    "150 other rows": lambda rows: rows[150:300],
    "Swapped labels": lambda rows: rows[:150].assign(y=lambda own: -own.y),
    "150 more rows, with swapped labels": lambda rows: pd.concat(
        [rows[:150], rows[150:300].assign(y=lambda own: -own.y)]
    ),
    "150 more rows, and the main column empty": lambda rows: rows[:300].assign(a=0.0),
    "150 more rows, and the main column misaligned": lambda rows: rows[:300].assign(
        a=lambda own: np.roll(own.a, 1)
    ),
}


def table(seed: int) -> pd.DataFrame:
    """Even seeds have two classes, and odd ones a number."""
    random, rows = np.random.default_rng(seed), 300 + TEST_ROWS
    inputs = random.normal(size=(rows, 4)).round(3)
    level = inputs @ [2, 1, 0.5, 0] + random.logistic(size=rows)
    return pd.DataFrame(inputs, columns=[*"abcd"]).assign(y=level if seed % 2 else level > 0)


def goes_live(rows: pd.DataFrame, model: dict[str, object], models: Path, **options) -> bool:
    keys = {"name": "m", "target": "y", "independent": True, "model": model}
    recipe = checked(keys | {"data": {"path": "-"}, "columns": {n: {} for n in "abcd"}}, "this")
    frame = rows.sample(frac=1, random_state=0).reset_index(drop=True)
    return run_recipe(recipe, ModelFolder(models), lambda _: None, frame=frame, **options).live


def main(seeds: int) -> None:
    held = Counter()
    for seed in range(seeds):
        rows, model = table(seed), MODELS[seed // 2 % 2]
        with tempfile.TemporaryDirectory() as home:
            goes_live(rows[:LIVE_ROWS], model, first := Path(home) / "first")
            for name, retrain in RETRAINS.items():
                for at, options in enumerate([{}, {"test_frame": rows[-TEST_ROWS:]}]):
                    models = shutil.copytree(first, Path(home) / f"{name} {at}")
                    held[name, at] += not goes_live(retrain(rows), model, models, **options)
    print(f"| Retrained on | Held back, of {seeds} | With `--test` |\n| --- | ---: | ---: |")
    for name in RETRAINS:
        print(f"| {name} | {held[name, 0]} | {held[name, 1]} |")


if __name__ == "__main__":
    with patch("fitserve.publishing.saving.render_report", return_value=""):
        main(int(sys.argv[1]) if sys.argv[1:] else 20)
