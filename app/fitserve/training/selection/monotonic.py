"""Fits a model whose answer never falls, or never rises, as a constrained column rises.

Such a column reaches the model as one feature that keeps its order. A weighted mean of monotonic
models is monotonic, and so is a temperature, a log link or a floor at zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.pipeline import Pipeline

from fitserve.compiler import internals
from fitserve.training.dataset import Dataset


def branch_names(data: Dataset) -> dict[str, str]:
    """Each constrained column's own branch of the encoder, whose first feature is the column."""
    return {name: f"monotonic_{n}" for n, name in enumerate(data.monotonic, 1)}


def directions(encoder: Pipeline, data: Dataset, width: int) -> NDArray[np.int8]:
    """For each feature of a fitted encoder: 1 if the answer rises with it, -1 if it falls, or 0."""
    found = np.zeros(width, np.int8)
    for name, branch in branch_names(data).items():
        found[encoder[0].output_indices_[branch].start] = data.monotonic[name]
    return found


def fit_monotonic(
    fit: Callable[..., None], model: Any, matrix: Any, labels: Any, signs: NDArray[np.int8]
) -> None:
    """`fit` takes the model, a matrix and the labels."""
    if not signs.any():
        fit(model, matrix, labels)
    elif hasattr(model, "monotonic_cst"):
        _fit_trees(fit, model.set_params(monotonic_cst=signs), matrix, labels)
    else:
        _fit_linear(fit, model, matrix, labels, signs)


def _fit_trees(fit: Callable[..., None], model: Any, matrix: Any, labels: Any) -> None:
    """For the absolute error scikit-learn sets each leaf to a median, and forgets the constraint.

    So there the trees follow the errors' signs, in steps of the target's own size.
    """
    loss, rate = model.loss, model.learning_rate
    if loss == "absolute_error":
        size = np.abs(labels - np.median(labels)).mean() or 1.0
        model.set_params(loss=internals.absolute_error_by_gradient(), learning_rate=rate * size)
    fit(model, matrix, labels)
    model.set_params(loss=loss, learning_rate=rate)


def _fit_linear(
    fit: Callable[..., None], model: Any, matrix: Any, labels: Any, signs: NDArray[np.int8]
) -> None:
    """The feature whose weight goes furthest the wrong way is left out, until none does."""
    used = np.ones(len(signs))
    while True:
        fit(model, matrix if used.all() else matrix @ sparse.diags_array(used), labels)
        model.coef_ *= used
        if (agreement := np.ravel(model.coef_) * signs).min() >= 0:
            return
        used[agreement.argmin()] = 0
