import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import PolynomialFeatures

from fitserve.report.influence import effects
from fitserve.training.selection.estimators import floored
from tests.report.runs import report_of

RANDOM = np.random.default_rng(0)
CELLS = {
    "age": RANDOM.normal(40, 10, 300),
    "plan": RANDOM.choice(["basic", "pro"], 300, p=[0.7, 0.3]),
    "noise": RANDOM.normal(size=300),
}
SIGNAL = (CELLS["age"] - 40) / 4 + (CELLS["plan"] == "pro") + RANDOM.normal(size=300)
TWO, THREE = np.digitize(SIGNAL, [0]), np.digitize(SIGNAL, [-1, 1])


@pytest.mark.parametrize(("positive", "sign"), [(1, 1), (0, -1)])
def test_odds_ratios_are_the_fitted_coefficients_in_the_users_own_units(positive, sign):
    report, pipeline = report_of(CELLS, TWO, LogisticRegression(), positive_class=positive)
    age, basic, pro, _ = sign * pipeline[-1].coef_[0]
    spread = pipeline[0].transformers_[0][1].scale_[0]
    found = effects(report, [0, 1])
    assert [row.change for row in found.rows] == ["per 10", "pro vs basic"]
    assert [row.sizes[0] for row in found.rows] == pytest.approx([10 * age / spread, pro - basic])


def test_a_floor_at_zero_leaves_a_regression_its_coefficients():
    report, _ = report_of(CELLS, CELLS["age"] - 25, floored(LinearRegression()))
    assert report.scorer.many(report.columns).min() == 0
    assert effects(report, [0]).rows[0].sizes == pytest.approx([10], rel=0.15)


def test_with_more_classes_the_odds_are_against_the_first():
    report, pipeline = report_of(CELLS, THREE, LogisticRegression())
    moves = pipeline[-1].coef_[:, 2] - pipeline[-1].coef_[:, 1]
    found = effects(report, [1])
    assert (found.headings, found.against) == (["1", "2"], "0")
    assert found.rows[0].sizes == pytest.approx(moves[1:] - moves[0])


@pytest.mark.parametrize(
    ("labels", "steps"),
    [
        (TWO, [PolynomialFeatures(2), LogisticRegression()]),
        (TWO, [RandomForestClassifier(5, random_state=0)]),
        (TWO, [HistGradientBoostingClassifier(max_iter=10, max_depth=1)]),
        (THREE, [OneVsRestClassifier(LogisticRegression())]),
    ],
)
def test_a_model_with_no_single_odds_ratio_gets_importances_alone(labels, steps):
    report, _ = report_of(CELLS, labels, *steps)
    assert effects(report, [0, 1, 2]) is None
    shares = report.shares
    assert shares.argmax() == 0
    assert shares.sum() == pytest.approx(1)
