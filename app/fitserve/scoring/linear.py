"""A linear head.

To run it, the weights of categories are folded into tables. A category column on its own adds one
entry of its table. Category columns that are multiplied with anything select, by their combination,
the weights of what is left of each product.
"""

import math
from itertools import product
from operator import add, getitem, itemgetter, mul
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from fitserve.schema.columns import CategoryColumn
from fitserve.scoring.features import Lookup, Product
from fitserve.scoring.heads import SmoothHead
from fitserve.scoring.outputs import as_list, packer
from fitserve.scoring.steps import Array, Batch, Context, Credits, Floats, Integers, RowStep, picker
from fitserve.scoring.text import TermCredits, TermWeights

_MAX_FOLDED_WEIGHTS = 50_000
# From so many outputs, as in a network's first layer, a matrix is faster than a loop over them.
_MANY_OUTPUTS = 8


class Linear(SmoothHead):
    """Each output is its bias plus a weighted sum of the inputs."""

    kind: Literal["linear"] = "linear"
    weights: Array = Field(description="(outputs, numbers and terms)")

    def fits(self, numbers: int, terms: int) -> bool:
        shapes = self.weights.shape, self.means.shape
        return shapes == ((*self.bias.shape, numbers + terms), (numbers,))

    def baseline(self) -> Floats:
        total: Floats = self.bias + self.weights[:, : len(self.means)] @ self.means
        return total

    def moved(self, positions: Integers, size: int) -> Self:
        weights = np.zeros((len(self.bias), size))
        weights[:, positions] = self.weights
        return self.model_copy(update={"weights": weights})

    def prepare(self, context: Context) -> "LinearRunner":
        return (LinearRunner if len(self.bias) < _MANY_OUTPUTS else _MatrixRunner)(self, context)


class LinearRunner:
    def __init__(self, head: Linear, context: Context) -> None:
        layout = head.layout(context)
        self._head, self._texts = head, layout.texts
        self._codes = {
            position: column.missing_code + 1
            for position, column in enumerate(context.schema.columns)
            if isinstance(column, CategoryColumn)
        }
        self._term_weights = [TermWeights(head.weights[:, at]) for at in layout.term_ranges]
        self._tables: dict[int, Floats] = {}
        self._table_means: dict[int, Floats] = {}
        self._others: dict[int, int] = {}
        for position, slot in enumerate(layout.numbers):
            if lookup := self._category_lookup(context, slot):
                self._add_to_table(lookup, head.weights[:, position], head.means[position])
            else:
                self._others[position] = slot
        self._crossed, self._factors, self._folded = self._fold(context)
        self._apart = {at: table for at, table in self._tables.items() if at not in self._crossed}
        self.sources = (*self._factors, *self._texts)
        self.cells = len(head.bias)
        self.work = 0.002 * len(head.bias) * (1 + len(self._factors) + len(self._apart))

    def one(self, *at: int) -> RowStep:
        factors_of = picker(at[: len(self._factors)])
        rows = [[(row[0], row[1:]) for row in outputs] for outputs in self._folded.tolist()]
        uncrossed = rows[0]
        key = itemgetter(*self._crossed) if self._crossed else None
        combinations = product(*(range(self._codes[column]) for column in self._crossed))
        folded = {
            codes[0] if len(codes) == 1 else codes: outputs
            for codes, outputs in zip(combinations, rows, strict=True)
        }
        codes_of, tables = picker([*self._apart]), [each.tolist() for each in self._apart.values()]
        texts = list(zip(at[len(self._factors) :], self._term_weights, strict=True))

        def step(row: list[Any]) -> list[float]:
            factors = factors_of(row)
            raw = []
            for bias, weights in folded[key(row)] if key else uncrossed:
                raw.append(sum(map(mul, weights, factors), bias))
            if tables:
                raw = [*map(sum, zip(raw, *map(getitem, tables, codes_of(row))))]  # noqa: B905
            for text, term_weights in texts:
                raw = [*map(add, raw, term_weights.one(*row[text]))]
            return raw

        return step

    def run(self, batch: Batch) -> Floats:
        # No matrix product: its rounding would depend on how many other rows there are.
        size, columns = batch.size, batch.columns
        combination = np.zeros(size if self._crossed else 1, dtype=np.intp)
        for column in self._crossed:
            combination = combination * self._codes[column] + columns[column]
        folded = self._folded.T
        raw: Floats = np.zeros((len(self._head.bias), size)) + folded[0].take(combination, 1)
        for slot, weights in zip(self._factors, folded[1:], strict=True):
            raw += weights.take(combination, 1) * batch.once(slot)
        return self._with_tables_and_texts(batch, raw)

    def _with_tables_and_texts(self, batch: Batch, raw: Floats) -> Floats:
        """From (outputs, rows) to (rows, outputs)."""
        size, columns = batch.size, batch.columns
        for column, table in self._apart.items():
            raw += table.take(columns[column], 0).T
        for slot, term_weights in zip(self._texts, self._term_weights, strict=True):
            raw += term_weights.many(batch[slot], size).T
        return raw.T

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        head = self._head
        for column, table in self._tables.items():
            distances = table[batch.columns[column]] - self._table_means[column]
            yield column, np.vecdot(distances, credit)
        for position, slot in self._others.items():
            slopes = credit @ head.weights[:, position]
            yield slot, slopes * (batch.once(slot) - head.means[position])
        for slot, term_weights in zip(self._texts, self._term_weights, strict=True):
            found = batch[slot]
            own = np.zeros(len(found.terms))
            for output in np.flatnonzero(credit.any(axis=0)):
                own += credit[found.rows, output] * term_weights.by_term[found.terms, output]
            own *= found.values
            total = np.bincount(found.rows, own, batch.size).astype(np.float64)
            yield slot, TermCredits(total, own)

    def _category_lookup(self, context: Context, slot: int) -> Lookup | None:
        feature = context.steps.get(slot)
        if isinstance(feature, Lookup) and feature.sources[0] in self._codes:
            return feature
        return None

    def _by_code(self, lookup: Lookup) -> Floats:
        return lookup.many(np.arange(self._codes[lookup.sources[0]], dtype=np.float64))

    def _add_to_table(self, lookup: Lookup, weights: Floats, mean: float) -> None:
        (column,) = lookup.sources
        if column not in self._tables:
            self._tables[column] = np.zeros((self._codes[column], len(weights)))
            self._table_means[column] = np.zeros(len(weights))
        self._table_means[column] += weights * mean
        if lookup.other == 0:
            codes = [*map(int, lookup.keys)]
            self._tables[column][codes] += np.outer(lookup.values, weights)
        else:
            self._tables[column] += np.outer(self._by_code(lookup), weights)

    def _fold(self, context: Context) -> tuple[list[int], list[int], Floats]:
        """The crossed columns, the factors' slots and (combinations, outputs, 1 + factors)."""
        head = self._head
        terms = {position: self._split(context, slot) for position, slot in self._others.items()}
        crossed = sorted({each.sources[0] for lookups, _ in terms.values() for each in lookups})
        shape = [self._codes[column] for column in crossed]
        factors = len({rest for _, rest in terms.values()}) + 1
        too_large = math.prod(shape) * factors * len(head.bias) > _MAX_FOLDED_WEIGHTS
        if too_large or len(head.bias) >= _MANY_OUTPUTS:
            terms = {position: ([], (slot,)) for position, slot in self._others.items()}
            crossed, shape = [], []
        combinations = math.prod(shape)
        codes = dict(zip(crossed, np.indices(shape).reshape(-1, combinations), strict=True))
        folded: dict[tuple[int, ...], Floats] = {(): np.tile(head.bias, (combinations, 1))}
        for position, (lookups, rest) in terms.items():
            parts = (self._by_code(each)[codes[each.sources[0]]] for each in lookups)
            scale = math.prod(parts, start=np.ones(combinations))
            folded[rest] = folded.get(rest, 0) + np.outer(scale, head.weights[:, position])
        for column in set(crossed) & set(self._tables):
            folded[()] += self._tables[column][codes[column]]
        slots = [
            rest[0] if len(rest) == 1 else context.add(Product(sources=rest))
            for rest in folded
            if rest
        ]
        return crossed, slots, np.stack(list(folded.values()), axis=2)

    def _split(self, context: Context, slot: int) -> tuple[list[Lookup], tuple[int, ...]]:
        """An input as a product of category lookups and of other slots."""
        feature = context.steps.get(slot)
        sources = feature.sources if isinstance(feature, Product) else (slot,)
        found = {source: self._category_lookup(context, source) for source in sources}
        lookups = [lookup for source in sources if (lookup := found[source])]
        return lookups, tuple(source for source in sources if not found[source])


class _MatrixRunner(LinearRunner):
    """For a head of many outputs, in which no columns are crossed."""

    def __init__(self, head: Linear, context: Context) -> None:
        super().__init__(head, context)
        self._bias, self._weights = self._folded[0, :, 0].copy(), self._folded[0, :, 1:].copy()
        self.cells += len(self._factors)
        self.work /= 4

    def one(self, *at: int) -> RowStep:
        return as_list(self.one_array(*at))

    def one_array(self, *at: int) -> RowStep:
        factors_of, pack = picker(at[: len(self._factors)]), packer(len(self._factors))
        texts = list(zip(at[len(self._factors) :], self._term_weights, strict=True))
        # The bias and all tables lie in one array, so that one call picks a row's entries.
        entries = np.vstack([self._bias, *self._apart.values()])
        starts = np.cumsum([1, *map(len, self._apart.values())]).tolist()
        codes_of, ones = picker([*self._apart]), np.ones(len(starts))
        times, bias, pack_outputs = self._weights.dot, self._bias, packer(len(self._bias))

        def step(row: list[Any]) -> Any:
            raw = times(np.frombuffer(pack(*factors_of(row))))
            if codes := codes_of(row):
                raw += ones.dot(entries.take([0, *map(add, starts, codes)], 0))
            else:
                raw += bias
            for text, term_weights in texts:
                raw += np.frombuffer(pack_outputs(*term_weights.one(*row[text])))
            return raw

        return step

    def run(self, batch: Batch) -> Floats:
        raw = np.matvec(self._weights, batch.matrix(self._factors)) + self._bias
        return self._with_tables_and_texts(batch, raw.T)
