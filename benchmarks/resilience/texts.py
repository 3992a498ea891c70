"""A million requests whose texts all differ, and the worker's memory along the way."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

import orjson

from benchmarks.resilience import memory
from benchmarks.resilience.words import message
from tests.processes import Server

REQUESTS, ROUNDS, CALLERS = 1_000_000, 10, 4
MOST_GROWTH_MEGABYTES = 5


def run(scale: float) -> Iterator[tuple[str, bool]]:
    """The first round is the warm-up."""
    each = round(REQUESTS * scale / ROUNDS / CALLERS)
    answered, readings = 0, []
    with Server("--examples") as server, ThreadPoolExecutor(CALLERS) as pool:
        cold, start = memory.resident(server), time.perf_counter()
        for first in range(0, ROUNDS * CALLERS, CALLERS):
            answered += sum(pool.map(partial(_send, server, each), range(first, first + CALLERS)))
            readings.append(memory.resident(server))
        seconds = time.perf_counter() - start
    sent, growth = each * ROUNDS * CALLERS, max(readings) - readings[0]
    yield f"{answered:,} of {sent:,} answered in {seconds:.0f} s", answered == sent
    finding = (
        f"{cold:.1f} MB at start, {readings[0]:.1f} after warm-up and {readings[-1]:.1f} at the "
        f"end; after each tenth: {' '.join(f'{reading:.1f}' for reading in readings)}"
    )
    yield finding, growth <= MOST_GROWTH_MEGABYTES


def _send(server: Server, count: int, seed: int) -> int:
    """How many were answered. http.client is used because httpx would be the slower side."""
    source, answered = random.Random(seed), 0
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        for number in range(count):
            text = f"{seed}-{number} {message(source, source.randint(20, 160))}"
            connection.request("POST", "/models/spam/predict", orjson.dumps({"text": text}))
            response = connection.getresponse()
            answered += b'"prediction"' in response.read() and response.status == 200
    return answered
