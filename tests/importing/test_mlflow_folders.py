"""/invocations answers what MLflow's own server gets from the model in a folder."""

import pickle

import numpy as np
import pytest
import yaml
from sklearn.linear_model import LogisticRegression

from tests.importing.made_up import records
from tests.importing.test_sources import mlflow_folder
from tests.monitoring.loans import serving


@pytest.fixture
def rows(frame):
    return frame[["age", "income"]].dropna()


@pytest.fixture
def invoked(imported, rows, tmp_path):
    def invoke(folder, *bodies):
        imported(folder, rows)
        with serving(tmp_path / "models") as client:
            sent = [{"dataframe_records": records(rows[:5]), **own} for own in bodies or [{}]]
            return [client.post("/invocations", json=own).json()["predictions"] for own in sent]

    return invoke


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba"])
def test_the_method_that_was_logged_answers_unless_the_caller_chooses(
    rows, invoked, tmp_path, method
):
    model = LogisticRegression().fit(rows, (rows.age > rows.age.median()).astype(int))
    folder = mlflow_folder(tmp_path / "m", "sklearn", pickled_model="m.pkl")
    (folder / "m.pkl").write_bytes(pickle.dumps(model))
    described = yaml.safe_load((folder / "MLmodel").read_text())
    described["flavors"]["python_function"]["predict_fn"] = method
    (folder / "MLmodel").write_text(yaml.safe_dump(described))
    usual, chosen = invoked(folder, {}, {"params": {"predict_method": "predict"}})
    assert np.array(usual) == pytest.approx(getattr(model, method)(rows[:5]), abs=1e-6)
    assert chosen == model.predict(rows[:5]).tolist()


@pytest.mark.libraries
@pytest.mark.parametrize(
    ("flavour", "kind", "objective", "classes"),
    [
        ("xgboost", "Booster", "binary:logistic", 2),
        ("xgboost", "Booster", "multi:softprob", 2),
        ("xgboost", "Booster", "multi:softmax", 3),
        ("xgboost", "XGBClassifier", "binary:logistic", 2),
        ("lightgbm", "Booster", "binary", 2),
        ("lightgbm", "Booster", "multiclass", 3),
        ("catboost", "CatBoost", "Logloss", 2),
        ("catboost", "CatBoost", "MultiClass", 3),
        ("catboost", "CatBoost", "Poisson", 3),
        ("catboost", "CatBoostClassifier", "MultiClass", 3),
    ],
)
def test_a_booster_answers_with_its_own_predict(
    rows, invoked, tmp_path, flavour, kind, objective, classes
):
    library, asked = pytest.importorskip(flavour), rows[:5]
    labels = (rows.age.rank(method="first") * classes // (len(rows) + 1)).astype(int)
    options = {"objective": objective} | ({"num_class": classes} if "multi" in objective else {})
    if flavour == "catboost":
        quiet = {"iterations": 3, "verbose": False, "allow_writing_files": False, **options}
        model = library.CatBoost(quiet) if kind == "CatBoost" else getattr(library, kind)(**quiet)
        model.fit(rows, labels)
    elif flavour == "lightgbm":
        model = library.train(options | {"verbose": -1}, library.Dataset(rows, labels), 3)
    elif kind == "Booster":
        model = library.train(options, library.DMatrix(rows, labels), 3)
        asked = library.DMatrix(asked)
    else:
        model = library.XGBClassifier(n_estimators=3).fit(rows, labels)
    named = {"model_type": kind} if flavour == "catboost" else {"model_class": f"{flavour}.{kind}"}
    folder = mlflow_folder(tmp_path / "m", flavour, data="model.ubj", **named)
    model.save_model(str(folder / "model.ubj"))
    assert np.array(invoked(folder)[0]) == pytest.approx(model.predict(asked), abs=1e-6)
