"""SHAP values of a trained model, through each interface and under the server's limits."""

import io

import numpy as np
import pandas as pd
import pytest

import fitserve
from fitserve.errors import BadRequest, TooLarge
from fitserve.serving.admission import OverBudget
from fitserve.serving.request import Options, Records, Request
from fitserve.serving.worker import Worker
from fitserve.settings import read_settings
from tests.decisions.made_up import fruit, train
from tests.monitoring.loans import ask, command, records, serving
from tests.processes import ROOT

ROWS = fruit(30, seed=1)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    models = tmp_path_factory.mktemp("shap") / "models"
    train(fruit(300), models, "fruit", model={"kind": "boosting", "iterations": 10, "leaves": 8})
    return models


def values(contributions):
    return [{entry["feature"]: entry["contribution"] for entry in own} for own in contributions]


def test_http_python_and_files_give_the_same_values(models, tmp_path):
    with serving(models) as http:
        results = ask(http, ROWS, "/models/fruit/explain?method=shap")
    expected = values(result["contributions"] for result in results)
    for result, own in zip(results, expected, strict=True):
        assert result["baseline"] + sum(own.values()) == pytest.approx(result["score"])
    model = fitserve.load("fruit", models)
    assert values(model.explain(ROWS, method="shap").contributions) == expected
    assert values(model.explain(ROWS).contributions) != expected

    ROWS.to_csv(file := tmp_path / "rows.csv", index=False)
    arguments = "predict", "fruit", file, "--method", "shap", "--models", models
    scored = pd.read_csv(io.StringIO(command(*arguments)))
    np.testing.assert_allclose(scored.score, [result["score"] for result in results])
    np.testing.assert_allclose(scored.contribution_sugar, [own["sugar"] for own in expected])
    reasons = pd.read_csv(io.StringIO(command(*arguments, "--reasons", "1")))
    strongest = [max(own.values()) for own in expected]
    np.testing.assert_allclose(reasons.reason_1_contribution, strongest)


def test_they_are_priced_by_their_work_and_too_many_are_refused(models, monkeypatch):
    worker = Worker(read_settings(models=models))
    usual, shap = (
        Request(Records(records(ROWS, "kind")), "explain", Options(method=method))
        for method in (None, "shap")
    )
    work = worker.catalog.get("fruit").work
    budget = work.batch + len(ROWS) * work.row(usual)
    assert len(worker.service.predict(usual, budget)) == len(ROWS)
    with pytest.raises(OverBudget):
        worker.service.predict(shap, budget)
    monkeypatch.setattr("fitserve.serving.service._MOST_SHAP_MICROSECONDS", budget / 2)
    with pytest.raises(TooLarge, match="explains at most"):
        worker.service.predict(shap)


def test_trees_of_an_older_format_say_what_to_do():
    model = fitserve.load("lightgbm", ROOT / "tests/scoring/format-2")
    assert "method" not in model.description["options"]
    with pytest.raises(BadRequest, match="Train or import it again"):
        model.explain(model.description["example"], method="shap")
