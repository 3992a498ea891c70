"""Compiles multi-layer perceptrons: the first layer is a linear head, and the rest output steps."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.neural_network import MLPClassifier, MLPRegressor

from fitserve.compiler.builder import Block, Builder, Prediction
from fitserve.compiler.linear_models import linear_head
from fitserve.compiler.refusals import refusal
from fitserve.scoring.curves import Bounds
from fitserve.scoring.functions import Apply
from fitserve.scoring.links import Link
from fitserve.scoring.steps import Step

_ACTIVATIONS: dict[str, Callable[..., Step]] = {
    "identity": partial(Link, function="identity"),
    "logistic": partial(Apply, name="sigmoid"),
    "tanh": partial(Apply, name="tanh"),
    "relu": partial(Bounds, low=0, high=math.inf),
}


def _network(builder: Builder, step: Any, block: Block) -> Prediction:
    if step.n_outputs_ > 1 and step.out_activation_ != "softmax":
        raise refusal(step, "with several targets")
    slot = linear_head(builder, step, block, step.coefs_[0].T, step.intercepts_[0])
    for weights, bias in zip(step.coefs_[1:], step.intercepts_[1:], strict=True):
        hidden = builder.add(_ACTIVATIONS[step.activation](sources=(slot,)))
        slot = builder.affine([hidden], weights.T, bias)
    return builder.linked(slot, step.out_activation_)


ESTIMATORS = {MLPClassifier: _network, MLPRegressor: _network}
