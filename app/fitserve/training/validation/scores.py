"""Turns the answers for held-out rows into decisions and scores."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import default_rng

from fitserve.report.evidence import HeldOut
from fitserve.store.manifest import Scores, Validation
from fitserve.tasks import Task
from fitserve.tasks.metrics import LOSSES, Floats, clearly_lower
from fitserve.training.dataset import Dataset, Positions, value_codes
from fitserve.training.validation.splitters import Fold, row_groups
from fitserve.training.validation.thresholds import Ranking

FindThreshold = Callable[[Ranking], float]


@dataclass(frozen=True)
class Scoring:
    """`task` is the data's, with the positive class and the cost of a miss that were asked for."""

    data: Dataset
    task: Task

    def joined(self, folds: Sequence[Fold], answers: Sequence[Floats]) -> HeldOut:
        """The folds' answers in the order of the table, decided with no threshold."""
        rows = np.concatenate([fold.test for fold in folds])
        numbers = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        order = np.argsort(rows)
        scored = self.data.target.take(rows[order]).scored(np.concatenate(answers)[order])
        return HeldOut(**vars(scored), rows=rows[order], fold=numbers[order])

    def ranking(self, held: HeldOut) -> Ranking:
        positive = self.task.positive
        return Ranking(held.truth == positive, held.answers[:, positive], held.counts)

    def decided(self, held: HeldOut, find: FindThreshold | None) -> HeldOut:
        """Each fold is decided by the threshold that the other folds give."""
        if find is None:
            return held
        predicted, ranking = held.predicted.copy(), self.ranking(held)
        for own in held.by_fold():
            threshold = find(Ranking._make(np.delete(each, own) for each in ranking))
            predicted[own] = self.task.decide(held.answers[own], self.task.decision(threshold))
        return replace(held, predicted=predicted)

    def scores(
        self, held: HeldOut, fitted: Positions, validation: Validation, method: str
    ) -> Scores:
        """The scores over all held-out rows, and how they differ between the folds."""
        task, target = self.task, self.data.target
        usual = target.take(fitted).baseline(tested := target.take(held.rows))
        baseline = task.measure(tested.scored(usual))
        if task.miss_cost:  # The cheaper constant answer need not be the usual one.
            baseline["cost"] = task.baseline_metrics(task.sums(held, 0)[0], held)["cost"]
        by_fold = self._by_fold(held)
        # Periods differ by more than luck, so the worst of them is worth knowing.
        ranged = by_fold if validation.tests_later_rows else {}
        return Scores(
            method=method,
            validation=validation,
            metrics=task.measure(held),
            spread={name: float(np.std(values)) for name, values in by_fold.items()},
            ranges={name: (min(values), max(values)) for name, values in ranged.items()},
            baseline=baseline,
            beats_baseline=self._beats(held, usual),
            abstention=task.abstention(held),
            top_scored=task.top_scored(held),
        )

    def _by_fold(self, held: HeldOut) -> dict[str, list[float]]:
        """Each metric in the folds that have it. One with no positive row has no recall."""
        found = defaultdict(list)
        for own in map(held.take, held.by_fold()):
            totals = self.task.sums(own, 0)[0]
            for name, value in self.task.measure(own).items():
                if name in LOSSES or self.task.cases(name, totals):
                    found[name].append(value)
        return {name: values for name, values in found.items() if len(values) > 1}

    def _beats(self, held: HeldOut, usual: Floats) -> bool:
        """A group counts once, since its rows are lucky together. So do the copies of a row."""
        data, task, tested = self.data, self.task, self.data.target.take(held.rows)
        if data.groups is None:
            columns = [*data.columns, data.target.single.truth]
            groups = row_groups(columns, held.rows, default_rng(0))
        else:
            groups = value_codes(data.groups[held.rows])
            held = self._where_learnable(held, usual, data.groups)
        losses = map(tested.losses, (held.answers, usual))
        own, others = (np.bincount(groups, each).astype(np.float64) for each in losses)
        first = np.unique(groups, return_index=True)[1]
        return clearly_lower(own, others, errors=2) or task.beats(held.take(first), usual[first])

    def _where_learnable(self, held: HeldOut, usual: Floats, groups: Positions) -> HeldOut:
        """No model that was tested on a class of one group had seen it, though the baseline had."""
        task = self.task
        of_classes = zip(task.classes, task.measures(self.data.target.truth), strict=False)
        is_confined = np.array([len(np.unique(groups[rows])) == 1 for _, rows in of_classes])
        if not is_confined.any():
            return held
        return replace(held, answers=task.set_aside(held.answers, usual, is_confined))
