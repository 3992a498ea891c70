"""Compiles scikit-learn's trees, forests and both kinds of gradient boosting to flat arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from fitserve.compiler import internals
from fitserve.compiler.builder import Block, Builder, Prediction, refusal, widths
from fitserve.compiler.dispatch import transform
from fitserve.compiler.nodes import Tree, at_most, joined, set_bits
from fitserve.scoring.decision import Decision
from fitserve.scoring.links import LinkName
from fitserve.scoring.steps import Floats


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
    head = joined([parts], np.zeros(parts[0].value.shape[1]), divisor=len(parts))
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
        raw = builder.affine([raw], [[2]])
    prediction = builder.linked(raw, _boosting_link(step, len(outputs)))
    # Unlike scikit-learn's other classifiers, it gives a tie to the second of two classes.
    decision = Decision(0.5) if is_classifier(step) and len(outputs) == 1 else None
    return replace(prediction, margins=margins, decision=decision)


def _histogram_boosting(builder: Builder, step: Any, block: Block) -> Prediction:
    if not isinstance(step.loss, str | internals.TweedieLoss):
        raise refusal(step, f"with loss={type(step.loss).__name__}")
    # It encodes its categorical features itself, and moves them to the front.
    if encoding := internals.category_encoding(step):
        preprocessor, encoder = encoding
        marks = np.arange(len(block.wires)).repeat(widths(block))[step.is_categorical_].tolist()
        encoded = transform(builder, encoder, Block([block.wires[at] for at in marks]))
        others = np.delete(np.arange(len(block.wires)), marks).tolist()
        wires = [*encoded.wires, *(block.wires[at] for at in others)]
        block = Block(wires, path=(*block.path, preprocessor))
    outputs = [[from_nodes(*each) for each in own] for own in internals.histogram_trees(step)]
    head = builder.head(step, joined(outputs, internals.histogram_start(step)), block)
    return builder.linked(head, _boosting_link(step, len(outputs)))


def _boosting_link(step: Any, outputs: int) -> LinkName:
    if is_classifier(step):
        return "logistic" if outputs == 1 else "softmax"
    is_tweedie = isinstance(step.loss, internals.TweedieLoss)
    return "exp" if is_tweedie or step.loss in ("poisson", "gamma") else "identity"


def _from_tree(step: Any, value: Floats) -> Tree:
    fitted = step.tree_
    return Tree(
        input=fitted.feature,
        threshold=at_most(fitted.threshold),
        gap_left=fitted.missing_go_to_left,
        left=fitted.children_left,
        right=fitted.children_right,
        value=value,
        weight=fitted.weighted_n_node_samples,
    )


def from_nodes(nodes: Any, bit_sets: Any) -> Tree:
    is_split = nodes["is_leaf"] == 0
    on_categories = np.flatnonzero(is_split & (nodes["is_categorical"] != 0)).tolist()
    return Tree(
        input=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        gap_left=nodes["missing_go_to_left"],
        left=np.where(is_split, nodes["left"].astype(np.int64), -1),
        right=nodes["right"],
        value=nodes["value"],
        weight=nodes["count"],
        subsets={at: set_bits(bit_sets[nodes["bitset_idx"][at]]) for at in on_categories},
    )


ESTIMATORS = {
    tree.DecisionTreeClassifier: _forest,
    tree.DecisionTreeRegressor: _forest,
    tree.ExtraTreeClassifier: _forest,
    tree.ExtraTreeRegressor: _forest,
    ensemble.RandomForestClassifier: _forest,
    ensemble.RandomForestRegressor: _forest,
    ensemble.ExtraTreesClassifier: _forest,
    ensemble.ExtraTreesRegressor: _forest,
    ("imblearn", "BalancedRandomForestClassifier"): _forest,
    ensemble.GradientBoostingClassifier: _boosting,
    ensemble.GradientBoostingRegressor: _boosting,
    ensemble.HistGradientBoostingClassifier: _histogram_boosting,
    ensemble.HistGradientBoostingRegressor: _histogram_boosting,
}
