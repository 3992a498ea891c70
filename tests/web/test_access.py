"""Keys, CORS, logs and metrics, by the server's shortcut and by way of FastAPI."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fitserve.web.app import all_routes
from tests.processes import Server, eventually, fitserve, free_port
from tests.rows import FLOWER, MAN

KEY = {"X-API-Key": "first-secret"}
# The second takes a request off the shortcut.
BOTH_WAYS = pytest.mark.parametrize("way", [{}, {"Connection": "close"}])


@pytest.fixture(scope="module")
def metrics_port():
    return free_port()


@pytest.fixture(scope="module")
def guarded(metrics_port):
    options = ["--cors-origins", "https://app.example", "--log-format", "json", "--access-log"]
    keys = {"FITSERVE_API_KEYS": "first-secret, second-secret"}
    with Server("--examples", *options, "--metrics-port", metrics_port, env=keys) as server:
        yield server


def samples(server):
    families = text_string_to_metric_families(server.http.get("/metrics", headers=KEY).text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@BOTH_WAYS
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (KEY, 200),
        ({"Authorization": "Bearer second-secret"}, 200),
        ({}, 401),
        ({"X-API-Key": ""}, 401),
        ({"X-API-Key": "first-secre"}, 401),
        ({"X-API-Key": "é".encode()}, 401),
        ({"Authorization": "Basic first-secret"}, 401),
    ],
)
def test_a_prediction_needs_a_key(guarded, way, headers, status):
    assert guarded.http.post("/predict", json=FLOWER, headers=headers | way).status_code == status


def test_no_route_shows_a_model_without_a_key(guarded):
    for route in all_routes():
        path = re.sub(r"{.*?}", "1", route.path.replace("{name}", "iris"))
        response = guarded.http.request(route.method, path)
        assert (response.status_code == 401) != route.open, path
        assert not re.search("iris|titanic", response.text), path
    assert all(guarded.http.get(path).is_success for path in ("/health", "/ready", "/", "/docs"))


def test_the_metrics_port_opens_the_metrics_and_nothing_else(guarded, metrics_port):
    other = f"http://127.0.0.1:{metrics_port}"
    assert "fitserve_live_version" in guarded.http.get(f"{other}/metrics").text
    assert guarded.http.get("/metrics", headers={"Host": other[7:]}).status_code == 401
    assert guarded.http.get(f"{other}/models").status_code == 401
    assert guarded.http.post(f"{other}/predict", json=FLOWER).status_code == 401


@BOTH_WAYS
def test_with_cors_on_a_cache_is_told_that_every_answer_depends_on_the_origin(guarded, http, way):
    assert guarded.http.post("/predict", json=FLOWER, headers=KEY | way).headers["vary"] == "Origin"
    assert "vary" not in http.post("/predict", json=FLOWER, headers=way).headers


def test_keys_that_are_set_but_empty_do_not_open_the_server():
    done = fitserve("serve", "--examples", env={"FITSERVE_API_KEYS": " , "})
    assert (done.returncode, "FITSERVE_API_KEYS" in done.stderr) == (2, True)


def test_cors_is_off_until_an_origin_is_named(guarded, http):
    def allowed(client, origin):
        response = client.post("/predict", json=FLOWER, headers=KEY | {"Origin": origin})
        return response.headers.get("access-control-allow-origin")

    assert allowed(guarded.http, "https://app.example") == "https://app.example"
    assert allowed(guarded.http, "https://other.example") is None
    assert allowed(http, "https://app.example") is None
    asking = {"Origin": "https://app.example", "Access-Control-Request-Method": "POST"}
    assert guarded.http.options("/predict", headers=asking).status_code == 200


@BOTH_WAYS
def test_the_log_has_the_request_id_but_no_key_or_value(guarded, way):
    request_id = f'trace "{len(way)}"'
    headers = KEY | way | {"X-Request-ID": request_id}
    response = guarded.http.post(
        "/models/titanic/predict?note=private", json=MAN | {"sex": "private"}, headers=headers
    )
    assert response.headers["x-request-id"] == request_id
    events = lambda: map(json.loads, guarded.log.splitlines())  # noqa: E731
    [event] = eventually(lambda: [e for e in events() if e.get("request_id") == request_id])
    assert (event["model"], event["status"]) == ("titanic", 422)
    assert not re.search("secret|private", guarded.log)


def test_metrics_count_rows_refusals_and_out_of_range_values(guarded):
    before = samples(guarded)
    for body in (MAN, [MAN, MAN | {"age": 119}], MAN | {"age": 119}, MAN | {"sex": "x"}):
        guarded.http.post("/models/titanic/predict", json=body, headers=KEY)
    after = samples(guarded)
    gained = {key: value - before.get(key, 0) for key, value in after.items()}
    route = "/models/{name}/predict"
    assert gained["fitserve_predictions_total", "died", "titanic", "1"] == 4
    assert gained["fitserve_out_of_range_total", "age", "titanic"] == 2
    assert gained["fitserve_refusals_total", "sex", "titanic"] == 1
    assert gained["fitserve_requests_total", route, "200"] == 3
    assert gained["fitserve_request_duration_seconds_count", route] == 4
    assert after["fitserve_live_version", "titanic"] == 1


def test_nothing_that_a_client_sends_becomes_a_label(guarded):
    for path in ("/zzz", "/models/zzz/predict", "/models/iris/versions/777/predict", "/predict"):
        guarded.http.post(path, json={"zzz": 1}, headers=KEY)
    guarded.http.request("PURGE", "/predict")
    labels = " ".join(part for key in samples(guarded) for part in key)
    assert "unmatched" in labels
    assert not re.search("zzz|777|PURGE", labels)
