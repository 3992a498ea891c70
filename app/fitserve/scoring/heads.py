"""What all heads have in common, and the simplest: that of Gaussian naive Bayes.

A head is a fitted model, which makes a vector of its sources: numbers and then terms. Its arrays
count them as one row of a matrix, in which a text has a position for each of its terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field

from fitserve.scoring.steps import (
    NUMBER,
    Array,
    Batch,
    Context,
    Credits,
    Floats,
    Integers,
    RowStep,
    Runner,
    Shape,
    Step,
    picker,
    require,
)


@dataclass(frozen=True)
class Layout:
    """The slots that a head reads, and where each text's terms lie among its `size` positions."""

    numbers: tuple[int, ...]
    texts: tuple[int, ...]
    term_ranges: tuple[slice, ...]
    size: int


class Head(Step):
    bias: Array = Field(description="(outputs,)")

    def fits(self, numbers: int, terms: int) -> bool:
        """Whether its arrays fit each other, and so many inputs."""
        raise NotImplementedError

    def baseline(self) -> Floats:
        """Its outputs for the average row, where explanations start."""
        raise NotImplementedError

    def moved(self, positions: Integers, size: int) -> Self:
        """The head that finds its input `i` at `positions[i]` of `size`, and ignores the rest."""
        raise NotImplementedError

    def term_sizes(self) -> Floats:
        """About how large the terms of each output are. Where they cancel out, rounding stays."""
        return np.abs(self.bias) + 1

    def shape(self, sources: Sequence[Shape]) -> Shape:
        numbers = sources.count(NUMBER)
        require(all(source.kind == "terms" for source in sources[numbers:]), self)
        require(self.fits(numbers, sum(source.size for source in sources[numbers:])), self)
        return Shape("vector", len(self.baseline()))

    def layout(self, context: Context) -> Layout:
        shapes = [context.shapes[slot] for slot in self.sources]
        count = shapes.count(NUMBER)
        ends = np.cumsum([count, *(shape.size for shape in shapes[count:])]).tolist()
        ranges = tuple(map(slice, ends, ends[1:]))
        return Layout(self.sources[:count], self.sources[count:], ranges, ends[-1])


class SmoothHead(Head):
    """A head with no jumps, whose explanations start from the average row."""

    means: Array = Field(description="(numbers,), over the training rows.")


class Gaussians(SmoothHead):
    """Each output is its bias less half the sum of `(x - centres)² / variances`."""

    kind: Literal["gaussians"] = "gaussians"
    centres: Array = Field(description="(outputs, numbers)")
    variances: Array = Field(description="(outputs, numbers)")

    @property
    def cells(self) -> int:
        return self.centres.size

    @property
    def work(self) -> float:
        return 0.004 * self.cells

    def fits(self, numbers: int, terms: int) -> bool:
        shapes = {self.centres.shape, self.variances.shape, (*self.bias.shape, *self.means.shape)}
        return not terms and shapes == {(len(self.bias), numbers)}

    def baseline(self) -> Floats:
        return self._outputs(self.means)

    def moved(self, positions: Integers, size: int) -> Self:
        return self

    def prepare(self, context: Context) -> Runner:
        return self

    def one(self, *at: int) -> RowStep:
        pick, outputs = picker(at), np.errstate(all="ignore")(self._outputs)
        return lambda row: outputs(np.array(pick(row))).tolist()

    def run(self, batch: Batch) -> Floats:
        return self._outputs(batch.matrix(self.sources))

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        changes = self._squares(self.means) - self._squares(batch.matrix(self.sources))
        return zip(self.sources, np.vecmat(credit, changes).T / 2, strict=True)

    def _squares(self, x: Floats) -> Floats:
        squares: Floats = np.square(x[..., None, :] - self.centres) / self.variances
        return squares

    def _outputs(self, x: Floats) -> Floats:
        outputs: Floats = self.bias - self._squares(x).sum(axis=-1) / 2
        return outputs
