"""What is recorded, outcomes and `history`, on each kind of database."""

import csv
import io
import json
import time

import pytest

from fitserve import Client
from fitserve.errors import BadTable, UsageError
from tests.monitoring.loans import ask, command, loans, records, serving, state, tell, train

NEW = loans(300, 1, first=5000)
ROW = {"applicant_id": "A-1", "age": 99, "amount": 900.5, "income": None, "purpose": "car"}


def test_a_prediction_is_kept_with_all_that_is_known_of_it(http, history):
    result = http.post("/predict", json=ROW | {"status": "good"}).json()
    http.worker.monitor.close()
    [row] = history()
    assert row.pop("time").startswith(time.strftime("%Y-", time.gmtime()))
    assert row == {name: str(value or "") for name, value in ROW.items()} | {
        "id": result["id"],
        "version": "1",
        "digest": http.get("/models/loans").json()["digest"],
        "prediction": result["prediction"],
        "probability": str(result["probability"]),
        "warnings": " ".join(result["warnings"]),
        "status": "",
    }


def test_a_digest_is_stored_once_and_given_for_each_row(http, history, record):
    ask(http, NEW[:3])
    http.post("/predict", json=ROW, headers={"X-Fitserve-Playground": "1"})
    http.worker.monitor.close()
    assert [row["digest"] for row in history()] == [http.get("/models/loans").json()["digest"]] * 4
    with http.worker.monitor.recorder.writer.database.reading() as connection:
        answers = connection.exec_driver_sql("SELECT answer FROM fitserve_predictions").scalars()
        assert sum("sha256" in answer for answer in answers) == 1  # The what-if's.


def test_every_protocol_is_recorded_with_its_key(http, history):
    two = records(NEW[:2].assign(income=1000.5))
    kinds = {str: "BYTES", int: "INT64", float: "FP64"}
    tensors = [
        {"name": name, "shape": [2], "datatype": kinds[type(x)], "data": [r[name] for r in two]}
        for name, x in two[0].items()
    ]
    bare = [[*row.values()][1:] for row in two]
    for path, body in [
        ("/models/loans/explain", two),
        ("/v2/models/loans/infer", {"inputs": tensors}),
        ("/v1/models/loans:predict", {"instances": two}),
        ("/invocations", {"dataframe_records": two}),
        ("/v1/models/loans:predict", {"instances": bare}),
    ]:
        assert http.post(path, json=body).status_code == 200
    http.worker.monitor.close()
    rows = history()
    assert [row["applicant_id"] for row in rows] == [*NEW.applicant_id[:2]] * 4 + ["", ""]
    assert [float(row["amount"]) for row in rows] == [*NEW.amount[:2]] * 5


def test_an_odd_key_stops_no_row_and_finds_its_own(http, history):
    keys = ["nul\0", "k" * 3000, 10**40, 42.0, "tab\tline\n", "';--", "ß"]
    rows = [ROW | {"applicant_id": key} for key in [*keys, {"a": [1]}, None, ""]]
    assert http.post("/predict", json=rows).status_code == 200
    assert tell(http, [*keys, "42"], ["bad"] * 8) == {"matched": 8, "unmatched": 0}
    assert [row["status"] for row in history()] == ["bad"] * 7 + [""] * 3


def test_outcomes_come_late_twice_or_corrected_by_id_or_key(http, history):
    ids = [result["id"] for result in ask(http, NEW[:3])]
    names = [ids[0], NEW.applicant_id[1], "nobody"]
    for _ in range(2):
        assert tell(http, names, ["bad", " GOOD", "bad"]) == {"matched": 2, "unmatched": 1}
        assert [row["status"] for row in history()] == ["bad", "good", ""]
        assert state(http)["versions"][0]["outcomes"] == 2
    tell(http, [NEW.applicant_id[0], ids[1], ids[1]], ["good", "good", "bad"])
    assert [row["status"] for row in history()] == ["good", "bad", ""]
    assert tell(http, ids[:1], [5], "price") == {"matched": 0, "unmatched": 1}


def test_a_key_has_one_outcome_which_stays_on_its_row(http, history):
    for _ in range(2):
        ask(http, NEW[:1])
        ask(http, NEW[:1])
        tell(http, NEW.applicant_id[:1], ["bad"])
    assert [row["status"] for row in history()] == ["", "bad", "", ""]


def test_a_later_case_of_a_key_overwrites_no_outcome(http, history):
    keys = NEW.applicant_id[:2]
    ask(http, NEW[:2])
    tell(http, keys, ["bad", "bad"])
    ask(http, NEW[:1])
    answer = tell(http, keys, ["good", "good"])
    assert (answer["matched"], answer["unmatched"]) == (1, 1)
    assert answer["warnings"][0].startswith("The outcome of 1 key is ambiguous")
    assert [row["status"] for row in history()] == ["bad", "good", ""]
    ask(http, NEW[:1], "/models/loans/versions/2/predict")
    for _ in range(2):
        assert tell(http, keys[:1], ["good"])["matched"] == 1
        assert [row["status"] for row in history()] == ["bad", "good", "", "good"]


@pytest.mark.parametrize(
    ("name", "entry", "place"),
    [
        ("loans", {"id": "A-1", "actual": "maybe"}, [1, "actual"]),
        ("loans", {"id": "A-1", "actual": 1}, [1, "actual"]),
        ("loans", {"id": "A-1"}, [1, "actual"]),
        ("loans", {"id": ["A-1"], "actual": "bad"}, [1, "id"]),
        ("loans", "A-1", [1]),
        ("price", {"id": "A-1", "actual": "bad"}, [1, "actual"]),
        ("price", {"id": "A-1", "actual": True}, [1, "actual"]),
        ("price", {"id": "A-1", "actual": 1e300}, [1, "actual"]),
    ],
)
def test_one_bad_outcome_refuses_them_all(trained, tmp_path, name, entry, place):
    with serving(trained, record=str(tmp_path / "record.db")) as http:
        http.post(f"/models/{name}/predict", json=ROW)
        good = {"id": "A-1", "actual": "bad" if name == "loans" else 3}
        answer = http.post(f"/models/{name}/outcomes", json=[good, entry])
        assert answer.status_code == 422
        assert [problem["loc"] for problem in answer.json()["detail"]] == [["body", *place]]
        assert state(http, name)["versions"][0]["outcomes"] == 0


def test_outcomes_without_a_record_say_what_to_do(trained):
    with serving(trained) as http:
        answer = http.post("/models/loans/outcomes", json=[{"id": "A-1", "actual": "bad"}])
    assert (answer.status_code, "--record" in answer.text) == (400, True)


def test_a_file_of_outcomes_is_taken_whole_or_not_at_all(http, history, trained, record, tmp_path):
    ids = [result["id"] for result in ask(http, NEW[:3])]
    http.worker.monitor.close()

    def add(text):
        (file := tmp_path / "outcomes.csv").write_text(text)
        return command("outcomes", "loans", file, "--record", record, "--models", trained)

    with pytest.raises(BadTable, match="line 3: 'so-so' is not one of the model's classes"):
        add(f"id,status\n{ids[0]},bad\n{ids[1]},so-so\n")
    with pytest.raises(UsageError, match="no column 'id' or 'applicant_id'"):
        add("who,status\nA-005000,bad\n")
    with pytest.raises(UsageError, match="no column 'status'"):
        add("id,fate\nA-005000,bad\n")
    assert [row["status"] for row in history()] == ["", "", ""]
    assert add(f"id,status\n{ids[0]},bad\n{ids[1]},\n") == "1 outcome matched, 0 unmatched.\n"
    said = add("id;Applicant_ID;Status\n1;A-005002;Good\n2;A-9;bad\n")
    assert said == "1 outcome matched, 1 unmatched.\n"
    assert [row["status"] for row in history()] == ["bad", "", "good"]


def test_history_is_cut_by_key_id_and_date(http, history):
    ids = [result["id"] for result in ask(http, loans(2100)) + ask(http, loans(1))]
    http.worker.monitor.close()
    assert [row["id"] for row in history("--since", "2020-01-01")] == ids
    assert [row["id"] for row in history("--id", "A-000000")] == [ids[0], ids[-1]]
    assert [row["id"] for row in history("--id", ids[7])] == [ids[7]]
    assert history("--since", "2999-01-01T09:30+02:00") == history(name="price") == []
    with pytest.raises(UsageError, match="--since"):
        history("--since", "last Tuesday")


@pytest.mark.parametrize("suffix", ["csv", pytest.param("parquet", marks=pytest.mark.slow)])
def test_retrain_reads_the_history(models, tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("fitserve.publishing.saving.render_report", lambda *_: "")
    record, out = str(tmp_path / "record.db"), tmp_path / f"history.{suffix}"
    with serving(models, record=record) as http:
        ask(http, NEW)
        tell(http, NEW.applicant_id[:250], NEW.status[:250])
    command("history", "loans", "--record", record, "--models", models, "-o", out)
    new = json.loads(command("retrain", "loans", out, "--json", "--no-promote", "--models", models))
    assert (new["rows"], new["key"]) == (250, "applicant_id")
    assert [each["name"] for each in new["features"]] == ["age", "amount", "income", "purpose"]


def test_the_client_sends_a_frames_group_and_time_to_the_record(tmp_path):
    table = loans(400).assign(shop=[f"S{n % 20}" for n in range(400)], day=range(400))
    keys = {"independent": False, "group": "shop", "time": "day", "drop": ["day"]}
    train(table, models := tmp_path / "models", **keys)
    with serving(models, record=str(record := tmp_path / "record.db")) as http:
        Client("http://x", transport=http._transport).predict("loans", table[7:8])
    text = command("history", "loans", "--record", record, "--models", models)
    [row] = csv.DictReader(io.StringIO(text))
    assert (row["shop"], row["day"]) == ("S7", "7")


def test_the_client_sends_a_frames_keys_to_the_record(models, tmp_path):
    table = loans(5, 1)
    with serving(models, record=str(tmp_path / "record.db")) as http:
        client = Client("http://x", transport=http._transport)
        assert len(client.predict("loans", table.drop(columns="applicant_id"))) == 5
        assert tell(http, table.applicant_id, table.status)["matched"] == 0
        client.predict("loans", table)
        assert tell(http, table.applicant_id, table.status)["matched"] == 5


@pytest.mark.parametrize("together", [False, True])
def test_two_outcomes_for_a_key_with_two_rows_are_said_to_be_ambiguous(http, history, together):
    for _ in range(2):
        http.post("/predict", json=ROW)
    if together:
        answer = tell(http, ["A-1", "A-1"], ["bad", "good"])
    else:
        assert tell(http, ["A-1"], ["bad"]) == {"matched": 1, "unmatched": 0}
        answer = tell(http, ["A-1"], ["good"])
    assert (answer["matched"], "is ambiguous" in answer["warnings"][0]) == (0, True)
    assert [row["status"] for row in history()] == ["", "" if together else "bad"]


def test_so_is_one_outcome_for_rows_that_differ(http, history):
    http.post("/predict", json=[ROW, ROW | {"age": 30}])
    assert "is ambiguous" in tell(http, ["A-1"], ["bad"])["warnings"][0]
    assert [row["status"] for row in history()] == ["", "bad"]


def test_a_what_if_is_kept_but_takes_no_outcome(http, history, record):
    http.post("/predict", json=ROW)
    marked = {"X-Fitserve-Playground": "1"}
    what_if = http.post("/predict", json=ROW | {"age": 30}, headers=marked).json()["id"]
    for actual in ("good", "bad"):
        assert tell(http, ["A-1", what_if], [actual] * 2) == {"matched": 1, "unmatched": 1}
    assert [row["status"] for row in history()] == ["bad", ""]
    assert command("forget", "loans", "--id", "A-1", "--record", record) == "Deleted 2 rows.\n"


def test_the_route_leaves_out_the_sentinel_values_that_a_file_does(tmp_path):
    table = loans(300).drop(columns="status")
    table["price"] = (table.amount / 10).mask(table.index % 20 == 0, -9999)
    train(
        table, models := tmp_path / "models", name="price", target="price", model={"kind": "linear"}
    )
    keys, actuals = table.applicant_id[:5], [-9999, -9999.0, "-9999", "NA", 250]
    (file := tmp_path / "outcomes.csv").write_text(
        "id,price\n" + "".join(f"{k},{a}\n" for k, a in zip(keys, actuals, strict=True))
    )
    with serving(models, record=str(record := tmp_path / "record.db")) as http:
        ask(http, table[:5], "/predict")
        left_out = ["Left out 4 rows with no outcome."]
        answer = tell(http, keys, actuals, "price")
        assert answer == {"matched": 1, "unmatched": 0, "warnings": left_out}
        said = command("outcomes", "price", file, "--record", record, "--models", models)
        assert said == "1 outcome matched, 0 unmatched.\n"
        assert state(http, "price")["versions"][0]["outcomes"] == 1


@pytest.mark.parametrize("was_there", [False, True])
def test_a_history_is_its_owners_alone(http, history, tmp_path, was_there):
    ask(http, NEW[:1])
    http.worker.monitor.close()
    if was_there:
        (tmp_path / "history.csv").touch(0o644)
    history("-o", out := tmp_path / "history.csv")
    assert ("A-005000" in out.read_text(), out.stat().st_mode & 0o777) == (True, 0o600)
