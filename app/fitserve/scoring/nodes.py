"""Trees as flat arrays, and what each of the kernels' layouts needs to know of them."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from fitserve.scoring.heads import Head
from fitserve.scoring.kernels import has_form, records
from fitserve.scoring.steps import Array, Floats, Integers

_MOST_TURNS = 2**30
# An input has a column for each way in which it is tested.
_MISSING_RIGHT, _MISSING_LEFT, _CATEGORIES = range(3)


class Nodes(Head):
    """Each output is its bias plus the sum of its trees' leaves, divided by `divisor`.

    A row goes left when its input is at most the threshold or, at a node that has members, when its
    input, rounded down, is one of them. A child comes after its parent. A sum starts at the bias
    times `divisor` and takes the trees in order. With `float32`, the start and each leaf are
    rounded to it.
    """

    divisor: float = Field(1.0, gt=0, allow_inf_nan=False, description="Of the sum of the leaves.")
    roots: Array = Field(description="(trees,)")
    starts: Array = Field(description="The first tree of each output; [0] if all share the trees.")
    input: Array = Field(description="(nodes,), the input that is tested; -1 at a leaf.")
    threshold: Array = Field(description="(nodes,)")
    members: Array = Field(description="(pairs, 2): a node, and a category that goes left there.")
    gap_left: Array = Field(description="(nodes,), whether a missing input goes left.")
    left: Array = Field(description="(nodes,)")
    right: Array = Field(description="(nodes,)")
    value: Array = Field(description="(nodes, outputs a tree). At a split, the mean of its leaves.")
    cover: Array | None = Field(None, description="(nodes,), the weight of its training rows.")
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
            and (self.cover is None or is_cover(self.cover))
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
            and (self.cover is None or has_form(self.cover, np.float64, nodes))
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
        edges, counts, bins = _ranked(
            np.concatenate([column[on_numbers], column[owners], column[owners]]),
            np.append(trees.threshold[on_numbers], np.nextafter([members, members + 1], -np.inf)),
            len(keys),
        )
        last_left, member_bins, _ = np.split(bins, len(on_numbers) + np.array([0, len(members)]))
        ways, (missing_from, missing_to) = keys >> 32, trees.missing or (math.nan, math.nan)
        self.edges, depths = _search_trees(edges, counts)
        self.columns = records(
            input=keys & 2**32 - 1,
            first_edge=starts_of(2**depths),
            depth=depths,
            gap_bin=np.choose(ways, [counts, 0, counts + 1]),
            missing_from=np.where(ways == _CATEGORIES, math.nan, missing_from),
            missing_to=np.full(len(keys), missing_to, dtype=np.float64),
        )

        self.bin_counts = counts + 2
        """Each column's. A column of numbers leaves its last bin unused."""

        # After the run that thresholds share, each node on categories has turns of its own.
        first_right = int(counts.max()) + 1
        sizes = self.bin_counts[column] * self.on_categories
        ends = 2 * first_right + sizes.cumsum()
        if ends[-1] > _MOST_TURNS:
            raise ValueError("the trees' sets of categories are too large")
        first_turn = (ends - sizes) * self.on_categories
        first_turn[on_numbers] = first_right - 1 - last_left
        self.turns = np.ones(ends[-1], dtype=np.uint8)
        self.turns[:first_right] = 0
        self.turns[first_turn[owners] + member_bins + 1] = 0
        self.turns[ends[self.on_categories & trees.gap_left] - 1] = 0
        self.last_left = np.zeros(len(rows), dtype=np.int64)
        """At a node on a number, the last bin that goes left."""
        self.last_left[on_numbers] = last_left
        self.member_bins = member_bins + 1
        """The bin of each of the trees' `members`."""
        self.column, self.first_turn = column.astype(np.int32), first_turn.astype(np.int32)


def _ranked(columns: Integers, values: Floats, count: int) -> tuple[Floats, Integers, Integers]:
    """Each column's distinct values in order, how many it has, and each value's place in them."""
    distinct, places = np.unique(values, return_inverse=True)
    keys, places = np.unique(columns << 32 | places, return_inverse=True)
    counts = np.bincount(keys >> 32, minlength=count)
    return distinct[keys & 2**32 - 1], counts, places - starts_of(counts)[columns]


def _search_trees(edges: Floats, counts: Integers) -> tuple[Floats, Integers]:
    """Each column's edges as the kernel searches them, filled up with infinities, and its depth."""
    depths = np.frexp(counts)[1].astype(np.int64)
    sizes, column = 2**depths, np.arange(len(counts)).repeat(counts)
    rank = np.arange(len(edges)) - starts_of(counts)[column] + 1
    # The lowest bit of an edge's rank is its height in the tree.
    places = starts_of(sizes)[column] + (sizes[column] + rank) // (2 * (rank & -rank))
    laid_out = np.full(sizes.sum(), np.inf)
    laid_out[places] = edges
    return laid_out, depths


class Places:
    """Where each node lies: its `tree`, its `level`, and the leaves `under` it and `before` it."""

    def __init__(self, trees: Nodes) -> None:
        is_split = trees.input >= 0
        levels = breadth_first(trees.roots, is_split, trees.left, trees.right)
        splits = [nodes[is_split[nodes]] for nodes in levels]
        self.under = np.ones(len(is_split), dtype=np.int64)
        for nodes in reversed(splits):
            self.under[nodes] = self.under[trees.left[nodes]] + self.under[trees.right[nodes]]
        self.tree, self.level, self.before = np.zeros((3, len(is_split)), dtype=np.int64)
        self.tree[trees.roots] = np.arange(len(trees.roots))
        for level, nodes in enumerate(splits, 1):
            left, right = trees.left[nodes], trees.right[nodes]
            self.tree[left] = self.tree[right] = self.tree[nodes]
            self.level[left] = self.level[right] = level
            self.before[left] = self.before[nodes]
            self.before[right] = self.before[nodes] + self.under[left]

        by_level = np.concatenate(levels)
        self.order = by_level[self.tree[by_level].argsort(kind="stable")]
        """The nodes by tree and then by level. Siblings are adjacent."""
        self.leaves = self.under[trees.roots]
        """How many each tree has."""
        self.depths = np.maximum.reduceat(self.level[self.order], starts_of(2 * self.leaves - 1))


def breadth_first(
    roots: Integers, is_split: Any, left: Integers, right: Integers
) -> list[Integers]:
    """The nodes of each level, from the roots down. Siblings are adjacent."""
    levels = [roots]
    while len(splits := levels[-1][is_split[levels[-1]]]):
        levels.append(np.column_stack([left[splits], right[splits]]).ravel())
    return levels


def is_cover(weights: Floats) -> bool:
    """Whether these can be shares of rows. Some libraries allow a row a negative weight."""
    return bool(((weights >= 0) & (weights < 1e300)).all())


def left_shares(left: Floats, right: Floats) -> Floats:
    """The left child's share of each split's cover. Of a split that no row reached, it has none."""
    shares: Floats = left / np.maximum(left + right, 1e-300)
    return shares


def starts_of(sizes: Integers) -> Integers:
    """Where each of some runs starts, if they lie end to end."""
    starts: Integers = sizes.cumsum() - sizes
    return starts
