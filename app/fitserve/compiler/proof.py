"""Checks a plan's one-row and batch forms against the model that it was compiled from.

They may differ by `TOLERANCE`, or by as much as rounding explains on the row in question. That is
measured by running the plan with each value shaken in its last digits, so it follows the precision
of the steps and the steepness of all that comes after them.
"""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from fitserve.compiler.builder import Prediction
from fitserve.compiler.domains import Domains, within_rules
from fitserve.compiler.edges import edge_rows, make_probes
from fitserve.compiler.frames import Feed, Values
from fitserve.errors import CannotCompile, Unavailable, shortened
from fitserve.pickles.calls import classes_of
from fitserve.schema.columns import Schema
from fitserve.scoring.decision import Decision
from fitserve.scoring.heads import Head
from fitserve.scoring.plan import MOST_TOLERANCE, TOLERANCE, Plan
from fitserve.scoring.scorer import Scorer
from fitserve.scoring.steps import Batch, Columns, Floats, Integers, Step
from fitserve.scoring.support_vectors import SupportVectors
from fitserve.scoring.trees import Trees
from fitserve.store.manifest import Probe

_SINGLE_ROWS = 1_000
# How far a value is shaken, relative to its size. Both leave room for the rounding of a long sum.
_FLOAT64_NOISE = 1e-11
_FLOAT32_NOISE = 2e-6
_SHAKES = 8
_DATA_ROW, _EDGE_ROW = "a row of the data", "an edge row"


def pipeline_answers(pipeline: Any, rows: Any) -> Floats:
    """The pipeline's probabilities or predicted values, as (rows, classes or 1).

    A classifier with no probabilities gives 1 for its class and 0 for the others.
    """
    if (classes := classes_of(pipeline)) is None:
        return np.asarray(pipeline.predict(rows), dtype=np.float64).reshape(-1, 1)
    if not hasattr(pipeline, "predict_proba"):
        return np.eye(len(classes))[pipeline_classes(pipeline, rows)]
    answers = np.asarray(pipeline.predict_proba(rows), dtype=np.float64)
    # Where every class loses to the rest, some estimators give equal shares and some give zeros.
    return np.where(answers.any(axis=1, keepdims=True), answers, 1 / answers.shape[1])


def pipeline_classes(pipeline: Any, rows: Any) -> Integers:
    """The position, among its classes, of what the pipeline predicts for each row."""
    positions = {label: at for at, label in enumerate(classes_of(pipeline) or ())}
    labels = np.ravel(pipeline.predict(rows)).tolist()
    return np.array([positions[label] for label in labels], dtype=np.intp)


@dataclass(frozen=True)
class Reference:
    """What a plan is held to.

    `values` are the data's rows as the model's user has them. They are not made of the schema's
    columns, so that the proof covers the reading of a row too.
    """

    model: Any
    feed: Feed
    values: Values
    library: str = "scikit-learn"


@dataclass(frozen=True)
class Proof:
    reference: Reference
    schema: Schema
    plan: Plan
    scorer: Scorer
    decision: Decision
    domains: Domains
    float32: Collection[int]
    """The plan's slots that the library holds in float32."""

    def guarded(self, prediction: Prediction, columns: Columns) -> Prediction:
        """The prediction with the guards that the plan needs, to refuse what the model does."""

        def raises(row: Columns) -> bool:
            with suppress(CannotCompile):
                self._expected(self._values(row), _EDGE_ROW)
                return False
            return True

        if not self.domains.guards:
            return prediction
        edges = edge_rows(self.schema, self.plan, columns)
        answered = within_rules(self.schema, edges) & _is_finite(self.scorer.many(edges))
        return self.domains.guarded(prediction, _taken(edges, answered), raises)

    def run(self, columns: Columns) -> float:
        """The largest difference on the data's rows and on edge rows. Raises if it is too large."""
        values = self.reference.values
        given = self._expected(values, _DATA_ROW)
        unit = unit_of(given)
        error = self._compare(columns, values, given, unit, _DATA_ROW)
        edges, expected = self._answered(edge_rows(self.schema, self.plan, columns))
        return max(error, self._compare(edges, self._values(edges), expected, unit, _EDGE_ROW))

    def probes(self, columns: Columns) -> tuple[tuple[Probe, ...], float]:
        """The probes, and a bound within which another machine's rounding will meet them."""
        tolerance = TOLERANCE

        def answers(rows: Columns) -> Floats:
            nonlocal tolerance
            found = self.scorer.many(rows)
            defined = _is_finite(found) & ~self.domains.outside(rows).any(axis=1)
            expected, rows = np.full_like(found, np.nan), _taken(rows, defined)
            if defined.any():
                own = self._expected(self._values(rows), "a made-up row")
                risks = np.maximum(self._rounding(rows), 10 * differences(found[defined], own))
                usual = np.median(risks).clip(TOLERANCE, MOST_TOLERANCE)
                tolerance = float(f"1e{math.ceil(math.log10(usual))}")
                safe = risks <= max(tolerance, risks.min())
                expected[defined] = np.where(safe[:, None], own, np.nan)
            return expected

        return make_probes(self.schema, columns, answers), tolerance

    def _answered(self, edges: Columns) -> tuple[Columns, Floats]:
        """The made-up rows on which the model has an answer, and those answers."""
        edges = _taken(edges, ~self.domains.outside(edges).any(axis=1))
        try:
            return edges, self._expected(self._values(edges), _EDGE_ROW)
        except CannotCompile:
            # It may raise where the plan has no answer either.
            edges = _taken(edges, _is_finite(self.scorer.many(edges)))
            return edges, self._expected(self._values(edges), _EDGE_ROW)

    def _rounding(self, columns: Columns, unit: float = 1.0) -> Floats:
        """How far rounding can move each row's answers."""
        steps, answers = self.plan.by_slot(), self.plan.outputs.answers
        spread = np.zeros(len(columns[0]))
        float32 = set(self.float32)
        for slot, step in steps.items():
            # Trees and kernels compute in their own type, whatever they read.
            inherits = not isinstance(step, Trees | SupportVectors)
            if getattr(step, "float32", False) or (inherits and float32 & {*step.sources}):
                float32.add(slot)
        for rows, batch in self.scorer.batches(columns):
            for seed, sign in product(range(_SHAKES), (1, -1)):
                shaken = _Shaken(batch, steps, float32, seed, sign)[answers]
                # A shake that leaves a function's domain says nothing of how far rounding goes.
                moved = differences(shaken, batch[answers], unit)
                spread[rows] = np.maximum(spread[rows], np.nan_to_num(moved, posinf=MOST_TOLERANCE))
        return spread

    def _values(self, columns: Columns) -> Values:
        return self.reference.feed.values(self.schema, columns)

    def _expected(self, values: Values, kind: str) -> Floats:
        model, chunks = self.reference.model, self.reference.feed.chunks(values)
        try:
            return np.concatenate([pipeline_answers(model, rows) for rows in chunks])
        except Unavailable:
            raise
        except Exception as error:  # Each library has errors of its own.
            reason = shortened(str(error).strip().partition("\n")[0], 200).removesuffix(".")
            message = f"The pipeline fails on {kind} that its columns allow: {reason}."
            raise CannotCompile(message) from error

    def _compare(
        self, columns: Columns, values: Values, expected: Floats, unit: float, kind: str
    ) -> float:
        errors = differences(self.scorer.many(columns), expected, unit)
        some = np.arange(0, len(expected), len(expected) // _SINGLE_ROWS + 1)
        singly = one_by_one(self.scorer, _taken(columns, some))
        errors[some] = np.maximum(errors[some], differences(singly, expected[some], unit))
        rounding, doubtful = np.zeros(len(errors)), errors > TOLERANCE
        rounding[doubtful] = self._rounding(_taken(columns, doubtful), unit)
        # An extreme row's answers may be mostly rounding, which may have moved both of them.
        is_noise = (kind == _EDGE_ROW) & (rounding > MOST_TOLERANCE) & (errors <= 2 * rounding)
        errors[is_noise], bounds = 0, rounding.clip(TOLERANCE, MOST_TOLERANCE)
        if errors[worst := (errors / bounds).argmax()] > bounds[worst]:
            raise CannotCompile(
                f"The compiled model differs from {self.reference.library} by {errors[worst]:.2g} "
                f"on {kind}, where {bounds[worst]:.2g} is allowed for rounding, so nothing was "
                "saved. Either the answers hang on the last bits, as when huge weights cancel out "
                "or a tree splits on a PCA, or the library computes in a way that fitserve does "
                "not know. Fit in float64, with scaled columns and some penalty."
            )
        if self.scorer.has_probabilities and (
            self.plan.outputs.ranking is not None or self.decision.threshold not in (None, 0.5)
        ):
            self._compare_classes(columns, values, ~is_noise, kind)
        return float(errors.max())

    def _compare_classes(self, columns: Columns, values: Values, counted: Any, kind: str) -> None:
        """For a pipeline whose `predict` is not simply its likeliest class."""
        answers, found = self.scorer.predict(columns, self.decision)
        model, chunks = self.reference.model, self.reference.feed.chunks(values)
        expected = np.concatenate([pipeline_classes(model, rows) for rows in chunks])
        differing = answers[counted & (found != expected) & _is_finite(answers)].tolist()
        # At a threshold, the pipeline's own class hangs on its rounding.
        if any(self.decision.one(row) is not None for row in differing):
            raise CannotCompile(
                f"The compiled model predicts another class than the pipeline on {kind}, so "
                "nothing was saved."
            )


class _Shaken(Batch):
    """A batch in which every value is moved at random, by about as much as rounding moves it."""

    def __init__(
        self, exact: Batch, steps: Mapping[int, Step], float32: set[int], seed: int, sign: int
    ) -> None:
        super().__init__(exact.runners, exact.columns)
        self._exact, self._steps, self._float32 = exact, steps, float32
        self._random, self._sign = np.random.default_rng(seed), sign

    def once(self, slot: int) -> Any:
        step = self._steps.get(slot)
        # A jump is not rounding: a plan that takes the other side of a threshold is wrong.
        value = super().once(slot) if step is None or step.smooth else self._exact[slot]
        if not isinstance(value, np.ndarray):
            return value
        size = abs(value) + (step.term_sizes() if isinstance(step, Head) else 0)
        noise = _FLOAT32_NOISE if slot in self._float32 else _FLOAT64_NOISE
        return value + self._sign * noise * size * self._random.standard_normal(value.shape)


def one_by_one(scorer: Scorer, columns: Columns) -> Floats:
    """The answers of a plan's one-row form."""
    rows = zip(*(values.tolist() for values in columns), strict=True)
    return np.array([scorer.one(row) for row in rows])


def unit_of(answers: Floats) -> float:
    """A regression's rounding grows with its values, also where they happen to cancel out."""
    return max(1.0, float(np.median(np.abs(answers))))


def differences(found: Floats, expected: Floats, unit: float = 1.0) -> Floats:
    """Each row's largest difference. Two answers that both overflowed agree."""
    errors = np.abs(found - expected) / np.maximum(unit, np.abs(expected))
    errors[np.isnan(errors)] = np.inf
    # A library that computes in float32 overflows sooner.
    overflowed = ~(abs(found) < np.finfo(np.float32).max).all(axis=1) & ~_is_finite(expected)
    return np.where(overflowed, 0, errors.max(axis=1))


def _is_finite(answers: Floats) -> Any:
    return np.isfinite(answers).all(axis=1)


def _taken(columns: Columns, rows: Any) -> Columns:
    return [column[rows] for column in columns]
