"""The scikit-learn steps that turn a frame of columns into a matrix of numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from fitserve.compiler.dates import date_parts
from fitserve.schema.columns import CategoryColumn
from fitserve.training.dataset import Dataset
from fitserve.training.recipe.sections import FeatureSettings

Step = tuple[str, Any]
Branch = tuple[str, Any, str | list[str]]

RARE = 5
"""A value of an open category with fewer rows than this is rare, like one never seen."""

_MOST_ONE_HOT = 1000
_MOST_IN_TREES = 250
_SCALERS = {
    "standard": StandardScaler,
    "minmax": MinMaxScaler,
    "maxabs": MaxAbsScaler,
    "robust": RobustScaler,
}


def feature_steps(
    data: Dataset, features: FeatureSettings, trees: bool, *, text: bool = True
) -> list[Step]:
    """The steps before the estimator. In the matrix, categories come first for trees, text last."""
    branches = _for_trees(data) if trees else _for_linear(data, features)
    if text:
        texts = enumerate(data.of_type("text"), start=1)
        branches += [(f"text_{n}", vectorizer(features), column.name) for n, (column, _) in texts]
    branches = [branch for branch in branches if branch[2] != []]
    if not branches:
        return []
    dense = trees or features.polynomial > 1
    steps: list[Step] = [
        ("columns", ColumnTransformer(branches, sparse_threshold=0 if dense else 0.3))
    ]
    if features.polynomial > 1 and not trees:
        products = PolynomialFeatures(
            features.polynomial, interaction_only=features.interactions_only, include_bias=False
        )
        steps.append(("polynomial", products))
    return steps


def vectorizer(features: FeatureSettings) -> TfidfVectorizer:
    return TfidfVectorizer(
        analyzer="char_wb" if features.text == "characters" else "word",
        ngram_range=features.ngrams or (1, 1),
        min_df=features.min_df or 1,
        max_features=features.max_terms,
        sublinear_tf=features.sublinear,
    )


def _for_linear(data: Dataset, features: FeatureSettings) -> list[Branch]:
    def filled(strategy: str, scaled: bool = True) -> list[Step]:
        imputer = SimpleImputer(strategy=strategy, add_indicator=True, keep_empty_features=True)
        scaler = _SCALERS.get(features.scaling) if scaled else None
        return [("fill", imputer), *([("scale", scaler())] if scaler else [])]

    def one_hot(rare: int | None) -> OneHotEncoder:
        return OneHotEncoder(
            drop="first" if features.drop_first else None,
            handle_unknown="infrequent_if_exist" if rare else "ignore",
            min_frequency=rare,
            max_categories=_MOST_ONE_HOT if rare else None,
        )

    categories = [column for column, _ in _categories(data)]
    return [
        ("numbers", Pipeline(filled("median")), _names(data, "number", "integer")),
        ("booleans", Pipeline(filled("mean", scaled=False)), _names(data, "boolean")),
        ("dates", Pipeline([("parts", date_parts()), *filled("median")]), _names(data, "date")),
        ("categories", one_hot(None), [column.name for column in categories if column.closed]),
        ("open_categories", one_hot(RARE), [c.name for c in categories if not c.closed]),
    ]


def _for_trees(data: Dataset) -> list[Branch]:
    """Trees split on categories and gaps as they are. Rare and unseen values share one code."""
    categories = _categories(data)
    codes = OrdinalEncoder(
        categories=[_common(column, values) for column, values in categories],
        handle_unknown="use_encoded_value",
        unknown_value=_MOST_IN_TREES + 1,
    )
    return [
        ("categories", codes, [column.name for column, _ in categories]),
        ("numbers", "passthrough", _names(data, "number", "integer", "boolean")),
        ("dates", date_parts(), _names(data, "date")),
    ]


def _common(column: CategoryColumn, values: NDArray[Any]) -> NDArray[Any]:
    counts = np.bincount(values, minlength=column.gap_code)[: column.unseen_code]
    commonest = np.argsort(-counts, kind="stable")[:_MOST_IN_TREES]
    names = [column.categories[code] for code in commonest if column.closed or counts[code] >= RARE]
    return np.array([*sorted(names), np.nan], dtype=object)


def _categories(data: Dataset) -> list[tuple[CategoryColumn, NDArray[Any]]]:
    return [(c, values) for c, values in data.of_type("category") if isinstance(c, CategoryColumn)]


def _names(data: Dataset, *types: str) -> list[str]:
    return [column.name for column, _ in data.of_type(*types)]
