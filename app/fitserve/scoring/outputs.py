"""Output steps, which make a vector of other vectors: what they share, and the linear ones."""

from collections.abc import Callable, Sequence
from itertools import repeat
from operator import add, mul, truediv
from struct import Struct
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from pydantic import Field

from fitserve.scoring.steps import (
    Array,
    Batch,
    Context,
    Credits,
    Floats,
    RowStep,
    Runner,
    Shape,
    Step,
    require,
)

_MOST_WEIGHTS_IN_PYTHON = 50


class OutputStep(Step):
    """`x` is its sources laid end to end. A subclass gives at least `size` and `many`."""

    sources: tuple[int, ...] = Field(min_length=1)

    def size(self, inputs: int) -> int:
        """How many numbers it makes of so many. Raises ValueError if it takes another count."""
        raise NotImplementedError

    @property
    def rectifies(self) -> bool:
        """Whether it only turns its one source's negative numbers into 0."""
        return False

    @property
    def is_link(self) -> bool:
        """Whether it only puts its first source on another scale, class by class."""
        return False

    def is_linear(self, inputs: int) -> bool:
        """Whether each output is a constant plus a weighted sum of so many inputs."""
        return False

    def work(self, cells: int) -> float:
        """About how many microseconds it takes for a row of so many numbers."""
        return 0.01 * cells

    def many(self, x: Floats) -> Floats:
        """From (rows, inputs) to (rows, outputs)."""
        raise NotImplementedError

    def slopes(self, x: Floats, start: Floats, weights: Floats) -> Floats:
        """For each row, an `s` with `s . (x - start) = weights . (many(x) - many(start))`.

        Unless a step knows better, its inputs are moved one by one, in both orders.
        """
        changes, positions = np.zeros(x.shape), range(x.shape[1])
        for order in (positions, reversed(positions)):
            moved = start.repeat(len(x), axis=0)
            before = np.vecdot(weights, self.many(moved))
            for at in order:
                moved[:, at] = x[:, at]
                after = np.vecdot(weights, self.many(moved))
                changes[:, at] += (after - before) / 2
                before = after
        return np.where(x == start, 0, changes / (x - start))

    def one(self, *at: int) -> RowStep:
        """The form for one row. A step that is often used has a faster one, in plain Python."""
        many, joined = np.errstate(all="ignore")(self.many), joiner(at)
        return lambda row: many(np.array([joined(row)]))[0].tolist()

    def run(self, batch: Batch) -> Floats:
        return self.many(self.inputs(batch))

    def inputs(self, batch: Batch) -> Floats:
        vectors = [batch[source] for source in self.sources]
        x: Floats = np.hstack(vectors) if vectors[1:] else vectors[0]
        return x

    def shape(self, sources: Sequence[Shape]) -> Shape:
        require(all(source.kind == "vector" for source in sources), self)
        return Shape("vector", self.size(sum(source.size for source in sources)))

    def prepare(self, context: Context) -> Runner:
        return _OutputRunner(self, [context.shapes[source].size for source in self.sources])


class _OutputRunner:
    def __init__(self, step: OutputStep, sizes: list[int]) -> None:
        self._step, self._ends = step, np.cumsum(sizes[:-1], dtype=np.intp)
        self.sources = step.sources
        self.cells = max(sum(sizes), step.size(sum(sizes)))
        self.work = step.work(self.cells)

    def one(self, *at: int) -> RowStep:
        return self._step.one(*at)

    def run(self, batch: Batch) -> Floats:
        return self._step.run(batch)

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        slopes = self._step.slopes(self._step.inputs(batch), self._step.inputs(baselines), credit)
        return zip(self._step.sources, np.hsplit(slopes, self._ends), strict=True)


@runtime_checkable
class Layer(Runner, Protocol):
    """A runner that can hand one row's vector to the next as an array, which spares two copies."""

    def one_array(self, *at: int) -> RowStep:
        """`one`, but it gives an array, and its caller silences NumPy's warnings."""


def as_list(step: RowStep) -> RowStep:
    """A layer's `one`, from its `one_array`."""
    return np.errstate(all="ignore")(lambda row: step(row).tolist())


class _LayerRunner(_OutputRunner):
    """A network's layer. For one row it also does the work of the rectifier and layers before."""

    def __init__(self, step: "Affine", before: Layer) -> None:
        super().__init__(step, [step.weights.shape[1]])
        self._layer, self._before, self.sources = step, before, tuple(before.sources)
        self.cells += before.cells
        self.work += before.work

    def one(self, *at: int) -> RowStep:
        return as_list(self.one_array(*at))

    def one_array(self, *at: int) -> RowStep:
        before, times, bias = self._before.one_array(*at), self._layer.weights.dot, self._layer.bias
        zeros = np.zeros(self._layer.weights.shape[1])

        def step(row: list[Any]) -> Any:
            x = before(row)
            # Unlike a maximum, a product keeps an overflow.
            return times(x * (x > zeros)) + bias

        return step


class Affine(OutputStep):
    """`bias + weights @ x`."""

    kind: Literal["affine"] = "affine"
    bias: Array = Field(description="(outputs,)")
    weights: Array = Field(description="(outputs, inputs)")

    def size(self, inputs: int) -> int:
        require(self.weights.shape == (*self.bias.shape, inputs), self)
        return len(self.bias)

    @property
    def is_link(self) -> bool:
        # Of two classes' probabilities, the second says it all.
        own = self.weights[:, 1:] if self.weights.tolist() == [[0, 1]] else self.weights
        return not self.sources[1:] and np.array_equal(np.sign(own), np.eye(len(own)))

    def is_linear(self, inputs: int) -> bool:
        return True

    def work(self, cells: int) -> float:
        return 0.03 + 0.0003 * self.weights.size

    def prepare(self, context: Context) -> Runner:
        rectifier, *others = map(context.steps.get, self.sources)
        if isinstance(rectifier, OutputStep) and rectifier.rectifies and not others:
            before = context.runners.get(rectifier.sources[0])
            if isinstance(before, Layer):
                return _LayerRunner(self, before)
        return super().prepare(context)

    def one(self, *at: int) -> RowStep:
        place, *others = at
        factors, shifts = self.weights.diagonal().tolist(), self.bias.tolist()
        if not others and np.array_equal(self.weights, np.diag(factors)):
            return lambda row: [*map(add, map(mul, factors, row[place]), shifts)]
        if others or self.weights.size > _MOST_WEIGHTS_IN_PYTHON:
            return super().one(*at)
        outputs = list(zip(self.weights.tolist(), shifts, strict=True))
        return lambda row: [sum(map(mul, weights, row[place])) + bias for weights, bias in outputs]

    def many(self, x: Floats) -> Floats:
        # Not a matrix product, whose rounding would depend on how many other rows there are.
        outputs: Floats = np.matvec(self.weights, np.ascontiguousarray(x)) + self.bias
        return outputs

    def slopes(self, x: Floats, start: Floats, weights: Floats) -> Floats:
        return weights @ self.weights


class Average(OutputStep):
    """The weighted mean of vectors of one size."""

    kind: Literal["average"] = "average"
    weights: tuple[float, ...] = Field(description="One for each source.")

    def shape(self, sources: Sequence[Shape]) -> Shape:
        require(len(set(sources)) == 1 and len(self.weights) == len(sources), self)
        require(sum(self.weights) != 0, self)
        return super().shape(sources)

    def size(self, inputs: int) -> int:
        return inputs // len(self.sources)

    @property
    def is_link(self) -> bool:
        return not self.sources[1:]

    def is_linear(self, inputs: int) -> bool:
        return True

    def one(self, *at: int) -> RowStep:
        (first, weight), *others = zip(at, map(repeat, self.weights), strict=True)
        total = repeat(sum(self.weights))

        def step(row: list[Any]) -> list[float]:
            sums = map(mul, weight, row[first])
            for place, own in others:
                sums = map(add, sums, map(mul, own, row[place]))
            return [*map(truediv, sums, total)]

        return step

    def many(self, x: Floats) -> Floats:
        parts = np.hsplit(x, len(self.sources))
        return sum(map(mul, self.weights, parts), start=np.zeros(1)) / sum(self.weights)

    def slopes(self, x: Floats, start: Floats, weights: Floats) -> Floats:
        return np.hstack([weights * own for own in self.weights]) / sum(self.weights)


class Multiply(OutputStep):
    """One number times another, as a rate is by an exposure."""

    kind: Literal["multiply"] = "multiply"
    sources: tuple[int, int]

    def size(self, inputs: int) -> int:
        require(inputs == 2, self)
        return 1

    @property
    def is_link(self) -> bool:
        return True

    def one(self, *at: int) -> RowStep:
        first, second = at
        return lambda row: [row[first][0] * row[second][0]]

    def many(self, x: Floats) -> Floats:
        return x[:, :1] * x[:, 1:]

    def slopes(self, x: Floats, start: Floats, weights: Floats) -> Floats:
        return weights * (x + start)[:, ::-1] / 2


def joiner(at: Sequence[int]) -> Callable[[list[Any]], list[float]]:
    """A function from one row to the vectors at these places, laid end to end."""
    return lambda row: [x for place in at for x in row[place]]


def packer(count: int) -> Callable[..., bytes]:
    """From so many floats to their bytes, which NumPy reads several times faster than a list."""
    return Struct(f"{count}d").pack


def row_sums(x: Floats) -> Floats:
    """As (rows, 1). NumPy's `sum` adds up a lone row in another order than it does many."""
    first, *others = x.T
    total: Floats = sum(others, first)
    return total[:, None]


def secants(function: Callable[[Floats], Floats], x: Floats, start: Floats) -> Floats:
    """The slope, from `start` to `x`, of a function that takes each number on its own."""
    # Closer than this, the quotient would be mostly rounding.
    least = 1e-10 * np.maximum(1, np.abs(start))
    end = np.where(np.abs(x - start) < least, start + np.copysign(least, x - start), x)
    return (function(end) - function(start)) / (end - start)
