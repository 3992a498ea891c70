import json

import numpy as np
import pytest

import fitserve
from fitserve.training.recipe.sections import Threshold
from fitserve.training.validation.thresholds import Ranking, threshold_for
from tests.monitoring.loans import command, loans
from tests.publishing.runs import Home, customers


def cost(bad, refused):
    return np.where(bad, 5 * ~refused, refused).mean()


def test_the_threshold_costs_about_the_least_that_any_does_on_new_rows(models):
    new, model = loans(4000, seed=1), fitserve.load("loans", models)
    found, bad = model.predict_proba(new), new.status == "bad"
    least = min(cost(bad, found.probability_bad >= level) for level in np.arange(0, 1, 0.01))
    own = cost(bad, found.prediction == "bad")
    assert own < 1.05 * least < 0.8 * cost(bad, found.probability_bad >= 0.5)
    assert model.description["metrics"]["cost"] == pytest.approx(own, rel=0.15)


@pytest.mark.parametrize(("power", "best"), [(1, 1 / 6), (0.3, (1 / 6) ** 0.3), (3, (1 / 6) ** 3)])
def test_the_least_cost_is_found_also_where_probabilities_are_distorted(power, best):
    chances, draws = np.random.default_rng(0).random((2, 5000))
    found = threshold_for(
        Threshold(miss_cost=5), Ranking(draws < chances, chances**power, np.ones(len(draws)))
    )
    assert found ** (1 / power) == pytest.approx(best ** (1 / power), abs=0.04)


def test_evaluate_gives_the_cost_beside_the_cheaper_constant_answer(models, tmp_path):
    (new := loans(300, seed=2)).to_csv(file := tmp_path / "new.csv", index=False)
    found = json.loads(command("evaluate", "loans", file, "--json", "--models", models))
    bad, [version] = new.status == "bad", found["versions"]
    own = cost(bad, fitserve.load("loans", models).predict(new).prediction == "bad")
    assert version["metrics"]["cost"] == pytest.approx(own)
    assert version["intervals"]["cost"][0] < own < version["intervals"]["cost"][1]
    assert found["baseline"]["cost"] == pytest.approx(1 - bad.mean())
    assert "Cost per row" in command("evaluate", "loans", file, "--models", models)


def test_the_summary_and_the_gate_go_by_the_cost(tmp_path, monkeypatch):
    monkeypatch.setattr("fitserve.publishing.saving.render_report", lambda *_: "")
    home = Home(tmp_path)
    first = home.train(customers(600, 0, (4, 2)), "--miss-cost", 5)
    assert "a miss costs 5" in first.stdout
    assert "Cost per row" in first.stdout
    assert "its cost is" in home.retrain(customers(600, 1, (4, 2))).stderr
    assert home.live == 2
    forgotten = home.train(customers(600, 2, (4, 2)))
    assert "--miss-cost 5" in forgotten.stderr
    crushed = '[model]\nkind = "linear"\npenalty = "l1"\nC = 0.001\n'
    worse = home.train(customers(600, 3, (4, 2)), "--miss-cost", 5, keys=crushed)
    assert "its cost is" in worse.stderr
    assert "significantly worse" in worse.stderr
    assert home.live == 2
