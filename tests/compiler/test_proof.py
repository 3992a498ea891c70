"""The proof can fail, and what cannot be compiled is refused by name."""

import numpy as np
import pytest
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

from fitserve.errors import CannotCompile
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
