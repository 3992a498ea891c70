"""Claim counts beside LightGBM, and what each interface then takes: `make bench-claims`.

It exits with 1 if a deviance is over 0.5% above LightGBM's, or a training total is off by 2%.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.metrics import mean_poisson_deviance

import fitserve
from tests.public_data import FOLDER

# The target, the exposure, and the test deviance of LightGBM with cross-validated rounds.
TABLES = {
    "motor": ("nclaims", "expo", 0.53298),
    "motorcycles": ("antskad", "duration", 0.08947),
}


def microseconds(call, rows, given, **options):
    """A row's share of the processor time, over at least half a second."""
    start, calls = time.process_time(), 0
    while (spent := time.process_time() - start) < 0.5:
        call(given, **options)
        calls += 1
    return f"{1e6 * spent / calls / rows:.1f}"


def measure(name, folder):
    target, exposure, peer = TABLES[name]
    file = FOLDER / "jobs" / f"{name}.train.csv"
    known, new = pd.read_csv(file), pd.read_csv(FOLDER / "jobs" / f"{name}.test.csv")
    start = time.monotonic()
    model = fitserve.train(file, target, exposure=exposure, models=folder, progress=False)
    seconds, rows = time.monotonic() - start, new.drop(columns=target)
    flat = new[exposure] * known[target].sum() / known[exposure].sum()
    usual, own = (
        mean_poisson_deviance(new[target], each)
        for each in (flat, model.predict(rows)["prediction"])
    )
    total = known[target].sum() / model.predict(known)["prediction"].sum()
    print(f"| {name} | {usual:.5f} | {peer} | {own:.5f} | {total:.4f} | {seconds:.0f} |")
    for title, given, count in (
        ("alone", model.description["example"], 1),
        ("frame", rows, len(rows)),
    ):
        times = (
            microseconds(model.predict, count, given),
            microseconds(model.predict, count, given, interval=0.9),
            microseconds(model.explain, count, given, reasons=3),
        )
        print(f"  µs a row, {title}: predict, interval, explain:", *times, file=sys.stderr)
    return own <= 1.005 * peer and abs(total - 1) <= 0.02


def main():
    print("| Table | A flat rate | LightGBM | fitserve | Actual / expected in training | Seconds |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        met = [measure(name, Path(folder)) for name in sys.argv[1:] or TABLES]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
