"""A model that runs from its pickle is served like any other, but only where it is trusted."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import fitserve
from fitserve.errors import DamagedModel
from tests.folders import add_line
from tests.processes import Server, eventually
from tests.processes import fitserve as command

OWN_CODE = """
import os, time
import numpy as np

class Doubler:
    def predict(self, rows):
        x = np.asarray(rows, dtype=float)[:, 0]
        if np.isnan(x).any() or (x == 13.25).any():
            raise ValueError("a private value")
        if (x == 77.25).any():
            open("held", "w").close()
            while os.path.exists("held"):
                time.sleep(0.01)
        return 2 * x
"""
SAVE = "import own, pickle; open('own.pkl', 'wb').write(pickle.dumps(own.Doubler()))"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The folder `models` has the compiled `line`, its default, and the uncompiled `own`."""
    home = tmp_path_factory.mktemp("uncompiled")
    (home / "own.py").write_text(OWN_CODE)
    subprocess.run([sys.executable, "-c", SAVE], cwd=home, check=True)
    (home / "rows.csv").write_text("x\n" + "".join(f"{n}.5\n" for n in range(100)))
    add_line(home / "models", 1)
    options = ["--data", "rows.csv", "--name", "own", "--uncompiled"]
    done = command("import", "own.pkl", *options, cwd=home, env={"PYTHONPATH": home})
    assert done.returncode == 0, done.stderr
    return home


@pytest.fixture(scope="module")
def trusting(home):
    with Server("--trust-pickles", cwd=home, env={"PYTHONPATH": home}) as server:
        yield server


def test_without_trust_the_other_models_serve_and_this_one_says_why_not(home):
    with Server(cwd=home, env={"PYTHONPATH": home}) as server:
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
    (home / "new.csv").write_text("x\n1.5\n13.25\n" + "abc\n" * 500 + "2.5\n")
    arguments, where = ("predict", "own", "new.csv"), {"cwd": home, "env": {"PYTHONPATH": home}}
    refused = command(*arguments, **where)
    assert (refused.returncode, refused.stdout, "--trust-pickles" in refused.stderr) == (
        1,
        "",
        True,
    )
    lines = command(*arguments, "--trust-pickles", **where).stdout.splitlines()
    assert lines[1:3] == ["1.5,3.0,,", "13.25,,,The model fails on this row."]
    assert lines[-1] == "2.5,5.0,,"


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


def test_while_it_works_probes_and_other_models_are_answered(trusting, home):
    http = trusting.http
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(http.post, "/models/own/predict", json={"x": 77.25})
        try:
            eventually((home / "held").exists)
            assert http.get("/health").status_code == 200
            assert http.post("/predict", json={"x": 1}).status_code == 200
            assert not slow.done()
        finally:
            (home / "held").unlink(missing_ok=True)
        assert slow.result().json()["prediction"] == 154.5
