"""The intervals of counts and amounts, from answers whose distribution is known."""

import numpy as np
import pytest

from fitserve.tasks.metrics import Scored
from fitserve.training.quantiles import fitted_quantiles

DRAWS = {
    "rare": lambda random, means: random.poisson(means / 30),
    "poisson": lambda random, means: random.poisson(means),
    "spread": lambda random, means: random.poisson(20 * means * random.gamma(3, 1 / 3, len(means))),
    "gamma": lambda random, means: means * random.gamma(2, 1 / 2, len(means)),
    "lognormal": lambda random, means: means * random.lognormal(-0.5, 1, len(means)),
    "tweedie": lambda random, means: random.gamma(2 * random.poisson(means / 10), 5),
}
SCALES = {"rare": 1 / 30, "spread": 20}


def rows(kind, seed):
    random = np.random.default_rng(seed)
    means = random.lognormal(1, 0.8, 6000)
    predicted = means * SCALES.get(kind, 1)
    return Scored(DRAWS[kind](random, means).astype(float), predicted[:, None], predicted)


@pytest.mark.parametrize("kind", DRAWS)
def test_intervals_hold_their_share_of_small_and_of_large_predictions(kind):
    is_count = kind in ("rare", "poisson", "spread")
    intervals, new = fitted_quantiles(rows(kind, 0), is_count), rows(kind, 1)
    for level in (0.8, 0.93):
        lower, upper = intervals.bounds(new.predicted, new.predicted, level).T
        assert ((lower >= 0) & (lower <= new.predicted) & (new.predicted <= upper)).all()
        assert (upper % 1 == 0).all() == is_count
        for quarter in np.argsort(new.predicted).reshape(4, -1):
            truth, tail = new.truth[quarter], (1 - level) / 2
            assert (
                max((truth < lower[quarter]).mean(), (truth > upper[quarter]).mean()) < tail + 0.03
            )
            # They are no wider than they need be, but for the ties that whole numbers and 0 have.
            assert (truth <= lower[quarter]).mean() > tail - 0.03
            assert kind == "rare" or (truth >= upper[quarter]).mean() > tail - 0.03


def test_a_count_far_past_the_training_rows_gets_about_the_poisson_interval():
    far = np.array([400.0])
    [bounds] = fitted_quantiles(rows("poisson", 0), True).bounds(far, far, 0.9)
    assert 300 < bounds[0] < 375
    assert 425 < bounds[1] < 520


def test_a_weight_of_two_sets_the_intervals_that_the_row_twice_does():
    once = rows("gamma", 0)
    large = np.flatnonzero(once.truth > once.predicted)
    weights = 1.0 + (once.truth > once.predicted)
    weighted = Scored(once.truth, once.answers, once.predicted, weights=weights)
    twice = once.take(np.append(np.arange(len(weights)), large))
    one, other, plain = (
        fitted_quantiles(each, False).bounds(np.ones(1), np.ones(1), 0.8)
        for each in (weighted, twice, once)
    )
    assert one == pytest.approx(other, rel=0.01)
    assert one != pytest.approx(plain, rel=0.1)
