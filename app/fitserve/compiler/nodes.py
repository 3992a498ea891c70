"""Joins single trees, from any library, into the flat arrays of a head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitserve.scoring.nodes import breadth_first, is_cover, left_shares
from fitserve.scoring.steps import Floats
from fitserve.scoring.trees import Trees


@dataclass(frozen=True, kw_only=True)
class Tree:
    """An entry for each node, with the meanings of `Trees`. The first node is the root.

    A leaf's `left` is -1, and only its `value` and its `weight` in the training rows count.
    A library may have kept no weights. `subsets` holds, for each split on categories, the positions
    that go left.
    """

    input: Any
    threshold: Any
    gap_left: Any
    left: Any
    right: Any
    value: Any
    weight: Any
    subsets: Mapping[int, Any] = field(default_factory=dict)


def joined(outputs: Sequence[Sequence[Tree]], bias: Any, **options: Any) -> Trees:
    """One head from each output's trees. Nodes that no row can reach are left out."""
    trees = [tree for own in outputs for tree in own]
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])

    def gathered(name: str, dtype: type) -> Any:
        return np.concatenate([np.asarray(getattr(tree, name), dtype=dtype) for tree in trees])

    is_split = gathered("left", np.int64) >= 0
    left, right = (gathered(side, np.int64) + roots.repeat(sizes) for side in ("left", "right"))
    levels = breadth_first(roots, is_split, left, right)
    value = gathered("value", np.float64).reshape(len(left), -1)
    is_weighed = all(tree.weight is not None for tree in trees)
    weights = [np.ones(len(tree.left)) if tree.weight is None else tree.weight for tree in trees]
    weight = np.concatenate(weights, dtype=np.float64)
    for level in reversed(levels):
        splits = level[is_split[level]]
        first, second = left[splits], right[splits]
        weight[splits] = weight[first] + weight[second]
        share = left_shares(weight[first], weight[second])[:, None]
        value[splits] = share * value[first] + (1 - share) * value[second]

    kept = np.concatenate(levels)
    place = np.full(len(left), -1)
    place[kept] = np.arange(len(kept))
    sets = {
        root + node: np.asarray(positions, np.int64)
        for tree, root in zip(trees, roots.tolist(), strict=True)
        for node, positions in tree.subsets.items()
        if place[root + node] >= 0 and is_split[root + node]
    }
    threshold = gathered("threshold", np.float64)
    threshold[[*sets]] = -np.inf
    owners = place[[*sets]].repeat([*map(len, sets.values())])
    is_split = is_split[kept]
    return Trees(
        bias=np.asarray(bias, dtype=np.float64),
        roots=place[roots],
        starts=np.cumsum([0, *map(len, outputs[:-1])]),
        input=np.where(is_split, gathered("input", np.int64)[kept], -1),
        threshold=np.where(is_split, threshold[kept], 0),
        members=np.column_stack([owners, np.concatenate([owners[:0], *sets.values()])]),
        gap_left=is_split & gathered("gap_left", np.bool_)[kept],
        left=np.where(is_split, place[left[kept] * is_split], -1),
        right=np.where(is_split, place[right[kept] * is_split], -1),
        value=value[kept],
        cover=weight[kept] if is_weighed and is_cover(weight[kept]) else None,
        **options,
    )


def at_most(thresholds: Any) -> Floats:
    """The largest float64 that is at most each threshold once it is rounded to float32.

    Most libraries round a tree's input to float32. Moving the thresholds has the same effect.
    """
    thresholds = np.asarray(thresholds, dtype=np.float64)
    with np.errstate(over="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        middle = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        rounds_up = middle.astype(np.float32) > below
    largest: Floats = np.where(rounds_up, np.nextafter(middle, -np.inf), middle)
    return largest


def less_than(thresholds: Any) -> Floats:
    """The same for a test with `<`, against thresholds in float32."""
    with np.errstate(over="ignore"):
        return at_most(np.nextafter(np.asarray(thresholds, np.float32), np.float32(-np.inf)))


def set_bits(words: Any) -> Any:
    """The positions that a bit set of 32-bit words holds."""
    as_bytes = np.asarray(words, dtype="<u4").view(np.uint8)
    return np.flatnonzero(np.unpackbits(as_bytes, bitorder="little"))
