"""Forecasts real tables beside statsforecast and mlforecast, and times many series.

    FITSERVE_DATA_DIR=DATA python -m benchmarks.forecasts [--no-peers] [tables] [panels] [many]

A time is that of whole commands: `fitserve train` and `fitserve predict`, or one process that runs
the four peers. The exit status is 1 if a target is missed.
"""

import io
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import servers
from benchmarks.training import train
from fitserve import load
from tests.forecasting.made_up import sales, split
from tests.processes import fitserve
from tests.public_data import FOLDER

TABLES = {"stores": 52, "christmas": 52, "tourism": 4, "offences": 12, "transport": 7}
"""Each with its season. The last two columns are the date and the target."""
PANELS = {
    "walmart": ("Store", "Date", "Weekly_Sales"),
    "cigar": ("state", "year", "sales"),
    "guns": ("state", "year", "violent"),
    "airfare": ("id", "year", "fare"),
    "gasoline": ("country", "year", "lgaspcar"),
}
OF_PEERS, OF_NAIVE, OF_LAST, COVERED = 0.95, 1.1, 0.97, (0.85, 0.95)
MANY_SERIES = 10_000


def files(name):
    return [FOLDER / "jobs" / f"{name}.{part}.csv" for part in ("train", "test")]


def forecast(rows, test, series, period, target, folder):
    """The test file's answers, with whether each interval held, and both commands' seconds."""
    truth = pd.read_csv(test)
    options = [word for name in series for word in ("--series", name)]
    options += ["--time", period, "--horizon", str(truth[period].nunique()), "--target", target]
    seconds = train(rows, *options, "--name", "model", "--models", folder).seconds
    start = time.perf_counter()
    done = fitserve("predict", "model", test, "--interval", "0.9", "--models", folder)
    seconds += time.perf_counter() - start
    if done.returncode:
        sys.exit(f"Forecasting {test} failed:\n{done.stderr}")
    answers = pd.read_csv(io.StringIO(done.stdout))
    answers["held"] = truth[target].between(answers["lower"], answers["upper"])
    return answers, seconds


def peers(rows, horizon, season, folder):
    """Their mean forecast, by series and then by period, and their seconds."""
    python, out = servers.forecasters(), Path(folder) / "peers.csv"
    command = [python, servers.PEERS / "forecasters.py", rows, str(horizon), str(season), out]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return pd.read_csv(out).mean(axis=1).to_numpy(), time.perf_counter() - start


def table_row(name, season, folder, with_peers):
    rows, test = map(pd.read_csv, files(name))
    *series, period, target = rows.columns
    answers, seconds = forecast(*files(name), series, period, target, folder)
    past, truth, ours = (
        each.pivot(index=series, columns=period, values=target).to_numpy(float)
        for each in (rows, test, test.assign(**{target: answers["prediction"]}))
    )
    scale, horizon = np.abs(past[:, season:] - past[:, :-season]).mean(axis=1), truth.shape[1]

    def mase(forecasts):
        return (np.abs(forecasts.reshape(truth.shape) - truth).mean(axis=1) / scale).mean()

    row = {
        "MASE": mase(ours),
        "Seasonal naive": mase(past[:, np.arange(horizon) % season - season]),
    }
    row |= {"Covered": answers["held"].mean(), "Seconds": seconds}
    if with_peers:
        theirs, their_seconds = peers(files(name)[0], horizon, season, folder)
        row |= {"Peers' mean": mase(theirs), "Peers' seconds": their_seconds}
    return row


def panel_row(name, series, period, target, folder):
    rows, test = map(pd.read_csv, files(name))
    answers, seconds = forecast(*files(name), [series], period, target, folder)
    last = test[series].map(rows.groupby(series)[target].last())
    ours, naive = (
        np.sqrt(((own - test[target]) ** 2).mean()) for own in (answers.prediction, last)
    )
    return {
        "RMSE": ours,
        "Last value": naive,
        "Covered": answers["held"].mean(),
        "Seconds": seconds,
    }


def many_series(folder):
    rows, test = split(sales(MANY_SERIES, 72), 12)
    rows.to_csv(path := Path(folder) / "many.csv", index=False)
    options = ["--series", "shop", "--time", "day", "--horizon", "12", "--target", "sales"]
    run = train(path, *options, "--models", folder)
    model, asked = load("many", models=folder), test[["shop", "day"]]
    whole = min(timeit.repeat(lambda: model.predict(asked), number=1, repeat=3))
    rows[:2000].to_csv(path := Path(folder) / "plain.csv", index=False)
    train(path, "--time", "day", "--target", "sales", "--effort", "quick", "--models", folder)
    row = {"shop": "s7", "day": "2024-03-01"}
    ours, plain = (
        min(timeit.repeat(lambda own=own: own.predict(row), number=1000, repeat=9)) * 1000
        for own in (model, load("plain", models=folder))
    )
    print(
        f"{MANY_SERIES:,} series of 60 months train in {run.seconds:.1f} s and "
        f"{run.megabytes:,.0f} MB, and their next 12 are scored in {1000 * whole:.0f} ms. One row "
        f"takes {ours:.1f} µs in Python, and {plain:.1f} µs for a regression on the same columns."
    )


def printed(rows):
    table = pd.DataFrame(rows).T
    print(f"| Table | {' | '.join(table)} |\n| --- |{' ---: |' * table.shape[1]}")
    for name, row in table.iterrows():
        forms = {"Covered": ".1%", "Seconds": ".1f", "Peers' seconds": ".1f"}
        cells = (format(x, forms.get(n, ",.3f" if x < 100 else ",.0f")) for n, x in row.items())
        print(f"| `{name}` | {' | '.join(cells)} |")
    print()
    return table


def main(*parts):
    with_peers, missed, covered = "--no-peers" not in parts, [], []
    parts = {*parts} - {"--no-peers"} or {"tables", "panels", "many"}

    def judge(what, value, least, most):
        print(f"{what}: {value:.3f}, and the target is {least} to {most}")
        missed.append(not least <= value <= most)

    def in_folder(run, *arguments, **options):
        with tempfile.TemporaryDirectory() as folder:
            return run(*arguments, folder, **options)

    if "tables" in parts:
        rows = {n: in_folder(table_row, n, own, with_peers=with_peers) for n, own in TABLES.items()}
        covered += [*(table := printed(rows))["Covered"]]
        judge(
            "Worst MASE over seasonal naive's",
            max(table.MASE / table["Seasonal naive"]),
            0,
            OF_NAIVE,
        )
        if with_peers:
            ratio = np.exp(np.log(table.MASE / table["Peers' mean"]).mean())
            judge("MASE over the peers', as a geometric mean", ratio, 0, OF_PEERS)
            judge(
                "Time over the peers'", table.Seconds.sum() / table["Peers' seconds"].sum(), 0, 0.5
            )
    if "panels" in parts:
        rows = {name: in_folder(panel_row, name, *own) for name, own in PANELS.items()}
        covered += [*(table := printed(rows))["Covered"]]
        ratio = np.exp(np.log(table.RMSE / table["Last value"]).mean())
        judge("RMSE over the last value's, as a geometric mean", ratio, 0, OF_LAST)
    if covered:
        judge("Covered by 90% intervals, as a mean of the tables", np.mean(covered), *COVERED)
    if "many" in parts:
        in_folder(many_series)
    sys.exit(any(missed))


if __name__ == "__main__":
    main(*sys.argv[1:])
