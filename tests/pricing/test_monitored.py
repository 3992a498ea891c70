"""The monitor follows a count's deviance, and its actual total against the expected one."""

from pathlib import Path

import numpy as np
import pytest

from fitserve.monitoring.record.entries import new_id
from fitserve.monitoring.scores import Labelled, real_scores
from fitserve.monitoring.subject import Subject
from fitserve.store.manifest import Scores
from tests.folders import line


@pytest.mark.parametrize(
    ("times", "standing", "fallen"),
    [
        (1, "holding", []),
        (0.7, "fallen", ["actual_to_expected"]),
        (1.6, "fallen", ["deviance", "actual_to_expected"]),
    ],
)
def test_too_many_claims_and_too_few_are_both_noticed(times, standing, fallen):
    scores = Scores(method="", metrics={"deviance": 0.83, "actual_to_expected": 1})
    manifest = line(1)[0].model_copy(update={"scores": scores, "loss": "poisson"})
    claims = np.random.default_rng(0).poisson(0.3 * times, 4000).astype(float).tolist()
    rows = [(new_id(at), each, {"prediction": 0.3}) for at, each in enumerate(claims)]
    found = real_scores(Subject("line", 1, Path(), manifest), Labelled(len(rows), rows))
    assert (found.standing, found.fallen) == (standing, fallen)
    assert found.metrics["actual_to_expected"] == pytest.approx(times, rel=0.1)
