"""Runs a linear head.

The weights of categories are folded into tables. A category column on its own adds one entry of
its table. Category columns that are multiplied with anything select, by their combination, the
weights of what is left of each product.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from operator import add, itemgetter, mul
from typing import Any

import numpy as np

from fitserve.schema.columns import CategoryColumn, Schema
from fitserve.scoring.features import Columns, Floats, Integers, Lookup, Product
from fitserve.scoring.plan import Linear, Plan
from fitserve.scoring.text import Terms, Vectorizer

_MAX_FOLDED_WEIGHTS = 50_000

RowForm = Callable[[Sequence[Any]], list[float]]


class LinearHead:
    def __init__(self, schema: Schema, plan: Plan, head: Linear, texts: list[Vectorizer]) -> None:
        self._head, self._texts, self._slots = head, texts, plan.slots()
        self._codes = {
            position: column.gap_code + 1
            for position, column in enumerate(schema.columns)
            if isinstance(column, CategoryColumn)
        }
        self.term_weights = [np.ascontiguousarray(head.weights[:, at]) for at in plan.term_ranges()]
        self.baseline = head.bias + head.weights[:, : len(plan.inputs)] @ head.means
        self._tables: dict[int, Floats] = {}
        self._table_means: dict[int, Floats] = {}
        self._others: dict[int, int] = {}
        for position, slot in enumerate(plan.inputs):
            if lookup := self._category_lookup(slot):
                self._add_to_table(lookup, head.weights[:, position], head.means[position])
            else:
                self._others[position] = slot
        self._crossed, self._factors, self._folded = self._fold()
        self._apart = {at: table for at, table in self._tables.items() if at not in self._crossed}
        self.width = len(self._slots.needed(self._others.values())) + len(head.bias)

    def row_form(self) -> RowForm:
        factors_of = self._slots.row_form(self._factors)
        rows = [[(row[0], row[1:]) for row in outputs] for outputs in self._folded.tolist()]
        uncrossed = rows[0]
        key = itemgetter(*self._crossed) if self._crossed else None
        combinations = product(*(range(self._codes[column]) for column in self._crossed))
        folded = {
            codes[0] if len(codes) == 1 else codes: outputs
            for codes, outputs in zip(combinations, rows, strict=True)
        }
        tables = [(column, table.tolist()) for column, table in self._apart.items()]
        texts = list(zip(self._texts, self.term_weights, strict=True))

        def one(values: Sequence[Any]) -> list[float]:
            factors = factors_of(values)
            raw = []
            for bias, weights in folded[key(values)] if key else uncrossed:
                raw.append(sum(map(mul, weights, factors), bias))
            for column, table in tables:
                raw = [*map(add, raw, table[values[column]])]
            for text, term_weights in texts:
                terms, counts = text.one(values[text.column])
                raw = [*map(add, raw, term_weights.take(terms, 1).dot(counts).tolist())]
            return raw

        return one

    def many(self, columns: Columns, texts: Sequence[Terms]) -> Floats:
        # No matrix product: its rounding would depend on how many other rows there are.
        size, value = len(columns[0]), self._slots.batch_form(columns)
        combination = np.zeros(size if self._crossed else 1, dtype=np.intp)
        for column in self._crossed:
            combination = combination * self._codes[column] + columns[column]
        folded = self._folded.T
        raw: Floats = np.zeros((len(self._head.bias), size)) + folded[0].take(combination, 1)
        for slot, weights in zip(self._factors, folded[1:], strict=True):
            raw += weights.take(combination, 1) * value(slot)
        for column, table in self._apart.items():
            raw += table.take(columns[column], 0).T
        for found, term_weights in zip(texts, self.term_weights, strict=True):
            for output, weights in zip(raw, term_weights, strict=True):
                output += np.bincount(found.rows, weights.take(found.terms) * found.values, size)
        return raw.T

    def explain(
        self, columns: Columns, texts: Sequence[Terms], outputs: Integers
    ) -> tuple[Floats, list[Floats]]:
        """What each column adds to each row's output, and what each term that was found adds."""
        head, value = self._head, self._slots.batch_form(columns)
        credits = np.zeros((len(columns), len(outputs)))
        for column, table in self._tables.items():
            credits[column] = table[columns[column], outputs] - self._table_means[column][outputs]
        for position, slot in self._others.items():
            credit = head.weights[outputs, position] * (value(slot) - head.means[position])
            for column, share in self._slots.shares(slot).items():
                credits[column] += share * credit
        by_term = []
        for text, found, weights in zip(self._texts, texts, self.term_weights, strict=True):
            by_term.append(weights[outputs[found.rows], found.terms] * found.values)
            credits[text.column] += np.bincount(found.rows, by_term[-1], len(outputs))
        return credits.T, by_term

    def _category_lookup(self, slot: int) -> Lookup | None:
        feature = self._slots.features.get(slot)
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

    def _fold(self) -> tuple[list[int], list[int], Floats]:
        """The crossed columns, the factors' slots and (combinations, outputs, 1 + factors)."""
        head = self._head
        terms = {position: self._split(slot) for position, slot in self._others.items()}
        crossed = sorted({each.sources[0] for lookups, _ in terms.values() for each in lookups})
        shape = [self._codes[column] for column in crossed]
        factors = len({rest for _, rest in terms.values()}) + 1
        if math.prod(shape) * factors * len(head.bias) > _MAX_FOLDED_WEIGHTS:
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
            rest[0] if len(rest) == 1 else self._slots.add(Product(sources=rest))
            for rest in folded
            if rest
        ]
        return crossed, slots, np.stack(list(folded.values()), axis=2)

    def _split(self, slot: int) -> tuple[list[Lookup], tuple[int, ...]]:
        """An input as a product of category lookups and of other slots."""
        feature = self._slots.features.get(slot)
        sources = feature.sources if isinstance(feature, Product) else (slot,)
        lookups = [lookup for source in sources if (lookup := self._category_lookup(source))]
        return lookups, tuple(source for source in sources if not self._category_lookup(source))
