"""The proof can fail, and what cannot be compiled is refused by name."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, GradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import linear_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from fitserve.compiler.compile import compile_pipeline
from fitserve.compiler.frames import Feed
from fitserve.compiler.proof import Reference
from fitserve.errors import CannotCompile
from fitserve.schema.columns import NumberColumn, Schema
from fitserve.schema.validator import Validator
from fitserve.scoring.scorer import Scorer
from tests.pipelines import SCHEMA, compiled, expected, fitted, prepared, table, text_only


class Doubler(StandardScaler):
    def transform(self, X):
        return 2 * super().transform(X)


def numbers(step):
    return prepared(make_pipeline(SimpleImputer(), step))


@pytest.fixture(scope="module")
def pipeline():
    return fitted("two", prepared(text=TfidfVectorizer()), LogisticRegression())


@pytest.mark.parametrize("form", ["one", "many"])
@pytest.mark.parametrize("error", [3e-9, np.nan])
def test_the_proof_fails_when_either_form_is_slightly_off(pipeline, monkeypatch, form, error):
    right = getattr(Scorer, form)
    monkeypatch.setattr(Scorer, form, lambda self, rows: np.add(right(self, rows), error))
    with pytest.raises(CannotCompile, match="differs from scikit-learn"):
        compiled(pipeline)


def on_two_numbers(model, dtype=np.float64, start=0):
    """Fits and compiles it. Rows come in pairs a billionth apart, of which one is positive."""
    random = np.random.default_rng(0)
    x = random.uniform(1, 9, (100, 2)).repeat(2, axis=0) + random.normal(0, 1e-9, (200, 2))
    positive = x[:, 0] + random.normal(0, 2, 200) > 5
    frame = pd.DataFrame(start + x, columns=["a", "b"], dtype=dtype)
    model.fit(frame, positive if hasattr(model, "predict_proba") else x.prod(axis=1))
    limits = {"low": start + 1, "high": start + 9, "nullable": start > 0}
    schema = Schema(columns=[NumberColumn(name=name, **limits) for name in frame])
    feed = replace(Feed.of(schema), float32={*frame} if dtype == np.float32 else ())
    reference = Reference(model, feed, feed.values(schema, start + x.T))
    return lambda: compile_pipeline(model, schema, [*(start + x.T)], reference)


def steep():
    """Its calibrator rises between the rows of a pair, and so magnifies the last bit."""
    rows = np.arange(200)
    return on_two_numbers(CalibratedClassifierCV(SVC(), method="isotonic", cv=[(rows, rows)]))


def in_float32():
    model = TransformedTargetRegressor(Ridge(), func=np.log1p, inverse_func=np.expm1)
    return on_two_numbers(model, np.float32)


def encoded_in_float32():
    encoder = OneHotEncoder(handle_unknown="ignore", dtype=np.float32, sparse_output=False)
    model = fitted("value", ColumnTransformer([("city", encoder, ["city", "plan"])]), Ridge())
    return lambda: compiled(model)


@pytest.mark.parametrize(
    ("case", "wrong"), [(steep, 1e-8), (in_float32, 1e-4), (encoded_in_float32, 1e-4)]
)
def test_the_bound_allows_for_a_pipelines_rounding_and_no_more(case, wrong, monkeypatch):
    compile_it = case()
    assert compile_it().largest_error > 1e-9
    right = Scorer.many
    monkeypatch.setattr(Scorer, "many", lambda self, rows: right(self, rows) * (1 + wrong))
    with pytest.raises(CannotCompile, match="differs from scikit-learn"):
        compile_it()


def test_a_rows_rounding_however_large_excuses_no_larger_difference(monkeypatch):
    # Years in float32 keep few digits once they are centred.
    model = make_pipeline(SimpleImputer(), StandardScaler(), Ridge())
    compile_it = on_two_numbers(model, np.float32, start=2020)
    compile_it()
    right = Scorer.many

    def wrong_where_one_is_missing(self, rows):
        is_missing = np.isnan(rows).sum(axis=0) == 1
        return right(self, rows) * np.where(is_missing, 1.2, 1)[:, None]

    monkeypatch.setattr(Scorer, "many", wrong_where_one_is_missing)
    with pytest.raises(CannotCompile, match=r"differs from scikit-learn .* on an edge row"):
        compile_it()


def test_a_pipeline_that_cannot_take_what_its_schema_allows_is_refused():
    with pytest.raises(CannotCompile, match=r"fails on an edge row.*unknown categories"):
        compiled(fitted("two", prepared(categories=OneHotEncoder()), LogisticRegression()))


def test_probes_are_made_up_requests_with_scikit_learns_answers(pipeline):
    probes = compiled(pipeline).probes
    batch = Validator(SCHEMA).records([probe.row for probe in probes], fill=True)
    assert len(probes) == 8
    assert np.array([p.answer for p in probes]) == pytest.approx(expected(pipeline, batch.columns))
    seen = set(map(repr, zip(*table()[0], strict=True)))
    assert seen.isdisjoint(map(repr, zip(*batch.columns, strict=True)))


@pytest.mark.parametrize(
    ("first", "estimator", "named"),
    [
        (prepared(KNNImputer()), Ridge(), "KNNImputer"),
        (numbers(Doubler()), Ridge(), "Doubler"),
        (numbers(FunctionTransformer(np.sort)), Ridge(), "FunctionTransformer with func=sort"),
        (numbers(OneHotEncoder()), Ridge(), "OneHotEncoder with handle_unknown='error'"),
        (text_only(TfidfVectorizer(tokenizer=str.split)), Ridge(), "a function as its tokenizer"),
        (text_only(TfidfVectorizer(dtype=np.float32)), Ridge(), "with dtype=float32"),
        (make_pipeline(text_only(), PCA(2)), Ridge(), "PCA after a text vectorizer"),
        (prepared(), KNeighborsClassifier(), "KNeighborsClassifier"),
        (prepared(), SVC(kernel=linear_kernel), "SVC .*as its kernel"),
        (prepared(), BaggingClassifier(), "BaggingClassifier"),
        (prepared(), GradientBoostingRegressor(init=Ridge(), n_estimators=2), "with init=Ridge"),
    ],
)
def test_what_cannot_be_compiled_is_refused_by_name(first, estimator, named):
    with pytest.raises(CannotCompile, match=f"{named}.* cannot be compiled"):
        compiled(fitted("three", first, estimator))
