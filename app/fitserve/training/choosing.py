"""Chooses among candidates by cross-validation, and again without each fold that is to be scored.

Nested cross-validation over five folds would take 25 fits for each candidate. Here the inner folds
are the outer ones, so the fit that leaves out folds 1 and 2 serves both the choice for fold 1 and
the choice for fold 2, and 15 fits do the same work. With plenty of rows, a fold's two neighbours
are enough to choose for it, and 5 fits do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fitserve.evaluation.metrics import baseline_answers, clearly_lower, row_losses
from fitserve.progress import Progress
from fitserve.report.findings import Trial
from fitserve.training.candidates import Candidate, Family, families
from fitserve.training.dataset import Dataset, Typed
from fitserve.training.fitting import Answers, Fitter
from fitserve.training.folds import FOLDS, Folds, deal
from fitserve.training.recipe import Estimator, Features
from fitserve.training.target import Target

_MOST_ROWS = 10_000
_MOST_CELLS = 250_000
_MOST_CHARACTERS = 1_000_000
_LEAST_ROWS = 500
_ROWS_FOR_A_GLANCE = 3_000
_PLENTY_OF_ANSWERS = 3_000
_WORTHWHILE_GAIN = 0.02
_DECISIVE_GAIN = 0.15


@dataclass(frozen=True)
class Choice:
    """The winner, and how the best of each family did."""

    candidate: Candidate
    trials: tuple[Trial, ...] = ()


@dataclass(frozen=True)
class _Result:
    candidate: Candidate
    by_fold: list[NDArray[np.float64]]

    @property
    def losses(self) -> NDArray[np.float64]:
        return np.concatenate(self.by_fold)

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


class _Walks:
    """One family's fits, shared between the choices and made only as far as one of them asks."""

    def __init__(self, fitter: Fitter, family: Family, folds: Folds) -> None:
        self._fitter, self._family, self._folds = fitter, family, folds
        rows, data = len(folds.rows), fitter.data
        self._plenty = rows * data.width >= _PLENTY_OF_ANSWERS or rows >= affordable_rows(data) / 4
        self._walks: dict[frozenset[int], tuple[Iterator[Answers], list[NDArray[np.float64]]]] = {}

    def best(self, hidden: int | None) -> _Result:
        """Go up the family while it pays, never fitting on the hidden fold or judging by it."""
        results: list[_Result] = []
        for step, candidate in enumerate(self._family):
            losses = [self._losses(step, *pair) for pair in self._judges(hidden)]
            results.append(_Result(candidate, losses))
            gain = _WORTHWHILE_GAIN if candidate.trees else 0
            if step and results[-1].loss > (1 - gain) * results[-2].loss:
                break
        return min(results, key=lambda result: result.loss)

    def _judges(self, hidden: int | None) -> list[tuple[int, int]]:
        """Pairs of a fold to judge by and the other fold, if any, that its fit leaves out."""
        if self._plenty and hidden is None:
            return [(fold, (fold + 1) % FOLDS) for fold in range(FOLDS)]
        if hidden is None:
            return [(fold, fold) for fold in range(FOLDS)]
        distances = (1, -1) if self._plenty else range(1, FOLDS)
        return [((hidden + distance) % FOLDS, hidden) for distance in distances]

    def _losses(self, step: int, fold: int, other: int) -> NDArray[np.float64]:
        left_out = frozenset({fold, other})
        test = self._folds.inside(*left_out)
        if left_out not in self._walks:
            walk = self._fitter.walk(self._family, self._folds.outside(*left_out), test)
            self._walks[left_out] = walk, []
        walk, steps = self._walks[left_out]
        if step == len(steps):
            steps.append(row_losses(self._fitter.data.target.truth[test], next(walk)))
        return steps[step][np.isin(test, self._folds.inside(fold))]


def choose(
    fitter: Fitter,
    tried: Sequence[Family],
    folds: Folds,
    hidden: Sequence[int | None],
    progress: Progress,
) -> list[Choice]:
    """One choice for each entry of `hidden`: a fold that it must not see, or None to see all."""
    results: list[list[_Result]] = [[] for _ in hidden]
    for number, family in enumerate(tried, start=1):
        progress(f"Trying {family[0].title(fitter.data).split(',')[0]} ({number} of {len(tried)})")
        walks = _Walks(fitter, family, folds)
        for found, fold in zip(results, hidden, strict=True):
            found.append(walks.best(fold))
    return [_winner(found, fitter.data) for found in results]


def earns_its_place(pair: Typed, others: list[Typed], target: Target) -> bool:
    """Whether a column cuts a linear model's loss by so much that luck cannot be the cause."""
    data = Dataset.of([*others, pair], target)
    folds = deal(data.columns, data.strata, np.arange(len(data)))
    rows, folds = folds.sample(min(_ROWS_FOR_A_GLANCE, affordable_rows(data)), data.strata)

    def loss(pairs: list[Typed]) -> float:
        part = Dataset.of(pairs, target).take(rows)
        fitter = Fitter(part)
        linear = families(part, Features(), Estimator(kind="linear"))
        return min(_Walks(fitter, each, folds).best(None).loss for each in linear)

    if others:
        without = loss(others)
    else:
        truth = target.truth[rows]
        without = row_losses(truth, baseline_answers(truth, data.width, len(truth))).mean()
    return bool(loss([*others, pair]) < (1 - _DECISIVE_GAIN) * without)


def affordable_rows(data: Dataset) -> int:
    """How many rows to choose on, so that choosing takes no longer as the table grows."""
    characters = sum(len(text) for _, values in data.of_type("text") for text in values)
    rows = min(
        _MOST_ROWS,
        _MOST_CELLS / len(data.columns),
        _MOST_CHARACTERS * len(data) / max(characters, 1),
    )
    return max(_LEAST_ROWS, 30 * data.width, round(rows * min(1, 4 / data.width)))


def _winner(results: list[_Result], data: Dataset) -> Choice:
    """The lowest loss, but a linear model where it is within one standard error of that."""
    ranked = sorted(results, key=lambda result: result.loss)
    winner = ranked[0]
    linear = next((result for result in ranked if not result.candidate.trees), winner)
    if not clearly_lower(winner.losses, linear.losses, errors=1):
        winner = linear
    trials = tuple(_trial(result, data, result is winner) for result in results)
    return Choice(winner.candidate, trials)


def _trial(result: _Result, data: Dataset, chosen: bool) -> Trial:
    metric, power = ("log_loss", 1.0) if data.target.classes else ("rmse", 0.5)
    return Trial(
        name=result.candidate.title(data),
        metric=metric,
        score=result.loss**power,
        spread=float(np.std([losses.mean() ** power for losses in result.by_fold])),
        chosen=chosen,
    )
