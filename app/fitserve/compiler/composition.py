"""Compiles the steps that only arrange others: pipelines, unions and searches."""

from collections.abc import Iterable
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline

from fitserve.compiler import internals
from fitserve.compiler.builder import Block, Builder, refuse_terms
from fitserve.compiler.dispatch import transform
from fitserve.compiler.refusals import refusal
from fitserve.compiler.transformers import scaled


def _pipeline(pipeline: Any) -> list[Any]:
    return [step for _, step in pipeline.steps]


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


SEQUENCES = {
    Pipeline: _pipeline,
    FrozenEstimator: lambda frozen: [frozen.estimator],
    **dict.fromkeys((GridSearchCV, RandomizedSearchCV, *internals.HALVING_SEARCHES), _search),
}
TRANSFORMERS = {ColumnTransformer: _columns, FeatureUnion: _union}
