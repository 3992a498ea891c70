"""`make bench`: fitserve beside its peers on the same pipelines, in interleaved rounds."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks import servers, speed_report, workloads
from benchmarks.trials import Trial, records, run_in_turn, tensors
from benchmarks.wrk import LOAD_CORE
from fitserve.store.folder import EXAMPLE_NAMES, EXAMPLES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--no-peers", action="store_true", help="leave out the other servers")
    parser.add_argument("--beside", metavar="COMMIT", help="also run fitserve as it was then")
    parser.add_argument("--chart", type=Path, help="write the chart to this SVG file")
    options = parser.parse_args()
    if not (shutil.which("wrk") and shutil.which("taskset") and (os.cpu_count() or 0) > 1):
        raise SystemExit("The benchmark needs wrk, taskset and two cores.")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        home = Path(scratch)
        work = workloads.prepare(home / "models", home / "pipelines")
        start = running.enter_context
        trials = own_trials(home, work, start)
        if options.beside:
            trials |= earlier_trials(trials, options.beside, home, start)
        if not options.no_peers:
            trials |= peer_trials(home, work, start)
        # Those to be compared run back to back.
        trials = dict(sorted(trials.items(), key=lambda pair: pair[0][:2]))
        os.sched_setaffinity(0, {int(LOAD_CORE)})
        starts = {} if options.no_peers else measure_starts(home, work, options.rounds)
        run_in_turn(trials.values(), options.rounds, options.seconds)
    met = speed_report.print_figures(trials, starts)
    if options.chart:
        speed_report.draw_chart(trials, options.chart)
    sys.exit(0 if met else 1)


def own_trials(home, work, start):
    """fitserve's trials, by kind of request, model and server."""
    ours, mounted = start(servers.fitserve(home / "models")), start(servers.create_app(EXAMPLES))
    trials = {}
    for name, workload in work.items():
        native, v2 = [f"/models/{name}/predict"], [f"/v2/models/{name}/infer"]
        trials["one", name, "fitserve"] = Trial(ours, native, workload)
        trials["1,000", name, "fitserve"] = Trial(ours, native, workload, records, 1000)
        if name in EXAMPLE_NAMES:
            trials["one", name, "create_app"] = Trial(mounted, native, workload)
            trials["10,000", name, "fitserve"] = Trial(ours, native, workload, records, 10_000)
            trials["v2", name, "fitserve"] = Trial(ours, v2, workload, tensors, 1000)
    folder, copies = hundred_models(home / "hundred")
    three, hundred = start(servers.fitserve(EXAMPLES)), start(servers.fitserve(folder))
    spread = [f"/models/{copy}/predict" for copy in copies]
    trials["models 3", "iris", "fitserve"] = Trial(three, spread[:1], work["iris"])
    trials["models 100", "iris", "fitserve"] = Trial(hundred, spread[:1], work["iris"])
    trials["models spread", "iris", "fitserve"] = Trial(hundred, spread, work["iris"])
    return trials


def earlier_trials(own, commit, home, start):
    """The same requests, put to fitserve as it was at a commit."""
    program = servers.program_at(commit)
    models = workloads.prepare_earlier(program, home / "earlier", home / "pipelines")
    server = start(servers.earlier(program, models))
    return {
        (kind, name, "earlier"): replace(trial, server=server, runs=[])
        for (kind, name, who), trial in own.items()
        if who == "fitserve" and not kind.startswith("models")
    }


def peer_trials(home, work, start):
    names, pipelines = list(work), home / "pipelines"
    bare, plain = start(servers.bare()), start(servers.plain(pipelines, names))
    mlserver, onnx = start(servers.mlserver(pipelines, names)), start(servers.onnx(pipelines))
    trials = {}
    for name, workload in work.items():
        v2, batched = ([f"/v2/models/{name}{end}/infer"] for end in ("", servers.BATCHED))
        if name in ("iris", "titanic"):
            trials["one", name, "bare"] = Trial(bare, ["/"], workload, tolerance=None)
            trials["one", name, "onnx"] = Trial(onnx, [f"/{name}/one"], workload, tolerance=1e-4)
            many = [f"/{name}/many"]
            trials["1,000", name, "onnx"] = Trial(onnx, many, workload, records, 1000, 1e-4)
        trials["one", name, "batching"] = Trial(mlserver, batched, workload, tensors)
        trials["one", name, "mlserver"] = Trial(mlserver, v2, workload, tensors)
        trials["one", name, "plain"] = Trial(plain, [f"/{name}/one"], workload)
        trials["1,000", name, "plain"] = Trial(plain, [f"/{name}/many"], workload, records, 1000)
        if name in EXAMPLE_NAMES:
            trials["v2", name, "mlserver"] = Trial(mlserver, v2, workload, tensors, 1000)
    return trials


def hundred_models(folder):
    """The examples and 97 more irises, with the names of the irises."""
    copies = [f"iris-{number}" for number in range(97)]
    for name in [*EXAMPLE_NAMES, *copies]:
        shutil.copytree(EXAMPLES / name.partition("-")[0], folder / name)
    return folder, ["iris", *copies]


def measure_starts(home, work, rounds):
    """Seconds to the first prediction, and megabytes resident after load on the three examples."""
    contenders = {
        "fitserve": (lambda: servers.fitserve(EXAMPLES), "/models/{}/predict"),
        "plain": (lambda: servers.plain(home / "pipelines", list(EXAMPLE_NAMES)), "/{}/one"),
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
