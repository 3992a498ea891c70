"""KServe V1 and TensorFlow Serving."""

import json

import numpy as np
import pytest

from tests.rows import FLOWER, MAN
from tests.web.protocols.messages import (
    FLOWERS,
    GAPS,
    PASSENGERS,
    SPECIES,
    native_probabilities,
    refusal,
)

IRIS = "/v1/models/iris:predict"
COLUMNS = {name: [row[name] for row in PASSENGERS] for name in reversed(MAN)}
LAYOUTS = {
    "records": PASSENGERS,
    "positions": [list(row.values()) for row in PASSENGERS],
    "wrapped values": [{name: [value] for name, value in row.items()} for row in PASSENGERS],
    "one instance of three rows": [COLUMNS],
    "nested records": [PASSENGERS[:2], PASSENGERS[2:]],
    "columns": COLUMNS,
    "columns of shape [N, 1]": {name: [[v] for v in cells] for name, cells in COLUMNS.items()},
}


def test_the_models_are_listed_and_their_status_suits_both_servers_callers(http):
    assert http.get("/v1/models").json() == {"models": ["iris", "spam", "titanic"]}
    status = http.get("/v1/models/iris/versions/1").json()
    assert (status["name"], status["ready"]) == ("iris", True)
    assert status["model_version_status"][0]["state"] == "AVAILABLE"


@pytest.mark.parametrize("key", ["instances", "inputs"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_native_probabilities(http, key, layout):
    body = {key: LAYOUTS[layout], "parameters": {"predict_method": "predict_proba"}}
    answer = http.post("/v1/models/titanic:predict", json=body).json()
    expected = native_probabilities(http, "titanic", PASSENGERS)
    assert np.array(answer["predictions"]) == pytest.approx(expected, abs=1e-12)
    assert (answer["classes"], answer["warnings"]) == (["died", "survived"], GAPS)
    assert answer.get("outputs") == (answer["predictions"] if key == "inputs" else None)


def test_labels_are_the_default_even_through_plain_curl(http):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    body = json.dumps({"instances": FLOWERS, "signature_name": "serving_default"})
    assert http.post(IRIS, content=body, headers=headers).json() == {"predictions": SPECIES}


def test_the_query_or_a_signature_asks_for_probabilities(http):
    asked = http.post(f"{IRIS}?predict_method=predict_proba", json={"instances": [FLOWER]})
    signed = http.post(IRIS, json={"instances": [FLOWER], "signature_name": "predict_proba"})
    assert asked.json() == signed.json()
    expected = native_probabilities(http, "iris", [FLOWER])
    assert np.array(asked.json()["predictions"]) == pytest.approx(expected, abs=1e-12)


def test_a_parameter_that_is_not_read_draws_a_warning(http):
    answer = http.post(IRIS, json={"instances": [FLOWER], "parameters": {"proba": True}}).json()
    assert "Ignored 'proba'" in answer["warnings"][0]["message"]


def test_a_flat_list_is_one_row_unless_the_model_has_one_feature(http, others):
    assert http.post(IRIS, json={"instances": FLOWERS[0]}).json() == {"predictions": ["setosa"]}
    answer = others.post("/v1/models/line/versions/1:predict", json={"instances": [1, 2, 3]})
    assert answer.json()["predictions"] == pytest.approx([1, 2, 3])
    assert http.post(IRIS, json={"instances": []}).json() == {"predictions": []}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"instances": FLOWERS, "inputs": FLOWERS}, "exactly one of"),
        (FLOWERS, "exactly one of"),
        ({"instances": [[1, 2, 3]]}, "Expected 4 values"),
        ({"instances": FLOWERS[0] * 2}, "has 8 values"),
        ({"instances": [FLOWER, FLOWERS[0]]}, "row 1"),
        ({"instances": [FLOWER | {"petal_width": [1, 2]}]}, "equally many"),
        ({"instances": [FLOWER | {"petal_widht": 1}]}, "Did you mean 'petal_width'"),
        ({"instances": [[True, 1, 1, 1]]}, "Expected a number"),
        ({"instances": FLOWERS, "parameters": {"predict_method": "transform"}}, "predict_proba"),
        ({"instances": FLOWERS, "parameters": {"threshold": 0.5}}, "two classes"),
        ({"instances": FLOWERS, "parameters": [1]}, "must be an object"),
    ],
)
def test_a_body_that_cannot_be_trusted_is_refused(http, body, cause):
    assert cause in refusal(http.post(IRIS, json=body))


def test_the_row_limit_counts_the_rows_inside_an_instance(others):
    body = {"instances": [{"x": [1] * 60}] * 2}
    assert "120 rows" in refusal(others.post("/v1/models/line:predict", json=body), 413)


def test_a_verb_is_never_taken_for_part_of_a_name(http):
    assert "takes POST" in refusal(http.get(IRIS), 405)
    assert "takes POST" in refusal(http.get("/v1/models/iris/versions/1:predict"), 405)
    assert "takes GET" in refusal(http.post("/v1/models/iris"), 405)
    assert ":predict" in refusal(http.post("/v1/models/iris:explain"), 404)
    assert "no route" in refusal(http.get("/v1/models/iris/metadata"), 404)
    assert "'iris'" in refusal(http.get("/v1/models/rose"), 404)


def test_rows_are_counted_under_the_routes_pattern(titanic_server):
    http = titanic_server.http
    http.post("/v1/models/spam:predict", json={"instances": ["see you at noon"] * 7})
    http.get("/v1/private/path")
    metrics = http.get("/metrics").text
    assert 'route="/v1/models/{name}:predict"' in metrics
    assert "private" not in metrics
    counted = [line for line in metrics.splitlines() if line.startswith("fitserve_predictions_t")]
    assert [line.split()[-1] for line in counted if 'model="spam"' in line] == ["7.0"]
