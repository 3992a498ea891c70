"""Compiles LightGBM's trees, from its own text. That text stops at the best iteration."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from fitserve.compiler.boosters.booster import Booster
from fitserve.compiler.builder import Block, Builder, Prediction
from fitserve.compiler.nodes import Tree, joined, set_bits
from fitserve.schema.spellings import category_key
from fitserve.scoring.links import LinkName

Fields = dict[str, str]

# LightGBM takes any number up to this size for zero.
_ZERO = float(np.float32(1e-35))
_LINKS: dict[str, LinkName] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair"), "identity"),
    **dict.fromkeys(("quantile", "mape", "lambdarank", "rank_xendcg", "custom"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "cross_entropy"), "logistic"),
    "multiclass": "softmax",
}
# A node's `decision_type` holds two flags, and then what counts as missing there.
_ON_CATEGORIES, _MISSING_LEFT = 1, 2
_NONE_MISSING, _ZERO_IS_MISSING, _NAN_IS_MISSING = range(3)


def predict(builder: Builder, booster: Booster, block: Block) -> Prediction:
    header, sections = _sections(booster.saved["text"])
    objective, *options = header.get("objective", "custom").split()
    if (link := _LINKS.get(objective)) is None:
        raise booster.refusal(f"with objective={objective!r}")
    if "sqrt" in options:
        raise booster.refusal("with reg_sqrt=True")
    if any(fields.get("is_linear") == "1" for fields in sections):
        raise booster.refusal("with linear_tree=True")
    if not sections:
        raise booster.refusal("with no trees")
    decisions = np.concatenate([_numbers(fields, "decision_type", int) for fields in sections])
    missing = set(decisions[decisions & _ON_CATEGORIES == 0] >> 2)
    if {_ZERO_IS_MISSING, _NAN_IS_MISSING} <= missing:
        raise booster.refusal("with zero_as_missing in only some of its trees")
    count = int(header["num_tree_per_iteration"])
    head = joined(
        [[_tree(fields, block.sparse) for fields in sections[at::count]] for at in range(count)],
        np.zeros(count),
        divisor=len(sections) // count if "average_output" in header else 1,
        missing=(-_ZERO, _ZERO) if _ZERO_IS_MISSING in missing else None,
    )
    raw = margins = booster.margins(builder, head, _with_codes(builder, booster, block, header))
    slope = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    if slope != 1:
        raw = builder.affine([raw], [[slope]])
    prediction = booster.linked(builder, raw, link, objective)
    return replace(prediction, margins=margins if booster.saved["has_margins"] else None)


def _sections(text: str) -> tuple[Fields, list[Fields]]:
    """The `key=value` lines of the header, and of each tree."""
    parts = text.partition("\nend of trees\n")[0].split("\nTree=")
    header, *trees = (dict(line.partition("=")[::2] for line in p.split("\n")) for p in parts)
    return header, trees


def _numbers(fields: Fields, key: str, kind: type = float) -> Any:
    return np.array(fields.get(key, "").split(), dtype=kind)


def _tree(fields: Fields, sparse: bool) -> Tree:
    """LightGBM numbers its splits from 0 up, and its leaves from -1 down. Here leaves follow."""
    decision, threshold = _numbers(fields, "decision_type", int), _numbers(fields, "threshold")
    splits, leaves = len(decision), len(decision) + 1
    left, right = (_numbers(fields, key, int) for key in ("left_child", "right_child"))
    on_categories = decision & _ON_CATEGORIES != 0
    bounds, words = _numbers(fields, "cat_boundaries", int), _numbers(fields, "cat_threshold", int)
    subsets = {
        node: set_bits(words[bounds[at] : bounds[at + 1]])
        for node, at in zip(
            on_categories.nonzero()[0], map(int, threshold[on_categories]), strict=True
        )
    }
    # A missing value is a zero where it has no rule for one. Among categories, it goes right.
    gap_left = np.where(
        decision >> 2 == _NONE_MISSING, threshold >= 0, decision & _MISSING_LEFT != 0
    )
    if not sparse:
        # From a dense matrix, it reads the smallest numbers as 0.
        threshold[threshold == -_ZERO] = np.nextafter(-_ZERO, -1)
    return Tree(
        input=np.append(_numbers(fields, "split_feature", int), [0] * leaves),
        threshold=np.append(threshold, [0] * leaves),
        gap_left=np.append(gap_left & ~on_categories, [False] * leaves),
        left=np.append(np.where(left < 0, splits + ~left, left), [-1] * leaves),
        right=np.append(np.where(right < 0, splits + ~right, right), [-1] * leaves),
        value=np.append([0] * splits, _numbers(fields, "leaf_value")),
        weight=np.append([0] * splits, _numbers(fields, "leaf_count") if splits else 1),
        subsets=subsets,
    )


def _with_codes(builder: Builder, booster: Booster, block: Block, header: Fields) -> Block:
    """The block with the code of each pandas category in place of the category.

    LightGBM keeps the lists of categories in order, but not the columns that they belong to.
    """
    lists = json.loads(booster.saved["text"].rpartition("\npandas_categorical:")[2])
    wires = list(block.wires)
    if not lists:
        return block
    # A number's entry is its range, in brackets. So is that of an ordered category.
    infos = header["feature_infos"].split()
    unordered = [at for at, info in enumerate(infos) if not info.startswith("[")]
    observed = cache(lambda at: {*map(category_key, builder.observed(wires[at]))})
    known = [{category_key(str(category)) for category in own} for own in lists]
    typed = [at for at, wire in enumerate(wires) if builder.is_categorical(wire)]
    for columns, share in ((typed, 0.0), (unordered, 0.0), (range(len(wires)), 0.5)):
        places = _matched(known, observed, columns, share)
        if places and places[::-1] == _matched(known[::-1], observed, columns[::-1], share):
            for at, categories in zip(places, lists, strict=True):
                wires[at] = booster.codes(builder, wires[at], pd.Index(categories))
            return replace(block, wires=wires)
    raise booster.misplaced(
        "with pandas categories whose columns cannot be told from --data (Parquet marks them)"
    )


def _matched(
    known: list[set[str]], observed: Callable[[int], set[str]], columns: Iterable[int], share: float
) -> list[int] | None:
    """For each list in turn, the next column that has more than a share of its values in it."""
    remaining, places = iter(columns), []
    for own in known:
        fitting = (at for at in remaining if len(observed(at) & own) > share * len(observed(at)))
        if (at := next(fitting, None)) is None:
            return None
        places.append(at)
    return places
