"""Eight of the largest allowed batches at once, on one worker, while small requests go on.

Each kind of batch gets a new server, so that its peak memory is its own.
"""

import random
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import httpx
import orjson

from benchmarks.resilience import memory
from benchmarks.resilience.words import message
from fitserve.settings import Settings
from tests.deploy.replicas import client
from tests.processes import Server

AT_ONCE, MOST_HEALTH_SECONDS, MOST_MEGABYTES = 8, 0.5, 500
LIMITS = Settings.model_construct()


def _passenger(source: random.Random) -> dict:
    return {
        "pclass": source.randint(1, 3),
        "sex": source.choice(["male", "female"]),
        "age": source.choice([None, source.uniform(1, 100)]),
        "sibsp": source.randint(0, 9),
        "parch": source.randint(0, 9),
        "fare": source.uniform(0, 600),
        "embarked": source.choice("CQS"),
    }


def _flower(source: random.Random) -> dict:
    names = ("sepal_length", "sepal_width", "petal_length", "petal_width")
    return {name: source.uniform(0.1, 9) for name in names}


# Some numbers are outside the training range, since warnings make an answer larger.
KINDS = [
    ("flowers", "iris", _flower),
    ("passengers", "titanic", _passenger),
    ("short texts", "spam", lambda source: {"text": message(source, 196)}),
    ("long texts", "spam", lambda source: {"text": message(source, LIMITS.max_text)}),
]


def run(scale: float) -> Iterator[tuple[str, bool]]:
    for kind, model, make_row in KINDS:
        for operation in ("predict_proba", "explain"):
            body, rows = _largest(make_row, LIMITS.max_rows, scale)
            while fewer := _fewer_rows(model, operation, body):
                body, rows = _largest(make_row, fewer, 1)
            finding, held = _overload(model, operation, body, rows)
            yield f"{operation}, {rows:,} {kind} in {len(body) / 1e6:.1f} MB: {finding}", held


def _largest(
    make_row: Callable[[random.Random], dict], most: int, scale: float
) -> tuple[bytes, int]:
    source, rows, size = random.Random(0), [], len("[")
    while len(rows) < most * scale:
        row = orjson.dumps(make_row(source))
        if (size := size + len(row) + 1) > LIMITS.max_body * scale and rows:
            break
        rows.append(row)
    return b"[%b]" % b",".join(rows), len(rows)


def _fewer_rows(model: str, operation: str, body: bytes) -> int | None:
    """How many the server asks for, if it refuses these."""
    with Server("--examples") as server:
        answer = server.http.post(f"/models/{model}/{operation}", content=body, timeout=900)
    asked = answer.status_code == 413 and re.search(r"(?:up to|at most) ([\d,]+) rows", answer.text)
    return int(asked[1].replace(",", "")) if asked else None


def _overload(model: str, operation: str, body: bytes, rows: int) -> tuple[str, bool]:
    with Server("--examples") as server, ThreadPoolExecutor(AT_ONCE + 2) as pool:
        example = server.http.get(f"/models/{model}").json()["example"]

        def send() -> httpx.Response:
            return server.http.post(f"/models/{model}/{operation}", content=body, timeout=900)

        start = time.perf_counter()
        batches = [pool.submit(send) for _ in range(AT_ONCE)]
        probes = [
            pool.submit(_probe, server, batches, "GET", "/health", None),
            pool.submit(_probe, server, batches, "POST", f"/models/{model}/predict", example),
        ]
        (health, health_statuses), (small, small_statuses) = (probe.result() for probe in probes)
        seconds, megabytes = time.perf_counter() - start, memory.peak(server)
    answers = (batch.result() for batch in batches)
    whole = sum(a.is_success and len(orjson.loads(a.content)["results"]) == rows for a in answers)
    finding = (
        f"{whole} of {AT_ONCE} answered in {seconds:.1f} s; slowest /health {health:.3f} s; "
        f"{small_statuses.count(200)} of {len(small_statuses)} small predictions, "
        f"slowest {small:.3f} s; peak {megabytes:.0f} MB"
    )
    answered = whole == AT_ONCE and {*health_statuses, *small_statuses} == {200}
    return finding, answered and health <= MOST_HEALTH_SECONDS and megabytes < MOST_MEGABYTES


def _probe(
    server: Server, batches: list[Future], method: str, path: str, row: dict | None
) -> tuple[float, list[int]]:
    """Ask again and again until the batches are done. Gives the longest wait and the statuses."""
    longest, statuses = 0.0, []
    with client(server.url) as http:
        while not statuses or not all(batch.done() for batch in batches):
            start = time.perf_counter()
            statuses.append(http.request(method, path, json=row).status_code)
            longest = max(longest, time.perf_counter() - start)
            time.sleep(0.02)
    return longest, statuses
