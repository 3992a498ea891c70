"""Small requests that ask for much, and clients that are slow, greedy or many."""

import gzip
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import orjson

import fitserve
from benchmarks.resilience import memory
from benchmarks.resilience.probes import watched
from fitserve.web.server.sockets import raise_file_limit
from tests.processes import FITSERVE, Server
from tests.rows import FLOWER, MAN
from tests.serving.fitted import add_many_classes, add_wide
from tests.sockets import connect, head, response

MOST_HEALTH_SECONDS, MOST_GROWTH_MEGABYTES, MOST_MEGABYTES = 0.25, 10, 400
BODY = orjson.dumps(FLOWER)

Findings = Iterator[tuple[str, bool]]


def run(scale: float) -> Findings:
    yield from _shapes()
    with Server("--examples") as server:
        yield _pipelined(server)
        yield _half_closed(server)
        marks = gzip.compress(orjson.dumps(MAN | {"sex": "a" + "\u0316\u0301" * 20_000}))
        path, compressed = "/models/titanic/predict", {"Content-Encoding": "gzip"}
        yield _timed(server, "40,000 combining marks", 422, path, marks, compressed)
        yield _slow_reader(server, scale)
    yield from _idle_connections()


def _shapes() -> Findings:
    with tempfile.TemporaryDirectory() as folder:
        add_wide(Path(folder), 1000)
        add_many_classes(Path(folder), 200)
        with Server("--models", folder) as server:
            misspelt = orjson.dumps({f"measurment_{n}": 1 for n in range(20)})
            yield _timed(server, "20 misspelt fields of 1,000", 422, "/predict", misspelt)
            one_column = orjson.dumps({"inputs": {"measurement_0": [1] * 2000}})
            path = "/invocations?missing=fill"
            yield _timed(server, "2,000 rows of one column of 1,000", 200, path, one_column)
            rows = [{"x": n / 50_000} for n in range(50_000)]
            label, path = "200 classes' probabilities", "/models/classes/predict_proba"
            yield _timed(server, f"{label} for 50,000 rows", 413, path, orjson.dumps(rows))
            with fitserve.Client(server.url) as client:
                answered = len(client.predict_proba("classes", rows))
            peak = memory.peak(server)
            finding = f"the same through the client: {answered:,} answers; peak {peak:.0f} MB"
            yield finding, answered == len(rows) and peak < MOST_MEGABYTES


def _timed(
    server: Server, label: str, status: int, path: str, body: bytes, headers: dict | None = None
) -> tuple[str, bool]:
    with watched(server) as health:
        start = time.perf_counter()
        got = server.http.post(path, content=body, headers=headers).status_code
        seconds = time.perf_counter() - start
    finding = f"{label}: {got} in {seconds:.3f} s; slowest /health {max(health):.3f} s"
    return finding, got == status and max(health) < MOST_HEALTH_SECONDS


def _pipelined(server: Server) -> tuple[str, bool]:
    """Explanations, since each takes a turn in a queue while the others wait."""
    one = head(len(BODY), b"/explain") + BODY
    count, before = 13_000_000 // len(one), memory.peak(server)
    last = b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n"
    with connect(server) as connection, connection.makefile("rb") as stream:
        connection.settimeout(None)
        threading.Thread(target=connection.sendall, args=(one * count + last,)).start()
        answered = stream.read().count(b'"contributions"')
    after = memory.peak(server)
    finding = f"13 MB pipelined: {answered:,} of {count:,}; {before:.0f} MB, then {after:.0f}"
    return finding, answered == count and after - before < MOST_GROWTH_MEGABYTES


def _half_closed(server: Server) -> tuple[str, bool]:
    with connect(server) as connection:
        connection.sendall(head(4500) + BODY.ljust(4500))
        connection.shutdown(socket.SHUT_WR)
        status = response(connection)[0]
    return f"a client that shuts its sending side: {status}", status == 200


def _slow_reader(server: Server, scale: float) -> tuple[str, bool]:
    """At full scale it reads slowly for the whole answer, which takes six minutes."""
    body, answer, start = orjson.dumps([FLOWER] * 16_000), bytearray(), time.perf_counter()
    with connect(server) as connection:
        connection.sendall(head(len(body), b"/explain", b"Connection: close\r\n") + body)
        while piece := connection.recv(4000):
            answer += piece
            if len(answer) < 7e6 * scale:
                time.sleep(len(piece) / 20_000)
    seconds = time.perf_counter() - start
    finding = f"a reader at 20 kB/s: {len(answer) / 1e6:.1f} MB in {seconds:.0f} s"
    return finding, answer.count(b'"contributions"') == 16_000


def _idle_connections() -> Findings:
    for kind, option in (("soft", "-Sn"), ("hard", "-n")):
        command = ["sh", "-c", f'ulimit {option} 1024 && exec "$@"', "sh", FITSERVE, "serve"]
        with Server("--examples", command=command) as server, ExitStack() as stack:
            raise_file_limit()
            lines = len(server.log.splitlines())
            for _ in range(1100):
                stack.enter_context(connect(server))
            with watched(server) as health:
                time.sleep(2)
            lines = len(server.log.splitlines()) - lines
        finding = f"slowest /health {max(health):.3f} s; {lines} log lines"
        yield (
            f"1,100 idle connections under a {kind} limit of 1,024 files: {finding}",
            max(health) < MOST_HEALTH_SECONDS and lines <= 1,
        )
