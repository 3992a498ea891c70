"""The model that training fits for several labels, and its plan: one head for all of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from fitserve.compiler import internals
from fitserve.compiler.builder import Block, Builder, Prediction
from fitserve.compiler.dispatch import transform
from fitserve.compiler.nodes import Tree, joined
from fitserve.compiler.scikit_learn.forests import from_nodes
from fitserve.compiler.scikit_learn.linear_models import linear_head
from fitserve.scoring.functions import Interpolation
from fitserve.scoring.outputs import Average
from fitserve.scoring.steps import Floats, Integers

_NO_TREE = Tree(
    input=[0], threshold=[0], gap_left=[0], left=[-1], right=[-1], value=[0], weight=[1]
)


@dataclass(frozen=True, eq=False)
class LinearMargins:
    weights: Floats
    """(labels, columns)"""
    bias: Floats

    def margins(self, matrix: Any) -> Floats:
        return np.asarray(matrix @ self.weights.T + self.bias)


@dataclass(frozen=True, eq=False)
class TreeMargins:
    """Histogram boosting for some of the labels, on some of the columns, times their `slopes`.

    A margin is the trees' sum with no intercept, so that 0 says as little as having no trees does.
    """

    boosters: Mapping[int, Any]
    columns: Integers
    slopes: Floats

    def margins(self, matrix: Any) -> Floats:
        own, margins = dense(matrix[:, self.columns]), np.zeros((matrix.shape[0], len(self.slopes)))
        for label, booster in self.boosters.items():
            margins[:, label] = booster.decision_function(own) - internals.histogram_start(booster)
        return margins * self.slopes


@dataclass(frozen=True, eq=False)
class Tagger:
    """A label's log-odds are the `curve` at the sum of its margins for what `encoder` makes."""

    classes_: tuple[Any, ...]
    encoder: Any
    linear: LinearMargins
    trees: TreeMargins | None
    curve: Floats

    def predict_proba(self, frame: Any) -> Floats:
        matrix = self.encoder.transform(frame)
        margins = self.linear.margins(matrix) + (self.trees.margins(matrix) if self.trees else 0)
        return np.asarray(expit(np.interp(margins, *self.curve)))


def dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _tagger(builder: Builder, step: Tagger, block: Block) -> Prediction:
    block, linear = transform(builder, step.encoder, block), step.linear
    # The mean of twice each head is their sum, with no matrix of labels by labels.
    times = 2 if step.trees else 1
    score = linear_head(builder, step, block, times * linear.weights, times * linear.bias)
    if step.trees:
        trees = builder.head(step, _trees(step.trees, times * step.trees.slopes), block)
        score = builder.add(Average(sources=(score, trees), weights=(1, 1)))
    odds = builder.add(Interpolation(sources=(score,), points=(step.curve,)))
    return builder.linked(odds, "sigmoid")


def _trees(fitted: TreeMargins, slopes: Floats) -> Any:
    outputs = [[_NO_TREE]] * len(slopes)
    for label, booster in fitted.boosters.items():
        trees = (from_nodes(*each) for each in internals.histogram_trees(booster)[0])
        outputs[label] = [
            replace(tree, input=fitted.columns[tree.input], value=tree.value * slopes[label])
            for tree in trees
        ]
    return joined(outputs, np.zeros(len(slopes)))


ESTIMATORS = {Tagger: _tagger}
