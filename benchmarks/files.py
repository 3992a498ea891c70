"""Scores large files with `fitserve predict`, and by hand with Polars and LightGBM.

    python -m benchmarks.files [ROWS [RUNS]]

Both read the same file, use the same trees and write the same columns, each in a process of its own
that is timed whole. The exit status is 1 if fitserve is too slow, too large or disagrees.
"""

import compileall
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import large_tables
from benchmarks.commands import Run
from benchmarks.large_tables import PLAIN, SPARSE, WIDE, Shape
from tests.processes import FITSERVE, ROOT

LEAST_RATIO = 2
MOST_MEGABYTES = 400

BY_HAND = """
import sys
sys.modules.update(sklearn=None, pandas=None)  # LightGBM would load them, and needs neither.
import lightgbm
import polars as pl

model, source, out = sys.argv[1:]
booster, is_csv = lightgbm.Booster(model_file=model), source.endswith(".csv")
table = pl.read_csv(source, try_parse_dates=True) if is_csv else pl.read_parquet(source)
categories = zip(("plan", "channel", "region", "product", "city"), booster.pandas_categorical)
codes = {name: pl.col(name).cast(pl.Enum(own), strict=False) for name, own in categories}
features = [codes.get(name, pl.col(name.removesuffix("_days"))) for name in booster.feature_name()]
numbers = table.select(feature.to_physical().cast(pl.Float64) for feature in features)
chance = booster.predict(numbers.to_numpy(order="c"))
table = table.with_columns(
    prediction=(chance > 0.5).astype("int64"), probability_0=1 - chance, probability_1=chance
)
table.write_csv(out) if is_csv else table.write_parquet(out, compression="snappy")
"""


def timed(*command) -> Run:
    """From a small process, since a child's peak memory starts at its parent's."""
    code = (
        "import pickle, sys; from benchmarks.commands import timed; "
        "pickle.dump(timed(*sys.argv[1:]), sys.stdout.buffer)"
    )
    return pickle.loads(subprocess.check_output([sys.executable, "-c", code, *command], cwd=ROOT))


def compared(title: str, rows: int, suffix: str, shape: Shape, runs: int) -> list[str]:
    """Prints a row of the table, and returns what was missed."""
    data, models = large_tables.file(rows, suffix, shape), large_tables.imported(shape)
    trees = large_tables.CACHE / f"{shape.name}.txt"
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = (Path(folder) / f"{name}.{suffix}" for name in ("ours", "theirs"))
        predict = (FITSERVE, "predict", shape.name, data, "--models", models, "-o", ours)
        by_hand = (sys.executable, "-c", BY_HAND, trees, data, theirs)
        # Turn about, so that a drift in the machine's speed falls on both.
        pairs = [(timed(*predict), timed(*by_hand)) for _ in range(runs)]
        same = agree(ours, theirs, rows)
    fitserve, peer = (sorted(each)[runs // 2] for each in zip(*pairs, strict=True))
    ratio = peer.seconds / fitserve.seconds
    print(f"| {title} | {rows:,} | {shown(fitserve)} | {shown(peer)} | {ratio:.1f}× |", flush=True)
    checks = {
        "the answers differ": not same,
        f"under {LEAST_RATIO} times as fast": shape is PLAIN and ratio < LEAST_RATIO,
        f"over {MOST_MEGABYTES} MB": fitserve.megabytes > MOST_MEGABYTES,
    }
    return [f"{title}: {miss}" for miss, happened in checks.items() if happened]


def agree(ours: Path, theirs: Path, rows: int) -> bool:
    scan = pl.scan_csv if ours.suffix == ".csv" else pl.scan_parquet
    names = ["x0", "prediction", "probability_0", "probability_1"]
    one, other = (scan(path).select(names).collect().to_numpy() for path in (ours, theirs))
    return len(one) == rows and np.allclose(one, other, rtol=0, atol=1e-9, equal_nan=True)


def shown(run: Run) -> str:
    return f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB"


def main() -> None:
    rows, runs = (*map(int, sys.argv[1:]), *(1_000_000, 3)[len(sys.argv) - 1 :])
    compileall.compile_dir(ROOT / "app", quiet=1)  # As an installed package is.
    print("| File | Rows | `fitserve predict` | Polars and LightGBM | Ratio |")
    print("| --- | ---: | ---: | ---: | ---: |")
    misses = [
        *compared("CSV", rows, "csv", PLAIN, runs),
        *compared("Parquet", rows, "parquet", PLAIN, runs),
        *compared("CSV with 30% of its cells empty", rows, "csv", SPARSE, runs),
        *compared("CSV with 300 numbers", rows // 10, "csv", WIDE, runs),
    ]
    if misses:
        sys.exit(f"Missed: {'; '.join(misses)}.")


if __name__ == "__main__":
    main()
