"""A model of several labels is calibrated, and keeps the promise of its scores."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier

import fitserve
from fitserve.errors import CannotCompile, CannotTrain, FitserveError, UsageError
from tests.publishing.runs import Home
from tests.tagging.made_up import indicator, orders, tickets

ORDERS, (NEW, CHANCES) = orders(1500)[0], orders(4000, 1)


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setattr("fitserve.publishing.saving.render_report", lambda *_: "")
    usual = {"multilabel": True, "models": tmp_path, "progress": False}
    return lambda data, **options: fitserve.train(data, "tags", **usual | options)


@pytest.mark.slow
def test_trees_join_where_they_pay_and_new_rows_get_the_scores_that_were_promised(train):
    model = train(ORDERS, independent=True)
    described, results = model.description, model.predict(NEW)
    assert "gradient boosting" in described["estimator"]
    answers = results.filter(like="probability_").to_numpy()
    assert np.abs(answers - CHANCES.to_numpy()).mean() < 0.05
    truth, said = (indicator(own, CHANCES) for own in (NEW.tags.str.split(","), results.prediction))
    for mean in ("micro", "macro"):
        got = f1_score(truth, said, average=mean)
        assert described["metrics"][f"f1_{mean}"] == pytest.approx(got, abs=0.03)
    for method in (None, "shap"):
        for why in model.explain({"a": 1, "b": 1, "c": 0}, top=3, method=method)["explanations"]:
            parts = sum(each["contribution"] for each in why["contributions"])
            assert why["baseline"] + parts == pytest.approx(why["score"])


@pytest.mark.slow
@pytest.mark.slow
def test_labels_that_nothing_predicts_get_no_flattering_score(train):
    random = np.random.default_rng(0)
    has = random.random((300, 40)) < 0.05
    noise = ORDERS[:300].assign(tags=[",".join(map(str, np.flatnonzero(row))) for row in has])
    described = train(noise, independent=True).description
    assert described["metrics"]["f1_micro"] < 0.11  # Giving every label gets 0.095.
    assert (described["beats_baseline"], described["estimator"]) == (
        False,
        "linear SVM for each label",
    )


@pytest.mark.slow
@pytest.mark.parametrize(("role", "kind"), [("group", "group"), ("time", "time")])
def test_the_roles_of_columns_work_as_for_one_class(train, role, kind):
    table = ORDERS.assign(shop=np.arange(1500) // 30, w=1.0, sex=["f", "m"] * 750)
    table.loc[table.tags.str.contains("late"), "w"] = 5
    options = {"weight": "w", "protected": "sex", "derive": "ab = a * b", "sample": 900}
    model = train(table, effort="quick", **{role: "shop"}, **options)
    described, results = model.description, model.predict(NEW.assign(shop=50))
    assert (described["validation"]["kind"], described["rows"]) == (kind, 900)
    assert described["other_scores"][0]["metrics"]["f1_micro"] > 0.6
    assert results.probability_late.mean() > 2 * CHANCES.late.mean()
    assert np.corrcoef(results.probability_odd, CHANCES.odd)[0, 1] > 0.7


def test_a_new_label_does_not_make_a_useful_model_seem_useless(train):
    table = ORDERS[:300].assign(day=np.arange(300))
    table.loc[(table.day > 275) & (table.c > -0.5), "tags"] += ",new"
    assert train(table, time="day", effort="quick").description["beats_baseline"]


@pytest.mark.parametrize("multilabel", [True, False])
@pytest.mark.parametrize("is_useful", [True, False])
def test_a_label_of_one_group_neither_hides_nor_feigns_skill(train, multilabel, is_useful):
    table = ORDERS[:600].assign(shop=np.arange(600) % 6)
    if not multilabel:
        table["tags"] = np.where(table.tags.str.contains("big"), "big", "small")
    if not is_useful:
        table["tags"] = np.random.default_rng(0).permutation(table.tags)
    is_own = table.shop == 0
    table.loc[is_own, "tags"] = table.tags + ",local" if multilabel else "local"
    table["floor"] = 3 * is_own + np.random.default_rng(1).normal(size=600)
    model = train(table, group="shop", effort="quick", multilabel=multilabel)
    assert model.description["beats_baseline"] is is_useful


@pytest.mark.parametrize("table", [tickets(120).drop(columns="plan"), ORDERS[:35]])
def test_trees_that_cannot_be_grown_are_refused_and_not_left_out(table, tmp_path):
    table.assign(tags=table.tags.map(str)).to_csv(tmp_path / "t.csv", index=False)
    keys = 'target = "tags"\nmultilabel = true\ndata.path = "t.csv"\nmodel.kind = "boosting"'
    (tmp_path / "r.toml").write_text(keys)
    with pytest.raises(UsageError, match="Trees for several labels need"):
        fitserve.train(tmp_path / "r.toml", independent=True, models=tmp_path, progress=False)


def test_one_class_a_row_is_not_compared_with_several_labels_of_the_same_names(train, tmp_path):
    table = ORDERS[:300].assign(tags=ORDERS.tags[:300].str.split(",").str[0].replace("", "none"))
    home, both = Home(tmp_path), ("--version", "1", "--version", "2")
    options = {"name": "m", "independent": True, "effort": "quick", "models": home.models}
    train(table, multilabel=False, **options)
    train(ORDERS[:300], **options)
    for command in (("evaluate", "m", home.file(table), *both), ("promote", "m", 2, "--shadow")):
        with pytest.raises(FitserveError, match="cannot be compared"):
            home.run(*command)


def test_a_least_precision_is_that_of_all_labels_together(train):
    described = train(ORDERS, independent=True, effort="quick", min_precision=0.85).description
    assert len({*described["thresholds"].values()}) == 1
    assert described["metrics"]["precision"] == pytest.approx(0.85, abs=0.03)


def test_labels_that_are_never_mistaken_meet_a_least_precision_but_not_every_recall(train):
    columns = ORDERS[["a", "b", "c"]][:300]
    table = columns + 9 * np.sign(columns)
    table["tags"] = [[*np.compress(row, [*columns])] for row in columns.to_numpy() > 0]
    for row in range(10):
        table.tags[row].append(f"rare {row}")
    options = {"independent": True, "effort": "quick", "keep": [*columns]}
    described = train(table, min_precision=0.9, **options).description
    assert described["metrics"]["precision"] == 1
    with pytest.raises(CannotTrain, match=r"too rare to learn leave at most 0\.97"):
        train(table, min_recall=0.99, **options)


@pytest.mark.slow
def test_a_label_with_just_enough_rows_for_trees_is_calibrated(train):
    table = ORDERS[:800].copy()
    table.loc[table.index[table.c > 1][:21], "tags"] += ",rare"
    model = train(table.sample(frac=1, random_state=0), independent=True)
    assert "gradient boosting" in model.description["estimator"]
    assert model.predict(NEW).probability_rare.mean() == pytest.approx(21 / 800, rel=0.3)


@pytest.mark.slow
def test_labels_that_nothing_predicts_are_not_learnt_upside_down(train):
    """A retrain on the same rows would be held back, as if such labels were swapped."""
    table, luck = ORDERS[:600], [f"luck {n}" for n in range(12)]
    has = np.random.default_rng(0).random((len(table), len(luck))) < 0.2
    table = table.assign(tags=table.tags + [",".join(["", *np.compress(r, luck)]) for r in has])
    model = train(table, independent=True)
    assert "gradient boosting" in model.description["estimator"]
    answers = model.predict(table)[[f"probability_{label}" for label in luck]]
    assert roc_auc_score(has, answers, average=None).min() > 0.45
    assert train(table[:-1], independent=True).live


@pytest.mark.parametrize(
    "model", [OneVsRestClassifier(LogisticRegression()), RandomForestClassifier(2)]
)
def test_importing_a_model_of_several_labels_says_to_train_one(model, tmp_path):
    columns = ORDERS[["a", "b"]][:100]
    with pytest.raises(CannotCompile, match=r"cannot be imported.*--multilabel$"):
        fitserve.import_model(model.fit(columns, columns > 0), columns, name="m", models=tmp_path)
