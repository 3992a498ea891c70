"""Compiles the transformers that make each new number of all the old ones."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.preprocessing import Normalizer

from fitserve.compiler.builder import Block, Builder, Selection, has_terms
from fitserve.compiler.linear_models import linear_head
from fitserve.compiler.refusals import misplaced
from fitserve.compiler.transformers import scaled
from fitserve.scoring.features import Norm, Quotient, Sum
from fitserve.scoring.text import Text

_EPSILON = float(np.finfo(np.float64).eps)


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
        case [Text() | Selection() as wire] if step.norm != "max":
            # Any earlier norm cancels out.
            text = Selection.of(wire).alone()
            weights = [own for own in (text.idf, text.scale) if own is not None]
            idf = np.prod(weights, axis=0) if weights else None
            update = {"norm": step.norm, "idf": idf, "scale": None}
            return Block([text.model_copy(update=update)], block.sparse)
    if has_terms(block):
        raise misplaced(step, "on a vectorizer's output beside other columns, or with norm='max',")
    slots = builder.numbers(step, block)
    least = 0 if block.sparse else 10 * _EPSILON
    norm = builder.add(Norm(sources=slots, norm=step.norm, least=least))
    return Block([builder.add(Quotient(sources=(at, norm))) for at in slots], block.sparse)


TRANSFORMERS = {PCA: _pca, TruncatedSVD: _truncated_svd, Normalizer: _normalizer}
