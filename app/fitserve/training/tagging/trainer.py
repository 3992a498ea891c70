"""Scores and fits a model of several labels. No row is scored by anything that it helped choose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from fitserve.compiler.compile import compile_pipeline
from fitserve.errors import CannotTrain
from fitserve.progress import Progress
from fitserve.publishing.saving import TrainedModel
from fitserve.report.evidence import CandidateScore, HeldOut
from fitserve.report.wording import audience
from fitserve.store.manifest import SPLIT, OtherScores, Scores, Validation
from fitserve.tasks.metrics import Floats, Scored, clearly_lower
from fitserve.training.dataset import Dataset, Positions, Structure, Target
from fitserve.training.describing import model_card, trained_model
from fitserve.training.recipe.sections import Recipe
from fitserve.training.selection.large import is_large
from fitserve.training.selection.workers import Workers
from fitserve.training.tagging.calibration import Calibration, calibrate, ranking, thresholds
from fitserve.training.tagging.fitting import Boosting, LabelFitter, Member, members
from fitserve.training.validation.holdout import hold_out
from fitserve.training.validation.scores import Scoring
from fitserve.training.validation.splitters import Fold, Splitter, fixed_split, splitter_for
from fitserve.training.validation.thresholds import operating_points

_MANY_ANSWERS = 50_000


@dataclass(frozen=True)
class _Margins:
    """The members' margins for the folds' test rows, laid end to end."""

    values: Floats
    """(members, rows, labels)"""
    rows: Positions
    fold: Positions
    target: Target

    def take(self, chosen: NDArray[np.bool_]) -> "_Margins":
        own = np.flatnonzero(chosen)
        return _Margins(self.values[:, own], self.rows[own], self.fold[own], self.target.take(own))

    @cached_property
    def calibration(self) -> Calibration:
        return calibrate(self.values, self.target)

    @cached_property
    def scored(self) -> Scored:
        """By their own calibration, so it is for choosing and never for a score."""
        return self.target.scored(self.calibration.answers(self.values))


def train_tagger(data: Dataset, recipe: Recipe, progress: Progress) -> TrainedModel:
    is_long = len(data) * data.width > _MANY_ANSWERS and not is_large(data)
    with Workers.started(progress, long=is_long) as workers:
        return _Trainer(data, recipe, workers).run()


class _Trainer:
    def __init__(self, data: Dataset, recipe: Recipe, workers: Workers) -> None:
        self._data, self._recipe, self._workers = data, recipe, workers
        self._fitter, self._scoring = LabelFitter(data, recipe), Scoring(data, data.task)
        self._split = fixed_split(data.target, recipe.split) if recipe.split else None
        self._rows = self._split.train if self._split else np.arange(len(data))
        self._members = members(data, recipe)

    def run(self) -> TrainedModel:
        data, recipe, splitter = self._data, self._recipe, self._splitter(self._data.structure)
        margins, leaderboard = self._chosen(self._margins(splitter, "Scoring on held-out rows"))
        _check_recall(recipe.threshold.min_recall, margins.scored)
        levels = thresholds(recipe.threshold, margins.scored)
        shares = np.average(data.target.truth, axis=0, weights=data.target.weights)
        deciding = {
            "thresholds": dict(zip(data.task.classes, levels.tolist(), strict=True)),
            "label_shares": dict(zip(data.task.classes, shares.tolist(), strict=True)),
            "operating_points": operating_points(
                recipe.threshold, levels.max(), ranking(margins.scored)
            ),
        }
        estimator = _kinds(self._members)
        self._workers.progress(f"Fitting {estimator} on {len(self._rows):,} rows")
        tagger = self._fitter.tagger(self._members, margins.calibration, self._rows)
        if split := self._split:
            held = self._scoring.joined([split], [self._fitter.answers(tagger, split.test)])
            held = replace(held, predicted=held.answers >= levels)
            scores = self._scores(held, SPLIT, split.as_split)
        else:
            held = self._held_out(margins)
            scores = self._scores(held, data.structure.validation, splitter.method)
        others = tuple(map(self._scored_under, data.other_structures))
        scores = scores.model_copy(update={"other_scores": others})
        card = model_card(data, recipe, f"{estimator} for each label", scores, deciding)
        self._workers.progress("Compiling the model and proving it")
        compiled = compile_pipeline(tagger, data.schema, data.columns)
        # A `Tagger` is no scikit-learn pipeline that others could open, so none is saved.
        return trained_model(
            data, recipe, None, card, held, compiled=compiled, leaderboard=leaderboard
        )

    def _splitter(self, structure: Structure) -> Splitter:
        split = hold_out if is_large(self._data) else splitter_for
        return split(self._data, structure, self._rows)

    def _margins(self, splitter: Splitter, title: str) -> _Margins:
        folds, fit = splitter.folds(), partial(self._fitter.margins, self._members)
        rows = np.concatenate([fold.test for fold in folds])
        numbers = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        if all(fold.train is folds[0].train for fold in folds):  # As a large table's do.
            folds = [Fold(folds[0].train, rows)]
        found = self._workers.run(title, [partial(fit, fold.train, fold.test) for fold in folds])
        return _Margins(np.concatenate(found, axis=1), rows, numbers, self._data.target.take(rows))

    def _chosen(self, every: _Margins) -> tuple[_Margins, tuple[CandidateScore, ...]]:
        """Trees cost a request time, so they stay only if they lower the loss significantly."""
        if not isinstance(self._members[-1], Boosting) or self._recipe.model.kind != "auto":
            return every, ()
        both = every, replace(every, values=every.values[:-1])
        # On the rows that it was calibrated on, one more member would always seem to help.
        held = [*map(self._held_out, both)]
        rows, folds = held[0].rows, held[0].fold
        losses = [self._data.target.take(rows).losses(each.answers) for each in held]
        with_trees, without = (self._data.totals(own, rows) for own in losses)
        winner = both[0 if clearly_lower(with_trees, without, errors=2) else 1]
        leaderboard = tuple(
            CandidateScore(
                name=_kinds(self._members[: len(each.values)]),
                metric="log_loss",
                score=float(own.mean()),
                spread=float(np.std(np.bincount(folds, own) / np.bincount(folds))),
                chosen=each is winner,
            )
            for each, own in zip(both, losses, strict=True)
        )
        self._members = self._members[: len(winner.values)]
        return winner, leaderboard

    def _held_out(self, margins: _Margins) -> HeldOut:
        """Each fold is calibrated and decided by what the other folds give."""
        answers, levels = np.empty((2, *margins.target.truth.shape))
        for number in np.unique(margins.fold):
            own = margins.fold == number
            others = margins.take(~own)
            answers[own] = others.calibration.answers(margins.values[:, own])
            levels[own] = thresholds(self._recipe.threshold, others.scored)
        scored = replace(margins.target.scored(answers), predicted=answers >= levels)
        order = np.argsort(margins.rows)
        return HeldOut(
            **vars(scored.take(order)), rows=margins.rows[order], fold=margins.fold[order]
        )

    def _scores(self, held: HeldOut, validation: Validation, method: str) -> Scores:
        task, scores = self._data.task, self._scoring.scores(held, self._rows, validation, method)
        return scores.model_copy(update={"baseline": task.measure(task.flat(held))})

    def _scored_under(self, structure: Structure) -> OtherScores:
        title = f"Scoring for {audience(structure.validation)} too"
        held = self._held_out(self._margins(self._splitter(structure), title))
        found = self._scores(held, structure.validation, title)
        return OtherScores(
            validation=structure.validation, metrics=found.metrics, ranges=found.ranges
        )


def _check_recall(least: float | None, scored: Scored) -> None:
    """Or every row would get every label, and still fall short."""
    assert scored.unlearnt is not None
    learnt = scored.counts @ scored.truth.sum(axis=1)
    if least and (most := learnt / (learnt + scored.counts @ scored.unlearnt)) < least:
        raise CannotTrain(
            f"No threshold gives a recall of {least:g}. The labels that are too rare to learn "
            f"leave at most {np.floor(most * 1000) / 1000:g}. Ask for less, or add rows."
        )


def _kinds(chosen: Sequence[Member]) -> str:
    return " and ".join(dict.fromkeys(each.kind for each in chosen))
