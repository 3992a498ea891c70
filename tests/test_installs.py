"""fitserve as users install it, run outside the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_iris

from tests.processes import FITSERVE, ROOT, Server
from tests.rows import FLOWER

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("installs")]

TEST_TOOLS = ("hypothesis", "pytest", "psutil", "pytest-xdist")


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return done.stdout


def newest_python():
    """The newest other Python, from 3.12, on PATH, or among pyenv's, that runs."""
    found = [*Path.home().glob(".pyenv/versions/3.*/bin/python3")]
    found += filter(None, (shutil.which(f"python3.{minor}") for minor in range(12, 20)))
    versions = {}
    for python in found:
        asked = subprocess.run(
            [python, "-c", "import sys; print(sys.version_info[1])"], capture_output=True
        )
        if asked.returncode == 0 and 12 <= int(asked.stdout) != sys.version_info[1]:
            versions[int(asked.stdout)] = python
    return versions[max(versions)] if versions else None


needs_another_python = pytest.mark.skipif(
    newest_python() is None, reason="needs a second Python, 3.12 or newer"
)


def flowers():
    iris = load_iris()
    return pd.DataFrame(iris.data, columns=list(FLOWER)).assign(y=iris.target_names[iris.target])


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
    table = flowers()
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


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """The program as a git URL installs it, on another Python if there is one."""
    home = tmp_path_factory.mktemp("from_git")
    return install(newest_python() or sys.executable, home, f"git+{ROOT.as_uri()}")


def test_a_git_install_does_too(from_git, tmp_path):
    assert check_install(from_git, tmp_path).is_dir()


@needs_another_python
def test_the_newest_scikit_learn_allowed_compiles_and_proves(from_git):
    python = from_git.with_name("python")
    bound = re.search(r'"scikit-learn>=[\d.]+,<1\.(\d+)"', (ROOT / "pyproject.toml").read_text())
    found = run(python, "-c", "import sklearn; print(sklearn.__version__)")
    assert found.startswith(f"1.{int(bound[1]) - 1}.")
    run(python, "-m", "pip", "install", "-c", ROOT / "requirements/dev.txt", *TEST_TOOLS)
    run(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/compiler", cwd=ROOT)


@needs_another_python
def test_two_pythons_serve_each_others_models(from_git, tmp_path):
    theirs, models = from_git, tmp_path / "models"
    flowers().to_csv(tmp_path / "t.csv", index=False)
    run(theirs, "train", "t.csv", "--target", "y", cwd=tmp_path)
    run(FITSERVE, "train", "t.csv", "--target", "y", "--name", "ours", cwd=tmp_path)
    answers = []
    for program in (FITSERVE, theirs):
        with Server("--models", models, command=[program, "serve"]) as server:
            asked = [server.http.post(f"/models/{n}/predict", json=FLOWER) for n in ("t", "ours")]
            answers.append([response.json()["probability"] for response in asked])
    assert answers[0] == pytest.approx(answers[1], abs=1e-9)
