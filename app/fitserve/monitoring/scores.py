"""A version's real scores, from recorded answers and their outcomes, beside training's promise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from fitserve.evaluation.comparison import (
    ClassScores,
    Difference,
    Result,
    class_scores,
    compare,
    with_shared_classes,
)
from fitserve.evaluation.intervals import Dependence
from fitserve.monitoring.actuals import logged_truth
from fitserve.monitoring.counts import moment, period_length
from fitserve.monitoring.record.entries import id_time
from fitserve.monitoring.subject import Answer, Subject
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.store.manifest import Manifest
from fitserve.tasks import Task
from fitserve.tasks.metrics import LOSSES, RATIO, Scored

Standing = Literal["holding", "fallen", "one_class", "unknown"]

_MOST_ROWS, _MOST_CELLS = 20_000, 200_000
_MOST_PERIODS = 24
_FEWEST_HOLDING = 30
"""With fewer outcomes, an interval is too rough to show that a score is holding."""
_LATEST = 200
"""A fall is also looked for in the last quarter of the rows, if that is so many."""
_LEEWAY = 0.02
"""A change of this share of a score is none."""
_TOLERATED = 0.3
"""A score is holding if the error has grown by less than this share."""
_MISPRICED = 0.05
"""Actual and expected totals that are within this share of each other agree."""
_LUCK = 1e-6


@dataclass(frozen=True)
class Labelled:
    """How many rows have an outcome, and a random sample: each one's id, outcome and answers."""

    count: int = 0
    rows: Sequence[Sequence[Any]] = ()


@dataclass(frozen=True)
class Period:
    start: str
    seconds: int
    outcomes: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class RealScores:
    outcomes: int
    scored: int
    """The outcomes that the scores are from: all, or a random sample of very many."""
    metrics: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    periods: list[Period] = field(default_factory=list)
    standing: Standing = "unknown"
    fallen: list[str] = field(default_factory=list)
    """The metrics that are clearly worse than training promised."""
    labels: list[ClassScores] = field(default_factory=list)
    """Where a row has several: those that enough outcomes have, the commonest first."""


@dataclass(frozen=True)
class PairedScores:
    """The live version's scores and those of the one on trial, on the rows that both scored."""

    scored: int
    first: str
    last: str
    """The minutes in which the first and the last of them were answered."""
    live_metrics: dict[str, float]
    metrics: dict[str, float]
    differences: dict[str, Difference]


def sample_size(manifest: Manifest) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // manifest.task.width)


def real_scores(subject: Subject, labelled: Labelled, answer: int = 0) -> RealScores:
    """`answer` is 1 for a version that was the rows' shadow."""
    manifest = subject.manifest
    rows = _Rows(labelled.rows, {answer: manifest})
    if (size := len(rows.seconds)) < FEWEST_ROWS:  # The error of one row gives away its outcome.
        return RealScores(labelled.count, 0)
    [whole] = rows.results(np.arange(size))
    latest = rows.results(np.arange(size - size // 4, size)) if size // 4 >= _LATEST else []
    promised = [name for name in subject.judged_by if name in manifest.scores.metrics]
    standings = {name: _standing(subject, name, whole, *latest) for name in promised}
    fallen = [name for name in promised if standings[name] == "fallen"]
    is_holding = {*standings.values()} == {"holding"} and size >= _FEWEST_HOLDING
    standing: Standing = "holding" if is_holding else "unknown"
    if rows.are_one_class or (fallen and rows.end_in_one_class):
        standing, fallen = "one_class", []
    length = period_length(rows.seconds[-1] - rows.seconds[0], _MOST_PERIODS)
    periods = []
    for number in np.unique(rows.seconds // length).tolist():
        if len(own := np.flatnonzero(rows.seconds // length == number)) >= FEWEST_ROWS:
            [result] = [whole] if len(own) == size else rows.results(own)
            count = round(len(own) * labelled.count / len(labelled.rows))
            start = moment(number * length)
            periods.append(Period(start, length, count, result.metrics, result.intervals))
    standing = "fallen" if fallen else standing
    return RealScores(
        labelled.count,
        size,
        whole.metrics,
        whole.intervals,
        periods,
        standing,
        fallen,
        rows.by_label(),
    )


def paired_scores(
    live: Manifest, other: Manifest, rows: Sequence[Sequence[Any]]
) -> PairedScores | None:
    """From rows that hold both answers. None if those are too few or too lopsided to compare."""
    both = _Rows(rows, {0: live, 1: other})
    size = len(both.seconds)
    if size < FEWEST_ROWS or both.are_one_class or both.end_in_one_class:
        return None
    theirs, ours = both.results(np.arange(size))
    first, last = (moment(60 * (both.seconds[end] // 60)) for end in (0, -1))
    return PairedScores(size, first, last, theirs.metrics, ours.metrics, ours.differences)


def _standing(subject: Subject, name: str, whole: Result, *parts: Result) -> Standing:
    """A fall needs the whole interval on its side, and so do a loss and the headline to hold.

    Training's score is an estimate too, so a fall must also pass its spread over the folds.
    """
    if name == RATIO:
        return _balance(whole, *parts)
    scores, needs_proof = subject.manifest.scores, name == subject.judged_by[0] or name in LOSSES
    promise, sign = scores.metrics[name], 1 if name in LOSSES else -1
    tolerated = max(_TOLERATED * (promise if name in LOSSES else 1 - promise), _LEEWAY * promise)
    leeway = max(min(scores.spread.get(name, 0), tolerated / 2), _LEEWAY * promise)

    def growths(result: Result) -> list[float]:
        return [sign * (end - promise) for end in result.intervals.get(name, (-math.inf, math.inf))]

    if any(min(growths(each)) > leeway for each in (whole, *parts)):
        return "fallen"
    seen = [sign * (each.metrics.get(name, promise) - promise) for each in (whole, *parts)]
    return "holding" if max(seen + growths(whole) * needs_proof) <= tolerated else "unknown"


def _balance(*results: Result) -> Standing:
    """The actual total may be too high or too low for the expected one."""
    ends = [each.intervals.get(RATIO, (0, math.inf)) for each in results]
    if any(low > 1 + _MISPRICED or high < 1 - _MISPRICED for low, high in ends):
        return "fallen"
    return "holding" if abs(results[0].metrics.get(RATIO, 0) - 1) <= _TOLERATED else "unknown"


class _Rows:
    """Labelled rows in the order of time, with the answers of the versions at these places."""

    def __init__(self, rows: Sequence[Sequence[Any]], versions: dict[int, Manifest]) -> None:
        manifests = list(versions.values())
        # A class that only an earlier version had is one that these get wrong.
        more = [row[1] for row in rows if type(row[1]) is not list]
        self._tasks = with_shared_classes([each.task for each in manifests], more)
        task, rows = self._tasks[0], sorted(rows, key=lambda row: row[0])
        kept, truth, unlearnt = logged_truth(task, [row[1] for row in rows])
        rows = [rows[at] for at in kept]
        naive = np.array([row[2 + min(versions)].get("naive_error", np.nan) for row in rows])
        shared: dict[str, Any] = {"unlearnt": unlearnt, "naive_errors": naive}
        # A team may report only the customers who left, or learn of those sooner.
        strata = task.strata(truth.astype(task.dtype)).tolist()
        self.are_one_class = len(set(strata)) == 1 < task.width
        self.end_in_one_class = ends_in_a_run(strata)
        self.seconds = np.array([id_time(row[0]) // 1000 for row in rows])
        self._scored = [
            replace(scored_answers(task, each.task, truth, [r[2 + at] for r in rows]), **shared)
            for at, each in versions.items()
            if rows
        ]
        validations = (each.scores.validation for each in manifests)
        self._is_dependent = any(each and each.dependence for each in validations)

    def by_label(self) -> list[ClassScores]:
        task = self._tasks[0]
        each = (
            class_scores(task, task.sums(self._scored[0], 0)[0]) if task.answers_each_class else []
        )
        return sorted((e for e in each if e.support >= FEWEST_ROWS), key=lambda e: -e.support)

    def results(self, rows: Any) -> list[Result]:
        """Where rows are tied by groups or time, neighbours are taken to err together."""
        scored = [each.take(rows) for each in self._scored]
        dependence: Dependence = "time" if self._is_dependent else None
        results = compare(scored, self._tasks, dependence).results
        # D² needs a flat rate's deviance, and so the exposures, which are not read from the log.
        for each in results:
            for found in (each.metrics, each.intervals, each.differences):
                found.pop("d2", None)
        return results


def ends_in_a_run(classes: list[int]) -> bool:
    """Whether the last are of one class for far longer than its share of the others allows."""
    others = [at for at, each in enumerate(classes) if each != classes[-1]]
    before = others[-1] + 1 if others else 0
    share = (before - len(others) + 1) / (before + 2)
    return bool(others) and share ** (len(classes) - before) < _LUCK


def scored_answers(task: Task, own: Task, truth: Any, answers: Sequence[Answer]) -> Scored:
    """A model that gives only labels has no probabilities, and a regression no class."""
    given = [
        each.get("probabilities", [np.nan if "class" in each else each["prediction"]])
        for each in answers
    ]
    chosen = [each.get("own_class", each.get("class", 0)) for each in answers]
    return task.scored(truth, np.array(given, np.float64), np.array(chosen), own)
