"""Every command takes a bucket where it takes a folder."""

import json

import joblib
import pytest
from sklearn.linear_model import LogisticRegression

import fitserve
from fitserve.store.folder import ModelFolder
from tests.monitoring.loans import PURPOSES, ask, command, loans, serving

pytestmark = pytest.mark.s3


@pytest.fixture(autouse=True)
def home(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FITSERVE_MODELS", bucket)
    for seed, name in enumerate(("first", "second", "test")):
        loans(300, seed, 1000 * seed).to_csv(f"{name}.csv", index=False)
    yield
    assert not [*tmp_path.glob("*:"), *tmp_path.glob("models")]


def run(line):
    return command(*line.split())


def test_a_trained_model_is_kept_used_and_watched(bucket, tmp_path):
    rates = "".join(f"{purpose},{rate}\n" for purpose, rate in PURPOSES.items())
    (tmp_path / "rates.csv").write_text(f"purpose,rate\n{rates}")
    options = "--id applicant_id --effort quick --lookup purpose=rates.csv --test test.csv"
    assert bucket in run(f"train first.csv --target status --name loans {options}")
    second = json.loads(run("retrain loans second.csv --no-promote --json"))
    assert (second["version"], second["test"]["live"]) == (2, 1)
    assert "loans version 2" in run("retrain loans second.csv --no-promote")
    assert len(run("predict loans test.csv").splitlines()) == 301
    assert json.loads(run("evaluate loans test.csv --version 1 --version 2 --json"))["rows"] == 300
    run("promote loans 2 --shadow")
    assert "shadow" in run("models loans")
    with serving(bucket, record="record.db") as http:
        ask(http, loans(300, 2, 2000))
    assert "300 outcomes matched" in run("outcomes loans test.csv --record record.db")
    assert "300" in run("monitor loans --record record.db")
    assert run("history loans --record record.db").count("sha256:") == 300
    assert "Deleted 1 row" in run("forget loans --id A-002000 --record record.db")
    run(f"copy loans --version 2 --to {bucket}-staging")
    for place, version, words in ((bucket, 2, "made on"), (f"{bucket}-staging", 1, "as version 2")):
        page = fitserve.load("loans", place, version)._repr_html_()
        assert f"Version {version}, made" in page
        assert words in page


@pytest.mark.parametrize("way", ["", "--uncompiled"])
def test_an_imported_model_is_kept_and_used(bucket, way, monkeypatch):
    monkeypatch.setenv("FITSERVE_TRUST_PICKLES", "true")
    table = loans(300)[["age", "amount", "status"]]
    table.to_csv("rows.csv", index=False)
    joblib.dump(LogisticRegression().fit(table.iloc[:, :2], table.status), "model.joblib")
    importing = f"import model.joblib --data rows.csv --target status --name loans {way}"
    for _ in range(2):
        saved = json.loads(run(f"{importing} --json"))
        assert (saved["version"], saved["live"]) == (1, True)
    assert len(run("predict loans rows.csv").splitlines()) == 301
    assert json.loads(run("evaluate loans rows.csv --json"))["rows"] == 300
    assert "live" in run("models")
    run("copy loans --to copies")
    assert ModelFolder("copies").files("loans", 1) == ModelFolder(bucket).files("loans", 1)
    with serving(bucket) as http:
        assert len(ask(http, table)) == 300
