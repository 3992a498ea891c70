"""The layout for `kernels/slices.c`, which takes hundreds of rows through a node at once.

A slice has a bit for each row of a block. The kernel's table has a slice for each bin of each
column, and after those one for each union of bins that some node sends left.
"""

import numpy as np

from fitserve.scoring.kernels import Struct, records
from fitserve.scoring.nodes import Nodes, Places, Splits, starts_of
from fitserve.scoring.steps import Integers

BLOCK_ROWS = 512
_MOST_LEAVES = 2**16
# How long a block takes for each of these, in steps of a walk.
_STEPS_A_BIN, _STEPS_A_MEMBER, _STEPS_A_SPLIT = 6, 2, 8


def slices_of(trees: Nodes, splits: Splits, places: Places, row_steps: int) -> "Slices | None":
    """None if even a full block would go sooner by the other ways, at `row_steps` for each row."""
    is_symmetric = _is_symmetric(splits, places)
    nodes = places.order[trees.input[places.order] >= 0]
    nodes = nodes[places.before[nodes] == 0] if is_symmetric else nodes
    block_steps = (
        _STEPS_A_BIN * int(splits.bin_counts.sum())
        + _STEPS_A_MEMBER * len(trees.members)
        + _STEPS_A_SPLIT * (len(nodes) + 4 * len(trees.roots))
    )
    if places.leaves.max() > _MOST_LEAVES or block_steps >= row_steps * BLOCK_ROWS:
        return None
    return Slices(trees, splits, places, nodes, is_symmetric, block_steps, row_steps)


class Slices(Struct):
    """The kernel's `Slices`. `nodes` are the splits that it tests, by tree and then by level."""

    def __init__(
        self,
        trees: Nodes,
        splits: Splits,
        places: Places,
        nodes: Integers,
        is_symmetric: bool,
        block_steps: int,
        row_steps: int,
    ) -> None:
        first_bin = starts_of(splits.bin_counts)
        going_left, members, sizes = _unions(trees, splits, first_bin)
        is_leaf, first_leaf = trees.input < 0, starts_of(places.leaves)
        leaves = np.empty((trees.value.shape[1], places.leaves.sum()))
        leaves[:, (first_leaf[places.tree] + places.before)[is_leaf]] = trees.value[is_leaf].T
        self.steps = (block_steps // BLOCK_ROWS) + len(trees.roots) * len(leaves) // 2
        """About how long a row of a full block takes, in steps of a walk."""
        on_categories = np.bincount(splits.column[splits.on_categories], minlength=len(first_bin))
        super().__init__(
            first_bin=np.append(first_bin, splits.bin_counts.sum()),
            is_ordered=on_categories == 0,
            members=members.astype(np.int32),
            union_sizes=sizes.astype(np.int32),
            cuts=records(
                going_left=going_left[nodes].astype(np.int32),
                first=places.before[nodes].astype(np.int32),
                middle=places.before[trees.right[nodes]].astype(np.int32),
                end=(places.before + places.under)[nodes].astype(np.int32),
            ),
            first_cut=places.tree[nodes].searchsorted(np.arange(len(first_leaf) + 1)),
            first_leaf=first_leaf,
            leaves=leaves.astype(np.float32 if trees.float32 else np.float64),
            starts=np.append(trees.starts, len(trees.roots)),
            groups=len(trees.starts),
            union_count=len(sizes),
            leaf_count=leaves.shape[1],
            most_leaves=int(places.leaves.max()),
            least_rows=block_steps // row_steps + 1,
            symmetric=is_symmetric,
        )


def _unions(
    trees: Nodes, splits: Splits, first_bin: Integers
) -> tuple[Integers, Integers, Integers]:
    """Each node's slice of the rows that go left, and the unions' members and sizes."""
    first, owners = first_bin[splits.column], trees.members[:, 0]
    with_gaps = np.flatnonzero(splits.on_categories & trees.gap_left)
    gap_bins = splits.columns["gap_bin"][splits.column[with_gaps]]
    owners = np.append(owners, with_gaps)
    members = first[owners] + np.append(splits.member_bins, gap_bins)
    # In this order a column's bins stay cached, and the processor foresees each union's size.
    sizes, nodes = np.bincount(owners, minlength=len(first)), np.flatnonzero(splits.on_categories)
    nodes = nodes[np.lexsort([sizes[nodes], first[nodes]])]
    going_left = first + splits.last_left
    going_left[nodes] = splits.bin_counts.sum() + np.arange(len(nodes))
    return going_left, members[going_left[owners].argsort()], sizes[nodes]


def _is_symmetric(splits: Splits, places: Places) -> bool:
    """Whether all trees are full, and all the nodes of a level test one threshold."""
    if splits.on_categories.any() or (places.leaves != 2.0**places.depths).any():
        return False
    order = places.order
    differs = (np.diff(splits.column[order]) != 0) | (np.diff(splits.last_left[order]) != 0)
    return not differs[places.before[order[1:]] > 0].any()
