"""Estimators around other estimators, also around each other."""

from functools import partial

import numpy as np
import pytest
from sklearn import preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR, LinearSVC

from fitserve.compiler.frames import to_frame
from fitserve.compiler.survey import survey
from fitserve.errors import CannotCompile
from tests.pipelines import (
    SCHEMA,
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
FEW = {"n_estimators": 5, "max_depth": 4, "random_state": 0}
F1_OF_NO = make_scorer(f1_score, pos_label="no")

linear, forest = LogisticRegression, partial(RandomForestClassifier, **FEW)
boosting = partial(GradientBoostingClassifier, **FEW)


def named(*estimators):
    return [(f"member {at}", estimator) for at, estimator in enumerate(estimators)]


def calibrated(estimator, method="sigmoid", **options):
    return CalibratedClassifierCV(estimator, method=method, cv=2, **options)


def soft(*members, **options):
    return VotingClassifier(named(*members), voting="soft", **options)


def stacked(*members, **options):
    return StackingClassifier(named(*members), cv=2, **options)


def of_target(regressor=None, **options):
    return TransformedTargetRegressor(
        Ridge() if regressor is None else regressor, check_inverse=False, **options
    )


CLASSIFIERS = {
    **{
        f"{method} of {name}": calibrated(estimator, method)
        for method in ("sigmoid", "isotonic", "temperature")
        for name, estimator in {"margins": LinearSVC(), "svc": SVC(), "a forest": forest()}.items()
    },
    "one calibrator": calibrated(boosting(), ensemble=False),
    "soft": soft(linear(), "drop", forest(), SVC(probability=True), weights=[2, 9, 1, 0.5]),
    "stacked": stacked(forest(), "drop", LinearSVC(), SVC(), linear()),
    "stacked with the columns": stacked(boosting(), linear(), passthrough=True),
    "stacked labels": stacked(forest(), SVC(), stack_method="predict", final_estimator=SVC()),
    "stacked and scaled": stacked(
        linear(),
        boosting(),
        stack_method="decision_function",
        final_estimator=make_pipeline(preprocessing.StandardScaler(), linear()),
    ),
    "nested": calibrated(
        stacked(
            soft(linear(), forest()), calibrated(LinearSVC(), "isotonic"), final_estimator=linear()
        )
    ),
    "margins against the rest": OneVsRestClassifier(SVC()),
    "probabilities against the rest": OneVsRestClassifier(SVC(probability=True, random_state=0)),
    "calibrated against the rest": OneVsRestClassifier(calibrated(LinearSVC())),
    "against the rest, calibrated": calibrated(OneVsRestClassifier(linear())),
    "eliminated": RFE(linear(), n_features_to_select=5, step=5),
}
THRESHOLDS = {
    "fixed": FixedThresholdClassifier(forest(), threshold=0.3),
    "fixed, first class": FixedThresholdClassifier(linear(), threshold=0.8, pos_label="no"),
    "fixed margin": FixedThresholdClassifier(LinearSVC(), threshold=0.4, pos_label="no"),
    "margin with probabilities": FixedThresholdClassifier(
        linear(), threshold=-1.0, response_method="decision_function"
    ),
    "svc's probability": FixedThresholdClassifier(SVC(probability=True, random_state=0)),
    "tuned": TunedThresholdClassifierCV(calibrated(LinearSVC()), cv=2, thresholds=9),
    "tuned, first class": TunedThresholdClassifierCV(linear(), scoring=F1_OF_NO, cv=2),
}
REGRESSORS = {
    "logarithm": of_target(func=np.log1p, inverse_func=np.expm1),
    "root": of_target(RandomForestRegressor(**FEW), func=np.sqrt, inverse_func=np.square),
    "tens": of_target(func=np.log10, inverse_func=partial(np.power, 10)),
    "floor": of_target(func=np.asarray, inverse_func=partial(np.maximum, 4000.0)),
    "standard": of_target(SVR(), transformer=preprocessing.StandardScaler()),
    "scaled twice": of_target(
        transformer=make_pipeline(preprocessing.RobustScaler(), preprocessing.MinMaxScaler())
    ),
    "yeo-johnson": of_target(SVR(), transformer=preprocessing.PowerTransformer()),
    "box-cox": of_target(SVR(), transformer=preprocessing.PowerTransformer("box-cox")),
    "voting": VotingRegressor(
        named(
            of_target(func=np.log, inverse_func=np.exp), HistGradientBoostingRegressor(max_iter=5)
        ),
        weights=[1, 3],
    ),
    "stacking": StackingRegressor(named(SVR(), RandomForestRegressor(**FEW)), cv=2),
}


@pytest.mark.parametrize("target", [pytest.param("two", marks=pytest.mark.slow), "three"])
@pytest.mark.parametrize("estimator", matrix(CLASSIFIERS, {"nested", "stacked"}))
def test_each_classifier_gives_scikit_learns_answers(estimator, target):
    assert_parity(fitted(target, prepared(), estimator))


@pytest.mark.parametrize("estimator", matrix(THRESHOLDS, {"fixed, first class", "fixed margin"}))
def test_a_models_own_threshold_is_kept(estimator):
    assert_parity(fitted("two", prepared(), estimator))


@pytest.mark.parametrize("estimator", matrix(REGRESSORS, {"floor", "voting"}))
def test_each_regressor_gives_scikit_learns_answers(estimator):
    pipeline = fitted("value", prepared(), estimator)
    why = assert_parity(pipeline).scorer.explain(COLUMNS, [0] * len(FRAME))
    assert why.score == pytest.approx(pipeline.predict(FRAME))


@pytest.mark.parametrize(
    "estimator",
    [
        VotingClassifier(
            named(THRESHOLDS["fixed"], SVC(probability=True), boosting(), LinearSVC()),
            weights=[1, 1, 1, 1],
        ),
        stacked(linear(), LinearSVC(), final_estimator=forest()),
    ],
    ids=["hard vote", "trees of answers"],
)
def test_what_cannot_be_divided_among_the_columns_is_answered_but_not_explained(estimator):
    assert_parity(fitted("two", prepared(), estimator), explained=False)


@pytest.mark.slow
def test_members_may_each_prepare_the_columns_in_their_own_way():
    frozen = FrozenEstimator(fitted("three", prepared(), forest()))
    members = (
        make_pipeline(text_only(), MultinomialNB()),
        calibrated(make_pipeline(prepared(text=TfidfVectorizer()), LinearSVC())),
        CalibratedClassifierCV(frozen),
    )
    assert_parity(fitted("three", soft(*members)))


def test_members_share_the_steps_that_they_have_in_common():
    members = (make_pipeline(text_only(), estimator) for estimator in (linear(), MultinomialNB()))
    kinds = [step.kind for step in compiled(fitted("two", soft(*members))).plan.steps]
    assert (kinds.count("text"), kinds.count("linear")) == (1, 2)


def test_one_against_the_rest_may_choose_another_width_for_each_class():
    inner = make_pipeline(SelectKBest(), linear())
    search = GridSearchCV(inner, {"selectkbest__k": [1, 3, 9]}, cv=2)
    pipeline = fitted("three", prepared(), OneVsRestClassifier(search))
    assert len({each.best_params_["selectkbest__k"] for each in pipeline[-1].estimators_}) > 1
    assert_parity(pipeline)


@pytest.mark.parametrize(
    "ensemble", [VotingRegressor, partial(StackingRegressor, final_estimator=LinearRegression())]
)
def test_a_blend_of_linear_models_is_explained_as_the_one_that_it_equals(ensemble):
    blend = fitted("value", prepared(), ensemble(named(Ridge(0.1), Ridge(300))))
    alone = make_pipeline(blend[0], LinearRegression()).fit(FRAME, blend.predict(FRAME))
    why, expected = (compiled(p).scorer.explain(COLUMNS, [0] * 300) for p in (blend, alone))
    assert why.contributions == pytest.approx(expected.contributions, abs=1e-6)


def test_a_calibrated_model_keeps_the_signs_of_its_contributions():
    plain = fitted("two", prepared(), linear())
    wrapped = fitted("two", prepared(), calibrated(linear(), ensemble=False))
    margin, chance = (compiled(p).scorer.explain(COLUMNS, [1] * 300) for p in (plain, wrapped))
    assert chance.score == pytest.approx(wrapped.predict_proba(FRAME)[:, 1])
    assert (np.sign(chance.contributions) == np.sign(margin.contributions)).all()


def test_a_refusal_names_every_step_in_the_way_and_no_other():
    first = prepared(
        make_pipeline(KNNImputer(), preprocessing.StandardScaler()),
        text=TfidfVectorizer(tokenizer=str.split),
    )
    members = (
        calibrated(KNeighborsClassifier()),
        make_pipeline(SelectKBest(k=4), preprocessing.SplineTransformer(), linear()),
    )
    pipeline = fitted("two", first, preprocessing.MaxAbsScaler(), stacked(*members))
    with pytest.raises(CannotCompile) as refused:
        survey(pipeline)
    assert refused.value.obstacles == [
        "TfidfVectorizer with a function as its tokenizer",
        "KNNImputer",
        "KNeighborsClassifier",
        "SplineTransformer",
    ]
    assert all(obstacle in str(refused.value) for obstacle in refused.value.obstacles)


@pytest.mark.libraries
def test_imbalanced_learns_samplers_are_passed_over():
    pipeline = pytest.importorskip("imblearn.pipeline")
    from imblearn.ensemble import BalancedRandomForestClassifier
    from imblearn.over_sampling import SMOTE

    steps = SMOTE(random_state=0), preprocessing.MinMaxScaler(), BalancedRandomForestClassifier(5)
    inner = pipeline.make_pipeline(prepared(), *steps)
    assert_parity(fitted("three", GridSearchCV(inner, {}, cv=2)))
