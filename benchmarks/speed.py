"""`make bench`: fitserve beside its peers on the same pipelines, in interleaved rounds."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks import servers, speed_report, workloads
from benchmarks.trials import Trial, records, tensors
from benchmarks.wrk import LOAD_CORE
from fitserve.store.examples import EXAMPLE_NAMES, EXAMPLES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--no-peers", action="store_true", help="leave out MLServer and ONNX")
    parser.add_argument("--chart", type=Path, help="write the chart to this SVG file")
    options = parser.parse_args()
    if not (shutil.which("wrk") and shutil.which("taskset") and (os.cpu_count() or 0) > 1):
        raise SystemExit("The benchmark needs wrk, taskset and two cores.")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        home = Path(scratch)
        work = workloads.prepare(home / "models", home / "pipelines")
        os.sched_setaffinity(0, {int(LOAD_CORE)})
        starts = measure_starts(home / "pipelines", work, options.rounds)
        trials = plan_trials(home, work, running.enter_context, peers=not options.no_peers)
        for number in range(options.rounds + 1):
            print(
                f"Round {number} of {options.rounds}" if number else "Warming up", file=sys.stderr
            )
            for trial in trials.values():
                with paused({each.server for each in trials.values()} - {trial.server}):
                    load = trial.run(options.seconds if number else 1)
                trial.runs += [load] if number else []
    met = speed_report.print_figures(trials, starts)
    if options.chart:
        speed_report.draw_chart(trials, options.chart)
    sys.exit(0 if met else 1)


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


def plan_trials(home, work, start, peers):
    """Every trial, by kind of request, model and server. Those to be compared run back to back."""
    names, pipelines = list(work), home / "pipelines"
    ours = start(servers.fitserve(home / "models"))
    uncached = start(servers.fitserve(EXAMPLES, "--no-word-cache"))
    three = start(servers.fitserve(EXAMPLES))
    hundred, copies = hundred_models(home / "hundred")
    hundred = start(servers.fitserve(hundred))
    bare, plain = start(servers.bare()), start(servers.plain(pipelines, names))
    mlserver = start(servers.mlserver(pipelines, names)) if peers else None
    onnx = start(servers.onnx(pipelines)) if peers else None

    trials = {}
    for name, workload in work.items():
        native, v2 = [f"/models/{name}/predict"], [f"/v2/models/{name}/infer"]
        trials["one", name, "fitserve"] = Trial(ours, native, workload)
        if name == "spam":
            trials["one", name, "no word cache"] = Trial(uncached, native, workload)
        if name in ("iris", "titanic"):
            trials["one", name, "bare"] = Trial(bare, ["/"], workload, tolerance=None)
        if name in ("iris", "titanic") and peers:
            trials["one", name, "onnx"] = Trial(onnx, [f"/{name}/one"], workload, tolerance=1e-4)
        if peers:
            batched = [f"/v2/models/{name}{servers.BATCHED}/infer"]
            trials["one", name, "mlserver"] = Trial(mlserver, v2, workload, tensors)
            trials["one", name, "batching"] = Trial(mlserver, batched, workload, tensors)
        trials["one", name, "plain"] = Trial(plain, [f"/{name}/one"], workload)
        trials["1,000", name, "plain"] = Trial(plain, [f"/{name}/many"], workload, records, 1000)
        trials["1,000", name, "fitserve"] = Trial(ours, native, workload, records, 1000)
        if name in EXAMPLE_NAMES:
            trials["10,000", name, "fitserve"] = Trial(ours, native, workload, records, 10_000)
        if name in EXAMPLE_NAMES and peers:
            trials["v2", name, "fitserve"] = Trial(ours, v2, workload, tensors, 1000)
            trials["v2", name, "mlserver"] = Trial(mlserver, v2, workload, tensors, 1000)
    trials["3 models", "iris", "fitserve"] = Trial(three, ["/models/iris/predict"], work["iris"])
    spread = [f"/models/{copy}/predict" for copy in copies]
    trials["100 models", "iris", "fitserve"] = Trial(hundred, spread[:1], work["iris"])
    trials["spread", "iris", "fitserve"] = Trial(hundred, spread, work["iris"])
    return trials


def hundred_models(folder):
    """The examples and 97 more irises, with the names of the irises."""
    copies = [f"iris-{number}" for number in range(97)]
    for name in [*EXAMPLE_NAMES, *copies]:
        shutil.copytree(EXAMPLES / name.partition("-")[0], folder / name)
    return folder, ["iris", *copies]


def measure_starts(pipelines, work, rounds):
    """Seconds to the first prediction, and megabytes resident after load on the three examples."""
    contenders = {
        "fitserve": (lambda: servers.fitserve(EXAMPLES), "/models/{}/predict"),
        "plain": (lambda: servers.plain(pipelines, list(EXAMPLE_NAMES)), "/{}/one"),
    }
    seconds, megabytes = {name: [] for name in contenders}, {}
    for _ in range(rounds):
        for name, (server_of, path) in contenders.items():
            began = time.perf_counter()
            with server_of() as server:
                server.http.post(path.format("iris"), json=work["iris"].rows[0]).raise_for_status()
                seconds[name].append(time.perf_counter() - began)
                if name not in megabytes:
                    for model in EXAMPLE_NAMES:
                        Trial(server, [path.format(model)], work[model]).run(2)
                    megabytes[name] = psutil.Process(server.process.pid).memory_info().rss / 1e6
    return {name: (statistics.median(seconds[name]), megabytes[name]) for name in contenders}


if __name__ == "__main__":
    main()
