"""Pipelines are fitted here as their users would fit them, imported, and asked for answers."""

import json
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from fitserve.errors import BadTable, CannotCompile, InvalidInput, UsageError
from tests import pipelines, processes
from tests.importing.made_up import columns_of, notes_of, probabilities, records, usual


def test_a_pipeline_fitted_on_a_frame_answers_as_it_did(frame, imported):
    pipeline = usual(frame)
    saved, model = imported(pipeline, frame[frame.columns[::-1]], "plan")
    assert probabilities(model, records(frame)) == pytest.approx(pipeline.predict_proba(frame))
    assert {name: column.type for name, column in columns_of(saved).items()} == {
        "age": "integer",
        "income": "number",
        "grade": "category",
        "member": "boolean",
        "city": "category",
        "shop": "category",
    }
    assert {dropped.name for dropped in saved.manifest.dropped} == {"id", "note", "spend"}


def test_the_key_is_an_unread_identifier_or_the_column_that_is_named(frame, imported):
    pipeline, frame = usual(frame), frame.assign(mail=frame.id.map("{}@example.com".format))
    assert imported(pipeline, frame, "plan")[0].manifest.key == "id"
    assert imported(pipeline, frame.drop(columns="id"), "plan")[0].manifest.key is None
    assert imported(pipeline, frame, "plan", id="MAIL")[0].manifest.key == "mail"
    with pytest.raises(UsageError, match="'age' is an input or the target"):
        imported(pipeline, frame, "plan", id="age")


def test_categories_and_missing_values_come_from_the_fitted_steps_and_not_the_data(frame, imported):
    sample = frame.dropna().query("grade == 1").drop(columns=["id", "note"])
    columns = columns_of(imported(usual(frame), sample)[0])
    assert columns["grade"].categories == ("1", "2", "3")
    assert [name for name in columns if columns[name].nullable] == ["age", "city"]
    assert [name for name in columns if not columns[name].fillable] == ["income"]
    assert (columns["grade"].closed, columns["shop"].closed) == (True, False)


def test_what_a_strict_encoder_would_refuse_is_refused(frame, imported):
    saved, model = imported(usual(frame, OneHotEncoder(), RandomForestClassifier(5)), frame)
    row = records(frame)[0]
    assert not columns_of(saved)["shop"].fillable
    for odd in ({"shop": "a new one"}, {"grade": None}, {"member": None}):
        with pytest.raises(InvalidInput):
            model.predict(row | odd, missing="fill")


@pytest.mark.parametrize(
    ("missing", "imputer"),
    [
        (None, "passthrough"),
        (None, SimpleImputer(strategy="most_frequent")),
        (None, SimpleImputer(strategy="most_frequent", missing_values=None)),
        ("?", SimpleImputer(strategy="most_frequent", missing_values="?", add_indicator=True)),
        (np.nan, SimpleImputer(strategy="constant")),
        (np.nan, SimpleImputer(strategy="most_frequent", missing_values=pd.NA)),
    ],
)
def test_a_null_is_what_a_missing_value_was_in_fitting(frame, imported, missing, imputer):
    own = frame.assign(city=pd.Series([c if c == c else missing for c in frame.city], dtype=object))
    pipeline = usual(own, make_pipeline(imputer, OneHotEncoder()), categories=["city"])
    _, model = imported(pipeline, own)
    assert probabilities(model, records(frame)) == pytest.approx(pipeline.predict_proba(own))


def test_a_column_that_is_both_number_and_category_takes_only_its_categories(frame, imported):
    frame["grade"] = frame.id % 12 / 2
    columns = make_column_transformer(
        (StandardScaler(), ["grade"]), (OneHotEncoder(handle_unknown="ignore"), ["grade"])
    )
    pipeline = make_pipeline(columns, LogisticRegression()).fit(frame[["grade"]], frame.plan)
    _, model = imported(pipeline, frame)
    assert probabilities(model, records(frame)) == pytest.approx(pipeline.predict_proba(frame))
    with pytest.raises(InvalidInput, match="not one of"):
        model.predict({"grade": 7})


def test_postcodes_that_pandas_read_as_integers_keep_their_zeros(frame, imported):
    pipeline = usual(frame)
    written = frame.assign(grade=frame.grade.map("{:03}".format))
    _, model = imported(pipeline, written)
    assert probabilities(model, records(written)) == pytest.approx(pipeline.predict_proba(frame))


def test_boosting_on_a_frame_of_pandas_categories_keeps_them(frame, imported):
    own = frame[["age", "city", "member", "grade"]].astype(
        {"city": "category", "grade": "category"}
    )
    estimator = HistGradientBoostingRegressor(max_iter=10, min_samples_leaf=3).fit(own, frame.spend)
    saved, model = imported(estimator, frame, "spend")
    answers = [result["prediction"] for result in model.predict(records(frame))]
    assert answers == pytest.approx(estimator.predict(own))
    assert "R²" in notes_of(saved)


@pytest.mark.parametrize("names", [["income", "grade"], ["shop", "grade"]])
def test_a_pipeline_fitted_on_an_array_takes_the_columns_in_order(frame, imported, names):
    first = OrdinalEncoder() if "shop" in names else StandardScaler()
    search = GridSearchCV(make_pipeline(first, LogisticRegression()), {}, cv=2)
    search.fit(frame[names].to_numpy(), frame.member)
    saved, model = imported(search, frame[["member", *names]], "member")
    expected = search.predict_proba(frame[names].to_numpy())
    assert probabilities(model, records(frame[names])) == pytest.approx(expected)
    assert saved.manifest.classes == (False, True)
    assert "Check that this was the order" in notes_of(saved)


def test_an_array_with_a_column_too_many_asks_for_the_target(frame, imported):
    estimator = LinearRegression().fit(frame[["income", "grade"]].to_numpy(), frame.spend)
    with pytest.raises(UsageError, match=r"takes 2 unnamed columns.*offers 3.*--target"):
        imported(estimator, frame[["income", "grade", "spend"]])


def test_a_pipeline_fitted_on_raw_text_finds_its_column(frame, imported):
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(frame.note, frame.grade)
    _, model = imported(pipeline, frame[["id", "note", "grade"]], "grade")
    expected = pipeline.predict_proba(frame.note)
    assert probabilities(model, records(frame[["note"]])) == pytest.approx(expected)


def test_a_pipeline_that_reads_dates_can_be_imported(imported):
    pipeline = pipelines.fitted("two", pipelines.prepared(), LogisticRegression())
    data = pipelines.to_frame(pipelines.SCHEMA, pipelines.table()[0])
    saved, model = imported(pipeline, data)
    assert columns_of(saved)["joined"].type == "date"
    rows = json.loads(data.to_json(orient="records", date_format="iso"))
    assert probabilities(model, rows) == pytest.approx(pipeline.predict_proba(data))


def test_a_score_on_the_data_is_not_passed_off_as_held_out(frame, imported):
    pipeline = usual(frame)
    saved, _ = imported(pipeline, frame, "plan")
    assert (saved.manifest.scores.metrics, saved.manifest.scores.beats_baseline) == ({}, None)
    assert f"right on {100 * pipeline.score(frame, frame.plan):.0f}"[:-1] in notes_of(saved)
    assert "may have been fitted on them" in notes_of(saved)


def test_rows_that_the_model_refuses_or_never_saw_are_named(frame, imported):
    pipeline = usual(frame)
    frame.loc[3, "grade"], frame.loc[5, "shop"] = 9, "elsewhere"
    notes = notes_of(imported(pipeline, frame)[0])
    assert "refuses 1 of the data's 150 rows. The first is line 5, column 'grade'" in notes
    assert "such as 'elsewhere'" in notes


@pytest.mark.parametrize(
    ("change", "target", "error", "message"),
    [
        (lambda f: f.rename(columns={"income": "incom"}), None, UsageError, "Did you mean 'incom'"),
        (lambda f: f, "plann", UsageError, "Did you mean 'plan'"),
        (lambda f: f, "age", UsageError, "cannot be its target"),
        (lambda f: f.assign(income="high"), None, BadTable, "line 2: 'high' is not a number"),
        (lambda f: f.assign(grade="A"), None, BadTable, "refuses 150 of"),
    ],
)
def test_data_that_does_not_fit_the_pipeline_gets_a_message(
    frame, imported, change, target, error, message
):
    with pytest.raises(error, match=message):
        imported(usual(frame), change(frame), target)


def test_importing_the_same_files_again_writes_no_version(frame, imported):
    imported(usual(frame), frame)
    saved, _ = imported(None, frame)
    assert (saved.version, saved.report) == (1, None)


def test_a_pickle_from_another_scikit_learn_names_both_versions(frame, imported, monkeypatch):
    pipeline = usual(frame)
    with monkeypatch.context() as older:
        older.setattr("sklearn.base.__version__", "1.3.2")
        pickled = pickle.dumps(pipeline)
    with pytest.raises(CannotCompile, match=rf"1\.3\.2, and this is {sklearn.__version__}.*=="):
        imported(pickled, frame)


def test_a_class_from_the_users_script_is_named(frame, imported):
    script = (
        "import pickle, sys\nclass Cleaner: ...\nsys.stdout.buffer.write(pickle.dumps(Cleaner()))"
    )
    pickled = subprocess.run([sys.executable, "-c", script], capture_output=True).stdout
    with pytest.raises(CannotCompile, match=r"your own script.*Cleaner.*fit it again"):
        imported(pickled, frame)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cannot be opened"),
        (b"age,income\n1,2\n", "cannot be opened"),
        (b"csklearn.linear_model.logistic\nLogisticRegression\n.", "another version"),
        ({"model": LogisticRegression()}, "holds a dict"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "not fitted"),
    ],
)
def test_a_file_that_holds_no_fitted_model_gets_a_message(frame, imported, content, message):
    with pytest.raises(CannotCompile, match=message):
        imported(content, frame)


@pytest.mark.slow
def test_the_command_prints_the_description_and_writes_a_report(frame, tmp_path):
    joblib.dump(
        usual(frame, estimator=RandomForestClassifier(5, verbose=60)), tmp_path / "m.joblib"
    )
    frame.to_csv(tmp_path / "data.csv", index=False, sep=";")
    arguments = ["m.joblib", "--data", "data.csv", "--name", "own", "--target", "plan", "--json"]
    done = processes.fitserve("import", *arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["classes"] == ["basic", "gold"]
    assert "imported random forest" in (tmp_path / "models/own/1/report.html").read_text()


def test_the_help_says_what_opening_a_pickle_means():
    assert "runs any code" in " ".join(processes.fitserve("import", "--help").stdout.split())
