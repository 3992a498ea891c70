"""A head of decision trees, which `kernels/trees.c` scores."""

from ctypes import c_double
from struct import Struct
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from fitserve.scoring import kernels
from fitserve.scoring.crosses import Cross, CrossTables
from fitserve.scoring.forest import Forest
from fitserve.scoring.graph import picker
from fitserve.scoring.heads import Head, Layout
from fitserve.scoring.kernels import has_form
from fitserve.scoring.steps import Array, Batch, Context, Credits, Floats, Integers, RowStep
from fitserve.scoring.text import TermCredits


class Trees(Head):
    """Each output is its bias plus the sum of its trees' leaves, divided by `divisor`.

    A row goes left when its input is at most the threshold or, at a node that has members, when its
    input, rounded down, is one of them. A child comes after its parent. The crosses' values count
    as further inputs, after the terms.
    """

    smooth: ClassVar[bool] = False

    kind: Literal["trees"] = "trees"
    bias: Array = Field(description="(outputs,)")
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
    crosses: tuple[Cross, ...] = ()

    def fits(self, numbers: int, terms: int) -> bool:
        if not (self._has_forms() and all(cross.fits(numbers) for cross in self.crosses)):
            return False
        nodes, splits = len(self.input), np.flatnonzero(self.input >= 0)
        children = np.stack([self.left[splits], self.right[splits]])
        return bool(
            (children > splits).all()
            and np.array_equal(np.sort(np.append(children, self.roots)), np.arange(nodes))
            and not np.isnan(self.threshold[splits]).any()
            and self.input.min() >= -1
            and self.input.max() < numbers + terms + self._crossed
            and np.isin(self.members[:, 0], splits).all()
            and ((self.members >= 0) & (self.members < 2**31)).all()
            and self.starts[0] == 0
            and (self.starts < np.append(self.starts[1:], len(self.roots))).all()
        )

    def baseline(self) -> Floats:
        biases = self.bias.reshape(len(self.starts), -1) * self.divisor
        outputs = zip(biases, np.split(self.value[self.roots], self.starts[1:]), strict=True)
        kind = np.float32 if self.float32 else np.float64
        sums = [np.vstack(own).cumsum(axis=0, dtype=kind)[-1] for own in outputs]
        return np.concatenate(sums, dtype=np.float64) / self.divisor

    def moved(self, positions: Integers, size: int) -> Self:
        # The last place keeps a leaf's -1.
        places = np.concatenate([positions, size + np.arange(self._crossed), [-1]])
        crosses = tuple(cross.moved(positions) for cross in self.crosses)
        return self.model_copy(update={"input": places[self.input], "crosses": crosses})

    def thresholds(self) -> tuple[Integers, Floats]:
        splits = self.input >= 0
        return self.input[splits], self.threshold[splits]

    def with_thresholds(self, values: Floats) -> Self:
        thresholds = self.threshold.copy()
        thresholds[self.input >= 0] = values
        return self.model_copy(update={"threshold": thresholds})

    def prepare(self, context: Context) -> "TreesRunner":
        return TreesRunner(self, self.layout(context))

    @property
    def _crossed(self) -> int:
        return sum(cross.width for cross in self.crosses)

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


class TreesRunner:
    """Its input matrix has a row for each number and term that is read, one spare row for all
    other terms, and then a row for each value of a cross."""

    def __init__(self, trees: Trees, layout: Layout) -> None:
        is_read = np.zeros(layout.size, dtype=np.bool_)
        is_read[trees.input[(trees.input >= 0) & (trees.input < layout.size)]] = True
        is_read[[at for cross in trees.crosses for at in cross.inputs]] = True
        self._spare = int(is_read.sum())
        rows = np.where(is_read, is_read.cumsum() - 1, self._spare)
        self._numbers = [slot for slot, read in zip(layout.numbers, is_read, strict=False) if read]
        self._texts = list(zip(layout.texts, (rows[at] for at in layout.term_ranges), strict=True))
        self._crosses = CrossTables(trees.crosses, rows)
        self._size = self._spare + 1 + self._crosses.width
        rows = np.concatenate([rows, np.arange(self._spare + 1, self._size), [self._spare]])
        self._forest = Forest(trees, rows[trees.input])
        self._outputs, self._divisor = len(trees.bias), trees.divisor
        self._baseline = trees.baseline() if trees.float32 else None
        self.sources = (*self._numbers, *layout.texts)
        # The input matrix is one array, where other steps' cells each stand for several.
        self.cells = self._size // 4 + self._outputs
        self.work = 0.001 * (self._forest.steps + 4 * self._size + 20 * self._crosses.count)

    def one(self, *at: int) -> RowStep:
        count, forest, crosses = len(self._numbers), self._forest, self._crosses
        numbers_of, write = picker(at[:count]), Struct(f"{count}d").pack_into
        texts = [(place, rows) for place, (_, rows) in zip(at[count:], self._texts, strict=True)]
        new_matrix, new_sums = c_double * self._size, c_double * self._outputs

        def step(row: list[Any]) -> list[float]:
            matrix, sums = new_matrix(), new_sums()
            write(matrix, 0, *numbers_of(row))
            for place, rows in texts:
                terms, values = row[place]
                np.frombuffer(memoryview(matrix))[rows[terms]] = values
            if crosses.count:
                kernels.row.look_up_crosses(crosses, crosses.count, matrix, self._spare + 1, 1)
            if not kernels.row.score_trees(forest, matrix, 1, sums):
                raise MemoryError
            return sums[:]

        return step

    def run(self, batch: Batch) -> Floats:
        return self._sums(self._matrix(batch))

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        matrix = self._matrix(batch)
        weights, credits = np.ascontiguousarray(credit / self._divisor), np.zeros(matrix.shape)
        if weights.shape != (batch.size, self._outputs):
            raise ValueError("the credit does not fit the trees' outputs")
        if not kernels.batch.explain_trees(self._forest, matrix, batch.size, weights, credits):
            raise MemoryError
        if self._baseline is not None:
            # What the sum lost to rounding goes to the input that it changes least: the strongest.
            whole = np.vecdot(self._sums(matrix) - self._baseline, credit)
            strongest = np.abs(credits).argmax(axis=0), np.arange(batch.size)
            credits[strongest] += whole - np.ascontiguousarray(credits.T).sum(axis=1)
        for row, share in self._crosses.shared_out(credits[self._spare + 1 :]):
            credits[row] += share
        yield from zip(self._numbers, credits, strict=False)
        for slot, rows in self._texts:
            found, total = batch[slot], credits[rows[rows < self._spare]].sum(axis=0)
            yield slot, TermCredits(total, credits[rows[found.terms], found.rows])

    def _matrix(self, batch: Batch) -> Floats:
        matrix, crosses = np.zeros((self._size, batch.size)), self._crosses
        for row, slot in enumerate(self._numbers):
            matrix[row] = batch.once(slot)
        for slot, rows in self._texts:
            found = batch[slot]
            matrix[rows[found.terms], found.rows] = found.values
        kernels.batch.look_up_crosses(crosses, crosses.count, matrix, self._spare + 1, batch.size)
        return matrix

    def _sums(self, matrix: Floats) -> Floats:
        sums = np.empty((self._outputs, matrix.shape[1]))
        if not kernels.batch.score_trees(self._forest, matrix, matrix.shape[1], sums):
            raise MemoryError
        return sums.T
