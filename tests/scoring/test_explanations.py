import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from fitserve.compiler.frames import to_frame
from tests.pipelines import SCHEMA, as_columns, compiled, fitted, prepared, table, text_only

COLUMNS, TARGETS = table()
FRAME = to_frame(SCHEMA, COLUMNS)
INCOME, MEMBER, NOTE = 1, 2, 6


def two_numbers(*steps):
    step = make_pipeline(SimpleImputer(), *steps)
    return ColumnTransformer([("numbers", step, ["income", "member"])])


def explained(pipeline, index=0):
    return compiled(pipeline).scorer.explain(COLUMNS, np.full(len(FRAME), index))


def words_of(scorer, text, index=1):
    why = scorer.explain(as_columns([(40, 50.0, 1.0, 1, 2, 19000.0, text)]), [index])
    return dict(why.words[NOTE][0]), why.contributions[0, NOTE]


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), GradientBoostingClassifier(n_estimators=5)]
)
def test_the_score_is_the_log_odds_or_logit_of_the_class_asked_for(estimator):
    pipeline = fitted("two", prepared(), estimator)
    assert explained(pipeline, 1).score == pytest.approx(pipeline.decision_function(FRAME))
    assert explained(pipeline, 0).score == pytest.approx(-pipeline.decision_function(FRAME))
    pipeline = fitted("three", prepared(), estimator)
    assert explained(pipeline, 2).score == pytest.approx(pipeline.decision_function(FRAME)[:, 2])


@pytest.mark.parametrize(("target", "index"), [("two", 0), ("two", 1), ("three", 2)])
def test_a_forests_score_is_its_probability(target, index):
    pipeline = fitted(target, prepared(), RandomForestClassifier(5, random_state=0))
    assert explained(pipeline, index).score == pytest.approx(
        pipeline.predict_proba(FRAME)[:, index]
    )


def test_a_regressions_score_is_its_value_even_through_a_logarithm():
    pipeline = fitted("value", prepared(), PoissonRegressor())
    assert explained(pipeline).score == pytest.approx(pipeline.predict(FRAME))


@pytest.mark.parametrize("steps", [(), (StandardScaler(), PCA())])
def test_a_linear_contribution_is_the_slope_times_the_distance_from_the_mean(steps):
    slopes = LinearRegression().fit(FRAME[["income", "member"]], TARGETS["value"]).coef_
    why = explained(fitted("value", two_numbers(*steps), LinearRegression()))
    distances = (FRAME[["income", "member"]] - FRAME[["income", "member"]].mean()).to_numpy()
    assert why.contributions[:, [INCOME, MEMBER]] == pytest.approx(slopes * distances)
    assert why.baseline == pytest.approx(TARGETS["value"].mean())


def test_a_product_is_shared_equally_by_its_columns():
    product = PolynomialFeatures((2, 2), interaction_only=True, include_bias=False)
    why = explained(fitted("value", two_numbers(product), LinearRegression()))
    assert why.contributions[:, INCOME] == pytest.approx((why.score - why.baseline) / 2)


@pytest.mark.parametrize("estimator", [LinearRegression(), DecisionTreeRegressor(max_depth=4)])
def test_each_columns_contributions_average_zero_over_the_training_rows(estimator):
    why = explained(fitted("value", prepared(), PolynomialFeatures(), estimator))
    assert np.abs(why.contributions).max() > 100
    assert why.contributions.mean(axis=0) == pytest.approx(0, abs=1e-6)


def test_a_stump_credits_only_the_column_that_it_splits():
    why = explained(fitted("value", two_numbers(), DecisionTreeRegressor(max_depth=1)))
    assert why.contributions[:, INCOME] == pytest.approx(why.score - TARGETS["value"].mean())
    assert not np.delete(why.contributions, INCOME, axis=1).any()


@pytest.mark.parametrize(
    "options",
    [
        {"ngram_range": (1, 2), "stop_words": ["the"], "strip_accents": "unicode"},
        {"analyzer": "char_wb", "ngram_range": (2, 5), "sublinear_tf": True},
        {"analyzer": "char", "ngram_range": (2, 4), "strip_accents": "unicode"},
    ],
)
def test_words_come_as_written_and_add_up_to_their_columns_contribution(options):
    vectorizer = TfidfVectorizer(**options)
    scorer = compiled(fitted("two", prepared(text=vectorizer), LogisticRegression(C=10))).scorer
    text = "İİİ ﬁﬁ  CAFÉ the lunch\n\nFree 很好吃 zzz"
    words, contribution = words_of(scorer, text)
    assert next(iter(words)) == "Free"
    assert "CAFÉ" in words
    assert "zzz" not in words
    assert all(word in text for word in words)
    assert sum(words.values()) == pytest.approx(contribution)
    assert words_of(scorer, text, 0)[0] == pytest.approx({w: -c for w, c in words.items()})
    assert words_of(scorer, "") == ({}, 0)
    assert (
        len(words_of(scorer, " ".join(f"free{n} {'free'.upper()[:n]}e" for n in range(50)))[0])
        <= 20
    )


def test_a_forest_names_its_words_too():
    pipeline = fitted("two", text_only(), RandomForestClassifier(10, max_depth=2, random_state=0))
    scorer = compiled(pipeline).scorer
    assert next(iter(words_of(scorer, "home FREE")[0])) == "FREE"
