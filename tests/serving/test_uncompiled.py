"""A model that runs from its pickle is served like any other, but only where it is trusted."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

import fitserve
from fitserve.errors import DamagedModel, Unavailable
from fitserve.serving.worker import Worker
from fitserve.settings import read_settings
from fitserve.store.folder import TRIAL, Trial
from tests.folders import add_line
from tests.processes import Server, eventually
from tests.processes import fitserve as command

pytestmark = pytest.mark.slow

OWN_CODE = """
import os, time
import numpy as np

def wait_while(file):
    while os.path.exists(file):
        time.sleep(0.01)

class Doubler:
    def __reduce__(self):
        return opened, ()

    def predict(self, rows):
        x = np.asarray(rows, dtype=float)[:, 0]
        if np.isnan(x).any() or (x == 13.25).any():
            raise ValueError("a private value")
        if (x == 77.25).any():
            open("held", "w").close()
            wait_while("held")
        if (x == 88.25).any():
            open("spinning", "w").close()
            sum(range(10**10))  # No other thread of its Python runs meanwhile.
        return 2 * x

def opened():
    if os.path.exists("slow"):
        open("opening", "w").close()
        wait_while("slow")
    return Doubler()
"""
SAVE = "import own, pickle; open('own.pkl', 'wb').write(pickle.dumps(own.Doubler()))"


def finding(home):
    """Variables under which the model's own code is found, beside all that is found already."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(home), os.environ.get("PYTHONPATH")]))}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The folder `models` has the compiled `line`, its default, and the uncompiled `own`."""
    home = tmp_path_factory.mktemp("uncompiled")
    (home / "own.py").write_text(OWN_CODE)
    subprocess.run([sys.executable, "-c", SAVE], cwd=home, check=True)
    (home / "rows.csv").write_text("x\n" + "".join(f"{n}.5\n" for n in range(100)))
    add_line(home / "models", 1)
    options = ["--data", "rows.csv", "--name", "own", "--uncompiled"]
    done = command("import", "own.pkl", *options, cwd=home, env=finding(home))
    assert done.returncode == 0, done.stderr
    return home


@pytest.fixture(scope="module")
def trusting(home):
    with Server("--trust-pickles", cwd=home, env=finding(home)) as server:
        yield server


def test_without_trust_the_other_models_serve_and_this_one_says_why_not(home):
    with Server(cwd=home, env=finding(home)) as server:
        assert server.http.post("/predict", json={"x": 1}).status_code == 200
        for path in (
            "/models/own/predict",
            "/models/own/versions/1/predict",
            "/v2/models/own/infer",
        ):
            refused = server.http.post(path, json={"x": 1})
            assert (refused.status_code, "--trust-pickles" in refused.text) == (409, True)
            assert str(home) not in refused.text
        assert "--trust-pickles" in server.log


def test_python_needs_the_keyword_whatever_the_environment_says(home, monkeypatch):
    monkeypatch.setenv("FITSERVE_TRUST_PICKLES", "true")
    monkeypatch.setenv("PYTHONPATH", str(home))
    with pytest.raises(DamagedModel, match="trust_pickles=True"):
        fitserve.load("own", home / "models")
    model = fitserve.load("own", home / "models", trust_pickles=True)
    assert model.predict({"x": 2})["prediction"] == 4


def test_a_file_is_scored_only_with_trust_and_its_bad_rows_stop_no_others(home):
    (home / "new.csv").write_text("x\n41.5\n13.25\n" + "abc\n" * 500 + "42.5\n")
    arguments, where = ("predict", "own", "new.csv"), {"cwd": home, "env": finding(home)}
    refused = command(*arguments, **where)
    assert (refused.returncode, refused.stdout, "--trust-pickles" in refused.stderr) == (
        1,
        "",
        True,
    )
    lines = command(*arguments, "--trust-pickles", **where).stdout.splitlines()
    assert lines[1:3] == ["41.5,83.0,,", "13.25,,,The model fails on this row."]
    assert lines[-1] == "42.5,85.0,,"


def test_with_trust_it_has_the_same_schema_protocols_and_metrics(trusting):
    http = trusting.http
    assert http.post("/models/own/predict", json={"x": 2}).json()["prediction"] == 4
    v1 = http.post("/v1/models/own:predict", json={"instances": [[2], [3]]})
    assert v1.json() == {"predictions": [4, 6]}
    assert http.post("/models/own/predict", json={"y": 2}).status_code == 422
    assert "uncompiled" in http.post("/models/own/explain", json={"x": 2}).json()["detail"]
    failed = http.post("/models/own/predict", json=[{"x": 2}, {"x": 13.25}])
    assert failed.json()["detail"] == [
        {"loc": ["body", 1], "msg": "The model fails on this row.", "type": "model_error"}
    ]
    assert 'fitserve_predictions_total{class="",model="own"' in http.get("/metrics").text


def assert_the_others_are_answered(http):
    assert http.get("/health").status_code == 200
    assert http.post("/explain", json={"x": 1}).status_code == 200
    for rows in (1, 1000, 40_000):
        assert http.post("/predict", json=[{"x": 1}] * rows).status_code == 200


@pytest.mark.parametrize("padding", [0, 300_000])
def test_while_it_hangs_only_its_own_requests_wait(trusting, home, padding):
    http, body = trusting.http, b'{"x": 77.25}'.ljust(padding)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(http.post, "/models/own/predict", content=body)
        try:
            eventually((home / "held").exists)
            assert_the_others_are_answered(http)
            assert not slow.done()
        finally:
            (home / "held").unlink(missing_ok=True)
        assert slow.result().json()["prediction"] == 154.5


def test_a_shadow_that_hangs_delays_no_other_shadow(home, tmp_path):
    models = tmp_path / "models"
    for name in ("line", "own"):
        add_line(models, 1, name)
        (models / name / TRIAL).write_text(Trial(version=2, live=1, share=None).model_dump_json())
    add_line(models, 2, promote=False)
    shutil.copytree(home / "models/own/1", models / "own/2")

    def compared(name):
        return server.http.get(f"/models/{name}/monitor").json()["trial"]["compared"]

    with Server("--trust-pickles", cwd=tmp_path, env=finding(home)) as server:
        try:
            eventually(lambda: server.http.get("/models/own").json()["trial"])
            server.http.post("/models/own/predict", json={"x": 77.25})
            eventually((tmp_path / "held").exists)
            server.http.post("/models/line/predict", json={"x": 1})
            eventually(lambda: compared("line") == 1)
            assert compared("own") == 0
        finally:
            (tmp_path / "held").unlink(missing_ok=True)
        eventually(lambda: compared("own") == 1)


def test_while_a_version_opens_the_others_are_answered_promoted_and_rolled_back(trusting, home):
    http, models = trusting.http, home / "models"

    def version_of(name):
        return http.post(f"/models/{name}/predict", json={"x": 1}).json()["version"]

    shutil.copytree(models / "own/1", models / "own/2")
    (home / "slow").touch()
    with ThreadPoolExecutor(1) as pool:
        try:
            (models / "own/live.txt").write_text("2")
            eventually((home / "opening").exists)
            named = pool.submit(http.post, "/models/own/versions/2/predict", json={"x": 1})
            add_line(models, 2)
            eventually(lambda: version_of("line") == 2)
            (models / "line/live.txt").write_text("1")
            eventually(lambda: version_of("line") == 1)
            assert_the_others_are_answered(http)
            assert (version_of("own"), named.done()) == (1, False)
        finally:
            (home / "slow").unlink()
        assert named.result().json()["version"] == 2
    eventually(lambda: version_of("own") == 2)


def test_a_server_starts_without_a_model_that_opens_slowly(home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(home))
    monkeypatch.chdir(home)
    monkeypatch.setattr("fitserve.serving.catalog._START_SECONDS", 0)
    (home / "slow").touch()
    try:
        catalog = Worker(read_settings(trust_pickles=True, default_model="own")).catalog
        assert list(catalog.live) == ["line"]
        with monkeypatch.context() as patch:
            patch.setattr("fitserve.serving.catalog._AWAITED_SECONDS", 0)
            with pytest.raises(Unavailable, match="still opening"):
                catalog.get()
    finally:
        (home / "slow").unlink()
    model = catalog.get()
    catalog.refresh()
    assert catalog.live["own"] is model


def test_its_process_does_not_outlive_a_server_that_is_killed(home):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    with (
        Server("--trust-pickles", cwd=home, env=finding(home)) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        pool.submit(server.http.post, "/models/own/predict", json={"x": 88.25})
        eventually((home / "spinning").exists)
        children = psutil.Process(server.process.pid).children(recursive=True)
        server.process.kill()
        assert children
        try:
            eventually(lambda: not any(map(is_running, children)))
        finally:
            for child in filter(is_running, children):
                child.kill()
