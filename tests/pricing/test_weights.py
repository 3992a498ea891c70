"""A weight of 2 acts as the row twice."""

import json

import numpy as np
import pandas as pd
import pytest

import fitserve
from fitserve.errors import CannotTrain
from fitserve.evaluation.comparison import compare
from fitserve.tasks import task_of
from fitserve.tasks.metrics import Scored
from fitserve.training.recipe.sections import Threshold
from fitserve.training.selection import estimators
from fitserve.training.selection.fitting import Fitter
from fitserve.training.selection.members import Boosting, ExtraTrees, members
from fitserve.training.validation.thresholds import Ranking, best_f1, threshold_for
from tests.monitoring.loans import command
from tests.pricing.made_up import FEATURES, policies
from tests.training.made_up import LINEAR, notes_of, prepared, trained

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.integers(1, 4, 600)
REPEATED = np.arange(600).repeat(WEIGHTS)


@pytest.mark.parametrize(
    "task",
    [
        task_of((0, 1), miss_cost=4),
        task_of((0, 1, 2)),
        *(task_of(None, loss=loss) for loss in ("squared", "absolute", "poisson")),
    ],
    ids=lambda task: type(task).__name__,
)
def test_in_every_metric_and_baseline(task):
    random = np.random.default_rng(1)
    truth = random.integers(max(task.width, 2), size=600).astype(task.dtype)
    answers = random.dirichlet(np.ones(task.width + 1), 600)[:, 1:].round(2) + 0.01
    scored = Scored(truth, answers, task.decide(answers))
    weighted = Scored(truth, answers, scored.predicted, weights=WEIGHTS.astype(float))
    one, other = (compare([each], [task]) for each in (weighted, scored.take(REPEATED)))
    assert one.results[0].metrics == pytest.approx(other.results[0].metrics)
    assert one.results[0].top_scored == other.results[0].top_scored
    assert one.baseline == pytest.approx(other.baseline)
    assert task.abstention(weighted) == task.abstention(scored.take(REPEATED))


@pytest.mark.parametrize("rule", [{"min_precision": 0.7}, {"min_recall": 0.8}, None])
def test_in_finding_a_threshold(rule):
    chances, draws = np.random.default_rng(2).random((2, 600))
    weights = WEIGHTS * np.where(draws < chances, 1, 3)
    rows = np.arange(600).repeat(weights)
    find = best_f1 if rule is None else lambda ranking: threshold_for(Threshold(**rule), ranking)
    repeated = Ranking((draws < chances)[rows], chances[rows], np.ones(len(rows)))
    assert find(Ranking(draws < chances, chances, weights)) == find(repeated)


@pytest.mark.parametrize(
    ("target", "keys"),
    [pytest.param("size", {}, marks=pytest.mark.slow), ("claims", {"exposure": "years"})],
)
def test_in_fitting(target, keys):
    rows = policies(600).rename(columns={target: "y"})[[*FEATURES, "years", "y"]]
    weights = WEIGHTS + 3 * (rows["y"] > rows["y"].median())
    keys = keys | {"model": LINEAR, "independent": True}
    tables = rows.assign(w=weights), rows.loc[rows.index.repeat(weights)]
    one, other = (
        trained(each.to_dict("list"), **keys, weight="w" if "w" in each else None)
        for each in tables
    )
    assert one.pipeline.predict(rows) == pytest.approx(
        other.pipeline.predict(rows), rel=0.01, abs=1
    )


@pytest.mark.parametrize(
    ("sizes", "found"),
    [
        ({"fraud": 180, "sound": 120}, (None, "fraud")),
        ({0: 130, 1: 250, 2: 14, 3: 1}, ("poisson", None)),
        ({0: 30, 80.5: 100, 100.5: 100, 120.5: 100}, ("tweedie", None)),
    ],
)
def test_in_choosing_the_task_the_loss_and_the_positive_class(sizes, found):
    """One in 20 of the usual rows was kept."""
    y = np.repeat(list(sizes), list(sizes.values()))
    weights = [20 if each in ("sound", 0) else 1 for each in y.tolist()]
    columns = {"x": np.random.default_rng(0).normal(size=len(y)), "y": y, "w": weights}
    recipe = prepared(columns, weight="w", independent=True).recipe
    assert (recipe.loss, recipe.threshold.positive) == found


@pytest.mark.slow
def test_in_fitting_trees():
    """A leaf's least size is in rows, so the trees are alike and not the same."""
    rows = policies(600).rename(columns={"size": "y"})[[*FEATURES, "y"]]
    weights = np.where(rows["y"] > rows["y"].median(), 4, 1)
    keys = {"model": {"kind": "boosting", "iterations": 20, "leaves": 4}, "loss": "gamma"}
    one, other, neither = (
        trained(each.to_dict("list"), **keys, independent=True, **more).pipeline.predict(rows)
        for each, more in (
            (rows.assign(w=weights), {"weight": "w"}),
            (rows.loc[rows.index.repeat(weights)], {}),
            (rows, {}),
        )
    )
    assert np.abs(one / other - 1).mean() < 0.05 < 0.2 < np.abs(neither / other - 1).mean()


def frauds(rows, seed):
    random = np.random.default_rng(seed)
    x, shop = random.normal(size=rows).round(3), random.choice(["a", "b"], rows)
    chance = 1 / (1 + np.exp(4.5 - 1.5 * x - (shop == "a")))
    return pd.DataFrame({"x": x, "shop": shop, "fraud": random.random(rows) < chance}), chance


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """A model of all the frauds and a twentieth of the other rows."""
    folder, (rows, _) = tmp_path_factory.mktemp("sampled"), frauds(20_000, 0)
    rows = rows[rows["fraud"] | (rows.index % 20 == 0)]
    rows.assign(w=np.where(rows["fraud"], 1, 20)).to_csv(folder / "some.csv", index=False)
    options = {"name": "m", "effort": "quick", "independent": True, "progress": False}
    fitserve.train(folder / "some.csv", "fraud", weight="w", models=folder, **options)
    return folder


def overrating(kind):
    """How far above the true rate a blend's member is, on down-sampled negatives."""
    rows = frauds(20_000, 0)[0].rename(columns={"fraud": "y"})
    rows = rows[rows["y"] | (rows.index % 20 == 0)]
    columns = rows.assign(w=np.where(rows["y"], 1, 20)).to_dict("list")
    data, recipe = prepared(columns, weight="w", independent=True)
    tried = members(data, recipe.features, recipe.model, "normal")
    trees = next(own[:3][-1] for own in tried if isinstance(own[0], kind))
    model, (new, chance) = Fitter(data).fitted(trees, np.arange(len(data))), frauds(5000, 1)
    return model.pipeline.predict_proba(new)[:, 1].mean() / chance.mean() - 1


def test_a_forests_leaves_are_not_left_to_the_light_rows():
    assert abs(overrating(ExtraTrees)) < 0.1


@pytest.mark.slow
def test_boosting_is_held_back_where_a_class_was_down_sampled(monkeypatch):
    held_back = overrating(Boosting)
    monkeypatch.setattr(estimators, "_MOST_THINNING", 1)
    assert abs(held_back) < overrating(Boosting) - 0.05


def evaluated(folder, file, *options):
    return json.loads(command("evaluate", "m", file, "--json", "--models", folder, *options))


@pytest.mark.slow
def test_down_sampled_negatives_that_are_weighted_back_give_true_probabilities(sampled):
    model, (rows, chance) = fitserve.load("m", sampled), frauds(5000, 1)
    found = model.predict(rows[["x", "shop"]])
    said = found["probability"].where(found["prediction"], 1 - found["probability"])
    assert said.mean() == pytest.approx(chance.mean(), rel=0.1)
    assert np.abs(said - chance).mean() < 0.01
    assert model.description["baseline"]["accuracy"] == pytest.approx(1 - chance.mean(), abs=0.01)


@pytest.mark.slow
def test_neither_the_whole_population_nor_its_weighted_sample_has_drifted(sampled):
    frauds(5000, 1)[0].to_csv(sampled / "all.csv", index=False)
    for file in ("all.csv", "some.csv"):
        found = evaluated(sampled, sampled / file)
        assert not any(each["drifted"] for each in (*found["drift"], found["prediction_drift"]))
    pd.read_csv(sampled / "some.csv").drop(columns="w").to_csv(sampled / "bare.csv", index=False)
    assert evaluated(sampled, sampled / "bare.csv")["prediction_drift"]["drifted"]


@pytest.mark.slow
def test_in_evaluate(sampled):
    rows, weights = frauds(600, 2)[0], WEIGHTS - 1
    rows.assign(w=weights).to_csv(sampled / "one.csv", index=False)
    rows.loc[rows.index.repeat(weights)].to_csv(sampled / "other.csv", index=False)
    one, other = (evaluated(sampled, sampled / name) for name in ("one.csv", "other.csv"))
    assert (one["weight"], other["weight"]) == ("w", None)
    assert one["versions"][0]["metrics"] == pytest.approx(other["versions"][0]["metrics"])


def test_a_row_of_no_weight_is_left_out_and_a_negative_or_missing_one_is_refused():
    columns = frauds(300, 0)[0].rename(columns={"fraud": "y"}).to_dict("list")
    found = prepared(columns | {"w": [0, *[1] * 299]}, weight="w", independent=True)
    assert len(found.data) == 299
    assert "Left out 1 of 300 rows, which had a weight of 0 in 'w'." in notes_of(found)
    for weight, said in ((-2, "is -2 at"), (None, "is missing at")):
        with pytest.raises(CannotTrain, match=f"The --weight 'w' {said}"):
            prepared(columns | {"w": [1, weight, *[1] * 298]}, weight="w")
