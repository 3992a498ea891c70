"""A model is opened by the Python that saved it, which has older libraries and no fitserve."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from fitserve.errors import CannotCompile, UsageError
from fitserve.importing.rebuilding import packed
from fitserve.pickles.calls import call
from fitserve.pickles.process import ModelProcess
from tests.importing.made_up import customers, records
from tests.processes import ROOT

ENVIRONMENTS = {
    "1.4.2": "numpy<2 scipy<1.12 pandas==2.1.4 xgboost-cpu==2.1.1 lightgbm==4.3.0 "
    "imbalanced-learn==0.12.3",
    "1.6.1": "numpy<2.3 scipy<1.16 pandas==2.2.3",
}
OWN = [
    *("search", "one against the rest", "multinomial", "forest", "boosting", "histograms", "svm"),
    *("network", "calibration", "voting", "stacking", "logged", "poisson", "array", "bins", "text"),
]
OTHERS = [
    *("xgboost", "lightgbm", "boosters voting", "boosters stacked", "booster calibrated"),
    "resampled",
]
DATA = {"array": ["income", "grade"], "text": ["note"]}
_PROGRAMS = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def environment(release):
    """A virtual environment with that scikit-learn, which is made once and kept."""
    home = Path(os.environ.get("FITSERVE_TEST_ENVS", ROOT / ".cache" / "environments"))
    home.mkdir(parents=True, exist_ok=True)
    folder, uv = home / f"scikit-learn-{release}", [shutil.which("uv", path=_PROGRAMS), "-q"]
    with FileLock(home / ".lock"):
        if not (folder / "complete").exists():
            subprocess.run([*uv, "venv", "--clear", "-p", ">=3.10,<3.13", folder], check=True)
            packages = [f"scikit-learn=={release}", *ENVIRONMENTS[release].split()]
            install = [*uv, "pip", "install", "-p", folder]
            subprocess.run([*install, *packages], check=True)
            (folder / "complete").touch()
    return folder


@pytest.fixture(scope="module")
def saved_by(tmp_path_factory):
    """Gives the folder of the models that a release has fitted, and their answers."""
    folders = {}

    def fitted(release):
        if release not in folders:
            folders[release] = folder = tmp_path_factory.mktemp(release)
            customers().to_csv(folder / "data.csv", index=False)
            script = Path(__file__).with_name("notebooks.py")
            subprocess.run([environment(release) / "bin/python", script], cwd=folder, check=True)
        return folders[release], json.loads((folders[release] / "answers.json").read_text())

    return fitted


def answers(model, rows):
    if model.description["task"] == "regression":
        return np.array([result["prediction"] for result in model.predict(records(rows))])
    return np.array(
        [[*each["probabilities"].values()] for each in model.predict_proba(records(rows))]
    )


@pytest.mark.libraries
@pytest.mark.parametrize(
    ("release", "name"),
    [
        *((release, name) for release in ENVIRONMENTS for name in OWN),
        *(("1.4.2", n) for n in OTHERS),
    ],
)
def test_an_older_pickle_is_compiled_to_its_own_pythons_answers(
    frame, imported, saved_by, monkeypatch, release, name
):
    for library in ("xgboost", "lightgbm", "imblearn"):
        monkeypatch.setitem(sys.modules, library, None)
    folder, expected = saved_by(release)
    rows = frame[DATA.get(name, frame.columns)]
    saved, model = imported(folder / f"{name}.joblib", rows[:100], python=environment(release))
    assert answers(model, rows) == pytest.approx(np.array(expected[name]), abs=1e-6)
    assert (saved.manifest.compiled, saved.manifest.libraries["scikit-learn"]) == (True, release)


@pytest.mark.libraries
@pytest.mark.parametrize("release", ENVIRONMENTS)
def test_each_refusals_advice_leads_to_a_model_that_serves(frame, imported, saved_by, release):
    folder, expected = saved_by(release)
    file, python = folder / "neighbours.joblib", environment(release) / "bin/python"
    with pytest.raises(CannotCompile, match="--python"):
        imported(file, frame)
    named = r"QuantileTransformer; and KNeighborsClassifier .*--uncompiled"
    with pytest.raises(CannotCompile, match=named):
        imported(file, frame, python=python)
    model = imported(file, frame, python=python, uncompiled=True)[1]
    assert answers(model, frame).tolist() == expected["neighbours"]


@pytest.mark.libraries
@pytest.mark.parametrize("release", ENVIRONMENTS)
def test_a_frame_with_a_missing_date_reaches_an_older_pandas(release):
    rows = pd.DataFrame({"day": pd.to_datetime(["2024-01-05", None])})
    model = "type('Rule', (), {'predict': lambda self, X: X.day.dt.day.fillna(0)})()"
    process = ModelProcess(str(environment(release) / "bin/python"), eval, model)
    assert process.ask(call, "predict", packed(rows)) == [5, 0]


@pytest.mark.libraries
def test_the_wrong_python_is_told_from_the_right_one(frame, imported, saved_by):
    folder = saved_by("1.4.2")[0]
    with pytest.raises(CannotCompile, match=r"scikit-learn 1\.4\.2, and this is 1\.6\.1"):
        imported(folder / "bins.joblib", frame, python=environment("1.6.1"))


def test_a_program_that_is_no_python_gets_a_message(frame, imported, tmp_path):
    with pytest.raises(UsageError, match="is no Python"):
        imported(b"", frame, python=tmp_path)
    with pytest.raises(CannotCompile, match="ended as it opened the model"):
        imported(b"", frame, python=Path("true"))
