"""Lays trees out as `kernels/trees.c` reads them."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fitserve.scoring.kernels import Struct, records
from fitserve.scoring.steps import Floats, Integers

if TYPE_CHECKING:
    from fitserve.scoring.trees import Trees

_LANES = 16
# A block of rows has this many bins, which fit the processor's nearest cache.
_BLOCK_BINS = 6000
_MOST_TURNS = 2**30
# An input has a column for each way in which it is tested.
_GAP_RIGHT, _GAP_LEFT, _CATEGORIES = range(3)


class Forest(Struct):
    """The kernel's `Forest`. `rows` is the row of the input matrix that each node tests."""

    def __init__(self, trees: "Trees", rows: Integers) -> None:
        tests = _Tests(trees, rows)
        order, tree, level = _tree_by_tree(trees)
        place = np.empty(len(order), dtype=np.int32)
        place[order] = np.arange(len(order))
        left = place[np.where(trees.input[order] >= 0, trees.left[order], order)]
        column, turns = tests.column[order], tests.first_turn[order]
        roots, width = place[trees.roots], trees.value.shape[1]
        depth = np.maximum.reduceat(level, roots).astype(np.int32)
        is_full = np.bincount(tree) + 1 == 2 << np.minimum(depth, 29)
        differs = (np.diff(level) == 0) & ((np.diff(column) != 0) | (np.diff(turns) != 0))
        is_uneven = np.append(False, differs) | tests.on_categories[order]
        group = trees.starts.searchsorted(np.arange(len(roots)), side="right") - 1
        # A tree that overflows the cache is best kept for many rows, even if their bins then do.
        block_rows = max(_BLOCK_BINS, 4 * len(order) // len(roots)) // len(tests.columns)
        self.steps = int(depth.sum()) + len(roots) * width
        """About how many steps a row takes."""
        super().__init__(
            edges=tests.edges,
            columns=tests.columns,
            nodes=records(column=column, turns=turns, left=left),
            trees=records(
                root=roots,
                depth=depth,
                output=(group * width).astype(np.int32),
                is_symmetric=is_full & ~np.logical_or.reduceat(is_uneven, roots),
            ),
            turns=tests.turns,
            values=trees.value[order],
            bias=trees.bias,
            first_right=tests.first_right,
            column_count=len(tests.columns),
            tree_count=len(roots),
            width=width,
            outputs=len(trees.bias),
            block_rows=_LANES * max(block_rows // _LANES, 8),
            float32=trees.float32,
            divisor=float(trees.divisor),
        )


class _Tests:
    """The columns with their edges, and each node's column and its turn for each bin."""

    def __init__(self, trees: "Trees", rows: Integers) -> None:
        is_split, (owners, members) = trees.input >= 0, trees.members.T
        self.on_categories = np.bincount(owners, minlength=len(rows)) > 0
        way = np.where(self.on_categories, _CATEGORIES, trees.gap_left & is_split)
        keys, column = np.unique(way << 32 | rows, return_inverse=True)
        on_numbers = np.flatnonzero(is_split & ~self.on_categories)

        # A category has a bin to itself, between two edges just below it and just below the next.
        self.edges, counts, bins = _ranked(
            np.concatenate([column[on_numbers], column[owners], column[owners]]),
            np.append(trees.threshold[on_numbers], np.nextafter([members, members + 1], -np.inf)),
            len(keys),
        )
        last_left, member_bins, _ = np.split(bins, len(on_numbers) + np.array([0, len(members)]))
        ways, (missing_from, missing_to) = keys >> 32, trees.missing or (math.nan, math.nan)
        self.columns = records(
            input=keys & 2**32 - 1,
            first_edge=counts.cumsum() - counts,
            edge_count=counts,
            gap_bin=np.choose(ways, [counts, 0, counts + 1]),
            missing_from=np.where(ways == _CATEGORIES, math.nan, missing_from),
            missing_to=np.full(len(keys), missing_to, dtype=np.float64),
        )

        # After the run that thresholds share, each node on categories has turns of its own.
        self.first_right = int(counts.max()) + 1
        sizes = (counts[column] + 2) * self.on_categories
        ends = 2 * self.first_right + sizes.cumsum()
        if ends[-1] > _MOST_TURNS:
            raise ValueError("the trees' sets of categories are too large")
        first_turn = (ends - sizes) * self.on_categories
        first_turn[on_numbers] = self.first_right - 1 - last_left
        self.turns = np.ones(ends[-1], dtype=np.uint8)
        self.turns[: self.first_right] = 0
        self.turns[first_turn[owners] + member_bins + 1] = 0
        self.turns[ends[self.on_categories & trees.gap_left] - 1] = 0
        self.column, self.first_turn = column.astype(np.int32), first_turn.astype(np.int32)


def _ranked(columns: Integers, values: Floats, count: int) -> tuple[Floats, Integers, Integers]:
    """Each column's distinct values in order, how many it has, and each value's place in them."""
    distinct, places = np.unique(values, return_inverse=True)
    keys, places = np.unique(columns << 32 | places, return_inverse=True)
    counts = np.bincount(keys >> 32, minlength=count)
    return distinct[keys & 2**32 - 1], counts, places - (counts.cumsum() - counts)[columns]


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
