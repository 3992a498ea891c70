"""One parity test over the whole matrix of steps, estimators and their common options."""

import numpy as np
import pytest
from sklearn import ensemble, linear_model, tree
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from fitserve.compiler.dispatch import registered
from fitserve.compiler.scikit_learn import composition, ensembles
from tests.pipelines import (
    assert_parity,
    fitted,
    ordinal,
    prepared,
    text_only,
)
from tests.processes import ROOT

FEW = {"n_estimators": 5, "random_state": 0}


def filled(*steps, **options):
    return make_pipeline(SimpleImputer(**options), *steps)


def one_hot(**options):
    return OneHotEncoder(**{"handle_unknown": "infrequent_if_exist"} | options)


def by_position(*parts):
    return ColumnTransformer(list(parts), remainder="passthrough")


PREPARATIONS = {
    "standard": lambda: [prepared()],
    "median, robust": lambda: [prepared(filled(RobustScaler(), strategy="median"))],
    "constant, min-max": lambda: [prepared(filled(MinMaxScaler((-1, 2)), strategy="constant"))],
    "clipped": lambda: [prepared(filled(MinMaxScaler(clip=True), MaxAbsScaler(clip=True)))],
    "scaled, then filled": lambda: [prepared(make_pipeline(StandardScaler(), SimpleImputer()))],
    "zero marks a gap": lambda: [
        prepared(filled(SimpleImputer(missing_values=0, add_indicator=True), MaxAbsScaler()))
    ],
    "filled categories": lambda: [
        prepared(categories=filled(one_hot(drop="first"), strategy="most_frequent"))
    ],
    "marked categories": lambda: [
        prepared(categories=filled(one_hot(), strategy="constant", fill_value="?"))
    ],
    "infrequent": lambda: [prepared(categories=one_hot(min_frequency=20, drop="if_binary"))],
    "most categories": lambda: [prepared(categories=one_hot(max_categories=3, drop="first"))],
    "listed categories": lambda: [
        prepared(categories=one_hot(categories=[["Zug", "Bern", np.nan], ["3", "1", "2"]]))
    ],
    "ordinal": lambda: [prepared(categories=make_pipeline(ordinal(min_frequency=20), filled()))],
    "encoded numbers": lambda: [prepared(filled(one_hot(max_categories=5)))],
    "sparse scaling": lambda: [prepared(sparse_threshold=1), StandardScaler(with_mean=False)],
    "pairs": lambda: [prepared(), PolynomialFeatures(interaction_only=True)],
    "cubes": lambda: [prepared(filled(StandardScaler(), PolynomialFeatures(3)))],
    "scaled squares": lambda: [prepared(), PolynomialFeatures(), StandardScaler()],
    "components": lambda: [prepared(), PCA(5)],
    "whitened squares": lambda: [prepared(), PCA(3, whiten=True), PolynomialFeatures()],
    "frames between steps": lambda: [
        prepared(categories=one_hot(sparse_output=False)).set_output(transform="pandas"),
        by_position(("again", MinMaxScaler(), ["numbers__income"])),
    ],
    "weighted parts": lambda: [
        prepared(text=TfidfVectorizer(), transformer_weights={"text": 2, "numbers": 0.5})
    ],
    "scaled text": lambda: [prepared(text=CountVectorizer(), sparse_threshold=1), MaxAbsScaler()],
    "words and characters": lambda: [
        text_only(make_union(TfidfVectorizer(), TfidfVectorizer(analyzer="char")))
    ],
    "counts, then weights": lambda: [
        text_only(make_pipeline(CountVectorizer(), TfidfTransformer()))
    ],
}

OPTIONS = [
    ("three", LogisticRegression(l1_ratio=0.5, solver="saga", class_weight="balanced")),
    ("two", LogisticRegression(solver="liblinear", fit_intercept=False)),
    ("two", OneVsRestClassifier(LogisticRegression())),
    ("three", OneVsRestClassifier(make_pipeline(RobustScaler(), LogisticRegression()))),
    ("three", OneVsRestClassifier(ensemble.RandomForestClassifier(**FEW))),
    ("three", OneVsRestClassifier(ensemble.GradientBoostingClassifier(**FEW))),
    ("three", tree.DecisionTreeClassifier(max_leaf_nodes=40, class_weight="balanced")),
    ("two", tree.DecisionTreeClassifier(min_samples_split=1000)),
    ("two", ensemble.GradientBoostingClassifier(loss="exponential", subsample=0.7, **FEW)),
    ("value", ensemble.GradientBoostingRegressor(loss="huber", init="zero", **FEW)),
    ("value", ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=5)),
    ("value", ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.9, max_iter=5)),
    ("two", GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2)),
    ("value", RandomizedSearchCV(Ridge(), {"alpha": [0.1, 1]}, n_iter=2, cv=2)),
]


@pytest.mark.parametrize("name", PREPARATIONS)
@pytest.mark.parametrize("kind", ["linear", pytest.param("forest", marks=pytest.mark.slow)])
def test_each_preparation_gives_scikit_learns_answers(name, kind):
    estimator = LogisticRegression() if kind == "linear" else ensemble.RandomForestClassifier(**FEW)
    assert_parity(fitted("three", *PREPARATIONS[name](), estimator))


def is_scikit_learns(kind):
    return isinstance(kind, type) and kind.__module__.startswith("sklearn.")


def estimators():
    for kind in registered("ESTIMATORS"):
        # Those that wrap others are in test_ensembles.py.
        if kind in ensembles.ESTIMATORS | composition.ESTIMATORS:
            continue
        if not is_scikit_learns(kind):
            continue
        estimator = kind()
        wanted = FEW | {"max_iter": 5} if kind.__module__.startswith("sklearn.ensemble") else {}
        wanted |= {"loss": "log_loss"} if kind is linear_model.SGDClassifier else {}
        wanted |= {"Cs": 2, "cv": 2, "random_state": 0}
        estimator.set_params(**{k: v for k, v in wanted.items() if k in estimator.get_params()})
        classifies = is_classifier(estimator)
        yield from (
            (target, estimator) for target in (["two", "three"] if classifies else ["value"])
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "estimator"), [*estimators(), *OPTIONS], ids=lambda x: " ".join(str(x).split())[:70]
)
def test_each_estimator_gives_scikit_learns_answers(target, estimator):
    first = text_only() if isinstance(estimator, MultinomialNB | ComplementNB) else prepared()
    assert_parity(fitted(target, first, estimator))


def test_products_of_too_many_categories_to_fold_give_the_same_answers(monkeypatch):
    monkeypatch.setattr("fitserve.scoring.linear._MAX_FOLDED_WEIGHTS", 0)
    assert_parity(fitted("value", prepared(), PolynomialFeatures(), Ridge()))


def test_the_manual_lists_everything_that_can_be_compiled():
    manual = (ROOT / "docs/reference/models.md").read_text()
    kinds = [
        kind for own in ("SEQUENCES", "TRANSFORMERS", "ESTIMATORS") for kind in registered(own)
    ]
    assert [
        kind for kind in kinds if is_scikit_learns(kind) and f"`{kind.__name__}`" not in manual
    ] == []
