"""Counts and amounts get the loss that suits them, are proportional to an exposure, and add up."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes
from sklearn import metrics

import fitserve
from fitserve.errors import CannotTrain, UsageError
from fitserve.evaluation.comparison import compare, with_shared_classes
from fitserve.tasks import task_of
from fitserve.tasks.metrics import Scored
from tests.monitoring.loans import command
from tests.pricing.made_up import FEATURES, policies
from tests.training.made_up import LINEAR, notes_of, prepared, trained

ROWS, NEW = policies(), policies(seed=1)
INPUTS = [*FEATURES, "years"]
RANDOM = np.random.default_rng(0)


def table(target, *more, rows=ROWS):
    return {**rows[[*FEATURES, *more]].to_dict("list"), "y": np.asarray(target)}


def ready(target, *more, **keys):
    return prepared(table(target, *more), independent=True, **keys)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    rows = ROWS[[*INPUTS, "claims"]]
    options = {"name": "m", "effort": "quick", "independent": True, "progress": False}
    fitserve.train(rows, "claims", exposure="years", models=folder, **options)
    return folder


@pytest.mark.parametrize(
    ("target", "loss"),
    [
        (RANDOM.poisson(1.5, 3000), "poisson"),
        (RANDOM.negative_binomial(2, 0.1, 3000), "poisson"),
        (ROWS["size"], "gamma"),
        (ROWS["size"].round() + 1, "gamma"),
        (ROWS["cost"], "tweedie"),
        (ROWS["cost"].round(), "tweedie"),
        (ROWS["size"] - 100, "squared"),
        (RANDOM.normal(170, 10, 3000).round(), "squared"),
        (RANDOM.lognormal(12, 0.3, 3000), "squared"),
        (RANDOM.choice(5, 3000, p=[0.33, 0.33, 0.3, 0.035, 0.005]), None),
        (RANDOM.binomial(6, 0.5, 3000) + 3, None),
    ],
)
def test_the_targets_shape_decides_the_loss(target, loss):
    data, recipe = ready(target)
    assert data.task.loss == recipe.loss == loss


def test_a_recipe_that_was_saved_with_no_loss_keeps_the_squared_error():
    columns = {name: {} for name in FEATURES}
    found = ready(ROWS["size"], task="regression", other_columns="drop", columns=columns)
    assert found.recipe.loss == "squared"
    assert any("--loss gamma may suit it better" in note for note in notes_of(found))


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_metrics_are_those_of_scikit_learn_and_the_baseline_is_a_flat_rate(loss, power):
    truth = ROWS["size" if loss == "gamma" else "claims"].to_numpy(float)
    years, weights = ROWS["years"].to_numpy(), RANDOM.uniform(0.1, 3, len(truth))
    said = (ROWS["rate"] * years * truth.mean() * 5).to_numpy()
    scored = Scored(truth, said[:, None], said, weights=weights, exposures=years)
    found = compare([scored], [task_of(None, loss=loss)])
    own, flat = (
        metrics.mean_tweedie_deviance(truth, each, power=power, sample_weight=weights)
        for each in (said, years * (weights @ truth) / (weights @ years))
    )
    expected = {
        "deviance": own,
        "d2": 1 - own / flat,
        "actual_to_expected": weights @ truth / (weights @ said),
    }
    assert {key: found.results[0].metrics[key] for key in expected} == pytest.approx(expected)
    assert (found.baseline["deviance"], found.baseline["d2"]) == pytest.approx((flat, 0))


def test_versions_with_different_losses_are_compared_by_one_deviance():
    tasks = with_shared_classes([task_of(None), task_of(None, loss="poisson")])
    truth, said = ROWS["claims"].to_numpy(float), (ROWS["rate"] * ROWS["years"]).to_numpy()
    both = [Scored(truth, each[:, None], each) for each in (0 * said + said.mean(), said)]
    differences = compare(both, tasks).results[1].differences
    assert differences["deviance"].finding("deviance") == "significantly better"


def test_half_the_exposure_gives_exactly_half_the_prediction_alone_and_in_a_batch(models):
    model, rows = fitserve.load("m", models), NEW[INPUTS]
    whole = model.predict(rows)["prediction"]
    assert (2 * model.predict(rows.assign(years=rows.years / 2))["prediction"] == whole).all()
    row = rows.iloc[0].to_dict()
    halved = model.predict(row | {"years": row["years"] / 2})["prediction"]
    assert 2 * halved == model.predict(row)["prediction"] == pytest.approx(whole[0])
    assert (whole / (NEW["rate"] * NEW["years"])).between(0.7, 1.4).all()


def test_an_explanation_adds_up_with_the_exposure_as_one_contribution(models):
    found = fitserve.load("m", models).explain(
        {"age": 30, "power": 80, "zone": "city", "years": 0.1}
    )
    parts = {each["feature"]: each["contribution"] for each in found["contributions"]}
    assert found["baseline"] + sum(parts.values()) == pytest.approx(found["prediction"])
    assert parts["years"] < 0 < parts["age"]


@pytest.mark.parametrize("years", [0, -1, None])
def test_an_exposure_must_be_above_zero_in_a_request_and_in_training(models, years):
    row = {"age": 30, "power": 80, "zone": "city", "years": years}
    with pytest.raises(fitserve.InvalidInput, match="years"):
        fitserve.load("m", models).predict(row, missing="fill")
    columns = table(ROWS["claims"], "years")
    columns["years"][7] = years
    with pytest.raises(CannotTrain, match=r"--exposure 'years' is (0|-1|missing) at .*above 0"):
        prepared(columns, exposure="years")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"loss": "gamma"}, "only values above 0. Mend such rows, or give --loss tweedie"),
        ({"loss": "poisson", "task": "classification"}, "--loss is for a count or an amount"),
        ({"exposure": "years", "weight": "years"}, "only one of the two roles"),
        ({"exposure": "zone"}, "'zone'"),
    ],
)
def test_a_loss_or_a_role_that_cannot_apply_is_refused(keys, said):
    with pytest.raises((CannotTrain, UsageError, fitserve.errors.BadTable), match=said):
        ready(ROWS["claims"], "years", **keys)


@pytest.mark.parametrize("target", ["cost", pytest.param("size", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "keys",
    [
        {"model": LINEAR},
        {"model": {"kind": "boosting", "iterations": 30, "leaves": 8}},
        pytest.param({"effort": "normal"}, marks=pytest.mark.slow),
    ],
)
def test_predictions_are_above_zero_and_add_up_to_the_training_total(target, keys):
    columns = table(ROWS[target], "years")
    model = trained(columns, exposure="years", independent=True, **keys)
    said = model.compiled.scorer.many(model.evidence.columns)
    assert said.min() > 0
    assert said.sum() == pytest.approx(ROWS[target].sum(), rel=0.005)


@pytest.mark.slow
def test_the_absolute_error_aims_at_the_median():
    model = trained(table(ROWS["size"]), loss="absolute", independent=True, model=LINEAR)
    said = model.compiled.scorer.many(model.evidence.columns)[:, 0]
    assert (said < ROWS["size"]).mean() == pytest.approx(0.5, abs=0.03)
    assert model.card.scores.metrics["mae"] < model.card.scores.baseline["mae"]


@pytest.mark.slow
def test_a_far_value_in_a_constrained_column_gives_no_absurd_amount():
    columns = table(ROWS["size"][:400], rows=ROWS[:400])
    model = trained(columns, increasing=["power"], independent=True, model=LINEAR, loss="gamma")
    assert model.pipeline.predict(ROWS[:9].assign(power=1e4)).max() < 3 * ROWS["size"].max()


def test_the_report_sets_actual_against_expected(models):
    page = (models / "m/1/report.html").read_text()
    for title in ("by decile", "Lift curve", "by “age”", "by “zone”", "proportional to “years”"):
        assert title in page


def test_the_deciles_of_a_few_heavy_rows_are_pooled_and_not_left_out(tmp_path, monkeypatch):
    years, power = np.repeat([1000.0, 10.0], [8, 56]), np.linspace(0, 2, 64)
    claims = np.random.default_rng(0).poisson(years * np.exp(power))
    book = pd.DataFrame({"power": power, "years": years, "claims": claims})
    options = {"exposure": "years", "independent": True, "effort": "quick", "models": tmp_path}
    drawn, plot = [], Axes.vlines
    monkeypatch.setattr(Axes, "vlines", lambda *a, **k: (drawn.append(a[1]), plot(*a, **k))[1])
    fitserve.train(book, target="claims", **options)
    page = (tmp_path / "claims/1/report.html").read_text()
    assert "drawn with its neighbour" in page
    deciles, powers = drawn[:2]
    assert (deciles.min() < 5, powers.min() < 0.2) == (True, True)
    assert float(page.split("goes from ")[1].split()[0]) < 1.2


@pytest.mark.slow
def test_a_retrain_repeats_the_loss_and_the_exposure_and_goes_live(models, tmp_path):
    pd.concat([ROWS, NEW])[[*INPUTS, "claims"]].to_csv(file := tmp_path / "more.csv", index=False)
    command("retrain", "m", file, "--models", models)
    found = fitserve.load("m", models).description
    assert (found["version"], found["loss"], found["exposure"]) == (2, "poisson", "years")
