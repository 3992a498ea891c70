import json

import joblib
import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import fitserve
from fitserve.errors import BadTable, UsageError
from tests.publishing.runs import customers, patients, prices

LATER = customers(5000, 1)


@pytest.fixture
def two(home):
    home.train(customers(300, 0), "--min-recall", 0.9)
    home.train(customers(300, 0), "--drop", "z")
    return home


def evaluated(home, file, *options):
    done = home.run("evaluate", "m", file, "--json", *options)
    return json.loads(done.stdout), done.stderr


def test_the_scores_are_those_of_the_served_answers_in_the_whole_and_in_each_slice(two):
    found, _ = evaluated(two, two.file(LATER, "later.csv"), "--by", "Plan")
    right = fitserve.load("m", two.models).predict(LATER).prediction == LATER.y
    [version] = found["versions"]
    assert (found["rows"], version["version"]) == (5000, 1)
    assert version["metrics"]["accuracy"] == pytest.approx(right.mean())
    assert np.mean(version["intervals"]["accuracy"]) == pytest.approx(right.mean(), abs=1e-3)
    assert found["baseline"]["accuracy"] == pytest.approx((LATER.y == "no").mean())
    by_plan = {
        each["value"]: each["versions"][0]["metrics"]["accuracy"] for each in found["slices"]
    }
    assert by_plan == pytest.approx(right.groupby(LATER.plan).mean().to_dict())


def test_versions_are_compared_with_the_first_named(two):
    options = two.file(LATER, "later.csv"), "--version", 2, "--version", 1
    first, second = evaluated(two, *options)[0]["versions"]
    gain = second["differences"]["roc_auc"]
    assert gain["value"] == second["metrics"]["roc_auc"] - first["metrics"]["roc_auc"]
    assert 0 < gain["interval"][0] < gain["value"]
    change = two.run("evaluate", "m", *options).stdout.partition("Version 1 less version 2")[2]
    [line] = [line for line in change.splitlines() if "ROC AUC" in line]
    assert line.endswith("significantly better")


def test_rows_that_are_left_out_are_counted_and_said(two):
    table = LATER[:50].astype(object)
    table.loc[[1, 2], "x"], table.loc[3, "y"], table.loc[[4, 5, 6], "y"] = "tall", "maybe", None
    found, said = evaluated(two, two.file(table, "later.csv"))
    assert (found["rows"], [*found["left_out"].values()]) == (44, [2, 3, 1])
    assert "2 rows that the model refuses. The first is line 3: x:" in said
    assert "line 5: 'maybe' is not one of the model's classes" in said
    with pytest.raises(BadTable, match=r"no row that can be scored.*'maybe'"):
        evaluated(two, two.file(table.assign(y="maybe"), "later.csv"))


def test_without_the_target_there_are_no_metrics_until_it_is_named(two):
    file = two.file(LATER[:50].rename(columns={"y": "outcome"}), "later.csv")
    found, said = evaluated(two, file)
    assert (found["rows"], found["versions"][0]["metrics"], "--target" in said) == (50, {}, True)
    assert "accuracy" in evaluated(two, file, "--target", "outcome")[0]["versions"][0]["metrics"]
    assert "this very file" in evaluated(two, two.path / "data.csv")[1]
    with pytest.raises(UsageError, match="at most 200 values"):
        evaluated(two, two.path / "data.csv", "--by", "x")


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_scores(home):
    home.train(prices(100, 0))
    later = prices(100, 1)
    later.to_parquet(home.path / "later.parquet")
    saved = home.file(later, "saved.csv", sep=";", decimal=",", encoding="utf-16")
    files = home.file(later, "later.csv"), saved, home.path / "later.parquet"
    plain, *others = (evaluated(home, file)[0] for file in files)
    assert (plain["rows"], others) == (100, [plain, plain])


def test_intervals_allow_for_the_models_groups(home):
    home.train(patients(0, 30, 0), "--group", "patient_id")
    later = patients(30, 20, 1).sample(frac=1, random_state=0)
    grouped, _ = evaluated(home, home.file(later, "later.csv"))
    blind, said = evaluated(home, home.file(later.drop(columns="patient_id"), "later.csv"))
    wide, narrow = (np.ptp(each["versions"][0]["intervals"]["rmse"]) for each in (grouped, blind))
    assert (wide > 1.5 * narrow, "lacks the column of the model's groups" in said) == (True, True)


def test_labels_are_read_with_the_stand_ins_and_the_currency_of_training(home):
    def in_money(table, sign):
        return table.assign(y=table.y.where(table.index % 20 > 0, -9999).map(f"{sign}{{}}".format))

    home.train(in_money(prices(300, 0), "$"))
    found, _ = evaluated(home, home.file(in_money(prices(200, 1), "$"), "new.csv"))
    assert found["left_out"]["unlabelled"] == 10
    assert found["versions"][0]["metrics"]["r2"] > 0.9
    with pytest.raises(BadTable, match=r"is not in \$"):
        evaluated(home, home.file(in_money(prices(200, 1), "€"), "new.csv"))


def test_an_imported_model_gets_real_scores(home):
    table = customers(200, 0).drop(columns="plan")
    model = LogisticRegression().fit(table[["x", "z"]], table.y)
    joblib.dump(model, home.path / "m.joblib")
    home.run("import", home.path / "m.joblib", "--data", home.file(table), "--name", "m")
    found, _ = evaluated(home, home.file(LATER, "later.csv"), "--target", "y")
    loss = metrics.log_loss(LATER.y, model.predict_proba(LATER[["x", "z"]]))
    assert found["versions"][0]["metrics"]["log_loss"] == pytest.approx(loss)


def test_a_retrain_repeats_no_old_reason_for_dropping_a_column(home):
    assert "the same in every row" in home.train(prices(100, 0).assign(yr=0)).stdout
    later = prices(100, 1).assign(yr=np.arange(100) % 2)
    said = home.retrain(later).stdout
    assert ("the recipe leaves it out" in said, "the same in every row" in said) == (True, False)
