from dataclasses import replace

import numpy as np
import pytest

from fitserve.compiler.compile import compile_pipeline
from fitserve.errors import CannotTrain, UsageError
from fitserve.training.recipe.sections import FeatureSettings, ModelSettings
from fitserve.training.selection import search
from fitserve.training.selection.candidates import families
from fitserve.training.selection.fitting import Fitter
from fitserve.training.selection.workers import Workers
from fitserve.training.validation.splitters import random_folds
from tests.training.made_up import LINEAR, customers, prepared, recipe, trained

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories")


def mixed(rows=150):
    """A column of every type, with missing and rare values."""
    random = np.random.default_rng(3)
    table = customers(rows)
    moods = np.where(table["y"] == "Yes", "glad", "cross")
    fillers = random.choice(["the", "parcel", "came", "late", "today", "and", "box"], (rows, 9))
    return table | {
        "x": np.where(random.random(rows) < 0.1, None, table["x"]),
        "member": random.choice(["yes", "no", None], rows),
        "town": [f"t{n}x" for n in random.geometric(0.15, rows)],
        "day": (np.datetime64("2024-01-01") + random.integers(0, 400, rows).astype("m8[D]")).astype(
            str
        ),
        "note": [" ".join([mood, *rest]) for mood, rest in zip(moods, fillers, strict=True)],
    }


def test_a_linear_model_is_preferred_where_trees_add_nothing():
    found = trained(customers(200))
    assert found.card.estimator == "logistic regression"
    assert [each.chosen for each in found.evidence.leaderboard] == [True, False]
    assert found.card.scores.beats_baseline


def test_trees_are_chosen_where_no_linear_model_fits_also_from_a_sample(monkeypatch):
    monkeypatch.setattr(search, "_MOST_ROWS", 120)
    monkeypatch.setattr(search, "_LEAST_ROWS", 120)
    a, b = np.random.default_rng(0).normal(size=(2, 400))
    found = trained({"a": a, "b": b, "y": a * b > 0})
    assert found.card.estimator == "gradient boosting"
    assert len(found.evidence.held_out.rows) == 400
    assert found.card.scores.metrics["accuracy"] > 0.9


def test_noise_does_not_beat_the_baseline_however_many_columns_can_fit_it():
    random = np.random.default_rng(0)
    noise = {f"x{n}": random.normal(size=80) for n in range(100)}
    copied = {name: np.tile(c, 2) for name, c in (noise | {"y": random.integers(0, 2, 80)}).items()}
    found = trained(copied, model={"kind": "linear"})
    assert found.card.scores.beats_baseline is False
    assert found.card.scores.metrics["accuracy"] < 0.65


@pytest.mark.parametrize("plenty", [1, 10_000])
def test_the_choice_for_a_fold_never_depends_on_that_folds_labels(monkeypatch, plenty):
    monkeypatch.setattr(search, "_PLENTY_OF_ANSWERS", plenty)
    data = prepared(customers(100)).data
    rows = np.arange(len(data))
    folds = random_folds(data.columns, data.target.strata, rows)
    flipped = np.where(folds.part == 2, 1 - data.target.truth, data.target.truth)
    other = replace(data, target=replace(data.target, truth=flipped))
    tried = search.Trials.of(data, recipe(model={"kind": "linear"}))
    first, second = (
        search.choose(Fitter(each), tried, folds, rows, [None, 0, 1, 2], Workers(print))
        for each in (data, other)
    )
    assert first[3] == second[3]
    assert first[0] != second[0]


def test_a_score_in_time_comes_with_its_range_over_the_folds():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    table = {"x": x, "y": x + noise * np.arange(200) / 200}
    found = trained(table, model=LINEAR, time="rows")
    held = found.evidence.held_out
    errors = [np.abs(held.predicted - table["y"][held.rows])[own].mean() for own in held.by_fold()]
    assert found.card.scores.ranges["mae"] == pytest.approx((min(errors), max(errors)))
    assert trained(table, model=LINEAR, independent=True).card.scores.ranges == {}


def test_a_period_with_no_positive_row_adds_no_recall_to_the_range():
    x = np.random.default_rng(0).normal(size=200)
    x[180:] = -np.abs(x[180:])
    scores = trained({"x": x + np.sign(x), "y": x > 0}, model=LINEAR, time="rows").card.scores
    assert scores.ranges["recall"] == scores.ranges["roc_auc"] == (1, 1)


def test_a_split_that_leaves_a_class_no_row_to_fit_on_is_refused():
    table = customers(60)
    with pytest.raises(CannotTrain, match="no row of the class 'Maybe'"):
        trained(table | {"y": [*table["y"][:56], *["Maybe"] * 4]}, split={"first": 40})


def test_a_class_with_one_row_is_scored_and_served():
    table = customers(60)
    found = trained(table | {"y": ["Maybe", *table["y"][1:]]})
    assert found.pipeline.classes_.tolist() == ["Maybe", "No", "Yes"]
    assert found.evidence.held_out.answers[0, 0] == 0
    assert np.allclose(found.evidence.held_out.answers.sum(axis=1), 1)
    assert found.card.scores.metrics["roc_auc"] == pytest.approx(
        trained(table).card.scores.metrics["roc_auc"], abs=0.05
    )


@pytest.mark.parametrize(("positive", "index"), [("yes", 1), ("No", 0)])
def test_a_least_precision_sets_the_threshold_of_the_positive_class(positive, index):
    rule = {"positive": positive, "min_precision": 0.9}
    found = trained(customers(600), model=LINEAR, threshold=rule)
    point = next(p for p in found.card.operating_points if p.threshold == found.card.threshold)
    assert found.card.positive_class == ("No", "Yes")[index]
    assert found.card.threshold > 0.5
    assert point.precision >= 0.9
    assert found.card.scores.metrics["precision"] == pytest.approx(0.9, abs=0.04)


def test_weighting_a_class_raises_its_recall():
    plain, weighted = (
        trained(customers(), model=LINEAR | extra).card.scores.metrics["recall"]
        for extra in ({}, {"class_weight": {"Yes": 5}})
    )
    assert weighted > plain + 0.1


def test_an_l1_penalty_zeroes_idle_weights():
    table = customers() | {f"n{n}": np.random.default_rng(n + 1).normal(size=300) for n in range(5)}
    model = trained(table, model=LINEAR | {"penalty": "l1", "C": 0.03}).pipeline[-1]
    assert np.flatnonzero(model.coef_[0]).tolist() == [0]


@pytest.mark.parametrize(
    ("regression", "features", "model"),
    [
        (False, {"text": "words", "max_terms": 20}, LINEAR),
        (False, {"text": "characters", "scaling": "robust"}, LINEAR | {"class_weight": "balanced"}),
        (False, {"text": "words", "scaling": "minmax"}, LINEAR | {"penalty": "elasticnet"}),
        (False, {"text": "words", "scaling": "maxabs"}, {"kind": "sgd", "C": 1, "iterations": 5}),
        (False, {}, {"kind": "boosting", "iterations": 10, "leaves": 4}),
        (True, {"text": "words", "drop_first": True}, LINEAR),
        (True, {"text": "words"}, LINEAR | {"penalty": "l1"}),
        (True, {}, {"kind": "boosting", "iterations": 10, "leaves": 4}),
    ],
)
def test_a_fold_is_fitted_as_the_saved_pipeline_is_and_that_compiles(regression, features, model):
    table = mixed()
    if regression:
        table["y"] = (table["y"] == "Yes") + np.random.default_rng(0).random(150)
    data = prepared(table, independent=True).data
    assert len({column.type for column in data.schema.columns}) == 5
    (candidate,), *_ = families(data, FeatureSettings(**features), ModelSettings(**model))
    fitter, train, test = Fitter(data), np.arange(110), np.arange(110, 150)
    pipeline = fitter.fitted(candidate, train).pipeline
    quick = next(fitter.path((candidate,), train, test))
    assert quick == pytest.approx(
        fitter.answers(pipeline, test),
        abs=0.02 if "penalty" in model or model["kind"] == "sgd" else 1e-3,
    )
    assert compile_pipeline(pipeline, data.schema, data.columns).largest_error < 1e-9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"threshold": {"positive": "Yess"}}, "not a class of 'y'. Did you mean 'Yes'"),
        ({"target": "plan", "threshold": {"value": 0.3}}, "'plan' has 3 classes"),
        ({"target": "x", "model": {"class_weight": "balanced"}}, "this is a regression"),
        ({"features": {"polynomial": 2}, "model": {"kind": "boosting"}}, "for linear models"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused_and_not_ignored(keys, message):
    with pytest.raises(UsageError, match=message):
        trained(customers(50), **keys)
