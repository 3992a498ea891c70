"""Every interface gives the same labels."""

import csv
import io
import json

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from jsonschema import validate

import fitserve
from fitserve.keywords import ARROW_STREAM
from fitserve.serving.admission import OverBudget
from fitserve.serving.request import Options, Record, Request
from tests.grpc_calls import Caller, outputs
from tests.monitoring.loans import serving
from tests.processes import Server, free_port
from tests.publishing.runs import Home
from tests.sparks import spark_session
from tests.tagging.made_up import WORDS, tickets

TEXTS = ["please my card needs a new pin", "hello again thanks", "asking about this fee"]
ROWS, LABELS = [{"text": text, "plan": "pro"} for text in TEXTS], [["card", "pin"], [], ["fee"]]
JOINED = ["card,pin", "", "fee"]
TENSORS = [
    {"name": name, "datatype": "BYTES", "shape": [3], "data": [row[name] for row in ROWS]}
    for name in ROWS[0]
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("tags"))
    table = tickets(300).rename(columns={"tags": "y"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fitserve.publishing.saving.render_report", lambda *_: "")
        done = home.train(table, "--multilabel", "--independent", "--keep", "text", keys="")
    assert "Micro F1" in done.stdout
    assert "Threshold" in done.stdout
    return home


@pytest.fixture(scope="module")
def model(home):
    return fitserve.load("m", home.models)


@pytest.fixture(scope="module")
def http(home):
    with serving(home.models) as client:
        yield client


def test_a_row_gets_each_label_that_reaches_its_threshold_alone_or_in_a_batch(http, model):
    results = http.post("/predict", json=ROWS).json()["results"]
    assert [each["prediction"] for each in results] == LABELS
    assert results == model.predict(ROWS) == model.predict_proba(ROWS)
    levels = model.description["thresholds"]
    for row, result in zip(ROWS, results, strict=True):
        chances = result["probabilities"]
        assert result["prediction"] == [name for name in WORDS if chances[name] >= levels[name]]
        own = result | {"model": "m", "version": 1, "probabilities": pytest.approx(chances)}
        assert http.post("/predict", json=row).json() == own


def test_the_options_have_a_sense_or_are_refused(http, model):
    edge = model.predict(ROWS)[0]["probabilities"]["loan"]
    assert "loan" in model.predict(ROWS[0], threshold=edge)["prediction"]
    assert model.predict(ROWS[0], threshold=1)["prediction"] == []
    ranked = model.predict(ROWS[2], top=2)
    assert (ranked["prediction"], len(ranked["probabilities"])) == (["fee"], 2)
    for option, advice in [("min_probability", "give 'threshold'"), ("interval", "regression")]:
        answer = http.post(f"/predict?{option}=0.9", json=ROWS)
        assert (answer.status_code, advice in answer.text) == (400, True)
    assert model.predict([]) == model.explain([]) == []


def test_each_predicted_label_is_explained_by_its_own_words(model):
    first, second, _ = model.explain(ROWS, reasons=1)
    strongest = {
        e["label"]: e["contributions"][0]["words"][0]["word"] for e in first["explanations"]
    }
    assert strongest.keys() == {"card", "pin"}
    assert all(word in WORDS[label] for label, word in strongest.items())
    [likeliest] = second["explanations"]
    assert likeliest["label"] == max(WORDS, key=second["probabilities"].get)
    for result in model.explain(ROWS * 200, top=4)[498:502]:
        assert [each["label"] for each in result["explanations"]] == [*result["probabilities"]]
        for why in result["explanations"]:
            total = why["baseline"] + sum(each["contribution"] for each in why["contributions"])
            assert 1 / (1 + np.exp(-total)) == pytest.approx(result["probabilities"][why["label"]])


@pytest.mark.parametrize("operation", ["predict", "predict_proba", "explain"])
def test_answers_fit_the_openapi_document(http, operation):
    document, route = http.get("/openapi.json").json(), f"/models/m/{operation}"
    answer = document["paths"][route]["post"]["responses"]["200"]["content"]["application/json"]
    validate(http.post(route, json=ROWS).json(), document | answer["schema"])


def test_the_limits_count_what_each_label_adds_to_an_answer(home, monkeypatch):
    with serving(home.models, max_answer=30_000) as http:
        rows = ROWS * 100
        assert http.post("/predict", json=rows).status_code == 413
        assert http.post("/v1/models/m:predict", json={"instances": rows}).status_code == 200

        long = {"text": "my card and this fee " * 100, "plan": "pro"}
        one, four = (Request(Record(long), "explain", Options(top=top)) for top in (1, 4))
        assert len(http.worker.service.predict(one, 8_000)) == 1
        with pytest.raises(OverBudget):
            http.worker.service.predict(four, 8_000)

    monkeypatch.setattr("fitserve.serving.service._MOST_EXPLAINED_CHARACTERS", 0)
    with serving(home.models, max_body=5_000) as http:
        assert http.post("/explain?top=2", json=long).status_code == 200
        assert "give a smaller 'top'" in http.post("/explain", json=long).json()["detail"]


def test_other_protocols_give_lists_or_else_labels_joined_by_commas(http):
    def post(route, **content):
        answer = http.post(route, **content)
        assert answer.status_code == 200, answer.text
        return answer

    assert post("/v1/models/m:predict", json={"instances": ROWS}).json()["predictions"] == LABELS
    assert post("/invocations", json={"dataframe_records": ROWS}).json()["predictions"] == LABELS
    labels, chances = post("/v2/models/m/infer", json={"inputs": TENSORS}).json()["outputs"]
    assert (labels["data"], chances["shape"]) == (JOINED, [3, 4])
    body, headers = pd.DataFrame(ROWS).to_csv(index=False), {"Content-Type": "text/csv"}
    lines = post("/invocations", content=body, headers=headers | {"Accept": "text/csv"}).text
    assert [cell for [cell] in csv.reader(io.StringIO(lines))] == JOINED
    lines = post(
        "/invocations", content=body, headers=headers | {"Accept": "application/jsonlines"}
    )
    assert [*map(json.loads, lines.text.splitlines())] == LABELS
    stream = post("/predict", json=ROWS, headers={"Accept": ARROW_STREAM}).content
    assert pa.ipc.open_stream(stream).read_all()["prediction"].to_pylist() == LABELS


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("by_arrow", [True, False])
def test_frames_get_the_same_columns_from_load_and_the_client(
    http, model, kind, by_arrow, monkeypatch
):
    if not by_arrow:
        monkeypatch.setattr("fitserve.client.frames.find_spec", lambda _: None)
    client = fitserve.Client("http://x", transport=httpx.MockTransport(http.send))
    none = pl.DataFrame(ROWS)[:0]
    assert client.explain("m", none).schema == model.explain(none).schema
    for rows in (slice(None), slice(1, 2)):
        frame = kind(ROWS[rows])
        own, other = pa.table(model.explain(frame)), pa.table(client.explain("m", frame))
        assert own["prediction"].to_pylist() == LABELS[rows]
        assert own.column_names == other.column_names
        assert own["prediction"].type == other["prediction"].type
        names = (
            [[e["label"] for e in row] for row in t["explanations"].to_pylist()]
            for t in (own, other)
        )
        assert next(names) == next(names)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_files_get_the_labels_and_the_reasons_for_each(home, ending):
    source = home.file(pd.DataFrame([*ROWS, {"text": "hello", "plan": None}]), "rows.csv")
    home.run("predict", "m", source, "-o", out := home.path / f"out.{ending}", "--reasons", 1)
    read = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}[ending]
    *rows, refused = read(out).to_dicts()
    said = [row["prediction"] or "" if ending == "csv" else row["prediction"] for row in rows]
    assert said == (JOINED if ending == "csv" else LABELS)
    assert {rows[0]["label_1"], rows[0]["label_2"], rows[0]["label_3"]} == {"card", "pin", None}
    assert (rows[2]["label_1_reason_1"], rows[2]["label_2_reason_1"]) == ("text", None)
    assert (refused["prediction"], refused["label_1"], bool(refused["error"])) == (None, None, True)


def test_metrics_and_drift_count_each_label(home):
    with serving(home.models) as http:
        http.post("/predict", json=ROWS * 100)
        http.post("/predict", json=ROWS[0])
        lines = http.get("/metrics").text.splitlines()
        drift = http.get("/models/m/monitor").json()["prediction_drift"]
    counted = [line for line in lines if line.startswith("fitserve_predictions_total")]
    assert sorted(float(line.split()[-1]) for line in counted) == [100, 100, 101, 101]
    shares = {each["label"]: each["live"] for each in drift["histograms"][0]["bins"]}
    third = pytest.approx(1 / 3, abs=0.01)
    assert shares == dict.fromkeys(["card", "pin", "fee", "no label"], third) | {"loan": 0}


@pytest.mark.slow
def test_grpc_gives_the_labels_joined_by_commas(home):
    port = free_port()
    with Server("--models", home.models, "--grpc-port", port), Caller(port) as call:
        labels = outputs(call.infer("m", *TENSORS))["predict"]
    assert labels.ravel().tolist() == [each.encode() for each in JOINED]


@pytest.mark.spark
def test_spark_gives_an_array_of_labels(home):
    with spark_session("local[1]") as spark:
        udf = fitserve.spark_udf(spark, "m", home.models)
        rows = spark.createDataFrame(ROWS).withColumn("answer", udf()).collect()
    assert [row.answer.prediction for row in rows] == LABELS
