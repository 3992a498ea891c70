"""Compiles a pipeline's last step to a head. A new one is a function and a line in `ESTIMATORS`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble, linear_model, tree
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB

from fitserve.compiler import forests
from fitserve.compiler.builder import refusal
from fitserve.scoring.plan import Linear, Link, Trees

Head = tuple[Linear | Trees, Link]


def head_of(step: Any) -> Head:
    """A head that reads the columns of the estimator's own input matrix."""
    if type(step) not in ESTIMATORS:
        if not hasattr(step, "predict"):
            raise refusal(step, "as the last step, where an estimator must be,")
        scores_only = hasattr(step, "classes_") and not hasattr(step, "predict_proba")
        raise refusal(step, "(which gives no probabilities)" if scores_only else "")
    if len(getattr(step, "classes_", "ab")) < 2 and getattr(step, "n_outputs_", 1) == 1:
        raise refusal(step, "that was fitted on one class")
    return ESTIMATORS[type(step)](step)


def _linear(weights: Any, bias: Any) -> Linear:
    weights = np.atleast_2d(weights.toarray() if sparse.issparse(weights) else weights)
    bias = np.zeros(len(weights)) + bias
    return Linear(weights=weights.astype(np.float64), bias=bias, means=np.zeros(0))


def _regression(step: Any) -> Head:
    head = _linear(step.coef_, step.intercept_)
    if len(head.bias) > 1:
        raise refusal(step, "with several targets")
    return head, "identity"


def _generalised(step: Any) -> Head:
    is_log = type(step._base_loss.link).__name__ == "LogLink"
    return _linear(step.coef_, step.intercept_), "exp" if is_log else "identity"


def _logistic(step: Any) -> Head:
    head = _linear(step.coef_, step.intercept_)
    return head, "logistic" if len(head.bias) == 1 else "softmax"


def _gradient_descent(step: Any) -> Head:
    if step.loss != "log_loss":
        raise refusal(step, f"with loss={step.loss!r}, rather than 'log_loss',")
    return _linear(step.coef_, step.intercept_), "logistic"


def _naive_bayes(step: Any) -> Head:
    weights, bias = step.feature_log_prob_, step.class_log_prior_
    if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
        raise refusal(step, "with alpha=0 or a class prior of 0")
    if len(bias) == 2:
        return _linear(weights[1] - weights[0], bias[1] - bias[0]), "logistic"
    return _linear(weights, bias), "softmax"


def _against_the_rest(step: Any) -> Head:
    if step.multilabel_:
        raise refusal(step, "with several labels a row")
    if getattr(step.estimators_[0], "_preprocessor", None) is not None:
        raise refusal(step, "around an estimator with categorical_features")
    if len({type(each) for each in step.estimators_}) > 1:
        raise refusal(step, "with different kinds of estimator")
    heads, links = zip(*map(head_of, step.estimators_), strict=True)
    bias = np.concatenate([head.bias for head in heads])
    if isinstance(heads[0], Linear):
        return _linear(np.vstack([head.weights for head in heads]), bias), links[0]
    return forests.joined([[head] for head in heads], bias, heads[0].divisor), links[0]


ESTIMATORS: dict[type, Callable[[Any], Head]] = {
    linear_model.LinearRegression: _regression,
    linear_model.Ridge: _regression,
    linear_model.RidgeCV: _regression,
    linear_model.Lasso: _regression,
    linear_model.LassoCV: _regression,
    linear_model.ElasticNet: _regression,
    linear_model.ElasticNetCV: _regression,
    linear_model.Lars: _regression,
    linear_model.LassoLars: _regression,
    linear_model.BayesianRidge: _regression,
    linear_model.ARDRegression: _regression,
    linear_model.HuberRegressor: _regression,
    linear_model.QuantileRegressor: _regression,
    linear_model.SGDRegressor: _regression,
    linear_model.PoissonRegressor: _generalised,
    linear_model.GammaRegressor: _generalised,
    linear_model.TweedieRegressor: _generalised,
    linear_model.LogisticRegression: _logistic,
    linear_model.LogisticRegressionCV: _logistic,
    linear_model.SGDClassifier: _gradient_descent,
    MultinomialNB: _naive_bayes,
    OneVsRestClassifier: _against_the_rest,
    tree.DecisionTreeClassifier: forests.tree,
    tree.DecisionTreeRegressor: forests.tree,
    tree.ExtraTreeClassifier: forests.tree,
    tree.ExtraTreeRegressor: forests.tree,
    ensemble.RandomForestClassifier: forests.forest,
    ensemble.RandomForestRegressor: forests.forest,
    ensemble.ExtraTreesClassifier: forests.forest,
    ensemble.ExtraTreesRegressor: forests.forest,
    ensemble.GradientBoostingClassifier: forests.boosting,
    ensemble.GradientBoostingRegressor: forests.boosting,
    ensemble.HistGradientBoostingClassifier: forests.histogram_boosting,
    ensemble.HistGradientBoostingRegressor: forests.histogram_boosting,
}
