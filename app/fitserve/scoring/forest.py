"""Lays trees out as `kernels/trees.c` reads them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fitserve.scoring.kernels import Struct, records
from fitserve.scoring.masks import masks_of
from fitserve.scoring.splits import Splits
from fitserve.scoring.steps import Integers

if TYPE_CHECKING:
    from fitserve.scoring.trees import Trees

_LANES = 16
# A block of rows has this many bins, which fit the processor's nearest cache.
_BLOCK_BINS = 6000
_ROW_BY_ROW, _WALKED, _SYMMETRIC = range(3)


class Forest(Struct):
    """The kernel's `Forest`. `rows` is the row of the input matrix that each node tests."""

    def __init__(self, trees: "Trees", rows: Integers) -> None:
        splits = Splits(trees, rows)
        levels = breadth_first(trees.roots, trees.input >= 0, trees.left, trees.right)
        order, level = _tree_by_tree(trees, levels)
        place = np.empty(len(order), dtype=np.int32)
        place[order] = np.arange(len(order))
        left = place[np.where(trees.input[order] >= 0, trees.left[order], order)]
        nodes = records(column=splits.column[order], turns=splits.first_turn[order], left=left)
        roots, width = place[trees.roots], trees.value.shape[1]
        depth = np.maximum.reduceat(level, roots).astype(np.int32)
        group = trees.starts.searchsorted(np.arange(len(roots)), side="right") - 1
        # A tree that overflows the cache is best kept for many rows, even if their bins then do.
        block_rows = max(_BLOCK_BINS, 4 * len(order) // len(roots)) // len(splits.columns)
        self.steps = int(depth.sum()) + len(roots) * width
        """About how many steps a row takes at most."""
        masks = masks_of(trees, splits, levels)
        if not trees.float32 and _are_symmetric(splits, nodes, level, depth):
            batches = _SYMMETRIC
        else:
            batches = _ROW_BY_ROW if masks and masks.steps < self.steps else _WALKED
        super().__init__(
            edges=splits.edges,
            columns=splits.columns,
            nodes=nodes,
            trees=records(root=roots, depth=depth, output=(group * width).astype(np.int32)),
            turns=splits.turns,
            values=trees.value[order],
            bias=trees.bias,
            masks=masks,
            first_right=splits.first_right,
            column_count=len(splits.columns),
            tree_count=len(roots),
            width=width,
            outputs=len(trees.bias),
            block_rows=_LANES * max(block_rows // _LANES, 8),
            batches=batches,
            float32=trees.float32,
            divisor=float(trees.divisor),
        )


def _are_symmetric(splits: Splits, nodes: Any, level: Integers, depth: Any) -> bool:
    """Whether all trees are full, each level tests one threshold, and 16 bits can count them."""
    if splits.on_categories.any() or depth.max() >= 15 or splits.first_right >= 2**15:
        return False
    differs = (np.diff(nodes["column"]) != 0) | (np.diff(nodes["turns"]) != 0)
    is_full = len(nodes) == ((2 << depth) - 1).sum()
    return bool(is_full and not differs[(np.diff(level) == 0) & (level[1:] > 0)].any())


def breadth_first(
    roots: Integers, is_split: Any, left: Integers, right: Integers
) -> list[Integers]:
    """The nodes of each level, from the roots down. Siblings are adjacent."""
    levels = [roots]
    while len(splits := levels[-1][is_split[levels[-1]]]):
        levels.append(np.column_stack([left[splits], right[splits]]).ravel())
    return levels


def _tree_by_tree(trees: "Trees", levels: list[Integers]) -> tuple[Integers, Integers]:
    """The nodes by tree and then by level, with each one's level."""
    is_split = trees.input >= 0
    owners = [np.arange(len(trees.roots))]
    for nodes in levels[:-1]:
        owners.append(owners[-1][is_split[nodes]].repeat(2))
    level = np.arange(len(levels)).repeat([*map(len, levels)])
    by_tree = np.concatenate(owners).argsort(kind="stable")
    return np.concatenate(levels)[by_tree], level[by_tree]
