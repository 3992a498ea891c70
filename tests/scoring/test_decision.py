import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from fitserve.compiler.frames import to_frame
from fitserve.scoring.decision import Decision
from tests.pipelines import SCHEMA, compiled, fitted, prepared, table

COLUMNS = table()[0]
ROWS = list(zip(*(column.tolist() for column in COLUMNS), strict=True))


@pytest.mark.parametrize(
    ("decision", "classes"),
    [
        (Decision(0.5), [0, 1, 1]),
        (Decision(0.5, strict=True), [0, 0, 1]),
        (Decision(0.5, strict=True).at(0.25), [1, 1, 1]),
        (Decision(0.25, positive=0), [0, 0, 0]),
        (Decision(), [0, 0, 1]),
    ],
)
def test_the_positive_class_is_predicted_from_the_threshold_up(decision, classes):
    assert decision.many(np.array([[0.75, 0.25], [0.5, 0.5], [0.25, 0.75]])).tolist() == classes


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), GradientBoostingClassifier(n_estimators=5)]
)
def test_a_row_exactly_at_the_threshold_gets_one_class_alone_and_in_a_batch(estimator):
    scorer = compiled(fitted("two", prepared(text=TfidfVectorizer()), estimator)).scorer
    together = scorer.many(COLUMNS)
    for at, row in enumerate(ROWS[:100]):
        for threshold in (scorer.one(row)[1], together[at, 1]):
            answers, chosen = scorer.predict_one(row, Decision(threshold))
            assert (answers, chosen) == (together[at].tolist(), together[at, 1] >= threshold)


def test_a_forests_tie_goes_to_the_class_that_its_own_predict_gives():
    pipeline = fitted("two", prepared(), RandomForestClassifier(2, random_state=0))
    own = compiled(pipeline)
    answers, classes = own.scorer.predict(COLUMNS, own.decision)
    assert (answers[:, 1] == 0.5).sum() > 20
    assert (pipeline.classes_[classes] == pipeline.predict(to_frame(SCHEMA, COLUMNS))).all()
    assert [own.scorer.predict_one(row, own.decision)[1] for row in ROWS] == classes.tolist()
