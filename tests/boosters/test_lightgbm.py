import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import VotingClassifier

import fitserve
from fitserve.errors import CannotCompile
from tests.boosters.made_up import MIXED, NUMBERS, THREE, TWO, VALUE, WRITTEN, after_encoders

pytestmark = pytest.mark.libraries

QUIET = {"n_jobs": 1, "verbose": -1, "min_data_per_group": 5, "cat_smooth": 1}
FEW = {"n_estimators": 20, "min_child_samples": 5, **QUIET}
OBJECTIVES = ("regression_l1", "huber", "quantile", "mape", "poisson", "gamma", "tweedie")


def squared_error(truth, found):
    return found - truth, np.ones(len(truth))


@pytest.fixture(scope="module")
def lgb():
    import lightgbm

    return lightgbm


@pytest.mark.parametrize(
    "options",
    [
        {},
        *({"objective": objective} for objective in (*OBJECTIVES, "cross_entropy")),
        {"objective": squared_error},
        {"boosting_type": "dart"},
        {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"min_child_samples": 400},
    ],
)
def test_a_regression(lgb, same, options):
    same(lgb.LGBMRegressor(**FEW | options).fit(MIXED, VALUE / VALUE.max()), MIXED)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (np.array(["no", "yes"])[TWO], {"sigmoid": 0.7}),
        (TWO, {"objective": "multiclass", "num_class": 2}),
        (THREE, {"class_weight": "balanced"}),
        (THREE, {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
    ],
)
def test_a_classifier(lgb, same, target, options):
    own = same(lgb.LGBMClassifier(**FEW | options).fit(MIXED, target), MIXED)
    assert own.description["classes"] == sorted(set(target))


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_after_encoders_and_a_vectorizer(lgb, same, zero_as_missing):
    model = lgb.LGBMClassifier(**FEW, zero_as_missing=zero_as_missing)
    same(after_encoders(model).fit(WRITTEN, TWO), WRITTEN)


def test_in_a_vote(lgb, same):
    members = [(str(leaves), lgb.LGBMClassifier(**FEW, num_leaves=leaves)) for leaves in (3, 9)]
    same(VotingClassifier(members, voting="soft").fit(MIXED, THREE), MIXED)


def test_ordered_boolean_and_whole_number_categories(lgb, same):
    rows = MIXED.assign(
        member=pd.Categorical(MIXED.member, [True, False]),
        city=MIXED.city.cat.reorder_categories(["Zug", "Bern", "Rome", "Oslo"], ordered=True),
        shop=MIXED.shop.cat.codes.astype(int) * 300 + 7,
    )
    categories = ["member", "shop", "grade", "owner"]
    same(lgb.LGBMRegressor(**FEW).fit(rows, VALUE, categorical_feature=categories), rows)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (VALUE, {}),
        (TWO, {"objective": "binary"}),
        (THREE, {"objective": "softmax", "num_class": 3}),
    ],
)
def test_a_bare_booster_and_its_file_stop_at_the_best_iteration(
    lgb, same, tmp_path, target, options
):
    train = lgb.Dataset(MIXED[:300], target[:300])
    booster = lgb.train(
        QUIET | {"learning_rate": 0.9} | options,
        train,
        valid_sets=[train.create_valid(MIXED[300:], target[300:])],
        callbacks=[lgb.early_stopping(5, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    booster.save_model(tmp_path / "model.txt")
    same(tmp_path / "model.txt", MIXED, booster.predict)


def test_a_pickled_booster_of_an_array(lgb, same):
    rows = NUMBERS.astype(float)
    booster = lgb.train(QUIET, lgb.Dataset(rows.to_numpy(), VALUE), 9)
    same(booster, rows, lambda rows: booster.predict(rows.to_numpy()))


@pytest.mark.parametrize(
    "options", [{"linear_tree": True}, {"reg_sqrt": True}, {"objective": "cross_entropy_lambda"}]
)
def test_what_cannot_be_compiled_is_named(lgb, imported, options):
    ((name, value),) = options.items()
    with pytest.raises(CannotCompile, match=f"LGBMRegressor with {name}={value!r}"):
        imported(lgb.LGBMRegressor(**FEW | options).fit(NUMBERS, TWO), NUMBERS)


def test_probabilities_that_do_not_add_up_are_refused(lgb, imported):
    with pytest.raises(CannotCompile, match="objective='multiclassova'"):
        imported(lgb.LGBMClassifier(**FEW, objective="ova").fit(NUMBERS, THREE), NUMBERS)


@pytest.mark.parametrize("objective", ["lambdarank", "rank_xendcg"])
def test_a_ranker(lgb, same, objective):
    same(lgb.LGBMRanker(objective=objective, **FEW).fit(MIXED, THREE, group=[50] * 10), MIXED)


def test_a_file_that_was_cut_short_is_refused(lgb, imported, tmp_path):
    text = lgb.LGBMRegressor(**FEW).fit(NUMBERS, VALUE).booster_.model_to_string()
    (tmp_path / "model.txt").write_text(text[: len(text) // 3])
    with pytest.raises(CannotCompile, match="cut short"):
        imported(tmp_path / "model.txt", NUMBERS)


@pytest.mark.parametrize("as_parquet", [False, True])
def test_the_datas_types_tell_a_category_from_numbers_like_it(lgb, imported, tmp_path, as_parquet):
    children, rating = np.random.default_rng(0).integers(1, 4, (2, len(VALUE)))
    rows = pd.DataFrame({"children": children, "rating": pd.Categorical(rating, ordered=True)})
    model = lgb.LGBMRegressor(**FEW).fit(rows, children + rating**2)
    with pytest.raises(CannotCompile, match="Parquet marks them"):
        imported(model, rows)
    rows.to_parquet(tmp_path / "rows.parquet")
    data = tmp_path / "rows.parquet" if as_parquet else rows
    own = fitserve.import_model(model, data, name="typed", models=tmp_path)
    assert own.predict(rows).prediction.tolist() == pytest.approx(model.predict(rows))
