"""Slow, odd and too many requests, over bare sockets."""

import gzip
import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.processes import Server, eventually
from tests.rows import FLOWER
from tests.sockets import FAST_PATH_ONLY, connect, head, response

BODY = json.dumps(FLOWER).encode()


@pytest.fixture(scope="module")
def impatient():
    with Server("--examples", "--upload-timeout", 0.3) as server:
        yield server


@pytest.mark.parametrize(
    "sent",
    [pytest.param(head(50)[:30], marks=FAST_PATH_ONLY), head(50) + b"{", head(50_000) + b"{"],
    ids=["head", "small", "large"],
)
def test_a_stalled_upload_times_out(impatient, sent):
    with connect(impatient) as connection:
        connection.sendall(sent)
        assert response(connection)[0] == 408


def test_a_declared_length_past_the_limit_is_refused_before_any_of_it_is_sent(examples_server):
    with connect(examples_server) as connection:
        connection.sendall(head(50_000_000))
        assert response(connection)[0] == 413


CHUNKED = b"POST /predict HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize("start", [b"POST /predict HTTP/1.1\r\n", CHUNKED + b"0\r\n"])
def test_endless_headers_or_trailers_are_cut_off(examples_server, start):
    with connect(examples_server) as connection:
        connection.sendall(start + b"X: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"x" * 50_000_000)


@FAST_PATH_ONLY
@pytest.mark.parametrize("sent", [b"GET /\xff HTTP/1.1\r\n\r\n", b"hello\r\n\r\n"])
def test_what_is_not_http_is_refused_in_json(examples_server, sent):
    with connect(examples_server) as connection:
        connection.sendall(sent)
        assert response(connection) == (400, {"detail": "The request is not valid HTTP/1.1."})


def test_an_offer_of_http_2_is_passed_over(examples_server):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n"
    with connect(examples_server) as connection:
        for path in (b"/predict", b"/explain"):
            connection.sendall(head(len(BODY), path, offer) + BODY)
            assert response(connection)[1]["prediction"] == "setosa"


@FAST_PATH_ONLY
def test_a_client_that_has_finished_sending_still_gets_its_answer(examples_server):
    with connect(examples_server) as connection:
        connection.sendall(head(len(BODY)) + BODY)
        connection.shutdown(socket.SHUT_WR)
        assert response(connection)[0] == 200


def test_an_unread_answer_keeps_its_place_in_the_queue_but_not_for_ever():
    rows = gzip.compress(json.dumps([FLOWER] * 50_000).encode())
    large = BODY.ljust(300_000)
    options = ["--max-queue", 1, "--upload-timeout", 2]
    with Server("--examples", *options) as server, connect(server) as connection:
        connection.sendall(head(len(rows), b"/explain", b"Content-Encoding: gzip\r\n") + rows)
        assert b"200 OK" in connection.recv(100)
        assert server.http.post("/predict", content=large).status_code == 503
        eventually(lambda: server.http.post("/predict", content=large).status_code == 200)


def test_a_request_may_come_a_byte_at_a_time(examples_server):
    with connect(examples_server) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in head(len(BODY)) + BODY:
            connection.sendall(bytes([byte]))
        assert response(connection)[1]["prediction"] == "setosa"


def test_pipelined_requests_are_answered_in_order_by_either_way(examples_server):
    paths = [b"/predict", b"/explain", b"/predict", b"/predict", b"/explain"]
    ids = [b"X-Request-ID: order-%d\r\n" % number for number in range(len(paths))]
    ids[-1] += b"Connection: close\r\n"
    with connect(examples_server) as connection, connection.makefile("rb") as stream:
        connection.sendall(
            b"".join(head(len(BODY), *pair) + BODY for pair in zip(paths, ids, strict=True))
        )
        answers = stream.read().split(b"HTTP/1.1 200 OK")[1:]
    assert [b"order-%d" % n in answer for n, answer in enumerate(answers)] == [True] * len(paths)


def test_a_small_request_that_proves_heavy_is_answered_in_its_turn(examples_server):
    light, heavy = b'{"instances": ["hi"]}', b'{"instances": [%b0]}' % (b"0," * 1900)
    path, last = b"/v1/models/spam:predict", b"Connection: close\r\n"
    with connect(examples_server) as connection, connection.makefile("rb") as stream:
        connection.sendall(head(len(heavy), path) + heavy)
        assert response(connection)[0] == 400
        connection.sendall(
            b"".join(head(len(body), path) + body for body in (light, heavy, light, heavy))
            + head(len(light), path, last)
            + light
        )
        statuses = re.findall(rb"HTTP/1.1 (\d+)", stream.read())
    assert statuses == [b"200", b"400", b"200", b"400", b"200"]


def test_past_the_queue_a_large_request_is_refused_and_the_rest_are_served():
    large = BODY.ljust(300_000)
    with Server("--examples", "--max-queue", 2) as server, ExitStack() as stack:
        holders = [stack.enter_context(connect(server)) for _ in range(2)]
        for holder in holders:
            holder.sendall(head(len(large), more=b"Expect: 100-continue\r\n"))
            assert b"100 Continue" in holder.recv(100)
        refused = server.http.post("/predict", content=large)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert server.http.post("/explain", json=FLOWER).status_code == 200

        holders[0].close()
        eventually(lambda: server.http.post("/predict", content=large).status_code == 200)
        holders[1].sendall(large)
        assert response(holders[1])[0] == 200


def test_health_and_fifty_requests_are_answered_during_a_slow_one(examples_server):
    texts = [{"text": f"message {n} " + "lorem ipsum dolor " * 10} for n in range(4000)]
    http = examples_server.http
    with ThreadPoolExecutor(1) as pool:
        body = json.dumps(texts).encode()
        with connect(examples_server) as connection:
            connection.sendall(head(len(body), b"/models/spam/explain") + body)
            slow = pool.submit(response, connection)
            statuses = {http.post("/predict", json=FLOWER).status_code for _ in range(50)}
            statuses.add(http.get("/health").status_code)
            assert (statuses, slow.done()) == ({200}, False)
            assert slow.result()[0] == 200


def test_requests_with_one_head_are_each_answered_by_their_own_body(examples_server):
    large = json.dumps(FLOWER | {"petal_length": 6.4, "petal_width": 2.2}).encode()
    start, answers = head(len(BODY), b"/models/iris/predict"), []
    with connect(examples_server) as connection:
        for sent in [BODY, BODY, large, b"?" * len(BODY), BODY + start + large, b"", BODY]:
            connection.sendall(sent and start + sent)
            # Unbuffered, so that reading one answer takes nothing of the next.
            reader = connection.makefile("rb", buffering=0)
            lines = b"".join(iter(reader.readline, b"\r\n"))
            size = int(re.findall(rb"content-length: (\d+)", lines)[0])
            answers.append(json.loads(connection.recv(size, socket.MSG_WAITALL)).get("prediction"))
    assert answers == ["setosa", "setosa", "virginica", None, "setosa", "virginica", "setosa"]


def test_a_known_request_inside_a_refused_body_is_not_answered(examples_server):
    inner = head(len(BODY)) + BODY
    with connect(examples_server) as connection:
        for _ in range(3):
            connection.sendall(inner)
            assert response(connection)[0] == 200
        connection.sendall(
            head(len(inner), b"/nowhere/at/all", b"Origin: x\r\n").replace(b"POST", b"PUT")
        )
        assert response(connection)[0] == 404
        connection.sendall(inner)
        time.sleep(0.05)
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n")
        assert response(connection) == (200, {"status": "alive"})
