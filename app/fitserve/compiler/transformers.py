"""Compiles the imputer, the scalers and the steps that make new numbers of numbers."""

import math
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from fitserve.compiler import internals
from fitserve.compiler.builder import Block, Builder, Given, Wire, is_marked, refuse_terms, widths
from fitserve.compiler.refusals import misplaced
from fitserve.scoring.features import Clip, Lookup, Product, Scale, Sum
from fitserve.scoring.text import Text


def _imputer(builder: Builder, step: Any, block: Block) -> Block:
    refuse_terms(step, block)
    mark = step.missing_values
    wires: list[Wire] = []
    # The fillings are cast to the type of the data that the imputer was fitted on.
    kept = [
        step.keep_empty_features or not is_marked(x, math.nan) for x in step.statistics_.tolist()
    ]
    fillings = step.statistics_[kept].astype(internals.fill_dtype(step)).tolist()
    for at, value in zip(np.flatnonzero(kept).tolist(), fillings, strict=True):
        if isinstance(wire := block.wires[at], Given):
            wires.append(Given(wire.column, (*wire.fills, (mark, value))))
        else:
            wires.append(builder.filled(builder.number(step, wire), mark, value))
    if step.add_indicator:
        wires += [builder.marked(step, block.wires[at], mark) for at in step.indicator_.features_]
    return Block(wires, block.sparse)


def scaled(builder: Builder, step: Any, block: Block, **operands: Any) -> Block:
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
            raise misplaced(step, "that shifts a text vectorizer's output")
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
    return scaled(builder, step, block, subtract=mean, divide=step.scale_)


def _robust(builder: Builder, step: Any, block: Block) -> Block:
    return scaled(builder, step, block, subtract=step.center_, divide=step.scale_)


def _min_max(builder: Builder, step: Any, block: Block) -> Block:
    moved = scaled(builder, step, block, multiply=step.scale_, add=step.min_)
    return _clipped(builder, step, moved, *step.feature_range)


def _max_abs(builder: Builder, step: Any, block: Block) -> Block:
    return _clipped(builder, step, scaled(builder, step, block, divide=step.scale_), -1, 1)


def _polynomial(builder: Builder, step: Any, block: Block) -> Block:
    slots = np.array(builder.numbers(step, block))
    wires: list[Wire] = []
    for powers in step.powers_:
        factors = slots.repeat(powers).tolist()
        if not factors:
            wires.append(builder.add(Lookup(sources=(slots[0],), other=1.0, gap=1.0)))
        elif len(factors) == 1:
            wires.append(factors[0])
        else:
            # scikit-learn multiplies a dense matrix's columns from the last to the first.
            wires.append(builder.add(Product(sources=factors if block.sparse else factors[::-1])))
    return Block(wires, block.sparse)


def _pca(builder: Builder, step: Any, block: Block) -> Block:
    slots = builder.numbers(step, block)
    sums = [builder.add(Sum(sources=slots, weights=row.tolist())) for row in step.components_]
    spread = np.sqrt(step.explained_variance_).clip(np.finfo(np.float64).eps)
    centre = step.mean_ @ step.components_.T
    return scaled(
        builder, step, Block(sums), subtract=centre, divide=spread if step.whiten else None
    )


TRANSFORMERS = {
    SimpleImputer: _imputer,
    StandardScaler: _standard,
    RobustScaler: _robust,
    MinMaxScaler: _min_max,
    MaxAbsScaler: _max_abs,
    PolynomialFeatures: _polynomial,
    PCA: _pca,
}
