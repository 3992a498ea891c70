"""Runs a plan: for one row, for a batch, and with an explanation."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import getitem
from typing import Any

import numpy as np

from fitserve.schema.columns import Schema
from fitserve.scoring.decision import Decision, clear_winner
from fitserve.scoring.embeddings import Embedding
from fitserve.scoring.explanations import Explainer, Explanation, Words
from fitserve.scoring.features import CodeTable, Feature
from fitserve.scoring.plan import Plan
from fitserve.scoring.shap import NoShap, shap_explainer
from fitserve.scoring.slices import BLOCK_ROWS
from fitserve.scoring.steps import (
    Batch,
    Columns,
    Context,
    Floats,
    Integers,
    Runner,
    needed,
    picker,
    renumbered,
)
from fitserve.scoring.threads import Result, mapped, threads_for

__all__ = ["Explanation", "Scorer"]

# A batch is scored in chunks of about this size, which bounds memory and each hold of the GIL.
_CHUNK_CELLS = 800_000
_CHUNK_CHARACTERS = 30_000
_MICROSECONDS_A_CHARACTER = 0.1
# Each step costs a few calls for each chunk, so a wide plan may take more, to fill one block.
_WIDE_CHUNK_CELLS = 4_000_000


class Scorer:
    """A plan, ready to run from any thread. An overflow gives an answer that is not finite.

    A row's answers are its class probabilities, or its predicted value alone. A classifier with no
    probabilities answers 1 for its class and 0 for the others.
    """

    def __init__(self, schema: Schema, plan: Plan) -> None:
        self._dtypes = [column.dtype for column in schema.columns]
        self._derivation = derivation = plan.derivation
        if derivation and derivation.inputs == len(schema.columns):
            schema = derivation.features
        elif derivation:
            raise ValueError("the derivation was made for other inputs")
        if plan.columns != len(schema.columns):
            raise ValueError("the plan was made for other columns")
        shapes, outputs = plan.shapes(), plan.outputs
        context = Context(schema, plan.by_slot(), shapes)
        for slot, step in plan.by_slot().items():
            context.runners[slot] = step.prepare(context)
        for slot in context.steps.keys() - context.runners.keys():
            context.runners[slot] = context.steps[slot].prepare(context)
        self._runners = context.runners
        self._answers, self._size = outputs.answers, shapes[outputs.answers].size
        self._ranking = outputs.answers if outputs.ranking is None else outputs.ranking
        self._texts = [
            s.sources[0] for at, s in plan.by_slot().items() if shapes[at].kind == "terms"
        ]

        wanted = needed(self._runners, [self._answers, self._ranking])
        self._filled, places = _row_form(len(schema.columns), self._runners, wanted)
        if derivation:
            filled, features = self._filled, derivation.row_form()
            self._filled = lambda values: filled(features(values))
        self._answers_at, self._ranking_at = places[self._answers], places[self._ranking]
        runners = [self._runners[slot] for slot in wanted if slot >= plan.columns]
        cells = plan.columns + sum(runner.cells for runner in runners)
        blocks = max(_CHUNK_CELLS // cells // BLOCK_ROWS, 1)
        self._chunk_rows = max(min(blocks * BLOCK_ROWS, _WIDE_CHUNK_CELLS // cells), 32)
        self._features = plan.columns

        self.derived = tuple(schema.names[at] for at in derivation.public) if derivation else ()
        """The derived features that an explanation names beside the inputs."""
        self.sentence_model = next((s.model for s in plan.steps if isinstance(s, Embedding)), None)
        self.has_probabilities = outputs.kind == "probabilities"
        self.work = sum(runner.work for runner in runners)
        """About how many microseconds a row of a batch takes, apart from the length of texts."""
        self.intervals, self._error_size = plan.intervals, outputs.error_size
        self.unexplained: str | None = None
        """Why `explain` cannot be used, as a sentence."""
        self.lacks_shap: str | None = None
        """Why it can be used, but not for SHAP values."""
        self._explainers: dict[bool, Explainer] = {}
        if outputs.score is None:
            self.unexplained = "Its answer is a vote among labels, so it has no score to divide."
        else:
            self._prepare_explainers(context, outputs.score)

    def _prepare_explainers(self, context: Context, score: int) -> None:
        self._explainers[False] = Explainer(context.steps, self._runners, score, self._size)
        if not self._explainers[False].is_possible:
            self.unexplained = (
                "Its trees read other models' answers, and their credit for those cannot be "
                "divided among the columns."
            )
        try:
            self._explainers[True] = shap_explainer(context, score, self._size)
        except NoShap as reason:
            self.lacks_shap = str(reason)

    def explaining_work(self, shap: bool) -> float:
        """As `work`, for `explain`."""
        return self._explainers[shap].work if shap in self._explainers else 0

    def predict_one(self, values: Sequence[Any], decision: Decision) -> tuple[list[float], Any]:
        """One row's answers and its class, which is the one that it gets in any batch."""
        row = self._filled(values)
        answers = row[self._answers_at]
        if self._ranking == self._answers or decision.threshold is not None:
            chosen = decision.one(answers)
        else:
            chosen = clear_winner(row[self._ranking_at])
        if chosen is not None:
            return answers, chosen
        columns: Columns = [
            np.array([x], kind) for x, kind in zip(values, self._dtypes, strict=True)
        ]
        rows, classes = self.predict(columns, decision)
        return rows[0].tolist(), classes[0].tolist()

    def predict(self, columns: Columns, decision: Decision) -> tuple[Floats, Integers]:
        """Each row's answers, as (rows, classes or 1), and its class."""
        answers = np.empty((len(columns[0]), self._size))
        deciding = self._ranking if decision.threshold is None else self._answers

        def score(rows: slice, batch: Batch) -> Integers:
            answers[rows] = batch[self._answers]
            return decision.many(batch[deciding])

        classes = self._each_chunk(score, columns, self.work)
        return answers, np.concatenate(classes) if classes else decision.many(answers)

    def one(self, values: Sequence[Any]) -> list[float]:
        """One row's answers alone."""
        answers: list[float] = self._filled(values)[self._answers_at]
        return answers

    def many(self, columns: Columns) -> Floats:
        """Each row's answers alone."""
        return self.predict(columns, Decision())[0]

    def error_sizes(self, columns: Columns) -> Floats:
        """What each row's `intervals` scale with. No other method runs the steps for this."""
        slot = self._error_size
        assert slot is not None
        sizes = self._each_chunk(lambda rows, batch: batch[slot][:, 0], columns, self.work)
        return np.concatenate([np.empty(0), *sizes])

    def explain(
        self,
        columns: Columns,
        predicted: Sequence[int] | Integers,
        shap: bool = False,
        words: bool = True,
    ) -> Explanation:
        """Why each row has the score that it has for the class given, or its predicted value.

        With `shap`, the score is the model's margin, and the contributions are SHAP values.
        Crediting a text's `words` takes many times as long as the rest.
        """
        if reason := self.unexplained or (shap and self.lacks_shap):
            raise ValueError(reason)
        explainer = self._explainers[shap]
        classes = np.asarray(predicted, dtype=np.intp)
        whole = Explanation(
            np.empty(len(classes)),
            np.empty(len(classes)),
            np.empty((len(classes), self._features)),
            {column: [] for column in explainer.text_columns if words},
        )

        def explain(rows: slice, batch: Batch) -> dict[int, list[Words]]:
            part = explainer.explain(batch, classes[rows], words)
            whole.score[rows], whole.baseline[rows] = part.score, part.baseline
            whole.contributions[rows] = part.contributions
            return part.words

        for found in self._each_chunk(explain, columns, explainer.work):
            for column, own in found.items():
                whole.words[column] += own
        return whole.by_input(self._derivation, columns) if self._derivation else whole

    def batches(self, columns: Columns) -> Iterator[tuple[slice, Batch]]:
        """The rows' features in chunks, each with its place among them."""
        return ((rows, Batch(self._runners, own)) for rows, own in self._chunks(columns, 0)[0])

    def _each_chunk(
        self, job: Callable[[slice, Batch], Result], columns: Columns, work: float
    ) -> list[Result]:
        """The job's result for each chunk and its place. A row takes `work` microseconds."""

        def run(chunk: tuple[slice, Columns]) -> Result:
            with np.errstate(all="ignore"):
                return job(chunk[0], Batch(self._runners, chunk[1]))

        chunks, threads = self._chunks(columns, work)
        # A sentence model shares out its own work, more evenly.
        return mapped(run, chunks, 1 if self.sentence_model else threads)

    def _chunks(self, columns: Columns, work: float) -> tuple[list[tuple[slice, Columns]], int]:
        """The chunks of features, and among how many threads they can be shared evenly."""
        size = len(columns[0])
        columns = self._derivation.many(columns) if self._derivation else columns
        if self._texts:
            lengths = sum(np.fromiter(map(len, columns[at]), np.intp, size) for at in self._texts)
            threads = threads_for(size * work + np.sum(lengths) * _MICROSECONDS_A_CHARACTER)
            cost = np.cumsum(lengths / _CHUNK_CHARACTERS + 1 / self._chunk_rows)
            starts = np.flatnonzero(np.diff(np.floor(cost), prepend=-1)).tolist()
        else:
            threads = threads_for(size * work)
            count = math.ceil(size / self._chunk_rows / threads) * threads
            starts = [*range(0, size, math.ceil(size / count))] if size else []
        places = map(slice, starts, [*starts[1:], size])
        return [(rows, [column[rows] for column in columns]) for rows in places], threads


def _row_form(
    columns: int, runners: Mapping[int, Runner], wanted: Sequence[int]
) -> tuple[Callable[[Sequence[Any]], list[Any]], dict[int, int]]:
    """A function from a row's values to a list of the wanted slots, and each slot's place there.

    Lookups on categories come first, as tables that one call reads. The other features of the
    columns follow, since Python's calls are faster from a loop that meets few kinds of function.
    """
    tables: dict[int, list[float]] = {}
    features: dict[int, None] = {}
    for slot in wanted:
        if not isinstance(step := runners.get(slot), Feature):
            continue
        if isinstance(step, CodeTable):
            tables[slot] = step.values.tolist()
        elif all(at < columns or at in tables or at in features for at in step.sources):
            features[slot] = None
    places = renumbered(columns, [*tables, *features, *wanted])
    later = [runners[slot] for slot in [*places][columns + len(tables) :]]
    forms = [each.one(*(places[slot] for slot in each.sources)) for each in later]
    first, others = forms[: len(features)], forms[len(features) :]
    entries, codes_of = [*tables.values()], picker([runners[slot].sources[0] for slot in tables])

    def filled(values: Sequence[Any]) -> list[Any]:
        row = [*values, *map(getitem, entries, codes_of(values))] if entries else [*values]
        for feature in first:
            row.append(feature(row))
        for step in others:
            row.append(step(row))
        return row

    return filled, places
