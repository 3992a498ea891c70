"""Runs a plan: for one row, for a batch, and with an explanation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitserve.schema.columns import Schema
from fitserve.scoring.decision import Decision
from fitserve.scoring.features import Columns, Floats, Integers
from fitserve.scoring.linear import LinearHead
from fitserve.scoring.links import batch_link, row_link
from fitserve.scoring.plan import Linear, Plan
from fitserve.scoring.text import Terms, Vectorizer, strongest_words
from fitserve.scoring.trees import TreesHead

WORD_CACHE = 6 * 2**20

# A batch is scored in chunks of about this size, which bounds memory and each hold of the GIL.
_CHUNK_CELLS = 200_000
_CHUNK_CHARACTERS = 30_000

Words = list[tuple[str, float]]


@dataclass(frozen=True, slots=True)
class Explanation:
    """For each row, `baseline` plus its `contributions`, one for each column, is its `score`.

    `words` holds, by the position of a text column, each row's weightiest words.
    """

    score: Floats
    baseline: Floats
    contributions: Floats
    words: dict[int, list[Words]]


class Scorer:
    """A plan, ready to run from any thread. An overflow gives an answer that is not finite.

    `word_cache` is how many bytes a `char_wb` vectorizer may spend on the n-grams of recent words.
    """

    def __init__(self, schema: Schema, plan: Plan, word_cache: int = WORD_CACHE) -> None:
        if plan.columns != len(schema.columns):
            raise ValueError("the plan was made for other columns")
        self._plan = plan
        self._dtypes = [column.dtype for column in schema.columns]
        self._texts = [Vectorizer(text, word_cache) for text in plan.texts]
        self._head = (
            LinearHead(schema, plan, plan.head, self._texts)
            if isinstance(plan.head, Linear)
            else TreesHead(plan, plan.head, self._texts)
        )
        outputs = len(plan.head.bias)
        self._two_classes = outputs == 1 and plan.link in ("logistic", "share")
        self._answers = 2 if self._two_classes else outputs
        self._raw, self._link = self._head.row_form(), row_link(plan.link, outputs)

    @property
    def work(self) -> float:
        """About how many microseconds a row of a batch takes, apart from the length of texts."""
        return 0.01 * (self._head.width + self._answers)

    def predict_one(self, values: Sequence[Any], decision: Decision) -> tuple[list[float], int]:
        """One row's answers and its class, which is the one that it gets in any batch."""
        answers = self._link(self._raw(values))
        if (chosen := decision.one(answers)) is not None:
            return answers, chosen
        columns = [np.array([x], dtype) for x, dtype in zip(values, self._dtypes, strict=True)]
        rows, classes = self.predict(columns, decision)
        return rows[0].tolist(), int(classes[0])

    def predict(self, columns: Columns, decision: Decision) -> tuple[Floats, Integers]:
        """Each row's answers and its class."""
        answers = self.many(columns)
        return answers, decision.many(answers)

    def one(self, values: Sequence[Any]) -> list[float]:
        """One row's class probabilities, or its predicted value in a list."""
        return self._link(self._raw(values))

    def many(self, columns: Columns) -> Floats:
        """The same for each row, as (rows, classes or 1)."""
        answers = np.empty((len(columns[0]), self._answers))
        with np.errstate(all="ignore"):
            for rows, chunk, texts in self._chunks(columns):
                answers[rows] = batch_link(self._plan.link, self._head.many(chunk, texts))
        return answers

    def explain(self, columns: Columns, predicted: Sequence[int] | Integers) -> Explanation:
        """Why each row has the score that it has for the class given, or its predicted value."""
        classes = np.asarray(predicted, dtype=np.intp)
        outputs = np.zeros_like(classes) if self._two_classes else classes
        whole = Explanation(
            np.empty(len(classes)),
            np.empty(len(classes)),
            np.empty((len(classes), len(columns))),
            {text.column: [] for text in self._texts},
        )
        with np.errstate(all="ignore"):
            for rows, chunk, texts in self._chunks(columns):
                own = outputs[rows]
                raw = self._head.many(chunk, texts)[np.arange(len(own)), own]
                credits, by_term = self._head.explain(chunk, texts, own)
                score, baseline, factor = self._reported(
                    raw, self._head.baseline[own], classes[rows]
                )
                whole.score[rows], whole.baseline[rows] = score, baseline
                # Adding zero turns -0.0 into 0.0.
                whole.contributions[rows] = credits * factor[:, None] + 0.0
                for column, words in whole.words.items():
                    words.extend(self._words(column, chunk, texts, by_term, factor))
        return whole

    def _chunks(self, columns: Columns) -> Iterator[tuple[slice, Columns, list[Terms]]]:
        size = len(columns[0])
        cost = np.full(size, 1 / max(_CHUNK_CELLS // self._head.width, 32))
        for text in self._texts:
            cost += np.fromiter(map(len, columns[text.column]), np.intp, size) / _CHUNK_CHARACTERS
        starts = np.flatnonzero(np.diff(np.floor(cost.cumsum()), prepend=-1)).tolist()
        for rows in map(slice, starts, [*starts[1:], size]):
            chunk = [column[rows] for column in columns]
            yield rows, chunk, [text.many(chunk[text.column]) for text in self._texts]

    def _reported(
        self, raw: Floats, baseline: Floats, classes: Integers
    ) -> tuple[Floats, Floats, Floats]:
        """The score and baseline as they are reported, and the factor that fits credits to them."""
        if self._plan.link == "exp":
            rise = raw - baseline
            factor = np.exp(baseline) * np.where(rise == 0, 1, np.expm1(rise) / rise)
            return np.exp(raw), np.exp(baseline), factor
        is_first = (classes == 0) & self._two_classes
        sign, shift = np.where(is_first, -1.0, 1.0), is_first & (self._plan.link == "share")
        return shift + sign * raw, shift + sign * baseline, sign

    def _words(
        self, column: int, chunk: Columns, texts: list[Terms], by_term: list[Floats], factor: Floats
    ) -> Iterator[Words]:
        own = [
            (text, found.terms, credits, found.rows.searchsorted(np.arange(len(factor) + 1)))
            for text, found, credits in zip(self._texts, texts, by_term, strict=True)
            if text.column == column
        ]
        for row, written in enumerate(chunk[column]):
            credited = []
            for text, terms, credits, starts in own:
                at = slice(starts[row], starts[row + 1])
                credited.append(text.credit_words(written, terms[at], credits[at] * factor[row]))
            yield strongest_words(credited)
