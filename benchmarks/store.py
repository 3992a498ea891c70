"""What a model folder's steps cost with 1 version and with 1,000, on disk and in a bucket.

The bucket is SeaweedFS on loopback. Each time is a median of five, and requests are counted apart.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path

import fitserve
from fitserve.serving.worker import Worker
from fitserve.settings import read_settings
from fitserve.store.folder import EXAMPLES, ModelFolder
from fitserve.store.history import HISTORY, Event, History
from fitserve.store.storage import CHECKSUMS
from tests.s3 import BUCKET, KEYS, Relay, seaweed

NAME, ROUNDS = "titanic", 5
FILES = ModelFolder(EXAMPLES).files(NAME, 1)


def fill(place: str, versions: int) -> None:
    """As many nightly jobs would leave it. No step opens the old versions, so they are stubs."""
    folder, history = ModelFolder(place), History()
    digest = ModelFolder(EXAMPLES).open(NAME, 1).digest
    for number in range(1, versions):
        history.add(Event.now("save", number, "why " * 10, digest=digest, fingerprint=digest))
        history.add(Event.now("promote", number, "why " * 35, digest=digest))
    with folder.storage.lock(), ThreadPoolExecutor(4 if "://" in place else 1) as pool:
        stub = partial(folder.storage.create, files={CHECKSUMS: FILES[CHECKSUMS]})
        [*pool.map(stub, (f"{NAME}/{number}" for number in range(1, versions)))]
        key = f"{NAME}/{HISTORY}"
        folder.storage.swap(key, folder.storage.read(key), history.text())
    folder.promote(NAME, folder.save(NAME, lambda _: FILES, ""))


def steps(place: str, versions: int) -> dict[str, Callable[[], object]]:
    """Each opens the store anew, as a command does. Those that add to it come last."""
    turns = cycle([versions + 1, versions])
    return {
        "A server's look": Worker(read_settings(models=place)).catalog.refresh,
        "`load`": lambda: fitserve.load(NAME, place),
        "`log`": lambda: ModelFolder(place).history(NAME),
        "Save": lambda: ModelFolder(place).save(NAME, lambda _: FILES, ""),
        "`promote`": lambda: ModelFolder(place).promote(NAME, next(turns)),
    }


def milliseconds(step: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        step()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def main(many: int = 1000) -> None:
    rows: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as home, seaweed(Path(home)) as url, Relay(url) as relay:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(KEYS, AWS_ENDPOINT_URL=url)
        for root in (f"{home}/models", f"s3://{BUCKET}"):
            for versions in (1, many):
                fill(place := f"{root}/{versions}", versions)
                for name, step in steps(place, versions).items():
                    taken = milliseconds(step)
                    rows.setdefault(name, []).append(f"{taken:.{1 if taken < 10 else 0}f} ms")
        os.environ["AWS_ENDPOINT_URL"] = relay.url
        for versions in (1, many):
            for name, step in steps(f"s3://{BUCKET}/{versions}", versions + 1).items():
                relay.requests.clear()
                step()
                rows[name].append(str(len(relay.requests)))
    heads = (f"{kind}, 1{' version' * (kind == 'Folder')} | {many:,}" for kind in KINDS)
    print(f"| Step | {' | '.join(heads)} |\n| --- |{' ---: |' * 6}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


KINDS = ("Folder", "Bucket", "Requests")

if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
