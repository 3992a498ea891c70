import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from fitserve.errors import CannotCompile
from fitserve.scoring.scorer import Scorer
from tests.boosters.made_up import MIXED, NUMBERS, THREE, TWO, VALUE, WRITTEN, after_encoders

pytestmark = [
    pytest.mark.libraries,
    # Newer releases warn of dart, gblinear and their random forests, which users still have.
    pytest.mark.filterwarnings("ignore:(?s).*deprecated"),
]

FEW = {"n_estimators": 20, "max_depth": 4, "n_jobs": 1, "enable_categorical": True}


@pytest.fixture(scope="module")
def xgb():
    import xgboost

    return xgboost


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:pseudohubererror", "base_score": 5},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
        {"booster": "dart", "rate_drop": 0.3},
        {"num_parallel_tree": 3, "subsample": 0.7},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 20, "max_cat_to_onehot": 5},
        {"missing": 0},
        {"missing": -0.1},
        {"gamma": 1e9},
    ],
    ids=str,
)
def test_a_regression_has_xgboosts_very_bits(xgb, same, options):
    same(xgb.XGBRegressor(**FEW | options).fit(MIXED, VALUE), MIXED, tolerance=0)


@pytest.mark.parametrize(
    "options", [{"objective": "reg:expectileerror", "expectile_alpha": 0.8}, {"rate_drop": 0.3}]
)
def test_a_regression_with_the_options_of_newer_releases(xgb, same, options):
    if np.lib.NumpyVersion(xgb.__version__) < "3.4.0":
        pytest.skip("they need XGBoost 3.4")
    same(xgb.XGBRegressor(**FEW | options).fit(MIXED, VALUE), MIXED, tolerance=0)


def test_nodes_that_were_pruned_are_left_out(xgb, same):
    model = xgb.XGBRegressor(n_estimators=9, tree_method="exact", gamma=8, n_jobs=1)
    same(model.fit(NUMBERS, VALUE), NUMBERS, tolerance=0)


@pytest.mark.parametrize("objective", ["count:poisson", "reg:gamma", "reg:tweedie", "reg:logistic"])
def test_a_regression_with_a_link(xgb, same, objective):
    model = xgb.XGBRegressor(objective=objective, **FEW).fit(MIXED, VALUE / VALUE.max())
    same(model, MIXED, tolerance=0)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (TWO, {"scale_pos_weight": 3}),
        (TWO, {"objective": "multi:softprob", "num_class": 2}),
        (THREE, {}),
        (THREE, {"objective": "multi:softmax"}),
        (THREE, {"booster": "dart", "rate_drop": 0.3}),
        (THREE, {"multi_strategy": "multi_output_tree"}),
    ],
)
def test_a_classifier(xgb, same, target, options):
    rows = NUMBERS if "multi_strategy" in options else MIXED
    # For this objective alone, the wrapper takes the softmax itself, with NumPy.
    tolerance = 1e-6 if options.get("objective") == "multi:softmax" else 0
    same(xgb.XGBClassifier(**FEW | options).fit(rows, target), rows, tolerance=tolerance)


@pytest.mark.parametrize(
    "around",
    [
        lambda model: TransformedTargetRegressor(model, func=np.log1p, inverse_func=np.expm1),
        lambda model: TransformedTargetRegressor(model, transformer=StandardScaler()),
        lambda model: VotingRegressor([("a", model), ("b", model)], weights=[1, 2]),
        lambda model: StackingRegressor([("a", model)], cv=2),
    ],
)
def test_a_step_after_it_may_round_in_float32_but_not_be_wrong(xgb, same, monkeypatch, around):
    model = around(xgb.XGBRegressor(**FEW)).fit(NUMBERS, VALUE)
    same(model, NUMBERS, tolerance=1e-6)
    right = Scorer.many
    monkeypatch.setattr(Scorer, "many", lambda self, rows: right(self, rows) * 1.0001)
    with pytest.raises(CannotCompile, match="differs from"):
        same(model, NUMBERS)


def test_a_random_forest_and_a_ranker(xgb, same):
    same(xgb.XGBRFRegressor(**FEW).fit(MIXED, VALUE), MIXED, tolerance=0)
    ranker = xgb.XGBRanker(**FEW).fit(MIXED, THREE, qid=np.arange(500) // 50)
    same(ranker, MIXED, tolerance=0)


@pytest.mark.parametrize("sparse", [True, False])
def test_what_a_sparse_matrix_leaves_out_is_missing(xgb, same, sparse):
    pipeline = after_encoders(xgb.XGBRegressor(**FEW), sparse).fit(WRITTEN, VALUE)
    same(pipeline, WRITTEN, tolerance=0)


def test_inside_a_search(xgb, same):
    search = GridSearchCV(xgb.XGBClassifier(**FEW), {"max_depth": [2, 3]}, cv=2)
    same(search.fit(MIXED, TWO), MIXED, tolerance=1e-6)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_inside_a_calibration(xgb, same, method):
    calibrated = CalibratedClassifierCV(xgb.XGBClassifier(**FEW), method=method, cv=2)
    same(calibrated.fit(MIXED, TWO), MIXED, tolerance=1e-6)


@pytest.mark.parametrize("name", ["model.joblib", "model.json", "model.ubj"])
def test_a_wrapper_stops_at_the_best_iteration_and_so_does_its_file(xgb, same, tmp_path, name):
    model = xgb.XGBClassifier(
        **FEW | {"n_estimators": 99}, learning_rate=1, early_stopping_rounds=5
    )
    model.fit(MIXED[:300], THREE[:300], eval_set=[(MIXED[300:], THREE[300:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    joblib.dump(model, tmp_path / name) if "joblib" in name else model.save_model(tmp_path / name)
    same(tmp_path / name, MIXED, model.predict_proba, tolerance=1e-6)


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic"])
def test_a_bare_booster_uses_all_its_trees(xgb, same, tmp_path, objective):
    def matrix(rows, target=None):
        return xgb.DMatrix(rows, target, enable_categorical=True)

    booster = xgb.train(
        {"objective": objective, "eta": 1, "nthread": 1},
        matrix(MIXED[:300], TWO[:300]),
        99,
        evals=[(matrix(MIXED[300:], TWO[300:]), "test")],
        early_stopping_rounds=5,
        verbose_eval=False,
    )
    booster.save_model(tmp_path / "model.ubj")
    for model in (booster, tmp_path / "model.ubj"):
        same(model, MIXED, lambda rows: booster.predict(matrix(rows)), tolerance=1e-6)


def test_codes_in_an_array_are_numbers(xgb, same):
    rows = NUMBERS.assign(shop=MIXED.shop.cat.codes).astype(float)
    model = xgb.XGBRegressor(**FEW, feature_types=["q", "q", "q", "c"]).fit(rows.to_numpy(), VALUE)
    same(model, rows, lambda rows: model.predict(rows.to_numpy()), tolerance=0)


def test_categories_beyond_ascii_are_named_by_the_data(xgb, same, imported):
    rows = MIXED.assign(city=MIXED.city.cat.rename_categories(["Bern", "Köln", "Łódź", "東京"]))
    model = xgb.XGBRegressor(**FEW).fit(rows, VALUE)
    same(model, rows, tolerance=0)
    with pytest.raises(CannotCompile, match="beyond ASCII, unless --data shows just those"):
        imported(model, rows[rows.city != "Köln"])


def test_a_word_that_pandas_read_as_missing_is_no_category_beyond_ascii(xgb, imported):
    written = MIXED.assign(city=MIXED.city.cat.rename_categories(["Bern", "Köln", "NA", "東京"]))
    rows = written.assign(city=written.city.cat.remove_categories("NA"))
    model = xgb.XGBRegressor(**FEW).fit(rows, VALUE)
    answers = imported(model, written).predict(written).prediction
    assert answers.tolist() == model.predict(rows).tolist()


def test_an_unseen_category_is_missing(xgb, imported):
    model = xgb.XGBRegressor(**FEW).fit(MIXED, VALUE)
    row = MIXED.dropna()[:1].assign(shop=lambda rows: pd.Categorical([None], dtype=rows.shop.dtype))
    answer = imported(model, MIXED).predict(row.to_dict("records")[0] | {"shop": "new"})
    assert answer["prediction"] == model.predict(row)[0]


@pytest.mark.parametrize(
    ("options", "target", "reason"),
    [
        ({"booster": "gblinear"}, TWO, "XGBClassifier with booster='gblinear'"),
        ({"objective": "binary:hinge"}, TWO, "objective='binary:hinge'"),
        ({"objective": "binary:logitraw"}, TWO, "objective='binary:logitraw'"),
        ({}, np.c_[TWO, 1 - TWO], "several targets"),
    ],
)
def test_what_cannot_be_compiled_is_named(xgb, imported, options, target, reason):
    model = xgb.XGBClassifier(n_estimators=2, n_jobs=1, **options).fit(NUMBERS, target)
    with pytest.raises(CannotCompile, match=reason):
        imported(model, NUMBERS)


@pytest.mark.parametrize(
    "objective", ["survival:cox", "reg:squaredlogerror", "rank:pairwise", "rank:map"]
)
def test_the_rarer_objectives(xgb, same, objective):
    model = xgb.XGBRegressor(objective=objective, **FEW)
    same(model.fit(NUMBERS, TWO if "rank" in objective else VALUE), NUMBERS, tolerance=1e-6)


def test_a_bare_model_of_times_to_failure(xgb, same):
    rows = xgb.DMatrix(NUMBERS, label_lower_bound=VALUE, label_upper_bound=VALUE + 1)
    model = xgb.train({"objective": "survival:aft", "nthread": 1}, rows, 9)
    same(model, NUMBERS, lambda fresh: model.predict(xgb.DMatrix(fresh)), tolerance=1e-6)
