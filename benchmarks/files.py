"""Scores a million Titanic rows with `fitserve predict`, and with pandas and scikit-learn.

    python -m benchmarks.files [ROWS]

Both read the same CSV file, use the same fitted model and write the same columns, each in a process
of its own. The exit status is 1 if fitserve is slower, takes too much memory or disagrees.
"""

import csv
import math
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import timed
from fitserve.store.folder import EXAMPLES
from tests.processes import FITSERVE
from tests.public_data import public_file

MOST_MEGABYTES = 300
REPEATS = 3

PANDAS = """
import sys
import joblib
import pandas as pd

pipeline = joblib.load(sys.argv[1])
frame = pd.read_csv(sys.argv[2], dtype={"pclass": str})
probabilities = pipeline.predict_proba(frame)
frame["prediction"] = pipeline.classes_[probabilities.argmax(axis=1)]
frame[["probability_died", "probability_survived"]] = probabilities
frame.to_csv(sys.argv[3], index=False)
"""


def write_passengers(path: Path, rows: int) -> None:
    """Real rows drawn at random. Each gets a fare of its own, so that no cache can flatter."""
    with public_file("titanic.csv").open(newline="") as file:
        real = list(csv.DictReader(file))
    chance = random.Random(0)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, real[0], lineterminator="\n")
        writer.writeheader()
        for _ in range(rows):
            row = chance.choice(real)
            writer.writerow(row | {"fare": round(float(row["fare"]) * chance.uniform(0.9, 1), 4)})


def agree(one: Path, other: Path) -> bool:
    with one.open(newline="") as first, other.open(newline="") as second:
        pairs = zip(csv.DictReader(first), csv.DictReader(second), strict=True)
        name = "probability_survived"
        return all(math.isclose(float(a[name]), float(b[name]), abs_tol=1e-9) for a, b in pairs)


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        data, ours, theirs = (Path(folder) / f"{name}.csv" for name in ("in", "ours", "theirs"))
        write_passengers(data, rows)
        predict = (FITSERVE, "predict", "titanic", data, "--models", EXAMPLES, "--version", "1")
        pandas = (sys.executable, "-c", PANDAS, EXAMPLES / "titanic/1/model.joblib", data, theirs)
        # Turn about, so that a drift in the machine's speed falls on both.
        runs = [(timed(*predict, "-o", ours), timed(*pandas)) for _ in range(REPEATS)]
        same = agree(ours, theirs)
    fitserve, peer = (sorted(each)[REPEATS // 2] for each in zip(*runs, strict=True))
    print(f"{rows:,} rows, the median of {REPEATS} runs\n")
    print("| | Seconds | CPU seconds | Peak MB |\n| --- | --- | --- | --- |")
    for name, run in [("fitserve predict", fitserve), ("pandas and scikit-learn", peer)]:
        print(f"| {name} | {run.seconds:.1f} | {run.cpu_seconds:.1f} | {run.megabytes:.0f} |")
    checks = {
        "the probabilities differ": not same,
        "fitserve is slower": fitserve.seconds > peer.seconds,
        f"fitserve takes over {MOST_MEGABYTES} MB": fitserve.megabytes > MOST_MEGABYTES,
    }
    if misses := [miss for miss, happened in checks.items() if happened]:
        sys.exit(f"Missed: {', '.join(misses)}.")


if __name__ == "__main__":
    main()
