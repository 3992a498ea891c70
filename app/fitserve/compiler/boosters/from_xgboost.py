"""Compiles XGBoost's trees, from its own JSON.

XGBoost rounds its inputs to float32, tests them with `<` and adds up the leaves in float32. All of
that is matched bit for bit.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitserve.compiler.boosters.booster import Booster, Json
from fitserve.compiler.builder import Block, Builder, Given, Prediction, Wire
from fitserve.compiler.nodes import Tree, at_most, joined, less_than
from fitserve.schema.spellings import PANDAS_MISSING
from fitserve.scoring.links import LinkName

_LINKS: dict[str, LinkName] = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:expectileerror"), "identity"),
    **dict.fromkeys(("reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map", "binary:logitraw"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("survival:cox", "survival:aft"), "exp"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logistic"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}
# The types of whole-number categories, by their codes in the JSON.
_INTEGERS = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 9))


def predict(builder: Builder, booster: Booster, block: Block) -> Prediction:
    learner = booster.saved
    objective, kind = learner["objective"]["name"], learner["gradient_booster"]
    if kind["name"] == "gblinear":
        raise booster.refusal("with booster='gblinear'")
    if int(learner["learner_model_param"].get("num_target", 1)) > 1:
        raise booster.refusal("with several targets")
    if (link := _LINKS.get(objective)) is None:
        raise booster.refusal(f"with objective={objective!r}")
    model = kind.get("gbtree", kind)["model"]
    per_round = (max(model["tree_info"], default=0) + 1) * int(
        model["gbtree_model_param"]["num_parallel_tree"]
    )
    best = learner["attributes"].get("best_iteration")
    count = len(model["trees"]) if best is None else (int(best) + 1) * per_round
    if not count:
        raise booster.refusal("with no trees")
    bias = np.array(learner["base_margin"], dtype=np.float32)
    outputs: list[list[Tree]] = [[] for _ in range(max(model["tree_info"]) + 1)]
    for at, output in enumerate(model["tree_info"][:count]):
        tree = _tree(model["trees"][at])
        if "weight_drop" in model:
            tree = replace(tree, value=tree.value * np.float32(model["weight_drop"][at]))
        elif "weight_drop" in kind:
            # An older dart predicts with each tree alone, takes the bias off, and weighs the rest.
            start, weight = bias[output], np.float32(kind["weight_drop"][at])
            tree = replace(tree, value=(start + tree.value - start) * weight)
        outputs[output].append(tree)
    head = joined(outputs, bias, float32=True, missing=_missing(booster, block))
    raw = booster.margins(builder, head, _with_codes(builder, booster, block, learner, model))
    return booster.linked(builder, raw, link, objective)


def _tree(tree: Json) -> Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    value = np.array(tree["split_conditions"], dtype=np.float32)
    if (width := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        # Of a leaf with several values, the right child is its place among the leaves.
        leaves = np.array(tree.get("leaf_weights", tree["base_weights"]), dtype=np.float32)
        places = right * (left < 0) if "leaf_weights" in tree else np.arange(len(left))
        value = leaves.reshape(-1, width)[places]
    sets = tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"]
    # The categories in a node's set go right, so its children change places.
    swapped = (np.array(tree["split_type"]) == 1) & (left >= 0)
    return Tree(
        input=tree["split_indices"],
        threshold=less_than(tree["split_conditions"]),
        gap_left=np.array(tree["default_left"], dtype=np.bool_) ^ swapped,
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        value=value,
        weight=tree.get("sum_hessian"),
        subsets={
            at: tree["categories"][start : start + n] for at, start, n in zip(*sets, strict=True)
        },
    )


def _missing(booster: Booster, block: Block) -> tuple[float, float] | None:
    """The numbers that count as missing. What a sparse matrix leaves out does too."""
    if np.isnan(mark := booster.saved["missing"]):
        return (0.0, 0.0) if block.sparse else None
    if block.sparse and mark != 0:
        raise booster.refusal(f"with missing={mark:g}, on a sparse matrix,")
    mark = np.float32(mark)
    return float(np.nextafter(less_than(mark), np.inf)), float(at_most(mark))


def _with_codes(
    builder: Builder, booster: Booster, block: Block, learner: Json, model: Json
) -> Block:
    """The block with the code of each category in place of the category."""
    wires, stored = list(block.wires), model.get("cats", {}).get("enc")
    categorical = [at for at, own in enumerate(learner["feature_types"]) if own == "c"]
    for position, at in booster.wires_of(block, categorical).items():
        wire = wires[at]
        if stored and stored[position]["values"]:
            categories = _categories(booster, stored[position], builder.observed(wire))
            wires[at] = booster.codes(builder, wire, categories)
        elif learner["feature_names"] and not _holds_codes(builder, wire):
            raise booster.misplaced(
                "on categories that it has no names for (XGBoost 3.1 keeps them)"
            )
        if _missing(booster, block):
            mark = 0.0 if block.sparse else learner["missing"]
            wires[at] = builder.filled(builder.number(booster, wires[at]), mark, np.nan)
    return replace(block, wires=wires)


def _holds_codes(builder: Builder, wire: Wire) -> bool:
    """Whether a column is computed, or else holds 0, 1, 2 and so on, which are their own codes."""
    values = pd.to_numeric(pd.Series(builder.observed(wire), dtype=object), errors="coerce")
    return not isinstance(wire, Given) or set(values) == set(range(values.nunique()))


def _categories(booster: Booster, stored: Json, observed: list[str]) -> "pd.Index[Any]":
    if "type" in stored:
        return pd.Index(stored["values"], dtype=_INTEGERS[stored["type"]])
    spelt, ends = np.array(stored["values"]).astype(np.uint8).tobytes(), stored["offsets"]
    if spelt.isascii():
        return pd.Index([spelt[at].decode() for at in map(slice, ends, ends[1:])])
    # XGBoost 3.2 measures names in characters but keeps bytes, so it cuts the last ones off.
    words = [name for name in observed if name.casefold() not in PANDAS_MISSING]
    for names in (sorted(observed), sorted(words)):
        lengths = [len(name) for name in names], [len(name.encode()) for name in names]
        if np.diff(ends).tolist() in lengths and "".join(names).encode().startswith(spelt):
            return pd.Index(names)
    raise booster.refusal("with categories beyond ASCII, unless --data shows just those,")
