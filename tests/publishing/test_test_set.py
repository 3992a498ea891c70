"""`--test`: the new version and the live one are scored on the same rows, and that decides."""

import json
import tomllib

import joblib
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error

import fitserve
from fitserve.errors import UsageError
from tests.publishing.runs import customers, patients, prices

pytestmark = pytest.mark.slow

OLD, NEW, TEST = (prices(300, seed) for seed in range(3))


def outcome(done):
    described = json.loads(done.stdout)
    return [each["code"] for each in described["held_back"]], described["test"]


def with_test(home, table=TEST):
    return "--json", "--test", home.file(table, "test.csv")


def rmse(home, version, table, **options):
    said = fitserve.load("m", home.models, version).predict(table[["x", "z"]]).prediction
    return pytest.approx(mean_squared_error(table.y, said, **options) ** 0.5)


def test_both_scores_are_shown_and_kept_and_a_retrain_repeats_the_test(home):
    home.train(OLD)
    done = home.retrain(NEW, "--test", home.file(TEST, "test.csv"))
    assert (done.exit_code, "Scores on 300 test rows" in done.stdout) == (0, True)
    kept = fitserve.load("m", home.models).description["test"]
    assert (kept["live"], kept["rows"], kept["seen"]) == (1, 300, 0)
    assert kept["metrics"]["rmse"] == rmse(home, 2, TEST)
    assert kept["live_metrics"]["rmse"] == rmse(home, 1, TEST)
    assert outcome(home.retrain(prices(300, 3), "--json"))[1]["live"] == 2
    assert outcome(home.retrain(prices(300, 4), "--json", "--test", "")) == ([], None)


def test_a_worse_version_is_held_back_though_its_own_file_shows_no_fault(home):
    home.train(OLD)
    misaligned = NEW.assign(z=NEW.z.to_numpy()[::-1])
    for _ in range(2):
        done = home.retrain(misaligned, *with_test(home))
        assert (done.exit_code, outcome(done)[0]) == (3, ["worse_score"])
        assert "significantly worse on 300 test rows" in done.stderr


def test_it_overrules_a_guess_at_a_fault_but_not_a_change_that_breaks_callers(home):
    home.train(OLD)
    turned, test = (each.assign(y=200 - each.y) for each in (NEW, TEST))
    assert outcome(home.retrain(turned, "--json"))[0] == ["labels_changed"]
    assert outcome(home.retrain(turned, "--drop", "z", *with_test(home, test)))[0] == [
        "fields_lost"
    ]
    done = home.retrain(turned, *with_test(home, test))
    assert (home.live, "check the training file" in done.stderr) == (4, True)


def test_rows_that_the_new_version_was_trained_on_are_left_out(home):
    home.train(OLD)
    done = home.retrain(pd.concat([NEW, TEST[:100]]), *with_test(home))
    assert outcome(done)[1]["metrics"]["rmse"] == rmse(home, 2, TEST[100:])
    assert "Left out 100 of the 300 test rows" in done.stderr
    codes, scores = outcome(home.retrain(TEST[::-1], *with_test(home)))
    assert (codes, scores["seen"], scores["metrics"]) == (["test_too_small"], 300, {})


def imported(home, model, table, *options):
    joblib.dump(model.fit(table[["x", "z"]], table.y), home.path / "m.joblib")
    arguments = "--data", home.file(table), "--name", "m", "--target", "y"
    return home.run("import", home.path / "m.joblib", *arguments, *options)


def test_rows_that_the_live_version_learnt_by_heart_do_not_save_it(home):
    imported(home, RandomForestRegressor(5, bootstrap=False), OLD)
    test = pd.concat([OLD[:290], TEST[:100]])
    codes, scores = outcome(imported(home, RandomForestRegressor(9), NEW, *with_test(home, test)))
    assert (codes, scores["seen"] >= 290, scores["rows"] > 20) == ([], True, True)


def test_a_later_import_goes_live_only_by_a_test(home):
    imported(home, LinearRegression(), OLD)
    untested = imported(home, LinearRegression(), NEW, "--json")
    assert outcome(untested)[0] == ["no_scores"]
    assert "not compared, since the new version has no held-out rows" in untested.stderr
    assert outcome(imported(home, LinearRegression(), NEW, *with_test(home)))[0] == []


def test_a_model_for_new_groups_is_tested_on_new_groups(home):
    test = patients(20, 20, 1)
    done = home.train(patients(0, 30, 0), "--group", "patient_id", *with_test(home, test))
    assert (outcome(done)[1]["seen"], home.live) == (200, 1)


@pytest.mark.parametrize(
    ("labels", "codes"),
    [(TEST.y, []), (NEW.y, ["below_baseline"]), (TEST.y + 8 * NEW.x, ["below_promise"])],
    ids=["sound", "unrelated", "noisier"],
)
def test_a_first_version_must_beat_the_baseline_and_keep_its_promise(home, labels, codes):
    done = home.train(OLD, *with_test(home, TEST.assign(y=labels)))
    assert (outcome(done)[0], home.live) == (codes, None if codes else 1)


def test_weights_count(home):
    old, test = (each.assign(w=1 + 4 * (each.x > 0)) for each in (OLD, TEST))
    scores = outcome(home.train(old, "--weight", "w", *with_test(home, test)))[1]
    assert scores["metrics"]["rmse"] == rmse(home, 1, test, sample_weight=test.w)


def test_rows_that_are_alike_by_chance_are_not_taken_for_seen_ones(home):
    old, test = (customers(400, seed).round() for seed in (0, 1))
    assert outcome(home.train(old, *with_test(home, test)))[1]["seen"] == 0


def test_it_may_be_a_frame_or_a_recipes_key(home):
    home.train(OLD)
    options = {"models": home.models, "progress": False}
    model = fitserve.train(home.path / "m.toml", test=TEST, **options)
    assert (model.live, model.description["test"]["rows"]) == (True, 300)
    assert "test" not in tomllib.loads((home.models / "m/2/recipe.toml").read_text())
    home.file(TEST[:50], "test.csv")
    (home.path / "m.toml").write_text('test = "test.csv"\n' + (home.path / "m.toml").read_text())
    assert fitserve.train(home.path / "m.toml", **options).description["test"]["rows"] == 50


@pytest.mark.parametrize(("name", "words"), [("y", "has no column 'y'"), ("z", "lacks 'z'")])
def test_a_file_that_lacks_a_column_is_refused_before_any_fit(home, name, words):
    with pytest.raises(UsageError, match=words):
        home.train(OLD, *with_test(home, TEST.drop(columns=name)))
    assert not home.models.exists()
