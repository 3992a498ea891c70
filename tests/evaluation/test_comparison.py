import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from fitserve.evaluation.comparison import Tally, compare
from fitserve.evaluation.intervals import margin_of, units_of
from fitserve.tasks import Binary, Multiclass, Regression, task_of
from fitserve.tasks.metrics import Scored, rank_correlation

NUMBER, TWO = Regression(), Binary((0, 1))


def classified(random, rows, width=2, skill=1.5):
    truth = random.integers(width, size=rows)
    odds = np.exp(random.normal(size=(rows, width)) + skill * np.eye(width)[truth]).round(1) + 0.1
    answers = odds / odds.sum(axis=1, keepdims=True)
    return Scored(truth, answers, answers.argmax(axis=1))


def regressed(truth, errors):
    return Scored(truth, (truth + errors)[:, None], truth + errors)


def test_two_classes_and_their_baseline_score_as_in_scikit_learn():
    scored = classified(np.random.default_rng(0), 301)
    found, truth = compare([scored], [Binary((0, 1), 0)]), scored.truth
    shares = np.tile(np.bincount(truth) / len(truth), (len(truth), 1))
    for ours, answers in ((found.results[0].metrics, scored.answers), (found.baseline, shares)):
        said, own = answers.argmax(axis=1), {"pos_label": 0, "zero_division": 0}
        assert ours == pytest.approx(
            {
                "accuracy": metrics.accuracy_score(truth, said),
                "log_loss": metrics.log_loss(truth, answers),
                "f1": metrics.f1_score(truth, said, **own),
                "precision": metrics.precision_score(truth, said, **own),
                "recall": metrics.recall_score(truth, said, **own),
                "mcc": metrics.matthews_corrcoef(truth, said),
                "roc_auc": metrics.roc_auc_score(truth == 0, answers[:, 0]),
                "average_precision": metrics.average_precision_score(truth == 0, answers[:, 0]),
            }
        )


def test_a_regression_far_from_zero_and_its_baseline_score_as_in_scikit_learn():
    truth, errors = np.random.default_rng(0).normal(size=(2, 200))
    scored = regressed(truth + 1e9, errors / 2)
    found, mean = compare([scored], [NUMBER]), np.full(200, scored.truth.mean())
    for ours, said in ((found.results[0].metrics, scored.predicted), (found.baseline, mean)):
        theirs = (metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error)
        assert [*ours.values()] == pytest.approx([f(scored.truth, said) for f in theirs], abs=1e-5)
    coarse = truth.round(), (truth + errors).round()
    assert rank_correlation(*coarse) == pytest.approx(stats.spearmanr(*coarse)[0])


@pytest.mark.parametrize("count", [2, 3, 8, 1000])
def test_the_jackknife_of_a_mean_is_students_interval(count):
    values = np.random.default_rng(0).normal(size=count)
    expected = stats.t.ppf(0.975, count - 1) * stats.sem(values)
    assert margin_of((values.sum() - values) / (count - 1)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("task", [TWO, Multiclass((0, 1, 2, 3))])
def test_intervals_cover_the_true_scores(task):
    random, width = np.random.default_rng(0), task.width
    true = task.measure(classified(random, 100_000, width))
    found = [compare([classified(random, 120, width)], [task]).results[0] for _ in range(300)]
    for name, value in true.items():
        covered = np.mean(
            [each.intervals[name][0] < value < each.intervals[name][1] for each in found]
        )
        assert 0.9 < covered < 0.99, name


@pytest.mark.parametrize("dependence", ["group", "time"])
def test_rows_that_err_together_widen_the_interval(dependence):
    random, spell = np.random.default_rng(0), np.arange(960) // 40
    covered = []
    for _ in range(150):
        errors = 0.8 * random.normal(size=24)[spell] + 0.6 * random.normal(size=960)
        order = random.permutation(960)
        scored = regressed(random.normal(size=960), errors[order])
        both = compare([scored], [NUMBER], dependence, spell[order]), compare([scored], [NUMBER])
        ends = [each.results[0].intervals["rmse"] for each in both]
        covered.append([low < 1 < high for low, high in ends])
    allowing, ignoring = np.mean(covered, axis=0)
    assert allowing > 0.88
    assert ignoring < 0.6


def test_ten_right_answers_prove_no_perfect_model_and_one_row_gives_no_interval():
    truth = np.arange(10) % 2
    perfect = Scored(truth, np.eye(2)[truth], truth)
    assert compare([perfect], [TWO]).results[0].intervals["accuracy"] == pytest.approx(
        (0.722, 1), 1e-3
    )
    assert compare([perfect.take([0])], [TWO]).results[0].intervals == {}


def test_a_paired_difference_shows_what_the_two_intervals_hide_and_is_seldom_luck():
    random = np.random.default_rng(0)
    truth, errors = random.normal(size=(2, 200))
    first, second = compare(
        [regressed(truth, errors), regressed(truth, 1.02 * errors)], [NUMBER] * 2
    ).results
    assert second.intervals["rmse"][0] < first.metrics["rmse"]
    assert second.differences["rmse"].beyond_noise
    equals = [[regressed(truth, random.normal(size=200)) for _ in "ab"] for _ in range(200)]
    alarms = [
        compare(pair, [NUMBER] * 2).results[1].differences["rmse"].beyond_noise for pair in equals
    ]
    assert np.mean(alarms) < 0.1


def test_past_its_sample_a_tally_keeps_exact_sums_and_like_intervals():
    scored, tally = classified(np.random.default_rng(0), 40_000), Tally([TWO])
    tally.cells = 8000
    for rows in np.split(np.arange(40_000), 200):
        tally.add([scored.take(rows)])
    [sampled], [whole] = tally.comparison().results, compare([scored], [TWO]).results
    for name in ("roc_auc", "average_precision"):
        assert 0 < abs(sampled.metrics.pop(name) - whole.metrics.pop(name)) < 0.02
    assert sampled.metrics == pytest.approx(whole.metrics)
    widths = [np.ptp(each.intervals["accuracy"]) for each in (sampled, whole)]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)


@pytest.mark.parametrize(
    ("reader", "cells", "values"),
    [
        (task_of(["No", "Yes"]).reader(), [" yes", "NO", "maybe", None], [1, 0, np.nan, np.nan]),
        (task_of([False, True]).reader(), ["TRUE", "0", "1.0"], [1, 0, 1]),
        (task_of(["a", "A"]).reader(), ["a", "A"], [0, 1]),
        (task_of(["died", "lived"]).reader({"0": "died", "1": "lived"}), ["1.0", "died"], [1, 0]),
        (NUMBER.reader(missing=["-99"]), ["1e3", "-99.0", "1e999"], [1000, np.nan, np.nan]),
    ],
)
def test_labels_are_read_in_any_spelling(reader, cells, values):
    np.testing.assert_array_equal(reader.read(cells), values)


def test_it_needs_no_training_library():
    code = "import sys, fitserve.batch.evaluating; print({'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_rows_of_one_time_stay_together_unless_the_times_are_too_few():
    assert units_of(np.repeat([4, 3, 2, 1], 4), "time").tolist() == [*np.repeat([3, 2, 1, 0], 4)]
    assert units_of(np.repeat([2025, 2024], 4), "time").tolist() == [4, 5, 6, 7, 0, 1, 2, 3]
