"""Finds the leaves of all trees at once, without walking them.

Each leaf is a bit. The thresholds on an input cut it into bins, and each bin has a mask of the
leaves that a row in that bin can still reach. When the masks of a row's bins are ANDed, one bit is
left for each tree. The masks grow with bins times leaves, so large forests are walked instead.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from fitserve.scoring.steps import Floats, Integers

if TYPE_CHECKING:
    from fitserve.scoring.trees import Trees

MAX_BYTES = 24 * 2**20

_BITS = 32
_ONE = np.uint32(1)
# Testing a mask's word costs about this fraction of one step down a tree.
_WORDS_A_STEP = 16


class LeafMasks:
    """`inputs` is the row of the input matrix that each node tests."""

    @classmethod
    def if_worthwhile(cls, trees: "Trees", inputs: Integers) -> Self | None:
        levels = trees.levels()
        leaves = np.ones(len(inputs), dtype=np.intp)
        for level in reversed(levels):
            leaves[level] = leaves[trees.left[level]] + leaves[trees.right[level]]
        words = -(-leaves[trees.roots] // _BITS)
        count = inputs.max() + 1
        if not 0 < count * words.sum() <= _WORDS_A_STEP * len(levels) * len(words):
            return None
        splits = [np.flatnonzero(inputs == row) for row in range(count)]
        edges = [_edges(trees, nodes) for nodes in splits]
        if sum(len(each) + 2 for each in edges) * words.sum() * _BITS // 8 > MAX_BYTES:
            return None
        first = np.zeros(len(inputs), dtype=np.intp)
        first[trees.roots] = (words.cumsum() - words) * _BITS
        for level in levels:
            first[trees.left[level]] = first[level]
            first[trees.right[level]] = first[level] + leaves[trees.left[level]]
        return cls(trees, splits, edges, np.stack([first, first + leaves]))

    def __init__(
        self, trees: "Trees", splits: list[Integers], edges: list[Floats], bits: Integers
    ) -> None:
        """`bits` holds the first bit of each node's leaves, and the bit after their last."""
        self.words = int(-(-bits.max() // _BITS))
        self._edges = edges
        leaves = np.flatnonzero(trees.input < 0)
        self.leaves = np.zeros(self.words * _BITS, dtype=np.intp)
        self.leaves[bits[0, leaves]] = leaves
        _, word, mask = _words_of(bits[:, trees.roots])
        every = np.zeros(self.words, dtype=np.uint32)
        every[word] = mask
        # An input's rows are its bins in order, and then one for a gap.
        self._starts = np.cumsum([0, *(len(each) + 2 for each in edges)]).tolist()
        self._masks = np.empty((self._starts[-1], self.words), dtype=np.uint32)
        for row, nodes in enumerate(splits):
            masks = self._masks[self._starts[row] : self._starts[row + 1]]
            masks[:] = every
            _rule_out(masks, trees, nodes, edges[row], bits)
        self._bins = [
            (each.tolist(), start, start + len(each) + 1)
            for each, start in zip(edges, self._starts, strict=False)
        ]

    def one(self, inputs: Sequence[float]) -> Integers:
        """The bit of each tree's leaf."""
        rows = [
            start + bisect_left(edges, x) if x == x else gap
            for x, (edges, start, gap) in zip(inputs, self._bins, strict=False)
        ]
        return _set_bits(np.bitwise_and.reduce(self._masks.take(rows, 0)))

    def many(self, inputs: Floats) -> Integers:
        """From (inputs, rows) to the bits of the leaves, as (rows, trees)."""
        size = inputs.shape[1]
        left = np.full((size, self.words), ~np.uint32(0))
        for x, edges, start in zip(inputs, self._edges, self._starts, strict=False):
            left &= self._masks.take(start + edges.searchsorted(x) + np.isnan(x), 0)
        bits = _set_bits(left.ravel()).reshape(size, -1)
        bits -= np.arange(size)[:, None] * (self.words * _BITS)
        return bits


def _set_bits(words: NDArray[np.uint32]) -> Integers:
    """The places of the set bits, where no word has more than one."""
    at = words.astype(np.bool_).nonzero()[0]
    places: Integers = at * _BITS + np.bitwise_count(words.take(at) - _ONE)
    return places


def _edges(trees: "Trees", nodes: Integers) -> Floats:
    """The upper edges of an input's bins. Each position that a subset can mark has its own bin."""
    if trees.subset[nodes[0]] < 0:
        return np.array(sorted(set(trees.threshold[nodes].tolist())))
    marked = np.flatnonzero(trees.subsets[trees.subset[nodes]].any(axis=0))
    return np.arange(marked.max(initial=0) + 1, dtype=np.float64)


def _words_of(bits: Integers) -> tuple[Integers, Integers, NDArray[Any]]:
    """Ranges of bits cut at the words' ends: each piece's range, word and mask."""
    first, end = bits
    counts = (end - 1) // _BITS - first // _BITS + 1
    owner = np.arange(len(first)).repeat(counts)
    word = np.arange(len(owner)) + (first // _BITS - counts.cumsum() + counts)[owner]
    low, high = (bits[:, owner] - word * _BITS).clip(0, _BITS)
    return owner, word, ((1 << high) - (1 << low)).astype(np.uint32)


def _rule_out(
    masks: NDArray[np.uint32], trees: "Trees", nodes: Integers, edges: Floats, bits: Integers
) -> None:
    """Clear, in each bin of one input, the leaves on the side of each split that it never takes."""
    for is_left, children in ((True, trees.left), (False, trees.right)):
        owner, word, mask = _words_of(bits[:, children[nodes]])
        split = nodes[owner]
        lost = trees.gap_left[split] != is_left
        np.bitwise_and.at(masks[-1], word[lost], ~mask[lost])
        if trees.subset[nodes[0]] >= 0:
            marks = trees.subsets[trees.subset[split], : len(edges) + 1]
            piece, position = np.nonzero(marks != is_left)
            np.bitwise_and.at(masks, (position, word[piece]), ~mask[piece])
            continue
        # A side that is lost in one bin is lost in all the bins beyond it.
        kept = np.full_like(masks[:-1], ~np.uint32(0))
        nearest = edges.searchsorted(trees.threshold[split]) + is_left
        np.bitwise_and.at(kept, (nearest, word), ~mask)
        outward = kept if is_left else kept[::-1]
        np.bitwise_and.accumulate(outward, out=outward)
        masks[:-1] &= kept
