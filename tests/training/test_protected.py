"""`--protected`, from training to a request and to `evaluate`."""

import json

import numpy as np
import pytest

import fitserve
from fitserve.errors import UsageError
from tests.publishing.runs import Home, customers

OPTIONS = ("--protected", "SEX", "--protected", "age", "--weight", "w")


def people(rows, seed):
    """`z` stands in for `sex`. One person has a value of their own."""
    table, random = customers(rows, seed), np.random.default_rng(seed + 100)
    table["sex"] = np.where(table.z + random.normal(size=rows) > 0, "<b>f</b>", "m")
    table.loc[:39, "sex"] = "x"
    table.loc[0, "sex"] = "Zaphod"
    return table.assign(age=random.integers(18, 70, rows), w=random.integers(1, 4, rows))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("protected"))
    home.summary = home.train(people(600, 0), *OPTIONS).stdout
    return home


def test_it_is_no_feature_or_reason_and_a_request_may_send_it_or_not(home):
    model, row = fitserve.load("m", home.models, 1), {"x": 1, "z": 0, "plan": "pro"}
    answer = model.explain(row)
    assert {each["feature"] for each in answer["contributions"]} == {*row}
    assert model.explain(row | {"sex": "m", "age": 30}) == answer
    sex, age = model.description["protected"]
    assert ([*sex["proxies"]], age["proxies"], len(age["edges"])) == (["z"], {}, 3)


def test_the_summary_and_the_report_give_the_groups_and_name_no_one(home):
    page = (home.models / "m/1/report.html").read_text()
    for text in (home.summary, page):
        for part in ("x and other values", "or more", "False positive rate", "proxies for “sex”"):
            assert part in text
        assert "Zaphod" not in text
    assert "<b>f" not in page


def test_it_cannot_be_a_feature_too(home):
    with pytest.raises(UsageError, match="'sex' is --protected, so it cannot be kept"):
        home.retrain(people(600, 0), "--keep", "sex")


def test_a_retrain_keeps_it_even_on_a_file_that_lacks_it_and_may_add_one(home):
    table, options = people(100, 1).drop(columns="sex"), ("--no-promote", "--json")
    described = json.loads(home.retrain(table, *options).stdout)
    assert {each["name"] for each in described["protected"]} == {"sex", "age"}
    described = json.loads(home.retrain(table, "--protected", "plan", *options).stdout)
    assert [each["name"] for each in described["features"]] == ["x", "z"]


def test_evaluate_gives_the_groups_of_the_columns_that_the_file_has(home):
    done = home.run("evaluate", "m", home.file(people(300, 2).drop(columns="age"), "later.csv"))
    assert ("By sex, for version 1" in done.stdout, "lacks 'age'" in done.stderr) == (True, True)


@pytest.mark.libraries
def test_the_figures_are_fairlearns(home):
    from fairlearn import metrics

    table = people(20_000, 3)[1:]
    found = json.loads(home.run("evaluate", "m", home.file(table, "later.csv"), "--json").stdout)
    model = fitserve.load("m", home.models)
    said, positive = model.predict_proba(table), model.description["positive_class"]
    actual, weights = (table.y == positive).astype(int), {"sample_weight": table.w}

    def theirs(function, predicted):
        given = {"y_true": actual, "y_pred": predicted, "sensitive_features": table.sex}
        return metrics.MetricFrame(metrics=function, sample_params=weights, **given).by_group

    groups = {
        each["value"]: each["metrics"] for each in found["protected"][0]["versions"][0]["groups"]
    }
    for name in ("selection_rate", "false_positive_rate", "false_negative_rate"):
        expected = theirs(getattr(metrics, name), (said.prediction == positive).astype(int))
        assert {value: own[name] for value, own in groups.items()} == pytest.approx(dict(expected))
    expected = theirs(metrics.mean_prediction, said[f"probability_{positive}"] - actual)
    gaps = {value: own["calibration_gap"] for value, own in groups.items()}
    assert gaps == pytest.approx(dict(expected))
