"""A trained forecast, through each of its interfaces."""

import io
import json
import shutil

import httpx
import numpy as np
import pandas as pd
import pytest

import fitserve
from fitserve.errors import ChoiceRequired, FitserveError, InvalidInput
from fitserve.options import TrainOptions
from fitserve.progress import silent
from fitserve.publishing.context import Context
from fitserve.publishing.promotion import check_trial
from fitserve.store.folder import ModelFolder
from fitserve.training.recipe.options import recipe_again
from fitserve.training.run import run_recipe
from tests import guides, processes
from tests.forecasting.made_up import LIFT, sales, split

INPUTS = ["shop", "day", "promotion"]
ROW = {"shop": "s3", "day": "2022-09-01", "promotion": False}


@pytest.fixture(scope="module")
def model(shops):
    return fitserve.load("shops", models=shops[0])


def test_it_follows_the_season_the_growth_and_the_promotions(model, shops):
    later = shops[2]
    answers = model.predict(later[INPUTS], interval=0.9)
    assert np.abs(answers["prediction"] / later["usual"] - 1).mean() < 0.03
    assert later["sales"].between(answers["lower"], answers["upper"]).mean() > 0.8
    plain, promoted = (model.predict(ROW | {"promotion": on})["prediction"] for on in (False, True))
    assert promoted - plain == pytest.approx(LIFT * 400, rel=0.1)


def test_one_row_and_a_batch_agree_and_the_interval_widens(model):
    rows = [ROW | {"day": period} for period in model.description["forecast"]["periods"]]
    answers = model.predict(rows, interval=0.9)
    alone = [model.predict(row)["prediction"] for row in rows]
    assert [each["prediction"] for each in answers] == pytest.approx(alone, rel=1e-12)
    assert (np.diff([each["upper"] - each["lower"] for each in answers]) > 0).all()


def test_an_explanation_adds_up(model):
    why = model.explain(ROW | {"promotion": True})
    parts = {each["feature"]: each["contribution"] for each in why["contributions"]}
    assert why["baseline"] + sum(parts.values()) == pytest.approx(why["prediction"])
    assert parts["promotion"] > 50


def test_a_new_series_gets_the_mean_with_a_warning_and_a_wide_interval(model):
    known = model.predict([ROW | {"shop": f"s{n}"} for n in range(8)], interval=0.9)
    new = model.predict(ROW | {"shop": "s99"}, interval=0.9)
    values = [each["prediction"] for each in known]
    assert new["prediction"] == pytest.approx(np.mean(values), rel=0.02)
    assert new["lower"] < min(values) < max(values) < new["upper"]
    assert "no such series" in new["warnings"][0]


def test_a_period_past_the_horizon_is_refused_with_the_last_one(model):
    with pytest.raises(InvalidInput, match="the last is 2022-12-01"):
        model.predict(ROW | {"day": "2023-01-01"})


def test_the_scores_are_by_steps_ahead_beside_the_naive_forecasts(model):
    described = model.description
    whole, *steps = described["forecast"]["backtests"]
    assert [each["step"] for each in steps] == [1, 2, 3, 4, 5, 6]
    assert (whole["metrics"], whole["seasonal_naive"]) == (
        described["metrics"],
        described["baseline"],
    )
    for metric in ("mase", "rmse"):
        assert (
            whole["metrics"][metric] < whole["seasonal_naive"][metric] < whole["last_value"][metric]
        )


def test_no_page_names_a_series_and_the_report_draws_the_total(model, shops):
    report = (shops[0] / "shops/1/report.html").read_text()
    assert "Backtests of the total" in report
    assert not any(f'"s{n}"' in json.dumps(model.description) for n in range(8))
    assert not any(f">s{n}<" in report or f"“s{n}”" in report for n in range(8))
    assert not {"naive_errors", "last_season"} & {*model.description["forecast"]}


def test_a_month_can_be_asked_for_without_its_day(model):
    assert model.predict(ROW | {"day": "2022-08"}) == model.predict(ROW | {"day": "2022-08-01"})


@pytest.mark.slow
def test_retraining_moves_the_origin_and_a_faulty_file_is_held_back(shops, tmp_path):
    folder, rows, later = shops
    shutil.copytree(folder, models := tmp_path / "models")
    newer = pd.concat([rows, later[later["day"] < "2022-09"].drop(columns="usual")])

    def codes(table):
        recipe = recipe_again(ModelFolder(models).open("shops"), table, TrainOptions())
        saved = run_recipe(recipe, ModelFolder(models), silent, frame=table)
        return [each["code"] for each in saved.held_back]

    assert codes(newer.assign(sales=newer["sales"] * 100)) == ["labels_changed"]
    assert codes(newer) == []
    assert fitserve.load("shops", models=models).predict(ROW | {"day": "2023-02-01"})["prediction"]
    assert codes(rows[1:]) == ["older_file"]
    first, moved = (ModelFolder(models).open("shops", version) for version in (1, 3))
    with pytest.raises(FitserveError, match="would refuse periods"):
        check_trial(Context(moved.manifest, first.manifest, moved.path), 1, as_canary=True)


def test_the_question_of_a_panel_offers_a_forecast(tmp_path):
    rows = sales(12, 36).drop(columns="usual")
    with pytest.raises(ChoiceRequired) as asked:
        fitserve.train(rows, target="sales", models=tmp_path)
    assert {"time": "day", "series": ["shop"], "horizon": 7} in [
        c.options for c in asked.value.choices
    ]


@pytest.mark.slow
def test_the_suggested_request_for_hours_in_utc_draws_no_warning(tmp_path):
    table = sales(shops=2, frequency="h").drop(columns="usual")
    table.assign(day=table["day"].dt.tz_localize("UTC")).to_csv(tmp_path / "hours.csv", index=False)
    options = ["--target", "sales", "--time", "day", "--series", "shop", "--horizon", "3"]
    done = processes.fitserve("train", "hours.csv", *options, cwd=tmp_path)
    request = json.loads(done.stdout.split(" -d '")[1].split("'")[0])
    assert "warnings" not in fitserve.load("hours", models=tmp_path / "models").predict(request)


@pytest.mark.slow
def test_evaluate_and_the_monitor_measure_the_mase(model, shops, tmp_path):
    folder, rows, later = shops
    naive = rows.groupby("shop")["sales"].apply(lambda own: own.diff(12).abs().mean())
    errors = (model.predict(later[INPUTS])["prediction"] - later["sales"]).abs()
    expected = (errors / later["shop"].map(naive)).mean()
    later.drop(columns="usual").to_csv(file := tmp_path / "later.csv", index=False)
    done = processes.fitserve("evaluate", "shops", file, "--models", folder, "--json")
    assert json.loads(done.stdout)["versions"][0]["metrics"]["mase"] == pytest.approx(expected)

    asked = json.loads(later[INPUTS].astype({"day": str}).to_json(orient="records"))
    server = processes.Server("--models", folder, "--record", tmp_path / "log.db")
    with server, httpx.Client(base_url=f"{server.url}/models/shops") as http:
        answers = [http.post("/predict", json=asked[0]).json()]
        answers += http.post("/predict", json=asked[1:]).json()["results"]
        actuals = [
            {"id": a["id"], "actual": x} for a, x in zip(answers, later["sales"], strict=True)
        ]
        assert http.post("/outcomes", json=actuals).status_code == 200
        state = http.get("/monitor").json()
        assert state["versions"][0]["metrics"]["mase"] == pytest.approx(expected)
        assert state["judged_by"] == ["mase"]
        assert http.post("/predict", json=ROW | {"day": "2023-01-01"}).status_code == 422


@pytest.mark.slow
def test_a_file_is_scored_but_for_its_rows_past_the_horizon(shops, tmp_path):
    rows = pd.DataFrame([ROW, ROW | {"day": "2023-01-01"}])
    rows.to_csv(file := tmp_path / "asked.csv", index=False)
    done = processes.fitserve("predict", "shops", file, "--models", shops[0])
    answers = pd.read_csv(io.StringIO(done.stdout))
    assert answers["prediction"].notna().tolist() == [True, False]
    assert "the last is 2022-12-01" in answers["error"][1]


@pytest.mark.slow
def test_a_test_file_of_the_coming_periods_scores_a_forecast(tmp_path):
    rows, later = split(sales(periods=48), 6)
    options = {"target": "sales", "time": "day", "series": "shop", "horizon": 6}
    trained = fitserve.train(rows, models=tmp_path, test=later.drop(columns="usual"), **options)
    assert trained.description["test"]["rows"] == len(later)
    assert trained.description["test"]["metrics"]["mase"] < 1
    a_year_ago = rows[rows["day"].between("2021-07-01", "2021-12-01")]["sales"].to_numpy()
    naive = (later["sales"] - a_year_ago).abs().mean()
    assert trained.description["test"]["baseline"]["mae"] == pytest.approx(naive)


@pytest.mark.slow
def test_a_retrain_passes_over_the_test_whose_periods_are_now_past(tmp_path):
    table, folder = sales(periods=48), ModelFolder(tmp_path / "models")
    rows, later = split(table, 6)
    later.drop(columns="usual").to_csv(file := tmp_path / "later.csv", index=False)
    options = {"time": "day", "series": "shop", "horizon": 6, "name": "shops", "test": file}
    fitserve.train(rows, "sales", models=tmp_path / "models", **options)
    recipe = recipe_again(
        folder.open("shops"), table := table.drop(columns="usual"), TrainOptions()
    )
    assert not run_recipe(recipe, folder, silent, frame=table).held_back


@pytest.mark.slow
def test_the_guide_can_be_followed(data_file, tmp_path):
    rooms = data_file("corpus/fpp3.aus_accommodation.csv")
    guides.follow("forecasts.md", tmp_path, downloads={"aus_accommodation.csv": rooms})
