"""One server under one kind of request: what is sent, and how its answers are checked."""

import json
import statistics
import sys
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import psutil

from benchmarks import wrk
from benchmarks.workloads import CATEGORIES, Workload
from tests.processes import Server

_CHECKED_ROWS = 40
_BATCHES = 6


def record(rows: list[dict]) -> object:
    return rows[0]


def records(rows: list[dict]) -> object:
    return rows


def tensors(rows: list[dict], output: str = "predict_proba") -> object:
    """A V2 request as MLServer's codecs write it: a matrix, texts, or one tensor a column."""
    names = list(rows[0])

    def column(name):
        tensor = {"name": name, "shape": [len(rows), 1]}
        values = [row[name] for row in rows]
        if name not in (*CATEGORIES, "text"):
            return tensor | {"datatype": "FP64", "data": values}
        texts = [value if value is None else str(value) for value in values]
        return tensor | {"datatype": "BYTES", "data": texts, "parameters": {"content_type": "str"}}

    data = [value for row in rows for value in row.values()]
    if all(type(value) is float for value in data):
        shape = [len(rows), len(names)]
        inputs, kind = [{"name": "x", "shape": shape, "datatype": "FP64", "data": data}], "np"
    else:
        inputs, kind = list(map(column, names)), "str" if names == ["text"] else "pd"
    outputs = [{"name": output}]
    return {"parameters": {"content_type": kind}, "inputs": inputs, "outputs": outputs}


@dataclass
class Trial:
    server: Server
    paths: list[str]
    workload: Workload
    encode: Callable[[list[dict]], object] = record
    size: int = 1
    tolerance: float | None = 1e-9
    """How near to scikit-learn's its answers must be. The bare app's are not compared."""
    runs: list[wrk.Load] = field(default_factory=list)

    def __post_init__(self):
        count = len(self.workload.rows)
        starts = range(count) if self.size == 1 else range(0, _BATCHES * self.size, self.size)
        self.parts = [np.arange(start, start + self.size) % count for start in starts]
        bodies = (self.encode([self.workload.rows[at] for at in part]) for part in self.parts)
        self.requests = [
            (self.paths[number % len(self.paths)], json.dumps(body).encode())
            for number, body in enumerate(bodies)
        ]

    def check(self) -> None:
        """Compare the value, or its class's probability, with the library's on a spread of rows."""
        step = max(len(self.parts) * self.size // _CHECKED_ROWS, 1)
        for part, (path, body) in list(zip(self.parts, self.requests, strict=True))[::step]:
            headers = {"Content-Type": "application/json"}
            response = self.server.http.post(path, content=body, headers=headers)
            assert response.status_code == 200, (path, response.text, self.server.log[-2000:])
            answer = response.json()
            if "outputs" in answer:
                given = np.reshape(answer["outputs"][0]["data"], (len(part), -1)).max(axis=1)
            else:
                results = answer.get("results", [answer])
                given = [each.get("probability", each["prediction"]) for each in results]
            if self.tolerance is not None:
                expected = self.workload.answers[part].max(axis=1)
                np.testing.assert_allclose(given, expected, 0, self.tolerance, err_msg=path)

    def run(self, seconds: int) -> wrk.Load:
        load = wrk.run(self.server.port, self.requests, 32 if self.size == 1 else 2, seconds)
        self.check()  # This also waits out the requests that wrk left behind.
        return load

    @property
    def rows_a_second(self) -> float:
        return self.median("rate") * self.size

    def median(self, figure: str) -> float:
        return statistics.median(getattr(load, figure) for load in self.runs)


def run_in_turn(trials, rounds: int, seconds: int) -> None:
    """Interleaved, so that a drift in the machine's speed falls on all."""
    for number in range(rounds + 1):
        print(f"Round {number} of {rounds}" if number else "Warming up", file=sys.stderr)
        for trial in trials:
            with paused({each.server for each in trials} - {trial.server}):
                load = trial.run(seconds if number else 1)
            trial.runs += [load] if number else []


@contextmanager
def paused(others):
    """Idle servers wake on timers, on the same core, which would show in another's p99."""
    processes = [psutil.Process(server.process.pid) for server in others]
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            process.resume()
