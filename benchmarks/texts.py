"""Scores on texts, and embeddings' speed beside sentence-transformers: `make bench-texts`.

The arguments choose among the parts: `speed`, `scores`, or a table's name. It exits with 1 if a
score misses its aim.
"""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import fitserve
from benchmarks import servers
from fitserve.store.folder import ModelFolder
from tests.public_data import FOLDER

MODEL = "Xenova/all-MiniLM-L6-v2"
ORIGINAL = "sentence-transformers/all-MiniLM-L6-v2"
ROUNDS = 2


def accuracy(truth, predicted):
    return np.mean(truth == predicted)


def micro_F1(truth, predicted):
    pairs = [
        ({*cell.split(",")} - {""}, {*said}) for cell, said in zip(truth, predicted, strict=True)
    ]
    return 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)


@dataclass(frozen=True)
class Table:
    """`aims` are the least scores without embeddings and with them."""

    name: str
    train: str
    test: str
    target: str
    aims: tuple[float, float]
    score: object = accuracy
    options: dict = field(default_factory=dict)

    def trained(self, models, embeddings):
        options = {"name": self.name, "embeddings": embeddings, **self.options}
        file = FOLDER / f"{self.train}.train.csv"
        return fitserve.train(file, self.target, models=models, progress=False, **options)

    def rows(self):
        return pd.read_csv(FOLDER / f"{self.test}.test.csv", keep_default_na=False)


FEW = Table("banking77-few", "jobs/banking77-few", "arena/banking77", "category", (0, 0.845))
TABLES = (
    FEW,
    Table("banking77", "arena/banking77", "arena/banking77", "category", (0, 0.937)),
    *(
        Table(name, f"jobs/{name}", f"jobs/{name}", "tags", aims, micro_F1, {"multilabel": True})
        for name, aims in {"banking-tags": (0.880, 0.897), "emotions": (0.490, 0.484)}.items()
    ),
)


def scores(tables):
    print("| Table | Score | Without embeddings | Seconds | With them | Seconds |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    met = True
    for table in tables:
        rows, cells = table.rows(), [table.name, table.score.__name__.replace("_", " ")]
        for embeddings, aim in zip((None, MODEL), table.aims, strict=True):
            with tempfile.TemporaryDirectory() as models:
                start = time.monotonic()
                model = table.trained(models, embeddings)
                seconds = time.monotonic() - start
            score = table.score(rows[table.target], model.predict(rows)["prediction"])
            cells += [f"{score:.3f}", f"{seconds:.0f}"]
            met &= score >= aim
        print("|", " | ".join(cells), "|", flush=True)
    return met


def speed():
    """fitserve gives a class, and the peer only a vector. They take turns, and the best counts."""
    texts = FEW.rows()["text"].sample(frac=1, random_state=0).tolist()
    long = [" ".join(texts[at : at + 5 + at // 50]) for at in range(0, 1000, 25)]
    work = {
        "One short text": (texts[:60], True),
        "500 short texts": (texts[:500], False),
        "One long text": (long[::4], True),
        "40 long texts": (long, False),
    }
    with tempfile.TemporaryDirectory() as models:
        model = FEW.trained(models, MODEL)
        sentence_model = ModelFolder(models).open(FEW.name).scorer.sentence_model
    command = [servers.sentences(), servers.PEERS / "sentences.py", ORIGINAL]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        print("| Milliseconds a text | sentence-transformers | fitserve | Ratio |")
        print("| --- | ---: | ---: | ---: |")
        for title, (some, alone) in work.items():
            rows, theirs, ours = [{"text": text} for text in some], [], []
            for _ in range(ROUNDS):
                print(json.dumps([some, alone]), file=peer.stdin, flush=True)
                seconds, vectors = json.loads(peer.stdout.readline())
                theirs.append(1000 * seconds / len(some))
                start = time.perf_counter()
                for request in rows if alone else [rows]:
                    model.predict(request)
                ours.append(1000 * (time.perf_counter() - start) / len(some))
            known = sentence_model.embed(some)
            np.testing.assert_allclose([known[text] for text in some], vectors, atol=1e-5)
            times = f"{min(theirs):.1f} | {min(ours):.1f} | {min(theirs) / min(ours):.1f}×"
            print(f"| {title} | {times} |", flush=True)


def main():
    parts = sys.argv[1:] or ["scores", "speed"]
    tables = [table for table in TABLES if {"scores", table.name} & {*parts}]
    met = scores(tables) if tables else True
    if "speed" in parts:
        speed()
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
