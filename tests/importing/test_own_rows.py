"""An import answers as its pipeline answers its own user, whatever the types and spellings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from fitserve.compiler import edges
from fitserve.errors import CannotCompile, InvalidInput, UsageError
from fitserve.store.version import describe
from tests import processes
from tests.importing.made_up import columns_of, notes_of, probabilities, records, usual


def measurements(dtype, size=1500):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(50, 20, (size, 3)).round(1), columns=[*"abc"])
    return rows.astype(dtype), (rows.a - rows.b + random.normal(0, 20, size) > 0).astype(int)


def boosting():
    return HistGradientBoostingClassifier(max_iter=15)


def encoded(values, *steps):
    """A pipeline on one column of these values, whose answer differs for each."""
    codes = np.random.default_rng(0).integers(len(values), size=200)
    rows = pd.DataFrame({"kind": pd.Series([values[at] for at in codes], dtype=object), "n": 1})
    encoder = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((encoder, ["kind"]), ("passthrough", ["n"]))
    return make_pipeline(columns, Ridge()).fit(rows, codes**2), rows


def answer(pipeline, kind):
    return pipeline.predict(pd.DataFrame({"kind": pd.Series([kind], dtype=object), "n": 1}))[0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "steps",
    [
        lambda: [boosting()],
        lambda: [StandardScaler(), boosting()],
        lambda: [StandardScaler(), RandomForestClassifier(5, random_state=0)],
    ],
    ids=["boosting", "scaled boosting", "scaled forest"],
)
def test_trees_get_the_type_that_they_were_fitted_on(imported, steps, dtype):
    rows, truth = measurements(dtype)
    pipeline = make_pipeline(*steps()).fit(rows[:1000], truth[:1000])
    saved, model = imported(pipeline, rows[:200])
    expected = pipeline.predict_proba(rows)
    assert ("float32" in notes_of(saved)) == (dtype == "float32")
    as_written = rows.astype(str).astype(float).to_dict("records")
    for sent in (as_written, rows.to_dict("records")):
        assert probabilities(model, sent) == pytest.approx(expected, abs=1e-9)
    assert model.predict_proba(rows).probability_1.to_numpy() == pytest.approx(expected[:, 1])


def test_one_float32_column_among_others_is_told_apart(imported):
    rows, truth = measurements({"a": "float32"})
    pipeline = boosting().fit(rows, truth)
    saved, model = imported(pipeline, rows)
    assert "rounds these to it: 'a'." in notes_of(saved)
    assert model.predict_proba(rows).probability_1.to_numpy() == pytest.approx(
        pipeline.predict_proba(rows)[:, 1]
    )


@pytest.mark.parametrize("step", [KBinsDiscretizer(20), RobustScaler()])
def test_float32_shows_in_the_values_that_a_step_keeps_of_a_column(imported, step):
    rows, truth = measurements({"a": "float32"}, 201)
    pipeline = make_pipeline(step, Ridge()).fit(rows, truth)
    saved, model = imported(pipeline, rows)
    assert "rounds these to it: 'a'." in notes_of(saved)
    answers = model.predict(rows.astype(str).astype(float)).prediction
    assert answers.to_numpy() == pytest.approx(pipeline.predict(rows), abs=1e-12)


def test_large_whole_numbers_beside_float32_need_data_that_has_types(imported):
    rows, truth = measurements("float32", 100)
    rows["c"] = 10**9 + 100 * truth + rows.index
    pipeline = make_pipeline(StandardScaler(), Ridge()).fit(rows, truth)
    with pytest.raises(UsageError, match=r"whether 'c' had that type too.*to_parquet"):
        imported(pipeline, rows)
    answers = imported(pipeline, rows, in_memory=True)[1].predict(rows).prediction
    assert answers.to_numpy() == pytest.approx(pipeline.predict(rows), abs=1e-9)


def test_a_column_that_was_scaled_before_fitting_is_named(imported):
    rows, truth = measurements("float64", 100)
    forest = RandomForestClassifier(3, random_state=0).fit(rows.assign(b=rows.b / 100), truth)
    saved = imported(forest, rows)[0]
    assert (saved.live, "split 'b' on another scale" in saved.message) == (False, True)
    assert imported(None, rows.assign(b=rows.b / 100))[0].live


def test_a_column_that_get_dummies_made_is_traced_to_its_source(frame, imported):
    model = Ridge().fit(pd.get_dummies(frame[["shop"]]), frame.spend)
    with pytest.raises(UsageError, match="made it of 'shop', as `get_dummies` does"):
        imported(model, frame)


def test_nullable_booleans_are_booleans(frame, imported):
    rows = frame[["member"]].convert_dtypes()
    pipeline = make_pipeline(OneHotEncoder(), Ridge()).fit(rows, frame.spend)
    answers = imported(pipeline, rows)[1].predict(frame[["member"]]).prediction
    assert answers.to_numpy() == pytest.approx(pipeline.predict(rows))


def test_the_proof_reports_a_linear_models_true_difference_in_float32(imported):
    rows, truth = measurements("float32", 200)
    saved, _ = imported(LogisticRegression().fit(rows.to_numpy(), truth), rows)
    assert 1e-9 < float(notes_of(saved).rpartition("difference was ")[2].split()[0][:-1]) < 1e-4


def test_parquet_says_which_columns_are_float32(imported, tmp_path):
    rows, truth = measurements({"a": "float32"}, 200)
    rows.to_parquet(tmp_path / "rows.parquet")
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, truth)
    saved, model = imported(pipeline, tmp_path / "rows.parquet")
    assert "rounds these to it: 'a'." in notes_of(saved)
    expected = pipeline.predict_proba(rows)
    assert probabilities(model, rows.to_dict("records")) == pytest.approx(expected, abs=1e-12)


@pytest.mark.slow
def test_float32_gets_its_answers_from_a_file_json_and_tensors(imported, tmp_path):
    rows, truth = measurements("float32", 3000)
    pipeline = HistGradientBoostingClassifier().fit(rows, truth)
    imported(pipeline, rows)
    expected = pipeline.predict_proba(rows)[:, 1]
    processes.fitserve("predict", "own", "data.csv", "-o", "out.csv", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "out.csv").probability_1.to_numpy() == pytest.approx(expected)
    tensor = {"name": "x", "datatype": "FP32", "shape": [3000, 3], "data": rows.values.tolist()}
    request = {"inputs": [tensor], "outputs": [{"name": "predict_proba"}]}
    with processes.Server("--models", tmp_path / "models") as server:
        body = rows.to_json(orient="records", double_precision=1)
        results = server.http.post("/models/own/predict_proba", content=body).json()["results"]
        outputs = server.http.post("/v2/models/own/infer", json=request).json()["outputs"]
    assert [each["probabilities"]["1"] for each in results] == pytest.approx(expected)
    assert outputs[0]["data"][1::2] == pytest.approx(expected)


@pytest.mark.parametrize(("asked", "taken"), [("1.10", "1.1"), ("beta", "Beta"), ("x", " x")])
def test_another_spelling_of_a_category_says_what_was_assumed(imported, asked, taken):
    pipeline, rows = encoded(["1.1", "Beta", " x"])
    model = imported(pipeline, rows)[1]
    assert "warnings" not in model.predict({"kind": taken, "n": 1})
    result = model.predict({"kind": asked, "n": 1})
    assert result["prediction"] == pytest.approx(answer(pipeline, taken))
    assert result["warnings"] == [f"kind: {asked!r} was taken for {taken!r}."]


@pytest.mark.parametrize(
    "values",
    [["10%", "20%", "35%"], ["1,000", "2,500", "a"], ["NA", "None", "b"], ["a", "a "]],
)
def test_categories_are_taken_as_the_data_writes_them(imported, values):
    pipeline, rows = encoded(values)
    saved, model = imported(pipeline, rows)
    assert saved.manifest.rows == len(rows)
    assert model.predict(rows).prediction.to_numpy() == pytest.approx(pipeline.predict(rows))


@pytest.mark.parametrize("asked", [-1, -1.0, "-1", None])
def test_an_imputers_own_mark_is_a_missing_value_among_categories(imported, asked):
    imputer = SimpleImputer(missing_values=-1, strategy="constant", fill_value=3)
    pipeline, rows = encoded([1, 2, -1, 3], imputer)
    result = imported(pipeline, rows)[1].predict({"kind": asked, "n": 1})
    assert result["prediction"] == pytest.approx(answer(pipeline, -1))


def test_an_empty_text_that_was_fitted_is_a_category_in_a_file_too(imported, tmp_path):
    pipeline, rows = encoded(["a", "", "b"])
    saved, model = imported(pipeline, rows)
    assert saved.manifest.rows == len(rows)
    assert model.predict(rows).prediction.to_numpy() == pytest.approx(pipeline.predict(rows))
    processes.fitserve("predict", "own", "data.csv", "-o", "out.csv", cwd=tmp_path)
    found = pd.read_csv(tmp_path / "out.csv").prediction
    assert found.to_numpy() == pytest.approx(pipeline.predict(rows))


@pytest.mark.parametrize("blanks", [[None, np.nan], ["", np.nan]])
def test_two_kinds_of_blank_as_two_categories_are_refused(imported, blanks):
    with pytest.raises(CannotCompile, match=r"OneHotEncoder with .* cannot tell apart"):
        imported(*encoded(["a", *blanks]))


def test_a_frames_none_and_nan_reach_the_pipeline_as_they_are(imported):
    pipeline, rows = encoded(["a", "a", "b", None, np.nan], SimpleImputer(strategy="most_frequent"))
    with pytest.raises(CannotCompile, match=r"differs from scikit-learn .* on a row of the data"):
        imported(pipeline, rows, in_memory=True)


def test_a_category_that_few_rows_share_is_not_described(frame, imported):
    frame.loc[0, "shop"] = "ada@example.org"
    frame.loc[1, "city"] = "Ada's farm"
    saved, _ = imported(usual(frame), frame)
    described = str(describe("own", 1, saved.manifest, ""))
    assert "Oslo" in described
    assert "shop " in described
    assert "ada@" not in described
    assert "Ada" not in described


def test_a_number_outside_a_logarithms_domain_is_refused(frame, imported):
    rows = frame[["income"]] + 1
    pipeline = make_pipeline(FunctionTransformer(np.log), RandomForestClassifier(3))
    model = imported(pipeline.fit(rows, frame.plan), rows)[1]
    with pytest.raises(InvalidInput, match="Must be above 0"):
        model.predict({"income": 0})


def test_a_refusal_names_every_step_and_offers_a_way_on(frame, imported):
    rows = frame[["age", "income"]]
    pipeline = make_pipeline(KNNImputer(), FunctionTransformer(np.sort), KNeighborsClassifier())
    named = r"KNNImputer; .*func=sort; and KNeighborsClassifier .*--uncompiled"
    with pytest.raises(CannotCompile, match=named):
        imported(pipeline.fit(rows, frame.plan), rows)


def test_a_wide_import_takes_few_calls_and_finds_the_missing_values_that_it_can_fill(
    imported, monkeypatch
):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 400))).add_prefix("x")
    columns = make_column_transformer((SimpleImputer(), ["x7"]), remainder="passthrough")
    pipeline = make_pipeline(columns, Ridge()).fit(rows, rows.x0)
    monkeypatch.setattr("fitserve.importing.acceptance._CELLS_TRIED", 0)
    monkeypatch.setattr(edges, "_MOST_CELLS", 0)
    sizes, predict = [], type(pipeline).predict
    monkeypatch.setattr(
        type(pipeline), "predict", lambda self, X: sizes.append(len(X)) or predict(self, X)
    )
    saved, model = imported(pipeline, rows)
    assert len(sizes) < 50
    assert sum(sizes) < 600
    assert [name for name, own in columns_of(saved).items() if own.fillable] == ["x7"]
    found = [result["prediction"] for result in model.predict(records(rows))]
    assert found == pytest.approx(pipeline.predict(rows))


def test_an_imputers_columns_take_missing_values_among_many_that_cannot(imported, monkeypatch):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 100))).add_prefix("x")
    filled = ["x7", "x60"]
    columns = make_column_transformer((SimpleImputer(), filled), remainder="passthrough")
    pipeline = make_pipeline(columns, Ridge()).fit(rows, rows.x0)
    monkeypatch.setattr("fitserve.importing.acceptance._CELLS_TRIED", 0)
    rows.iloc[0, 1:] = np.nan
    saved = imported(pipeline, rows)[0]
    assert [name for name, own in columns_of(saved).items() if own.nullable] == filled


def test_infinities_are_left_out_and_an_empty_column_is_taken(frame, imported):
    rows = pd.DataFrame({"ratio": frame.income / (frame.id % 50), "empty": np.nan})
    finite = rows[np.isfinite(rows.ratio)]
    model = make_pipeline(SimpleImputer(keep_empty_features=True), Ridge())
    saved, own = imported(model.fit(finite, frame.spend[finite.index]), rows, in_memory=True)
    assert own.predict(finite).prediction.tolist() == pytest.approx(model.predict(finite))
    assert "refuses 3 of the data's 150 rows" in notes_of(saved)
    assert "empty" in own.predict({"ratio": 1, "empty": 5})["warnings"][0]


def test_a_row_may_have_the_integer_keys_of_a_frame_without_names(frame, imported):
    rows = pd.DataFrame(frame[["income", "grade"]].to_numpy())
    own = imported(Ridge().fit(rows, frame.spend), rows, in_memory=True)[1]
    given, expected = rows.to_dict("records"), own.predict(records(rows))
    assert own.predict(given) == expected
    assert own.predict(given[0])["prediction"] == pytest.approx(expected[0]["prediction"])
