"""Lays trees out as `kernels/trees.c` reads them."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fitserve.scoring.kernels import Struct, records
from fitserve.scoring.steps import Integers

if TYPE_CHECKING:
    from fitserve.scoring.trees import Trees

_LANES = 16
# A block of rows has this many cells, which fit the processor's nearest cache.
_BLOCK_CELLS = 2048
_MOST_SUBSET_BITS = 2**32


class Forest(Struct):
    """The kernel's `Forest`. `rows` is the row of the input matrix that each node tests."""

    def __init__(self, trees: "Trees", rows: Integers) -> None:
        order, tree, level = _tree_by_tree(trees)
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        is_split = trees.input[order] >= 0
        members, positions = place[trees.members[:, 0]], trees.members[:, 1]
        is_subset = np.bincount(members, minlength=len(order)) > 0
        gap_left = trees.gap_left[order] & is_split

        # An input has a column for each way in which it is tested. Those of categories come last.
        way = np.where(is_subset, 2, gap_left)
        keys, column = np.unique(way << 32 | rows[order], return_inverse=True)
        categories = np.zeros(len(keys), dtype=np.int64)
        np.maximum.at(categories, column[members], positions + 1)
        gap = np.where(keys >> 32 == 1, -math.inf, math.nan)

        test = np.where(is_split, trees.threshold[order], math.nan).view(np.int64)
        # A subset has a bit for each category, one for any other value and one for a gap.
        ends = 1 + np.cumsum((categories[column] + 2) * is_subset)
        test[is_subset] = (ends - categories[column] - 2)[is_subset]
        subsets = _bits(
            np.append(test[members] + positions, ends[is_subset & gap_left] - 1), ends[-1]
        )
        left = np.where(is_split, place[trees.left[order] * is_split], np.arange(len(order)) - 1)

        roots, width = place[trees.roots], trees.value.shape[1]
        depth = np.maximum.reduceat(level, roots)
        has_subsets = np.logical_or.reduceat(is_subset, roots)
        is_full = np.bincount(tree) + 1 == 2 << np.minimum(depth, 32)
        differs = (np.diff(level) == 0) & ((np.diff(column) != 0) | (test[1:] != test[:-1]))
        group = trees.starts.searchsorted(np.arange(len(roots)), side="right") - 1
        # A tree that overflows the cache is best kept for many rows, even if their cells then do.
        block_rows = max(_BLOCK_CELLS, 2 * len(order) // len(roots)) // len(keys)
        self.steps = int(depth.sum()) + len(roots) * width
        """About how many steps a row takes."""
        super().__init__(
            columns=records(input=keys & 2**32 - 1, categories=categories, gap=gap),
            nodes=records(test=test, column=column.astype(np.int32), left=left.astype(np.int32)),
            trees=records(
                root=roots.astype(np.int32),
                depth=depth.astype(np.int32),
                output=(group * width).astype(np.int32),
                has_subsets=has_subsets,
                is_symmetric=is_full & ~np.logical_or.reduceat(np.append(False, differs), roots),
            ),
            subsets=subsets,
            values=trees.value[order],
            bias=trees.bias,
            column_count=len(keys),
            number_columns=int((categories == 0).sum()),
            tree_count=len(roots),
            width=width,
            outputs=len(trees.bias),
            block_rows=_LANES * max(block_rows // _LANES, 4),
            float32=trees.float32,
            divisor=float(trees.divisor),
            missing_from=trees.missing[0] if trees.missing else math.nan,
            missing_to=trees.missing[1] if trees.missing else math.nan,
        )


def breadth_first(
    roots: Integers, is_split: Any, left: Integers, right: Integers
) -> list[Integers]:
    """The nodes of each level, from the roots down. Siblings are adjacent."""
    levels = [roots]
    while len(splits := levels[-1][is_split[levels[-1]]]):
        levels.append(np.column_stack([left[splits], right[splits]]).ravel())
    return levels


def _tree_by_tree(trees: "Trees") -> tuple[Integers, Integers, Integers]:
    """The nodes by tree and then by level, with each one's tree and level."""
    is_split = trees.input >= 0
    levels = breadth_first(trees.roots, is_split, trees.left, trees.right)
    owners = [np.arange(len(trees.roots))]
    for nodes in levels[:-1]:
        owners.append(owners[-1][is_split[nodes]].repeat(2))
    tree, level = np.concatenate(owners), np.arange(len(levels)).repeat([*map(len, levels)])
    by_tree = tree.argsort(kind="stable")
    return np.concatenate(levels)[by_tree], tree[by_tree], level[by_tree]


def _bits(places: Integers, size: int) -> NDArray[Any]:
    if size > _MOST_SUBSET_BITS:
        raise ValueError("the trees' sets of categories are too large")
    words = np.zeros(size // 64 + 1, dtype=np.uint64)
    np.bitwise_or.at(words, places // 64, np.uint64(1) << (places % 64).astype(np.uint64))
    return words
