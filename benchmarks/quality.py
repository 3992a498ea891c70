"""`make bench-quality`: each table of FITSERVE_DATA_DIR/arena, beside CatBoost and AutoGluon.

fitserve is told only the target, and the groups where it asks for them. The exit status is 1 if a
figure misses its bound.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import servers, wrk
from benchmarks.arena import PEERS, TABLES, Table
from benchmarks.training import train
from fitserve.store.folder import EXAMPLES
from tests.processes import FITSERVE

MOST_MEAN_RATIO, MOST_RATIO = {"normal": 0.985, "thorough": 0.97}, 1.1
MOST_SECONDS, MOST_MEMORY, MOST_SIZE, LEAST_SPEED = 60, 2_000, 20, 0.25
COVERED, LEAST_OF_WIDEST = (0.87, 0.93), 0.84
IRIS = b'{"sepal_length": 6.1, "sepal_width": 2.8, "petal_length": 4.7, "petal_width": 1.2}'


def answers_of(table: Table, models: Path) -> pd.DataFrame:
    command = [FITSERVE, "predict", table.name, table.path("test"), "--models", models]
    command += ["--interval", "0.9"] if table.task == "regression" else []
    subprocess.run([*command, "-o", out := models.parent / "answers.csv"], capture_output=True)
    return pd.read_csv(out, dtype={"prediction": str})


def coverage(table: Table, answers: pd.DataFrame) -> tuple[float | None, float | None]:
    """The share of rows inside their intervals: of all, and of the quarter with the widest."""
    if "lower" not in answers:
        return None, None
    inside = answers[table.target].between(answers["lower"], answers["upper"])
    widths = answers["upper"] - answers["lower"]
    return inside.mean(), inside[widths >= widths.quantile(0.75)].mean()


def speed(table: Table, models: Path) -> float:
    """Its one-row requests a second over iris's, from one server, in interleaved rounds."""
    shutil.copytree(EXAMPLES / "iris", models / "iris")
    rows = pd.read_csv(table.path("test"), keep_default_na=False, nrows=500)
    bodies = [
        json.dumps(row).encode() for row in rows.drop(columns=table.target).to_dict("records")
    ]
    path = f"/models/{table.name}/predict"
    with servers.fitserve(models) as server:
        own = [(path, each) for each in bodies if server.http.post(path, content=each).is_success]
        loads = own, [("/models/iris/predict", IRIS)]
        rounds = [[wrk.run(server.port, each, 32, 1).rate for each in loads] for _ in range(3)]
    return statistics.median(ours / iris for ours, iris in rounds)


def figure(value: float | None, form: str, low: float = 0, high: float = float("inf")) -> str:
    if value is None:
        return ""
    return format(value, form) + ("" if low <= value <= high else " MISSED")


def judge(table: Table, options: argparse.Namespace) -> tuple[dict[str, str], float | None]:
    """The cells of its line, and its loss over the better peer's."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = ["--target", table.target, "--name", table.name, "--effort", options.effort]
        arguments += ["--group", table.group] if table.group else []
        run = train(table.path("train"), *arguments, "--models", models := Path(scratch, "models"))
        answers = answers_of(table, models)
        size = sum(path.stat().st_size for path in (models / table.name).rglob("*")) / 1e6
        rate = None if options.no_speed else speed(table, models)
    loss, peers = table.loss(answers), dict.fromkeys(PEERS)
    ratio = accuracy = None
    if table.least_accuracy:
        accuracy = table.accuracy(answers)
    elif options.no_peers:
        ratio = loss / table.peers_best
    else:
        peers = {p: table.peer_loss(p, options.peer_seconds, options.peer_python) for p in PEERS}
        ratio = loss / min(peers.values())
    reported = run.model["metrics"]["rmse" if table.task == "regression" else "log_loss"]
    covered, widest = coverage(table, answers)
    is_thorough = options.effort == "thorough"
    most_seconds = float("inf") if is_thorough else MOST_SECONDS
    return {
        "Table": table.name,
        "Loss": figure(loss, ",.5g"),
        **{peer: figure(own, ",.5g") for peer, own in peers.items()},
        "Ratio": figure(ratio, ".3f", high=MOST_RATIO),
        "Accuracy": figure(accuracy, ".4f", table.least_accuracy),
        "Reported / real": figure(reported / loss, ".2f", *table.honest or ()),
        "Covered": figure(covered, ".1%", *COVERED if table.independent else ()),
        "Widest quarter": figure(widest, ".1%", LEAST_OF_WIDEST if table.independent else 0),
        "Refused": figure(answers["error"].count(), "d", high=0),
        "Seconds": figure(run.seconds, ".0f", high=most_seconds),
        "CPU seconds": figure(run.cpu_seconds, ".0f"),
        "Peak MB": figure(run.megabytes, ".0f", high=MOST_MEMORY),
        "Size, MB": figure(size, ".1f", high=MOST_SIZE),
        "Rate / iris": figure(rate, ".2f", LEAST_SPEED / 2 if is_thorough else LEAST_SPEED),
        "Model": run.model["estimator"],
    }, ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="by default, all of them")
    parser.add_argument("--effort", choices=["quick", "normal", "thorough"], default="normal")
    parser.add_argument("--no-peers", action="store_true", help="use the peers' last figures")
    parser.add_argument("--no-speed", action="store_true", help="start no server, and need no wrk")
    parser.add_argument("--peer-seconds", type=int, default=60, help="AutoGluon's time limit")
    parser.add_argument("--peer-python", type=Path, help="a Python that has the peers already")
    options = parser.parse_args()
    if unknown := set(options.tables) - {table.name for table in TABLES}:
        parser.error(f"there is no table {min(unknown)}")
    lines, ratios = [], []
    for table in TABLES:
        if table.name in options.tables or not options.tables:
            cells, ratio = judge(table, options)
            if not lines:
                print(f"| {' | '.join(cells)} |\n{'| --- ' * len(cells)}|")
            lines.append(f"| {' | '.join(cells.values())} |")
            print(lines[-1], flush=True)
            ratios += [ratio] if ratio and table.independent else []
    if ratios:
        most = MOST_MEAN_RATIO.get(options.effort, MOST_RATIO)
        mean = figure(statistics.geometric_mean(ratios), ".3f", high=most)
        lines.append(f"\nGeometric mean of the independent tables' ratios: {mean}")
        print(lines[-1])
    sys.exit(any("MISSED" in line for line in lines))


if __name__ == "__main__":
    main()
