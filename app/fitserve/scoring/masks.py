"""The layout for `kernels/masks.c`, which is the fastest way for a lone row in small trees.

These are the masks of QuickScorer (Lucchese and others, 2015). A number's higher bin applies all
the masks of a lower one and some more, so each long run of them is combined beforehand in a table.
"""

import numpy as np
from numpy.typing import NDArray

from fitserve.scoring.kernels import Struct, records
from fitserve.scoring.nodes import Nodes, Places, Splits, starts_of
from fitserve.scoring.steps import Integers

Words = NDArray[np.uint64]

_MOST_LEAVES = 64
_RUN = 16
_ALL = ~np.uint64(0)
# Each bin of a column of categories has a table. Together they may have so many words a node.
_MOST_WORDS_A_NODE = 16


def masks_of(trees: Nodes, splits: Splits, places: Places) -> "Masks | None":
    """None if a tree has more leaves than a word has bits, or the tables would dwarf the trees."""
    tables = splits.bin_counts[np.unique(splits.column[splits.on_categories])].sum()
    is_large = tables * _words(trees) > _MOST_WORDS_A_NODE * len(trees.input)
    return None if is_large or places.leaves.max() > _MOST_LEAVES else Masks(trees, splits, places)


class Masks(Struct):
    """The kernel's `Masks`."""

    def __init__(self, trees: Nodes, splits: Splits, places: Places) -> None:
        is_split, words = trees.input >= 0, _words(trees)
        tree, before = places.tree, places.before
        on_left = np.where(is_split, places.under[trees.left * is_split], 0).astype(np.uint64)
        masks: Words = _ALL ^ (~(_ALL << on_left) << before.astype(np.uint64))
        first_leaf = starts_of(places.leaves)
        leaves = np.empty((places.leaves.sum(), trees.value.shape[1]))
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
        self.first = starts_of(splits.bin_counts)
        # Each mask on a number is filed under the first bin that applies it, one for each tree.
        nodes = np.flatnonzero(is_split & ~splits.on_categories)
        first_bin = self.first[splits.column[nodes]] + splits.last_left[nodes] + 1
        keys, places = np.unique(first_bin * words + tree[nodes], return_inverse=True)
        self.masks = _combined(len(keys), places, masks[nodes])
        bins, self.owners = np.divmod(keys, words)

        run, starts = words // 4, bins.searchsorted(self.first)
        counts = np.diff(starts, append=len(keys))
        runs, column = counts // run, np.arange(len(starts)).repeat(splits.bin_counts)
        self.last_mask = bins.searchsorted(np.arange(len(column)), side="right")
        whole, rest = np.divmod(self.last_mask - starts[column], run)
        self.first_mask = self.last_mask - rest
        self.table = np.where(whole, starts_of(runs)[column] + whole - 1, -1)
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
