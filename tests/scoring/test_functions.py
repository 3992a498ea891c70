import numpy as np
import pytest

from fitserve.scoring.functions import Function


@pytest.mark.parametrize("decimals", [-2, 0, 1, 6, 12, 22, 30])
def test_one_row_is_rounded_to_the_very_bits_of_a_batch(decimals):
    random = np.random.default_rng(0)
    spread = random.normal(size=500) * 10.0 ** random.integers(-25, 25, 500)
    halves = (np.arange(-50, 50) + 0.5) / 10.0**decimals
    values = np.r_[spread, halves, -0.0, 1e308, np.inf, np.nan]
    step = Function(sources=(0,), name="round", parameter=decimals)
    with np.errstate(over="ignore"):
        expected = step.many(values)
    alone = [*map(step.one(0), values[:, None].tolist())]
    assert np.array(alone).tobytes() == expected.tobytes()
