"""What monitoring costs a server, and how often drift is found where it is and where it is not.

    FITSERVE_DATA_DIR=DATA python -m benchmarks.monitoring [cost] [million] [drift]

`cost` and `million` need wrk and two idle cores. The exit status is 1 if a target is missed.
"""

import json
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks import drift, servers, wrk
from benchmarks.resilience.memory import peak, resident
from tests.monitoring.loans import loans, records, state, tell, train
from tests.processes import Server, eventually

ROUNDS, CONNECTIONS = 5, 32
SHUFFLED = "recording, with keys in no order"
MOST_COST = {"drift counting": 0.1, "recording to SQLite": 0.4, SHUFFLED: 0.4}
MILLION = 1_000_000

# The same server, with its monitor's observer taken out.
_UNWATCHED = """
from fitserve.serving.monitor import Monitor
from fitserve.cli.main import main
Monitor.answered = lambda *_: None
main()
"""


def requests() -> list[tuple[str, bytes]]:
    """One row each, with 50,000 rising keys."""
    return [("/predict", json.dumps(row).encode()) for row in records(loans(50_000, 1))]


def cost(models: Path) -> bool:
    """By the server's processor time, in all its threads, which a shared machine disturbs least."""
    unwatched = [*servers.PINNED, sys.executable, "-c", _UNWATCHED, "serve"]
    each = {
        "neither": Server("--models", models, command=unwatched),
        "drift counting": servers.fitserve(models),
        "recording to SQLite": servers.fitserve(models, "--record", str(models / "cost.db")),
        SHUFFLED: servers.fitserve(models, "--record", str(models / "shuffled.db")),
    }
    sent, rates = requests(), {name: [] for name in each}
    shuffled = random.Random(0).sample(sent, len(sent))
    with ExitStack() as running:
        for server in each.values():
            running.enter_context(server)
        for _ in range(ROUNDS):
            for name, server in each.items():
                process = psutil.Process(server.process.pid)
                before = _answered(server), sum(process.cpu_times()[:2])
                wrk.run(server.port, shuffled if name == SHUFFLED else sent, CONNECTIONS, 2)
                time.sleep(0.5)  # For the last rows to be written.
                seconds = sum(process.cpu_times()[:2]) - before[1]
                rates[name].append((_answered(server) - before[0]) / seconds)
        dropped = sum(_total(s, 'record_rows_total{result="dropped"}') for s in each.values())
    print("| Server | Requests a processor second | Cost |\n| --- | ---: | ---: |")
    met = not dropped
    for name, own in rates.items():
        lost = 1 - statistics.median(a / b for a, b in zip(own, rates["neither"], strict=True))
        met &= lost <= MOST_COST.get(name, 0)
        print(f"| {name} | {statistics.median(own):,.0f} | {lost:.0%} |", flush=True)
    return met


def million(models: Path) -> bool:
    """Memory is read once the rows that wait have been written. The peak includes them."""
    sent, sizes = requests(), {}
    with servers.fitserve(models, "--record", str(models / "million.db")) as server:
        while (rows := _answered(server)) < MILLION:
            wrk.run(server.port, sent, CONNECTIONS, 3)
            eventually(lambda: _total(server, "record_rows_total") == _answered(server))
            sizes[_answered(server)] = resident(server)
        first, last = next(s for n, s in sizes.items() if n > MILLION / 10), sizes[rows]
        print("MB, after so many requests:", *(f"{s:.0f} ({n:,})" for n, s in sizes.items()))
        print(f"Memory: {first:.0f} MB after a tenth, then {last:.0f}; peak {peak(server):.0f}")
        dropped = _total(server, 'record_rows_total{result="dropped"}')
        times = [_monitor(server)]
        table = loans(50_000, 1)
        tell(server.http, table.applicant_id, table.status)
        times.append(_monitor(server))
    print(f"Dropped rows: {dropped}. The log has {(models / 'million.db').stat().st_size:,} B")
    return last < 1.1 * first and max(times) < 1 and not dropped


def _monitor(server: Server) -> float:
    times = []
    for _ in range(3):
        start, found = time.perf_counter(), state(server.http)
        times.append(time.perf_counter() - start)
    rows, outcomes = found["rows"], found["versions"][0]["outcomes"]
    print(f"The monitor, on {rows:,} rows and {outcomes:,} outcomes: at most {max(times):.2f} s")
    return max(times)


def _answered(server: Server) -> int:
    return _total(server, "predictions_total")


def _total(server: Server, name: str) -> int:
    lines = server.http.get("/metrics").text.splitlines()
    return int(sum(float(x.split()[-1]) for x in lines if x.startswith(f"fitserve_{name}")))


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as home:
        train(loans(2000), models := Path(home) / "models")
        parts = {"cost": cost, "million": million, "drift": drift.measure}
        missed = [name for name in names or parts if not parts[name](models)]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
