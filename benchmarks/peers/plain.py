"""FastAPI, pydantic and scikit-learn as one would write them by hand, with no waste: no thread
pool, one call of the pipeline, a data frame only where the pipeline needs one, and a response
model, so that pydantic writes the JSON.
"""

import os
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict
from typing_extensions import TypedDict


class Flower(BaseModel):
    sepal_length: float
    sepal_width: float
    petal_length: float
    petal_width: float


class Passenger(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    pclass: str
    sex: str
    age: float | None
    sibsp: int
    parch: int
    fare: float
    embarked: str | None


class Message(BaseModel):
    text: str


class Result(TypedDict):
    prediction: str | int
    probability: float


class Results(TypedDict):
    results: list[Result]


def matrix(rows):
    return np.array([list(vars(row).values()) for row in rows])


def frame(rows):
    columns = zip(*(vars(row).values() for row in rows), strict=True)
    return pd.DataFrame(
        {
            name: [np.nan if value is None else value for value in values]
            for name, values in zip(vars(rows[0]), columns, strict=True)
        }
    )


def texts(rows):
    return [row.text for row in rows]


def add_routes(name, row_type, inputs):
    pipeline = joblib.load(Path(os.environ["PIPELINES"]) / name / "model.joblib")
    classes = pipeline.classes_.tolist()

    def results(rows):
        answers = pipeline.predict_proba(inputs(rows))
        best = zip(answers.argmax(axis=1).tolist(), answers.max(axis=1).tolist(), strict=True)
        return [{"prediction": classes[at], "probability": p} for at, p in best]

    @app.post(f"/{name}/one")
    async def one(row: row_type) -> Result:
        return results([row])[0]

    @app.post(f"/{name}/many")
    async def many(rows: list[row_type]) -> Results:
        return {"results": results(rows)}


app = FastAPI()
KINDS = {"iris": (Flower, matrix), "spam": (Message, texts)}
for model in os.environ["MODELS"].split():
    add_routes(model, *KINDS.get(model, (Passenger, frame)))
