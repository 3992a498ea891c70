"""What each column does to the answer: its importance and, where they are true, odds ratios.

Both are measured by asking the compiled model, so they hold for any kind of estimator.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from fitserve.report.classes import class_names, positive_index
from fitserve.report.evidence import ModelReport
from fitserve.report.labels import distinct
from fitserve.report.rows import Columns, cut, sample, shuffled, take
from fitserve.report.tables import Bar, BarChart
from fitserve.report.wording import amount, named, percent
from fitserve.schema.columns import NumberColumn
from fitserve.store.manifest import ModelCard
from fitserve.store.version import AnyScorer

_COLUMNS = 12
_LEVELS = 3
_CLASSES = 5
_TEST_ROWS = 24


@dataclass(frozen=True)
class Effect:
    """What one change to a column does, whatever else is in the row."""

    column: str
    change: str
    sizes: tuple[float, ...]
    """For each heading, the change in the log-odds or, in a regression, in the prediction."""


@dataclass(frozen=True)
class Effects:
    headings: list[str]
    against: str | None
    """The class that the odds are against; None in a regression."""
    rows: list[Effect]


def importances(scorer: AnyScorer, card: ModelCard, columns: Columns) -> NDArray[np.float64]:
    """Each column's share of the contributions that `/explain` gives for a sample of rows."""
    if scorer.unexplained:
        return np.zeros(len(columns))
    some = cut(columns, shuffled(len(columns[0]))[:300], characters=1000)
    sizes = np.abs(scorer.explain(some, card.decision.many(scorer.many(some))).contributions)
    totals = np.where(np.isfinite(sizes), sizes, 0).sum(axis=0)
    return np.asarray(totals / (totals.sum() or 1))


def importance_chart(report: ModelReport, shares: NDArray[np.float64]) -> BarChart:
    names = distinct(report.manifest.inputs.names)
    bars = [Bar(names[at], shares[at]) for at in np.argsort(-shares, kind="stable")[:_COLUMNS]]
    caption = "How far each column moves the model's score, on average."
    if len(shares) > len(bars):
        caption += f" These are the strongest {len(bars)} of {len(shares):,}."
    return BarChart("Importance of each column", caption, "Share of all influence", bars, percent)


def raw_scores(report: ModelReport, columns: Columns, class_index: int) -> NDArray[np.float64]:
    return report.scorer.explain(columns, np.full(len(columns[0]), class_index)).score


def log_odds(report: ModelReport, columns: Columns) -> NDArray[np.float64] | None:
    """The log-odds of each class against a reference, or None if the scores are no such thing."""
    if report.scorer.unexplained or not report.scorer.has_probabilities:
        return None
    probabilities = report.scorer.many(columns)
    if (positive := positive_index(report)) is not None:
        scores = raw_scores(report, columns, positive)
        return scores[:, None] if np.allclose(expit(scores), probabilities[:, positive]) else None
    every = range(probabilities.shape[1])
    logits = np.column_stack([raw_scores(report, columns, index) for index in every])
    true = np.allclose(softmax(logits, axis=1), probabilities)
    return logits[:, 1:] - logits[:, :1] if true else None


def effects(report: ModelReport, ranking: list[int]) -> Effects | None:
    """The coefficients, if each change moves every row alike, as in a plain linear model."""
    names, positive = class_names(report), positive_index(report)
    changes = [change for position in ranking[:_COLUMNS] for change in _changes(report, position)]
    if not changes or report.scorer.unexplained or len(names) > _CLASSES:
        return None
    asked = _paired_rows(report, changes)
    scores = log_odds(report, asked) if names else raw_scores(report, asked, 0)[:, None]
    if scores is None:
        return None
    sizes = _even_moves(scores.reshape(len(changes), 2, -1, scores.shape[1]))
    if sizes is None:
        return None
    columns = distinct(report.manifest.inputs.names)
    rows = [
        Effect(columns[change.position], change.words, tuple(size))
        for change, size in zip(changes, sizes, strict=True)
    ]
    if not names:
        return Effects([named(report.manifest.target or "prediction")], None, rows)
    if positive is None:
        return Effects(names[1:], names[0], rows)
    return Effects([names[positive]], names[1 - positive], rows)


def _even_moves(pairs: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Each change's move, if all rows make the same, but for a few that a floor holds at 0."""
    moves, free = pairs[:, 1] - pairs[:, 0], pairs.all(axis=1)
    sizes = np.take_along_axis(moves, free.argmax(axis=1, keepdims=True), axis=1)
    alike = np.isclose(moves, sizes, 1e-6, 1e-9 * np.abs(pairs).max())
    is_even = sizes.any() and alike[free].all() and free.mean(axis=1).min() > 0.5
    return sizes[:, 0] if is_even else None


@dataclass(frozen=True)
class _Change:
    position: int
    words: str
    before: Any
    after: Any


def _changes(report: ModelReport, position: int) -> Iterator[_Change]:
    column, values = report.manifest.inputs.columns[position], report.columns[position]
    if levels := column.levels(values):
        (usual, usual_name), *others = zip(levels, distinct(levels.values()), strict=True)
        for code, name in others[:_LEVELS]:
            yield _Change(position, f"{name} vs {usual_name}", usual, code)
    elif isinstance(column, NumberColumn):
        known = values[~np.isnan(values)]
        if len(known) and 0 < (spread := known.std()) < math.inf:
            step = 10.0 ** round(math.log10(spread))
            step = max(step, 1.0) if column.type == "integer" else step
            # Starting points all over the range show up a curve or a step.
            starts = np.quantile(known, np.linspace(0, 1, _TEST_ROWS))
            yield _Change(position, f"per {amount(step)}", starts, starts + step)


def _paired_rows(report: ModelReport, changes: list[_Change]) -> Columns:
    """For each change, the same sampled rows before it and after it."""
    rows = np.resize(sample(report, _TEST_ROWS), _TEST_ROWS)
    asked = take(report, np.tile(rows, 2 * len(changes)), characters=40)
    for number, change in enumerate(changes):
        pair = asked[change.position].reshape(len(changes), 2, -1)[number]
        pair[0], pair[1] = change.before, change.after
    return asked
