"""Everything that a training run hands to the report, and the rows and classes that it shows."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.report.wording import distinct, named
from fitserve.schema.cells import Coded
from fitserve.store.manifest import Manifest, ModelCard
from fitserve.store.version import AnyScorer
from fitserve.tasks import Task
from fitserve.tasks.metrics import Floats, Integers, Scored

Columns = list[NDArray[Any]]

_SAYS_NOTHING = re.compile(r"[-+.\d]+|.|yes|no|true|false", re.IGNORECASE)


@dataclass(frozen=True)
class CandidateScore:
    """One candidate model, with its cross-validated score."""

    name: str
    metric: str
    score: float
    spread: float
    chosen: bool


@dataclass(frozen=True)
class HeldOut(Scored):
    """Predictions for rows that the model which made them never saw."""

    rows: Integers
    """Positions in `Evidence.columns`: those that some fold tests, in rising order."""
    fold: Integers
    """For each of those rows, the fold that tested it. In time, the highest is the latest."""

    def by_fold(self) -> list[Integers]:
        """Each fold's positions in `rows`."""
        return [np.flatnonzero(self.fold == number) for number in np.unique(self.fold)]


@dataclass(frozen=True)
class Totals:
    """A forecast's sums over its series, by period. NaN is one that may not be shown."""

    history: Floats
    backtests: dict[int, Floats]
    """By how many periods each one knew."""
    forecast: Floats
    name: Callable[[int], str | int | float]
    """Of a period, counted from the history's first."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The rows that a model was made from, and what was learnt on the way. None of it is saved."""

    columns: Columns
    truth: NDArray[Any] | None = None
    """Each row's class index, or its value in a regression."""
    weights: Floats | None = None
    """How many times each row counts, if not once."""
    groups: Sequence[str | None] | None = None
    """Under validation by group, each row's cell of that column."""
    protected: Mapping[str, Coded] = field(default_factory=dict)
    held_out: HeldOut | None = None
    totals: Totals | None = None
    tuned_for: tuple[Literal["precision", "recall"], float] | None = None
    """What the threshold was to give at the least."""
    leaderboard: tuple[CandidateScore, ...] = ()
    epoch_losses: tuple[float, ...] = ()
    notes: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ModelReport(Evidence):
    """The evidence, with the compiled model that it is about."""

    name: str
    manifest: Manifest
    scorer: AnyScorer

    @property
    def task(self) -> Task:
        return self.manifest.task

    @cached_property
    def shares(self) -> Floats:
        return importances(self.scorer, self.manifest, self.columns)

    @property
    def ranking(self) -> list[int]:
        """The columns' positions, the most important first."""
        return [*map(int, np.argsort(-self.shares, kind="stable"))]

    @property
    def threshold(self) -> float:
        return 0.5 if self.manifest.threshold is None else self.manifest.threshold

    @property
    def class_names(self) -> list[str]:
        return distinct(self.task.classes)

    def class_title(self, index: int) -> str:
        """A class as a sentence names it. One like 0 or Yes needs the target's name."""
        name, target = self.class_names[index], self.manifest.target
        if target and _SAYS_NOTHING.fullmatch(name):
            name = f"{named(target)}: {name}"
        return f"“{name}”"

    @property
    def class_sizes(self) -> NDArray[Any]:
        """Rows in each class: all 0 when the truth is not known, and none in a regression."""
        if self.truth is None or not (count := len(self.task.classes)):
            return np.zeros(len(self.task.classes))
        rows, codes = self.task.tallies(self.truth)
        return np.bincount(codes, None if self.weights is None else self.weights[rows], count)[
            :count
        ]

    def largest_classes(self, limit: int) -> list[int]:
        """The classes with the most rows, in the model's order."""
        return sorted(np.argsort(-self.class_sizes, kind="stable")[:limit].tolist())

    def sample(self, limit: int) -> NDArray[np.intp]:
        return shuffled(len(self.columns[0]))[:limit]

    def typical_rows(self, count: int) -> Columns:
        """Equal rows of each column's middle or commonest value, with empty texts."""
        pairs = zip(self.manifest.inputs.columns, cut(self.columns, self.sample(2000)), strict=True)
        return [np.full(count, column.middle(values), column.dtype) for column, values in pairs]


@np.errstate(all="ignore")
def importances(scorer: AnyScorer, card: ModelCard, columns: Columns) -> Floats:
    """Each column's share of the contributions to the likeliest answer, in a sample of rows."""
    if scorer.unexplained:
        return np.zeros(len(columns))
    some = cut(columns, shuffled(len(columns[0]))[:300], characters=1000)
    likeliest = scorer.many(some).argmax(axis=1)
    sizes = np.abs(scorer.explain(some, likeliest, words=False).contributions)
    totals = np.where(np.isfinite(sizes), sizes, 0).sum(axis=0)
    # An exposure multiplies every answer alike, and says nothing of the risk.
    totals[[name == card.exposure for name in card.inputs.names]] = 0
    return np.asarray(totals / (totals.sum() or 1))


def shuffled(count: int) -> NDArray[np.intp]:
    return np.random.default_rng(0).permutation(count)


def cut(columns: Columns, rows: NDArray[np.intp], characters: int = 0) -> Columns:
    """A copy of those rows. Each text is cut to so many characters, which bounds the time."""
    columns = [values[rows] for values in columns]
    for values in columns:
        if values.dtype == object:
            values[:] = [text[:characters] for text in values]
    return columns
