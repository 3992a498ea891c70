"""Chooses, scores and fits a model, so that no score comes from a row that shaped its answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitserve.errors import CannotTrain, shortened
from fitserve.progress import Progress
from fitserve.publishing.saving import TrainedModel
from fitserve.report.evidence import HeldOut
from fitserve.report.wording import audience
from fitserve.store.manifest import SPLIT, OtherScores, Scores
from fitserve.tasks import Multilabel, Task, task_of
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import MIN_CLASS_ROWS, Dataset, Structure
from fitserve.training.describing import model_card, trained_model
from fitserve.training.intervals import with_intervals
from fitserve.training.recipe.sections import Recipe
from fitserve.training.selection.blends import Blend
from fitserve.training.selection.candidates import Candidate
from fitserve.training.selection.fitting import Fitter
from fitserve.training.selection.large import LargeFitter, is_large
from fitserve.training.selection.search import Trials, choose
from fitserve.training.selection.workers import Workers
from fitserve.training.tagging.trainer import train_tagger
from fitserve.training.validation.holdout import hold_out
from fitserve.training.validation.scores import FindThreshold, Scoring
from fitserve.training.validation.splitters import (
    Fold,
    Splitter,
    fixed_split,
    sample_rows,
    splitter_for,
)
from fitserve.training.validation.thresholds import (
    best_f1,
    is_rare_event,
    is_sought,
    operating_points,
    threshold_for,
)

_SCORING = "Scoring on held-out rows"
_MOST_COMPARED_ROWS = 250_000
_NEED_NO_THRESHOLD = ("roc_auc", "log_loss", "r2", "rmse", "mae", "deviance")


def train(data: Dataset, recipe: Recipe, progress: Progress) -> TrainedModel:
    """The model for a typed table and its settled recipe, as `prepare` gives them."""
    try:
        return data.task.pick({Task: _train, Multilabel: train_tagger})(data, recipe, progress)
    except ValueError as error:
        cause = shortened(str(error).partition("\n")[0], 300)
        raise CannotTrain(
            f"scikit-learn cannot fit these settings to this data: {cause} "
            "Check the columns' types, and the recipe's [features] and [model]."
        ) from error


def _train(data: Dataset, recipe: Recipe, progress: Progress) -> TrainedModel:
    trials = Trials.of(data, recipe)
    with Workers.started(progress, long=trials.are_long(data)) as workers:
        return _Trainer(data, recipe, trials, workers).run()


class _Trainer:
    """One recipe on one dataset. Making it checks the recipe, and `run` does the long work."""

    def __init__(self, data: Dataset, recipe: Recipe, trials: Trials, workers: Workers) -> None:
        self._data, self._recipe, self._trials, self._workers = data, recipe, trials, workers
        rule = recipe.threshold
        task = task_of(data.target.classes, rule.positive, rule.miss_cost, loss=data.target.loss)
        self._scoring = Scoring(data, task.for_rows(data.target.truth, MIN_CLASS_ROWS))
        self._split = fixed_split(data.target, recipe.split) if recipe.split else None
        self._rows = self._split.train if self._split else np.arange(len(data))
        self._splitter: Splitter
        if is_large(data):
            self._splitter = parts = hold_out(data, data.structure, self._rows)
            self._fitter: Fitter = LargeFitter(data, parts.choosing, recipe, workers.progress)
            self._served = self._rows if self._split else parts.served
        else:
            self._splitter = splitter_for(data, data.structure, self._rows)
            self._fitter, self._served = Fitter(data), self._rows
        self._folds = self._splitter.folds()
        self._answered: dict[tuple[Candidate, Fold], Floats] = {}

    def run(self) -> TrainedModel:
        data, recipe, scoring = self._data, self._recipe, self._scoring
        outer = [] if self._split or is_large(data) else range(len(self._folds))
        choice, *nested = choose(
            self._fitter, self._trials, self._splitter, self._rows, [None, *outer], self._workers
        )
        chosen, first = choice.model, choice.model.members[0]
        by_fold = [each.model for each in nested] or [chosen] * len(self._folds)
        find, deciding = self._threshold(chosen, by_fold)
        pipeline, converged = self._fitted(chosen)
        if self._split:
            held_out, scores = self._tested(self._split, pipeline, deciding.get("threshold"))
        else:
            held_out = scoring.decided(self._held_out(by_fold, self._folds), find)
            method = f"{'nested ' if choice.leaderboard and nested else ''}{self._splitter.method}"
            scores = scoring.scores(held_out, self._rows, data.structure.validation, method)
        others = tuple(self._scored_under(each, chosen, find) for each in data.other_structures)
        scores, compiled = scores.model_copy(update={"other_scores": others}), None
        if data.task.takes_interval:
            compiled, scores = with_intervals(pipeline, data, held_out, scores)
        if data.monotonic:
            self._workers.progress("Training without the constraints, to see what they cost")
            free = replace(data, monotonic={})
            trainer = _Trainer(free, recipe, Trials.of(free, recipe), self._workers)
            scores = scores.model_copy(update={"unconstrained": trainer.metrics()})
        is_nameable = chosen == Blend((first,)) and type(first) is Candidate
        settings = (first.features, first.model) if choice.leaderboard and is_nameable else None
        return trained_model(
            *(data, recipe, pipeline),
            card=model_card(data, recipe, chosen.kind(data), scores, deciding),
            held_out=held_out,
            converged=converged,
            compiled=compiled,
            settings=settings,
            leaderboard=choice.leaderboard,
            epoch_losses=self._fitter.epoch_losses(first, pipeline, self._rows),
        )

    def metrics(self) -> dict[str, float]:
        """Those that `run` would give and that need no threshold, without its last fit."""
        folds = [self._split] if self._split else self._folds
        outer = [None] if self._split else range(len(folds))
        choices = choose(
            self._fitter, self._trials, self._splitter, self._rows, outer, self._workers
        )
        found = self._scoring.task.measure(self._held_out([c.model for c in choices], folds))
        return {name: found[name] for name in _NEED_NO_THRESHOLD if name in found}

    def _fitted(self, blend: Blend) -> tuple[Any, bool]:
        """The pipeline, and whether its solver converged."""
        members = self._workers.run(
            f"Fitting {blend.title(self._data)} on {len(self._served):,} rows",
            [partial(self._fitter.fitted, member, self._served) for member in blend.members],
        )
        pipeline = self._fitter.joined(blend, [member.pipeline for member in members])
        # Only a linear model is meant to converge, and only a plain one has settings to change.
        is_short = blend.is_linear and blend.sharpness is None and not members[0].converged
        return pipeline, not is_short

    def _held_out(
        self, by_fold: Sequence[Blend], folds: Sequence[Fold], title: str = _SCORING
    ) -> HeldOut:
        """Each fold's answers, from its own model."""
        pairs = list(zip(by_fold, folds, strict=True))
        fits = [(member, fold) for blend, fold in pairs for member in blend.members]
        if new := [fit for fit in fits if fit not in self._answered]:
            self._fitter.count_terms([member for member, _ in new])
            tasks = [partial(self._fitter.held_out, *fit) for fit in new]
            answers = self._workers.run(title, tasks)
            self._answered.update(zip(new, answers, strict=True))
        return self._scoring.joined(
            folds, [b.answers([self._answered[m, fold] for m in b.members]) for b, fold in pairs]
        )

    def _threshold(
        self, chosen: Blend, by_fold: Sequence[Blend]
    ) -> tuple[FindThreshold | None, dict[str, Any]]:
        """How a threshold is found, and the card's fields for the one that all folds give."""
        if not self._data.task.takes_threshold:
            return None, {}
        rule = self._recipe.threshold
        if is_sought(rule):
            # A promise holds only for the settings whose probabilities it was found on.
            held = self._held_out([chosen] * len(by_fold), self._folds, "Finding the threshold")
        else:
            held = self._held_out(by_fold, self._folds)
        is_rare = is_rare_event(rule, ranking := self._scoring.ranking(held))
        find: FindThreshold = best_f1 if is_rare else partial(threshold_for, rule)
        return find, {
            "threshold": (threshold := find(ranking)),
            "threshold_rule": "rare_event" if is_rare else None,
            "operating_points": operating_points(rule, threshold, ranking),
        }

    def _tested(self, split: Fold, pipeline: Any, level: float | None) -> tuple[HeldOut, Scores]:
        """At the threshold that the training part gave, if there is one."""
        held = self._scoring.joined([split], [self._fitter.answers(pipeline, split.test)])
        held = self._scoring.decided(held, None if level is None else lambda *_: level)
        return held, self._scoring.scores(held, split.train, SPLIT, split.as_split)

    def _scored_under(
        self, structure: Structure, chosen: Blend, find: FindThreshold | None
    ) -> OtherScores:
        # This score is only for comparison, and a blend's fits are costly.
        if is_large(self._data):
            some = sample_rows(self._rows, _MOST_COMPARED_ROWS, self._data.target.strata)
            folds = hold_out(self._data, structure, some).folds()
        else:
            folds = splitter_for(self._data, structure).folds()[:: 2 if chosen.members[1:] else 1]
        title = f"Scoring for {audience(structure.validation)} too"
        held = self._scoring.decided(self._held_out([chosen] * len(folds), folds, title), find)
        found = self._scoring.scores(held, self._rows, structure.validation, title)
        return OtherScores(
            validation=structure.validation, metrics=found.metrics, ranges=found.ranges
        )
