"""Follows the data through a whole pipeline, and joins its features and its head into a plan."""

import copy
from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.model_selection._search_successive_halving import (
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline

from fitserve.compiler.builder import Block, Builder, refusal
from fitserve.compiler.estimators import head_of
from fitserve.compiler.transformers import transform, widths
from fitserve.scoring.features import Columns, Floats, Product, Scale, Slots, Sum
from fitserve.scoring.plan import Linear, Plan, Text

SEARCHES = (GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV)

# Folding a larger shift into the bias would cost more digits than the proof allows.
_LARGEST_FOLDED_SHIFT = 1e4


def steps_of(pipeline: Any) -> list[Any]:
    """The steps in order, out of their pipelines and search wrappers. The last is the estimator."""
    if type(pipeline) in SEARCHES:
        if not pipeline.refit:
            raise refusal(pipeline, "with refit=False")
        return steps_of(pipeline.best_estimator_)
    if type(pipeline) is Pipeline:
        steps = [step for _, step in pipeline.steps if step not in (None, "passthrough")]
        return [inner for step in steps for inner in steps_of(step)]
    if type(pipeline) is OneVsRestClassifier:
        # Each class has its own copy of any steps, fitted on the same rows. The first serves all.
        copies = [*map(steps_of, pipeline.estimators_)]
        bare = copy.copy(pipeline)
        bare.estimators_ = [steps[-1] for steps in copies]
        return [*copies[0][:-1], bare]
    return [pipeline]


def follow(builder: Builder, pipeline: Any, block: Block) -> Block:
    """The matrix that the pipeline's estimator computes with, as slots and texts."""
    *steps, estimator = steps_of(pipeline)
    for step in steps:
        block = transform(builder, step, block)
    wires = block.wires
    # Histogram boosting encodes its categorical features itself, and moves them to the front.
    if getattr(estimator, "_preprocessor", None) is not None:
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        marks = np.repeat(np.arange(len(wires)), widths(block))[estimator.is_categorical_].tolist()
        encoded = transform(builder, encoder, Block([wires[at] for at in marks]))
        wires = [*encoded.wires, *(wire for at, wire in enumerate(wires) if at not in marks)]
    return Block([w if isinstance(w, Text) else builder.number(estimator, w) for w in wires])


def assemble(builder: Builder, pipeline: Any, block: Block, columns: Columns) -> Plan:
    """The plan of a pipeline whose input is the block. `columns` give the average row."""
    head, link = head_of(steps_of(pipeline)[-1])
    block = follow(builder, pipeline, block)
    slots = builder.slots
    texts = [wire for wire in block.wires if isinstance(wire, Text)]
    inputs = [wire for wire in block.wires if isinstance(wire, int)]
    is_term = np.repeat([isinstance(wire, Text) for wire in block.wires], widths(block))
    if isinstance(head, Linear):
        weights, bias = _folded(slots, inputs, head.weights[:, ~is_term], head.bias)
        inputs, value = list(weights), slots.batch_form(columns)
        head = Linear(
            bias=bias,
            weights=np.column_stack([*weights.values(), head.weights[:, is_term]]),
            means=np.array([value(slot).mean() for slot in inputs]),
        )
    else:
        # A plan's head reads its terms last. The extra place keeps a leaf's -1.
        moved = np.append(is_term.argsort(kind="stable").argsort(), -1)
        head = head.model_copy(update={"input": moved[head.input]})
    places = slots.needed(inputs)
    features = [
        feature.model_copy(update={"sources": tuple(places[at] for at in feature.sources)})
        for slot, feature in slots.features.items()
        if slot in places
    ]
    inputs = [places[slot] for slot in inputs]
    return Plan(
        columns=slots.columns, features=features, inputs=inputs, texts=texts, head=head, link=link
    )


def _folded(
    slots: Slots, inputs: list[int], matrix: Floats, bias: Floats
) -> tuple[dict[int, Floats], Floats]:
    """A linear head's weights by slot, moved back through sums and the scaling of products.

    So a principal component's credit goes exactly to the columns that it was made of.
    """
    weights: dict[int, Any] = defaultdict(float)
    for slot, own in zip(inputs, matrix.T, strict=True):
        weights[slot] += own
    for slot, feature in reversed(slots.features.items()):
        if slot not in weights:
            continue
        if isinstance(feature, Sum):
            own = weights.pop(slot)
            for source, weight in zip(feature.sources, feature.weights, strict=True):
                weights[source] += own * weight
        elif isinstance(feature, Scale) and _scales_a_blend(slots, slot):
            factor = feature.multiply / feature.divide
            shift = feature.add - feature.subtract * factor
            if np.abs(weights[slot] * shift).max() < _LARGEST_FOLDED_SHIFT * max(1, *abs(bias)):
                own = weights.pop(slot)
                weights[feature.sources[0]] += own * factor
                bias = bias + own * shift
    return dict(sorted(weights.items())), bias


def _scales_a_blend(slots: Slots, slot: int) -> bool:
    feature = slots.features.get(slot)
    if isinstance(feature, Scale):
        return np.isnan(feature.gap) and _scales_a_blend(slots, feature.sources[0])
    return isinstance(feature, Product | Sum)
