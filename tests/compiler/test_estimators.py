"""Support vector machines, networks and naive Bayes, with the options that matter."""

import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_union
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, SVR, LinearSVC, NuSVC

from fitserve.compiler.frames import to_frame
from tests.pipelines import (
    NUMBERS,
    SCHEMA,
    as_columns,
    assert_parity,
    compiled,
    fitted,
    matrix,
    prepared,
    table,
    text_only,
)

COLUMNS = table()[0]
FRAME = to_frame(SCHEMA, COLUMNS)
CHANCES = {"probability": True, "random_state": 0}
BRIEF = {"max_iter": 20, "random_state": 0}


def unscaled():
    return ColumnTransformer([("numbers", SimpleImputer(), NUMBERS)])


def with_text():
    return prepared(text=TfidfVectorizer(), sparse_threshold=1)


def two_texts():
    return text_only(make_union(TfidfVectorizer(), CountVectorizer(analyzer="char")))


CASES = {
    "rbf": ("two", prepared, SVC()),
    "rbf, probabilities": ("two", prepared, SVC(**CHANCES)),
    "rbf of three, probabilities": ("three", prepared, SVC(**CHANCES)),
    "rbf, unscaled": ("three", unscaled, SVC(gamma=0.1)),
    "rbf, text and numbers": ("three", with_text, SVC()),
    "rbf, two texts": ("two", two_texts, NuSVC()),
    "ties broken": ("three", prepared, SVC(break_ties=True, class_weight="balanced")),
    "polynomial": ("three", with_text, SVC(kernel="poly", coef0=1, degree=2)),
    "sigmoid": ("two", prepared, SVC(kernel="sigmoid", gamma="auto", coef0=-0.5)),
    "linear kernel": ("two", text_only, SVC(kernel="linear", **CHANCES)),
    "linear kernel of three": ("three", prepared, SVC(kernel="linear")),
    "regression": ("value", with_text, SVR(C=1000)),
    "linear regression": ("value", prepared, SVR(kernel="linear")),
    "linear, on text": ("three", text_only, LinearSVC(fit_intercept=False)),
    "hinge": ("two", prepared, SGDClassifier(random_state=0)),
    "huber": ("two", prepared, SGDClassifier("modified_huber", alpha=0.1, random_state=0)),
    "huber of three": ("three", prepared, SGDClassifier("modified_huber", random_state=0)),
    "network": ("three", with_text, MLPClassifier((20, 5), **BRIEF)),
    "tanh": ("two", prepared, MLPClassifier(4, activation="tanh", **BRIEF)),
    "sigmoid layers": ("two", text_only, MLPClassifier((9, 9), activation="logistic", **BRIEF)),
    "linear layers": ("value", prepared, MLPRegressor(hidden_layer_sizes=3, activation="identity")),
    "counts": ("value", prepared, MLPRegressor(loss="poisson", **BRIEF)),
    "gaussians": ("two", unscaled, GaussianNB()),
    "gaussians of three": ("three", unscaled, GaussianNB(priors=[0.2, 0.3, 0.5])),
}
QUICK = {"rbf of three, probabilities", "rbf, text and numbers", "hinge", "network", "gaussians"}


@pytest.mark.parametrize("case", matrix(CASES, QUICK))
def test_each_gives_scikit_learns_answers_and_classes(case):
    target, first, estimator = case
    assert_parity(fitted(target, first(), estimator))


@pytest.mark.parametrize("target", ["two", "three"])
def test_gaussian_naive_bayes_of_columns_that_a_class_holds_constant_has_a_wider_bound(target):
    rare = prepared(OneHotEncoder(handle_unknown="ignore", max_categories=30), sparse_threshold=0)
    assert_parity(fitted(target, rare, GaussianNB()), tolerance=1e-5)


def test_an_svm_predicts_by_its_margin_where_its_probabilities_disagree():
    pipeline = fitted("two", prepared(), SVC(C=0.2, class_weight={"no": 4}, **CHANCES))
    own = compiled(pipeline)
    answers, classes = own.scorer.predict(COLUMNS, own.decision)
    assert (classes != answers.argmax(axis=1)).sum() > 10
    assert (pipeline.classes_[classes] == pipeline.predict(FRAME)).all()
    _, classes = own.scorer.predict(COLUMNS, own.decision.at(0.5))
    assert (classes == (answers[:, 1] >= 0.5)).all()


@pytest.mark.parametrize("estimator", [SVC(), LinearSVC()])
def test_an_svm_with_no_probabilities_explains_its_margin_and_names_words(estimator):
    pipeline = fitted("two", with_text(), estimator)
    scorer = compiled(pipeline).scorer
    assert not scorer.has_probabilities
    assert scorer.explain(COLUMNS, [1] * 300).score == pytest.approx(
        pipeline.decision_function(FRAME)
    )
    why = scorer.explain(as_columns([(40, 50.0, 1.0, 1, 2, 19000.0, "home FREE lunch")]), [1])
    words = dict(why.words[6][0])
    assert next(iter(words)) == "FREE"
    assert sum(words.values()) == pytest.approx(why.contributions[0, 6])


@pytest.mark.parametrize("name", ["hinge", "polynomial", "network", "gaussians"])
def test_an_overflow_gives_no_class_or_probability(name):
    target, first, estimator = CASES[name]
    scorer = compiled(fitted(target, first(), estimator)).scorer
    row = (np.inf, 50.0, 1.0, 1, 2, 19000.0, "")
    assert not np.isfinite([scorer.one(row), *scorer.many(as_columns([row]))]).any()
