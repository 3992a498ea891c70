"""Scores and fits a model of several labels. No row is scored by anything that it helped choose."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fitserve.progress import Progress
from fitserve.publishing.saving import TrainedModel
from fitserve.report.evidence import CandidateScore, HeldOut
from fitserve.report.wording import audience
from fitserve.scoring.decision import Thresholds
from fitserve.store.manifest import SPLIT, OtherScores, Scores, Validation
from fitserve.tasks.metrics import Floats, clearly_lower
from fitserve.training.dataset import Dataset, Positions, Structure
from fitserve.training.describing import model_card, trained_model
from fitserve.training.recipe.sections import Recipe
from fitserve.training.selection.large import is_large
from fitserve.training.selection.workers import Workers
from fitserve.training.tagging.calibration import Calibration, calibrate, ranking, thresholds
from fitserve.training.tagging.fitting import Boosting, LabelFitter, members
from fitserve.training.validation.holdout import hold_out
from fitserve.training.validation.scores import Scoring
from fitserve.training.validation.splitters import Fold, Splitter, fixed_split, splitter_for
from fitserve.training.validation.thresholds import operating_points

_MANY_ANSWERS = 50_000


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
        folds = splitter.folds()
        margins, leaderboard = self._chosen(self._margins(folds, "Scoring on held-out rows"), folds)
        calibration, decision = self._settled(margins, folds)
        held = self._held_out(margins, folds)
        rule, level = recipe.threshold, float(np.median(decision.each))
        points = operating_points(rule, level, ranking(held))
        estimator = " and ".join(dict.fromkeys(each.kind for each in self._members))
        self._workers.progress(f"Fitting {estimator} on {len(self._rows):,} rows")
        tagger = self._fitter.tagger(self._members, calibration, self._rows)
        validation, method = data.structure.validation, splitter.method
        if split := self._split:
            held = self._scoring.joined([split], [self._fitter.answers(tagger, split.test)])
            held = replace(held, predicted=decision.many(held.answers))
            validation, method = SPLIT, split.as_split
        others = tuple(map(self._scored_under, data.other_structures))
        scores = self._scores(held, validation, method).model_copy(update={"other_scores": others})
        shares = np.average(data.target.truth, axis=0, weights=data.target.weights)
        deciding = {
            "thresholds": dict(zip(data.task.classes, decision.each.tolist(), strict=True)),
            "label_shares": dict(zip(data.task.classes, shares.tolist(), strict=True)),
            "operating_points": points,
        }
        card = model_card(data, recipe, f"{estimator} for each label", scores, deciding)
        return trained_model(data, recipe, tagger, card, held, leaderboard=leaderboard)

    def _splitter(self, structure: Structure) -> Splitter:
        return (hold_out if is_large(self._data) else splitter_for)(
            self._data, structure, self._rows
        )

    def _margins(self, folds: Sequence[Fold], title: str) -> list[Floats]:
        """Each fold's. Folds that train on the same rows, as a large table's do, share a fit."""
        fit = partial(self._fitter.margins, self._members)
        if any(fold.train is not folds[0].train for fold in folds):
            return self._workers.run(title, [partial(fit, f.train, f.test) for f in folds])
        [margins] = self._workers.run(title, [partial(fit, folds[0].train, _tested(folds))])
        return np.split(margins, np.cumsum([len(fold.test) for fold in folds[:-1]]), axis=1)

    def _settled(
        self, margins: Sequence[Floats], folds: Sequence[Fold]
    ) -> tuple[Calibration, Thresholds]:
        """What these folds' held-out rows give."""
        tested, joined = self._data.target.take(_tested(folds)), np.concatenate(margins, axis=1)
        calibration = calibrate(joined, tested)
        scored = tested.scored(calibration.answers(joined))
        return calibration, Thresholds(each=thresholds(self._recipe.threshold, scored))

    def _held_out(self, margins: Sequence[Floats], folds: Sequence[Fold]) -> HeldOut:
        """Each fold is calibrated and decided by what the other folds give."""
        answers, predicted = [], []
        for number, own in enumerate(margins):
            others = [at for at in range(len(folds)) if at != number] or [number]
            calibration, decision = self._settled(
                [margins[at] for at in others], [folds[at] for at in others]
            )
            answers.append(calibration.answers(own))
            predicted.append(decision.many(answers[-1]))
        in_order = np.concatenate(predicted)[np.argsort(_tested(folds))]
        return replace(self._scoring.joined(folds, answers), predicted=in_order)

    def _chosen(
        self, margins: list[Floats], folds: Sequence[Fold]
    ) -> tuple[list[Floats], tuple[CandidateScore, ...]]:
        """Trees cost a request time, so they stay only if they lower the loss beyond noise."""
        if not isinstance(self._members[-1], Boosting) or self._recipe.model.kind != "auto":
            return margins, ()
        tested, joined = self._data.target.take(_tested(folds)), np.concatenate(margins, axis=1)
        losses = [
            tested.losses(calibrate(own, tested).answers(own)) for own in (joined, joined[:-1])
        ]
        pay = clearly_lower(*(self._data.totals(own, _tested(folds)) for own in losses), errors=2)
        ends = np.cumsum([len(fold.test) for fold in folds[:-1]], dtype=int)
        names = "linear SVM and gradient boosting", "linear SVM"
        leaderboard = tuple(
            CandidateScore(
                name, "log_loss", own.mean(), np.std([*map(np.mean, np.split(own, ends))]), won
            )
            for name, own, won in zip(names, losses, (pay, not pay), strict=True)
        )
        self._members = self._members[: None if pay else -1]
        return [own[: len(self._members)] for own in margins], leaderboard

    def _scores(self, held: HeldOut, validation: Validation, method: str) -> Scores:
        task, scores = self._data.task, self._scoring.scores(held, self._rows, validation, method)
        return scores.model_copy(update={"baseline": task.measure(task.flat(held))})

    def _scored_under(self, structure: Structure) -> OtherScores:
        folds, whom = self._splitter(structure).folds(), structure.validation
        held = self._held_out(self._margins(folds, f"Scoring for {audience(whom)} too"), folds)
        found = self._scores(held, whom, "")
        return OtherScores(validation=whom, metrics=found.metrics, ranges=found.ranges)


def _tested(folds: Sequence[Fold]) -> Positions:
    return np.concatenate([fold.test for fold in folds])
