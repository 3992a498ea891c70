"""Compiles the steps that only arrange others: pipelines, unions and searches."""

from collections.abc import Iterable
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline

from fitserve.compiler import internals
from fitserve.compiler.builder import Block, Builder, Prediction, refuse_terms
from fitserve.compiler.dispatch import predict, transform
from fitserve.compiler.refusals import refusal
from fitserve.compiler.transformers import scaled

_SEARCHES = (GridSearchCV, RandomizedSearchCV, *internals.HALVING_SEARCHES)


def steps_of(pipeline: Any) -> list[Any]:
    """The steps in order, out of their pipelines and search wrappers. The last is the estimator."""
    if type(pipeline) in _SEARCHES:
        if not pipeline.refit:
            raise refusal(pipeline, "with refit=False")
        return steps_of(pipeline.best_estimator_)
    if type(pipeline) is Pipeline:
        steps = [step for _, step in pipeline.steps if step not in (None, "passthrough")]
        return [inner for step in steps for inner in steps_of(step)]
    return [pipeline]


def in_sequence(builder: Builder, pipeline: Any, block: Block) -> Block:
    for step in steps_of(pipeline):
        block = transform(builder, step, block)
    return block


def to_the_end(builder: Builder, pipeline: Any, block: Block) -> Prediction:
    *steps, estimator = steps_of(pipeline)
    for step in steps:
        block = transform(builder, step, block)
    return predict(builder, estimator, block)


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


TRANSFORMERS = {Pipeline: in_sequence, ColumnTransformer: _columns, FeatureUnion: _union}
ESTIMATORS = dict.fromkeys((Pipeline, *_SEARCHES), to_the_end)
