"""Compiles scikit-learn's trees, forests and both kinds of gradient boosting to flat arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fitserve.compiler.builder import refusal
from fitserve.scoring.features import Floats
from fitserve.scoring.plan import Link, Trees

_NO_SUBSETS = np.zeros((0, 256), dtype=np.bool_)
_NODE_ARRAYS = ("input", "threshold", "gap_left", "value")


def tree(step: Any) -> tuple[Trees, Link]:
    return _averaged(step, [step])


def forest(step: Any) -> tuple[Trees, Link]:
    return _averaged(step, step.estimators_)


def boosting(step: Any) -> tuple[Trees, Link]:
    if step.init not in (None, "zero"):
        raise refusal(step, f"with init={type(step.init).__name__}")
    # The exponential loss works with half the log-odds.
    factor = 2 if step.loss == "exponential" else 1
    bias = factor * step._raw_predict_init(np.zeros((1, step.n_features_in_)))[0]
    rate = factor * step.learning_rate
    outputs = [
        [_from_tree(each, rate * each.tree_.value[:, 0]) for each in stages]
        for stages in step.estimators_.T
    ]
    return joined(outputs, bias), _boosting_link(step, len(bias))


def histogram_boosting(step: Any) -> tuple[Trees, Link]:
    if not isinstance(step.loss, str):
        raise refusal(step, f"with loss={type(step.loss).__name__}")
    outputs = [[*map(_from_predictor, stages)] for stages in zip(*step._predictors, strict=True)]
    return joined(outputs, step._baseline_prediction[0]), _boosting_link(step, len(outputs))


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


def _averaged(step: Any, trees: Sequence[Any]) -> tuple[Trees, Link]:
    if step.n_outputs_ != 1:
        raise refusal(step, "with several targets")
    if getattr(trees[0], "is_categorical_", None) is not None:
        raise refusal(step, "with categorical_features")
    # Of two classes, the second's probability says it all.
    first = 1 if is_classifier(step) and step.n_classes_ == 2 else 0
    parts = [_from_tree(each, each.tree_.value[:, 0, first:]) for each in trees]
    head = joined([parts], np.zeros(parts[0].value.shape[1]), len(parts))
    return head, "share" if is_classifier(step) else "identity"


def _boosting_link(step: Any, outputs: int) -> Link:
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


def _from_predictor(predictor: Any) -> Trees:
    nodes, words = predictor.nodes, predictor.raw_left_cat_bitsets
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
    tree = Trees(bias=np.zeros(1), divisor=1, roots=first, starts=first, **arrays)
    for level in reversed(tree.levels()):
        left, right = tree.left[level], tree.right[level]
        share = (rows[left] / np.maximum(rows[left] + rows[right], 1e-300))[:, None]
        tree.value[level] = share * tree.value[left] + (1 - share) * tree.value[right]
    return tree


def _widened(thresholds: Floats) -> Floats:
    """The largest float64 that is at most each threshold once it is rounded to float32.

    These trees round their input to float32. Moving the thresholds instead has the same effect.
    """
    below = thresholds.astype(np.float32)
    below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
    middle = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.where(middle.astype(np.float32) > below, np.nextafter(middle, -np.inf), middle)
