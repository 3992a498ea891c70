"""Retrains on files that have gone wrong, each beside a sound one that is like it."""

import numpy as np
import pandas as pd
import pytest

import fitserve
from tests.publishing.runs import customers, prices

pytestmark = pytest.mark.slow

OLD, NEW = customers(600, 0), customers(300, 1)
MORE = pd.concat([OLD, NEW], ignore_index=True)
BOOSTED = '[model]\nkind = "boosting"\nleaves = 6\niterations = 40\nlearning_rate = 0.3\n'


def dated(table):
    return table.assign(day=pd.date_range("2020-01-01", periods=len(table)))


@pytest.mark.parametrize("options", [("--independent",), ("--time", "rows")])
@pytest.mark.parametrize(
    ("labels", "words"),
    [(NEW.y.map({"yes": "no", "no": "yes"}), "were swapped"), ("no", "not known yet")],
    ids=["swapped", "immature"],
)
def test_old_rows_do_not_hide_the_wrong_labels_of_appended_ones(home, labels, words, options):
    home.train(OLD, *options)
    said = home.retrain(pd.concat([OLD, NEW.assign(y=labels)])).stderr
    assert (home.live, words in said) == (1, True), said


def test_nor_do_they_where_no_column_tells_rows_apart(home):
    old, new = (prices(rows, rows).round({"x": 0, "z": 0}) for rows in (400, 100))
    home.train(old)
    said = home.retrain(pd.concat([old, new.assign(y=new.y / 1000)])).stderr
    assert (home.live, "after the first 400" in said, "another unit" in said) == (1, True, True)


def test_a_file_that_is_sorted_by_its_labels_goes_live(home):
    old, new = (customers(rows, rows, (1, 0)) for rows in (600, 300))
    home.train(old, "--independent")
    home.retrain(pd.concat([old, new]).sort_values("y"))
    assert home.live == 2


def test_a_trend_that_turns_goes_live_by_a_test(home):
    table = prices(540, 0).assign(step=np.arange(540) / 2)
    table["y"] += 3 * np.minimum(table.step, 400 - table.step)
    home.train(table[:400], "--time", "step", "--keep", "step", keys=BOOSTED)
    said = home.retrain(table.drop(table.index[402::3]), "--test", home.file(table[402::3])).stderr
    assert home.live == 2, said


@pytest.mark.parametrize("noise", [0.05, 0.4])
def test_a_number_that_has_come_close_to_the_target_holds_a_retrain_back(home, noise):
    home.train(prices(300, 0).eval("y = y - 5 * z + 12 * sin(999 * x)"))
    later = prices(300, 1)
    said = home.retrain(later.assign(z=(later.y - 100) / 10 + np.sin(999 * later.z) * noise)).stderr
    assert (home.live, "target leakage from 'z'" in said) == (1, True), said


def test_a_score_that_is_nearly_perfect_for_more_rows_goes_live(home):
    table = prices(1000, 0).eval("y = 2 * x + z")
    home.train(table[:40], "--keep", "x", "--keep", "z", keys=BOOSTED)
    assert fitserve.load("m", home.models).description["metrics"]["r2"] < 0.9
    said = home.retrain(table).stderr
    assert (home.live, "nearly perfect" in said) == (2, True), said


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x": 0.0}, "'x', which the live version relies on, now has one value in 100%"),
        ({"x": MORE.x[:45]}, "now is empty in 95"),
        ({"plan": "pro"}, "no longer takes 'basic'"),
    ],
)
def test_a_column_that_mattered_must_still_vary(home, change, words):
    home.train(OLD)
    said = home.retrain(MORE.assign(**change)).stderr
    assert (home.live, words in said, "'plan', which" in said) == (1, True, False), said


def test_a_score_far_below_the_live_versions_own_is_told_with_the_column_that_faded(home):
    home.train(OLD)
    said = home.retrain(MORE.assign(x=MORE.x.to_numpy()[::-1])).stderr
    assert ("is far below" in said, "little use of 'x'" in said) == (True, True), said
    assert "far below" not in home.retrain(MORE).stderr


@pytest.mark.parametrize("time", ["day", "rows"])
def test_an_older_export_does_not_replace_a_model_for_later_rows(home, time):
    table = dated(prices(600, 0)) if time == "day" else prices(600, 0)
    home.train(table[:500], "--time", time)
    said = home.retrain(table[:400]).stderr
    assert (home.live, "an older one" in said) == (1, True), said
    home.retrain(table[200:])
    assert home.live == 3


def test_rows_too_few_to_convict_a_much_worse_model_do_not_acquit_it(home):
    table = prices(300, 0)
    home.train(table)
    said = home.train(table[:14], keys='[model]\nkind = "linear"\nC = 0.2\n').stderr
    assert "own held-out score" in said, said


@pytest.mark.parametrize("gap", [None, "unknown", -9999])
def test_a_retrain_on_cleaner_data_takes_the_missing_values_that_the_live_version_does(home, gap):
    first = OLD.astype({"x": object})
    first.loc[:5, "x"], first.loc[6:9, "plan"] = gap, None
    home.train(first)
    said = home.retrain(MORE).stderr
    assert home.live == 2, said
    rows = pd.DataFrame([{"x": gap, "z": 0, "plan": None}])
    assert fitserve.load("m", home.models).predict_proba(rows).notna().all(axis=None)


def test_corrected_mistakes_and_more_of_a_rare_class_go_live(home):
    home.train(OLD, "--independent")
    pool = customers(3000, 2)
    mistakes = pool[fitserve.load("m", home.models).predict(pool).prediction != pool.y]
    home.retrain(corrected := pd.concat([OLD, mistakes[:25]]))
    assert home.live == 2
    home.retrain(pd.concat([corrected, pool[pool.y == "yes"][:80]]))
    assert home.live == 3


def test_larger_cases_than_the_live_version_saw_are_in_no_other_unit(home):
    old, large = prices(600, 0), prices(60, 1)
    home.train(old, "--independent", keys=BOOSTED)
    large = large.assign(x=large.x + 8, y=100 + 6 * large.y)
    assert "another unit" not in home.retrain(pd.concat([old, large])).stderr
