"""A made-up table of any size, and a LightGBM model of it. Both are kept on disk for the next run.

It has twelve numbers, five categories of 3 to 200 values, a date, a boolean and two classes.
"""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import Pipeline, make_pipeline

from fitserve.compiler.dates import DateParts
from tests.processes import FITSERVE, ROOT

CACHE = Path(os.environ.get("BENCHMARK_CACHE", ROOT / "build/large-tables"))
TARGET = "churned"
LEVELS = {"plan": 3, "channel": 8, "region": 20, "product": 60, "city": 200}
_TRAINING_ROWS = 100_000


@dataclass(frozen=True)
class Shape:
    """`missing` is the share of the features' cells that are empty."""

    name: str
    numbers: int = 12
    missing: float = 0


PLAIN = Shape("plain")
WIDE = Shape("wide", numbers=300)
SPARSE = Shape("sparse", missing=0.3)


def frame(rows: int, shape: Shape = PLAIN, seed: int = 0) -> pd.DataFrame:
    """The categories are categoricals. Every seed draws from the same population."""
    effects, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    x = random.standard_normal((shape.numbers, rows))
    forms = (
        lambda z: (50 + 10 * z).round(2),
        lambda z: np.exp(3 + z).round(2),
        lambda z: z.round(6),
        lambda z: np.abs(20 * z).astype(np.int64),
    )
    columns = {f"x{at}": forms[at % len(forms)](z) for at, z in enumerate(x)}
    margin = x[0] - 0.7 * x[1] + x[2] * x[4] + np.sin(2 * x[5]) + 0.5 * np.abs(x[3]) - 1
    for name, levels in LEVELS.items():
        codes = (levels * random.random(rows) ** 1.5).astype(int)
        columns[name] = pd.Categorical.from_codes(codes, [f"{name}_{n:03}" for n in range(levels)])
        margin += effects.normal(0, 0.4, levels)[codes]
    days, member = random.integers(0, 1461, rows), random.random(rows) < 0.4
    columns["joined"] = (np.datetime64("2021-01-01") + days).astype("datetime64[ms]")
    columns["member"] = member
    margin += member * x[6] + (columns["plan"].codes == 0) * x[8] + days / 1461 - 0.5
    table = pd.DataFrame(columns)
    if shape.missing:
        table = table.astype({"member": "boolean"}).mask(random.random(table.shape) < shape.missing)
    return table.assign(**{TARGET: (margin + random.logistic(size=rows) > 0).astype(np.int64)})


def file(rows: int, suffix: str, shape: Shape = PLAIN, seed: int = 0) -> Path:
    """The table as "csv" or "parquet". It is made a million rows at a time."""
    path = CACHE / f"{shape.name}-{rows}-{seed}.{suffix}"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        starts = range(0, rows, 1_000_000)
        parts = (frame(min(1_000_000, rows - at), shape, seed + at) for at in starts)
        table = pl.concat(pl.from_pandas(part).cast({"joined": pl.Date}) for part in parts)
        partial = path.with_suffix(".partial")
        getattr(table.cast({pl.Categorical: pl.String}), f"write_{suffix}")(partial)
        partial.rename(path)
    return path


def pipeline(shape: Shape = PLAIN) -> Pipeline:
    """200 trees, behind a step that turns the date into days since 1970."""
    path = CACHE / f"{shape.name}.joblib"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        days = make_column_transformer(
            (DateParts(["days"]), ["joined"]),
            remainder="passthrough",
            verbose_feature_names_out=False,
        ).set_output(transform="pandas")
        rows = frame(_TRAINING_ROWS, shape, seed=1)
        fitted = make_pipeline(days, LGBMClassifier(n_estimators=200, verbose=-1))
        fitted.fit(rows.drop(columns=TARGET), rows[TARGET])
        fitted[-1].booster_.save_model(path.with_suffix(".txt"))
        joblib.dump(fitted, path)
    return joblib.load(path)


def imported(shape: Shape = PLAIN) -> Path:
    """A model folder that holds the pipeline under the shape's name."""
    models = CACHE / "models"
    if not (models / shape.name).exists():
        pipeline(shape)
        data = CACHE / f"{shape.name}-import.parquet"
        frame(_TRAINING_ROWS, shape, seed=1).head(20_000).to_parquet(data)
        command = [FITSERVE, "import", CACHE / f"{shape.name}.joblib", "--data", data]
        options = ["--name", shape.name, "--target", TARGET, "--models", models]
        subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
    return models
