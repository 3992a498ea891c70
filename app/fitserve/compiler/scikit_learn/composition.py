"""Compiles the steps that only arrange others or pick columns: pipelines, searches, selectors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn import feature_selection
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline

from fitserve.compiler import internals
from fitserve.compiler.builder import (
    Block,
    Builder,
    Prediction,
    Selection,
    Wire,
    refusal,
    refuse_terms,
    widths,
)
from fitserve.compiler.dispatch import predict, transform
from fitserve.compiler.scikit_learn.transformers import scaled


def _pipeline(pipeline: Any) -> list[Any]:
    # The samplers of imbalanced-learn act only in fitting.
    return [step for _, step in pipeline.steps if not hasattr(step, "fit_resample")]


def _search(search: Any) -> list[Any]:
    if not search.refit:
        raise refusal(search, "with refit=False")
    return [search.best_estimator_]


def _columns(builder: Builder, step: Any, block: Block) -> Block:
    refuse_terms(step, block)
    parts = [
        (name, part, Block([block.wires[at] for at in chosen], block.sparse))
        for name, part, _ in step.transformers_
        if (chosen := internals.chosen_columns(step, name))
    ]
    joined = _side_by_side(builder, step, parts)
    return Block(joined.wires, step.sparse_output_, unknown=joined.unknown)


def _union(builder: Builder, step: Any, block: Block) -> Block:
    parts = [(name, part, block) for name, part in step.transformer_list]
    return _side_by_side(builder, step, parts)


def _side_by_side(builder: Builder, step: Any, parts: Iterable[tuple[str, Any, Block]]) -> Block:
    blocks = []
    for name, part, block in parts:
        if part != "drop":
            blocks.append(transform(builder, part, block))
            if (weight := (step.transformer_weights or {}).get(name)) is not None:
                blocks[-1] = scaled(builder, step, blocks[-1], multiply=weight)
    wires = [wire for block in blocks for wire in block.wires]
    sparse, unknown = any(b.sparse for b in blocks), any(b.unknown for b in blocks)
    return Block(wires, sparse, unknown=unknown)


def _selector(builder: Builder, step: Any, block: Block) -> Block:
    wires: list[Wire] = []
    marks = np.split(step.get_support(), np.cumsum(widths(block)))
    for wire, own in zip(block.wires, marks, strict=False):
        if own.all():
            wires.append(wire)
        elif own.any() and isinstance(wire, Selection):
            chosen = Selection(wire.text, wire.terms[own])
            # A norm is taken over all terms, also those that are then dropped.
            alone = chosen.alone()
            wires.append(chosen if alone.norm else Selection.of(alone))
    return Block(wires, block.sparse)


def _eliminator(builder: Builder, step: Any, block: Block) -> Prediction:
    return predict(builder, step.estimator_, transform(builder, step, block))


SEQUENCES = {
    Pipeline: _pipeline,
    ("imblearn", "Pipeline"): _pipeline,
    FrozenEstimator: lambda frozen: [frozen.estimator],
    **dict.fromkeys((GridSearchCV, RandomizedSearchCV, *internals.HALVING_SEARCHES), _search),
}
ESTIMATORS = dict.fromkeys((feature_selection.RFE, feature_selection.RFECV), _eliminator)
_SELECTORS = [
    kind
    for kind in vars(feature_selection).values()
    if isinstance(kind, type) and feature_selection.SelectorMixin in kind.__mro__[1:]
]
TRANSFORMERS = {ColumnTransformer: _columns, FeatureUnion: _union} | dict.fromkeys(
    _SELECTORS, _selector
)
