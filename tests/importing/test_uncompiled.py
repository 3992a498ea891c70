"""Any object with `predict` is kept as a pickle, and is run only where it is trusted."""

import json
import pickle
import subprocess
import sys
from textwrap import dedent

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fitserve
from fitserve.errors import (
    BadRequest,
    CannotCompile,
    DamagedModel,
    InvalidInput,
    Unavailable,
    UsageError,
)
from fitserve.store.version import check_version, read_manifest, version_files
from tests import processes
from tests.importing.made_up import columns_of, probabilities, records, usual
from tests.importing.test_sources import Intruder

NOTEBOOK = """
import joblib, pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
{definition}
rows = pd.read_csv("data.csv")
pipeline = make_pipeline(Features(), KNeighborsClassifier()).fit(rows, rows.plan)
joblib.dump(pipeline, "model.joblib")
print(pipeline.predict_proba(rows).tolist())
"""
FEATURES = """
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

class Features(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self
    def transform(self, X):
        return pd.DataFrame({"a": X.income * X.grade, "b": X.shop.str[5:].astype(int)})
"""


def rule(expression):
    """An object that is no estimator, and whose pickle needs neither these tests nor sklearn."""
    names = {"__name__": "__main__", "np": np, "pd": pd}
    exec(f"class Rule:\n    def predict(self, X):\n        return {expression}", names)
    return names["Rule"]()


def kept(imported, model, data, target=None):
    return imported(model, data, target, in_memory=True, uncompiled=True)


def test_an_object_with_only_predict_is_served_where_it_is_trusted(frame, imported, tmp_path):
    model = rule("np.where(X.income * X.grade > 12, 'gold', np.where(X.member, 'half', 'basic'))")
    saved, own = kept(imported, model, frame)
    assert own.predict(frame).prediction.tolist() == model.predict(frame).tolist()
    assert own.description["compiled"] is False
    assert saved.manifest.inputs.names == ("income", "grade", "member")
    for operation in (own.explain, own.predict_proba):
        with pytest.raises(BadRequest):
            operation(records(frame)[0])
    with pytest.raises(DamagedModel, match=r"uncompiled.*--trust-pickles.*trust_pickles=True"):
        fitserve.load("own", models=tmp_path / "models")

    for worker in psutil.Process().children():
        if "worker.py" in " ".join(worker.cmdline()):
            worker.kill()
    assert own.predict(frame).prediction.tolist() == model.predict(frame).tolist()

    with (saved.path / "model.pickle").open("ab") as file:
        file.write(b".")
    with pytest.raises(DamagedModel, match="checksum"):
        fitserve.load("own", models=tmp_path / "models", trust_pickles=True)
    with pytest.raises(DamagedModel, match="checksum"):
        check_version(saved.path)


@pytest.mark.slow
def test_a_model_that_hangs_is_stopped_and_then_answers_again(frame, imported, monkeypatch):
    model = rule("__import__('signal').pause() if (X.income == 4.321).any() else 2 * X.income")
    own = kept(imported, model, frame[["income"]])[1]
    before = set(psutil.Process().children())
    with monkeypatch.context() as patch:
        patch.setattr("fitserve.pickles.scorer._CALL_SECONDS", 0)
        with pytest.raises(Unavailable, match="stopped: it gave no answer"):
            own.predict({"income": 4.321})
    assert set(psutil.Process().children()) < before
    assert own.predict({"income": 4})["prediction"] == 8


@pytest.mark.slow
def test_a_row_on_which_the_model_raises_is_refused_alone(frame, imported):
    saved, own = kept(imported, rule("X.shop.str[5:].astype(int) * X.income"), frame)
    rows = [{"shop": "shop 99", "income": 2}, {"shop": "a secret", "income": 2}]
    assert own.predict(rows[0])["prediction"] == 198
    assert own.predict(saved.manifest.example)
    with pytest.raises(InvalidInput) as refusal:
        own.predict(rows)
    assert [problem.row for problem in refusal.value.problems] == [1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("X.grade.astype(str).str.len() + X.id", {}),
        ("X.city.str.len().fillna(-1) + X.id", {}),
        ("X.pay.str.strip('$').str.replace(',', '').astype(float)", {}),
        ("X.day.str[:2].astype(int)", {}),
        ("X.day.dt.day", {"day": lambda f: pd.to_datetime(f.day, dayfirst=True)}),
        (
            "X.shop.cat.remove_unused_categories().str.len()",
            {"shop": lambda f: f.shop.astype("category")},
        ),
        ("X.grade.astype(pd.CategoricalDtype([3, 1, 2])).cat.codes", {}),
        ("X.code.str.count('0')", {}),
        ("X[:, 0] - 2 * X[:, 1]", None),
    ],
)
def test_columns_reach_the_model_as_its_user_has_them(
    frame, imported, tmp_path, expression, change
):
    frame["pay"] = (1000 * frame.income + 1000).map("${:,.0f}".format)
    frame["code"] = frame.id.map("{:04}".format)
    frame["day"] = pd.date_range("2024-01-01", periods=len(frame)).strftime("%d/%m/%Y")
    rows = frame[["income", "grade"]] if change is None else frame
    model = rule(expression)
    expected = model.predict(rows.to_numpy() if change is None else rows.assign(**change))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    own = kept(imported, model, tmp_path / "rows.csv")[1]
    assert own.predict(rows).prediction.tolist() == pytest.approx(expected.tolist())


@pytest.mark.slow
def test_a_pipeline_keeps_its_probabilities_missing_values_and_threshold(frame, imported):
    pipeline = usual(frame, estimator=KNeighborsClassifier(4))
    saved, own = imported(pipeline, frame.drop(columns="note"), "plan", uncompiled=True)
    assert probabilities(own, records(frame.drop(columns="note"))) == pytest.approx(
        pipeline.predict_proba(frame)
    )
    assert own.predict(frame).prediction.tolist() == pipeline.predict(frame).tolist()
    lenient = np.where(pipeline.predict_proba(frame)[:, 1] >= 0.2, "gold", "basic")
    assert own.predict(frame, threshold=0.2).prediction.tolist() == lenient.tolist()
    columns = columns_of(saved)
    assert [name for name in columns if columns[name].nullable] == ["age", "city"]
    assert not columns["income"].fillable


@pytest.mark.slow
def test_digits_that_an_encoder_was_fitted_on_as_texts_stay_texts(frame, imported):
    rows = frame[["grade", "income"]].assign(grade=frame.grade.map("{:02}".format))
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), KNeighborsRegressor())
    pipeline.fit(rows[["grade"]], frame.spend)
    own = imported(pipeline, rows, uncompiled=True)[1]
    assert own.predict(rows).prediction.tolist() == pytest.approx(pipeline.predict(rows[["grade"]]))


@pytest.mark.slow
def test_a_pipeline_of_raw_texts_finds_its_column(frame, imported):
    pipeline = make_pipeline(CountVectorizer(tokenizer=str.split, token_pattern=None))
    pipeline.steps.append(("model", LogisticRegression()))
    pipeline.fit(frame.note, frame.plan)
    own = imported(pipeline, frame[["note", "plan"]], "plan", uncompiled=True)[1]
    assert probabilities(own, records(frame[["note"]])) == pytest.approx(
        pipeline.predict_proba(frame.note)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("X.income - X.income.mean()", CannotCompile, "alone otherwise than among others"),
        ("np.random.random(len(X))", CannotCompile, "random seed"),
        ("X[['income', 'grade']]", CannotCompile, "one number or label for each row"),
        ("X['wage']", UsageError, "fails on the data .*wage"),
    ],
)
def test_a_model_that_has_no_one_answer_for_a_row_is_refused(
    frame, imported, expression, error, message
):
    with pytest.raises(error, match=message):
        kept(imported, rule(expression), frame)


@pytest.mark.slow
def test_a_pickle_that_now_answers_otherwise_is_not_served(frame, imported, tmp_path, monkeypatch):
    kept(imported, rule("X.income + len(__import__('os').environ.get('DRIFT', ''))"), frame)
    monkeypatch.setenv("DRIFT", "on")
    with pytest.raises(DamagedModel, match=r"does not give the answers.*Install what"):
        fitserve.load("own", models=tmp_path / "models", trust_pickles=True)


@pytest.mark.slow
@pytest.mark.parametrize("in_notebook", [False, True])
def test_the_users_own_class_is_saved_with_the_model(frame, tmp_path, in_notebook):
    frame.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "features.py").write_text(FEATURES)
    script = NOTEBOOK.format(definition=FEATURES if in_notebook else "from features import *")
    fitting = subprocess.run(
        [sys.executable, "-c", dedent(script)], cwd=tmp_path, capture_output=True, check=True
    )
    command = ["import", "model.joblib", "--data", "data.csv", "--name", "own", "--target", "plan"]
    refused = processes.fitserve(*command, cwd=tmp_path).stderr
    assert all(word in refused for word in ("Features", "KNeighborsClassifier", "--uncompiled"))
    command.append("--uncompiled")
    if in_notebook:
        assert "--code FILE" in processes.fitserve(*command, cwd=tmp_path).stderr
        command += ["--code", "features.py"]
    done = processes.fitserve(*command, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (tmp_path / "features.py").unlink()
    own = fitserve.load("own", models=tmp_path / "models", trust_pickles=True)
    assert probabilities(own, records(frame)).tolist() == json.loads(fitting.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("uncompiled", [False, True])
def test_importing_again_runs_no_pickle_that_was_put_in_the_folder(frame, tmp_path, uncompiled):
    pipeline, rows = usual(frame), frame.drop(columns=["plan", "spend"])
    options = {"name": "own", "models": tmp_path, "uncompiled": uncompiled}
    for _ in range(2):
        assert fitserve.import_model(pipeline, rows, **options).description["version"] == 1
    manifest = read_manifest(tmp_path / "own/1").model_copy(update={"compiled": False})
    planted = {
        "model.pickle": pickle.dumps(Intruder(tmp_path / "ran")),
        "calling.json": b'{"form": "frame", "inputs": []}',
    }
    for name, content in version_files(manifest, planted).items():
        (tmp_path / "own/1" / name).write_bytes(content)
    assert fitserve.import_model(pipeline, rows, **options).description["version"] == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unit", "given"), [("s", None), ("ns", "days.parquet"), (None, "days.csv")]
)
def test_dates_reach_the_model_in_the_unit_of_its_user(imported, tmp_path, unit, given):
    written = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30).astype(str)})
    days = pd.to_datetime(written.day)
    rows = written.assign(day=days.dt.as_unit(unit) if unit else days)
    model = rule("X.day.dt.floor('D').astype('int64') / 1e9")
    written.to_csv(tmp_path / "days.csv", index=False)
    rows.to_parquet(tmp_path / "days.parquet")
    own = kept(imported, model, tmp_path / given if given else rows)[1]
    assert own.predict(written).prediction.tolist() == model.predict(rows).tolist()
    if unit == "ns":
        with pytest.raises(InvalidInput):
            own.predict({"day": "9999-12-31"})


@pytest.mark.slow
def test_refused_rows_of_a_file_never_reach_the_model(frame, imported, tmp_path):
    rows = frame[["grade", "income"]].assign(id=frame.id + 10**18)
    model = rule("X.grade.astype(str).str.len() + X.income.astype(int)")
    kept(imported, model, rows)
    spoilt = [rows.assign(grade="high"), rows.assign(income=None), rows.assign(income=None)]
    pd.concat([rows, *spoilt]).to_csv(tmp_path / "new.csv", index=False)
    done = processes.fitserve(
        "predict", "own", "new.csv", "-o", "out.csv", "--trust-pickles", cwd=tmp_path
    )
    assert "Traceback" not in done.stderr
    scored = pd.read_csv(tmp_path / "out.csv")
    assert scored.prediction.dropna().tolist() == model.predict(rows).tolist()
    assert scored.error.count() == 3 * len(rows)


@pytest.mark.slow
def test_a_version_is_evaluated_only_where_it_is_trusted(frame, imported, tmp_path):
    model = rule("np.where(X.spend > 12, 'gold', 'basic')")
    frame.to_csv(tmp_path / "data.csv", index=False)
    kept(imported, model, frame, "plan")
    command = ["evaluate", "own", "data.csv"]
    assert "--trust-pickles" in processes.fitserve(*command, cwd=tmp_path).stderr
    done = processes.fitserve(*command, "--trust-pickles", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "accuracy" in done.stdout.lower()
