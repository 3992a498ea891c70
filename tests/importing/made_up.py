"""A table as a notebook has it, a usual pipeline for it, and ways to read an import's answers."""

import json

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests import pipelines


def customers():
    random = np.random.default_rng(0)
    size = 150
    frame = pd.DataFrame(
        {
            "id": range(size),
            "age": np.where(random.random(size) < 0.1, np.nan, random.integers(18, 80, size)),
            "income": random.uniform(0, 9, size).round(2),
            "grade": random.integers(1, 4, size),
            "member": random.random(size) < 0.5,
            "city": random.choice(np.array([" Bern", "Oslo", np.nan], dtype=object), size),
            "shop": [f"shop {n}" for n in random.integers(15, size=size)],
            "note": [
                f"please send the {word} today" for word in random.choice(pipelines.WORDS, size)
            ],
        }
    )
    frame["spend"] = frame.income * frame.grade + 5 * frame.member + 9 * frame.city.isna()
    frame["plan"] = np.where(frame.spend > 12, "gold", "basic")
    return frame


def usual(frame, encoder=None, estimator=None, categories=("grade", "member", "city", "shop")):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age"]),
        ("passthrough", ["income"]),
        (encoder or OneHotEncoder(handle_unknown="ignore"), list(categories)),
    )
    pipeline = make_pipeline(
        columns, LogisticRegression(max_iter=500) if estimator is None else estimator
    )
    return pipeline.fit(frame.drop(columns=["plan", "spend"]), frame.plan)


def records(frame):
    return json.loads(frame.to_json(orient="records", double_precision=15))


def probabilities(model, rows):
    return np.array([[*result["probabilities"].values()] for result in model.predict_proba(rows)])


def columns_of(saved):
    return {column.name: column for column in saved.manifest.inputs.columns}


def notes_of(saved):
    return " ".join(map(str, saved.report.notes))
