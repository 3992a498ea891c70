"""The head of a support vector machine with a kernel."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from fitserve.scoring.heads import Layout, SmoothHead
from fitserve.scoring.outputs import secants
from fitserve.scoring.steps import Array, Batch, Context, Credits, Floats, Integers, RowStep, picker
from fitserve.scoring.text import TermCredits

# Up to this `gamma * |vector|²`, a distance may be taken from a dot product, which is much faster.
_LARGEST_EXPANDED = 100

# One row's terms: their positions, and their values.
Found = tuple[Integers, Floats]


class SupportVectors(SmoothHead):
    """One output for each pair of groups: its bias plus the weighted kernels of both groups.

    Against group j, group i's vectors take row j of `weights`, or row j - 1 if j is the later. The
    `kernel` is `rbf`, `exp(-gamma * distance²)`; `poly`, `(gamma * dot + offset) ** degree`; or
    `sigmoid`, `tanh(gamma * dot + offset)`. Pairs are in the order (0, 1), (0, 2), ..., (1, 2).
    """

    kind: Literal["support_vectors"] = "support_vectors"
    kernel: Literal["rbf", "poly", "sigmoid"]
    gamma: float
    offset: float
    degree: int = Field(ge=0)
    groups: Array = Field(description="(groups,), how many vectors each has. They lie in order.")
    weights: Array = Field(description="(groups - 1, vectors)")
    vector: Array = Field(description="(entries,), the vector of each entry that is not 0.")
    input: Array = Field(description="(entries,), its number or term.")
    value: Array = Field(description="(entries,)")
    read: Array = Field(description="(numbers and terms,), whether each counts in a distance.")

    def fits(self, numbers: int, terms: int) -> bool:
        groups, vectors = len(self.groups), self.groups.sum()
        return bool(
            self.weights.shape == (groups - 1, vectors)
            and self.bias.shape == (groups * (groups - 1) // 2,)
            and (self.means.shape, self.read.shape) == ((numbers,), (numbers + terms,))
            and self.vector.shape == self.input.shape == self.value.shape == (self.value.size,)
            and ((self.vector >= 0) & (self.vector < vectors)).all()
            and ((self.input >= 0) & (self.input < numbers + terms)).all()
            and (self.groups >= 0).all()
        )

    def baseline(self) -> Floats:
        outputs: Floats = _Kernels(self).outputs(self.means[None], [])[0]
        return outputs

    def term_sizes(self) -> Floats:
        return super().term_sizes() + float(np.linalg.norm(self.weights))

    def moved(self, positions: Integers, size: int) -> Self:
        read = np.zeros(size, dtype=np.bool_)
        read[positions] = True
        return self.model_copy(update={"input": positions[self.input], "read": read})

    def prepare(self, context: Context) -> "SupportVectorsRunner":
        return SupportVectorsRunner(self, self.layout(context))


class _Kernels:
    """The vectors' numbers as a matrix, and their terms as a list of vectors for each term."""

    def __init__(self, head: SupportVectors) -> None:
        self._head, count, size = head, len(head.means), head.weights.shape[1]
        self._is_radial, is_term = head.kernel == "rbf", head.input >= count
        numbers = np.zeros((size, count))
        numbers[head.vector[~is_term], head.input[~is_term]] = head.value[~is_term]
        self._origin = head.means * self._is_radial
        self._numbers = numbers - self._origin
        self._squares = np.vecdot(self._numbers, self._numbers)
        self._is_expanded = head.gamma * self._squares.max(initial=0) <= _LARGEST_EXPANDED
        self._term_squares = np.bincount(head.vector[is_term], head.value[is_term] ** 2, size)
        self._groups = [slice(*ends) for ends in pairwise([0, *head.groups.cumsum()])]
        self._pairs = np.triu_indices(len(head.groups), 1)

    def outputs(self, x: Floats, texts: Sequence[Found]) -> Floats:
        """From (rows, numbers) and each row's terms, if the head reads any, to (rows, pairs)."""
        kernels, weights = self._kernel(self._arguments(x, texts)), self._head.weights
        sums = np.array([np.matvec(weights[:, own], kernels[:, own]) for own in self._groups])
        first, second = self._pairs
        outputs: Floats = (sums[first, :, second - 1] + sums[second, :, first]).T + self._head.bias
        return outputs

    def credits(
        self, x: Floats, texts: Sequence[Found], credit: Floats
    ) -> tuple[Floats, list[Floats]]:
        """What each number adds, and each row's terms: its part in each kernel's argument."""
        head, (first, second) = self._head, self._pairs
        by_group = np.zeros((len(head.groups), len(x), len(head.weights)))
        by_group[first, :, second - 1] = by_group[second, :, first] = credit.T
        parts = zip(by_group, self._groups, strict=True)
        slopes = head.gamma * np.hstack([own @ head.weights[:, group] for own, group in parts])
        slopes *= secants(
            self._kernel, self._arguments(x, texts), self._arguments(head.means[None], [])
        )
        totals, numbers = slopes.sum(axis=1), slopes @ self._numbers

        def parts_of(distances: Floats, products: Floats, total: Any) -> Floats:
            return distances * (distances * total - 2 * products if self._is_radial else products)

        terms = []
        for (found, values), own, total in zip(texts, slopes, totals, strict=False):
            term, vector, value = self._entries(found)
            products = np.bincount(term, own[vector] * value, len(found)).astype(np.float64)
            terms.append(parts_of(values, products, total))
        return parts_of(x - head.means, numbers, totals[:, None]), terms

    def _arguments(self, x: Floats, texts: Sequence[Found]) -> Floats:
        """`gamma` times each vector's squared distance or dot product, as (rows, vectors)."""
        x = x - self._origin
        if not self._is_radial:
            sums = np.matvec(self._numbers, x)
        elif self._is_expanded:
            sums = np.matvec(self._numbers, -2 * x)
            sums += self._squares + self._term_squares
            sums += np.vecdot(x, x)[:, None]
        else:
            differences = (self._numbers - row for row in x)
            sums = np.array([np.vecdot(own, own) for own in differences]) + self._term_squares
        for own, (found, values) in zip(sums, texts, strict=False):
            term, vector, value = self._entries(found)
            products = np.bincount(vector, value * values[term], len(own))
            own += np.square(values).sum() - 2 * products if self._is_radial else products
        sums *= self._head.gamma
        arguments: Floats = sums
        return arguments

    def _kernel(self, arguments: Floats) -> Floats:
        if self._is_radial:
            return np.exp(-arguments)
        shifted = arguments + self._head.offset
        return np.tanh(shifted) if self._head.kernel == "sigmoid" else shifted**self._head.degree

    @cached_property
    def _by_input(self) -> tuple[Integers, Integers, Floats]:
        order = self._head.input.argsort(kind="stable")
        return self._head.input[order], self._head.vector[order], self._head.value[order]

    def _entries(self, found: Integers) -> tuple[Integers, Integers, Floats]:
        """The vectors' entries for some terms: which of these each is for, its vector and value."""
        inputs, vectors, values = self._by_input
        starts = inputs.searchsorted(found)
        counts = inputs.searchsorted(found, side="right") - starts
        term = np.arange(len(found)).repeat(counts)
        at = np.arange(len(term)) + (starts - counts.cumsum() + counts)[term]
        return term, vectors[at], values[at]


class SupportVectorsRunner:
    def __init__(self, head: SupportVectors, layout: Layout) -> None:
        self.sources, self._layout, self._kernels = head.sources, layout, _Kernels(head)
        self._read = head.read
        self.cells = head.weights.shape[1] + len(layout.numbers) + 2 * len(head.bias)
        by_vector = 0.01 + 0.0005 * (len(layout.numbers) + len(head.weights))
        self.work = head.weights.shape[1] * (by_vector + 0.05 * len(layout.texts))

    def one(self, *at: int) -> RowStep:
        count = len(self._layout.numbers)
        numbers, texts = picker(at[:count]), at[count:]
        outputs = np.errstate(all="ignore")(self._kernels.outputs)

        def step(row: list[Any]) -> Any:
            found = [self._joined([row[text] for text in texts])] if texts else []
            return outputs(np.array([numbers(row)], dtype=np.float64), found)[0].tolist()

        return step

    def run(self, batch: Batch) -> Floats:
        found = [*map(self._joined, self._rows_terms(batch))]
        return self._kernels.outputs(batch.matrix(self._layout.numbers), found)

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        layout, rows = self._layout, [*self._rows_terms(batch)]
        found = [*map(self._joined, rows)]
        numbers, terms = self._kernels.credits(batch.matrix(layout.numbers), found, credit)
        yield from zip(layout.numbers, numbers.T, strict=True)
        ends = (np.cumsum([len(positions) for positions, _ in row]) for row in rows)
        by_text = zip(*map(np.split, terms, ends), strict=True)
        for slot, own in zip(layout.texts, by_text, strict=False):
            yield slot, TermCredits(np.array([row.sum() for row in own]), np.concatenate(own))

    def _rows_terms(self, batch: Batch) -> Iterator[Sequence[Found]]:
        """For each row, what each text gives."""
        texts = []
        for found in (batch[slot] for slot in self._layout.texts):
            starts = found.rows.searchsorted(np.arange(1, batch.size))
            texts.append(
                zip(np.split(found.terms, starts), np.split(found.values, starts), strict=True)
            )
        return zip(*texts, strict=True)

    def _joined(self, texts: Sequence[Found]) -> Found:
        ranges = zip(texts, self._layout.term_ranges, strict=True)
        positions = np.concatenate([terms + own.start for (terms, _), own in ranges])
        return positions, np.concatenate([values for _, values in texts]) * self._read[positions]
