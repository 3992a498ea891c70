"""The scikit-learn estimators: those of each task, and of each kind that a recipe can name."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import (
    ElasticNet,
    LinearRegression,
    LogisticRegression,
    Ridge,
    SGDClassifier,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler, TargetEncoder

from fitserve.tasks import Task, TaskName
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Dataset
from fitserve.training.recipe.sections import ModelSettings

_EPOCHS = 100
_SOLVER_ITERATIONS = 1000
# From scikit-learn 1.10, alpha takes the place of C.
_TAKES_ALPHA = "alpha" in LogisticRegression().get_params()
# What scikit-learn adds to a probability before it takes the logarithm.
TINY = 1e-12

_Objective = Callable[[Floats, float], tuple[float, Floats, float]]
"""From a blend's weights and sharpness, the loss and its slopes by each."""


@dataclass(frozen=True)
class Learners:
    """All that fitting does otherwise for one task than for another."""

    linear: Callable[[ModelSettings, Dataset, int], Any]
    linear_name: Callable[[ModelSettings, Dataset], str]
    boosting: Callable[..., Any]
    forest: Callable[..., Any]
    network: Callable[..., Any]
    voting: Callable[..., Any]
    target_encoder: Callable[..., Any]
    answers: Callable[[Any, Any, Task], Floats]
    """Those of a fitted model for a matrix."""
    blend_loss: Callable[[Floats, Any], _Objective]
    """From each member's answers, stacked, and the truth."""
    optimism: Callable[[float], float]
    """Akaike's estimate of what one fitted weight takes off the total loss, given the mean loss."""
    most_split_columns: int
    least_leaf_rows: int
    forest_trees: int
    """How many trees a forest has for each budget's worth of rows."""
    has_size: bool = False
    """Whether the target can be skewed or never negative, and repays finer trees."""
    needs_two_values: bool = False
    """Whether nothing can be fitted on rows that all have the same target."""
    calibrates: bool = False
    """Whether answers take a temperature, which also gives an SVM its probabilities."""
    refused: tuple[str, ...] = ()
    """The settings that do not apply, as a message names them."""


def learners(data: Dataset) -> Learners:
    return _LEARNERS[data.task.name]


def estimator(settings: ModelSettings, data: Dataset, rows: int) -> Any:
    """An unfitted estimator for so many rows. C means the same in every kind of linear model."""
    if settings.kind == "boosting":
        return _boosting(settings, data)
    if settings.kind == "sgd":
        return _row_by_row(settings, rows)
    return learners(data).linear(settings, data, rows)


def estimator_name(settings: ModelSettings, data: Dataset) -> str:
    """The kind of model, in words."""
    names = {"boosting": "gradient boosting", "sgd": "logistic regression by gradient descent"}
    return names.get(settings.kind) or learners(data).linear_name(settings, data)


def floored(regressor: Any) -> TransformedTargetRegressor:
    """A fitted regressor, with 0 in place of any negative prediction."""
    wrapper = copy(_floor())
    wrapper.regressor = wrapper.regressor_ = regressor
    return wrapper


@cache
def _floor() -> TransformedTargetRegressor:
    """It learns nothing from the rows, so one fit serves all."""
    floor = partial(np.maximum, 0.0)
    return TransformedTargetRegressor(
        DummyRegressor(), func=np.asarray, inverse_func=floor, check_inverse=False
    ).fit([[0]], [0.0])


def _logistic_name(settings: ModelSettings, data: Dataset) -> str:
    return "logistic regression" + (", one against the rest" if _is_ovr(settings, data) else "")


def _least_squares_name(settings: ModelSettings, data: Dataset) -> str:
    names = {"l1": "lasso", "elasticnet": "elastic net", "none": "linear"}
    return names.get(settings.penalty or "", "ridge") + " regression"


def _logistic(settings: ModelSettings, data: Dataset, rows: int) -> Any:
    ratio = _l1_ratio(settings)
    # On the many columns of a text, lbfgs spends most of its time on its own bookkeeping.
    usual = "saga" if ratio else "newton-cg" if data.of_type("text") else "lbfgs"
    c = settings.C or math.inf
    model = LogisticRegression(
        **({"alpha": 1 / c} if _TAKES_ALPHA else {"C": c}),
        l1_ratio=ratio,
        solver=settings.solver or usual,
        max_iter=settings.iterations or _SOLVER_ITERATIONS,
        random_state=0,
        **balance(settings),
    )
    return OneVsRestClassifier(model) if _is_ovr(settings, data) else model


def _least_squares(settings: ModelSettings, data: Dataset, rows: int) -> Any:
    if settings.C is None:
        return LinearRegression()
    if ratio := _l1_ratio(settings):
        iterations = settings.iterations or _SOLVER_ITERATIONS
        return ElasticNet(alpha=1 / (settings.C * rows), l1_ratio=ratio, max_iter=iterations)
    return Ridge(alpha=1 / settings.C, max_iter=settings.iterations)


def _row_by_row(settings: ModelSettings, rows: int) -> Any:
    return SGDClassifier(
        loss="log_loss",
        penalty=(settings.penalty or "l2") if settings.C else None,
        alpha=1 / (settings.C * rows) if settings.C else 0.0,
        l1_ratio=_l1_ratio(settings),
        learning_rate="constant",
        eta0=settings.learning_rate or 0.01,
        max_iter=settings.iterations or _EPOCHS,
        tol=None,
        shuffle=False,
        random_state=0,
        **balance(settings),
    )


def _boosting(settings: ModelSettings, data: Dataset) -> Any:
    return learners(data).boosting(
        max_iter=settings.iterations,
        max_leaf_nodes=settings.leaves,
        learning_rate=settings.learning_rate,
        min_samples_leaf=10,
        l2_regularization=1.0,
        categorical_features=list(range(len(data.of_type("category")))) or None,
        early_stopping=False,
        random_state=0,
        **balance(settings),
    )


def _l1_ratio(settings: ModelSettings) -> float:
    if settings.penalty == "elasticnet":
        return 0.5 if settings.l1_ratio is None else settings.l1_ratio
    return 1.0 if settings.penalty == "l1" else 0.0


def _is_ovr(settings: ModelSettings, data: Dataset) -> bool:
    return settings.multiclass == "ovr" and data.width > 2


def balance(settings: ModelSettings) -> dict[str, str]:
    """Weights by class name are given to `fit` as a weight for each row instead."""
    return {"class_weight": "balanced"} if settings.class_weight == "balanced" else {}


def _probabilities(model: Any, matrix: Any, task: Task) -> Floats:
    """Its own, or what its margins give at a temperature of 1."""
    if hasattr(model, "predict_proba"):
        own = model.predict_proba(matrix)
    else:
        own = model.decision_function(matrix)
        own = softmax(own if own.ndim > 1 else np.column_stack([-own, own]), axis=1)
    # A small class may have no row in a fold's training part.
    answers = np.zeros((len(own), task.width))
    answers[:, np.searchsorted(task.classes, model.classes_)] = own
    return answers


def _squared_error(stacked: Floats, truth: Any) -> _Objective:
    misses = stacked[:, :, 0] - truth
    products = misses @ misses.T
    products /= products.diagonal().min() or 1
    return lambda weights, _: (weights @ products @ weights, 2 * products @ weights, 0)


def _log_loss(stacked: Floats, truth: Any) -> _Objective:
    def objective(weights: Floats, sharpness: float) -> tuple[float, Floats, float]:
        mean, rows = np.tensordot(weights, stacked, 1) + TINY, len(truth)
        errors = softmax(sharpness * (logs := np.log(mean)), axis=1)
        loss = -np.log(errors[np.arange(rows), truth] + 1e-300).mean()
        errors[np.arange(rows), truth] -= 1
        slopes = np.tensordot(stacked, errors / mean, 2) * sharpness / rows
        return loss, slopes, np.vdot(errors, logs) / rows

    return objective


_LEARNERS: dict[TaskName, Learners] = {
    "classification": Learners(
        linear=_logistic,
        linear_name=_logistic_name,
        boosting=HistGradientBoostingClassifier,
        forest=partial(ExtraTreesClassifier, max_features=0.3),
        network=MLPClassifier,
        voting=partial(VotingClassifier, voting="soft"),
        target_encoder=partial(TargetEncoder, smooth=3.0),
        answers=_probabilities,
        blend_loss=_log_loss,
        optimism=lambda loss: 1,
        most_split_columns=3,
        least_leaf_rows=10,
        forest_trees=4,  # A tree of classes stops where they are pure, and so needs fewer leaves.
        needs_two_values=True,
        calibrates=True,
    ),
    "regression": Learners(
        linear=_least_squares,
        linear_name=_least_squares_name,
        boosting=HistGradientBoostingRegressor,
        forest=partial(ExtraTreesRegressor, max_features=0.6),
        network=lambda **settings: TransformedTargetRegressor(
            MLPRegressor(**settings), transformer=StandardScaler()
        ),
        voting=VotingRegressor,
        target_encoder=partial(TargetEncoder, target_type="continuous", smooth=0.5),
        answers=lambda model, matrix, _: np.asarray(model.predict(matrix), float)[:, np.newaxis],
        blend_loss=_squared_error,
        optimism=lambda loss: 2 * loss,
        most_split_columns=7,  # A number is less noisy than a class, and bears a wider choice.
        least_leaf_rows=5,
        forest_trees=2,
        has_size=True,
        refused=("'model.class_weight'", "'model.solver'", "'model.multiclass'", 'kind = "sgd"'),
    ),
}
