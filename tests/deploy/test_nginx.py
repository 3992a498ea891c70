"""deploy/nginx.conf, in real nginx, before two real servers."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from fitserve.settings import Settings
from tests.deploy.replicas import Replicas, traffic
from tests.processes import eventually

pytestmark = pytest.mark.deploy

FLOWER = {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}
MAX_BODY = Settings.model_fields["max_body"].default


@pytest.fixture(scope="module")
def replicas():
    with Replicas("--examples") as replicas:
        yield replicas


def padded(size):
    return json.dumps(FLOWER).encode().ljust(size)


def connections(server):
    """The addresses of the server's open connections, from its callers' side."""
    return {c.raddr for c in psutil.Process(server.process.pid).net_connections() if c.raddr}


def test_both_replicas_answer_over_connections_that_are_kept(replicas):
    def predict(times):
        for _ in range(times):
            assert replicas.http.post("/predict", json=FLOWER).json()["prediction"] == "setosa"
        return [connections(server) for server in replicas.servers.values()]

    for server in replicas.servers.values():
        server.http.get("/health", headers={"Connection": "close"})
    kept = predict(10)
    assert all(kept)
    assert predict(40) == kept


def test_the_body_limit_is_the_servers_own(replicas):
    assert replicas.http.post("/predict", content=padded(MAX_BODY)).status_code == 200
    direct = replicas.servers[0].http.post("/predict", content=padded(MAX_BODY + 1))
    proxied = replicas.http.post("/predict", content=padded(MAX_BODY + 1))
    assert (proxied.status_code, proxied.json()) == (413, direct.json())
    assert proxied.headers["content-type"] == "application/json"


def test_an_oversized_body_is_refused_before_it_is_sent(replicas):
    with socket.create_connection(("127.0.0.1", replicas.port), timeout=20) as connection:
        connection.sendall(
            b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % (MAX_BODY + 1)
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_a_request_id_is_passed_through_or_made_up(replicas):
    def ids(**headers):
        response = replicas.http.post("/predict", json=FLOWER, headers=headers)
        return response.headers.get_list("x-request-id")

    assert ids(**{"X-Request-ID": "order 17"}) == ["order 17"]
    (first,), (second,) = ids(), ids(**{"X-Request-ID": "x" * 201})
    assert len(first) == len(second) == 32
    assert first != second


def test_the_replica_logs_the_id_that_the_caller_gets():
    with Replicas("--examples", "--access-log") as replicas:
        made_up = replicas.http.post("/predict", json=FLOWER).headers["x-request-id"]
        assert any(made_up in server.log for server in replicas.servers.values())


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("TRACE", "/predict", {}, 405),
        ("GET", "/" + "x" * 9000, {}, 414),
        ("GET", "/health", {"X-Long": "x" * 9000}, 400),
        ("GET", "/%00", {}, 400),
        ("GET", "/metrics", {}, 404),
    ],
    ids=["method", "long URL", "long header", "bad URL", "metrics"],
)
def test_the_proxys_own_errors_are_json(replicas, method, path, headers, status):
    response = replicas.http.request(method, path, headers=headers)
    assert response.status_code == status
    assert response.headers["content-type"] == "application/json"
    assert response.json()["detail"]


def test_the_servers_errors_pass_unchanged(replicas):
    for path in ("/predict", "/models/irs/predict"):
        direct = replicas.servers[0].http.post(path, json={"petal": 1})
        proxied = replicas.http.post(path, json={"petal": 1})
        assert (proxied.status_code, proxied.json()) == (direct.status_code, direct.json())


def test_a_key_is_checked_by_the_replicas_even_for_a_large_body():
    with Replicas("--examples", env={"FITSERVE_API_KEYS": "sesame"}) as replicas:
        for key, status in [("wrong", 401), ("sesame", 200)] * 3:
            headers = {"Authorization": f"Bearer {key}"}
            response = replicas.http.post("/predict", content=padded(MAX_BODY), headers=headers)
            assert response.status_code == status


@pytest.mark.parametrize("drain_delay", [0, 1])
def test_a_rolling_restart_loses_no_request(drain_delay):
    calls = [("/predict", FLOWER), ("/predict_proba", [FLOWER] * 200)]
    with (
        Replicas("--examples", "--drain-delay", drain_delay) as replicas,
        traffic(replicas.url, calls) as outcomes,
    ):
        for index in replicas.servers:
            wanted = len(outcomes) + 20
            eventually(lambda wanted=wanted: len(outcomes) > wanted)
            replicas.restart(index)
    assert [outcome for outcome in outcomes if outcome[1] != 200] == []


def test_a_post_held_by_a_replica_that_dies_is_answered_by_the_other():
    with Replicas("--examples") as replicas, ThreadPoolExecutor(1) as pool:
        doomed = replicas.servers[0]
        doomed.process.send_signal(signal.SIGSTOP)

        def predict():
            return [replicas.http.post("/predict", json=FLOWER).status_code for _ in range(4)]

        def waiting():
            return {c.raddr for c in psutil.net_connections() if c.laddr.port == doomed.port} - {()}

        before = waiting()
        statuses = pool.submit(predict)
        try:
            eventually(lambda: waiting() - before)
        finally:
            doomed.process.kill()
        assert statuses.result() == [200] * 4


def test_with_no_replica_the_answer_is_json_and_recovery_is_at_once():
    with Replicas("--examples") as replicas:
        replicas.stop(0)
        replicas.stop(1)
        response = replicas.http.post("/predict", json=FLOWER)
        assert response.status_code == 502
        assert "No replica answered" in response.json()["detail"]
        assert response.headers["x-request-id"]
        replicas.start(1)
        assert {replicas.http.post("/predict", json=FLOWER).status_code for _ in range(6)} == {200}
