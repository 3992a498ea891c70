"""Compiles linear models, naive Bayes, and networks, whose first layer is a linear head."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import ComplementNB, GaussianNB, MultinomialNB
from sklearn.neural_network import MLPClassifier, MLPRegressor

from fitserve.compiler import internals
from fitserve.compiler.builder import (
    Block,
    Builder,
    Given,
    Prediction,
    by_margins,
    numbers_of,
    refusal,
    refuse_terms,
)
from fitserve.scoring.features import Lookup, Product, Scale, Sum
from fitserve.scoring.functions import Apply, Bounds
from fitserve.scoring.heads import Gaussians
from fitserve.scoring.linear import Linear
from fitserve.scoring.links import Link
from fitserve.scoring.steps import Step

# Folding a larger shift into the bias would cost more digits than the proof allows.
_LARGEST_FOLDED_SHIFT = 1e4
_ACTIVATIONS: dict[str, Callable[..., Step]] = {
    "identity": partial(Link, function="identity"),
    "logistic": partial(Apply, name="sigmoid"),
    "tanh": partial(Apply, name="tanh"),
    "relu": partial(Bounds, low=0, high=math.inf),
}


def linear_head(builder: Builder, step: Any, block: Block, weights: Any, bias: Any) -> int:
    """The slot of `block @ weights.T + bias`."""
    weights = np.atleast_2d(weights.toarray() if sparse.issparse(weights) else weights)
    head = Linear(weights=weights, bias=np.zeros(len(weights)) + bias, means=np.zeros(0))
    return builder.add(_folded(builder, builder.wired(step, head, block)))


def side_by_side(builder: Builder, slots: Sequence[int]) -> int:
    """The slot of some vectors laid end to end. Linear heads of the same inputs become one."""
    if len(slots) == 1:
        return slots[0]
    heads = [step for slot in slots if isinstance(step := builder.steps[slot], Linear)]
    if len(heads) < len(slots) or len({head.sources for head in heads}) > 1:
        return builder.add(Link(sources=slots, function="identity"))
    weights, bias = np.vstack([h.weights for h in heads]), np.hstack([h.bias for h in heads])
    return builder.add(heads[0].model_copy(update={"weights": weights, "bias": bias}))


def _coefficients(builder: Builder, step: Any, block: Block) -> int:
    return linear_head(builder, step, block, step.coef_, step.intercept_)


def _regression(builder: Builder, step: Any, block: Block) -> Prediction:
    head = _coefficients(builder, step, block)
    if builder.size(head) > 1:
        raise refusal(step, "with several targets")
    return builder.linked(head, "identity")


def _generalised(builder: Builder, step: Any, block: Block) -> Prediction:
    head = _coefficients(builder, step, block)
    return builder.linked(head, "exp" if internals.has_log_link(step) else "identity")


def _logistic(builder: Builder, step: Any, block: Block) -> Prediction:
    head = _coefficients(builder, step, block)
    return builder.linked(head, "logistic" if builder.size(head) == 1 else "softmax")


def _margins(builder: Builder, step: Any, block: Block) -> Prediction:
    if internals.is_multilabel(step):
        raise refusal(step, "with several labels a row")
    return by_margins(builder, _coefficients(builder, step, block))


def _gradient_descent(builder: Builder, step: Any, block: Block) -> Prediction:
    if step.loss == "log_loss":
        return builder.linked(_coefficients(builder, step, block), "logistic")
    labels = _margins(builder, step, block)
    if step.loss != "modified_huber":
        return labels
    assert labels.margins is not None
    clipped = builder.add(Bounds(sources=(labels.margins,), low=-1, high=1))
    chances = builder.affine([clipped], np.eye(builder.size(clipped)) / 2, 0.5)
    return replace(labels, kind="probabilities", answers=builder.linked(chances, "share").answers)


def _folded(builder: Builder, head: Linear) -> Linear:
    """The head with its weights moved back through sums, and through the scaling of products.

    So a principal component's credit goes exactly to the columns that it was made of.
    """
    count, bias = len(numbers_of(builder.steps, head)), head.bias
    weights: dict[int, Any] = defaultdict(float)
    for slot, own in zip(head.sources[:count], head.weights.T, strict=False):
        weights[slot] += own
    for slot, feature in reversed(builder.steps.items()):
        if slot not in weights:
            continue
        if isinstance(feature, Sum):
            own = weights.pop(slot)
            for source, weight in zip(feature.sources, feature.weights, strict=True):
                weights[source] += own * weight
        elif isinstance(feature, Scale) and _scales_a_blend(builder.steps, slot):
            factor = feature.multiply / feature.divide
            shift = feature.add - feature.subtract * factor
            if np.abs(weights[slot] * shift).max() < _LARGEST_FOLDED_SHIFT * max(1, *abs(bias)):
                own = weights.pop(slot)
                weights[feature.sources[0]] += own * factor
                bias = bias + own * shift
    _merge_lookups(builder, weights)
    numbers = sorted(weights)
    return Linear(
        sources=(*numbers, *head.sources[count:]),
        bias=bias,
        weights=np.column_stack([*(weights[at] for at in numbers), head.weights[:, count:]]),
        means=np.zeros(len(numbers)),
    )


def _merge_lookups(builder: Builder, weights: dict[int, Any]) -> None:
    """The many one-hot features of a number become one lookup for each output, of its weight.

    Those of a category column are left to the head, which makes a table of them as it is loaded.
    """
    by_source: dict[int, dict[int, Lookup]] = defaultdict(dict)
    for slot in weights:
        if isinstance(own := builder.steps.get(slot), Lookup) and own.other == 0:
            by_source[own.sources[0]][slot] = own
    for source, lookups in by_source.items():
        outputs = len(weights[min(lookups)])
        if builder.is_category(Given(source)) or len(lookups) <= 2 * outputs:
            continue
        totals: dict[float, Any] = defaultdict(lambda: np.zeros(outputs))  # noqa: B023
        missing = np.zeros(outputs)
        for slot, lookup in lookups.items():
            weight = weights.pop(slot)
            missing += weight * lookup.gap
            for key, value in zip(lookup.keys, lookup.values, strict=True):
                totals[key] += weight * value
        keys = sorted(totals)
        for output, unit in enumerate(np.eye(outputs)):
            values = [totals[key][output] for key in keys]
            merged = Lookup(sources=(source,), keys=keys, values=values, gap=missing[output])
            weights[builder.add(merged)] += unit


def _scales_a_blend(steps: Mapping[int, Step], slot: int) -> bool:
    feature = steps.get(slot)
    if isinstance(feature, Scale):
        return np.isnan(feature.gap) and _scales_a_blend(steps, feature.sources[0])
    return isinstance(feature, Product | Sum)


def _of_counts(builder: Builder, step: Any, block: Block, bias: Any) -> Prediction:
    weights = step.feature_log_prob_
    if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
        raise refusal(step, "with alpha=0 or a class prior of 0")
    if len(bias) == 2:
        weights, bias = weights[1:] - weights[0], bias[1:] - bias[0]
    head = linear_head(builder, step, block, weights, bias)
    return builder.linked(head, "logistic" if len(bias) == 1 else "softmax")


def _multinomial(builder: Builder, step: Any, block: Block) -> Prediction:
    return _of_counts(builder, step, block, step.class_log_prior_)


def _complement(builder: Builder, step: Any, block: Block) -> Prediction:
    return _of_counts(builder, step, block, np.zeros(len(step.classes_)))


def _gaussian(builder: Builder, step: Any, block: Block) -> Prediction:
    refuse_terms(step, block)
    if not (step.var_.all() and step.class_prior_.all()):
        raise refusal(step, "with a variance or a class prior of 0")
    bias = np.log(step.class_prior_) - np.log(2 * np.pi * step.var_).sum(axis=1) / 2
    head = Gaussians(bias=bias, centres=step.theta_, variances=step.var_, means=step.theta_[0])
    raw = builder.head(step, head, block)
    if len(bias) == 2:
        return builder.linked(builder.affine([raw], [[-1, 1]]), "logistic")
    return builder.linked(raw, "softmax")


def _network(builder: Builder, step: Any, block: Block) -> Prediction:
    if step.n_outputs_ > 1 and step.out_activation_ != "softmax":
        raise refusal(step, "with several targets")
    slot = linear_head(builder, step, block, step.coefs_[0].T, step.intercepts_[0])
    for weights, bias in zip(step.coefs_[1:], step.intercepts_[1:], strict=True):
        hidden = builder.add(_ACTIVATIONS[step.activation](sources=(slot,)))
        slot = builder.affine([hidden], weights.T, bias)
    return builder.linked(slot, step.out_activation_)


ESTIMATORS = {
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
    linear_model.RidgeClassifier: _margins,
    linear_model.RidgeClassifierCV: _margins,
    linear_model.Perceptron: _margins,
    svm.LinearSVC: _margins,
    svm.LinearSVR: _regression,
    LinearDiscriminantAnalysis: _logistic,
    MultinomialNB: _multinomial,
    ComplementNB: _complement,
    GaussianNB: _gaussian,
    MLPClassifier: _network,
    MLPRegressor: _network,
}
