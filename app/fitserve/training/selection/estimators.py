"""The scikit-learn estimators: those of each task, and of each kind that a recipe can name."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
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
    HuberRegressor,
    LinearRegression,
    LogisticRegression,
    Ridge,
    SGDClassifier,
    TweedieRegressor,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import TargetEncoder

from fitserve.compiler import internals
from fitserve.errors import UsageError
from fitserve.tasks import Task, TaskName
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Dataset, Target
from fitserve.training.recipe.sections import ModelSettings
from fitserve.training.selection import blend_losses

_EPOCHS = 100
_SOLVER_ITERATIONS = 1000
_MOST_FOR_NEWTON = 300
_MEAN_WEIGHTS = 1, 10
"""Weights are rescaled only if their mean lies outside these, where no penalty would suit them."""
_MOST_THINNING = 100
# From scikit-learn 1.10, alpha takes the place of C.
_TAKES_ALPHA = "alpha" in LogisticRegression().get_params()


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
    blend_loss: Callable[[Floats, Target], blend_losses.Objective]
    """From each member's answers, stacked, and those rows' target."""
    optimism: Callable[[float], float]
    """Akaike's estimate of what one fitted weight takes off the total loss, given the mean loss."""
    most_split_columns: int
    least_leaf_rows: int
    dropout: float
    input_noise: float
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
    """Those of the task, for its loss."""
    task, usual = data.task, _LEARNERS[data.task.name]
    if task.loss in (None, "squared"):
        return usual
    trees = (
        internals.TweedieLoss(power=task.variance_power) if task.loss == "tweedie" else task.loss
    )
    return replace(
        usual,
        linear=_generalised if task.variance_power else _least_absolute,
        linear_name=lambda *_: _LINEAR_NAMES[str(task.loss)],
        boosting=partial(usual.boosting, loss="absolute_error" if trees == "absolute" else trees),
        blend_loss=blend_losses.any_loss,
        optimism=usual.optimism if task.variance_power else lambda loss: loss,
    )


def to_fit(target: Target) -> tuple[Any, Floats | None]:
    """The labels and the weights that estimators are given: rates, weighted by their exposure."""
    labels = np.array(target.task.labels(target.truth).tolist())
    weights = None if target.weights is None else _rescaled(target.weights)
    if (exposures := target.exposures) is not None:
        labels = labels / exposures
        weights = exposures / exposures.mean() * (1 if weights is None else weights)
    if power := target.task.variance_power:
        # Over the dispersion, so that a penalty means the same in cents as in thousands.
        weights = np.ones(len(labels)) if weights is None else weights
        rate = np.average(labels, weights=weights)
        sizes = 1 if exposures is None else exposures / exposures.mean()
        spread = np.average((sizes * (labels - rate)) ** 2, weights=weights / sizes)
        weights = weights * (rate**power / spread if spread else 1)
    return labels, weights


def _rescaled(weights: Floats) -> Floats:
    return np.asarray(weights * (np.clip(weights.mean(), *_MEAN_WEIGHTS) / weights.mean()))


def _leaf_penalty(target: Target) -> float:
    """Where one class was down-sampled, a leaf may lack its rows by luck, and must move slowly."""
    if target.weights is None:
        return 1.0
    sizes = np.bincount(target.strata)
    means = np.bincount(target.strata, _rescaled(target.weights))[sizes > 0] / sizes[sizes > 0]
    thinning = min(means.max() / means.min(), _MOST_THINNING)
    return float(max(1, thinning * min(means.min(), 1)))


def multiply(model: Any, factor: float) -> None:
    """Scale the predictions of a fitted model of a count or an amount."""
    if isinstance(model, TweedieRegressor):
        model.intercept_ += np.log(factor)
    elif isinstance(model, MLPRegressor):
        model.intercepts_[-1] += np.log(factor)
    elif isinstance(model, HistGradientBoostingRegressor):
        internals.histogram_start(model)[:] += np.log(factor)
    else:
        # A forest, inside its floor.
        for tree in model.regressor_.estimators_:
            tree.tree_.value[:] *= factor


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


def floored(regressor: Any, least: float = 0.0) -> TransformedTargetRegressor:
    """A fitted regressor, with `least` in place of any lower prediction."""
    wrapper = copy(_floor(least))
    wrapper.regressor = wrapper.regressor_ = regressor
    return wrapper


@cache
def _floor(least: float) -> TransformedTargetRegressor:
    """It learns nothing from the rows, so one fit serves all."""
    floor = partial(np.maximum, least)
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
    if _is_ovr(settings, data) and data.target.weights is not None:
        raise UsageError('One against the rest takes no --weight. Remove multiclass = "ovr".')
    return OneVsRestClassifier(model) if _is_ovr(settings, data) else model


def _least_squares(settings: ModelSettings, data: Dataset, rows: int) -> Any:
    if settings.C is None:
        return LinearRegression()
    if ratio := _l1_ratio(settings):
        iterations = settings.iterations or _SOLVER_ITERATIONS
        return ElasticNet(alpha=1 / (settings.C * rows), l1_ratio=ratio, max_iter=iterations)
    return Ridge(alpha=1 / settings.C, max_iter=settings.iterations)


def _generalised(settings: ModelSettings, data: Dataset, rows: int) -> Any:
    labels, weights = to_fit(data.target)
    assert weights is not None
    inputs = sum(len(getattr(column, "categories", "1")) for column in data.schema.columns)
    is_narrow = inputs <= _MOST_FOR_NEWTON and not data.of_type("text")
    rate = np.average(labels, weights=weights)
    return TweedieRegressor(
        power=data.task.variance_power,
        link="log",
        alpha=_ridge(settings, data) / (rows * weights.mean()),
        solver="newton-cholesky" if is_narrow else "lbfgs",
        max_iter=settings.iterations or _SOLVER_ITERATIONS // 4,
        # The gradient has the target's unit.
        tol=1e-4 * rate ** (2 - data.task.variance_power),
    )


def _least_absolute(settings: ModelSettings, data: Dataset, rows: int) -> Any:
    """Huber's loss at its narrowest. An exact median regression takes minutes."""
    labels = to_fit(data.target)[0]
    size = np.abs(labels - np.median(labels)).mean() or 1
    iterations = settings.iterations or _SOLVER_ITERATIONS // 4
    return HuberRegressor(epsilon=1.01, alpha=_ridge(settings, data) / size, max_iter=iterations)


def _ridge(settings: ModelSettings, data: Dataset) -> float:
    if _l1_ratio(settings):
        raise UsageError(
            f'The penalty "{settings.penalty}" needs the squared loss, and this one is '
            f'{data.task.loss}. Give "l2" or "none".'
        )
    return 1 / settings.C if settings.C else 0.0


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
        l2_regularization=_leaf_penalty(data.target),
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


_LINEAR_NAMES = {
    "absolute": "median regression",
    "poisson": "Poisson regression",
    "gamma": "gamma regression",
    "tweedie": "Tweedie regression",
}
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
        blend_loss=blend_losses.log_loss,
        optimism=lambda loss: 1,
        most_split_columns=3,
        least_leaf_rows=10,
        dropout=0.3,
        input_noise=0.17,
        forest_trees=4,  # A tree of classes stops where they are pure, and so needs fewer leaves.
        needs_two_values=True,
        calibrates=True,
    ),
    "regression": Learners(
        linear=_least_squares,
        linear_name=_least_squares_name,
        boosting=HistGradientBoostingRegressor,
        forest=partial(ExtraTreesRegressor, max_features=0.6),
        network=MLPRegressor,
        voting=VotingRegressor,
        target_encoder=partial(TargetEncoder, target_type="continuous", smooth=0.5),
        answers=lambda model, matrix, _: np.asarray(model.predict(matrix), float)[:, np.newaxis],
        blend_loss=blend_losses.squared_error,
        optimism=lambda loss: 2 * loss,
        most_split_columns=7,  # A number is less noisy than a class, and bears a wider choice.
        least_leaf_rows=5,
        dropout=0.12,
        input_noise=0.03,  # More would blur a precise relation.
        forest_trees=2,
        has_size=True,
        refused=("'model.class_weight'", "'model.solver'", "'model.multiclass'", 'kind = "sgd"'),
    ),
}
