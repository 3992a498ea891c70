"""Checks a plan's one-row and batch forms against scikit-learn, and records probes for later."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fitserve.compiler.edges import edge_rows
from fitserve.compiler.frames import Feed, unseen_among
from fitserve.errors import CannotCompile, shortened
from fitserve.schema.columns import CategoryColumn, Column, Schema
from fitserve.schema.validator import Validator
from fitserve.scoring.decision import Decision
from fitserve.scoring.plan import Plan
from fitserve.scoring.scorer import Scorer
from fitserve.scoring.steps import Columns, Floats, Integers
from fitserve.store.manifest import Probe

_SINGLE_ROWS = 1_000
_PROBES = 8


def pipeline_answers(pipeline: Any, rows: Any) -> Floats:
    """scikit-learn's probabilities or predicted values, as (rows, classes or 1).

    A classifier with no probabilities gives 1 for its class and 0 for the others.
    """
    if not is_classifier(pipeline):
        return np.asarray(pipeline.predict(rows), dtype=np.float64).reshape(-1, 1)
    if not hasattr(pipeline, "predict_proba"):
        return np.eye(len(pipeline.classes_))[pipeline_classes(pipeline, rows)]
    answers = np.asarray(pipeline.predict_proba(rows), dtype=np.float64)
    # Where every class loses to the rest, some estimators give equal shares and some give zeros.
    return np.where(answers.any(axis=1, keepdims=True), answers, 1 / answers.shape[1])


def pipeline_classes(pipeline: Any, rows: Any) -> Integers:
    """The position, among its classes, of what the pipeline predicts for each row."""
    positions = {label: at for at, label in enumerate(pipeline.classes_.tolist())}
    return np.array([positions[label] for label in pipeline.predict(rows).tolist()], dtype=np.intp)


@dataclass(frozen=True)
class Proof:
    pipeline: Any
    feed: Feed
    schema: Schema
    plan: Plan
    scorer: Scorer
    decision: Decision

    def run(self, columns: Columns) -> float:
        """The largest difference on the given rows and on edge rows. Raises if it is too large."""
        given = self._expected(columns, "a row of the data")
        # A regression's rounding grows with its values, also where they happen to cancel out.
        unit = max(1.0, float(np.median(np.abs(given))))
        edges = edge_rows(self.schema, self.plan, columns)
        return max(
            self._compare(columns, given, unit, "a row of the data"),
            self._compare(edges, self._expected(edges, "an edge row"), unit, "an edge row"),
        )

    def probes(self, columns: Columns) -> tuple[Probe, ...]:
        """Made-up requests with scikit-learn's answers. None of them is a row of `columns`."""
        random = np.random.default_rng(0)
        cells = {}
        for column in self.schema.columns:
            values = [v for v in column.mild_values() if not isinstance(v, str) or len(v) < 100]
            picks = np.concatenate([random.permutation(len(values)) for _ in range(4 * _PROBES)])
            cells[column.name] = [_as_sent(column, values[at]) for at in picks[: 4 * _PROBES]]
        batch = Validator(self.schema).columns(cells, fill=True, keep_going=True)
        expected = self._expected_where_valid(batch.columns, {p.row for p in batch.problems})
        # Where the columns are so coarse that the data holds every row, a row gives nothing away.
        fresh = [row for row in expected if not _is_among(batch.columns, row, columns)]
        return tuple(
            Probe(row={name: cells[name][row] for name in cells}, answer=expected[row])
            for row in (fresh or list(expected))[:_PROBES]
        )

    def _expected_where_valid(self, columns: Columns, refused: set[Any]) -> dict[int, list[float]]:
        """The answers, by row, that are safe to hold another machine's rounding to."""
        rows = [row for row in range(len(columns[0])) if row not in refused]
        valid = [column[rows] for column in columns]
        expected = self._expected(valid, "a made-up row")
        errors = _errors(self.scorer.many(valid), expected, 1.0)
        safe = (errors <= max(self.plan.tolerance / 10, errors.min())) & np.isfinite(expected).all(
            axis=1
        )
        return {row: expected[at].tolist() for at, row in enumerate(rows) if safe[at]}

    def _expected(self, columns: Columns, kind: str) -> Floats:
        chunks = self.feed.chunks(self.schema, columns)
        try:
            return np.concatenate([pipeline_answers(self.pipeline, rows) for rows in chunks])
        except (ValueError, TypeError) as error:
            reason = shortened(str(error).partition("\n")[0], 200)
            message = f"The pipeline fails on {kind} that its columns allow: {reason}"
            raise CannotCompile(message) from error

    def _compare(self, columns: Columns, expected: Floats, unit: float, kind: str) -> float:
        errors = _errors(self.scorer.many(columns), expected, unit)
        some = np.arange(0, len(expected), len(expected) // _SINGLE_ROWS + 1)
        rows = zip(*(column[some].tolist() for column in columns), strict=True)
        singly = np.array([self.scorer.one(row) for row in rows])
        errors[some] = np.maximum(errors[some], _errors(singly, expected[some], unit))
        if errors.max() > self.plan.tolerance:
            raise CannotCompile(
                f"The compiled model differs from scikit-learn by {errors.max():.2g} on {kind}, "
                f"and {self.plan.tolerance:g} is the most allowed, so nothing was saved. This "
                "happens when a step computes in float32, when huge weights cancel out, or when a "
                "tree splits on the rounding of a PCA. Fit in float64, with scaled columns and "
                "some penalty."
            )
        if self.scorer.has_probabilities and (
            self.plan.outputs.ranking is not None or self.decision.threshold not in (None, 0.5)
        ):
            self._compare_classes(columns, kind)
        return float(errors.max())

    def _compare_classes(self, columns: Columns, kind: str) -> None:
        """For a pipeline whose `predict` is not simply its likeliest class."""
        answers, found = self.scorer.predict(columns, self.decision)
        chunks = self.feed.chunks(self.schema, columns)
        expected = np.concatenate([pipeline_classes(self.pipeline, rows) for rows in chunks])
        differing = answers[(found != expected) & np.isfinite(answers).all(axis=1)].tolist()
        # At a threshold, the pipeline's own class hangs on its rounding.
        if any(self.decision.one(row) is not None for row in differing):
            raise CannotCompile(
                f"The compiled model predicts another class than the pipeline on {kind}, so "
                "nothing was saved."
            )


def _errors(found: Floats, expected: Floats, unit: float) -> Floats:
    """Each row's largest difference. Two answers that both overflowed agree."""
    errors = np.abs(found - expected) / np.maximum(unit, np.abs(expected))
    errors[np.isnan(errors)] = np.inf
    overflowed = ~np.isfinite(found).all(axis=1) & ~np.isfinite(expected).all(axis=1)
    return np.where(overflowed, 0, errors.max(axis=1))


def _as_sent(column: Column, value: Any) -> Any:
    if isinstance(column, CategoryColumn) and value == column.unseen_code:
        return unseen_among(column.categories)
    return column.show(value)


def _is_among(made_up: Columns, row: int, columns: Columns) -> bool:
    same = np.arange(len(columns[0]))
    for own, column in zip(made_up, columns, strict=True):
        values = column[same]
        same = same[values == own[row] if own[row] == own[row] else values != values]
    return len(same) > 0
