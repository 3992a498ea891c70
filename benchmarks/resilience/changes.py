"""Promotions, a damaged version and a rolling restart, with two replicas behind nginx.

Each version of the model gives other probabilities, so an answer shows which one computed it.
"""

import json
import math
import re
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import fitserve
from fitserve.store.durable import replace_file
from fitserve.store.folder import EXAMPLES, ModelFolder
from tests import processes
from tests.deploy.replicas import Replicas, traffic

PROMOTIONS, MOST_SECONDS, CALLERS = 20, 2, 8
SOUND, DAMAGED = (1, 2, 3), 4

FLOWERS = [
    {"sepal_length": 6, "sepal_width": 3, "petal_length": 2 + n / 25, "petal_width": 1.5}
    for n in range(100)
]
# A row runs on the event loop, a hundred leave it, and the last call names its version.
CALLS = [
    ("/predict_proba", FLOWERS[70]),
    ("/models/iris/predict_proba", FLOWERS),
    ("/models/iris/versions/2/predict_proba", FLOWERS[20]),
]


def run(scale: float) -> Iterator[tuple[str, bool]]:
    promotions = max(round(PROMOTIONS * scale), len(SOUND))
    with tempfile.TemporaryDirectory() as path:
        folder = _train_versions(Path(path))
        expected = {version: _probabilities(folder, version) for version in SOUND}
        with (
            Replicas("--models", folder.path, "--drain-delay", 1) as replicas,
            traffic(replicas.url, CALLS, CALLERS) as outcomes,
        ):
            delays = []
            for number in range(1, promotions + 1):
                live = SOUND[number % len(SOUND)]
                folder.promote("iris", live)
                delays.append(_wait_for(replicas, f'live_version{{model="iris"}} {live}.0'))
                time.sleep(0.3)
            _deliver_damaged(folder, live)
            _wait_for(replicas, 'reload_failing{model="iris"')
            for index in replicas.servers:
                replicas.restart(index)
                time.sleep(1)
            kept = {s.http.get("/models/iris").json()["version"] for s in replicas.servers.values()}
    slowest = max(delays)
    yield f"{promotions} promotions reached both within {slowest:.2f} s", slowest <= MOST_SECONDS
    yield f"restarted on a damaged version, both serve {live}: {sorted(kept)}", kept == {live}
    yield from _judge(outcomes, expected)


def _train_versions(path: Path) -> ModelFolder:
    recipe = (EXAMPLES / "iris" / "recipe.toml").read_text()
    for version in SOUND:
        (path / "iris.toml").write_text(re.sub(r"(?m)^C = .*", f"C = {10**version}", recipe))
        done = processes.fitserve("train", "iris.toml", cwd=path)
        assert done.returncode == 0, done.stderr
    folder = ModelFolder(path / "models")
    folder.promote("iris", SOUND[0])
    return folder


def _deliver_damaged(folder: ModelFolder, live: int) -> None:
    """What a copy from another machine leaves, when a promoted version arrives cut short."""
    home = folder.path / "iris"
    weights = shutil.copytree(home / str(live), home / str(DAMAGED)) / "weights.npz"
    weights.write_bytes(weights.read_bytes()[:100])
    replace_file(home / "previous.txt", b"%d\n" % live)
    replace_file(home / "live.txt", b"%d\n" % DAMAGED)


def _wait_for(replicas: Replicas, metric: str) -> float:
    """The seconds until every replica exports it."""
    start, servers = time.perf_counter(), replicas.servers.values()
    processes.eventually(lambda: all(metric in s.http.get("/metrics").text for s in servers))
    return time.perf_counter() - start


def _probabilities(folder: ModelFolder, version: int) -> list[list[float]]:
    model = fitserve.load("iris", folder.path, version)
    return [_flat(model.predict_proba(r if isinstance(r, list) else [r])) for _, r in CALLS]


def _flat(results: list[dict]) -> list[float]:
    return [value for result in results for value in result["probabilities"].values()]


def _judge(outcomes: list, expected: dict[int, list]) -> Iterator[tuple[str, bool]]:
    failed, named, wrong = Counter(), Counter(), 0
    for (index, status, body), count in Counter(outcomes).items():
        if status != 200:
            failed[status, body[:200]] += count
            continue
        answer = json.loads(body)
        values = _flat(answer.get("results", [answer]))
        authors = [
            version
            for version, answers in expected.items()
            if len(values) == len(answers[index]) and all(map(math.isclose, values, answers[index]))
        ]
        asked = re.findall(r"/versions/(\d+)", CALLS[index][0])
        if authors != [answer["version"]] or asked not in ([], [str(answer["version"])]):
            wrong += count
        if not asked:
            named[answer["version"]] += count
    causes = "".join(f"\n          {count} x {cause}" for cause, count in failed.items())
    yield f"{failed.total()} of {len(outcomes):,} requests failed{causes}", not failed
    yield f"{wrong} answers came from a version other than the one named", not wrong
    yield f"live answers by version: {dict(sorted(named.items()))}", set(named) == set(SOUND)
