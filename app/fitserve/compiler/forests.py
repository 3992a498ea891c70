"""Compiles scikit-learn's trees, forests and both kinds of gradient boosting to flat arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from fitserve.compiler import internals
from fitserve.compiler.builder import Block, Builder, Prediction, widths
from fitserve.compiler.dispatch import transform
from fitserve.compiler.refusals import refusal
from fitserve.scoring.decision import Decision
from fitserve.scoring.links import LinkName
from fitserve.scoring.outputs import Affine
from fitserve.scoring.steps import Floats
from fitserve.scoring.trees import Trees

_NO_SUBSETS = np.zeros((0, 256), dtype=np.bool_)
_NODE_ARRAYS = ("input", "threshold", "gap_left", "value")


def _forest(builder: Builder, step: Any, block: Block) -> Prediction:
    """A forest, or a tree on its own."""
    trees = getattr(step, "estimators_", [step])
    if step.n_outputs_ != 1:
        raise refusal(step, "with several targets")
    if getattr(trees[0], "is_categorical_", None) is not None:
        raise refusal(step, "with categorical_features")
    # Of two classes, the second's probability says it all.
    first = 1 if is_classifier(step) and step.n_classes_ == 2 else 0
    parts = [_from_tree(each, each.tree_.value[:, 0, first:]) for each in trees]
    head = joined([parts], np.zeros(parts[0].value.shape[1]), len(parts))
    link: LinkName = "share" if is_classifier(step) else "identity"
    return builder.linked(builder.head(step, head, block), link)


def _boosting(builder: Builder, step: Any, block: Block) -> Prediction:
    if step.init not in (None, "zero"):
        raise refusal(step, f"with init={type(step.init).__name__}")
    outputs = [
        [_from_tree(each, step.learning_rate * each.tree_.value[:, 0]) for each in stages]
        for stages in step.estimators_.T
    ]
    raw = margins = builder.head(step, joined(outputs, internals.boosting_start(step)), block)
    if step.loss == "exponential":
        # This loss works with half the log-odds.
        raw = builder.add(Affine(sources=(raw,), weights=np.full((1, 1), 2.0), bias=np.zeros(1)))
    prediction = builder.linked(raw, _boosting_link(step, len(outputs)))
    # Unlike scikit-learn's other classifiers, it gives a tie to the second of two classes.
    decision = Decision(0.5) if is_classifier(step) and len(outputs) == 1 else None
    return replace(prediction, margins=margins, decision=decision)


def _histogram_boosting(builder: Builder, step: Any, block: Block) -> Prediction:
    if not isinstance(step.loss, str):
        raise refusal(step, f"with loss={type(step.loss).__name__}")
    # It encodes its categorical features itself, and moves them to the front.
    if encoding := internals.category_encoding(step):
        preprocessor, encoder = encoding
        marks = np.arange(len(block.wires)).repeat(widths(block))[step.is_categorical_].tolist()
        encoded = transform(builder, encoder, Block([block.wires[at] for at in marks]))
        others = np.delete(np.arange(len(block.wires)), marks).tolist()
        wires = [*encoded.wires, *(block.wires[at] for at in others)]
        block = Block(wires, path=(*block.path, preprocessor))
    outputs = [[_from_nodes(*each) for each in own] for own in internals.histogram_trees(step)]
    head = builder.head(step, joined(outputs, internals.histogram_start(step)), block)
    return builder.linked(head, _boosting_link(step, len(outputs)))


def joined(outputs: Sequence[Sequence[Trees]], bias: Floats, divisor: float = 1) -> Trees:
    """One head from the trees of each output."""
    parts = [part for own in outputs for part in own]
    nodes = np.cumsum([0, *(len(part.input) for part in parts)])
    subsets = np.cumsum([0, *(len(part.subsets) for part in parts)])

    def moved(name: str, offsets: Any) -> Any:
        arrays = zip((getattr(part, name) for part in parts), offsets, strict=False)
        return np.concatenate([np.where(at < 0, -1, at + offset) for at, offset in arrays])

    return Trees(
        bias=np.asarray(bias, dtype=np.float64),
        divisor=divisor,
        starts=np.cumsum([0, *(sum(len(part.roots) for part in own) for own in outputs[:-1])]),
        subset=moved("subset", subsets),
        subsets=np.concatenate([part.subsets for part in parts]),
        **{name: moved(name, nodes) for name in ("roots", "left", "right")},
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in _NODE_ARRAYS},
    )


def _boosting_link(step: Any, outputs: int) -> LinkName:
    if is_classifier(step):
        return "logistic" if outputs == 1 else "softmax"
    return "exp" if step.loss in ("poisson", "gamma") else "identity"


def _from_tree(step: Any, value: Floats) -> Trees:
    fitted = step.tree_
    return _single(
        fitted.children_left < 0,
        fitted.weighted_n_node_samples,
        input=fitted.feature,
        threshold=_widened(fitted.threshold),
        subset=np.full(fitted.node_count, -1),
        subsets=_NO_SUBSETS,
        gap_left=fitted.missing_go_to_left != 0,
        left=fitted.children_left,
        right=fitted.children_right,
        value=value.copy(),
    )


def _from_nodes(nodes: Any, words: Any) -> Trees:
    bits = words[:, :, None] >> np.arange(32, dtype=np.uint32) & 1
    return _single(
        nodes["is_leaf"] != 0,
        nodes["count"].astype(np.float64),
        input=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        subset=np.where(nodes["is_categorical"], nodes["bitset_idx"].astype(np.int64), -1),
        subsets=bits.reshape(-1, 256) != 0,
        gap_left=nodes["missing_go_to_left"] != 0,
        left=nodes["left"],
        right=nodes["right"],
        value=nodes["value"][:, None].copy(),
    )


def _single(is_leaf: Any, rows: Floats, **arrays: Any) -> Trees:
    """One tree, with each split's value set to the mean of its leaves over the training rows."""
    for name in ("input", "left", "right", "subset"):
        arrays[name] = np.where(is_leaf, -1, arrays[name].astype(np.int64))
    first = np.zeros(1, dtype=np.int64)
    own = Trees(bias=np.zeros(1), divisor=1, roots=first, starts=first, **arrays)
    for level in reversed(own.levels()):
        left, right = own.left[level], own.right[level]
        share = (rows[left] / np.maximum(rows[left] + rows[right], 1e-300))[:, None]
        own.value[level] = share * own.value[left] + (1 - share) * own.value[right]
    return own


def _widened(thresholds: Floats) -> Floats:
    """The largest float64 that is at most each threshold once it is rounded to float32.

    These trees round their input to float32. Moving the thresholds instead has the same effect.
    """
    below = thresholds.astype(np.float32)
    below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
    middle = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.where(middle.astype(np.float32) > below, np.nextafter(middle, -np.inf), middle)


ESTIMATORS = {
    tree.DecisionTreeClassifier: _forest,
    tree.DecisionTreeRegressor: _forest,
    tree.ExtraTreeClassifier: _forest,
    tree.ExtraTreeRegressor: _forest,
    ensemble.RandomForestClassifier: _forest,
    ensemble.RandomForestRegressor: _forest,
    ensemble.ExtraTreesClassifier: _forest,
    ensemble.ExtraTreesRegressor: _forest,
    ensemble.GradientBoostingClassifier: _boosting,
    ensemble.GradientBoostingRegressor: _boosting,
    ensemble.HistGradientBoostingClassifier: _histogram_boosting,
    ensemble.HistGradientBoostingRegressor: _histogram_boosting,
}
