"""SHAP values beside Shapley's own formula, which tries every set of players."""

import math
from itertools import combinations

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from fitserve.compiler.frames import to_frame
from tests.pipelines import NUMBERS, SCHEMA, compiled, fitted, prepared, table

COLUMNS = table()[0]
FRAME = to_frame(SCHEMA, COLUMNS)


def shapley(worth, count):
    """The baseline and each player's value. `worth` takes the players that are known."""
    sets = [own for size in range(count + 1) for own in combinations(range(count), size)]
    worths, values = {frozenset(own): worth(own) for own in sets}, np.zeros(count)
    for known, before in worths.items():
        for player in {*range(count)} - known:
            values[player] += (worths[known | {player}] - before) / math.comb(count - 1, len(known))
    return [worths[frozenset()], *values / count]


def by_covers(tree, row, known, place, node=0):
    left, right, at = tree.children_left[node], tree.children_right[node], tree.feature[node]
    if left < 0:
        return tree.value[node, 0, place]
    if at in known:
        goes_left = np.float32(row[at]) <= tree.threshold[node]
        goes_left = tree.missing_go_to_left[node] if np.isnan(row[at]) else goes_left
        return by_covers(tree, row, known, place, left if goes_left else right)
    sides = [by_covers(tree, row, known, place, side) for side in (left, right)]
    return np.average(sides, weights=tree.weighted_n_node_samples[[left, right]])


def numbers(*steps):
    return ColumnTransformer([("own", make_pipeline(*steps) if steps else "passthrough", NUMBERS)])


def shap_of(pipeline, index=0):
    """The margins, and each row's baseline and values."""
    why = compiled(pipeline).scorer.explain(COLUMNS, np.full(len(FRAME), index), shap=True)
    values = np.c_[why.baseline, why.contributions]
    np.testing.assert_allclose(values.sum(axis=1), why.score, rtol=1e-9, atol=1e-9)
    return why.score, values


@pytest.mark.parametrize(
    ("target", "kind", "index"),
    [
        ("value", ensemble.RandomForestRegressor, 0),
        ("two", ensemble.RandomForestClassifier, 0),
        ("three", ensemble.ExtraTreesClassifier, 2),
    ],
)
def test_a_forests_values_are_shapleys(target, kind, index):
    pipeline = fitted(target, numbers(), kind(2, min_samples_leaf=3, random_state=0))
    rows, values = FRAME[NUMBERS].to_numpy(float), shap_of(pipeline, index)[1]
    trees = [each.tree_ for each in pipeline[-1].estimators_]
    for at in [*np.flatnonzero(np.isnan(rows[:, 0]))[:2], 0, 40, 299]:
        expected = shapley(
            lambda known, at=at: np.mean([by_covers(t, rows[at], known, index) for t in trees]), 3
        )
        np.testing.assert_allclose(values[at, :4], expected, rtol=1e-9, atol=1e-9)
    assert not values[:, 4:].any()


@pytest.mark.parametrize("degree", [1, 3])
def test_a_polynomials_values_are_shapleys_over_the_training_rows(degree):
    steps = SimpleImputer(), StandardScaler(), PolynomialFeatures(degree), StandardScaler()
    pipeline = fitted("two", numbers(*steps), LogisticRegression())
    values = shap_of(pipeline, 1)[1]

    def worth(known):
        rows = FRAME.assign(**{NUMBERS[at]: FRAME[NUMBERS[at]][7] for at in known})
        return pipeline.decision_function(rows).mean()

    np.testing.assert_allclose(values[7, :4], shapley(worth, 3), atol=1e-9)


@pytest.mark.slow
def test_a_weighted_mean_of_trees_and_a_linear_model_has_the_mean_of_their_values():
    members = [("trees", DecisionTreeRegressor(max_depth=4, random_state=0)), ("line", Ridge())]
    blend = ensemble.VotingRegressor(members, weights=[3, 1])
    trees, line = (shap_of(fitted("value", prepared(), own))[1] for _, own in members)
    found = shap_of(fitted("value", prepared(), blend))[1]
    np.testing.assert_allclose(found, (3 * trees + line) / 4, atol=1e-7)


@pytest.mark.parametrize(
    "estimator",
    [PoissonRegressor(), TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)],
)
@pytest.mark.slow
def test_the_margin_comes_before_the_link(estimator):
    pipeline = fitted("value", prepared(), estimator)
    assert shap_of(pipeline)[0] == pytest.approx(np.log(pipeline.predict(FRAME)))


@pytest.mark.slow
def test_one_calibrated_model_has_the_margin_of_its_calibrated_log_odds():
    pipeline = fitted(
        "two", prepared(), CalibratedClassifierCV(LogisticRegression(), ensemble=False)
    )
    chances = pipeline.predict_proba(FRAME)
    assert shap_of(pipeline, 0)[0] == pytest.approx(np.log(chances[:, 0] / chances[:, 1]))


TWO_MODELS = [("a", LogisticRegression()), ("b", LogisticRegression(C=0.1))]


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([MLPClassifier(2, max_iter=3)], "a network"),
        ([ensemble.VotingClassifier(TWO_MODELS, voting="soft")], "a blend"),
        ([ensemble.StackingClassifier(TWO_MODELS, cv=2)], "a stack"),
        ([PCA(2), ensemble.RandomForestClassifier(2, max_depth=3)], "mix several columns"),
    ],
)
def test_a_model_whose_values_would_not_be_exact_says_why(steps, reason):
    scorer = compiled(fitted("two", numbers(SimpleImputer(), StandardScaler()), *steps)).scorer
    assert reason in scorer.lacks_shap
    with pytest.raises(ValueError, match=reason):
        scorer.explain(COLUMNS, np.zeros(len(FRAME), int), shap=True)
