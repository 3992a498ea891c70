import json
import shutil
import tomllib
from dataclasses import replace
from unittest.mock import Mock

import joblib
import numpy as np
import pandas as pd
import pytest
import typer
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import fitserve
from fitserve.cli.main import app
from fitserve.errors import UsageError
from fitserve.publishing import context
from fitserve.publishing.seen import seen_rows
from tests.processes import ROOT
from tests.publishing.runs import customers, patients, prices

OLD = customers(600, 0)
MORE = pd.concat([OLD, customers(600, 1)]).sample(frac=1, random_state=0)
SWAP = {"yes": "no", "no": "yes"}
MEMORISING = '[model]\nkind = "boosting"\nleaves = 31\niterations = 40\nlearning_rate = 0.3\n'


def test_a_retrain_on_more_rows_goes_live_over_a_version_that_memorised_its_own(home):
    home.train(OLD, keys=MEMORISING)
    said = home.retrain(MORE).stderr
    assert (home.live, "the live version may have seen its rows" in said) == (2, True)


def test_a_worse_model_is_held_back_though_its_own_score_is_higher(home):
    home.train(customers(1500, 0, (1, 1)))
    easier = customers(1500, 1, (4, 4))
    said = home.train(
        easier, keys='[model]\nkind = "boosting"\nleaves = 2\niterations = 8\n'
    ).stderr
    first, second = json.loads(home.run("models", "m", "--json").stdout)["models"]
    assert second["metrics"]["mcc"] > first["metrics"]["mcc"]
    assert (home.live, "significantly worse on" in said) == (1, True)


@pytest.mark.parametrize("table", [OLD, MORE, customers(200, 2)], ids=["same", "more", "new"])
def test_swapped_labels_are_held_back(home, table):
    home.train(OLD)
    said = home.retrain(table.assign(y=table.y.map(SWAP))).stderr
    assert (home.live, "as if 'no' and 'yes' were swapped" in said) == (1, True)


@pytest.mark.parametrize(("order", "live"), [([0, 2, 1], 1), ([1, 2, 0], 1), ([0, 1, 2], 2)])
def test_of_three_classes_no_two_may_change_places(home, order, live):
    shutil.copytree(ROOT / "models/iris", home.models / "m")
    iris, names = load_iris(), ["sepal_length", "sepal_width", "petal_length", "petal_width"]
    table = pd.DataFrame(iris.data, columns=names).assign(
        species=iris.target_names[order][iris.target]
    )
    said = home.retrain(table[["species", *names]]).stderr
    assert (home.live, "were swapped" in said) == (live, live == 1)


@pytest.mark.parametrize("swapped", [True, False])
def test_over_a_format_1_version_only_true_labels_go_live(home, swapped):
    shutil.copytree(ROOT / "tests/store/format-1/late", home.models / "m")
    model, random = fitserve.load("m", home.models), np.random.default_rng(0)
    fields = {field["name"]: field for field in model.description["features"]}
    table = pd.DataFrame([model.description["example"]] * 400).assign(
        weight=random.uniform(*fields["weight"]["training_range"], 400).round(2),
        items=random.integers(*fields["items"]["training_range"], 400),
        depot=random.choice(fields["depot"]["categories"], 400),
        gift=random.choice(["no", "yes"], 400),
    )
    table.loc[0, "weight"] = None
    second = model.predict_proba(table).iloc[:, 2] > random.random(400)
    table["late"] = np.array(model.description["classes"])[(second ^ swapped).astype(int)]
    said = home.retrain(table).stderr
    assert ("were swapped" in said, "Compared on" in said) == (swapped, not swapped), said
    assert home.live == (1 if swapped else 2), said


@pytest.mark.parametrize(
    ("change", "live", "words"),
    [(-1, 1, "reversed"), (1000, 1, "another unit"), (0.01, 1, "another unit"), (1.5, 2, "live")],
)
def test_a_numeric_target_may_rise_but_not_change_its_sign_or_unit(home, change, live, words):
    home.train(prices(300, 0))
    later = prices(300, 1)
    said = home.retrain(later.assign(y=later.y * change)).stderr
    assert (home.live, words in said) == (live, True)


@pytest.mark.parametrize(("change", "live"), [(100, 1), (0.001, 1), (1.5, 2)])
def test_a_column_may_rise_but_not_change_the_unit_that_callers_send(home, change, live):
    first, later = (prices(300, seed).eval("x = x + 10") for seed in (0, 1))
    home.train(first)
    said = home.retrain(later.assign(x=later.x * change)).stderr
    assert (home.live, "'x' is about" in said) == (live, live == 1), said


@pytest.mark.parametrize("has_filter", [True, False])
def test_a_decayed_version_is_replaced_by_one_that_scores_less_than_it_once_did(home, has_filter):
    home.train(customers(600, 0, (5, 0)))
    if not has_filter:
        (home.models / "m/1/seen.json").unlink()
    home.retrain(customers(600, 1, (0, 1.5)))
    assert home.live == 2


def test_on_the_same_rows_a_worse_model_is_held_back_by_the_two_own_scores(home):
    home.train(prices(300, 0))
    said = home.train(prices(300, 0), keys='[model]\nkind = "linear"\nC = 0.002\n').stderr
    assert (home.live, "own held-out score" in said) == (1, True)


def test_a_forgotten_decision_rule_is_named_and_retrain_keeps_it(home):
    home.train(OLD, "--min-recall", 0.8)
    said = home.train(MORE).stderr
    assert home.live == 1
    assert "rule is a threshold of 0.5, and the live version's is --min-recall 0.8" in said
    described = json.loads(home.retrain(MORE, "--json").stdout)
    assert (home.live, described["metrics"]["recall"]) == (3, pytest.approx(0.8, abs=0.03))
    assert "rule is --min-precision 0.7" in home.retrain(MORE, "--min-precision", 0.7).stderr
    assert home.live == 3


def test_a_stricter_validation_goes_live_and_so_does_its_retrain(home):
    home.train(patients(0, 30, 0), "--independent", "--keep", "patient_id")
    assert "Scores for new patients" in home.run("retrain", "m", "--group", "patient_id").stdout
    assert home.live == 2
    home.retrain(pd.concat([patients(0, 30, 0), patients(30, 40, 1)]))
    assert home.live == 3
    rows = home.run("models", "m").stdout.splitlines()
    assert ["random" in rows[1], "group by 'patient_id'" in rows[2]] == [True, True]


def test_retrain_takes_every_option_of_train_and_reads_the_recipes_file_again(home):
    commands = typer.main.get_command(app).commands
    train, retrain = ({o for p in commands[c].params for o in p.opts} for c in ("train", "retrain"))
    assert train - retrain == {"--examples"}
    home.train(OLD)
    assert "Nothing has changed" in home.run("retrain", "m").stderr
    home.file(MORE)
    home.run("retrain", "m")
    recipe = tomllib.loads((home.models / "m/2/recipe.toml").read_text())
    assert (home.live, recipe["model"]) == (2, {"kind": "linear", "C": 1})


def test_a_column_that_has_come_to_leak_the_target_holds_a_retrain_back(home):
    home.train(OLD)
    said = home.retrain(MORE.assign(z=(MORE.y == "yes") * 1.5)).stderr
    assert (home.live, "target leakage from 'z'" in said) == (1, True)


def test_retrain_drops_a_column_named_in_any_case_though_the_new_file_lacks_it(home):
    home.train(OLD)
    assert (
        "it lacks the fields 'plan'" in home.retrain(OLD[["x", "z", "y"]], "--drop", "PLAN").stderr
    )


@pytest.mark.parametrize(("labels", "live"), [({}, 2), (SWAP, 1)])
def test_a_trained_version_may_follow_an_import_that_has_no_probabilities(home, labels, live):
    table = OLD[["x", "z", "y"]]
    joblib.dump(LinearSVC().fit(table[["x", "z"]], table.y), home.path / "m.joblib")
    home.run("import", home.path / "m.joblib", "--data", home.file(table), "--name", "m")
    home.train(MORE[["x", "z", "y"]].replace(labels))
    assert home.live == live


def test_the_filter_misses_no_row_and_leaves_a_guesser_half_of_all_values():
    salary, height = np.random.default_rng(0).uniform(1, 1e5, size=(2, 1500))
    names = ("salary", "height", "ill")
    own = dict(zip(names, [salary, height, salary.round() % 2], strict=True))
    seen = seen_rows(own, None)
    assert (seen.columns, len(seen.bits)) == (names[:2], 256)
    assert seen.overlap(own, None).matches.all()
    guesses = {"salary": np.arange(1500) * 50.0, "height": np.full(1500, height[0])}
    assert 0.35 < seen.overlap(guesses, None).matches.mean() < 0.65


def imported(home, model, table, *options):
    joblib.dump(model, home.path / "m.joblib")
    return home.run(
        "import", home.path / "m.joblib", "--data", home.file(table), "--name", "m", *options
    )


@pytest.mark.parametrize("options", [("--target", "y"), ()])
def test_a_first_import_fitted_on_logarithms_is_not_live_and_the_mended_one_is(home, options):
    table = prices(100, 0)
    inputs = table[["x", "z"]]
    said = imported(home, LinearRegression().fit(inputs, np.log1p(table.y)), table, *options).stderr
    assert (home.live, "TransformedTargetRegressor" in said) == (None, True)
    imported(home, LinearRegression().fit(inputs, table.y), table, *options)
    assert home.live == 2
    with pytest.raises(UsageError, match="it was imported"):
        home.run("retrain", "m")


@pytest.mark.parametrize("options", [("--target", "y"), ()])
def test_a_first_import_without_its_scaler_is_not_live(home, options):
    table = OLD.assign(x=OLD.x * 1000 + 5000)
    scaled = StandardScaler().set_output(transform="pandas").fit_transform(table[["x", "z"]])
    said = imported(home, LogisticRegression().fit(scaled, table.y), table, *options).stderr
    assert (home.live, "a scaler" in said) == (None, True)


@pytest.mark.parametrize(("shift", "live"), [(0, 1), (50, None)])
def test_a_forest_that_barely_beats_the_baseline_is_live_unless_it_lacks_a_scaler(
    home, shift, live
):
    table = customers(1000, 0, (0.3, 0.3))[["x", "z", "y"]]
    forest = RandomForestClassifier(10, max_depth=2, random_state=0).fit(table[["x", "z"]], table.y)
    data = table.assign(x=table.x - shift)
    imported(home, forest, data, "--target", "y")
    assert home.live == live


@pytest.mark.parametrize(("unit", "live"), [(1, 1), (1000, None)])
def test_a_weighted_import_goes_live_unless_it_is_sure_of_its_mistakes(home, unit, live):
    random = np.random.default_rng(0)
    x, z, noise = random.normal(size=(3, 600))
    table = pd.DataFrame({"x": x, "z": z, "y": (x + noise > 1.2).astype(int)})
    model = LogisticRegression(class_weight="balanced").fit(table[["x", "z"]], table.y)
    assert model.score(table[["x", "z"]], table.y) < 1 - table.y.mean()
    imported(home, model, table.assign(x=x * unit), "--target", "y")
    assert home.live == live


def test_an_unread_column_is_not_taken_for_the_answers_without_cause(home):
    table = prices(100, 0)
    model = LinearRegression().fit(table[["x", "z"]], table.y)
    imported(home, model, table.drop(columns="y").assign(id=range(100), tax=table.y / 50))
    assert home.live == 1


def test_in_a_large_file_the_live_version_is_asked_once_and_for_a_sample(home, monkeypatch):
    home.train(prices(3000, 0))
    monkeypatch.setattr(context, "LIMITS", replace(context.LIMITS, most_rows=200))
    monkeypatch.setattr(context, "Validator", asked := Mock(wraps=context.Validator))
    said = home.retrain(pd.concat([prices(3000, 0), prices(300, 1)])).stderr
    assert (home.live, "on 200 of" in said, asked.call_count) == (2, True, 1), said
