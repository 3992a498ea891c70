"""Functions, encoders of the target, selectors, bins and projections."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import feature_selection as selection
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler, TargetEncoder
from sklearn.svm import SVC

from fitserve.compiler.compile import compile_pipeline
from fitserve.compiler.frames import Feed
from fitserve.compiler.proof import Reference
from fitserve.errors import CannotCompile
from fitserve.schema.columns import NumberColumn, Schema
from fitserve.scoring.functions import NUMPY_FUNCTIONS
from tests.pipelines import (
    as_columns,
    assert_parity,
    compiled,
    fitted,
    matrix,
    numbers,
    prepared,
    text_only,
)

bins = partial(preprocessing.KBinsDiscretizer, 4)
best = partial(selection.SelectKBest, selection.chi2)
positive = partial(FunctionTransformer, np.clip, kw_args={"a_min": 0.5, "a_max": None})
svd = partial(TruncatedSVD, 4, random_state=0)


def with_text():
    return prepared(text=TfidfVectorizer(), sparse_threshold=1)


PREPARATIONS = {
    "logarithm": lambda: [numbers(FunctionTransformer(np.log1p))],
    "root, then filled": lambda: [
        prepared(make_pipeline(FunctionTransformer(np.sqrt), SimpleImputer()))
    ],
    "rounded": lambda: [numbers(FunctionTransformer(partial(np.round, decimals=-1)))],
    "weighted sums": lambda: [
        numbers(StandardScaler(), PCA(2), FunctionTransformer(np.dot, kw_args={"b": np.tri(2, 3)}))
    ],
    "capped": lambda: [numbers(FunctionTransformer(partial(np.minimum, 60)))],
    "yeo-johnson": lambda: [numbers(StandardScaler(), preprocessing.PowerTransformer())],
    "box-cox": lambda: [
        numbers(positive(), preprocessing.PowerTransformer("box-cox", standardize=False))
    ],
    "bins": lambda: [numbers(bins())],
    "numbered bins": lambda: [
        numbers(
            StandardScaler(),
            bins(encode="ordinal", strategy="uniform"),
            preprocessing.OneHotEncoder(handle_unknown="ignore"),
        )
    ],
    "target": lambda: [prepared(categories=TargetEncoder())],
    "target of numbers": lambda: [prepared(TargetEncoder())],
    **{
        f"{norm} norm": lambda norm=norm: [prepared(), Normalizer(norm)]
        for norm in ("l1", "l2", "max")
    },
    "best": lambda: [with_text(), selection.SelectKBest(k=12)],
    "variance": lambda: [numbers(selection.VarianceThreshold(1))],
    "from a model": lambda: [with_text(), selection.SelectFromModel(LogisticRegression())],
    "best words, scaled": lambda: [text_only(), best(k=6), best(k=4), preprocessing.MaxAbsScaler()],
    "best counts, weighted": lambda: [text_only(CountVectorizer()), best(k=5), TfidfTransformer()],
    "best words, normed": lambda: [text_only(), best(k=5), Normalizer("l1")],
    "singular vectors": lambda: [prepared(), svd()],
    "topics": lambda: [prepared(text=make_pipeline(TfidfVectorizer(), svd(), Normalizer()))],
    "filled text": lambda: [
        ColumnTransformer(
            [
                (
                    "text",
                    make_pipeline(
                        SimpleImputer(strategy="constant", fill_value=""),
                        FunctionTransformer(np.ravel),
                        TfidfVectorizer(),
                    ),
                    ["note"],
                )
            ]
        )
    ],
}
QUICK = {"logarithm", "yeo-johnson", "bins", "target", "l2 norm", "best", "topics"}


@pytest.mark.parametrize("steps", matrix(PREPARATIONS, QUICK))
@pytest.mark.parametrize(
    ("target", "estimator"),
    [
        ("three", LogisticRegression()),
        pytest.param("two", RandomForestClassifier(5, random_state=0), marks=pytest.mark.slow),
        pytest.param("two", SVC(), marks=pytest.mark.slow),
    ],
    ids=["linear", "forest", "svm"],
)
def test_each_preparation_gives_scikit_learns_answers(steps, target, estimator):
    assert_parity(fitted(target, *steps(), estimator))


@pytest.mark.slow
@pytest.mark.parametrize("name", NUMPY_FUNCTIONS)
def test_each_of_numpys_functions_gives_its_answers(name):
    steps = preprocessing.MinMaxScaler((0.1, 1.4)), FunctionTransformer(getattr(np, name))
    assert_parity(fitted("value", numbers(*steps), Ridge()))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yeo-johnson", "l2 norm", "topics", "singular vectors"])
def test_boosting_whose_thresholds_lie_on_computed_values_gives_the_same_answers(name):
    boosting = HistGradientBoostingClassifier(max_iter=10, max_bins=47)
    assert_parity(fitted("two", *PREPARATIONS[name](), boosting))


@pytest.mark.parametrize(
    "scaler", [StandardScaler(), preprocessing.MinMaxScaler(), preprocessing.RobustScaler()]
)
def test_trees_behind_a_scaler_see_the_bits_of_float32_columns(scaler):
    x = np.random.default_rng(0).uniform(0, 90, 300).round(1)
    frame = pd.DataFrame({"x": x}, dtype=np.float32)
    boosting = HistGradientBoostingClassifier(max_iter=5, max_bins=47, min_samples_leaf=2)
    pipeline = make_pipeline(scaler, boosting).fit(frame, x % 7 < 3)
    schema = Schema(columns=[NumberColumn(name="x", low=0, high=90)])
    feed = replace(Feed.of(schema), float32={"x"})
    own = compile_pipeline(
        pipeline, schema, [x], Reference(pipeline, feed, feed.values(schema, [x]))
    )
    assert own.plan.tolerance == 1e-9
    assert own.scorer.many([x]) == pytest.approx(pipeline.predict_proba(frame), abs=1e-12)


def test_a_linear_model_of_topics_names_words_that_add_up():
    steps = text_only(), TruncatedSVD(8, random_state=0), Normalizer(), LogisticRegression()
    row = (40, 50.0, 1.0, 1, 2, 19000.0, "home FREE lunch")
    why = compiled(fitted("two", *steps)).scorer.explain(as_columns([row]), [1])
    words = dict(why.words[6][0])
    assert next(iter(words)) == "FREE"
    assert sum(words.values()) == pytest.approx(why.contributions[0, 6])


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([numbers(FunctionTransformer(np.sort))], "FunctionTransformer with func=sort"),
        (
            [numbers(FunctionTransformer(np.clip, kw_args={"min": [0, 1, 2]}))],
            "with func=clip and these arguments",
        ),
        ([with_text(), Normalizer()], "Normalizer on a vectorizer's output beside other columns"),
    ],
)
def test_another_function_or_use_is_refused_by_name(steps, named):
    with pytest.raises(CannotCompile, match=named):
        compiled(fitted("value", *steps, Ridge()))
