"""The scikit-learn estimator for each kind of model that a recipe can name."""

import math
from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import (
    ElasticNet,
    LinearRegression,
    LogisticRegression,
    Ridge,
    SGDClassifier,
)
from sklearn.multiclass import OneVsRestClassifier

from fitserve.training.dataset import Dataset
from fitserve.training.recipe.sections import ModelSettings

EPOCHS = 100
_SOLVER_ITERATIONS = 1000


def estimator(settings: ModelSettings, data: Dataset, rows: int) -> Any:
    """An unfitted estimator for so many rows. C means the same in every kind of linear model."""
    if settings.kind == "boosting":
        return _boosting(settings, data)
    if settings.kind == "sgd":
        return _row_by_row(settings, rows)
    return _logistic(settings, data) if data.target.classes else _least_squares(settings, rows)


def floored(regressor: Any) -> TransformedTargetRegressor:
    """The regressor, fitted as it is, with 0 in place of any negative prediction."""
    floor = partial(np.maximum, 0.0)
    return TransformedTargetRegressor(
        regressor, func=np.asarray, inverse_func=floor, check_inverse=False
    )


def estimator_name(settings: ModelSettings, data: Dataset) -> str:
    """The kind of model, in words."""
    if settings.kind == "boosting":
        return "gradient boosting"
    if settings.kind == "sgd":
        return "logistic regression by gradient descent"
    if not data.target.classes:
        names = {"l1": "lasso", "elasticnet": "elastic net", "none": "linear"}
        return names.get(settings.penalty or "", "ridge") + " regression"
    return "logistic regression" + (", one against the rest" if _is_ovr(settings, data) else "")


def _logistic(settings: ModelSettings, data: Dataset) -> Any:
    ratio = _l1_ratio(settings)
    # On the many columns of a text, lbfgs spends most of its time on its own bookkeeping.
    usual = "saga" if ratio else "newton-cg" if data.of_type("text") else "lbfgs"
    c = settings.C or math.inf
    # From scikit-learn 1.10, alpha takes the place of C.
    strength = {"alpha": 1 / c} if "alpha" in LogisticRegression().get_params() else {"C": c}
    model = LogisticRegression(
        **strength,
        l1_ratio=ratio,
        solver=settings.solver or usual,
        max_iter=settings.iterations or _SOLVER_ITERATIONS,
        class_weight=balance(settings),
        random_state=0,
    )
    return OneVsRestClassifier(model) if _is_ovr(settings, data) else model


def _least_squares(settings: ModelSettings, rows: int) -> Any:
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
        max_iter=settings.iterations or EPOCHS,
        tol=None,
        shuffle=False,
        class_weight=balance(settings),
        random_state=0,
    )


def _boosting(settings: ModelSettings, data: Dataset) -> Any:
    shared = {
        "max_iter": settings.iterations,
        "max_leaf_nodes": settings.leaves,
        "learning_rate": settings.learning_rate,
        "min_samples_leaf": 10,
        "l2_regularization": 1.0,
        "categorical_features": list(range(len(data.of_type("category")))) or None,
        "early_stopping": False,
        "random_state": 0,
    }
    if data.target.classes:
        return HistGradientBoostingClassifier(**shared, class_weight=balance(settings))
    return HistGradientBoostingRegressor(**shared)


def _l1_ratio(settings: ModelSettings) -> float:
    if settings.penalty == "elasticnet":
        return 0.5 if settings.l1_ratio is None else settings.l1_ratio
    return 1.0 if settings.penalty == "l1" else 0.0


def _is_ovr(settings: ModelSettings, data: Dataset) -> bool:
    return settings.multiclass == "ovr" and data.width > 2


def balance(settings: ModelSettings) -> str | None:
    """Weights by class name are given to `fit` as a weight for each row instead."""
    return "balanced" if settings.class_weight == "balanced" else None
