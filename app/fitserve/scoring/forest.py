"""The layout for `kernels/trees.c`, which bins rows and takes the fastest way to their leaves.

Any trees can be walked. Small ones also get `masks` for a few rows, and `slices` for many.
"""

import numpy as np

from fitserve.scoring.kernels import Struct, records
from fitserve.scoring.masks import masks_of
from fitserve.scoring.nodes import Nodes, Places, Splits, left_shares
from fitserve.scoring.slices import slices_of
from fitserve.scoring.steps import Integers

_LANES = 16
# A block of walking rows has this many bins, which fit the processor's nearest cache.
_BLOCK_BINS = 6000


class Forest(Struct):
    """The kernel's `Forest`. `rows` is the row of the input matrix that each node tests.

    `players` has, for each row of that matrix, its player in SHAP values.
    """

    def __init__(self, trees: Nodes, rows: Integers, players: Integers) -> None:
        splits, places = Splits(trees, rows), Places(trees)
        order = places.order
        place = np.empty(len(order), dtype=np.int32)
        place[order] = np.arange(len(order))
        left = place[np.where(trees.input[order] >= 0, trees.left[order], order)]
        roots, width = place[trees.roots], trees.value.shape[1]
        group = trees.starts.searchsorted(np.arange(len(roots)), side="right") - 1
        # A tree that overflows the cache is best kept for many rows, even if their bins then do.
        block_rows = max(_BLOCK_BINS, 4 * len(order) // len(roots)) // len(splits.columns)
        self.steps = int(places.depths.sum()) + len(roots) * width
        """About how many steps a row's walk takes at most. Each is a nanosecond or two."""
        masks = masks_of(trees, splits, places)
        slices = slices_of(trees, splits, places, masks.steps if masks else self.steps)
        self.batch_steps = slices.steps if slices else self.steps
        """About how long a row of a large batch takes, in such steps."""
        self.game = None if trees.cover is None else Game(trees, splits, places, players)
        super().__init__(
            edges=splits.edges,
            columns=splits.columns,
            nodes=records(column=splits.column[order], turns=splits.first_turn[order], left=left),
            trees=records(
                root=roots,
                depth=places.depths.astype(np.int32),
                output=(group * width).astype(np.int32),
            ),
            turns=splits.turns,
            values=trees.value[order],
            bias=trees.bias,
            masks=masks,
            slices=slices,
            column_count=len(splits.columns),
            tree_count=len(roots),
            width=width,
            outputs=len(trees.bias),
            block_rows=_LANES * max(block_rows // _LANES, 8),
            float32=trees.float32,
            divisor=float(trees.divisor),
        )


class Game(Struct):
    """What `kernels/credits.c` needs beside the forest."""

    def __init__(self, trees: Nodes, splits: Splits, places: Places, players: Integers) -> None:
        assert trees.cover is not None
        left, right = (side[trees.input >= 0] for side in (trees.left, trees.right))
        shares = np.ones(len(trees.cover))
        shares[left] = left_shares(trees.cover[left], trees.cover[right])
        shares[right] -= shares[left]
        players, depth = players[splits.columns["input"]], int(places.depths.max())
        # A rule of n points is exact for paths with up to 2n players.
        pairs = -(-min(depth, len(set(players))) // 4) or 1
        points, weights = np.polynomial.legendre.leggauss(2 * pairs)
        self.steps = len(shares) * (8 + 3 * pairs)
        """About how long a row takes, in steps of a walk."""
        super().__init__(
            shares=shares[places.order],
            players=players,
            points=(points + 1) / 2,
            weights=weights / 2,
            pairs=pairs,
            depth=depth,
        )
