import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from fitserve.errors import CannotTrain
from fitserve.scoring.decision import Decision
from fitserve.tasks import task_of
from fitserve.tasks.metrics import Scored
from fitserve.training.recipe.sections import Threshold
from fitserve.training.validation.thresholds import Ranking, operating_points, threshold_for

ROWS = st.lists(st.tuples(st.booleans(), st.integers(0, 20)), min_size=2, max_size=40).filter(
    lambda rows: any(actual for actual, _ in rows)
)


@pytest.mark.parametrize(
    ("positive", "precision", "recall", "f1"), [(0, 0.667, 0.8, 0.727), (1, 0.75, 0.6, 0.667)]
)
def test_the_textbook_evaluation_gives_its_figures(positive, precision, recall, f1):
    truth, said = np.repeat([0, 1], 5), np.array([0, 1, 0, 0, 0, 0, 0, 1, 1, 1])
    scores = task_of((0, 1), positive).measure(Scored(truth, np.eye(2)[said], said))
    found = [scores[name] for name in ("accuracy", "precision", "recall", "f1")]
    assert found == pytest.approx([0.7, precision, recall, f1], abs=1e-3)


def test_scores_for_many_classes_equal_scikit_learns():
    random = np.random.default_rng(0)
    truth, answers = random.integers(0, 4, 200), random.dirichlet(np.ones(4), 200)
    scores = task_of(range(4)).measure(Scored(truth, answers, answers.argmax(axis=1)))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(truth, answers))
    assert scores["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(truth, answers, multi_class="ovr")
    )
    assert scores["f1"] == pytest.approx(
        metrics.f1_score(truth, answers.argmax(axis=1), average="macro")
    )


def test_a_probability_on_the_threshold_is_positive():
    answers = np.array([[0.75, 0.25], [0.8, 0.2]])
    assert Decision(0.25, 1).many(answers).tolist() == [1, 0]
    assert Decision(0.8, 0).many(answers).tolist() == [1, 0]


@given(ROWS, st.sampled_from([0.3, 0.8, 1.0]), st.sampled_from(["precision", "recall"]))
def test_no_other_threshold_that_meets_the_rule_does_better(rows, least, bounded):
    actual, chances = np.array([a for a, _ in rows]), np.array([n / 20 for _, n in rows])
    free = "recall" if bounded == "precision" else "precision"

    def at(level):
        right = np.sum(actual & (chances >= level))
        return {"precision": right / np.sum(chances >= level), "recall": right / actual.sum()}

    rule = Threshold(**{f"min_{bounded}": least})
    ranking = Ranking(actual, chances, np.ones(len(actual)))
    threshold = threshold_for(rule, ranking)
    allowed = [point[free] for point in map(at, chances) if point[bounded] >= least]
    if actual.all() or not allowed:
        cause = "are of one class" if actual.all() else "No threshold gives a precision"
        with pytest.raises(CannotTrain, match=cause):
            operating_points(rule, threshold, ranking)
        return
    assert at(threshold)[bounded] >= least
    assert at(threshold)[free] == max(allowed)
    points = [point.model_dump() for point in operating_points(rule, threshold, ranking)]
    assert {"threshold": threshold, **at(threshold)} in points
