"""Turns the answers for held-out rows into decisions and scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitserve.report.evidence import HeldOut
from fitserve.store.manifest import Scores, Validation
from fitserve.tasks import Task, task_of
from fitserve.tasks.metrics import Floats, Scored, clearly_lower
from fitserve.training.dataset import MIN_CLASS_ROWS, Dataset, Positions
from fitserve.training.recipe.sections import Threshold
from fitserve.training.validation.splitters import Fold
from fitserve.training.validation.thresholds import decide, threshold_for


@dataclass(frozen=True)
class OutOfFold:
    """The answers for the rows that some fold tests, in the order of the table."""

    rows: Positions
    fold: Positions
    answers: Floats

    @classmethod
    def of(cls, folds: Sequence[Fold], answers: Sequence[Floats]) -> "OutOfFold":
        rows = np.concatenate([fold.test for fold in folds])
        numbers = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        order = np.argsort(rows)
        return cls(rows[order], numbers[order], np.concatenate(answers)[order])

    def by_fold(self) -> list[Positions]:
        """Each fold's positions in `rows`."""
        return [np.flatnonzero(self.fold == number) for number in np.unique(self.fold)]

    def decided(self, data: Dataset, positive: int | None, rule: Threshold) -> HeldOut:
        """Each fold is decided by the threshold that the other folds give."""
        predicted = decide(self.answers)
        if positive is not None:
            actual, chances = data.target.truth[self.rows] == positive, self.answers[:, positive]
            for own in self.by_fold():
                threshold = threshold_for(rule, np.delete(actual, own), np.delete(chances, own))
                predicted[own] = decide(self.answers[own], positive, threshold)
        return HeldOut(self.rows, self.answers, predicted, self.fold)


def metrics_of(
    data: Dataset,
    held: HeldOut,
    positive: int | None,
    miss_cost: float | None = None,
    part: Positions | slice = slice(None),
) -> dict[str, float]:
    """The metrics over the held-out rows, or over a part of them."""
    truth = data.target.truth[held.rows[part]]
    scored = Scored(truth, held.answers[part], held.predicted[part])
    return _task(data, positive, miss_cost).measure(scored)


def _task(data: Dataset, positive: int | None, miss_cost: float | None) -> Task:
    label = None if positive is None else data.task.label(positive)
    task = task_of(data.target.classes, label, miss_cost)
    return task.for_rows(data.target.truth, MIN_CLASS_ROWS)


def scores_of(
    data: Dataset,
    held: HeldOut,
    parts: Sequence[Positions],
    *,
    fitted: Positions,
    positive: int | None,
    validation: Validation,
    method: str,
    miss_cost: float | None = None,
) -> Scores:
    """The scores over all held-out rows, and their spread over the `parts` of those rows."""
    usual = data.task.baseline(data.target.truth[fitted], len(held.rows))
    truth = data.target.truth[held.rows]
    baseline = metrics_of(data, HeldOut(held.rows, usual, decide(usual)), positive)
    if miss_cost:
        baseline["cost"] = min(miss_cost * np.mean(truth == positive), np.mean(truth != positive))
    spread = {}
    if len(parts) > 1:
        each = [metrics_of(data, held, positive, miss_cost, part) for part in parts]
        shared = [name for name in each[0] if all(name in scores for scores in each)]
        spread = {name: float(np.std([scores[name] for scores in each])) for name in shared}
    return Scores(
        method=method,
        validation=validation,
        metrics=metrics_of(data, held, positive, miss_cost),
        spread=spread,
        baseline=baseline,
        beats_baseline=_beats(data, held, usual),
        abstention=data.task.abstention(Scored(truth, held.answers, held.predicted)),
    )


def _beats(data: Dataset, held: HeldOut, usual: Floats) -> bool:
    """Whether it beats the baseline. A group counts once, since its rows are lucky together."""
    truth = data.target.truth[held.rows]
    if data.groups is None:
        return data.task.beats(truth, held.answers, usual)
    own, others = (
        data.totals(data.task.losses(truth, each), held.rows) for each in (held.answers, usual)
    )
    first = np.unique(data.groups[held.rows], return_index=True)[1]
    return clearly_lower(own, others, errors=2) or data.task.beats(
        truth[first], held.answers[first], usual[first]
    )
