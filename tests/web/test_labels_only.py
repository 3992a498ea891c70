"""Classifiers that have no probabilities, and models that cannot be explained."""

import pandas as pd
import pytest

import fitserve
from fitserve.errors import BadRequest
from tests.processes import Server
from tests.processes import fitserve as command
from tests.serving.fitted import add_margin, add_votes

ROWS = [{"x": 0.1}, {"x": 0.9}]
RESULTS = [{"prediction": "low"}, {"prediction": "high"}]
TENSORS = {"inputs": [{"name": "x", "datatype": "FP64", "shape": [2], "data": [0.1, 0.9]}]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    add_votes(folder)
    add_margin(folder)
    return folder


@pytest.fixture(scope="module")
def http(folder):
    """`votes` is the default. The platform's wish for probabilities cannot be met."""
    with Server("--models", folder, env={"PREDICT_PROBA": "true"}) as server:
        yield server.http


@pytest.mark.parametrize("name", ["votes", "margin"])
def test_every_route_gives_the_labels_and_no_probability(http, name):
    assert http.post(f"/models/{name}/predict", json=ROWS).json()["results"] == RESULTS
    lone = http.post(f"/models/{name}/predict", json=ROWS[0]).json()
    assert lone == {"model": name, "version": 1, "prediction": "low"}
    v1 = http.post(f"/v1/models/{name}:predict", json={"instances": ROWS}).json()
    assert v1 == {"predictions": ["low", "high"]}
    [output] = http.post(f"/v2/models/{name}/infer", json=TENSORS).json()["outputs"]
    assert (output["name"], output["data"]) == ("predict", ["low", "high"])
    assert [each["name"] for each in http.get(f"/v2/models/{name}").json()["outputs"]] == [
        "predict"
    ]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/predict_proba", ROWS, "labels only"),
        ("/invocations?predict_method=predict_proba", {"instances": ROWS}, "labels only"),
        ("/v1/models/margin:predict?predict_method=predict_proba", {"inputs": ROWS}, "labels only"),
        (
            "/v2/models/votes/infer",
            TENSORS | {"outputs": [{"name": "predict_proba"}]},
            "labels only",
        ),
        ("/predict?threshold=0.5", ROWS[0], "needs probabilities"),
        ("/explain", ROWS[0], "cannot be explained. Its answer is a vote"),
    ],
)
def test_what_the_model_lacks_is_a_400_that_says_why(http, path, body, cause):
    response = http.post(path, json=body)
    assert (response.status_code, cause in response.text) == (400, True)


def test_a_margin_is_explained_without_a_probability(http):
    answer = http.post("/models/margin/explain", json=ROWS[1]).json()
    [share] = answer["contributions"]
    assert answer["baseline"] + share["contribution"] == pytest.approx(answer["score"])
    assert (answer["prediction"], "probability" in answer) == ("high", False)


def test_the_description_and_openapi_offer_only_what_each_model_has(http):
    offered = {m["name"]: m["operations"] for m in http.get("/models").json()["models"]}
    assert offered == {"votes": ["predict"], "margin": ["predict", "explain"]}
    document = http.get("/openapi.json")
    for name, operations in offered.items():
        prefix = f"/models/{name}/versions/1/"
        assert [p for p in document.json()["paths"] if p.startswith(prefix)] == [
            prefix + operation for operation in operations
        ]
    assert ("probabilit" in document.text, "threshold" in document.text) == (False, False)


def test_a_frame_and_a_file_get_no_probability_columns(folder, tmp_path):
    model, frame = fitserve.load("votes", folder), pd.DataFrame(ROWS)
    assert list(model.predict(frame)) == ["prediction", "warnings"]
    with pytest.raises(BadRequest, match="labels only"):
        model.predict_proba(frame)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    done = command("predict", "votes", tmp_path / "rows.csv", "--models", folder)
    assert done.stdout.splitlines() == ["x,prediction,warnings,error", "0.1,low,,", "0.9,high,,"]
