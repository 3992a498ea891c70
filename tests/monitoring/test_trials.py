"""Shadows and canaries."""

import sys
import time

import pytest

from fitserve.errors import FitserveError, UsageError
from tests.folders import truncate
from tests.monitoring.loans import ask, command, loans, records, serving, state, tell, train
from tests.processes import Server, eventually

NEW = loans(400, 1, first=5000)


def promote(models, *arguments, name="loans"):
    return command("promote", name, *arguments, "--models", models)


def compared(http, rows, name="loans"):
    eventually(lambda: (t := state(http, name)["trial"])["compared"] + t["refused"] == rows)
    return state(http, name)


def version_for(http, rows):
    return http.post("/models/loans/predict", json=rows).json()["version"]


def test_a_shadow_answers_nobody_and_is_compared_on_the_same_rows(models, record):
    with serving(models) as http:
        theirs = [each["prediction"] for each in ask(http, NEW, "/models/loans/versions/2/predict")]
    assert "is a shadow, beside version 1" in promote(models, 2, "--shadow")
    with serving(models, record=record) as http:
        assert http.get("/models/loans").json()["trial"] == {"version": 2, "share": None}
        results = ask(http, NEW[:390])
        results += [http.post("/predict", json=row).json() for row in records(NEW[390:])]
        assert results[-1]["version"] == 1
        compared(http, 400)
        tell(http, NEW.applicant_id, NEW.status)
        found = state(http)
    trial, (live, shadow) = found["trial"], found["versions"]
    alike = sum(each["prediction"] == other for each, other in zip(results, theirs, strict=True))
    assert (found["rows"], trial["agreement"]) == (400, alike / 400)
    assert (shadow["role"], shadow["rows"], shadow["outcomes"]) == ("shadow", 400, 400)
    assert shadow["metrics"]["accuracy"] == pytest.approx((NEW.status == theirs).mean())
    change = trial["differences"]["accuracy"]
    assert change["value"] == pytest.approx(
        shadow["metrics"]["accuracy"] - live["metrics"]["accuracy"]
    )
    assert trial["verdict"].endswith("On 400 outcomes, accuracy is significantly worse.")


def test_a_shadow_that_starts_late_is_compared_only_on_the_rows_since(models, tmp_path):
    record, before = str(tmp_path / "record.db"), loans(300, 2, first=9000)
    with serving(models, record=record) as http:
        ask(http, before)
        tell(http, before.applicant_id, ["bad", "good"] * 150)
    promote(models, 2, "--shadow")
    with serving(models, record=record) as http:
        right = (NEW.status == [each["prediction"] for each in ask(http, NEW)]).mean()
        compared(http, 400)
        tell(http, NEW.applicant_id, NEW.status)
        found = state(http)
    paired, change = found["trial"]["paired"], found["trial"]["differences"]["accuracy"]["value"]
    assert found["versions"][0]["metrics"]["accuracy"] < right - 0.05
    assert (paired["scored"], paired["live_metrics"]["accuracy"]) == (400, pytest.approx(right))
    assert paired["metrics"]["accuracy"] == pytest.approx(right + change)
    printed = command("monitor", "loans", "--record", record, "--models", models)
    assert f"{right:.3f}" in printed.partition("On the same 400 rows")[2]


def test_a_regressions_shadow_that_is_as_good_is_within_noise(models, tmp_path):
    table = NEW.drop(columns="status").assign(price=NEW.amount / 10 + loans(400, 8).age)[:40]
    promote(models, 2, "--shadow", name="price")
    with serving(models, record=str(tmp_path / "record.db")) as http:
        ask(http, table, "/models/price/predict")
        compared(http, 40, "price")
        tell(http, table.applicant_id, table.price, "price")
        trial = state(http, "price")["trial"]
    assert trial["agreement"] > 0.8
    assert 0 < trial["mean_difference"] < 10
    assert trial["verdict"].endswith("the error is not significantly different.")


def test_a_version_that_refuses_the_live_ones_requests_can_only_be_a_shadow(models):
    with pytest.raises(FitserveError, match=r"be a canary.*adds the fields 'years'.*evaluate"):
        promote(models, 3, "--share", 10)
    assert not (models / "loans/trial.json").exists()
    promote(models, 3, "--shadow")
    with serving(models) as http:
        ask(http, NEW)
        trial = compared(http, 400)["trial"]
    assert (trial["refused"], trial["agreement"]) == (400, None)


def test_a_version_with_another_target_cannot_be_tried(models):
    train(NEW.drop(columns="status"), models, False, target="amount", model={"kind": "linear"})
    with pytest.raises(FitserveError, match=r"cannot be compared.*is a regression"):
        promote(models, 4, "--shadow")


@pytest.mark.parametrize(
    "arguments",
    [(1, "--shadow"), (2, "--share", 0), (2, "--share", "nan"), (2, "--shadow", "--share", 5)],
)
def test_a_senseless_trial_is_refused(trained, arguments):
    with pytest.raises(UsageError):
        promote(trained, *arguments)


def test_a_shadow_is_shed_while_the_server_is_busy(models, monkeypatch):
    promote(models, 2, "--shadow")
    monkeypatch.setattr("fitserve.serving.shadows._ROOM", 30_000)
    with monkeypatch.context() as busy:
        busy.setattr(time, "process_time", time.monotonic_ns)  # However threads take turns.
        with serving(models) as http:
            assert len(ask(http, NEW)) == 400
            shed = eventually(lambda: state(http)["trial"]["shed"])
            assert (state(http)["trial"]["compared"], 300 < shed < 400) == (0, True)
            busy.undo()
            compared(http, 400 - shed)


def test_a_canary_keeps_its_keys_in_every_process_and_as_its_share_grows(models):
    def cohort():
        with serving(models) as http:
            return {
                row["applicant_id"] for row in records(NEW[:150]) if version_for(http, row) == 2
            }

    promote(models, 2, "--share", 20)
    first = cohort()
    assert 12 < len(first) < 50
    assert cohort() == first
    promote(models, 2, "--share", 60)
    assert first < cohort()
    inside = [row for row in records(NEW) if row["applicant_id"] in first]
    with serving(models) as http:
        assert (version_for(http, inside), version_for(http, records(NEW))) == (2, 1)
        assert http.post("/models/loans/versions/1/predict", json=inside).json()["version"] == 1
        keyless = inside[0] | {"applicant_id": None}
        assert 30 < sum(version_for(http, keyless) == 2 for _ in range(100)) < 88
        assert http.post("/predict", json=[3, None]).status_code == 422


@pytest.mark.parametrize("path", ["/models/loans/predict", "/v1/models/loans:predict"])
def test_a_request_keeps_its_draw_in_a_slower_queue(models, path):
    promote(models, 2, "--share", 50)
    slow_canary = (
        "from fitserve.cli.main import main; from fitserve.serving.model import Model\n"
        "def load(self, version, *rest, init=Model.__init__):\n"
        "    init(self, version, *rest)\n"
        "    self.work.batch = 10_000 * (version.number == 2)\n"
        "Model.__init__ = load; import random; random.seed(0); main()"
    )
    rows = records(NEW[:1].assign(applicant_id=None))
    with Server("--models", models, command=[sys.executable, "-c", slow_canary, "serve"]) as server:
        for _ in range(200):
            server.http.post(path, json={"instances": rows} if ":" in path else rows)
        lines = server.http.get("/metrics").text.splitlines()
    counted = [line for line in lines if line.startswith("fitserve_predictions_total")]
    assert 68 < sum(float(line.split()[-1]) for line in counted if 'version="2"' in line) < 132


def test_a_canary_is_compared_with_the_live_version_on_its_own_rows(models, record):
    promote(models, 2, "--share", 100)
    with serving(models, record=record) as http:
        ask(http, NEW)
        compared(http, 400)
        tell(http, NEW.applicant_id, NEW.status)
        found = state(http)
        assert [(each["role"], each["outcomes"]) for each in found["versions"]] == [
            ("live", 0),
            ("canary", 400),
        ]
        assert found["trial"]["verdict"].endswith("accuracy is significantly worse.")
        assert "canary, 100%" in command("models", "loans", "--models", models)
        promote(models, 1)
        eventually(lambda: version_for(http, records(NEW[:1])) == 1)
        found = state(http)
    assert (found["trial"], len(found["versions"])) == (None, 1)
    assert [(each["version"], each["outcomes"]) for each in found["earlier"]] == [(2, 400)]


@pytest.mark.parametrize("file", ["trial.json", "2/plan.json"])
def test_a_damaged_trial_leaves_the_live_version_to_answer(models, caplog, file):
    promote(models, 2, "--share", 100)
    (truncate if "plan" in file else lambda path: path.write_text("{"))(models / "loans" / file)
    with serving(models) as http:
        http.worker.catalog.refresh()
        assert version_for(http, records(NEW[:1])) == 1
    assert caplog.text.count("Could not load the version of loans on trial") == 1
