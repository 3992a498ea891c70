"""Trees as flat arrays, and their layouts for `kernels/trees.c` and `kernels/masks.c`.

Inputs are cut into bins, by which each node looks up its turn. Small trees also get the masks of
QuickScorer (Lucchese and others, 2015). A number's higher bin applies all the masks of a lower one
and some more, so each long run of them is combined beforehand in a table.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fitserve.scoring.heads import Head
from fitserve.scoring.kernels import Struct, has_form, records
from fitserve.scoring.steps import Array, Floats, Integers

_LANES = 16
# A block of rows has this many bins, which fit the processor's nearest cache.
_BLOCK_BINS = 6000
_ROW_BY_ROW, _WALKED, _SYMMETRIC = range(3)
_MOST_TURNS = 2**30
# An input has a column for each way in which it is tested.
_MISSING_RIGHT, _MISSING_LEFT, _CATEGORIES = range(3)
Words = NDArray[np.uint64]

_MOST_LEAVES = 64
_RUN = 16
_ALL = ~np.uint64(0)
# Each bin of a column of categories has a table. Together they may have so many words a node.
_MOST_WORDS_A_NODE = 16


class Nodes(Head):
    """Each output is its bias plus the sum of its trees' leaves, divided by `divisor`.

    A row goes left when its input is at most the threshold or, at a node that has members, when its
    input, rounded down, is one of them. A child comes after its parent.
    """

    divisor: float = Field(1.0, gt=0, allow_inf_nan=False)
    roots: Array = Field(description="(trees,)")
    starts: Array = Field(description="The first tree of each output; [0] if all share the trees.")
    input: Array = Field(description="(nodes,), the input that is tested; -1 at a leaf.")
    threshold: Array = Field(description="(nodes,)")
    members: Array = Field(description="(pairs, 2): a node, and a category that goes left there.")
    gap_left: Array = Field(description="(nodes,), whether a missing input goes left.")
    left: Array = Field(description="(nodes,)")
    right: Array = Field(description="(nodes,)")
    value: Array = Field(description="(nodes, outputs a tree). At a split, the mean of its leaves.")
    float32: bool = Field(False, description="Whether the leaves are added in float32.")
    missing: tuple[float, float] | None = Field(
        None, description="At a threshold, an input in this closed range is missing too."
    )

    def can_be_walked(self, inputs: int) -> bool:
        """Whether the kernels stay within the arrays, and within so many inputs."""
        if not self._has_forms():
            return False
        nodes, splits = len(self.input), np.flatnonzero(self.input >= 0)
        children = np.stack([self.left[splits], self.right[splits]])
        return bool(
            (children > splits).all()
            and np.array_equal(np.sort(np.append(children, self.roots)), np.arange(nodes))
            and not np.isnan(self.threshold[splits]).any()
            and self.input.min() >= -1
            and self.input.max() < inputs
            and np.isin(self.members[:, 0], splits).all()
            and ((self.members >= 0) & (self.members < 2**31)).all()
            and self.starts[0] == 0
            and (self.starts < np.append(self.starts[1:], len(self.roots))).all()
        )

    def _has_forms(self) -> bool:
        nodes = self.input.size
        return (
            all(has_form(array, np.int64, nodes) for array in (self.input, self.left, self.right))
            and all(has_form(array, np.int64, None) for array in (self.roots, self.starts))
            and has_form(self.threshold, np.float64, nodes)
            and has_form(self.gap_left, np.bool_, nodes)
            and has_form(self.members, np.int64, None, 2)
            and has_form(self.value, np.float64, nodes, None)
            and has_form(self.bias, np.float64, self.starts.size * self.value.shape[1])
            and 0 < nodes < 2**31
            and 0 < self.bias.size < 2**31
        )


class Splits:
    """The columns with their edges, and each node's column and its turn for each bin."""

    def __init__(self, trees: Nodes, rows: Integers) -> None:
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

        self.bin_counts = counts + 2
        """Each column's. A column of numbers leaves its last bin unused."""

        # After the run that thresholds share, each node on categories has turns of its own.
        self.first_right = int(counts.max()) + 1
        sizes = self.bin_counts[column] * self.on_categories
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


def _masks_of(trees: Nodes, splits: Splits, levels: list[Integers]) -> "Masks | None":
    """None if a tree has more leaves than a word has bits, or the tables would dwarf the trees."""
    sizes = np.ones(len(trees.input), dtype=np.int64)
    for nodes in reversed(levels):
        nodes = nodes[trees.input[nodes] >= 0]
        sizes[nodes] = sizes[trees.left[nodes]] + sizes[trees.right[nodes]]
    tables = splits.bin_counts[np.unique(splits.column[splits.on_categories])].sum()
    if sizes.max() > _MOST_LEAVES or tables * _words(trees) > _MOST_WORDS_A_NODE * len(sizes):
        return None
    return Masks(trees, splits, levels, sizes)


class Masks(Struct):
    """The kernel's `Masks`. `sizes` is the number of leaves under each node."""

    def __init__(
        self, trees: Nodes, splits: Splits, levels: list[Integers], sizes: Integers
    ) -> None:
        is_split, words = trees.input >= 0, _words(trees)
        tree, before = _places(trees, levels, sizes)
        on_left = np.where(is_split, sizes[trees.left * is_split], 0).astype(np.uint64)
        masks: Words = _ALL ^ (~(_ALL << on_left) << before.astype(np.uint64))
        first_leaf = sizes[trees.roots].cumsum() - sizes[trees.roots]
        leaves = np.empty((len(sizes) - is_split.sum(), trees.value.shape[1]))
        leaves[(first_leaf[tree] + before)[~is_split]] = trees.value[~is_split]

        rulings = _Rulings(splits, is_split, tree, masks, words)
        self.steps = rulings.steps + len(trees.roots) * leaves.shape[1]
        """About how long a row takes, in steps of a walk."""
        super().__init__(
            first_ruling=rulings.first,
            rulings=records(
                table=rulings.table.astype(np.int32),
                first_mask=rulings.first_mask.astype(np.int32),
                last_mask=rulings.last_mask.astype(np.int32),
            ),
            tables=np.array(rulings.tables, dtype=np.uint64),
            masks=rulings.masks,
            owners=rulings.owners.astype(np.int32),
            first_leaf=first_leaf.astype(np.int32),
            leaves=leaves,
            starts=np.append(trees.starts, len(trees.roots)),
            column_count=len(splits.columns),
            words=words,
            groups=len(trees.starts),
            width=leaves.shape[1],
            float32=trees.float32,
        )


class _Rulings:
    """For each bin of each column, its table and the masks that the table lacks."""

    def __init__(
        self, splits: Splits, is_split: NDArray[np.bool_], tree: Integers, masks: Words, words: int
    ) -> None:
        self.first = splits.bin_counts.cumsum() - splits.bin_counts
        # Each mask on a number is filed under the first bin that applies it, one for each tree.
        nodes = np.flatnonzero(is_split & ~splits.on_categories)
        first_bin = self.first[splits.column[nodes]] + splits.first_right - splits.first_turn[nodes]
        keys, places = np.unique(first_bin * words + tree[nodes], return_inverse=True)
        self.masks = _combined(len(keys), places, masks[nodes])
        bins, self.owners = np.divmod(keys, words)

        run, starts = words // 4, bins.searchsorted(self.first)
        counts = np.diff(starts, append=len(keys))
        runs, column = counts // run, np.arange(len(starts)).repeat(splits.bin_counts)
        self.last_mask = bins.searchsorted(np.arange(len(column)), side="right")
        whole, rest = np.divmod(self.last_mask - starts[column], run)
        self.first_mask = self.last_mask - rest
        self.table = np.where(whole, (runs.cumsum() - runs)[column] + whole - 1, -1)
        self.tables: list[Words] = []
        for start, count in zip(starts[runs > 0], runs[runs > 0], strict=True):
            table = np.full(words, _ALL)
            for own in np.arange(start, start + count * run).reshape(count, run):
                table = table & _combined(words, self.owners[own], self.masks[own])
                self.tables.append(table)

        on_categories = np.unique(splits.column[splits.on_categories])
        for own in on_categories:
            nodes = np.flatnonzero(splits.column == own)
            for at in range(splits.bin_counts[own]):
                turning = nodes[splits.turns[splits.first_turn[nodes] + at] == 1]
                self.table[self.first[own] + at] = len(self.tables)
                self.tables.append(_combined(words, tree[turning], masks[turning]))
        tabled = np.count_nonzero(runs) + len(on_categories)
        self.steps = int(tabled * words / 8 + np.minimum(counts, run).sum() / 4)


def _combined(size: int, places: Integers, masks: Words) -> Words:
    words = np.full(size, _ALL)
    np.bitwise_and.at(words, places, masks)
    return words


def _words(trees: Nodes) -> int:
    return -(-len(trees.roots) // _RUN) * _RUN


def _places(trees: Nodes, levels: list[Integers], sizes: Integers) -> tuple[Integers, Integers]:
    """Each node's tree, and how many of that tree's leaves lie to the left of its own."""
    tree, before = np.zeros((2, len(sizes)), dtype=np.int64)
    tree[trees.roots] = np.arange(len(trees.roots))
    for nodes in levels:
        nodes = nodes[trees.input[nodes] >= 0]
        left, right = trees.left[nodes], trees.right[nodes]
        tree[left] = tree[right] = tree[nodes]
        before[left], before[right] = before[nodes], before[nodes] + sizes[left]
    return tree, before


class Forest(Struct):
    """The kernel's `Forest`. `rows` is the row of the input matrix that each node tests."""

    def __init__(self, trees: Nodes, rows: Integers) -> None:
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
        masks = _masks_of(trees, splits, levels)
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


def _tree_by_tree(trees: Nodes, levels: list[Integers]) -> tuple[Integers, Integers]:
    """The nodes by tree and then by level, with each one's level."""
    is_split = trees.input >= 0
    owners = [np.arange(len(trees.roots))]
    for nodes in levels[:-1]:
        owners.append(owners[-1][is_split[nodes]].repeat(2))
    level = np.arange(len(levels)).repeat([*map(len, levels)])
    by_tree = np.concatenate(owners).argsort(kind="stable")
    return np.concatenate(levels)[by_tree], level[by_tree]
