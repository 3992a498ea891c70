"""How often training reads real tables rightly with only --target: `make bench-guesses`.

The labels are in guesses.toml. The thresholds were chosen on the first half, which is every other
table by name. It exits with 1 if a half misses a bound or any table fails.
"""

import argparse
import io
import sys
import tempfile
import time
import tomllib
import warnings
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import fitserve
from fitserve.errors import ChoiceRequired, FitserveError
from fitserve.options import TrainOptions
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table
from fitserve.tables.table import Table
from fitserve.training.preparation.prepare import prepare
from fitserve.training.recipe.options import recipe_for
from tests.processes import fitserve as run
from tests.public_data import FOLDER

LEAST_FOUND, MOST_FALSE_ALARMS = 0.9, 0.05
RIGHT = {"independent": "random", "grouped": "group", "ordered": "time"}


def tables() -> list[tuple[str, str, str]]:
    labels = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return sorted((name, kind, target) for kind in labels for name, target in labels[kind].items())


def disguised(table: Table, target: str) -> Table:
    """With other names for all columns but the target, and the rows in another order."""
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    names = {name: f"v{n}" for n, name in enumerate(table.columns)} | {target: target}
    return Table({names[name]: cells for name, cells in table.columns.items()})


def reading(path: Path, target: str, disguise: bool) -> tuple[str, dict]:
    """The kind of validation, 'asked' or 'refused', and the options that answer a question."""
    try:
        table = read_table(path, ReadOptions())
        table = disguised(table, target) if disguise else table
        data, _ = prepare(table, recipe_for(path, TrainOptions(target=target)))
    except ChoiceRequired as question:
        return "asked", dict(question.choices[0].options)
    except FitserveError:
        return "refused", {}
    return data.structure.validation.kind, {}


def scores_its_rows(path: Path, target: str, answer: dict) -> bool:
    with tempfile.TemporaryDirectory() as models, redirect_stderr(io.StringIO()):
        options = {"name": "m", "effort": "quick", "progress": False} | answer
        fitserve.train(path, target, models=models, **options)
        return run("predict", "m", path, "--models", models).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Only the tables whose names hold one of these.")
    parser.add_argument("--half", type=int, choices=(1, 2))
    parser.add_argument("--no-models", action="store_true", help="Do not train and score too.")
    parser.add_argument("--disguise", action="store_true", help="Rename and shuffle each table.")
    given = parser.parse_args()
    counts, failed = {1: Counter(), 2: Counter()}, []
    for number, (name, kind, target) in enumerate(tables()):
        half, path = 1 + number % 2, FOLDER / "corpus" / f"{name}.csv"
        if given.half not in (None, half) or not any(map(name.__contains__, given.names or [""])):
            continue
        started = time.process_time()
        read, answer = reading(path, target, given.disguise)
        seconds = time.process_time() - started
        is_right = read == RIGHT.get(kind) or (read == "asked" and kind != "independent")
        side = kind if kind in ("independent", "unfit") else "dependent"
        counts[half].update([side, (side, is_right)])
        is_trained = not (given.no_models or given.disguise or read == "refused")
        mark = "" if is_right or kind == "unfit" else "WRONG"
        if is_trained and not scores_its_rows(path, target, answer):
            failed.append(name)
            mark = "FAILS"
        print(f"{half} {name:42} {kind:12} {read:8} {seconds:4.1f} s {mark:6}{answer or ''}")
    is_met = not failed
    for half, count in counts.items():
        found, alarms = count["dependent", True], count["independent", False]
        print(
            f"Half {half}: {found} of {count['dependent']} grouped or ordered tables were read "
            f"rightly or asked about, and {alarms} of {count['independent']} independent ones "
            "were misread or asked about."
        )
        is_met &= found >= LEAST_FOUND * count["dependent"]
        is_met &= alarms <= MOST_FALSE_ALARMS * count["independent"]
    if failed:
        print("These models do not score their own rows:", *failed)
    return int(not is_met)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        sys.exit(main())
