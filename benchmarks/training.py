"""Trains on real files and on large made-up tables, and prints scores, time and peak memory.

    FITSERVE_DATA_DIR=DATA python -m benchmarks.training [NAME...]

Each run is the whole `fitserve train` command in a process of its own. The exit status is 1 if a
run misses its score, its time or its memory.
"""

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

from tests.processes import FITSERVE
from tests.public_data import public_file
from tests.training.real_files import REAL_FILES

MOST_SECONDS = 60
LARGE_ROWS, LARGE_SECONDS, LARGE_MEGABYTES = 100_000, 120, 2_000
WIDE_COLUMNS, WIDE_MEGABYTES = 5_000, 1_000


@dataclass(frozen=True)
class Training:
    model: dict
    seconds: float
    cpu_seconds: float
    megabytes: float


def train(file, *options) -> Training:
    """Processor time and memory are those of all its processes, looked at ten times a second."""
    command = [FITSERVE, "train", file, *options, "--json"]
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
            sys.exit(f"Training on {file} failed:\n{messages.read()}")
        return Training(json.load(out), seconds, sum(cpu.values()), peak / 1e6)


def train_and_discard(file, *options) -> Training:
    with tempfile.TemporaryDirectory() as folder:
        return train(file, *options, "--models", folder)


def made_up(rows: int, path: Path) -> Path:
    """Twenty columns of mixed types, some with gaps, and two classes that no line parts."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 12)).round(4)
    frame = pd.DataFrame(x, columns=[f"number_{n}" for n in range(12)])
    frame["number_11"] = frame["number_11"].mask(random.random(rows) < 0.1)
    frame["count"] = random.poisson(3, rows)
    frame["member"] = random.choice(["yes", "no"], rows)
    frame["day"] = np.datetime64("2020-01-01") + random.integers(0, 1500, rows).astype("m8[D]")
    odds = x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]) + 0.5 * x[:, 4] ** 2 - 0.5
    for size in (3, 8, 20, 50, 500):
        codes = random.integers(0, size, rows)
        frame[f"category_{size}"] = [f"kind {code}" for code in codes]
        odds += 0.4 * random.normal(size=size)[codes]
    frame["label"] = np.where(random.logistic(size=rows) < 2 * odds, "yes", "no")
    frame.to_csv(path, index=False)
    return path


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
    if chosen("made-up"):
        with tempfile.TemporaryDirectory() as folder:
            small, large = (
                train_and_discard(made_up(rows, Path(folder) / "table.csv"), "--target", "label")
                for rows in (LARGE_ROWS // 10, LARGE_ROWS)
            )
        met = large.seconds < LARGE_SECONDS and large.megabytes < LARGE_MEGABYTES
        met &= large.cpu_seconds <= 10 * small.cpu_seconds
        show("made-up, 20 columns", small, "accuracy", "", True)
        results.append(show("made-up, 20 columns", large, "accuracy", "", met))
    if chosen("wide"):
        with tempfile.TemporaryDirectory() as folder:
            run = train_and_discard(wide(Path(folder) / "table.csv"), "--target", "label")
        met = run.seconds < MOST_SECONDS and run.megabytes < WIDE_MEGABYTES
        results.append(show(f"wide, {WIDE_COLUMNS:,} columns", run, "accuracy", "", met))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main(sys.argv[1:])
