"""A model of claims that was fitted elsewhere takes an exposure."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import fitserve
from fitserve.errors import CannotCompile, UsageError
from tests.pricing.made_up import policies

ROWS = policies(1500)
X, YEARS, CLAIMS = ROWS[["age", "power"]], ROWS["years"], ROWS["claims"]
RATES = {"y": CLAIMS / YEARS, "sample_weight": YEARS}


def imported(model, folder, columns=("age", "power", "years", "claims"), **options):
    data = ROWS[[*columns]]
    return fitserve.import_model(
        model, data, name="m", models=folder, progress=False, exposure="years", **options
    )


def check(model, expected):
    rows = ROWS[["age", "power", "years"]]
    whole = model.predict(rows)["prediction"].to_numpy()
    assert model.live
    assert whole == pytest.approx(np.asarray(expected), rel=1e-5)
    assert (2 * model.predict(rows.assign(years=YEARS / 2))["prediction"] == whole).all()
    with pytest.raises(fitserve.InvalidInput, match="above 0"):
        model.predict({"age": 30, "power": 70, "years": 0})


def test_a_poisson_regression_of_rates_is_multiplied_by_the_exposure(tmp_path):
    glm = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(X, **RATES)
    model = imported(glm, tmp_path)
    check(model, glm.predict(X) * YEARS)
    assert (model.description["loss"], model.description["exposure"]) == ("poisson", "years")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"uncompiled": True}])
@pytest.mark.parametrize("rows", [X, X.to_numpy()], ids=["frame", "array"])
def test_so_is_one_with_no_names_or_one_that_is_not_compiled(tmp_path, rows, options):
    glm = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(rows, **RATES)
    model = imported(glm, tmp_path, ("years", "age", "power", "claims"), target="claims", **options)
    check(model, glm.predict(rows) * YEARS)


def test_an_exposure_is_refused_for_classes_and_where_it_is_a_feature(tmp_path):
    with pytest.raises(CannotCompile, match="--exposure is for a count or an amount"):
        imported(LogisticRegression().fit(X, CLAIMS > 0), tmp_path)
    with pytest.raises(UsageError, match="reads 'years' as a feature"):
        imported(PoissonRegressor().fit(ROWS[["age", "years"]], CLAIMS), tmp_path)


@pytest.mark.libraries
@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize("way", ["offset", "rates"])
def test_xgboost_is_asked_whether_it_had_an_offset_or_rates(tmp_path, way, has_labels):
    from xgboost import XGBRegressor

    trees = XGBRegressor(objective="count:poisson", n_estimators=60, max_depth=2, n_jobs=1)
    if way == "offset":
        trees.fit(X, CLAIMS, base_margin=np.log(YEARS))
        expected = trees.predict(X, base_margin=np.log(YEARS))
    else:
        expected = trees.fit(X, **RATES).predict(X) * YEARS
    columns = ["age", "power", "years", *["claims"] * has_labels]
    check(imported(trees, tmp_path, columns), expected)
    if has_labels:
        tested = imported(trees, tmp_path / "tested", target="claims", test=policies(300, seed=1))
        assert tested.description["test"]["rows"] > 250


@pytest.mark.libraries
@pytest.mark.parametrize("objective", ["poisson", "tweedie"])
def test_lightgbm_takes_the_exposure_whose_logarithm_was_its_init_score(tmp_path, objective):
    from lightgbm import LGBMRegressor

    trees = LGBMRegressor(objective=objective, num_leaves=4, verbose=-1, n_jobs=1)
    trees.fit(X, CLAIMS, init_score=np.log(YEARS))
    check(model := imported(trees, tmp_path), trees.predict(X) * YEARS)
    assert model.description["loss"] == objective


@pytest.mark.libraries
def test_catboost_takes_the_exposure_whose_logarithm_was_its_baseline(tmp_path):
    from catboost import CatBoostRegressor, Pool

    trees = CatBoostRegressor(
        loss_function="Poisson", iterations=200, depth=2, verbose=0, allow_writing_files=False
    )
    pool = Pool(X, CLAIMS, baseline=np.log(YEARS).to_numpy())
    check(imported(trees.fit(pool), tmp_path), trees.predict(pool))
