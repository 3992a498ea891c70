"""Runs a head of trees: by leaf masks where those fit, or else by walking all trees in step."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fitserve.scoring.features import Columns, Floats, Integers
from fitserve.scoring.linear import RowForm
from fitserve.scoring.masks import LeafMasks
from fitserve.scoring.plan import Plan, Trees
from fitserve.scoring.text import Terms, Vectorizer

# Walkers that have reached a leaf stay there, and are set aside after so many steps.
_STEPS_BETWEEN_SWEEPS = 4


class TreesHead:
    """Its input matrix has a row for each input or term that some tree tests."""

    def __init__(self, plan: Plan, trees: Trees, texts: list[Vectorizer]) -> None:
        self._trees, self._texts, self._slots = trees, texts, plan.slots()
        self._is_split = trees.input >= 0
        tested = np.flatnonzero(np.bincount(trees.input[self._is_split]))
        self._inputs = [plan.inputs[at] for at in tested[tested < len(plan.inputs)]]
        # What no tree tests goes to one spare row at the end.
        self._size = len(tested) + 1
        rows = np.full(len(plan.inputs) + sum(len(t.terms) for t in plan.texts) + 1, len(tested))
        rows[tested] = np.arange(len(tested))
        self._term_rows = [rows[terms] for terms in plan.term_ranges()]
        self._row = rows[trees.input]
        own = np.arange(len(trees.input))
        self._children = np.where(self._is_split, [trees.right, trees.left], own).T.ravel()
        self._masks = LeafMasks.if_worthwhile(trees, np.where(self._is_split, self._row, -1))
        self._values = trees.value[self._masks.leaves] if self._masks else trees.value
        self.baseline = self._total(trees.value[trees.roots][None])[0]
        self.width = max(
            # The input matrix is one array, where the other cells each stand for several.
            self._size // 8 + len(self._slots.needed(self._inputs)),
            len(trees.roots) * (trees.value.shape[1] + 2),
            self._masks.words if self._masks else 0,
        )

    def row_form(self) -> RowForm:
        inputs_of, masks = self._slots.row_form(self._inputs), self._masks
        leaf_values, starts = self._values, self._trees.starts
        bias, divisor = self._trees.bias.tolist(), self._trees.divisor

        def one(values: Sequence[Any]) -> list[float]:
            inputs: Any = inputs_of(values)
            if self._texts or not masks:
                inputs = np.append(inputs, np.zeros(self._size - len(inputs)))
                for text, rows in zip(self._texts, self._term_rows, strict=True):
                    terms, counts = text.one(values[text.column])
                    inputs[rows[terms]] = counts
            leaves = masks.one(inputs) if masks else self._walk(inputs[:, None])[0]
            sums = np.add.reduceat(leaf_values.take(leaves, 0), starts).ravel().tolist()
            return [start + total / divisor for start, total in zip(bias, sums, strict=False)]

        return one

    def many(self, columns: Columns, texts: Sequence[Terms]) -> Floats:
        inputs = self._matrix(columns, texts)
        leaves = self._masks.many(inputs) if self._masks else self._walk(inputs)
        return self._total(self._values.take(leaves, 0))

    def explain(
        self, columns: Columns, texts: Sequence[Terms], outputs: Integers
    ) -> tuple[Floats, list[Floats]]:
        """What each column adds to each row's output, and what each term that was found adds."""
        trees, inputs = self._trees, self._matrix(columns, texts)
        size, count = len(outputs), len(trees.roots)
        group, place = np.divmod(outputs, trees.value.shape[1])
        tree_group = trees.starts.searchsorted(np.arange(count), side="right") - 1
        rows, tree = np.nonzero(group[:, None] == tree_group)
        by_input = np.zeros(inputs.shape)
        for walkers, nodes, reached in self._steps(inputs, rows, trees.roots[tree]):
            row = rows[walkers]
            change = trees.value[reached, place[row]] - trees.value[nodes, place[row]]
            np.add.at(by_input.ravel(), self._row[nodes] * size + row, change)
        by_input /= trees.divisor
        credits = np.zeros((len(columns), size))
        for slot, credit in zip(self._inputs, by_input, strict=False):
            for column, share in self._slots.shares(slot).items():
                credits[column] += share * credit
        by_term = []
        for text, found, term_rows in zip(self._texts, texts, self._term_rows, strict=True):
            credits[text.column] += by_input[term_rows[term_rows < self._size - 1]].sum(axis=0)
            by_term.append(by_input[term_rows[found.terms], found.rows])
        return credits.T, by_term

    def _matrix(self, columns: Columns, texts: Sequence[Terms]) -> Floats:
        inputs, value = np.zeros((self._size, len(columns[0]))), self._slots.batch_form(columns)
        for row, slot in enumerate(self._inputs):
            inputs[row] = value(slot)
        for found, rows in zip(texts, self._term_rows, strict=True):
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
