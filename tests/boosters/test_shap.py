"""SHAP values of imported boosters, beside their own libraries'."""

import numpy as np
import pytest

from tests.boosters.made_up import MIXED, THREE, TWO, VALUE, WRITTEN, after_encoders
from tests.boosters.test_catboost import CROSSED, FEW, ROWS

pytestmark = pytest.mark.libraries

TARGETS = {"value": VALUE, "two": TWO, "three": THREE}


@pytest.fixture
def agrees(imported):
    """`theirs` is (rows, outputs, columns and then the baseline), in any shape that holds that."""

    def check(model, rows, theirs, tolerance=1e-9):
        records = rows.astype(object).where(rows.notna(), None).to_dict("records")
        results = imported(model, rows).explain(records, method="shap")
        theirs = np.reshape(theirs, (len(rows), -1, rows.shape[1] + 1))
        for why, own in zip(results, theirs, strict=True):
            if hasattr(model, "predict_proba"):
                own = (own if len(own) > 1 else [-own[0], own[0]])[why["prediction"]]
            found = {entry["feature"]: entry["contribution"] for entry in why["contributions"]}
            found = [*map(found.get, rows), why["baseline"]]
            np.testing.assert_allclose(found, np.ravel(own), rtol=0, atol=tolerance)
            assert sum(found) == pytest.approx(why["score"], abs=1e-12)

    return check


@pytest.mark.parametrize(
    ("target", "options"), [*((name, {}) for name in TARGETS), ("value", {"objective": "poisson"})]
)
def test_lightgbm(agrees, target, options):
    import lightgbm

    kind = lightgbm.LGBMRegressor if target == "value" else lightgbm.LGBMClassifier
    small = {"min_child_samples": 3, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
    model = kind(n_estimators=20, **small, **options).fit(MIXED, TARGETS[target])
    agrees(model, MIXED, model.predict(MIXED, pred_contrib=True))


@pytest.mark.parametrize("target", TARGETS)
def test_xgboost(agrees, target):
    import xgboost

    kind = xgboost.XGBRegressor if target == "value" else xgboost.XGBClassifier
    model = kind(n_estimators=20, enable_categorical=True, n_jobs=1).fit(MIXED, TARGETS[target])
    rows = xgboost.DMatrix(MIXED, enable_categorical=True)
    agrees(model, MIXED, model.get_booster().predict(rows, pred_contribs=True), 1e-5)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        *((name, {}) for name in TARGETS),
        ("value", {"one_hot_max_size": 40, "nan_mode": "Max"}),
        ("value", {"one_hot_max_size": 4, "depth": 8}),
    ],
)
def test_catboost(agrees, target, options):
    import catboost

    kind = catboost.CatBoostRegressor if target == "value" else catboost.CatBoostClassifier
    model = kind(**FEW | CROSSED | options).fit(ROWS, TARGETS[target])
    rows = catboost.Pool(ROWS, cat_features=CROSSED["cat_features"])
    agrees(model, ROWS, model.get_feature_importance(rows, type="ShapValues", thread_count=1))


def test_the_values_of_a_columns_features_add_up_on_it(agrees):
    import lightgbm

    booster = lightgbm.LGBMRegressor(n_estimators=20, n_jobs=1, verbose=-1)
    model = after_encoders(booster, sparse=False).fit(WRITTEN, VALUE)
    theirs = booster.booster_.predict(model[0].transform(WRITTEN), pred_contrib=True)
    names = [*model[0].get_feature_names_out(), "__baseline"]
    behind = ["note" if "tfidf" in n else n.partition("__")[2].partition("_")[0] for n in names]
    agrees(model, WRITTEN, theirs @ np.equal.outer(behind, [*WRITTEN, "baseline"]))
