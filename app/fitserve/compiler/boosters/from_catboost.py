"""Compiles CatBoost's trees, from its own JSON. It rounds its inputs to float32, and tests `>`."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitserve.compiler.boosters.booster import Booster, Json
from fitserve.compiler.boosters.catboost_categories import Counts, with_hashes
from fitserve.compiler.builder import Block, Builder, Prediction
from fitserve.compiler.nodes import Tree, at_most, joined
from fitserve.scoring.decision import Decision
from fitserve.scoring.links import LinkName

_CLASSIFYING: dict[str, LinkName] = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal"), "logistic"),
    "MultiClass": "softmax",
}


def predict(builder: Builder, booster: Booster, block: Block) -> Prediction:
    if "obstacle" in (saved := booster.saved):
        raise booster.refusal(saved["obstacle"])
    loss = saved["loss"]
    scale, bias = saved["scale_and_bias"]
    link: LinkName | None = "exp" if saved["is_log"] else "identity"
    if booster.classes is not None:
        link = _CLASSIFYING.get(loss or ("Logloss" if len(bias) == 1 else "MultiClass"))
    if link is None or (link != "softmax" and len(bias) > 1):
        raise booster.refusal(f"with loss_function={loss!r}")

    numbers = saved["features_info"].get("float_features", [])
    counts = Counts(booster)
    # A split's index counts all the borders of numbers, and then those that `counts` lists.
    tests = [(own["flat_feature_index"], at) for own in numbers for at in own["borders"] or ()]
    tested, borders = np.array([*tests, *counts.tests, (0, 0)]).T
    thresholds, trees = at_most(borders), []
    for tree in saved.get("oblivious_trees") or saved["trees"]:
        split, left, value, weight = _symmetric(tree) if "leaf_values" in tree else _nested(tree)
        trees.append(
            Tree(
                input=tested[split],
                threshold=thresholds[split],
                gap_left=np.ones(len(left)),
                left=left,
                right=left + 1,
                value=value * scale,
                weight=weight,
            )
        )
    head = joined([trees], bias, crosses=counts.crosses)

    # A missing value is below every border, but for nan_mode="Max".
    wires = list(with_hashes(builder, booster, block, counts).wires)
    highest = [
        own["flat_feature_index"] for own in numbers if own["nan_value_treatment"] == "AsTrue"
    ]
    for at in booster.wires_of(block, highest).values():
        wires[at] = builder.filled(builder.number(booster, wires[at]), np.nan, np.inf)
    raw = booster.margins(builder, head, replace(block, wires=wires))
    prediction = booster.linked(builder, raw, link, loss)
    if link == "logistic" and booster.classes:
        return replace(prediction, decision=Decision(saved["threshold"], strict=True))
    return prediction


def _symmetric(tree: Json) -> tuple[Any, Any, Any, Any]:
    """Each node's split, left child, values and weight. The right child follows the left.

    The splits give the bits of a leaf's index, from the lowest. So the last is the root's.
    """
    by_level = [split["split_index"] for split in reversed(tree["splits"] or ())]
    leaves = 2 ** len(by_level)
    splits = np.array(by_level, dtype=np.intp).repeat(2 ** np.arange(len(by_level)))
    return (
        np.append(splits, [-1] * leaves),
        np.append(2 * np.arange(leaves - 1) + 1, [-1] * leaves),
        np.pad(np.reshape(tree["leaf_values"], (leaves, -1)), [(leaves - 1, 0), (0, 0)]),
        [0] * (leaves - 1) + weights if (weights := tree.get("leaf_weights")) else None,
    )


def _nested(root: Json) -> tuple[Any, Any, Any, Any]:
    """The same for a tree that was grown depthwise or by loss."""
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    return (
        np.array([node["split"]["split_index"] if "split" in node else -1 for node in nodes]),
        np.array(left),
        np.array(np.broadcast_arrays(*(node.get("value", 0.0) for node in nodes))),
        [node.get("weight", 0) for node in nodes] if "weight" in nodes[-1] else None,
    )
