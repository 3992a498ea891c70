"""A head of trees, run by leaf masks where those fit, or else by walking all trees in step."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from fitserve.scoring.graph import picker
from fitserve.scoring.heads import Head, Layout
from fitserve.scoring.masks import LeafMasks
from fitserve.scoring.steps import Array, Batch, Context, Credits, Floats, Integers, RowStep
from fitserve.scoring.text import TermCredits

# Walkers that have reached a leaf stay there, and are set aside after so many steps.
_STEPS_BETWEEN_SWEEPS = 4


class Trees(Head):
    """Each output is its bias plus the sum of its trees' leaves, divided by `divisor`.

    A row goes left when its input is at most the threshold or, at a node with a subset, when its
    input is a position that the subset marks. A child comes after its parent.
    """

    smooth: ClassVar[bool] = False

    kind: Literal["trees"] = "trees"
    bias: Array = Field(description="(outputs,)")
    divisor: float = Field(gt=0)
    roots: Array = Field(description="(trees,)")
    starts: Array = Field(description="The first tree of each output; [0] if all share the trees.")
    input: Array = Field(description="(nodes,), the input or term that is tested; -1 at a leaf.")
    threshold: Array = Field(description="(nodes,)")
    subset: Array = Field(description="(nodes,), a row of `subsets`, or -1.")
    subsets: Array = Field(description="(subsets, 256)")
    gap_left: Array = Field(description="(nodes,), whether a missing input goes left.")
    left: Array = Field(description="(nodes,)")
    right: Array = Field(description="(nodes,)")
    value: Array = Field(description="(nodes, outputs a tree). At a split, the mean of its leaves.")

    def fits(self, numbers: int, terms: int) -> bool:
        nodes = len(self.value)
        arrays = self.input, self.threshold, self.subset, self.gap_left, self.left, self.right
        if {array.shape for array in arrays} != {(nodes,)} or self.value.ndim != 2:
            return False
        splits = np.flatnonzero(self.input >= 0)
        children = np.stack([self.left[splits], self.right[splits]])
        return bool(
            (children > splits).all()
            and np.array_equal(np.sort(np.append(children, self.roots)), np.arange(nodes))
            and (self.input < numbers + terms).all()
            and (self.subset < len(self.subsets)).all()
            and self.bias.shape == (len(self.starts) * self.value.shape[1],)
        )

    def baseline(self) -> Floats:
        sums = np.add.reduceat(self.value[self.roots], self.starts).ravel()
        total: Floats = self.bias + sums / self.divisor
        return total

    def moved(self, positions: Integers, size: int) -> Self:
        # The extra place keeps a leaf's -1.
        return self.model_copy(update={"input": np.append(positions, -1)[self.input]})

    def thresholds(self) -> tuple[Integers, Floats]:
        splits = self.input >= 0
        return self.input[splits], self.threshold[splits]

    def with_thresholds(self, values: Floats) -> Self:
        thresholds = self.threshold.copy()
        thresholds[self.input >= 0] = values
        return self.model_copy(update={"threshold": thresholds})

    def prepare(self, context: Context) -> "TreesRunner":
        return TreesRunner(self, self.layout(context))

    def levels(self) -> list[Integers]:
        """The splits at each depth, from the roots down."""
        levels, nodes = [], self.roots
        while len(splits := nodes[self.input[nodes] >= 0]):
            levels.append(splits)
            nodes = np.append(self.left[splits], self.right[splits])
        return levels


TreeStep = Trees


class TreesRunner:
    """Its input matrix has a row for each number or term that some tree tests."""

    def __init__(self, trees: Trees, layout: Layout) -> None:
        self._trees, self._texts = trees, layout.texts
        self._is_split = trees.input >= 0
        tested = np.flatnonzero(np.bincount(trees.input[self._is_split]))
        self._inputs = [layout.numbers[at] for at in tested[tested < len(layout.numbers)]]
        self.sources = (*self._inputs, *self._texts)
        # What no tree tests goes to one spare row at the end.
        self._size = len(tested) + 1
        rows = np.full(layout.size + 1, len(tested))
        rows[tested] = np.arange(len(tested))
        self._term_rows = [rows[terms] for terms in layout.term_ranges]
        self._row = rows[trees.input]
        own = np.arange(len(trees.input))
        self._children = np.where(self._is_split, [trees.right, trees.left], own).T.ravel()
        self._masks = LeafMasks.if_worthwhile(trees, np.where(self._is_split, self._row, -1))
        self._values = trees.value[self._masks.leaves] if self._masks else trees.value
        self.cells = max(
            # The input matrix is one array, where the other cells each stand for several.
            self._size // 8,
            len(trees.roots) * (trees.value.shape[1] + 2),
            self._masks.words if self._masks else 0,
        )
        self.work = 0.01 * len(trees.roots) * (trees.value.shape[1] + len(trees.levels()) / 2)

    def one(self, *at: int) -> RowStep:
        inputs_of, masks = picker(at[: len(self._inputs)]), self._masks
        texts = list(zip(at[len(self._inputs) :], self._term_rows, strict=True))
        leaf_values, starts = self._values, self._trees.starts
        bias, divisor = self._trees.bias.tolist(), self._trees.divisor

        def step(row: list[Any]) -> list[float]:
            inputs: Any = inputs_of(row)
            if texts or not masks:
                inputs = np.append(inputs, np.zeros(self._size - len(inputs)))
                for text, rows in texts:
                    terms, counts = row[text]
                    inputs[rows[terms]] = counts
            leaves = masks.one(inputs) if masks else self._walk(inputs[:, None])[0]
            sums = np.add.reduceat(leaf_values.take(leaves, 0), starts).ravel().tolist()
            return [start + total / divisor for start, total in zip(bias, sums, strict=False)]

        return step

    def run(self, batch: Batch) -> Floats:
        inputs = self._matrix(batch)
        leaves = self._masks.many(inputs) if self._masks else self._walk(inputs)
        return self._total(self._values.take(leaves, 0))

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        trees, inputs, size = self._trees, self._matrix(batch), batch.size
        weights = credit.reshape(size, len(trees.starts), -1)
        group = trees.starts.searchsorted(np.arange(len(trees.roots)), side="right") - 1
        rows, tree = np.nonzero(np.any(weights, axis=2).take(group, axis=1))
        weights = weights[rows, group[tree]]
        by_input = np.zeros(inputs.shape)
        for walkers, nodes, reached in self._steps(inputs, rows, trees.roots[tree]):
            change = np.vecdot(trees.value[reached] - trees.value[nodes], weights[walkers])
            np.add.at(by_input.ravel(), self._row[nodes] * size + rows[walkers], change)
        by_input /= trees.divisor
        yield from zip(self._inputs, by_input, strict=False)
        for slot, term_rows in zip(self._texts, self._term_rows, strict=True):
            found, total = batch[slot], by_input[term_rows[term_rows < self._size - 1]].sum(axis=0)
            yield slot, TermCredits(total, by_input[term_rows[found.terms], found.rows])

    def _matrix(self, batch: Batch) -> Floats:
        inputs = np.zeros((self._size, batch.size))
        for row, slot in enumerate(self._inputs):
            inputs[row] = batch.once(slot)
        for slot, rows in zip(self._texts, self._term_rows, strict=True):
            found = batch[slot]
            inputs[rows[found.terms], found.rows] = found.values
        return inputs

    def _total(self, values: Floats) -> Floats:
        """From (rows, trees, outputs a tree) to (rows, outputs)."""
        sums = np.add.reduceat(values, self._trees.starts, axis=1).reshape(len(values), -1)
        total: Floats = self._trees.bias + sums / self._trees.divisor
        return total

    def _walk(self, inputs: Floats) -> Integers:
        """The leaves, as (rows, trees)."""
        size, roots = inputs.shape[1], self._trees.roots
        # One tree's walkers lie together, so that its nodes stay in the processor's cache.
        leaves = roots.repeat(size)
        rows = np.tile(np.arange(size), len(roots))
        for walkers, _, reached in self._steps(inputs, rows, leaves.copy()):
            leaves[walkers] = reached
        return leaves.reshape(-1, size).T

    def _steps(
        self, inputs: Floats, rows: Integers, nodes: Integers
    ) -> Iterator[tuple[Integers, Integers, Integers]]:
        """Each step down: which walkers took it, from which nodes and to which."""
        trees, flat, size = self._trees, inputs.ravel(), inputs.shape[1]
        has_gaps = np.isnan(inputs[: len(self._inputs)]).any()
        walkers = np.arange(len(nodes))
        while len(moving := self._is_split.take(nodes).nonzero()[0]):
            walkers, rows, nodes = walkers.take(moving), rows.take(moving), nodes.take(moving)
            for _ in range(_STEPS_BETWEEN_SWEEPS):
                x = flat.take(self._row.take(nodes) * size + rows)
                left = x <= trees.threshold.take(nodes)
                if len(trees.subsets):
                    at = ((trees.subset.take(nodes) >= 0) & (x == x)).nonzero()[0]
                    left[at] = trees.subsets[trees.subset[nodes[at]], x[at].astype(np.intp)]
                if has_gaps:
                    at = np.isnan(x).nonzero()[0]
                    left[at] = trees.gap_left.take(nodes.take(at))
                reached = self._children.take(nodes + nodes + left)
                yield walkers, nodes, reached
                nodes = reached
