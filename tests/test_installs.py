"""fitserve as users install it, run outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_iris

from tests.processes import FITSERVE, ROOT, Server
from tests.rows import FLOWER

pytestmark = pytest.mark.slow


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def newest_python():
    """The newest other Python on PATH, or among pyenv's, that runs."""
    found = [*Path.home().glob(".pyenv/versions/3.*/bin/python3")]
    found += filter(None, (shutil.which(f"python3.{minor}") for minor in range(11, 20)))
    versions = {}
    for python in found:
        asked = subprocess.run(
            [python, "-c", "import sys; print(sys.version_info[1])"], capture_output=True
        )
        if asked.returncode == 0 and 11 <= int(asked.stdout) != sys.version_info[1]:
            versions[int(asked.stdout)] = python
    return versions[max(versions)] if versions else None


def install(python, home, requirement):
    run(python, "-m", "venv", home)
    pins = ROOT / "requirements/training.txt"
    run(home / "bin/python", "-m", "pip", "install", "--no-compile", "-c", pins, requirement)
    return home / "bin/fitserve"


def check_install(program, folder):
    """Serve the examples, and train on and score each file format. Returns the model folder."""
    with Server("--examples", command=[program, "serve"], cwd=folder) as server:
        assert server.http.post("/predict", json=FLOWER).json()["prediction"] == "setosa"
        for path in ("/models/spam/report", "/static/playground.js", "/docs"):
            server.http.get(path).raise_for_status()
    iris = load_iris()
    table = pd.DataFrame(iris.data, columns=list(FLOWER)).assign(y=iris.target_names[iris.target])
    table.to_csv(folder / "t.csv", index=False)
    table.to_excel(folder / "t.xlsx", index=False)
    table.to_parquet(folder / "t.parquet")
    table.to_json(folder / "t.jsonl", orient="records", lines=True)
    run(program, "train", "t.xlsx", "--target", "y", cwd=folder)
    for source, result in (("csv", "parquet"), ("parquet", "jsonl"), ("jsonl", "csv")):
        run(program, "predict", "t", f"t.{source}", "-o", f"out.{result}", cwd=folder)
    assert (pd.read_csv(folder / "out.csv")["prediction"] == table["y"]).mean() > 0.9
    run(program, "import", "models/t/1/model.joblib", "--data", "t.csv", "--name", "u", cwd=folder)
    return folder / "models"


def test_a_wheel_runs_every_command_and_format(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    assert check_install(install(sys.executable, tmp_path / "env", wheel), tmp_path).is_dir()


def test_a_git_install_does_too_and_two_pythons_serve_each_others_models(tmp_path):
    python = newest_python() or sys.executable
    theirs = install(python, tmp_path / "env", f"git+{ROOT.as_uri()}")
    models = check_install(theirs, tmp_path)
    run(FITSERVE, "train", "t.csv", "--target", "y", "--name", "ours", cwd=tmp_path)
    answers = []
    for program in (FITSERVE, theirs):
        with Server("--models", models, command=[program, "serve"]) as server:
            asked = [server.http.post(f"/models/{n}/predict", json=FLOWER) for n in ("t", "ours")]
            answers.append([response.json()["probability"] for response in asked])
    assert answers[0] == pytest.approx(answers[1], abs=1e-9)
