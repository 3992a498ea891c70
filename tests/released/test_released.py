"""Model folders, recipes and a prediction log that release ff60009 wrote, from made-up tables.

They are never written again. `answers.json` and the two histories are what that release gave.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import fitserve
from tests.processes import Server
from tests.processes import fitserve as run

HERE = Path(__file__).parent
MODELS = HERE / "models"
ANSWERS = json.loads((HERE / "answers.json").read_bytes())


def near(expected):
    if isinstance(expected, dict):
        return {key: near(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [near(value) for value in expected]
    return pytest.approx(expected, rel=1e-9, abs=1e-9) if type(expected) is float else expected


@pytest.fixture
def record(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "record.db")) as connection:
        connection.executescript((HERE / "record.sql").read_text(encoding="utf-8"))
    return path


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_gives_the_answers_of_its_release(name):
    model, rows = fitserve.load(name, MODELS), ANSWERS[name]["rows"]
    for call in ANSWERS[name]["calls"]:
        assert getattr(model, call["operation"])(rows, **call["options"]) == near(call["results"])


@pytest.mark.parametrize("name", ["loans", "rides"])
def test_the_prediction_log_keeps_every_row_and_outcome(name, record, tmp_path):
    run("history", name, "--record", record, "--models", MODELS, "-o", tmp_path / "now.csv")
    then = pd.read_csv(HERE / f"history-{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "now.csv")[then.columns], then)


@pytest.mark.slow
def test_a_comparison_has_the_keys_of_its_release():
    versions = "--version", 1, "--version", 2
    done = run(
        "evaluate", "loans", HERE / "tables/loans.csv", *versions, "--models", MODELS, "--json"
    )
    difference = json.loads(done.stdout)["versions"][1]["differences"]["accuracy"]
    assert difference.keys() >= {"value", "interval", "beyond_noise"}


@pytest.mark.slow
def test_the_folder_and_the_log_are_served_whole(record):
    with Server("--models", MODELS, "--record", record, "--record-days", 36_500) as server:
        assert [each["name"] for each in server.http.get("/models").json()["models"]] == sorted(
            ANSWERS
        )
        for name in ANSWERS:
            assert server.http.get(f"/models/{name}/report").status_code == 200
            assert server.http.get(f"/models/{name}/monitor").status_code == 200
        outcome = [{"id": "A-00035", "actual": "bad"}]
        assert server.http.post("/models/loans/outcomes", json=outcome).json()["matched"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ANSWERS)
def test_a_recipe_trains_again_as_it_did_and_asks_nothing(name, tmp_path):
    models = shutil.copytree(MODELS, tmp_path / "models")
    table = HERE / f"tables/{name}.csv"
    done = run("retrain", name, table, "--models", models, "--no-promote", "--json")
    assert done.returncode == 0, done.stderr
    now, then = json.loads(done.stdout), fitserve.load(name, MODELS).description
    assert now["validation"] == then["validation"]
    assert [each["name"] for each in now["features"]] == [each["name"] for each in then["features"]]
