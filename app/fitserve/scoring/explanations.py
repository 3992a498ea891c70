"""Traces a plan's score back to the columns, one step at a time.

Every vector has a baseline, its value for the average row. What a slot is handed depends on its
shape:

    vector   (rows, size), the weight in the score of each number's distance from its baseline
    number   (rows,), its credit: what it adds to the score
    terms    `TermCredits`

Each step hands on all that it was handed, so the columns' credits add up.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fitserve.scoring.derivation import Derivation
from fitserve.scoring.features import Element
from fitserve.scoring.heads import Head
from fitserve.scoring.steps import (
    Batch,
    Columns,
    Credits,
    Floats,
    Integers,
    Runner,
    Step,
    columns_behind,
    needed,
)
from fitserve.scoring.text import Vectorizer, strongest_words

Words = list[tuple[str, float]]


class Derived(NamedTuple):
    """Derived features' values, and the contributions again with a column for each of them too."""

    values: Columns
    contributions: Floats


@dataclass(frozen=True, slots=True)
class Explanation:
    """For each row, `baseline` plus its `contributions`, one for each column, is its `score`.

    `words` holds, by the position of a text column, each row's weightiest words.
    """

    score: Floats
    baseline: Floats
    contributions: Floats
    words: dict[int, list[Words]]
    derived: Derived | None = None

    @property
    def shown(self) -> Floats:
        """The contributions that a caller is given."""
        return self.derived.contributions if self.derived else self.contributions

    def by_input(self, derivation: Derivation, inputs: Columns) -> "Explanation":
        """With the features' credit handed to the inputs. A key takes that of its whole table."""
        public, shares, derived = derivation.public, derivation.shares, None
        if public:
            named = np.pad(shares, [(0, 0), (0, len(public))])
            named[public] = np.eye(named.shape[1])[derivation.inputs :]
            values = derivation.many(inputs)
            derived = Derived([values[at] for at in public], self.contributions @ named)
        words = {derivation.slots[feature]: own for feature, own in self.words.items()}
        return replace(
            self, contributions=self.contributions @ shares, words=words, derived=derived
        )


def head_baselines(steps: Mapping[int, Step], rows: int) -> dict[int, Floats]:
    """What a `Batch` must be told for each vector in it to be at its baseline."""
    heads = {slot: step.baseline() for slot, step in steps.items() if isinstance(step, Head)}
    return {slot: np.broadcast_to(own, (rows, len(own))) for slot, own in heads.items()}


class Crediting(Protocol):
    """The part of a `Runner` that explains."""

    @property
    def work(self) -> float: ...

    def explain(self, batch: Batch, baselines: Batch, credit: Any) -> Credits: ...


class Explainer:
    """Explains the vector in the slot `score`, of a plan that has so many `classes`.

    `instead` holds whatever hands on a slot's credit in place of its runner.
    """

    def __init__(
        self,
        steps: Mapping[int, Step],
        runners: Mapping[int, Runner],
        score: int,
        classes: int,
        instead: Mapping[int, Crediting] | None = None,
    ) -> None:
        self._score, self._classes = score, classes
        self._runners: dict[int, Crediting] = {**runners, **(instead or {})}
        self._steps = {slot: steps[slot] for slot in needed(steps, [score]) if slot in steps}
        self._baselines = Batch(runners, [np.zeros(1)], head_baselines(self._steps, 1))
        run = [slot for slot in needed(runners, [score]) if slot in runners]
        self.work = sum(4 * runners[slot].work + self._runners[slot].work for slot in run)
        """About how many microseconds a row takes."""
        self._texts = {s: r for s in self._steps if isinstance(r := runners[s], Vectorizer)}
        self.text_columns = {text.sources[0] for text in self._texts.values()}
        read = {step.sources[0] for step in self._steps.values() if isinstance(step, Element)}
        self._columns_behind = {vector: columns_behind(steps, vector) for vector in read}
        rough = [
            step for step in self._steps.values() if isinstance(step, Head) and not step.smooth
        ]
        # A tree's credit for another head's output cannot be divided among that head's columns.
        self._indivisible = read.intersection(needed(steps, (s for h in rough for s in h.sources)))
        self.is_possible = all(len(self._columns_behind[at]) == 1 for at in self._indivisible)

    def explain(self, batch: Batch, classes: Integers, words: bool) -> Explanation:
        scores = batch[self._score]
        weights = np.zeros(scores.shape)
        if scores.shape[1] < self._classes:
            weights[:, 0] = np.where(classes == 0, -1, 1)
        else:
            weights[np.arange(batch.size), classes] = 1
        credits: dict[int, Any] = {self._score: weights}
        for slot, step in reversed(self._steps.items()):
            if slot not in credits:
                continue
            own = credits[slot] if slot in self._texts else credits.pop(slot)
            if isinstance(step, Element):
                handed = self._to_vector(batch, step, own)
            else:
                handed = self._runners[slot].explain(batch, self._baselines, own)
            for source, credit in handed:
                credits[source] = credits[source] + credit if source in credits else credit
        contributions = np.zeros((batch.size, len(batch.columns)))
        for column in credits.keys() - self._texts.keys():
            # Adding to zero turns -0.0 into 0.0.
            contributions[:, column] += credits[column]
        return Explanation(
            np.vecdot(weights, scores),
            np.vecdot(weights, self._baselines[self._score]),
            contributions,
            {at: [*self._words(batch, at, credits)] for at in self.text_columns if words},
        )

    def _to_vector(self, batch: Batch, element: Element, credit: Floats) -> Credits:
        """A number's credit as a weight on its vector or, failing that, as its columns' credit."""
        (vector,), position = element.sources, element.position
        distance = batch[vector][:, position] - self._baselines[vector][0, position]
        if vector not in self._indivisible:
            weights = np.zeros(batch[vector].shape)
            np.divide(credit, distance, out=weights[:, position], where=np.abs(distance) > 1e-12)
            credit = credit - weights[:, position] * distance
            yield vector, weights
        columns = self._columns_behind[vector]
        yield from ((column, credit / len(columns)) for column in columns)

    def _words(self, batch: Batch, column: int, credits: Mapping[int, Any]) -> Iterator[Words]:
        edges = np.arange(batch.size + 1)
        own = [
            (text, batch[slot].terms, credits[slot].found, batch[slot].rows.searchsorted(edges))
            for slot, text in self._texts.items()
            if text.sources[0] == column and slot in credits
        ]
        for row, written in enumerate(batch.columns[column]):
            credited = []
            for text, terms, found, starts in own:
                at = slice(starts[row], starts[row + 1])
                credited.append(text.credit_words(written, terms[at], found[at]))
            yield strongest_words(credited)
