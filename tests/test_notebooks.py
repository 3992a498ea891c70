"""`fitserve.train` and `fitserve.import_model`, on frames, as a notebook calls them."""

import html
import json
import re
import sys
from datetime import time
from decimal import Decimal
from uuid import UUID

import nbformat
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from nbclient import NotebookClient
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fitserve
from fitserve.arrow import cells_of
from fitserve.client.calls import encoded
from fitserve.errors import BadTable, UsageError
from fitserve.frames import as_arrow, plain_values
from fitserve.options import TrainOptions
from fitserve.schema.cells import plain
from fitserve.schema.columns import ColumnRule
from fitserve.store.folder import ModelFolder
from fitserve.tables.inference import infer_column
from fitserve.tables.reading import read_table
from fitserve.training.recipe.options import recipe_again
from tests.processes import ROOT
from tests.training.made_up import customers

ODD = '"><script>x</script>'
FRAME = pd.DataFrame(customers(60)).rename(columns={"x": ODD})
KINDS = pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def from_file(models, tmp_path_factory):
    FRAME.to_csv(path := tmp_path_factory.mktemp("data") / "file.csv.gz", index=False)
    return fitserve.train(path, target="y", models=models)


@KINDS
def test_a_frame_gives_the_model_that_its_file_gives(convert, from_file, models):
    model = fitserve.train(convert(FRAME), target="y", name="frame", models=models)
    folder = ModelFolder(models)
    assert (from_file.name, model.name, model.version) == ("file", "frame", 1)
    assert folder.manifest("frame").inputs == folder.manifest("file").inputs
    assert model.description["metrics"] == from_file.description["metrics"]
    assert model.predict_proba(FRAME).equals(from_file.predict_proba(FRAME))
    with pytest.raises(UsageError, match="Run: fitserve retrain frame FILE"):
        recipe_again(folder.open("frame"), None, TrainOptions())


@KINDS
@pytest.mark.parametrize("operation", ["predict", "predict_proba", "explain"])
def test_a_frame_is_answered_with_one_of_its_kind(convert, operation, from_file):
    rows = convert(FRAME.astype({ODD: "float32", "plan": "category"}))
    answers = getattr(from_file, operation)(rows)
    assert type(answers) is type(rows)
    results = from_file.predict_proba(FRAME.to_dict("records"))
    assert answers["prediction"].to_numpy().tolist() == [each["prediction"] for each in results]
    if operation == "predict_proba":
        expected = [each["probabilities"]["Yes"] for each in results]
        assert answers["probability_Yes"].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (pd.cut([1, 9], [0, 5, 10]), None),
        ([time(9, 30), time(14)], None),
        (pd.to_timedelta([30, 90], unit="D"), None),
        (pd.to_timedelta([30, 90], unit="D"), "category"),
        ([UUID(int=1), UUID(int=2)], None),
        ([Decimal(0), Decimal(1)], None),
        (pd.period_range("2024-01", periods=2, freq="M"), None),
        (pd.to_datetime(["2024-01-01", "2024-02-01"]), "category"),
    ],
)
def test_a_column_that_was_learnt_from_a_frame_reads_that_frame(cells, kind):
    frame = pd.concat([pd.DataFrame({"x": cells})] * 5)
    table = read_table(frame)
    column = infer_column(table, "x", ColumnRule(type=kind))
    trained = list(map(column.read, table.columns["x"]))
    given = plain_values(frame["x"])
    assert list(map(column.read, given)) == trained
    assert list(map(column.read, json.loads(encoded(given)))) == trained
    array = as_arrow(frame["x"])
    assert list(map(column.read, given if array is None else plain(cells_of(array)))) == trained
    assert len(set(map(float, trained))) == 2


def test_the_index_that_arrow_keeps_of_a_shuffled_frame_is_no_column():
    table = read_table(pa.Table.from_pandas(FRAME.sample(frac=1, random_state=0)))
    assert list(table.columns) == list(FRAME.columns)


def test_what_is_neither_rows_nor_a_frame_is_named(from_file):
    with pytest.raises(fitserve.InvalidInput, match="or a data frame, not Series"):
        from_file.predict(FRAME.iloc[0])


def test_a_trained_model_confirms_no_guess_at_a_rare_category(models):
    frame = FRAME.assign(by=["ann@example.org"] + ["desk@example.org"] * 29 + ["web"] * 30)
    model = fitserve.train(frame, "y", name="rare", keep=["by"], effort="quick", models=models)
    guesses = frame.iloc[[0, 0, 0]].assign(by=["ann@example.org", "bob@example.org", "web"])
    right, wrong, common = model.predict(guesses)["warnings"]
    assert ([said.replace("ann", "bob") for said in right], len(wrong), common) == (wrong, 1, [])


def test_progress_and_the_outcome_go_to_standard_error(from_file, models, capsys):
    fitserve.train(FRAME, "y", name="frame", models=models)
    assert re.fullmatch("Reading the input\n.*frame version 1.*", capsys.readouterr().err, re.S)
    fitserve.train(FRAME, "y", name="frame", models=models, progress=False)
    assert "Reading" not in "".join(capsys.readouterr())


def test_keywords_are_the_commands_options():
    keywords = {"drop": ["a", "--b"], "keep": "c", "type": {"zip": "category"}, "header": False}
    keywords |= {"min_recall": 0.5, "independent": True, "keep_outliers": False, "group": None}
    keywords |= {"target": 3, "positive": True, "gap": pd.Index([-999]), "skip_rows": "2"}
    assert TrainOptions.of(keywords) == TrainOptions(
        target="3",
        positive="True",
        gap=("-999",),
        skip_rows=2,
        drop=("a", "--b"),
        keep=("c",),
        type=("zip=category",),
        header=False,
        min_recall=0.5,
        independent=True,
    )


@pytest.mark.parametrize(
    ("data", "keywords", "error", "message"),
    [
        (FRAME, {"treshold": 1}, UsageError, "Did you mean 'threshold'"),
        (FRAME, {"threshold": 2}, UsageError, "--threshold"),
        (FRAME, {"threshold": "high"}, UsageError, "--threshold cannot be 'high'"),
        (FRAME, {"effort": "fast"}, UsageError, "--effort cannot be 'fast'.*'quick'"),
        (FRAME, {"skip_rows": -1}, UsageError, "--skip-rows cannot be -1"),
        (FRAME, {"independent": "no"}, UsageError, "independent=True"),
        (FRAME, {"group": ["a", "b"]}, UsageError, "takes one value"),
        (FRAME, {"target": "Plans"}, UsageError, "Did you mean 'plan'"),
        (FRAME, {"target": None}, UsageError, "Name the column to predict"),
        (FRAME, {"sql": "SELECT 1"}, UsageError, "needs a SQLite file"),
        (FRAME.head(0), {}, BadTable, "no rows"),
        (FRAME.to_numpy(), {}, UsageError, "not a ndarray"),
        (pl.from_pandas(FRAME).lazy(), {}, UsageError, "not a LazyFrame"),
    ],
)
def test_a_mistake_raises_a_documented_error(data, keywords, error, message, tmp_path):
    with pytest.raises(error, match=message):
        fitserve.train(data, **{"target": "y"} | keywords, models=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_jupyter_gets_the_report_inside_a_sandbox(from_file, models):
    shown = re.fullmatch(
        r'<iframe sandbox="" [^<>]*srcdoc="([^"<>]*)"></iframe>', from_file._repr_html_()
    )
    assert html.unescape(shown[1]) == (models / "file/1/report.html").read_text()


@KINDS
def test_a_fitted_pipeline_is_imported_with_a_frame(convert, models):
    encoder = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    inputs = FRAME.drop(columns="y")
    pipeline = make_pipeline(encoder, LogisticRegression()).fit(inputs, FRAME["y"])
    model = fitserve.import_model(pipeline, convert(FRAME), name="own", target="y", models=models)
    expected = pipeline.predict_proba(inputs)[:, 1]
    assert model.predict_proba(inputs)["probability_Yes"].tolist() == pytest.approx(expected)
    with pytest.raises(UsageError, match="--name"):
        fitserve.import_model(pipeline, FRAME, models=models)


def test_without_pyspark_the_message_has_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark.sql.functions", None)
    with pytest.raises(fitserve.FitserveError, match=r"pip install '\.\[spark\]'"):
        fitserve.spark_udf(None, "churn")


@pytest.mark.slow
def test_the_example_notebook_has_no_saved_output_and_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples/churn.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("<iframe" in each.get("data", {}).get("text/html", "") for each in outputs)
    assert ModelFolder(tmp_path / "models").names() == ["churn", "churn-forest"]
