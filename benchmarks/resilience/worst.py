"""The most memory that one worker can be made to take under the default limits.

Every place in both queues is taken by a body of the largest size, and each queue has as much of
its answers unread as it allows, while a request is read that swells as much as any can.
"""

import struct
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse
from itertools import cycle, islice, product
from pathlib import Path
from socket import socket
from string import ascii_letters

import orjson

from benchmarks.resilience import memory
from benchmarks.resilience.probes import watched
from fitserve.serving.admission import MEDIUM
from fitserve.settings import Settings
from tests.processes import Server
from tests.serving.fitted import add_many_classes, add_wide
from tests.sockets import connect, head

MOST_MEGABYTES = 900
PATIENT = ("--upload-timeout", 300)  # So that no unread answer is dropped meanwhile.
LIMITS = Settings.model_construct()
WIDTH, MEDIUM_PLACES = 100, 16 * LIMITS.max_queue


def _post(path: str, body: bytes, more: str = "") -> bytes:
    return head(len(body), path.encode(), more.encode()) + body


def _probabilities(rows: int, size: float) -> bytes:
    body = orjson.dumps([{"x": 0.5}] * rows)
    return _post("/models/classes/predict_proba", body.ljust(int(size)))


def _swelling() -> dict[str, bytes]:
    """Each cell or key takes a few bytes in the body, and an object of its own in memory."""
    room = LIMITS.max_body - 1000
    words = cycle(map("".join, product(ascii_letters, repeat=3)))
    lines = [",".join(islice(words, WIDTH)) for _ in range(room // 4 // WIDTH)]
    outside = b",".join([b"9"] * 10 + [b"1"] * (WIDTH - 10)) + b"\n"
    as_csv = "Content-Type: text/csv; header=absent\r\n"
    texts = struct.pack("<I", 2) + "Ā".encode()
    count = room // len(texts) // WIDTH
    tensor = {"name": "in", "datatype": "BYTES", "shape": [count, WIDTH]}
    tensor["parameters"] = {"binary_data_size": count * WIDTH * len(texts)}
    v2 = orjson.dumps({"inputs": [tensor]})
    gaps = {"name": "measurement_0", "datatype": "FP64", "shape": [42_000], "data": [1] * 42_000}
    return {
        "short CSV cells": _post("/invocations", "\n".join(lines).encode(), as_csv),
        "three million numbers, with 300,000 warnings": _post(
            "/invocations", outside * 30_000, as_csv
        ),
        "short binary texts": _post(
            "/v2/models/wide/infer",
            v2 + texts * count * WIDTH,
            f"Inference-Header-Content-Length: {len(v2)}\r\n",
        ),
        "a million keys": _post(
            "/predict", b"{%b}" % b",".join(b'"%x":[]' % n for n in range(room // 11))
        ),
        "a million nested lists": _post(
            "/predict", b"[%b]" % b",".join(b'["%x"]' % n for n in range(1_000_000))
        ),
        "420,000 warnings": _post(
            "/v2/models/wide/infer?missing=fill", orjson.dumps({"inputs": [gaps]}).ljust(room)
        ),
    }


def run(scale: float) -> Iterator[tuple[str, bool]]:
    with tempfile.TemporaryDirectory() as folder:
        add_wide(Path(folder), WIDTH)
        add_many_classes(Path(folder), 200)
        for label, request in _swelling().items():
            with Server("--models", folder, *PATIENT) as server, watched(server) as health:
                statuses, peak = _crowd(server, request), memory.peak(server)
            finding = (
                f"{label}: peak {peak:.0f} MB; slowest /health {max(health):.2f} s; {statuses}"
            )
            yield finding, peak < MOST_MEGABYTES and max(statuses) < 500


def _crowd(server: Server, swelling: bytes) -> dict[int, int]:
    large, medium = LIMITS.max_body, MEDIUM.size
    # In each queue, the first answers are just too small to stop it, so the next is made too.
    requests = [_probabilities(3700, large), _probabilities(3700, large), swelling]
    requests += [_probabilities(1, large)] * (LIMITS.max_queue - len(requests))
    requests += [_probabilities(500, medium)] * 12
    requests += [_probabilities(1, medium)] * (MEDIUM_PLACES - 12)
    with ExitStack() as stack, ThreadPoolExecutor(len(requests)) as pool:
        connections = [stack.enter_context(connect(server)) for _ in requests]
        for connection, request in zip(connections, requests, strict=True):
            connection.settimeout(120)
            connection.sendall(request)
        time.sleep(1)
        statuses = [_status(connections[0]), _status(connections[2])]
        statuses += pool.map(_status, [connections[1], *connections[3:]])
    return dict(Counter(statuses))


def _status(connection: socket) -> int:
    with HTTPResponse(connection) as answer:
        answer.begin()
        answer.read()
        return answer.status
