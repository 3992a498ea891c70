"""A head of decision trees, which `kernels/trees.c` scores, and the tables that it may read."""

import math
import struct
from collections.abc import Iterator, Sequence
from ctypes import c_double
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from fitserve.scoring import kernels
from fitserve.scoring.forest import Forest, Game
from fitserve.scoring.heads import Layout
from fitserve.scoring.kernels import Struct, has_form, records
from fitserve.scoring.nodes import Nodes, starts_of
from fitserve.scoring.steps import (
    Array,
    Batch,
    Context,
    Credits,
    Floats,
    Integers,
    Record,
    RowStep,
    picker,
)
from fitserve.scoring.text import TermCredits

MULTIPLIER = 0x4906BA494954CB65
_BUCKETS_A_KEY = 4


class Cross(Record):
    """Gives the row of `values` for the key of its parts, or the last row if `keys` lacks that.

    A part is an input as a whole number (0 if it is NaN or does not fit 32 bits) or, if it has a
    range, 1 where `low < input <= high` and otherwise 0. The key starts at 0, and each part makes
    it `M * (key + M * part)` in signed 64 bits, where M is `MULTIPLIER`.
    """

    inputs: tuple[int, ...] = Field(min_length=1)
    ranges: tuple[tuple[float, float] | None, ...] = Field(description="One for each input.")
    keys: Array = Field(description="(keys,), in rising order.")
    values: Array = Field(description="(keys + 1, width)")

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def fits(self, numbers: int) -> bool:
        return (
            all(0 <= at < numbers for at in self.inputs)
            and len(self.ranges) == len(self.inputs)
            and has_form(self.keys, np.int64, None)
            and has_form(self.values, np.float64, len(self.keys) + 1, None)
            and bool((self.keys[:-1] < self.keys[1:]).all())
        )

    def moved(self, positions: Integers) -> Self:
        return self.model_copy(update={"inputs": tuple(positions[[*self.inputs]].tolist())})


class CrossTables:
    """The kernel's array of `Cross`. `rows` is the row of the input matrix for each input."""

    def __init__(self, crosses: Sequence[Cross], rows: Integers) -> None:
        self.parts = [rows[[*cross.inputs]] for cross in crosses]
        self.categories = [
            parts[[not bounds for bounds in cross.ranges]] if None in cross.ranges else parts
            for parts, cross in zip(self.parts, crosses, strict=True)
        ]
        """Of each cross's parts, those that CatBoost's SHAP values credit."""
        self._widths = [cross.width for cross in crosses]
        self._structs = [*map(_laid_out, crosses, self.parts)]
        self._as_parameter_ = b"".join(map(bytes, self._structs))
        self.count, self.width = len(crosses), sum(self._widths)

    def players(self, first: int) -> Integers:
        """Each row's player, if the crosses' values start at the row `first`.

        As in CatBoost, all values of the same categories are one player. That is their first row.
        """
        rows: dict[tuple[int, ...], int] = {}
        players = [*range(first)]
        for parts, width in zip(self.categories, self._widths, strict=True):
            if width:
                players += [rows.setdefault(tuple(sorted(parts)), len(players))] * width
        return np.array(players)

    def shared_out(self, credits: Floats, among: list[Integers]) -> Iterator[tuple[int, Floats]]:
        """From the credits of the crosses' values to rows of inputs. Parts get equal shares."""
        ends = np.cumsum(self._widths, dtype=np.intp)
        for parts, own in zip(among, np.split(credits, ends), strict=False):
            share = sum(own, start=np.zeros(credits.shape[1])) / len(parts)
            yield from ((row, share) for row in parts)


def _laid_out(cross: Cross, parts: Integers) -> Struct:
    low, high = np.array([bounds or (math.nan, math.nan) for bounds in cross.ranges], float).T
    order = cross.keys.view(np.uint64).argsort()
    keys, count = cross.keys.view(np.uint64)[order], _BUCKETS_A_KEY * len(order) + 1
    sizes = np.bincount(((keys >> 32) * count >> 32).astype(np.intp), minlength=count)
    return Struct(
        parts=records(input=parts, low=low, high=high),
        keys=keys,
        values=cross.values[np.append(order, -1)],
        firsts=np.minimum(starts_of(sizes), len(keys) - sizes.max()).astype(np.int32),
        bucket_count=count,
        reach=int(sizes.max()),
        part_count=len(parts),
        key_count=len(cross.keys),
        width=cross.width,
    )


class Trees(Nodes):
    """`Nodes`, for which the values of the `crosses` count as further inputs, after the terms."""

    smooth: ClassVar[bool] = False

    kind: Literal["trees"] = "trees"
    crosses: tuple[Cross, ...] = ()

    def fits(self, numbers: int, terms: int) -> bool:
        crosses_fit = all(cross.fits(numbers) for cross in self.crosses)
        return crosses_fit and self.can_be_walked(numbers + terms + self._crossed)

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

    def prepare(self, context: Context) -> "TreesRunner":
        return TreesRunner(self, self.layout(context))

    @property
    def _crossed(self) -> int:
        return sum(cross.width for cross in self.crosses)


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
        self._forest = Forest(trees, rows[trees.input], self._crosses.players(self._spare + 1))
        self._outputs, self._divisor = len(trees.bias), trees.divisor
        self._baseline = trees.baseline() if trees.float32 else None
        self.sources = (*self._numbers, *layout.texts)
        # The input matrix is one array, where other steps' cells each stand for several.
        self.cells = self._size // 4 + self._outputs
        self.work = 0.001 * (self._forest.batch_steps + 4 * self._size + 20 * self._crosses.count)
        self.shap_work = 0.001 * self._forest.game.steps if self._forest.game else None
        """None if the trees have no covers, and so no SHAP values."""

    def one(self, *at: int) -> RowStep:
        count, forest, crosses = len(self._numbers), self._forest, self._crosses
        numbers_of, write = picker(at[:count]), struct.Struct(f"{count}d").pack_into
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
        return self._credits(None, batch, credit)

    def shap(self, batch: Batch, credit: Floats) -> Credits:
        """`explain` by SHAP values, for trees that have covers."""
        assert self._forest.game
        return self._credits(self._forest.game, batch, credit)

    def _credits(self, game: Game | None, batch: Batch, credit: Floats) -> Credits:
        matrix = self._matrix(batch)
        weights, credits = np.ascontiguousarray(credit / self._divisor), np.zeros(matrix.shape)
        if weights.shape != (batch.size, self._outputs):
            raise ValueError("the credit does not fit the trees' outputs")
        if not kernels.batch.explain_trees(
            self._forest, game, matrix, batch.size, weights, credits
        ):
            raise MemoryError
        if self._baseline is not None:
            # What the sum lost to rounding goes to the input that it changes least: the strongest.
            whole = np.vecdot(self._sums(matrix) - self._baseline, credit)
            strongest = np.abs(credits).argmax(axis=0), np.arange(batch.size)
            credits[strongest] += whole - np.ascontiguousarray(credits.T).sum(axis=1)
        parts = self._crosses.categories if game else self._crosses.parts
        for row, share in self._crosses.shared_out(credits[self._spare + 1 :], parts):
            credits[row] += share
        yield from zip(self._numbers, credits, strict=False)
        for slot, rows in self._texts:
            found, total = batch[slot], credits[rows[rows < self._spare]].sum(axis=0)
            yield slot, TermCredits(total, credits[rows[found.terms], found.rows])

    def _matrix(self, batch: Batch) -> Floats:
        matrix, crosses = np.empty((self._size, batch.size)), self._crosses
        matrix[len(self._numbers) : self._spare + 1] = 0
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
