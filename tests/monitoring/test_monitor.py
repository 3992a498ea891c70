"""The monitor route and command, metrics, and drift in `evaluate`."""

import json
import re
import shutil
import sys
import time
from subprocess import run

import numpy as np
import pytest

from tests.monitoring.loans import (
    ask,
    command,
    drifted,
    loans,
    records,
    serving,
    state,
    tell,
    train,
)
from tests.processes import ROOT, Server, eventually

NEW = loans(1000, 1, first=5000)
YOUNG = NEW.assign(age=19, amount=250)


def test_drift_needs_no_set_up_and_rows_count_alone_or_in_batches(trained):
    with serving(trained) as http:
        assert state(http)["verdict"].startswith("Too few rows")
        assert "id" not in ask(http, NEW[:500])[0]
        assert state(http)["verdict"] == (
            "No column has changed since training; accuracy is unknown without --record."
        )
        ask(http, YOUNG[:700])
        for row in records(YOUNG[700:]):
            http.post("/predict", json=row)
        assert http.post("/predict", json={"age": "old"}).status_code == 422
        found, metrics = state(http), http.get("/metrics").text
    assert found["verdict"].startswith("“amount” and “age” have changed since training;")
    assert "Check that callers still send them" in found["verdict"]
    assert drifted(found) == ["amount", "age"]
    assert found["prediction_drift"]["drifted"]
    assert found["rows"] == sum(period["rows"] for period in found["traffic"]) == 1500
    [version] = found["versions"]
    assert (version["role"], version["rows"], version["metrics"]) == ("live", 1500, {})
    assert 'fitserve_drifted{feature="age",model="loans",version="1"} 1.0' in metrics
    assert 'fitserve_drifted{feature="income",model="loans",version="1"} 0.0' in metrics


def test_the_playgrounds_made_up_rows_are_recorded_but_are_no_traffic(trained, tmp_path):
    with serving(trained, record=str(tmp_path / "record.db")) as http:
        marked = {"X-Fitserve-Playground": "1"}
        result = http.post("/predict", json=records(NEW)[0], headers=marked).json()
        assert result["id"]
        assert state(http)["rows"] == 0


def test_readings_before_and_after_a_request_do_not_show_its_bins(trained):
    def reading():
        lines = http.get("/metrics").text.splitlines()
        return state(http)["drift"], [line for line in lines if line.startswith("fitserve_drift")]

    with serving(trained) as http:
        ask(http, NEW[:100])
        readings = [reading()]
        for row in records(YOUNG[:5]):
            http.post("/predict", json=row)
            readings.append(reading())
        assert state(http)["window"] == {"hours": 24, "rows": 105, "binned": 105}
    assert [each == readings[0] for each in readings] == [True] * 5 + [False]


def test_rows_leave_the_window(trained):
    with serving(trained, drift_window=0.5 / 3600) as http:
        ask(http, YOUNG)
        eventually(lambda: state(http)["rows"] == 0)
        assert drifted(state(http)) == []


def test_an_older_model_says_that_it_has_no_profile(tmp_path):
    models = shutil.copytree(ROOT / "tests/store/format-1", tmp_path / "models")
    with serving(models) as http:
        http.post("/models/price/predict", json=http.get("/models/price").json()["example"])
        found = state(http, "price")
    assert (found["rows"], found["profile"], found["drift"]) == (1, False, [])
    assert "no profile" in found["verdict"]


def test_evaluate_gives_a_files_drift_with_or_without_its_target(trained, tmp_path):
    YOUNG.drop(columns="status").to_csv(file := tmp_path / "new.csv", index=False)
    found = json.loads(command("evaluate", "loans", file, "--json", "--models", trained))
    assert (drifted(found), found["versions"][0]["metrics"]) == (["amount", "age"], {})
    YOUNG.to_csv(file, index=False)
    printed = command("evaluate", "loans", file, "--models", trained)
    assert "“amount” and “age” have changed" in printed
    assert "  age: In 100% of rows" in printed


def test_a_change_in_a_column_of_little_influence_calls_for_no_retraining(trained):
    with serving(trained) as http:
        ask(http, NEW.assign(purpose="boat"))
        found = state(http)
    assert found["verdict"].startswith("“purpose” has changed since training;")
    assert found["verdict"].endswith("so retraining can wait.")


def test_of_many_changed_columns_the_most_important_are_named(trained):
    with serving(trained) as http:
        ask(http, YOUNG.assign(purpose="boat", income=2000))
        assert re.match(
            "“amount”, “age”, “.*” and 1 less important column have", state(http)["verdict"]
        )


def test_real_scores_stand_beside_the_promise_until_they_fall(trained, record):
    with serving(trained, record=record) as http:
        results = ask(http, NEW)
        assert state(http)["verdict"].endswith("accuracy is unknown until outcomes arrive.")
        ids = [result["id"] for result in results]
        tell(http, ids, NEW.status)
        found = state(http)
        assert found["verdict"] == "No column has changed since training; accuracy is holding."
        [version] = found["versions"]
        right = (NEW.status == [result["prediction"] for result in results]).mean()
        assert version["metrics"]["accuracy"] == pytest.approx(right)
        low, high = version["intervals"]["accuracy"]
        assert low < right < high < low + 0.06
        assert version["promised"] == http.get("/models/loans").json()["metrics"]
        assert sum(period["outcomes"] for period in version["periods"]) == 1000
        tell(http, ids[-150:], NEW.status[-150:].map({"good": "bad", "bad": "good"}))
        found = state(http)
    assert found["finding"].endswith("accuracy has fallen.")
    assert found["verdict"].endswith("If so, retrain on recent rows.")
    options = ("--record", record, "--models", trained)
    assert json.loads(command("monitor", "loans", "--json", *options)) == found
    assert command("monitor", "loans", *options).startswith(found["verdict"])


def test_a_model_is_judged_by_what_it_was_tuned_for(tmp_path):
    train(loans(2000), models := tmp_path / "models", threshold={"min_recall": 0.97})
    train(loans(2000), models, promote=False)
    command("promote", "loans", 2, "--shadow", "--models", models)
    with serving(models, record=str(tmp_path / "record.db")) as http:
        results = ask(http, NEW)
        # Half of those that it lets pass turn out bad.
        missed = [each["prediction"] == "good" and row % 2 for row, each in enumerate(results)]
        tell(http, [each["id"] for each in results], np.where(missed, "bad", NEW.status))
        eventually(lambda: state(http)["trial"]["outcomes"] == len(NEW))
        found = state(http)
    assert found["finding"].endswith("recall has fallen.")
    assert (
        "recall is significantly worse; but precision is significantly better"
        in found["trial"]["verdict"]
    )


def test_a_callers_threshold_does_not_count_against_the_model(trained, tmp_path):
    with serving(trained, record=str(tmp_path / "record.db")) as http:
        results = ask(http, NEW[:900], path := "/models/loans/predict?threshold=0.001")
        results += [http.post(path, json=row).json() for row in records(NEW[900:])]
        tell(http, [result["id"] for result in results], NEW.status)
        [version] = state(http)["versions"]
        given, own = ([each["prediction"] for each in some] for some in (results, ask(http, NEW)))
    assert (NEW.status == given).mean() < 0.6
    assert version["metrics"]["accuracy"] == pytest.approx((NEW.status == own).mean())


@pytest.mark.parametrize("settled", [0, 100])
def test_outcomes_of_one_class_that_come_alone_or_sooner_give_no_verdict(tmp_path, settled):
    train(loans(2000), models := tmp_path / "models", threshold={"value": 0.1, "positive": "good"})
    train(loans(2000), models, promote=False)
    command("promote", "loans", 2, "--shadow", "--models", models)
    with serving(models, record=str(tmp_path / "record.db")) as http:
        ask(http, NEW)
        known = NEW[(NEW.status == "bad") | (NEW.index < settled)]
        tell(http, known.applicant_id, known.status)
        eventually(lambda: state(http)["trial"]["outcomes"] == len(known))
        found = state(http)
        assert found["verdict"].endswith("unknown, since the latest outcomes are all of one class.")
        assert not found["trial"]["differences"]
        tell(http, NEW.applicant_id, NEW.status)
        assert state(http)["verdict"].endswith("accuracy is holding.")


def test_the_verdict_opens_with_refusals_if_they_are_many(trained, record, tmp_path):
    with serving(trained, record=record) as http:
        ask(http, NEW[:300])
        for row in records(NEW[:10]):
            http.post("/predict", json=row | {"amount": None})
        assert not state(http)["troubled"]
        http.post("/predict", json=records(NEW[:85].assign(amount=None)))
        http.post("/predict", json=[records(NEW)[0] | {"a secret": 1}] * 5)
        found = state(http)
    assert found["verdict"].startswith("25% of rows were refused, above all for “amount”. No")
    assert (found["troubled"], found["refused"]) == (True, {"amount": 95, "": 5})
    NEW.assign(amount=NEW.amount[:600]).to_csv(file := tmp_path / "new.csv", index=False)
    assert "40% of rows were refused. No" in command("evaluate", "loans", file, "--models", trained)


def test_scores_are_given_for_each_period(trained, tmp_path, monkeypatch):
    now, wrong = time.time_ns(), NEW.status.map({"good": "bad", "bad": "good"})
    with serving(trained, record=str(tmp_path / "record.db")) as http:
        for days, actuals in [(9, NEW.status), (2, wrong)]:
            with monkeypatch.context() as past:
                past.setattr(time, "time_ns", lambda days=days: now - days * 86_400 * 10**9)
                ids = [result["id"] for result in ask(http, NEW)]
            tell(http, ids, actuals)
        before, after = state(http)["versions"][0]["periods"]
    assert (before["seconds"], before["outcomes"]) == (86_400, 1000)
    assert before["metrics"]["accuracy"] == pytest.approx(1 - after["metrics"]["accuracy"])
    assert after["intervals"]["accuracy"][1] < 0.25


def test_a_version_trained_anew_under_its_number_starts_afresh(models, record):
    with serving(models, record=record) as http:
        tell(http, [result["id"] for result in ask(http, NEW[:50])], NEW.status[:50])
    shutil.rmtree(models / "loans/1")
    (models / "loans/3").rename(models / "loans/1")
    with serving(models, record=record) as http:
        [version] = state(http)["versions"]
    assert (version["rows"], version["outcomes"]) == (0, 0)


def test_the_monitor_gives_out_no_row_and_needs_the_key(trained, tmp_path):
    row = {"applicant_id": "A-secret", "age": 63, "amount": 7777.77, "purpose": "boat"}
    with serving(trained, record=str(tmp_path / "record.db"), api_keys="k") as http:
        assert http.get("/models/price/monitor").status_code == 401
        assert http.post("/models/price/outcomes", json=[]).status_code == 401
        http.headers["X-API-Key"] = "k"
        result = http.post("/models/price/predict", json=row).json()
        tell(http, ["A-secret"], [4321.5], "price")
        found = state(http, "price")
        text = json.dumps(found) + http.get("/metrics").text
    assert not any(secret in text for secret in ("secret", "7777.77", result["id"]))
    assert (found["versions"][0]["outcomes"], found["versions"][0]["metrics"]) == (1, {})


@pytest.mark.slow
def test_counts_add_up_across_workers(trained):
    with Server("--models", trained, "--workers", 2) as server:
        fresh, sent = {"Connection": "close"}, 0

        def is_shared():
            nonlocal sent
            server.http.post("/predict", json=records(YOUNG[sent % 1000 :][:10]), headers=fresh)
            sent += 10
            return server.log.count("Serving loans") == 2 and sent >= 600

        def rows():
            return server.http.get("/models/loans/monitor", headers=fresh).json()["rows"]

        eventually(is_shared)
        eventually(lambda: {rows() for _ in range(20)} == {sent})
        assert drifted(state(server.http)) == ["amount", "age"]
        assert f'drift_rows{{model="loans",version="1"}} {sent}' in server.http.get("/metrics").text


@pytest.mark.slow
def test_a_server_with_no_record_loads_no_sql_library(trained):
    script = "import sys, fitserve; fitserve.create_app(sys.argv[1]); print(*sys.modules)"
    loaded = run([sys.executable, "-c", script, trained], capture_output=True, text=True).stdout
    assert "fitserve.serving.monitor" in loaded
    assert not {"sqlalchemy", "alembic", "psycopg", "scipy"} & {*loaded.split()}
