"""`top`, `min_probability` and `reasons`, and the refusal of what cannot be answered."""

import io
import shutil
from functools import partial

import jsonschema_rs
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import fitserve
from fitserve.cli.main import app
from fitserve.errors import UsageError
from tests.decisions.made_up import deliveries, fruit
from tests.monitoring.loans import ask, command, loans, records, serving, state, tell
from tests.processes import Server

FRUIT = fruit(400, seed=1)


def example(http, name):
    return http.get(f"/models/{name}").json()["example"]


@pytest.mark.parametrize("operation", ["predict", "predict_proba", "explain"])
def test_top_gives_the_likeliest_classes_in_order(http, operation):
    every = ask(http, FRUIT, "/models/fruit/predict_proba")
    for top in (2, 9):
        found = ask(http, FRUIT, f"/models/fruit/{operation}?top={top}")
        for result, whole in zip(found, every, strict=True):
            ranked = sorted(whole["probabilities"].items(), key=lambda pair: -pair[1])
            assert [*result["probabilities"].items()] == ranked[:top]


def test_a_row_below_min_probability_has_no_prediction(http):
    plain = ask(http, FRUIT, "/models/fruit/predict")
    least = sorted(result["probability"] for result in plain)[100]
    found = ask(http, FRUIT, f"/models/fruit/predict?min_probability={least}")
    assert found == [r if r["probability"] >= least else r | {"prediction": None} for r in plain]
    assert sum(result["prediction"] is None for result in found) == 100


def test_the_description_says_what_abstaining_gives_on_new_rows(models):
    model = fitserve.load("fruit", models)
    [promised] = [
        each for each in model.description["abstention"] if each["min_probability"] == 0.8
    ]
    found = model.predict(FRUIT, min_probability=0.8).prediction
    assert found.dtype == "Int64"
    assert found.notna().mean() == pytest.approx(promised["answered"], abs=0.08)
    assert (found == FRUIT.kind).mean() == pytest.approx(promised["right"], abs=0.06)


def test_abstained_rows_are_counted_recorded_and_scored(models, tmp_path):
    shutil.copytree(models / "fruit", tmp_path / "models/fruit")
    record = str(tmp_path / "record.db")
    with serving(tmp_path / "models", record=record) as http:
        found = ask(http, FRUIT, "/models/fruit/predict?min_probability=0.8")
        abstained = sum(result["prediction"] is None for result in found)
        assert f'class="",model="fruit",version="1"}} {abstained}.0' in http.get("/metrics").text
        tell(http, [result["id"] for result in found], FRUIT.kind.tolist(), "fruit")
        [version] = state(http, "fruit")["versions"]
    right = fitserve.load("fruit", models).predict(FRUIT).prediction == FRUIT.kind
    assert version["metrics"]["accuracy"] == pytest.approx(right.mean())
    history = command("history", "fruit", "--record", record, "--models", tmp_path / "models")
    assert pd.read_csv(io.StringIO(history)).prediction.isna().sum() == abstained > 0


def test_reasons_are_the_strongest_contributions_for_the_prediction(http):
    whole = ask(http, loans(60, seed=1), "/models/loans/explain")
    found = ask(http, loans(60, seed=1), "/models/loans/explain?reasons=2")
    assert any(result["contributions"][0]["contribution"] < 0 for result in whole)
    for result, every in zip(found, whole, strict=True):
        in_favour = [entry for entry in every["contributions"] if entry["contribution"] > 0]
        assert result == every | {"contributions": in_favour[:2]}


def test_a_regressions_reasons_move_it_the_way_that_it_went(http):
    found = ask(http, deliveries(40, seed=1), "/models/deliveries/explain?reasons=4")
    assert {result["score"] > result["baseline"] for result in found} == {True, False}
    for result in found:
        way = result["score"] - result["baseline"]
        assert {way * entry["contribution"] > 0 for entry in result["contributions"]} == {True}


def test_a_file_and_frames_get_columns_for_each_place(models, tmp_path):
    rows = FRUIT.head(30).astype({"weight": object})
    rows.loc[29, "weight"] = "heavy"
    rows.to_csv(file := tmp_path / "rows.csv", index=False)
    options = ["--top", "2", "--min-probability", "0.8", "--reasons", "5", "--models", str(models)]
    done = CliRunner().invoke(app, ["predict", "fruit", str(file), *options])
    scored = pd.read_csv(io.StringIO(done.stdout), dtype={"top_1": str, "top_2": str})
    assert scored.iloc[29].dropna().index.tolist() == [*rows, "error"]
    assert "cannot compute" not in scored.error[29]

    scored, keywords = scored.head(29), {"top": 2, "min_probability": 0.8, "reasons": 5}
    frame = fitserve.load("fruit", models).explain(FRUIT.head(29), **keywords)
    places = ["top_1", "top_1_probability", "top_2", "top_2_probability"]
    pd.testing.assert_frame_equal(scored[places], frame[places])
    assert scored.prediction.isna().equals(frame.prediction.isna())
    assert f"{frame.prediction.isna().sum()} are below --min-probability" in done.stderr
    reasons = [own.dropna().tolist() for _, own in scored[["reason_1", "reason_2"]].iterrows()]
    assert reasons == [[entry["feature"] for entry in own] for own in frame.contributions]

    with Server("--models", models) as server, fitserve.Client(server.url) as client:
        pd.testing.assert_frame_equal(client.explain("fruit", FRUIT.head(29), **keywords), frame)
        polars = client.explain("fruit", pl.DataFrame(records(FRUIT.head(29), "kind")), **keywords)
        assert polars["prediction"].null_count() == frame.prediction.isna().sum()
        assert {"lower", "upper"} < {*client.predict("deliveries", deliveries(2), interval=0.9)}


@pytest.mark.parametrize(
    ("name", "operation", "options"),
    [
        ("fruit", "predict", {"min_probability": 1}),
        ("fruit", "predict", {"top": 2}),
        ("fruit", "predict_proba", {}),
        ("fruit", "predict_proba", {"top": 9}),
        ("deliveries", "explain", {"interval": 0.9}),
    ],
)
def test_a_frames_columns_and_types_do_not_hang_on_its_rows(models, name, operation, options):
    answer = partial(getattr(fitserve.load(name, models), operation), **options)
    rows = FRUIT.head(3) if name == "fruit" else deliveries(3)
    pd.testing.assert_frame_equal(answer(rows[:0]), answer(rows)[:0])
    rows = pl.DataFrame(rows.to_dict("list"), nan_to_null=True)
    assert answer(rows[:0]).schema == answer(rows).schema
    assert answer(rows).schema["prediction"] != pl.Null


@pytest.mark.parametrize(
    ("name", "query", "cause"),
    [
        ("fruit", "predict?interval=0.9", "is for a regression"),
        ("wide", "predict?interval=0.9", "has no intervals"),
        ("deliveries", "predict?top=3", "is a regression"),
        ("deliveries", "explain?min_probability=0", "is a regression"),
        ("votes", "predict?top=1", "labels only"),
        ("votes", "predict?min_probability=0.5", "labels only"),
        ("votes", "explain?reasons=1", "cannot be explained"),
        ("fruit", "predict?reasons=4", "come from explain"),
        ("votes", "explain?method=shap", "cannot be explained"),
        ("fruit", "predict?method=shap", "come from explain"),
    ],
)
def test_what_a_model_cannot_give_is_refused_with_the_reason(http, name, query, cause):
    for body in (example(http, name), []):
        answer = http.post(f"/models/{name}/{query}", json=body)
        assert (answer.status_code, cause in answer.json()["detail"]) == (400, True)


@pytest.mark.parametrize(
    "query",
    [
        *("interval=1", "interval=0", "interval=90", "interval=nan", "intervals=0.9"),
        *("top=0", "top=1.5", "top=1e999", "top=", "top=1&top=2", "reasons=-1"),
        *("min_probability=2", "min-probability=0.5", "method=lime"),
    ],
)
def test_a_value_that_makes_no_sense_is_refused(http, query):
    answer = http.post(f"/models/fruit/explain?{query}", json=example(http, "fruit"))
    assert answer.status_code == 422
    assert answer.json()["detail"][0]["loc"] == ["query", query.partition("=")[0]]


@pytest.mark.parametrize(
    ("path", "extra"),
    [
        ("/v1/models/fruit:predict?top=2", {}),
        ("/v1/models/fruit:predict", {"parameters": {"min_probability": 0.5}}),
        ("/invocations?interval=0.9", {}),
    ],
)
def test_other_protocols_refuse_what_they_cannot_carry(http, path, extra):
    answer = http.post(path, json={"instances": [example(http, "fruit")]} | extra)
    assert (answer.status_code, "has no place" in answer.text) == (400, True)


@pytest.mark.parametrize(
    ("option", "cause"), [("--interval=0.9", "Leave out --interval"), ("--top=0", "--top: Must")]
)
def test_the_command_names_the_option_at_fault(models, option, cause):
    with pytest.raises(UsageError, match=cause):
        command("predict", "fruit", "unread.csv", option, "--models", models)


def test_openapi_lists_what_each_model_takes_and_describes_the_answers(http):
    document = http.get("/openapi.json").json()
    queries = {"fruit": "top=2&min_probability=1", "deliveries": "interval=0.9&reasons=1"}
    for name, query in queries.items():
        post = document["paths"][f"/models/{name}/explain"]["post"]
        listed = {parameter["name"] for parameter in post["parameters"]}
        assert listed == {*http.get(f"/models/{name}").json()["options"]}
        assert ("top" in listed, "interval" in listed) == (name == "fruit", name != "fruit")
        schema = post["responses"]["200"]["content"]["application/json"]["schema"]
        answer = http.post(f"/models/{name}/explain?{query}", json=example(http, name)).json()
        jsonschema_rs.validate(schema | {"components": document["components"]}, answer)
        assert answer.keys() <= schema["anyOf"][0]["properties"].keys()


def test_a_reasons_words_all_speak_for_the_prediction(examples_server):
    row = example(examples_server.http, "spam")
    row = dict.fromkeys(
        row, "WINNER! Txt WIN to 80082 to claim your free £900 prize, sorry, ok later"
    )
    whole, found = (
        examples_server.http.post(f"/models/spam/explain{query}", json=row).json()["contributions"]
        for query in ("", "?reasons=1")
    )
    in_favour = [word for word in whole[0]["words"] if word["contribution"] > 0]
    assert found[0]["words"] == in_favour != whole[0]["words"]


@pytest.mark.parametrize("path", ["/models/fruit/predict", "/v1/models/fruit:predict"])
def test_only_a_real_slip_for_an_option_is_refused(http, path):
    rows = records(FRUIT[:1], FRUIT.columns[-1])
    body = {"instances": rows} if ":" in path else rows
    for name in ("stop", "to", "internal", "seasons", "probability"):
        assert http.post(path, params={name: 1}, json=body).status_code == 200
    slips = {"Top": "top", "intervals": "interval", "treshold": "threshold", "thresh": "threshold"}
    for name, meant in slips.items():
        answer = http.post(path, params={name: 1}, json=body)
        assert (answer.is_client_error, repr(meant) in answer.text) == (True, True)
