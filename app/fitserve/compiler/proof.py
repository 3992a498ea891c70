"""Checks a plan's one-row and batch forms against the model that it was compiled from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitserve.compiler.edges import edge_rows, undefined_rows
from fitserve.compiler.frames import Feed, Values
from fitserve.errors import CannotCompile, Unavailable, shortened
from fitserve.pickles.calls import classes_of
from fitserve.schema.columns import Schema
from fitserve.scoring.decision import Decision
from fitserve.scoring.plan import Plan
from fitserve.scoring.scorer import Scorer
from fitserve.scoring.steps import Columns, Floats, Integers

_SINGLE_ROWS = 1_000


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

    def run(self, columns: Columns) -> float:
        """The largest difference on the data's rows and on edge rows. Raises if it is too large."""
        values, kind = self.reference.values, "a row of the data"
        given = self._expected(values, kind)
        # A regression's rounding grows with its values, also where they happen to cancel out.
        unit = max(1.0, float(np.median(np.abs(given))))
        error = self._compare(columns, values, given, unit, kind)
        edges = edge_rows(self.schema, self.plan, columns)
        defined = ~undefined_rows(self.plan, edges)
        edges = [column[defined] for column in edges]
        values, kind = self._values(edges), "an edge row"
        return max(error, self._compare(edges, values, self._expected(values, kind), unit, kind))

    def safe_answers(self, columns: Columns) -> Floats:
        """The model's answers, or NaN where another machine's rounding might not meet them."""
        found, defined = self.scorer.many(columns), ~undefined_rows(self.plan, columns)
        expected = np.full_like(found, np.nan)
        values = self._values([column[defined] for column in columns])
        expected[defined] = self._expected(values, "a made-up row")
        errors = np.where(defined, differences(found, expected), np.inf)
        safe = errors <= max(self.plan.tolerance / 10, errors.min())
        return np.where(safe[:, None], expected, np.nan)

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
        rows = zip(*(column[some].tolist() for column in columns), strict=True)
        singly = np.array([self.scorer.one(row) for row in rows])
        errors[some] = np.maximum(errors[some], differences(singly, expected[some], unit))
        if errors.max() > self.plan.tolerance:
            raise CannotCompile(
                f"The compiled model differs from {self.reference.library} by {errors.max():.2g} "
                f"on {kind}, and {self.plan.tolerance:g} is the most allowed, so nothing was "
                "saved. This happens when a step computes in float32, when huge weights cancel "
                "out, or when a tree splits on the rounding of a PCA. Fit in float64, with scaled "
                "columns and some penalty."
            )
        if self.scorer.has_probabilities and (
            self.plan.outputs.ranking is not None or self.decision.threshold not in (None, 0.5)
        ):
            self._compare_classes(columns, values, kind)
        return float(errors.max())

    def _compare_classes(self, columns: Columns, values: Values, kind: str) -> None:
        """For a pipeline whose `predict` is not simply its likeliest class."""
        answers, found = self.scorer.predict(columns, self.decision)
        model, chunks = self.reference.model, self.reference.feed.chunks(values)
        expected = np.concatenate([pipeline_classes(model, rows) for rows in chunks])
        differing = answers[(found != expected) & np.isfinite(answers).all(axis=1)].tolist()
        # At a threshold, the pipeline's own class hangs on its rounding.
        if any(self.decision.one(row) is not None for row in differing):
            raise CannotCompile(
                f"The compiled model predicts another class than the pipeline on {kind}, so "
                "nothing was saved."
            )


def differences(found: Floats, expected: Floats, unit: float = 1.0) -> Floats:
    """Each row's largest difference. Two answers that both overflowed agree."""
    errors = np.abs(found - expected) / np.maximum(unit, np.abs(expected))
    errors[np.isnan(errors)] = np.inf
    overflowed = ~np.isfinite(found).all(axis=1) & ~np.isfinite(expected).all(axis=1)
    return np.where(overflowed, 0, errors.max(axis=1))
