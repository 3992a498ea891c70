import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from fitserve.compiler.boosters.booster import Booster
from fitserve.compiler.boosters.catboost_categories import Counts
from fitserve.compiler.boosters.exports import category_hashes, export
from fitserve.errors import CannotCompile, InvalidInput
from tests.boosters.made_up import MIXED, NUMBERS, THREE, TWO, VALUE, WRITTEN, after_encoders

pytestmark = pytest.mark.libraries

QUIET = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
FEW = {"iterations": 40, "depth": 5, **QUIET}
# CatBoost crosses categories only from 200 iterations on, unless it is asked to.
CROSSED = {"cat_features": ["member", "city", "shop", "grade", "owner"], "max_ctr_complexity": 4}
ROWS = MIXED.assign(city=MIXED.city.astype(object).fillna("nan"), grade=MIXED.grade.astype(int))


@pytest.fixture(scope="module")
def cb():
    import catboost

    return catboost


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss_function": "MAE"},
        {"loss_function": "Poisson"},
        {"loss_function": "Tweedie:variance_power=1.5"},
        {"nan_mode": "Max"},
        {"one_hot_max_size": 40},
        {"grow_policy": "Depthwise"},
        {"grow_policy": "Lossguide"},
        {"boosting_type": "Ordered", "border_count": 1000},
        {"simple_ctr": ["Borders:TargetBorderCount=3", "Buckets", "BinarizedTargetMeanValue"]},
    ],
    ids=str,
)
def test_a_regression(cb, same, options):
    same(cb.CatBoostRegressor(**FEW | CROSSED | options).fit(ROWS, VALUE), ROWS)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (np.array(["no", "yes"])[TWO], {}),
        (TWO, {"loss_function": "CrossEntropy"}),
        (TWO, {"loss_function": "Focal:focal_alpha=0.25;focal_gamma=2"}),
        (np.array(["c", "a", "b"])[THREE], {}),
        (THREE, {"grow_policy": "Depthwise"}),
    ],
)
def test_a_classifier(cb, same, target, options):
    model = cb.CatBoostClassifier(**FEW | CROSSED | options).fit(ROWS, target)
    assert same(model, ROWS).description["classes"] == model.classes_.tolist()


def test_its_own_threshold_is_kept(cb, same):
    model = cb.CatBoostClassifier(**FEW).fit(NUMBERS, TWO)
    model.set_probability_threshold(0.8)
    assert (
        same(model, NUMBERS).predict(NUMBERS).prediction.tolist() == model.predict(NUMBERS).tolist()
    )


def test_in_pipelines(cb, same):
    same(after_encoders(cb.CatBoostClassifier(**FEW)).fit(WRITTEN, TWO), WRITTEN)
    columns = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="unknown"), ["city"]),
        (OrdinalEncoder(dtype=int, handle_unknown="use_encoded_value", unknown_value=-1), ["shop"]),
        ("passthrough", ["debt"]),
    ).set_output(transform="pandas")
    pipeline = make_pipeline(columns, cb.CatBoostRegressor(**FEW, cat_features=[0, 1]))
    same(pipeline.fit(WRITTEN, VALUE), WRITTEN)


def test_inside_a_calibration(cb, same):
    model = cb.CatBoostClassifier(**FEW, cat_features=tuple(CROSSED["cat_features"]))
    same(CalibratedClassifierCV(model, cv=2).fit(ROWS, TWO), ROWS)


@pytest.mark.parametrize("kind", ["cbm", "json"])
@pytest.mark.parametrize(("loss", "target"), [("RMSE", VALUE), ("MultiClass", THREE)])
def test_a_bare_model_and_its_file_stop_early(cb, same, tmp_path, kind, loss, target):
    model = cb.CatBoost(FEW | CROSSED | {"loss_function": loss, "learning_rate": 1})
    model.fit(ROWS[:300], target[:300], eval_set=(ROWS[300:], target[300:]))
    assert model.tree_count_ < FEW["iterations"]
    model.save_model(tmp_path / "model", kind)
    answer = "RawFormulaVal" if loss == "RMSE" else "Probability"
    same(tmp_path / "model", ROWS, lambda rows: model.predict(rows, answer))


def test_the_categories_of_a_column_that_is_only_in_crosses_are_known_too(cb):
    model = cb.CatBoostRegressor(**FEW | CROSSED | {"one_hot_max_size": 1}).fit(ROWS, VALUE)
    counts, shop = Counts(Booster(**export(model))), ROWS.columns.get_loc("shop")
    counts.crosses = [cross for cross in counts.crosses if cross.inputs != (shop,)]
    hashes = np.array(category_hashes(ROWS.shop.unique()), dtype=np.uint32).view(np.int32)
    assert counts.known(shop) == set(hashes)


def test_a_gap_is_spelt_as_in_fitting_even_in_a_column_that_no_tree_reads(cb, imported):
    for ignored in (None, ["city"]):
        model = cb.CatBoostRegressor(**FEW | CROSSED, ignored_features=ignored).fit(ROWS, VALUE)
        answers = imported(model, MIXED).predict(MIXED).prediction
        np.testing.assert_allclose(answers, model.predict(ROWS), rtol=1e-9)


def test_an_unseen_category_is_answered_only_if_the_data_shows_all_that_are_known(cb, imported):
    model = cb.CatBoostRegressor(**FEW | CROSSED).fit(ROWS, VALUE)
    row = ROWS.dropna()[:1].assign(shop="new")
    assert imported(model, ROWS).predict(row).prediction.item() == pytest.approx(
        model.predict(row)[0]
    )
    with pytest.raises(InvalidInput, match="shop"):
        imported(model, ROWS[ROWS.shop != "shop 3"]).predict(row.assign(shop="shop 3"))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"loss_function": "MultiClassOneVsAll"}, "loss_function='MultiClassOneVsAll'"),
        ({"text_features": ["note"]}, "text_features"),
    ],
)
def test_what_cannot_be_compiled_is_named(cb, imported, options, reason):
    rows = WRITTEN[["debt", *options.get("text_features", ())]]
    with pytest.raises(CannotCompile, match=f"CatBoostClassifier with {reason}"):
        imported(cb.CatBoostClassifier(2, **QUIET, **options).fit(rows, THREE), rows)


@pytest.mark.parametrize("loss", ["YetiRank", "QueryRMSE"])
def test_a_ranker(cb, same, loss):
    model = cb.CatBoostRanker(loss_function=loss, **FEW)
    same(model.fit(NUMBERS, THREE, group_id=np.arange(500) // 50), NUMBERS)


def test_a_file_that_was_cut_short_is_refused(cb, imported, tmp_path):
    file = tmp_path / "model.json"
    cb.CatBoostRegressor(**FEW).fit(NUMBERS, VALUE).save_model(file, format="json")
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(CannotCompile, match="cannot be opened"):
        imported(file, NUMBERS)


def test_a_model_that_is_not_fitted_is_told_so(cb, imported):
    with pytest.raises(CannotCompile, match=r"not fitted\. Fit it, then save it\.$"):
        imported(cb.CatBoostClassifier(), NUMBERS)


@pytest.mark.parametrize(
    ("losses", "target", "answers"),
    [
        (["RMSE", "RMSE"], VALUE, "RawFormulaVal"),
        (["RMSE", "MAE"], VALUE, "RawFormulaVal"),
        (["Poisson", "Poisson"], VALUE, "Exponent"),
        (["Logloss", "Logloss"], TWO, "Probability"),
        (["CrossEntropy", "CrossEntropy"], TWO, "Probability"),
        (["MultiClass", "MultiClass"], THREE, "Probability"),
    ],
    ids=lambda own: "+".join(own) if isinstance(own, list) else "",
)
@pytest.mark.parametrize("saved_as", ["object", "cbm"])
def test_a_sum_of_models(cb, same, tmp_path, losses, target, answers, saved_as):
    options = FEW | CROSSED | {"iterations": 8}
    parts = [
        cb.CatBoost(options | {"loss_function": loss, "depth": 3 + at}).fit(
            rows, target[rows.index]
        )
        for at, (loss, rows) in enumerate(zip(losses, (ROWS[:200], ROWS[100:300]), strict=True))
    ]
    model = total = cb.sum_models(parts, weights=[0.3, 0.7])
    if saved_as != "object":
        total.save_model(str(model := tmp_path / f"sum.{saved_as}"), saved_as)
    same(model, ROWS, lambda rows: total.predict(rows, prediction_type=answers))


def test_a_sum_that_was_made_a_regressor_answers_as_that_does(cb, same):
    part = cb.CatBoostRegressor(loss_function="Poisson", **FEW).fit(NUMBERS, VALUE)
    same(cb.to_regressor(cb.sum_models([part, part])), NUMBERS)
