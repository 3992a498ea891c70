"""Cuts the inputs of trees into bins, by which each node looks up its turn."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fitserve.scoring.kernels import records
from fitserve.scoring.steps import Floats, Integers

if TYPE_CHECKING:
    from fitserve.scoring.trees import Trees

_MOST_TURNS = 2**30
# An input has a column for each way in which it is tested.
_GAP_RIGHT, _GAP_LEFT, _CATEGORIES = range(3)


class Splits:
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
