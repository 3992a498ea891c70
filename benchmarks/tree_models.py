"""The four tree models of the benchmarks, each fitted on two tables."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import joblib
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from xgboost import XGBClassifier, XGBRegressor

from tests.processes import ROOT
from tests.public_data import FOLDER

MODELS = ("xgboost", "lightgbm", "catboost", "forest")
# California is all numbers. Credit has four categories, and gaps in numbers and in categories.
TARGETS = {"california": "MedHouseVal", "credit": "Status"}
CACHE = ROOT / "build/tree-models"


@dataclass(frozen=True)
class Fitted:
    """A model, and its training rows in the form that it takes, without the target."""

    model: Path
    data: Path


def features(model: str, table: str, part: str) -> pd.DataFrame:
    """The rows of the table's `train` or `test` part, as the model takes them."""
    frame, train = (_read(table, each).drop(columns=TARGETS[table]) for each in (part, "train"))
    for name in train.select_dtypes(exclude="number"):
        if model == "catboost":  # It takes no gap in a category.
            frame[name] = frame[name].fillna("unknown")
        elif model != "forest":
            frame[name] = frame[name].astype(train[name].astype("category").dtype)
    return frame


def fitted(model: str, table: str, trees: int = 1000) -> Fitted:
    """Fits and saves the model, unless an earlier run has. The forest has a tenth of the trees."""
    library = {"forest": "scikit-learn", "xgboost": "xgboost-cpu"}.get(model, model)
    folder = CACHE / f"{model}-{version(library)}-{table}-{trees}"
    saved = Fitted(folder / "model.joblib", folder / "train.csv")
    if not saved.data.exists():
        folder.mkdir(parents=True, exist_ok=True)
        rows, target = features(model, table, "train"), _read(table, "train")[TARGETS[table]]
        classifies = not pd.api.types.is_numeric_dtype(target)
        estimator = _unfitted(model, classifies, trees, list(rows.select_dtypes(exclude="number")))
        estimator.fit(rows, (target == target.min()).astype(int) if classifies else target)
        joblib.dump(estimator, saved.model)
        rows.to_csv(saved.data, index=False)
    return saved


def _read(table: str, part: str) -> pd.DataFrame:
    return pd.read_csv(FOLDER / f"arena/{table}.{part}.csv", float_precision="round_trip")


def _unfitted(model: str, classifies: bool, trees: int, categories: list[str]):
    if model == "xgboost":
        kind = XGBClassifier if classifies else XGBRegressor
        options = {"max_depth": 6, "learning_rate": 0.05, "enable_categorical": True}
        return kind(n_estimators=trees, n_jobs=1, **options)
    if model == "lightgbm":
        kind = LGBMClassifier if classifies else LGBMRegressor
        return kind(n_estimators=trees, num_leaves=63, learning_rate=0.02, n_jobs=1, verbose=-1)
    if model == "catboost":
        kind = CatBoostClassifier if classifies else CatBoostRegressor
        quiet = {"verbose": 0, "allow_writing_files": False}
        return kind(iterations=trees, cat_features=categories, thread_count=1, **quiet)
    kind = RandomForestClassifier if classifies else RandomForestRegressor
    forest = kind(trees // 10, random_state=0)
    if not categories:
        return forest
    encoded = (OrdinalEncoder(), make_column_selector(dtype_exclude="number"))
    return make_pipeline(make_column_transformer(encoded, remainder="passthrough"), forest)
