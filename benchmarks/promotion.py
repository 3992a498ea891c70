"""How often the rules for going live hold back a sound retrain, and a swapped one, on small data.

Run: python -m benchmarks.promotion [SEEDS]
"""

import sys
import tempfile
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
LIVE_ROWS = 150
RETRAINS = {"15 more rows": (0, 165), "150 more rows": (0, 300), "150 other rows": (150, 300)}


def table(seed: int) -> pd.DataFrame:
    """Even seeds have two classes, and odd ones a quantity."""
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(300, 4)).round(3)
    level = inputs @ [2, 1, 0.5, 0] + random.logistic(size=300)
    return pd.DataFrame(inputs, columns=[*"abcd"]).assign(y=level if seed % 2 else level > 0)


def goes_live(rows: pd.DataFrame, model: dict[str, object], home: Path) -> bool:
    rows.sample(frac=1, random_state=0).to_csv(home / "data.csv", index=False)
    keys = {"name": "m", "target": "y", "independent": True, "model": model}
    recipe = checked(keys | {"data": {"path": home / "data.csv"}}, "the benchmark")
    return run_recipe(recipe, ModelFolder(home / "models"), lambda message: None).live


def main(seeds: int) -> None:
    held = dict.fromkeys([*RETRAINS, "swapped labels"], 0)
    for seed in range(seeds):
        rows, model = table(seed), MODELS[seed // 2 % 2]
        retrains = {name: rows[start:end] for name, (start, end) in RETRAINS.items()}
        retrains["swapped labels"] = rows.assign(y=-rows.y)[:LIVE_ROWS]
        with tempfile.TemporaryDirectory() as home:
            goes_live(rows[:LIVE_ROWS], model, Path(home))
            for name, new in retrains.items():
                held[name] += not goes_live(new, model, Path(home))
                ModelFolder(Path(home) / "models").promote("m", 1)
    for name, count in held.items():
        print(f"{name}: {count} of {seeds} held back")


if __name__ == "__main__":
    with patch("fitserve.publishing.saving.render_report", return_value=""):
        main(int(sys.argv[1]) if sys.argv[1:] else 100)
