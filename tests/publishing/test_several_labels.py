"""A model of several labels in the report, `evaluate`, the gate, the prediction log and trials."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

import fitserve
from tests.monitoring.loans import ask, serving, state, tell
from tests.processes import eventually
from tests.publishing.runs import Home
from tests.report.runs import Page

LABELS = ["card", "fee", "loan", "pin"]


def tickets(rows, seed, noise=1):
    """Each label goes with one column. About a fifth of the rows have none."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3)).round(4)
    plan = random.choice(["basic", "pro"], rows, p=[0.7, 0.3])
    signals = np.column_stack([3 * x[:, 0], -3 * x[:, 1], 3 * x[:, 2] - 2, 6 * (plan == "pro") - 3])
    has = signals - 1 > noise * random.logistic(size=(rows, 4))
    tags = [",".join(np.compress(row, LABELS)) for row in has]
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(plan=plan, y=tags)


def lists(tags):
    return [each.split(",") if each else [] for each in tags]


def retagged(table, change):
    return table.assign(y=[",".join(filter(None, change(own))) for own in lists(table.y)])


def renamed(table, **names):
    return retagged(table, lambda own: [names.get(label, label) for label in own])


OLD, NEW, TEST = tickets(500, 0), tickets(400, 1), tickets(400, 2)
RARE = pd.concat([tickets(5, 3).assign(y="vat"), OLD])


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Version 1 is live. Version 2 lacks its rare label, and was given a useless `a` and `b`."""
    home = Home(tmp_path_factory.mktemp("tags"))
    home.train(RARE, "--multilabel", "--independent")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fitserve.publishing.saving.render_report", lambda *_: "")
        home.retrain(NEW.assign(a=TEST.a, b=TEST.b), "--no-promote")
    return home


@pytest.fixture
def tagger(first, home):
    shutil.copytree(first.path, home.path, dirs_exist_ok=True)
    return home


def f1_micro(truth, predicted):
    coding = MultiLabelBinarizer().fit([*truth, *predicted])
    return f1_score(coding.transform(truth), coding.transform(predicted), average="micro")


def test_the_report_gives_each_labels_scores_and_what_drives_it(first):
    page = Page((first.models / "m/1/report.html").read_text(encoding="utf-8"))
    described = fitserve.load("m", first.models).description
    assert f"micro F1 is {described['metrics']['f1_micro']:.3f}, where the baseline" in page.text
    assert "for 1 of the 5 labels: “vat”" in page.text
    rows = {row[0]: row[-2:] for row in page.figures["Each label"][1:]}
    for label, threshold in described["thresholds"].items():
        assert rows[label] == [f"{threshold:.2f}", str(RARE.y.str.contains(label).sum())]
    drivers = dict(page.figures["What drives each label"])
    for label, driver in zip(LABELS, ["high a", "low b", "high c", "plan: pro"], strict=True):
        assert drivers[label].startswith(driver)
    assert "Calibration" in page.figures


def test_the_list_of_models_gives_its_score(first):
    score = fitserve.load("m", first.models).description["metrics"]["f1_micro"]
    assert f"f1_micro {score:.3f}" in first.run("models").stdout


def test_evaluate_agrees_with_scikit_learn_and_counts_an_unknown_label_as_missed(first):
    table = TEST.assign(y=["card,brand new"] * 30 + [*TEST.y[30:]])
    options = "--version", 2, "--version", 1, "--by", "plan"
    found = json.loads(first.run("evaluate", "m", first.file(table), *options, "--json").stdout)
    assert (found["rows"], found["unlearnt_labels"], len(found["slices"])) == (400, 30, 2)
    truth, coding = lists(table.y), MultiLabelBinarizer(classes=[*LABELS, "vat", "brand new"])
    for version, each in zip(found["versions"], found["labels"], strict=True):
        model = fitserve.load("m", first.models, version=version["version"])
        said = [*map(list, model.predict(table.drop(columns="y")).prediction)]
        assert version["metrics"]["f1_micro"] == pytest.approx(f1_micro(truth, said))
        both = map(coding.fit_transform, (truth, said))
        by_label = precision_recall_fscore_support(*both, labels=range(4), average=None)
        expected = np.transpose(by_label)
        own = [[e[key] for key in ("precision", "recall", "f1", "support")] for e in each["labels"]]
        assert np.allclose(own[:4], expected)
    printed = first.run("evaluate", "m", first.file(table), *options)
    assert "significantly better" in printed.stdout
    assert "F1 of version 2" in printed.stdout
    assert "cannot give 30 of the labels" in printed.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "code", "words"),
    [
        (NEW.assign(y=np.roll(NEW.y, 1)), "below_baseline", ""),
        (renamed(NEW, card="fee", fee="card"), "labels_changed", "'card' and 'fee' were swapped"),
        (
            pd.concat([RARE, renamed(NEW, card="fee", fee="pin", pin="card")]),
            "labels_changed",
            "swapped",
        ),
        (renamed(NEW, loan=""), "labels_lost", "'loan'"),
        (pd.concat([RARE, renamed(NEW, loan="")]), "labels_changed", "'loan'"),
        (pd.concat([RARE, NEW.assign(y="")]), "labels_changed", "not tagged yet"),
        (retagged(NEW, lambda own: own[-1:]), "labels_changed", "all but one"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_retrain_on_faulty_tags_is_held_back(tagger, table, code, words):
    done = tagger.retrain(table, "--json")
    reasons = {each["code"]: each["message"] for each in json.loads(done.stdout)["held_back"]}
    assert (done.exit_code, tagger.live, words in reasons.get(code, "")) == (3, 1, True), reasons
    assert code in reasons


@pytest.mark.parametrize("is_tested", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_sound_retrain_goes_live_though_rare_labels_come_and_go(tagger, is_tested):
    table = pd.concat([OLD, NEW, tickets(6, 4).assign(y="app")])
    options = ["--test", tagger.file(pd.concat([TEST, OLD[:100]]), "test.csv")] * is_tested
    said = tagger.retrain(table, *options).stderr
    assert tagger.live == 3, said
    assert ("new labels 'app'" in said, "rare labels 'vat'" in said) == (True, True)
    assert ("Compared on 400 test rows" if is_tested else "Compared on") in said


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    [
        pd.concat([RARE, NEW]).sort_values("y", ascending=False),
        pd.concat([RARE, NEW]).sort_values("y"),
        pd.concat([RARE, tickets(3000, 5).query("y == 'loan'")]),
    ],
    ids=["untagged last", "sorted", "more of one label"],
)
def test_a_part_of_a_sound_file_may_lack_labels(tagger, table):
    said = tagger.retrain(table).stderr
    assert tagger.live == 3, said


def test_a_threshold_that_was_asked_for_is_another_decision_rule(tagger):
    said = tagger.train(RARE, "--multilabel", "--independent", "--threshold", 0.8).stderr
    assert "rule is a threshold of 0.8, and the live version's is the default threshold" in said


def test_outcomes_are_lists_or_text_and_an_empty_one_counts(tagger):
    record, truth = str(tagger.path / "log.db"), lists(TEST.y[:300])
    truth[0] = ["card", "brand new"]
    with serving(tagger.models, record=record) as http:
        results = ask(http, TEST, "/models/m/predict")
        ids = [each["id"] for each in results]
        assert "cannot give 1 of" in tell(http, ids[:100], truth[:100], "m")["warnings"][0]
        assert tell(http, ids[100:200], TEST.y[100:200].str.upper(), "m")["matched"] == 100
        for bad in (None, {}, [None], [["card"]]):
            refused = http.post("/models/m/outcomes", json={"id": ids[0], "actual": bad})
            assert (refused.status_code, "a list of labels" in refused.text) == (422, True)
        tell(http, ids[:1], ['["\\ud800"]'], "m")
        assert state(http, "m")["versions"][0]["outcomes"] == 200
        tell(http, ids[:1], truth[:1], "m")
        file = tagger.file(TEST.assign(id=ids)[200:300][["id", "y"]])
        assert (
            "100 outcomes matched" in tagger.run("outcomes", "m", file, "--record", record).stdout
        )
        found = state(http, "m")
    [live], said = found["versions"], [each["prediction"] for each in results]
    supports = {each["label"]: each["support"] for each in live["labels"]}
    assert supports == {label: sum(label in own for own in truth) for label in LABELS}
    assert (live["outcomes"], found["troubled"]) == (300, False)
    assert live["metrics"]["f1_micro"] == pytest.approx(f1_micro(truth, said[:300]))

    # A row that awaits its outcome is not one with no labels.
    for name in ("log.csv", "log.parquet", "log.jsonl"):
        tagger.run("history", "m", "--record", record, "-o", history := tagger.path / name)
        scored = json.loads(tagger.run("evaluate", "m", history, "--json").stdout)
        assert (scored["rows"], scored["left_out"]["unlabelled"]) == (300, 100)
        assert scored["versions"][0]["metrics"] == pytest.approx(live["metrics"])
    text = tagger.run("history", "m", "--record", record).stdout
    assert pd.read_csv(io.StringIO(text)).y[0] == "brand new,card"
    again = tagger.run("retrain", "m", tagger.path / "log.csv", "--json")
    assert json.loads(again.stdout)["rows"] == 300


def test_the_monitor_sees_a_label_surge_and_the_scores_fall(tagger):
    with serving(tagger.models, record=str(tagger.path / "log.db")) as http:
        results = ask(http, TEST.assign(c=TEST.c + 2), "/models/m/predict")
        tell(http, [each["id"] for each in results], NEW.y, "m")
        found = state(http, "m")
    assert "“loan”" in found["prediction_drift"]["change"]
    assert "f1_micro" in found["versions"][0]["fallen"]


@pytest.mark.parametrize("role", [["--shadow"], ["--share", 100]], ids=["shadow", "canary"])
def test_a_trial_of_versions_with_different_labels_ends_on_its_outcomes(tagger, role):
    record = str(tagger.path / "log.db")
    tagger.run("promote", "m", 2)
    tagger.run("promote", "m", 1, *role)
    with serving(tagger.models, record=record) as http:
        ids = [each["id"] for each in ask(http, TEST, "/models/m/predict")]
        eventually(lambda: state(http, "m")["trial"]["compared"] == len(TEST))
        tell(http, ids, lists(TEST.y), "m")
        trial = state(http, "m")["trial"]
    assert 0 < trial["agreement"] < 0.6
    assert trial["differences"]["f1_micro"]["interval"][0] > 0
    done = tagger.run("promote", "m", 1, "--if-better", "--record", record)
    assert (done.exit_code, tagger.live) == (0, 1), done.stdout
