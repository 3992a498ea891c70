"""Compiles naive Bayes."""

from typing import Any

import numpy as np
from sklearn.naive_bayes import ComplementNB, GaussianNB, MultinomialNB

from fitserve.compiler.builder import Block, Builder, Prediction, refuse_terms
from fitserve.compiler.linear_models import linear_head
from fitserve.compiler.refusals import refusal
from fitserve.scoring.gaussians import Gaussians

# Where a class holds a column constant, scikit-learn divides by a billionth of a variance. Its
# log-likelihoods then reach 1e9 and more, and keep only this many digits after the point.
_TOLERANCE_WITH_CONSTANTS = 1e-5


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
    if (step.var_ <= 2 * step.epsilon_).any() and step.epsilon_ < 1e-5:
        builder.tolerance = max(builder.tolerance, _TOLERANCE_WITH_CONSTANTS)
    bias = np.log(step.class_prior_) - np.log(2 * np.pi * step.var_).sum(axis=1) / 2
    head = Gaussians(bias=bias, centres=step.theta_, variances=step.var_, means=step.theta_[0])
    raw = builder.head(step, head, block)
    if len(bias) == 2:
        return builder.linked(builder.affine([raw], [[-1, 1]]), "logistic")
    return builder.linked(raw, "softmax")


ESTIMATORS = {MultinomialNB: _multinomial, ComplementNB: _complement, GaussianNB: _gaussian}
