"""Trains on real files and on large made-up tables, and prints scores, time and peak memory.

    FITSERVE_DATA_DIR=DATA python -m benchmarks.training [NAME...]
    python -m benchmarks.training --rows 1000000 [--rows ...] [--alone]

The second form times a made-up table beside LightGBM, unless it is to be `--alone`.
Each run is the whole `fitserve train` command in a process of its own. The exit status is 1 if a
run misses its score, its time or its memory.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from sklearn.metrics import log_loss

import fitserve
from tests.processes import FITSERVE
from tests.public_data import public_file
from tests.training.real_files import REAL_FILES

MOST_SECONDS = 60
FRESH_ROWS, MOST_OVER_LIGHTGBM = 200_000, 1.5
LARGE_MEGABYTES = {1_000_000: 2_000, 10_000_000: 12_000}
WIDE_COLUMNS, WIDE_MEGABYTES = 5_000, 1_000


@dataclass(frozen=True)
class Training:
    model: dict
    seconds: float
    cpu_seconds: float
    megabytes: float


def train(file, *options) -> Training:
    return measured([FITSERVE, "train", file, *options, "--json"])


def measured(command) -> Training:
    """Processor time and memory are those of all its processes, looked at ten times a second."""
    cpu, peak, start = {}, 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as messages:
        parent = psutil.Popen(command, stdout=out, stderr=messages)
        while parent.poll() is None:
            with suppress(psutil.Error):
                family = [parent, *parent.children(recursive=True)]
                cpu |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        out.seek(0)
        messages.seek(0)
        if parent.returncode:
            sys.exit(f"{command} failed:\n{messages.read()}")
        return Training(json.loads(out.read() or "{}"), seconds, sum(cpu.values()), peak / 1e6)


def train_and_discard(file, *options) -> Training:
    with tempfile.TemporaryDirectory() as folder:
        return train(file, *options, "--models", folder)


def wide(path: Path) -> Path:
    """200 rows of many columns, most of them numbers, of which two tell the class."""
    random = np.random.default_rng(0)
    kinds = [
        *[lambda: random.normal(size=200).round(3)] * 7,
        lambda: random.integers(0, 30, 200),
        lambda: random.choice(["red", "green", "blue"], 200),
        lambda: random.choice(["yes", "no"], 200),
    ]
    columns = {f"c{n}": kinds[n % len(kinds)]() for n in range(WIDE_COLUMNS)}
    label = np.where(columns["c0"] + columns["c1"] > 0, "yes", "no")
    pd.DataFrame(columns | {"label": label}).to_csv(path, index=False)
    return path


def show(name: str, run: Training, metric: str, wanted: str, met: bool) -> bool:
    model = run.model
    cells = [name, f"{model['rows']:,}", model["estimator"]]
    cells += [f"{metric} {model['metrics'][metric]:.3f}", wanted]
    cells += [f"{run.seconds:.0f}", f"{run.cpu_seconds:.0f}", f"{run.megabytes:.0f}"]
    print(f"| {' | '.join(cells)} |{'' if met else ' MISSED'}", flush=True)
    return met


def beside_lightgbm(rows: int, alone: bool) -> bool:
    """Both are scored on fresh rows of the same population."""
    import lightgbm

    from benchmarks import large_tables, lightgbm_training

    file, target = large_tables.file(rows, "csv"), large_tables.TARGET
    fresh = large_tables.file(FRESH_ROWS, "csv", seed=7)
    frame = pd.read_csv(fresh)
    truth = frame.pop(target)

    def shown(name: str, run: Training, chances) -> float:
        loss = log_loss(truth, chances)
        cells = f"{run.seconds:.0f} | {run.cpu_seconds:.0f} | {run.megabytes:,.0f} | {loss:.4f}"
        print(f"| {rows:,} | {name} | {cells} |", flush=True)
        return loss

    with tempfile.TemporaryDirectory() as folder:
        own = train(file, "--target", target, "--name", "large", "--models", folder)
        chances = fitserve.load("large", models=folder).predict_proba(frame)["probability_1"]
        own_loss = shown("fitserve", own, chances)
        if own.megabytes > LARGE_MEGABYTES.get(rows, np.inf) or alone:
            return own.megabytes <= LARGE_MEGABYTES.get(rows, np.inf)
        saved = Path(folder) / "lightgbm.txt"
        peer = measured([sys.executable, "-m", lightgbm_training.__name__, file, target, saved])
        features = lightgbm_training.read(fresh, lightgbm_training.read(file)[1])[0].drop(target)
        chances = lightgbm.Booster(model_file=saved).predict(features.to_numpy())
    is_as_good = own_loss <= shown("LightGBM", peer, chances)
    return is_as_good and (rows < 1_000_000 or own.seconds <= MOST_OVER_LIGHTGBM * peer.seconds)


def main(names: list[str]) -> None:
    def chosen(name: str) -> bool:
        return not names or any(part in name for part in names)

    print("| File | Rows | Model | Score | Goal | Seconds | CPU seconds | Peak MB |")
    print("| --- " * 8 + "|")
    results = []
    for file in filter(lambda file: chosen(file.name), REAL_FILES):
        run = train_and_discard(public_file(file.name), *file.options)
        met = file.low <= run.model["metrics"][file.metric] <= file.high
        wanted = f"{file.low}" + (f" to {file.high}" if file.high < 1 else " or more")
        met &= run.seconds < MOST_SECONDS
        results.append(show(Path(file.name).name, run, file.metric, wanted, met))
    if chosen("wide"):
        with tempfile.TemporaryDirectory() as folder:
            run = train_and_discard(wide(Path(folder) / "table.csv"), "--target", "label")
        met = run.seconds < MOST_SECONDS and run.megabytes < WIDE_MEGABYTES
        results.append(show(f"wide, {WIDE_COLUMNS:,} columns", run, "accuracy", "", met))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rows", type=int, action="append")
    parser.add_argument("--alone", action="store_true")
    given = parser.parse_args()
    if not given.rows:
        main(given.names)
    print("| Rows | Tool | Seconds | CPU seconds | Peak MB | Log loss |")
    print("| ---: | --- | ---: | ---: | ---: | ---: |")
    results = [beside_lightgbm(rows, given.alone) for rows in given.rows]
    sys.exit(0 if all(results) else 1)
