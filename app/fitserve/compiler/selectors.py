"""Compiles the feature selectors."""

from typing import Any

import numpy as np
from sklearn import feature_selection

from fitserve.compiler.builder import Block, Builder, Prediction, Selection, Wire, widths
from fitserve.compiler.dispatch import predict, transform
from fitserve.scoring.text import Text


def _selector(builder: Builder, step: Any, block: Block) -> Block:
    wires: list[Wire] = []
    marks = np.split(step.get_support(), np.cumsum(widths(block)))
    for wire, own in zip(block.wires, marks, strict=False):
        if own.all():
            wires.append(wire)
        elif own.any() and isinstance(wire, Text | Selection):
            whole = Selection.of(wire)
            chosen = Selection(whole.text, whole.terms[own])
            # A norm is taken over all terms, also those that are then dropped.
            wires.append(chosen if whole.text.norm else chosen.alone())
    return Block(wires, block.sparse)


def _eliminator(builder: Builder, step: Any, block: Block) -> Prediction:
    return predict(builder, step.estimator_, transform(builder, step, block))


ESTIMATORS = dict.fromkeys((feature_selection.RFE, feature_selection.RFECV), _eliminator)
TRANSFORMERS = dict.fromkeys(
    (
        *ESTIMATORS,
        feature_selection.GenericUnivariateSelect,
        feature_selection.SelectFdr,
        feature_selection.SelectFpr,
        feature_selection.SelectFromModel,
        feature_selection.SelectFwe,
        feature_selection.SelectKBest,
        feature_selection.SelectPercentile,
        feature_selection.SequentialFeatureSelector,
        feature_selection.VarianceThreshold,
    ),
    _selector,
)
