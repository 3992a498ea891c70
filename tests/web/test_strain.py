"""Clients that send too much, read too slowly, or hold too many connections."""

import gzip
import json
import socket
import threading
import time
from contextlib import ExitStack

import pytest

from tests.processes import FITSERVE, Server
from tests.rows import FLOWER
from tests.sockets import FAST_PATH_ONLY, connect, head, response

BODY = json.dumps(FLOWER).encode()


@FAST_PATH_ONLY
@pytest.mark.parametrize("size", [4500, 300_000])
def test_a_client_that_shuts_its_side_after_a_larger_request_gets_its_answer(examples_server, size):
    with connect(examples_server) as connection:
        connection.sendall(head(size) + BODY.ljust(size))
        connection.shutdown(socket.SHUT_WR)
        assert response(connection)[1]["prediction"] == "setosa"
        assert connection.recv(1) == b""


def test_a_long_pipeline_of_every_kind_of_request_is_answered_in_order(examples_server):
    kinds = [(b"/predict", 100), (b"/explain", 100), (b"/predict", 20_000), (b"/predict", 100)]
    requests = [
        head(size, path, b"X-Request-ID: order-%d.\r\n" % number) + BODY.ljust(size)
        for number, (path, size) in enumerate(kinds * 25 + kinds[:1] * 300)
    ]
    requests.append(b"GET /health HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
    with connect(examples_server) as connection, connection.makefile("rb") as stream:
        sender = threading.Thread(target=connection.sendall, args=(b"".join(requests),))
        sender.start()
        answers = stream.read().split(b"HTTP/1.1 200 OK")[1:-1]
        sender.join()
    assert [b"order-%d." % n in answer for n, answer in enumerate(answers)] == [True] * 400


@FAST_PATH_ONLY
def test_pipelined_requests_are_read_no_sooner_than_their_answers(examples_server):
    requests = (head(len(BODY), b"/models/iris/predict_proba") + BODY) * 10_000
    with connect(examples_server) as connection:
        connection.settimeout(0.5)
        with pytest.raises(TimeoutError):  # noqa: PT012 (the kernel's buffers take the first few)
            for _ in range(20):
                connection.sendall(requests)
        assert examples_server.http.post("/predict", json=FLOWER).status_code == 200


@pytest.mark.slow
def test_a_slow_but_steady_reader_gets_the_whole_of_a_large_answer():
    rows = gzip.compress(json.dumps([FLOWER] * 16_000).encode())
    more = b"Content-Encoding: gzip\r\nConnection: close\r\n"
    with Server("--examples", "--upload-timeout", 1) as server, connect(server) as connection:
        connection.sendall(head(len(rows), b"/explain", more) + rows)
        answer = bytearray()
        while piece := connection.recv(20_000):
            answer += piece
            time.sleep(0.05)
    assert len(answer) > 6_000_000
    assert len(json.loads(answer.partition(b"\r\n\r\n")[2])["results"]) == 16_000


@pytest.mark.parametrize(
    ("limit", "lines"),
    [("-Sn", 0), pytest.param("-n", 1, marks=FAST_PATH_ONLY)],
    ids=["soft", "hard"],
)
def test_more_idle_connections_than_the_limit_on_files_leave_the_server_answering(limit, lines):
    command = ["sh", "-c", f'ulimit {limit} 200 && exec "$@"', "sh", FITSERVE, "serve"]
    with Server("--examples", command=command) as server, ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(connect(server))
        with connect(server) as probe:
            probe.sendall(b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n")
            assert response(probe)[0] == 200
        assert (server.log.count("ulimit"), "Traceback" in server.log) == (lines, False)


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
def test_every_address_includes_ipv4_and_an_idle_connection_lasts_as_long_as_is_set():
    with Server("--examples", "--host", "::", "--keep-alive", 1) as server, connect(server) as idle:
        idle.sendall(head(len(BODY)) + BODY)
        assert response(idle)[0] == 200
        assert idle.recv(1) == b""
