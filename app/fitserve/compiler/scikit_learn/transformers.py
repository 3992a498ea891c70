"""Compiles the steps from numbers to numbers: imputers, scalers, products, bins, projections."""

import math
from typing import Any

import numpy as np
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from fitserve.compiler import internals
from fitserve.compiler.builder import (
    Block,
    Builder,
    Given,
    Selection,
    Wire,
    has_terms,
    is_marked,
    misplaced,
    refusal,
    refuse_terms,
    widths,
)
from fitserve.compiler.scikit_learn.linear_models import linear_head
from fitserve.scoring.features import Bin, Clip, Lookup, Norm, Product, Quotient, Scale, Sum
from fitserve.scoring.steps import Floats
from fitserve.scoring.text import Text

_EPSILON = float(np.finfo(np.float64).eps)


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
    is_float32 = builder.is_float32(block)
    for wire, size, end in zip(block.wires, sizes, np.cumsum(sizes), strict=True):
        if isinstance(wire, Given | int):
            own = {name: operand[end - 1] for name, operand in given.items()}
            wires.append(_scaled_number(builder, builder.number(step, wire), own, is_float32))
        elif set(given) <= {"multiply", "divide"}:
            factors = np.ones(sum(sizes)) * given.get("multiply", 1) / given.get("divide", 1)
            wires.append(_scaled_terms(wire, factors[end - size : end]))
        else:
            raise misplaced(step, "that shifts a text vectorizer's output")
    return Block(wires, block.sparse, unknown=block.unknown)


def _scaled_number(builder: Builder, slot: int, operands: dict[str, Any], is_float32: bool) -> int:
    # A column that was empty in fitting has NaN for its scale, and stays NaN.
    if math.isnan(operands.get("divide", 1)):
        operands = {"add": math.nan}
    if not is_float32:
        return builder.then(Scale(sources=(slot,), **operands))
    for name in ("subtract", "divide", "multiply", "add"):
        if name in operands:
            slot = builder.rounded(builder.then(Scale(sources=(slot,), **{name: operands[name]})))
    return slot


def _scaled_terms(own: Selection, factors: Floats) -> Selection:
    assert isinstance(own.text, Text)
    scale = np.ones(len(own.text.terms)) if own.text.scale is None else own.text.scale.copy()
    scale[own.terms] *= factors
    return Selection(own.text.model_copy(update={"scale": scale}), own.terms)


def _clipped(builder: Builder, step: Any, block: Block, low: float, high: float) -> Block:
    if not step.clip:
        return block
    slots = builder.numbers(step, block)
    return Block(
        [builder.then(Clip(sources=(at,), low=low, high=high)) for at in slots], block.sparse
    )


def _standard(builder: Builder, step: Any, block: Block) -> Block:
    operands = {"subtract": step.mean_ if step.with_mean else None, "divide": step.scale_}
    if builder.is_float32(block):
        operands = {name: np.float32(own) for name, own in operands.items() if own is not None}
    return scaled(builder, step, block, **operands)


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


def _bins(builder: Builder, step: Any, block: Block) -> Block:
    if step.dtype == np.float32:
        raise refusal(step, "with dtype=float32")
    wires: list[Wire] = []
    for wire, edges in zip(block.wires, step.bin_edges_, strict=False):
        slot = builder.then(Bin(sources=(builder.number(step, wire),), edges=edges[1:-1].tolist()))
        if step.encode == "ordinal":
            wires.append(slot)
            continue
        for key in range(len(edges) - 1):
            is_in = Lookup(sources=(slot,), keys=(key,), values=(1.0,), gap=math.nan)
            wires.append(builder.then(is_in))
    return Block(wires, step.encode == "onehot")


def _unscaled(builder: Builder, step: Any, slot: int) -> int:
    """A regression's target, out of a scaler. Two points give its line."""
    shift, one = step.inverse_transform(np.array([[0.0], [1.0]]))
    return builder.affine([slot], [one - shift], shift)


def _components(builder: Builder, step: Any, block: Block) -> Block:
    slots = builder.numbers(step, block)
    return Block(
        [builder.add(Sum(sources=slots, weights=row)) for row in step.components_.tolist()]
    )


def _pca(builder: Builder, step: Any, block: Block) -> Block:
    spread = np.sqrt(step.explained_variance_).clip(_EPSILON) if step.whiten else None
    centre = step.mean_ @ step.components_.T
    return scaled(builder, step, _components(builder, step, block), subtract=centre, divide=spread)


def _truncated_svd(builder: Builder, step: Any, block: Block) -> Block:
    if not has_terms(block):
        return _components(builder, step, block)
    return Block(builder.elements(linear_head(builder, step, block, step.components_, 0)))


def _normalizer(builder: Builder, step: Any, block: Block) -> Block:
    match block.wires:
        case [Selection() as wire] if step.norm != "max":
            # Any earlier norm cancels out.
            text = wire.alone()
            weights = [own for own in (text.idf, text.scale) if own is not None]
            idf = np.prod(weights, axis=0) if weights else None
            update = {"norm": step.norm, "idf": idf, "scale": None}
            return Block([Selection.of(text.model_copy(update=update))], block.sparse)
    if has_terms(block):
        raise misplaced(step, "on a vectorizer's output beside other columns, or with norm='max',")
    slots = builder.numbers(step, block)
    least = 0 if block.sparse else 10 * _EPSILON
    norm = builder.add(Norm(sources=slots, norm=step.norm, least=least))
    return Block([builder.add(Quotient(sources=(at, norm))) for at in slots], block.sparse)


INVERSES = dict.fromkeys((StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler), _unscaled)
TRANSFORMERS = {
    SimpleImputer: _imputer,
    StandardScaler: _standard,
    RobustScaler: _robust,
    MinMaxScaler: _min_max,
    MaxAbsScaler: _max_abs,
    PolynomialFeatures: _polynomial,
    KBinsDiscretizer: _bins,
    PCA: _pca,
    TruncatedSVD: _truncated_svd,
    Normalizer: _normalizer,
}
