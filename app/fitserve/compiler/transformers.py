"""Compiles scikit-learn's transformers. A new one is a function and a line in `TRANSFORMERS`."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from fitserve.compiler import encoders, vectorizers
from fitserve.compiler.builder import Block, Builder, Given, Wire, is_marked, refusal
from fitserve.compiler.dates import DateParts
from fitserve.scoring.features import Clip, DatePart, Lookup, Product, Scale, Sum
from fitserve.scoring.plan import Text


def transform(builder: Builder, step: Any, block: Block) -> Block:
    """What a fitted step makes of a block."""
    if step is None or step == "passthrough":
        return block
    # A subclass may behave in another way, so only the exact type will do.
    if type(step) not in TRANSFORMERS:
        raise refusal(step)
    return TRANSFORMERS[type(step)](builder, step, block)


def widths(block: Block) -> list[int]:
    """How many columns of scikit-learn's matrix each wire stands for."""
    return [len(wire.terms) if isinstance(wire, Text) else 1 for wire in block.wires]


def _pipeline(builder: Builder, step: Any, block: Block) -> Block:
    for _, part in step.steps:
        block = transform(builder, part, block)
    return block


def _columns(builder: Builder, step: Any, block: Block) -> Block:
    if any(isinstance(wire, Text) for wire in block.wires):
        raise refusal(step, "after a text vectorizer")
    parts = [
        (name, part, Block([block.wires[at] for at in chosen], block.sparse))
        for name, part, _ in step.transformers_
        if len(chosen := step._transformer_to_input_indices[name])
    ]
    return Block(_side_by_side(builder, step, parts).wires, step.sparse_output_)


def _union(builder: Builder, step: Any, block: Block) -> Block:
    return _side_by_side(
        builder, step, [(name, part, block) for name, part in step.transformer_list]
    )


def _side_by_side(builder: Builder, step: Any, parts: Iterable[tuple[str, Any, Block]]) -> Block:
    blocks = []
    for name, part, block in parts:
        if part != "drop":
            blocks.append(transform(builder, part, block))
            if (weight := (step.transformer_weights or {}).get(name)) is not None:
                blocks[-1] = _scaled(builder, step, blocks[-1], multiply=weight)
    wires = [wire for block in blocks for wire in block.wires]
    return Block(wires, any(block.sparse for block in blocks))


def _function(builder: Builder, step: Any, block: Block) -> Block:
    if step.func is not None:
        raise refusal(step, f"with func={getattr(step.func, '__name__', type(step.func).__name__)}")
    return block


def _imputer(builder: Builder, step: Any, block: Block) -> Block:
    if any(isinstance(wire, Text) for wire in block.wires):
        raise refusal(step, "after a text vectorizer")
    mark = step.missing_values
    wires: list[Wire] = []
    # The fillings are cast to the type of the data that the imputer was fitted on.
    kept = [
        step.keep_empty_features or not is_marked(x, math.nan) for x in step.statistics_.tolist()
    ]
    fillings = step.statistics_[kept].astype(step._fill_dtype).tolist()
    for at, value in zip(np.flatnonzero(kept).tolist(), fillings, strict=True):
        if isinstance(wire := block.wires[at], Given):
            wires.append(Given(wire.column, (*wire.fills, (mark, value))))
        else:
            wires.append(builder.filled(builder.number(step, wire), mark, value))
    if step.add_indicator:
        wires += [builder.marked(step, block.wires[at], mark) for at in step.indicator_.features_]
    return Block(wires, block.sparse)


def _scaled(builder: Builder, step: Any, block: Block, **operands: Any) -> Block:
    """Apply `Scale`'s operands, each None, a number or one number for each column."""
    sizes = widths(block)
    given = {
        name: np.broadcast_to(np.asarray(operand, dtype=np.float64), sum(sizes))
        for name, operand in operands.items()
        if operand is not None
    }
    if block.sparse and "divide" in given:
        given["multiply"] = 1 / given.pop("divide")
    wires: list[Wire] = []
    for wire, size, end in zip(block.wires, sizes, np.cumsum(sizes), strict=True):
        if not isinstance(wire, Text):
            own = {name: operand[end - 1] for name, operand in given.items()}
            # A column that was empty in fitting has NaN for its scale, and stays NaN.
            if math.isnan(own.get("divide", 1)):
                own = {"add": math.nan}
            wires.append(builder.then(Scale(sources=(builder.number(step, wire),), **own)))
        elif set(given) <= {"multiply", "divide"}:
            scale = np.ones(sum(sizes)) * given.get("multiply", 1) / given.get("divide", 1)
            scale = scale[end - size : end] * (1 if wire.scale is None else wire.scale)
            wires.append(wire.model_copy(update={"scale": scale}))
        else:
            raise refusal(step, "that shifts a text vectorizer's output")
    return Block(wires, block.sparse)


def _clipped(builder: Builder, step: Any, block: Block, low: float, high: float) -> Block:
    if not step.clip:
        return block
    slots = builder.numbers(step, block)
    return Block(
        [builder.then(Clip(sources=(at,), low=low, high=high)) for at in slots], block.sparse
    )


def _standard(builder: Builder, step: Any, block: Block) -> Block:
    mean = step.mean_ if step.with_mean else None
    return _scaled(builder, step, block, subtract=mean, divide=step.scale_)


def _robust(builder: Builder, step: Any, block: Block) -> Block:
    return _scaled(builder, step, block, subtract=step.center_, divide=step.scale_)


def _min_max(builder: Builder, step: Any, block: Block) -> Block:
    scaled = _scaled(builder, step, block, multiply=step.scale_, add=step.min_)
    return _clipped(builder, step, scaled, *step.feature_range)


def _max_abs(builder: Builder, step: Any, block: Block) -> Block:
    return _clipped(builder, step, _scaled(builder, step, block, divide=step.scale_), -1, 1)


def _polynomial(builder: Builder, step: Any, block: Block) -> Block:
    slots = np.array(builder.numbers(step, block))
    wires: list[Wire] = []
    for powers in step.powers_:
        factors = slots.repeat(powers).tolist()
        if not factors:
            wires.append(builder.slots.add(Lookup(sources=(slots[0],), other=1.0, gap=1.0)))
        elif len(factors) == 1:
            wires.append(factors[0])
        else:
            # scikit-learn multiplies a dense matrix's columns from the last to the first.
            order = factors if block.sparse else factors[::-1]
            wires.append(builder.slots.add(Product(sources=order)))
    return Block(wires, block.sparse)


def _pca(builder: Builder, step: Any, block: Block) -> Block:
    slots = builder.numbers(step, block)
    sums = [builder.slots.add(Sum(sources=slots, weights=row.tolist())) for row in step.components_]
    spread = np.sqrt(step.explained_variance_).clip(np.finfo(np.float64).eps)
    centre = step.mean_ @ step.components_.T
    return _scaled(
        builder, step, Block(sums), subtract=centre, divide=spread if step.whiten else None
    )


def _date_parts(builder: Builder, step: Any, block: Block) -> Block:
    return Block(
        [
            slot if part == "days" else builder.slots.add(DatePart(sources=(slot,), part=part))
            for slot in builder.dates(step, block)
            for part in step.parts
        ]
    )


TRANSFORMERS: dict[type, Callable[[Builder, Any, Block], Block]] = {
    Pipeline: _pipeline,
    ColumnTransformer: _columns,
    FeatureUnion: _union,
    FunctionTransformer: _function,
    SimpleImputer: _imputer,
    StandardScaler: _standard,
    RobustScaler: _robust,
    MinMaxScaler: _min_max,
    MaxAbsScaler: _max_abs,
    OneHotEncoder: encoders.one_hot,
    OrdinalEncoder: encoders.ordinal,
    PolynomialFeatures: _polynomial,
    PCA: _pca,
    DateParts: _date_parts,
    CountVectorizer: vectorizers.counts,
    TfidfTransformer: vectorizers.weighted,
    TfidfVectorizer: vectorizers.tfidf,
}
