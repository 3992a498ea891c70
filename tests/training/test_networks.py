import numpy as np
import pytest
from scipy import sparse
from sklearn.neural_network import MLPClassifier, MLPRegressor
from threadpoolctl import threadpool_limits

from fitserve.training.selection.networks import NetworkTrainer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fitted(plain, matrix, labels, *epochs, weights=None, bins=24):
    trainer = NetworkTrainer(plain(hidden_layer_sizes=(16, 16), random_state=0), 0, 32, bins, 0.05)
    with threadpool_limits(1):
        for each in epochs:
            trainer.set_params(max_iter=each).fit(matrix, labels, weights)
            trainer.set_params(warm_start=True)
    return trainer.model_


@pytest.mark.parametrize("flags", [2, 40])
def test_bins_follow_a_jagged_curve_and_fold_into_a_plain_network(flags):
    random = np.random.default_rng(0)
    x, kind = random.uniform(-2, 2, 800), random.integers(flags, size=800)
    matrix, y = sparse.csr_array(np.c_[x, np.eye(flags)[kind]]), 50 + 9 * np.sin(7 * x) + kind % 2
    binned, smooth = (fitted(MLPRegressor, matrix, y, 12, bins=bins) for bins in (24, 0))
    assert type(binned) is MLPRegressor
    assert binned.score(matrix, y) > 0.9 > 0.5 > smooth.score(matrix, y)


def test_a_fit_that_goes_on_ends_as_one_long_fit_does():
    matrix = np.random.default_rng(0).normal(size=(200, 3))
    labels = np.array(["c", "a", "b"])[matrix.argmax(axis=1)]
    at_once, resumed = (fitted(MLPClassifier, matrix, labels, *own) for own in ([20], [5, 20]))
    assert np.array_equal(at_once.predict_proba(matrix), resumed.predict_proba(matrix))
    assert resumed.score(matrix, labels) > 0.9


def test_a_heavy_row_counts_for_more():
    x = np.random.default_rng(0).normal(size=(400, 1))
    yes = np.arange(400) % 2 == 0
    model = fitted(MLPClassifier, x, yes, 10, weights=np.where(yes, 4.0, 1))
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(0.8, abs=0.04)
