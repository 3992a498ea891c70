"""`make bench-frames`: a large frame by `load` and by `Client`, and its rows as JSON records."""

import argparse
import statistics
import sys
import tempfile
import time
from functools import partial

import numpy as np
import polars as pl

import fitserve
from benchmarks import large_tables, servers
from benchmarks.large_tables import LEVELS, PLAIN, SPARSE, TARGET
from benchmarks.trials import Trial, records, run_in_turn
from benchmarks.workloads import Workload
from tests.processes import Server

_RECORDS = 6000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows = [*frame_rows(options.rows, options.rounds), json_row(options.rounds)]
    print("| Work | Beside | fitserve, rows a second | The peer | Times the peer |")
    print("| --- | --- | ---: | ---: | ---: |")
    for work, peer, ours, theirs, _ in rows:
        rates = " | ".join(f"{float(f'{rate:.3g}'):,.0f}" for rate in (ours, theirs))
        print(f"| {work} | {peer} | {rates} | {ours / theirs:.1f} |")
    sys.exit(0 if all(ours >= goal * theirs for _, _, ours, theirs, goal in rows) else 1)


def frame_rows(rows: int, rounds: int):
    """LightGBM is spared the step that turns the date into a number."""
    models = large_tables.imported(PLAIN)
    pipeline, model = large_tables.pipeline(PLAIN), fitserve.load(PLAIN.name, models)
    whole, sparse = (
        large_tables.frame(rows, shape, seed=2).drop(columns=TARGET) for shape in (PLAIN, SPARSE)
    )
    sparse["member"] = whole["member"]  # LightGBM's pipeline takes no missing boolean.
    strings = pl.from_pandas(whole.astype(dict.fromkeys(LEVELS, "str")))
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server("--models", models) as server,
        Server("--models", models, "--record", f"{scratch}/log.sqlite") as recording,
        fitserve.Client(server.url) as client,
        fitserve.Client(recording.url) as recorded,
    ):
        cases = [
            ("A pandas frame, by `load`", whole, partial(model.predict_proba, whole), 4),
            ("A Polars frame of strings", whole, partial(model.predict_proba, strings), 4),
            (
                "30% missing, with warnings",
                sparse,
                partial(model.predict_proba, sparse, missing="fill"),
                2,
            ),
            (
                "A pandas frame, by `Client`",
                whole,
                partial(client.predict_proba, PLAIN.name, whole),
                2,
            ),
            ("With `--record`", whole, partial(recorded.predict_proba, PLAIN.name, whole), 0),
        ]
        for work, frame, ours, goal in cases:
            theirs = partial(pipeline[-1].predict_proba, pipeline[:-1].transform(frame))
            seconds = _seconds(theirs, rounds)  # First, since a log is written after its answers.
            np.testing.assert_allclose(ours()["probability_1"], theirs()[:, 1], 0, 1e-9)
            yield (
                work,
                "LightGBM's `predict_proba`",
                rows / _seconds(ours, rounds),
                rows / seconds,
                goal,
            )


def _seconds(call, rounds: int) -> float:
    taken = []
    for _ in range(rounds):
        began = time.perf_counter()
        call()
        taken.append(time.perf_counter() - began)
    return statistics.median(taken)


def json_row(rounds: int):
    pipeline, frame = large_tables.pipeline(PLAIN), large_tables.frame(_RECORDS, seed=2)
    frame = frame.drop(columns=TARGET)
    rows = frame.assign(joined=frame["joined"].dt.strftime("%Y-%m-%d")).to_dict("records")
    workload = Workload(PLAIN.name, rows, pipeline.predict_proba(frame))
    booster = large_tables.CACHE / f"{PLAIN.name}.txt"
    columns = [*pipeline[:-1].transform(frame.head()).columns]
    columns = ["joined" if name.startswith("joined") else name for name in columns]
    with (
        servers.fitserve(large_tables.imported(PLAIN)) as server,
        servers.onnx_table(booster, columns, [*LEVELS]) as peer,
    ):
        ours = Trial(server, [f"/models/{PLAIN.name}/predict"], workload, records, 1000)
        # Its 32-bit floats put a few rows on the other side of a split.
        theirs = Trial(peer, ["/many"], workload, records, 1000, tolerance=0.05)
        run_in_turn([ours, theirs], rounds, 1)
    beside = "FastAPI with onnxruntime, and no validation"
    return "1,000 JSON records", beside, ours.rows_a_second, theirs.rows_a_second, 0.75


if __name__ == "__main__":
    main()
