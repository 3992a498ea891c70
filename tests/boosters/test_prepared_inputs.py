"""What a booster's file does not say of its fitting is found out, and an option puts it back."""

import itertools
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import fitserve
from fitserve.errors import CannotCompile, UsageError
from fitserve.importing.run import import_pipeline
from fitserve.options import ImportOptions
from fitserve.store.folder import ModelFolder

pytestmark = pytest.mark.libraries

_random = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "visits": _random.integers(1, 9, 900) * (_random.random(900) < 0.6),
        "age": _random.normal(40, 10, 900).round(1),
        "rooms": _random.choice([1, 2, 3, 4], 900, p=[0.5, 0.3, 0.12, 0.08]),
    }
).astype(float)
_margins = 1.5 * (ROWS.visits == 0) + ROWS.visits / 4 + (ROWS.age - 40) / 15 + ROWS.rooms % 2 - 3.5
LEFT = (_random.random(900) < expit(_margins)).to_numpy().astype(int)
TIME = np.log(_random.uniform(0.1, 3, 900))
CLAIMS = _random.poisson(np.exp(_margins / 2 + TIME))
FIT, NEW = slice(600), slice(600, None)
OFFSETS = {"xgboost": "base_margin", "lightgbm": "init_score", "catboost": "baseline"}


def booster(library, counts=False, **options):
    module = pytest.importorskip(library)
    if library == "catboost":
        options |= {"verbose": False, "allow_writing_files": False, "thread_count": 1}
        options |= {"loss_function": "Poisson" if counts else "Logloss", "learning_rate": 0.2}
        return (module.CatBoostRegressor if counts else module.CatBoostClassifier)(25, **options)
    name, objective = ("XGB", "count:poisson") if library == "xgboost" else ("LGBM", "poisson")
    options |= {"objective": objective} if counts else {}
    kind = getattr(module, name + ("Regressor" if counts else "Classifier"))
    quiet = {"verbose": -1} if library == "lightgbm" else {}
    return kind(n_estimators=25, max_depth=3, n_jobs=1, **quiet, **options)


def margins(library, model, rows, offsets):
    if library == "xgboost":
        return model.predict(rows, output_margin=True, base_margin=offsets)
    if library == "lightgbm":
        return model.predict(rows, raw_score=True) + offsets
    return model.predict(rows, prediction_type="RawFormulaVal") + offsets


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Gives the codes of what holds an import back, its message, and what it answers for rows."""
    monkeypatch.setattr("fitserve.publishing.saving.render_report", lambda *report: "")
    names = map("model-{}".format, itertools.count())

    def run(model, data, **options):
        if not isinstance(path := model, Path):
            joblib.dump(model, path := tmp_path / "model.joblib")
        data.to_csv(tmp_path / "data.csv", index=False)
        given, folder = ImportOptions(name=next(names), **options), ModelFolder(tmp_path / "models")
        saved = import_pipeline(path, tmp_path / "data.csv", given, folder, lambda message: None)
        own = fitserve.load(given.name, folder.path, saved.version)
        records = data.astype(object).where(data.notna(), None).to_dict("records")
        records = [{name: row[name] for name in saved.manifest.inputs.names} for row in records]

        def answers():
            if not saved.manifest.classes:
                return [result["prediction"] for result in own.predict(records)]
            return [[*each["probabilities"].values()][-1] for each in own.predict_proba(records)]

        held = [each.code for each in saved.findings if each.action == "hold back"]
        assert saved.live != bool(held)
        return held, saved.message, answers

    return run


@pytest.mark.parametrize("missing", [0, -999])
def test_a_number_that_xgboost_took_for_missing_is_found(imported, tmp_path, missing):
    rows = ROWS.replace(0, missing)
    given = rows.to_numpy() if missing else sparse.csr_matrix(rows)
    model = booster("xgboost", missing=missing or np.nan).fit(given[FIT], LEFT[FIT])
    model.save_model(file := tmp_path / "model.json")
    held, message, _ = imported(file, rows[NEW])
    assert (held, f"--missing {missing}." in message) == (["missing_value"], True)
    held, _, answers = imported(file, rows[NEW], missing=missing)
    assert (held, answers()) == ([], model.predict_proba(given[NEW])[:, 1].tolist())


@pytest.mark.parametrize("library", OFFSETS)
def test_a_constant_offset_is_found_with_no_labels(imported, library):
    offsets = np.full(900, -2.0)
    model = booster(library).fit(ROWS[FIT], LEFT[FIT], **{OFFSETS[library]: offsets[FIT]})
    held, message, _ = imported(model, ROWS[NEW])
    assert (held, OFFSETS[library] in message) == (["offset"], True)
    held, _, answers = imported(model, ROWS.assign(y=LEFT)[NEW], target="y", offset="-2.0")
    assert held == []
    expected = expit(margins(library, model, ROWS[NEW], offsets[NEW]))
    assert answers() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("library", "named"), [(own, own != "xgboost") for own in OFFSETS])
def test_the_column_of_an_offset_is_named_and_becomes_an_input(imported, library, named):
    rows, data = ROWS if named else ROWS.to_numpy(), ROWS.assign(y=CLAIMS)
    data.insert(0, "time", TIME)
    model = booster(library, counts=True).fit(rows, CLAIMS, **{OFFSETS[library]: TIME})
    if named:
        assert "The labels fit 'time'" in imported(model, data, target="y")[1]
    held, _, answers = imported(model, data, target="y", offset="time")
    assert held == []
    assert answers() == pytest.approx(np.exp(margins(library, model, rows, TIME)), rel=1e-5)


@pytest.mark.parametrize(
    ("library", "options"), [("xgboost", {"base_score": 0.5}), ("catboost", {})]
)
def test_the_labels_show_an_offset_of_which_the_file_says_nothing(imported, library, options):
    offsets = {OFFSETS[library]: np.full(600, -2.5)}
    model = booster(library, **options).fit(ROWS[FIT], LEFT[FIT], **offsets)
    held, message, _ = imported(model, ROWS.assign(y=LEFT)[FIT])
    assert (held[0], "The labels fit about -2." in message) == ("offset", True)


def test_another_python_gives_a_pipeline_its_offset(imported):
    model = make_pipeline(SimpleImputer(), booster("lightgbm"))
    model.fit(ROWS, LEFT, lgbmclassifier__init_score=TIME)
    data = ROWS.assign(time=TIME)
    answers = imported(model, data, offset="time", python=Path(sys.executable))[2]
    assert answers() == pytest.approx(expit(model.predict(ROWS, raw_score=True) + TIME))


@pytest.mark.parametrize(
    ("library", "options"),
    [
        *((library, {}) for library in OFFSETS),
        ("xgboost", {"base_score": 0.5}),
        ("xgboost", {"scale_pos_weight": 3, "subsample": 0.7}),
        ("lightgbm", {"boost_from_average": False}),
    ],
)
def test_weighted_classes_are_no_offset(imported, library, options):
    model = booster(library, **options).fit(ROWS[FIT], LEFT[FIT], sample_weight=1 + 3 * LEFT[FIT])
    assert model.predict_proba(ROWS)[:, 1].mean() > 1.5 * LEFT.mean()
    assert imported(model, ROWS.assign(y=LEFT)[NEW], target="y")[0] == []


@pytest.mark.parametrize("seed", range(4))
def test_deep_trees_on_a_sample_of_the_rows_are_no_offset(imported, seed):
    options = {"max_depth": 12, "subsample": 0.6, "reg_lambda": 0, "random_state": seed}
    model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=2, n_jobs=1, **options)
    assert imported(model.fit(ROWS, np.exp(_margins)), ROWS[NEW])[0] == []


@pytest.mark.parametrize(("offsets", "held"), [(None, []), (np.full(900, -2.0), ["offset"])])
def test_a_weight_on_one_of_two_even_classes_is_told_from_an_offset(imported, offsets, held):
    even = _margins.rank(method="first") > 450
    model = booster("lightgbm", scale_pos_weight=3).fit(ROWS, even, init_score=offsets)
    assert imported(model, ROWS[NEW])[0] == held


def test_later_rows_are_no_other_reading(imported):
    rows = ROWS.assign(day=np.arange(900) // 10 + 1)
    model = booster("xgboost", counts=True).fit(rows[FIT], (CLAIMS + rows.day // 10)[FIT])
    assert imported(model, rows[NEW])[0] == []


@pytest.mark.parametrize(("library", "dtype"), [("catboost", int), ("lightgbm", "category")])
def test_numbers_that_the_model_got_as_codes_are_found(imported, library, dtype):
    coded = ROWS.assign(rooms=(ROWS.rooms.astype(int) - 1).astype(dtype))
    model = booster(library).fit(coded, LEFT)
    held, message, _ = imported(model, ROWS)
    assert (held, "--codes 'rooms'" in message) == (["category_codes"], True)
    held, _, answers = imported(model, ROWS, codes=("rooms",))
    assert (held, answers()) == ([], pytest.approx(model.predict_proba(coded)[:, 1]))


def test_words_take_the_codes_that_are_listed_and_a_wrong_order_is_found(imported):
    model = booster("xgboost").fit(coded := ROWS.assign(rooms=ROWS.rooms - 1), LEFT)
    words = ROWS.assign(rooms=ROWS.rooms.map({1: "one", 2: "two", 3: "three", 4: "four"}))
    assert imported(model, words, codes=("rooms",))[0] == ["category_codes"]
    held, _, answers = imported(model, words, codes=("rooms=one,two,three,four",))
    assert (held, answers()) == ([], model.predict_proba(coded)[:, 1].tolist())


@pytest.mark.parametrize(("listed", "code"), [("2,3,4", np.nan), (",2,3,4", -1), ("2,3,4,", 3)])
def test_a_missing_values_code_must_be_said(imported, listed, code):
    rows = ROWS.assign(rooms=ROWS.rooms.replace(1, np.nan))
    model = booster("lightgbm").fit(coded := rows.assign(rooms=(rows.rooms - 2).fillna(code)), LEFT)
    with pytest.raises(UsageError, match="'rooms' has missing values"):
        imported(model, rows, codes=("rooms",))
    answers = imported(model, rows, codes=(f"rooms={listed}",))[2]
    assert answers() == pytest.approx(model.predict_proba(coded)[:, 1])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"missing": 0}, CannotCompile, "--missing is for XGBoost"),
        ({"offset": "1,2"}, CannotCompile, "2 offsets, where it takes 1"),
        ({"offset": "agge"}, UsageError, "Did you mean 'age'"),
        ({"codes": ("y",)}, UsageError, "does not read 'y'"),
        ({"codes": ("rooms=1,1.0",)}, UsageError, "twice"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(imported, options, error, message):
    with pytest.raises(error, match=message):
        imported(booster("lightgbm").fit(ROWS, LEFT), ROWS.assign(y=LEFT), **options)
