"""What all heads have in common. A head is a fitted model: it makes a vector of numbers and terms.

Its sources are numbers and then terms. Its own arrays count them as one row of a matrix, in which
each text takes a position for every term of its vocabulary.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fitserve.scoring.steps import NUMBER, Context, Floats, Integers, Shape, Step, require


@dataclass(frozen=True)
class Layout:
    """The slots that a head reads, and where each text's terms lie among its `size` positions."""

    numbers: tuple[int, ...]
    texts: tuple[int, ...]
    term_ranges: tuple[slice, ...]
    size: int


class Head(Step):
    smooth: ClassVar[bool] = True
    """Whether an input's credit shrinks to nothing as the input nears its mean."""

    def fits(self, numbers: int, terms: int) -> bool:
        """Whether its arrays fit each other, and so many inputs."""
        raise NotImplementedError

    def baseline(self) -> Floats:
        """Its outputs for the average row, where explanations start."""
        raise NotImplementedError

    def moved(self, positions: Integers, size: int) -> Self:
        """The head that finds its input `i` at `positions[i]` of `size`, and ignores the rest."""
        raise NotImplementedError

    def centred(self, means: Callable[[], Floats]) -> Self:
        """The head with the means of its numbers over the training rows, if it needs them."""
        return self

    def thresholds(self) -> tuple[Integers, Floats]:
        """The positions of inputs, and the values of each at which its outputs jump."""
        return np.zeros(0, dtype=np.int64), np.zeros(0)

    def with_thresholds(self, values: Floats) -> Self:
        """The head with other values in place of those that `thresholds` gives."""
        return self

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
