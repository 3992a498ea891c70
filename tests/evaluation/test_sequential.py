import numpy as np
import pytest

from benchmarks.sequential import BETTER, NO_BETTER, promotions
from fitserve.evaluation.sequential import ERROR_RATE, sequential_test


@pytest.mark.slow
@pytest.mark.parametrize("name", NO_BETTER)
def test_looking_again_and_again_seldom_promotes_a_version_that_is_no_better(name):
    assert len(promotions(NO_BETTER[name], 200)) <= ERROR_RATE * 200


@pytest.mark.parametrize("name", BETTER)
def test_a_better_version_is_promoted(name):
    assert len(promotions(BETTER[name], 20)) >= 17


def test_a_steady_gain_takes_just_the_cases_that_were_asked_for():
    def after(count):
        return sequential_test(np.full(count, 1.0), np.full(count, 0.8))

    total = 50 + after(50).needed
    assert (after(total).is_better, after(int(0.9 * total)).is_better) == (True, False)


@pytest.mark.parametrize("losses", [[], [0.0, 0.0]])
def test_no_evidence_asks_for_more(losses):
    verdict = sequential_test(np.array(losses), np.array(losses))
    assert (verdict.is_better, 100 < verdict.needed < 1000) == (False, True)
