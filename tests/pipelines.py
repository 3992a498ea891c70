"""A made-up table with every type of column, and the pipelines that tests compile on it."""

import warnings
from functools import cache

import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from fitserve.compiler.compile import compile_pipeline
from fitserve.compiler.dates import date_parts
from fitserve.compiler.frames import to_frame
from fitserve.compiler.proof import pipeline_answers
from fitserve.schema.columns import (
    BooleanColumn,
    CategoryColumn,
    DateColumn,
    NumberColumn,
    Schema,
    TextColumn,
)

ROWS = 300
NUMBERS = ["age", "income", "member"]
CATEGORIES = ["city", "plan"]
WORDS = ["free", "WIN", "prize", "the", "a", "I", "lunch", "Café", "home", "很好吃", "call!", "ok"]

SCHEMA = Schema(
    columns=(
        NumberColumn(name="age", type="integer", low=18, high=80, nullable=True),
        NumberColumn(name="income", low=0, high=200),
        BooleanColumn(name="member"),
        CategoryColumn(name="city", categories=("Bern", "NA", "Oslo", "Rome", "Zug"), closed=False),
        CategoryColumn(name="plan", categories=("1", "2", "3"), closed=True),
        DateColumn(name="joined", low=18000, high=20000, nullable=True),
        TextColumn(name="note"),
    )
)


@cache
def table():
    """The columns, and a target of each kind."""
    random = np.random.default_rng(1)
    age = random.integers(18, 81, ROWS).astype(float)
    income = random.uniform(0, 200, ROWS).round(1)
    member = random.integers(2, size=ROWS).astype(float)
    city = random.choice([0, 1, 2, 3, 4, 6], ROWS, p=[0.3, 0.3, 0.25, 0.03, 0.02, 0.1])
    plan = random.integers(3, size=ROWS)
    joined = random.integers(18000 * 24, 20000 * 24, ROWS) * 3600 / 86400
    note = np.array([" ".join(random.choice(WORDS, random.integers(8))) for _ in age], dtype=object)
    signal = age / 20 - income / 60 + member * (plan == 1) + 2 * (city == 1) + (joined > 19000)
    signal += [2 * ("free" in text) for text in note] + random.normal(0, 0.5, ROWS)
    age[random.random(ROWS) < 0.1] = np.nan
    joined[random.random(ROWS) < 0.1] = np.nan
    thirds = np.digitize(signal, np.quantile(signal, [1 / 3, 2 / 3]))
    targets = {
        "two": np.where(signal > np.median(signal), "yes", "no"),
        "three": thirds,
        "value": 1000 * (signal - signal.min() + 1),
    }
    return [age, income, member, city, plan, joined, note], targets


def prepared(numbers=None, categories=None, text=None, **options):
    """A ColumnTransformer of the numbers, the categories and the date, and of the text if asked."""
    numbers = numbers or make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    parts = [
        ("numbers", numbers, NUMBERS),
        ("categories", categories or OneHotEncoder(handle_unknown="ignore"), CATEGORIES),
        ("dates", make_pipeline(date_parts(), SimpleImputer(), StandardScaler()), ["joined"]),
    ]
    return ColumnTransformer([("text", text, "note"), *parts] if text else parts, **options)


def ordinal(**options):
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, **options)


def numbers(*steps, **options):
    """`prepared`, with these steps for the numbers once their gaps are filled."""
    return prepared(make_pipeline(SimpleImputer(), *steps), **options)


def matrix(cases, quick):
    """Named cases as parameters. All are slow but those named in `quick`."""
    return [
        pytest.param(case, id=name, marks=() if name in quick else pytest.mark.slow)
        for name, case in cases.items()
    ]


def text_only(vectorizer=None):
    return ColumnTransformer([("text", vectorizer or TfidfVectorizer(), "note")])


def fitted(target, *steps):
    columns, targets = table()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return make_pipeline(*steps).fit(to_frame(SCHEMA, columns), targets[target])


def compiled(pipeline):
    return compile_pipeline(pipeline, SCHEMA, table()[0])


def expected(pipeline, columns):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pipeline_answers(pipeline, to_frame(SCHEMA, columns))


def as_columns(rows):
    return [
        np.array(values, dtype=column.dtype)
        for column, values in zip(SCHEMA.columns, zip(*rows, strict=True), strict=True)
    ]


def assert_parity(pipeline, explained=True, tolerance=1e-9):
    """Compiling proves on edge rows too. This repeats the check without the proof's own code."""
    columns, own = table()[0], compiled(pipeline)
    scorer, answers = own.scorer, expected(pipeline, columns)
    assert own.plan.tolerance <= tolerance
    close = {"rtol": tolerance, "atol": tolerance}
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    found, classes = scorer.predict(columns, own.decision)
    np.testing.assert_allclose(found, answers, **close)
    np.testing.assert_allclose([*map(scorer.one, rows)], answers, **close)
    for row in (0, 101, 299):
        assert (scorer.many([column[row : row + 1] for column in columns]) == found[row]).all()
    assert [scorer.predict_one(row, own.decision)[1] for row in rows] == classes.tolist()
    if hasattr(pipeline, "classes_"):
        with warnings.catch_warnings(action="ignore"):
            differs = pipeline.classes_[classes] != pipeline.predict(to_frame(SCHEMA, columns))
        assert all(own.decision.one(row) is None for row in found[differs].tolist())
    assert (scorer.unexplained is None) == explained
    if explained:
        why = scorer.explain([column[:40] for column in columns], classes[:40])
        np.testing.assert_allclose(why.baseline + why.contributions.sum(axis=1), why.score, **close)
    return own
