import pytest
from sklearn import ensemble
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer

from fitserve.compiler.dates import date_parts
from fitserve.errors import CannotCompile
from tests.pipelines import (
    CATEGORIES,
    NUMBERS,
    assert_parity,
    compiled,
    fitted,
    ordinal,
    prepared,
)

FEW = {"n_estimators": 5, "random_state": 0}


@pytest.mark.parametrize("target", ["two", "three"])
@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestClassifier(**FEW),
        ensemble.HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=3),
        ensemble.HistGradientBoostingClassifier(
            max_iter=10, min_samples_leaf=3, categorical_features=[2, 3, 4, 6]
        ),
    ],
    ids=["forest", "boosting", "native categories"],
)
def test_trees_take_gaps_as_scikit_learn_does(estimator, target):
    parts = [
        ("numbers", "passthrough", NUMBERS),
        ("categories", ordinal(), CATEGORIES),
        ("dates", date_parts(("year", "month", "days")), ["joined"]),
    ]
    assert_parity(fitted(target, ColumnTransformer(parts), estimator))


@pytest.mark.parametrize("solver", ["full", "covariance_eigh"])
def test_boosting_whose_thresholds_lie_on_principal_components_gives_the_same_answers(solver):
    boosting = ensemble.HistGradientBoostingRegressor(max_iter=20, max_bins=47)
    assert_parity(fitted("value", prepared(), PCA(4, svd_solver=solver), boosting))


def test_edge_rows_catch_a_tree_that_forgets_to_round_to_float32(monkeypatch):
    monkeypatch.setattr(
        "fitserve.compiler.scikit_learn.forests.at_most", lambda thresholds: thresholds
    )
    income = ColumnTransformer([("income", SimpleImputer(), ["income"])])
    forest = RandomForestClassifier(3, bootstrap=False, random_state=0)
    with pytest.raises(CannotCompile, match="on an edge row"):
        compiled(fitted("two", income, forest))


@pytest.mark.skipif(
    "categorical_features" not in RandomForestClassifier().get_params(),
    reason="forests take categories from scikit-learn 1.10",
)
def test_a_forest_with_native_categories_is_refused_by_name():
    member = ColumnTransformer([("member", "passthrough", ["member"])])
    with pytest.raises(CannotCompile, match="RandomForestClassifier with categorical_features"):
        compiled(fitted("two", member, RandomForestClassifier(2, categorical_features=[0])))
