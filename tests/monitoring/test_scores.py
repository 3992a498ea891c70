"""The verdict on a regression's real error, where a few large errors make its RMSE uncertain."""

from pathlib import Path

import numpy as np
import pytest

from fitserve.monitoring.record.entries import new_id
from fitserve.monitoring.scores import Labelled, real_scores
from fitserve.monitoring.subject import Subject
from fitserve.store.manifest import Scores
from tests.folders import line


def errors(count, seed):
    return np.random.default_rng(seed).laplace(size=count)


def standing(found, spread=0.05):
    metrics = {"rmse": 2**0.5, "mae": 1}
    scores = Scores(method="", metrics=metrics, spread=dict.fromkeys(metrics, spread))
    subject = Subject("line", 1, Path(), line(1)[0].model_copy(update={"scores": scores}))
    rows = [(new_id(at), each, {"prediction": 0.0}) for at, each in enumerate(found.tolist())]
    return real_scores(subject, Labelled(len(rows), rows)).standing


@pytest.mark.parametrize(
    ("count", "growth", "said"),
    [(20, 1, "unknown"), (600, 1, "holding"), (600, 0.5, "holding"), (300, 2, "fallen")],
)
def test_an_error_holds_or_has_grown_only_on_enough_outcomes(count, growth, said):
    assert standing(growth * errors(count, 0)) == said


def test_an_error_that_has_grown_by_half_is_never_said_to_hold():
    said = {standing(1.5 * errors(count, seed)) for count in (40, 100, 400) for seed in range(10)}
    assert said == {"unknown", "fallen"}


def test_a_wide_spread_over_the_folds_hides_no_doubled_error():
    assert standing(2 * errors(300, 0), spread=2) == "fallen"


def test_an_outlier_that_widens_the_interval_of_rmse_hides_no_doubled_error():
    assert standing(np.append(2 * errors(300, 0), 500)) == "fallen"


def test_an_outlier_alone_makes_it_too_early_to_say():
    assert standing(np.append(errors(300, 0), 60)) == "unknown"
