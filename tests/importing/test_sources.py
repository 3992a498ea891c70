"""A model comes from a skops file, an MLflow folder or a booster's own file."""

import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RandomizedSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from fitserve.errors import CannotCompile, UsageError
from fitserve.importing.opening import is_trusted
from tests.importing.made_up import probabilities, records, usual


class Intruder:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return Path.touch, (self.mark,)


def mlflow_folder(folder, flavour, **fields):
    """The layout of MLflow 3, with what fitserve reads of its MLmodel file."""
    folder.mkdir(exist_ok=True)
    flavours = {"python_function": {"loader_module": f"mlflow.{flavour}"}, flavour: fields}
    (folder / "MLmodel").write_text(yaml.safe_dump({"flavors": flavours}))
    return folder


def test_an_mlflow_folder_gives_its_pickle(frame, imported, tmp_path):
    pipeline, folder = usual(frame), mlflow_folder(tmp_path / "m", "sklearn", pickled_model="m.pkl")
    (folder / "m.pkl").write_bytes(pickle.dumps(pipeline))
    model = imported(folder, frame)[1]
    assert probabilities(model, records(frame)) == pytest.approx(pipeline.predict_proba(frame))


@pytest.mark.parametrize(
    ("description", "error", "message"),
    [
        (None, UsageError, "no MLmodel file"),
        ("[", CannotCompile, "cannot be read"),
        ("flavors: {sklearn: 3}", CannotCompile, "cannot be read"),
        ("flavors: {pytorch: {}}", CannotCompile, "flavours 'pytorch'"),
        ("flavors: {xgboost: {data: gone.ubj}}", CannotCompile, "lacks the file"),
    ],
)
def test_a_folder_with_no_model_gets_a_message(
    frame, imported, tmp_path, description, error, message
):
    if description:
        (tmp_path / "MLmodel").write_text(description)
    with pytest.raises(error, match=message):
        imported(tmp_path, frame)


@pytest.mark.parametrize("name", ["model.skops", "model.json", "model.txt", "model.cbm"])
def test_a_pickle_under_a_safe_formats_name_is_not_opened(frame, imported, tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(Intruder(tmp_path / "ran")))
    with pytest.raises(CannotCompile, match=r"`save_model`.*If it is a pickle that you trust"):
        imported(tmp_path / name, frame)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "package"),
    [
        (b"tree\nversion=v4\n", "lightgbm"),
        (b"PK\x03\x04", "skops"),
        (b"cxgboost.sklearn\nXGBClassifier\n.", "xgboost"),
        (b"cimblearn.pipeline\nPipeline\n.", "imbalanced-learn"),
    ],
)
def test_a_library_that_is_missing_is_named(frame, imported, monkeypatch, content, package):
    for name in ("lightgbm", "skops", "xgboost", "imblearn"):
        monkeypatch.setitem(sys.modules, name, None)
        for inner in [own for own in sys.modules if own.startswith(f"{name}.")]:
            monkeypatch.delitem(sys.modules, inner)
    with pytest.raises(CannotCompile, match=f"pip install {package}`, or .*--python"):
        imported(content, frame)


@pytest.mark.parametrize(
    "name",
    [
        *("posix.system", "builtins.eval", "numpy.memmap", "sklearn.base.defaultdict"),
        *("sklearn.utils._testing.assert_run_python_script_without_output", "sklearn.base.clone"),
        *("sklearn.base.Absent", "sklearn.absent.Class"),
    ],
)
def test_only_a_librarys_own_classes_are_trusted_in_a_skops_file(name):
    assert not is_trusted(name)


@pytest.mark.libraries
@pytest.mark.parametrize("kind", ["search", "histograms", "calibrated"])
def test_a_usual_skops_file_needs_no_word_on_trust(frame, imported, tmp_path, kind):
    import skops.io

    forest = make_pipeline(SelectKBest(k=3), RandomForestClassifier(3))
    grid = {"C": [0.1, 1]}
    estimator = {
        "search": RandomizedSearchCV(
            LogisticRegression(max_iter=500),
            grid,
            n_iter=2,
            scoring="roc_auc",
            cv=StratifiedKFold(2),
        ),
        "histograms": HistGradientBoostingClassifier(max_iter=3),
        "calibrated": CalibratedClassifierCV(forest, cv=2),
    }[kind]
    pipeline = usual(frame, OrdinalEncoder(encoded_missing_value=-1), estimator)
    skops.io.dump(pipeline, tmp_path / "model.skops")
    model = imported(tmp_path / "model.skops", frame)[1]
    assert probabilities(model, records(frame)) == pytest.approx(pipeline.predict_proba(frame))


@pytest.mark.libraries
def test_a_folder_cannot_vouch_for_its_own_skops_file(frame, imported, tmp_path):
    import skops.io

    pipeline = usual(frame)
    pipeline.unused = FunctionTransformer(os.getcwd)
    vouching = {"pickled_model": "model.skops", "skops_trusted_types": ["posix.getcwd"]}
    folder = mlflow_folder(tmp_path / "m", "sklearn", **vouching)
    skops.io.dump(pipeline, folder / "model.skops")
    with pytest.raises(CannotCompile, match=r"give --trust-type 'posix.getcwd'$"):
        imported(folder, frame)
    assert imported(folder, frame, trust_type=["posix.getcwd"])[0].live


@pytest.mark.libraries
@pytest.mark.parametrize(
    ("flavour", "file"),
    [("xgboost", "model.ubj"), ("lightgbm", "model.lgb"), ("catboost", "model.cb")],
)
def test_an_mlflow_folder_gives_a_boosters_own_file(frame, imported, tmp_path, flavour, file):
    import catboost
    import lightgbm
    import xgboost

    rows = frame[["age", "income", "shop"]].astype({"shop": "category"})
    quiet = {"verbose": False, "allow_writing_files": False}
    fitted = {
        "xgboost": xgboost.XGBClassifier(n_estimators=3, enable_categorical=True),
        "lightgbm": lightgbm.LGBMClassifier(n_estimators=3, verbose=-1),
        "catboost": catboost.CatBoostClassifier(3, cat_features=["shop"], **quiet),
    }[flavour].fit(rows, np.where(frame.plan == "gold", 1, 0))
    folder = mlflow_folder(tmp_path / "m", flavour, data=file)
    getattr(fitted, "booster_", fitted).save_model(str(folder / file))
    model = imported(folder, rows)[1]
    assert probabilities(model, records(rows)) == pytest.approx(
        fitted.predict_proba(rows), abs=1e-6
    )
