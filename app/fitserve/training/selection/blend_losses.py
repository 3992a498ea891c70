"""The losses that a blend's weights are fitted by, each with its slopes."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from fitserve.tasks import Regression
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Target

_EVEN_WEIGHTS = 10
"""What a member's falling to about a third of its weight must save, in scaled deviance."""
# What scikit-learn adds to a probability before it takes the logarithm.
TINY = 1e-12

Objective = Callable[[Floats, float], tuple[float, Floats, float]]
"""From a blend's weights and sharpness, the loss and its slopes by each."""


def _shares(tested: Target) -> Floats:
    counts = np.ones(len(tested.truth)) if tested.weights is None else tested.weights
    return np.asarray(counts / counts.sum())


def squared_error(stacked: Floats, tested: Target) -> Objective:
    misses = (stacked[:, :, 0] - tested.truth) * np.sqrt(_shares(tested))
    products = misses @ misses.T
    products /= products.diagonal().min() or 1
    return lambda weights, _: (weights @ products @ weights, 2 * products @ weights, 0)


def any_loss(stacked: Floats, tested: Target) -> Objective:
    task, truth, values = tested.task, tested.truth, stacked[:, :, 0]
    assert isinstance(task, Regression)
    # The losses of counts are mostly noise, and the solver's tolerance is a share of them.
    shares = _shares(tested) * 1_000 / (min(tested.losses(own).mean() for own in stacked) or 1)
    start = task.losses(truth, stacked.mean(axis=0)) @ shares
    # Rare claims can hardly tell good members apart, so a prior draws their weights together.
    prior = 0.0
    if power := task.variance_power:
        even = values.mean(axis=0).clip(TINY)
        dispersion = (truth - even) ** 2 / even**power @ shares
        prior = _EVEN_WEIGHTS * np.mean(truth == 0) * dispersion / len(truth)

    def objective(weights: Floats, _: float) -> tuple[float, Floats, float]:
        loss = task.losses(truth, (mean := weights @ values)[:, np.newaxis]) @ shares
        slopes = values @ (shares * task.slopes(truth, mean)) - prior / weights
        return float(loss - start - prior * np.log(weights).sum()), slopes, 0

    return objective


def log_loss(stacked: Floats, tested: Target) -> Objective:
    truth, shares = tested.truth, _shares(tested)

    def objective(weights: Floats, sharpness: float) -> tuple[float, Floats, float]:
        mean, rows = np.tensordot(weights, stacked, 1) + TINY, len(truth)
        errors = softmax(sharpness * (logs := np.log(mean)), axis=1)
        loss = -np.log(errors[np.arange(rows), truth] + 1e-300) @ shares
        errors[np.arange(rows), truth] -= 1
        errors *= shares[:, np.newaxis]
        return loss, np.tensordot(stacked, errors / mean, 2) * sharpness, np.vdot(errors, logs)

    return objective
