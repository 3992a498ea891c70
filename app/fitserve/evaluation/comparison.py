"""Scores one or more models on the same labelled rows, however many, in bounded memory."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fitserve.evaluation.intervals import Dependence, interval, left_out, margin_of, units_of
from fitserve.store.manifest import ModelCard
from fitserve.tasks import Label, Task
from fitserve.tasks.metrics import (
    LOSSES,
    OF_POSITIVE,
    RATIO,
    Floats,
    Integers,
    Scored,
    TopScored,
    finite,
)

SAMPLE_CELLS = 1_000_000
"""How many probabilities of each model are kept for what sums cannot give."""

_MOST_PARTS = 64


@dataclass(frozen=True)
class Difference:
    """A model's metric less the first model's, on the same rows."""

    value: float
    interval: tuple[float, float] | None
    beyond_noise: bool
    """Whether it is statistically significant. Programs read this key in the JSON."""

    def finding(self, metric: str) -> str | None:
        """In words, if it is statistically significant."""
        way = "better" if (self.value < 0) == (metric in LOSSES) else "worse"
        return f"significantly {way}" if self.beyond_noise else None


@dataclass(frozen=True)
class Result:
    """One model's metrics. One that the rows cannot give is absent, and so is such an interval."""

    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    differences: dict[str, Difference]
    top_scored: tuple[TopScored, ...] = ()


@dataclass(frozen=True)
class ClassScores:
    """One class or label against the rest. A share with nothing to be a share of is None."""

    label: Label
    support: float
    precision: float | None
    recall: float | None
    f1: float | None


def class_scores(task: Task, totals: Floats) -> list[ClassScores]:
    """From the task's sums, which begin with each class's true, predicted and right rows."""
    found = []
    for label, (actual, said, right) in zip(task.classes, totals[:3].T.tolist(), strict=False):
        wholes = said, actual, (actual + said) / 2
        found.append(ClassScores(label, actual, *(right / n if n else None for n in wholes)))
    return found


@dataclass(frozen=True)
class Comparison:
    rows: int
    results: list[Result]
    baseline: dict[str, float]
    """Of always answering these rows' commonest class (for `cost`, the cheaper), or their mean."""


@dataclass(frozen=True)
class _Sample:
    models: Sequence[Scored]
    keys: NDArray[Any]
    draws: Floats

    def below(self, share: float) -> Self:
        rows = np.flatnonzero(self.draws < share)
        return type(self)([m.take(rows) for m in self.models], self.keys[rows], self.draws[rows])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        models = [*map(Scored.joined, zip(*(part.models for part in parts), strict=True))]
        keys, draws = zip(*((part.keys, part.draws) for part in parts), strict=True)
        return cls(models, np.concatenate(keys), np.concatenate(draws))


class Tally:
    """Takes rows a chunk at a time. `tasks` has each model's, with shared classes.

    Metrics come from sums over every row. Those of ranks, the baseline's MAE and the intervals'
    widths need the rows themselves, so past `cells` they come from a random sample.
    """

    def __init__(self, tasks: Sequence[Task], dependence: Dependence = None) -> None:
        self._tasks, self._dependence = tasks, dependence
        self.rows, self.cells = 0, SAMPLE_CELLS
        self._totals: Any = 0
        self._origin = 0.0
        self._parts: list[_Sample] = []
        self._share, self._random = 1.0, np.random.default_rng(0)

    def add(self, models: Sequence[Scored], keys: NDArray[Any] | None = None) -> None:
        """`keys` hold each row's group or time. With none, rows are in the order of time."""
        if not (count := len(models[0].truth)):
            return
        self._origin = self._origin if self.rows else models[0].truth[0]
        pairs = zip(self._tasks, models, strict=True)
        self._totals += np.array([task.sums(model, self._origin)[0] for task, model in pairs])
        keys = np.arange(self.rows, self.rows + count) if keys is None else keys
        self.rows += count
        self._share = min(1.0, self.cells / max(self._tasks[0].width, 2) / self.rows)
        self._parts.append(_Sample(models, keys, self._random.random(count)).below(self._share))
        if len(self._parts) > _MOST_PARTS:
            self._parts = [self._sample()]

    @np.errstate(invalid="ignore")
    def comparison(self) -> Comparison:
        if not self.rows:
            return Comparison(0, [Result({}, {}, {}) for _ in self._tasks], {})
        sample = self._sample()
        units = units_of(sample.keys, self._dependence)
        # More independent rows narrow an interval. More rows of the same groups or months may not.
        narrowing = 1 if self._dependence else math.sqrt(len(units) / self.rows)
        each = list(zip(sample.models, self._totals, self._tasks, strict=True))
        measured = [self._measured(*own, units, narrowing) for own in each]
        results: list[Result] = []
        for (model, totals, task), (metrics, replicates) in zip(each, measured, strict=True):
            intervals = {}
            for name, value in metrics.items():
                cases = task.cases(name, totals)
                cases = min(cases, units.max() + 1) if self._dependence else cases
                if ends := interval(name, value, margin_of(replicates[name]), int(cases)):
                    intervals[name] = ends
            first, firsts = measured[0]
            unlike = () if task.positive == self._tasks[0].positive else {*OF_POSITIVE, "cost"}
            differences = {
                name: _difference(value - first[name], replicates[name] - firsts[name])
                for name, value in metrics.items()
                if results and name in first and name not in (*unlike, RATIO)
            }
            results.append(Result(metrics, intervals, differences, task.top_scored(model)))
        baseline = self._tasks[0].baseline_metrics(self._totals[0], sample.models[0])
        return Comparison(self.rows, results, baseline)

    def by_class(self) -> list[list[ClassScores]]:
        """Each model's."""
        return [*map(class_scores, self._tasks, self._totals)] if self.rows else []

    def _sample(self) -> _Sample:
        return _Sample.joined([part.below(self._share) for part in self._parts])

    def _measured(
        self, model: Scored, totals: Floats, task: Task, units: Integers, narrowing: float
    ) -> tuple[dict[str, float], dict[str, Floats]]:
        """The metrics, and each of them without each unit in turn."""
        metrics, parts = task.from_sums(totals), task.sums(model, self._origin, units)
        without = task.from_sums(parts.sum(axis=0) - parts)
        replicates = {name: values * narrowing for name, values in without.items()}
        for name, (value, influence) in task.from_ranks(model).items():
            metrics[name], replicates[name] = value, left_out(value, influence, units)
        return finite(metrics), replicates


def are_comparable(one: ModelCard, other: ModelCard) -> bool:
    """Whether the same labels can score both. An imported model may not name its target."""
    return len({one.target, other.target} - {None}) < 2 and one.task.is_comparable(other.task)


def with_shared_classes(tasks: Sequence[Task], more: Iterable[Label] = ()) -> list[Task]:
    """Each with the classes of all and `more`, and the first cost of a miss that any has."""
    cost, more = next(filter(None, (task.miss_cost for task in tasks)), None), tuple(more)
    return [replace(task.among(tasks, more), miss_cost=cost) for task in tasks]


def compare(
    models: Sequence[Scored],
    tasks: Sequence[Task],
    dependence: Dependence = None,
    keys: NDArray[Any] | None = None,
) -> Comparison:
    """For rows that are in memory already."""
    tally = Tally(tasks, dependence)
    tally.add(models, keys)
    return tally.comparison()


def _difference(value: float, replicates: Floats) -> Difference:
    margin = margin_of(replicates)
    ends = None if margin == math.inf else (value - margin, value + margin)
    return Difference(value, ends, abs(value) > margin + 1e-12)
