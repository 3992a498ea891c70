import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fitserve
from fitserve.tasks import Binary
from fitserve.tasks.metrics import Scored, average_precision, top_scored
from fitserve.training.validation.thresholds import Ranking
from fitserve.training.validation.thresholds import best_f1 as weighted_f1
from tests.processes import fitserve as command
from tests.report.runs import Page
from tests.training.made_up import LINEAR, notes_of, trained


def best_f1(hits, chances):
    return weighted_f1(Ranking(hits, chances, np.ones(len(hits))))


def claims(rows=3000, shift=3.5, skill=1, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, rows).round(3)
    return {"x": x, "y": (random.logistic(size=rows) < skill * x - shift).astype(int)}


def test_a_rare_event_gets_a_threshold_and_each_fold_is_decided_by_the_others():
    found = trained(claims(), model=LINEAR)
    card, held = found.card, found.evidence.held_out
    truth, chances = found.evidence.truth[held.rows] == 1, held.answers[:, 1]
    assert chances.max() < 0.5
    assert (card.threshold, card.threshold_rule) == (best_f1(truth, chances), "rare_event")
    for own in held.by_fold():
        threshold = best_f1(np.delete(truth, own), np.delete(chances, own))
        assert (held.predicted[own] == (chances[own] >= threshold)).all()
    assert card.scores.beats_baseline
    assert card.scores.metrics["recall"] == metrics.recall_score(truth, held.predicted) > 0.3
    assert card.scores.metrics["average_precision"] == pytest.approx(
        metrics.average_precision_score(truth, chances)
    )
    assert "would find 0% of its rows" in notes_of(found)[0]
    assert "value" not in found.recipe.partition("[threshold]")[2]


@pytest.mark.parametrize(
    ("table", "rule"),
    [
        ({}, {"value": 0.5}),
        ({"shift": 1.5}, {}),
        ({"shift": 5, "skill": 3}, {}),
        ({"skill": 0}, {}),
    ],
    ids=["asked for", "common", "rare but found", "unpredictable"],
)
def test_the_threshold_is_otherwise_a_half(table, rule):
    card = trained(claims(1500, **table), model=LINEAR, threshold=rule).card
    assert (card.threshold, card.threshold_rule) == (0.5, None)


def test_a_fixed_split_is_tested_at_the_threshold_that_its_training_part_gave():
    table = claims()
    found = trained(table, model=LINEAR, split={"first": 2000})
    table["y"][2000:] = table["y"][2000:][::-1]
    held = found.evidence.held_out
    assert (held.predicted == (held.answers[:, 1] >= found.card.threshold)).all()
    assert trained(table, model=LINEAR, split={"first": 2000}).card.threshold == (
        found.card.threshold
    )
    assert found.card.threshold < 0.5


@pytest.mark.parametrize("scale", [1, 0.1])
def test_the_threshold_from_a_few_rows_gives_nearly_the_best_f1_on_many(scale):
    random = np.random.default_rng(0)
    chances = random.beta(0.5, 15, 200_000)
    hits, chances = random.random(200_000) < chances, scale * chances
    precision, recall, levels = metrics.precision_recall_curve(hits, chances)
    f1 = 2 * precision * recall / (precision + recall + 1e-12)
    found = [best_f1(hits[rows], chances[rows]) for rows in np.arange(20_000).reshape(10, -1)]
    assert f1[np.searchsorted(levels, found)].min() > 0.95 * f1.max()


def test_a_rows_part_in_average_precision_is_what_its_weight_does_to_it():
    random = np.random.default_rng(0)
    scores = random.random(40).round(1)
    hits = random.random(40) < scores
    value, parts = average_precision(hits, scores, np.ones(len(hits)))
    nudged = [
        metrics.average_precision_score(hits, scores, sample_weight=weights)
        for weights in 1 + 1e-6 * np.eye(40)
    ]
    assert parts == pytest.approx((np.array(nudged) - value) / 1e-6, abs=1e-6)


def test_the_top_scored_rows_are_counted_with_ties_in_proportion():
    scores, hits = np.arange(200.0)[::-1], np.isin(np.arange(200), [0, 3, 9, 15, 150])
    found = [tuple(vars(each).values()) for each in top_scored(hits, scores, np.ones(len(hits)))]
    assert found == [(0.05, 0.3, 0.6), (0.1, 0.2, 0.8)]  # Two rows are too few to show.
    assert [each.precision for each in top_scored(hits, 0 * scores, np.ones(len(hits)))] == [
        0.025
    ] * 2
    labels_only = Scored(hits.astype(int), np.full((200, 2), np.nan), hits.astype(int))
    assert Binary((0, 1)).top_scored(labels_only) == ()


@pytest.mark.slow
def test_the_summary_the_report_and_evaluate_say_so_and_a_retrain_goes_live(tmp_path):
    def run(*arguments):
        done = command(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    pd.DataFrame(claims()).to_csv(tmp_path / "c.csv", index=False)
    summary = run("train", "c.csv", "--target", "y", "--effort", "quick")
    report = (tmp_path / "models/c/1/report.html").read_text()
    for text in (summary, Page(report.partition("</header>")[0]).text):
        assert "the threshold was chosen for the best expected F1" in text
    assert "Top 1%" in summary
    assert Page(report).figures["The top-scored rows"][1][0] == "Top 1%"

    first = fitserve.load("c", models=tmp_path / "models").description
    later = pd.DataFrame(claims(seed=1))
    later.to_csv(tmp_path / "later.csv", index=False)
    assert "Top 10%" in run("evaluate", "c", "later.csv")
    [found] = json.loads(run("evaluate", "c", "later.csv", "--json"))["versions"]
    assert found["metrics"]["recall"] > 0.3
    assert found["top_scored"][0]["precision"] == pytest.approx(
        later.nlargest(30, "x")["y"].mean(), abs=0.034
    )

    pd.concat([pd.DataFrame(claims()), later]).to_csv(tmp_path / "both.csv", index=False)
    run("retrain", "c", "both.csv")
    second = fitserve.load("c", models=tmp_path / "models").description
    assert (second["version"], second["threshold_rule"]) == (2, "rare_event")
    assert second["threshold"] != first["threshold"]
