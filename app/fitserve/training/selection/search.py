"""Chooses among candidates by cross-validation, and again within each fold that is scored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fitserve.evaluation.metrics import clearly_lower, row_losses
from fitserve.progress import Progress
from fitserve.report.findings import CandidateScore
from fitserve.training.dataset import Dataset, Positions
from fitserve.training.selection.candidates import Candidate, Family
from fitserve.training.selection.fitting import Fitter
from fitserve.training.validation.splitters import Fold, Splitter, sample_rows

_MOST_ROWS = 10_000
_MOST_CELLS = 250_000
_MOST_CHARACTERS = 1_000_000
_LEAST_ROWS = 500
_PLENTY_OF_ANSWERS = 3_000
_WORTHWHILE_GAIN = 0.02


@dataclass(frozen=True)
class Choice:
    """The winner, and how the best of each family did."""

    candidate: Candidate
    leaderboard: tuple[CandidateScore, ...] = ()


@dataclass(frozen=True)
class _Result:
    candidate: Candidate
    rows: Positions
    by_fold: list[NDArray[np.float64]]

    @property
    def losses(self) -> NDArray[np.float64]:
        return np.concatenate(self.by_fold)

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


class _Search:
    """One family's fits, made only as far as is asked. Folds that train alike share theirs."""

    def __init__(self, fitter: Fitter, family: Family, folds: Sequence[Fold]) -> None:
        self._family, self._truth = family, fitter.data.target.truth
        sharing: dict[bytes, list[Fold]] = defaultdict(list)
        for fold in folds:
            sharing[fold.train.tobytes()].append(fold)
        self._tested = {
            key: np.unique(np.concatenate([fold.test for fold in alike]))
            for key, alike in sharing.items()
        }
        self._paths = {
            key: fitter.path(family, alike[0].train, self._tested[key])
            for key, alike in sharing.items()
        }
        self._losses: dict[bytes, list[NDArray[np.float64]]] = defaultdict(list)

    def best(self, folds: Sequence[Fold]) -> _Result:
        """Go up the family while it pays on these folds."""
        results: list[_Result] = []
        rows = np.concatenate([fold.test for fold in folds])
        for step, candidate in enumerate(self._family):
            results.append(_Result(candidate, rows, [self._loss(step, fold) for fold in folds]))
            gain = _WORTHWHILE_GAIN if candidate.trees else 0
            if step and results[-1].loss > (1 - gain) * results[-2].loss:
                break
        return min(results, key=lambda result: result.loss)

    def _loss(self, step: int, fold: Fold) -> NDArray[np.float64]:
        key = fold.train.tobytes()
        tested, steps = self._tested[key], self._losses[key]
        if step == len(steps):
            steps.append(row_losses(self._truth[tested], next(self._paths[key])))
        return steps[step][np.searchsorted(tested, fold.test)]


def choose(
    fitter: Fitter,
    tried: Sequence[Family],
    splitter: Splitter,
    rows: Positions,
    outer: Sequence[int | None],
    progress: Progress,
) -> list[Choice]:
    """One choice for each of `outer`: a fold whose test rows it must not see, or None to see all.

    `rows` are all that the splitter divides. Where they are many, a sample of them chooses.
    """
    if sum(map(len, tried)) == 1:
        return [Choice(tried[0][0])] * len(outer)
    data, sample = fitter.data, None
    if len(rows) > 1.25 * (affordable := affordable_rows(data)):
        sample = sample_rows(rows, affordable, data.target.strata)
        progress(f"Choosing the model on a sample of {len(sample):,} rows")
        fitter = Fitter(data.take(sample))
    few = _are_plenty(len(rows if sample is None else sample), fitter.data)
    inner = [splitter.inner_folds(number, few=few) for number in outer]
    if sample is not None:
        inner = [_in_sample(folds, sample) for folds in inner]
    results: list[list[_Result]] = [[] for _ in outer]
    for number, family in enumerate(tried, start=1):
        progress(f"Trying {family[0].name(data)} ({number} of {len(tried)})")
        search = _Search(fitter, family, [fold for folds in inner for fold in folds])
        for found, folds in zip(results, inner, strict=True):
            found.append(search.best(folds))
    choices = [_winner(found, fitter.data) for found in results]
    if sample is None:
        return choices
    ratio = len(rows) / len(sample)
    return [replace(c, candidate=c.candidate.for_more_rows(ratio, data)) for c in choices]


def least_loss(
    data: Dataset, tried: Sequence[Family], splitter: Splitter, rows: Positions
) -> float:
    """The cross-validated loss of the best candidate, on a sample of the splitter's rows."""
    fitter = Fitter(data.take(rows))
    folds = splitter.inner_folds(None, few=_are_plenty(len(rows), fitter.data))
    folds = _in_sample(folds, rows)
    return min(_Search(fitter, family, folds).best(folds).loss for family in tried)


def _in_sample(folds: Sequence[Fold], rows: Positions) -> list[Fold]:
    sampled = (fold.among(rows) for fold in folds)
    return [fold for fold in sampled if len(fold.train) and len(fold.test)]


def affordable_rows(data: Dataset) -> int:
    """How many rows to choose on, so that choosing takes no longer as the table grows."""
    characters = sum(len(text) for _, values in data.of_type("text") for text in values)
    rows = min(
        _MOST_ROWS,
        _MOST_CELLS / len(data.columns),
        _MOST_CHARACTERS * len(data) / max(characters, 1),
    )
    return max(_LEAST_ROWS, 30 * data.width, round(rows * min(1, 4 / data.width)))


def _are_plenty(rows: int, data: Dataset) -> bool:
    return rows * data.width >= _PLENTY_OF_ANSWERS or rows >= affordable_rows(data) / 4


def _winner(results: list[_Result], data: Dataset) -> Choice:
    """The lowest loss, but a linear model where it is within one standard error of that."""
    ranked = sorted(results, key=lambda result: result.loss)
    winner = ranked[0]
    linear = next((result for result in ranked if not result.candidate.trees), winner)
    best, simplest = (data.totals(result.losses, result.rows) for result in (winner, linear))
    if not clearly_lower(best, simplest, errors=1):
        winner = linear
    leaderboard = tuple(_score(result, data, result is winner) for result in results)
    return Choice(winner.candidate, leaderboard)


def _score(result: _Result, data: Dataset, chosen: bool) -> CandidateScore:
    metric, power = ("log_loss", 1.0) if data.target.classes else ("rmse", 0.5)
    return CandidateScore(
        name=result.candidate.title(data),
        metric=metric,
        score=result.loss**power,
        spread=float(np.std([losses.mean() ** power for losses in result.by_fold])),
        chosen=chosen,
    )
