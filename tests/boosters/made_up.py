"""A made-up table on which boosters are fitted as their users would fit them."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

_random, _size = np.random.default_rng(0), 500


def _with_gaps(values):
    return pd.Series(values).mask(_random.random(_size) < 0.1)


NUMBERS = pd.DataFrame(
    {
        "yearly income": _with_gaps(_random.normal(3, 2, _size)),
        "debt": _random.choice([-2.5, -0.1, 0, 0, 0.1, 7], _size),
        "member": _random.random(_size) < 0.5,
    }
)
MIXED = NUMBERS.assign(
    city=_with_gaps(_random.choice(["Bern", "Oslo", "Rome", "Zug"], _size)).astype("category"),
    shop=pd.Categorical([f"shop {n}" for n in _random.integers(30, size=_size)]),
    grade=pd.Categorical(_random.choice([10, 20, 35], _size).astype(np.int32)),
    owner=_random.choice(["no", "yes"], _size),
).astype({"owner": "category"})
WRITTEN = MIXED.astype({"city": "str", "shop": "str"}).assign(
    note=[" ".join(_random.choice(["late", "paid", "call", "twice"], 3)) for _ in range(_size)]
)[["yearly income", "debt", "city", "shop", "note"]]

_signal = (
    NUMBERS["yearly income"].fillna(6) / 2
    + 2 * (NUMBERS.debt == 0)
    + 2 * (MIXED.city.cat.codes % 2 == (MIXED.grade == 20))
    + MIXED.shop.cat.codes % 3 * NUMBERS.member
    + (MIXED.owner == "yes") * (MIXED.city == "Oslo") * 2
    + WRITTEN.note.str.contains("late")
    + _random.normal(0, 0.3, _size)
).to_numpy()
VALUE = _signal - _signal.min() + 0.1
TWO = (np.median(VALUE) < VALUE).astype(int)
THREE = np.digitize(VALUE, np.quantile(VALUE, [1 / 3, 2 / 3]))


def after_encoders(estimator, sparse=True):
    """A pipeline for `WRITTEN`, which hands on a sparse matrix or a dense one."""
    columns = make_column_transformer(
        (TfidfVectorizer(), "note"),
        (OneHotEncoder(handle_unknown="ignore"), ["city", "shop"]),
        (SimpleImputer(), ["yearly income", "debt"]),
        sparse_threshold=float(sparse),
    )
    return make_pipeline(columns, estimator)
