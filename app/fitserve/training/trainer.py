"""Chooses, scores and fits a model, so that no score comes from a row that shaped its answer."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from fitserve.checks import Finding
from fitserve.compiler.compile import compile_pipeline
from fitserve.errors import CannotTrain, shortened
from fitserve.progress import Progress
from fitserve.publishing.model import TrainedModel
from fitserve.report.evidence import Evidence, HeldOut
from fitserve.report.influence import importances
from fitserve.store.manifest import (
    Dropped,
    ModelCard,
    OperatingPoint,
    OtherScores,
    Scores,
    Validation,
)
from fitserve.training.dataset import Dataset, Structure
from fitserve.training.intervals import with_intervals
from fitserve.training.recipe.recording import recorded
from fitserve.training.recipe.sections import Recipe, Threshold
from fitserve.training.selection.blends import Blend
from fitserve.training.selection.candidates import Candidate
from fitserve.training.selection.fitting import Answers, Fitter
from fitserve.training.selection.search import Trials, choose
from fitserve.training.selection.workers import Workers
from fitserve.training.validation.caveats import caveats, is_nearly_perfect, what_it_rests_on
from fitserve.training.validation.holdout import fixed_split
from fitserve.training.validation.scores import OutOfFold, metrics_of, scores_of
from fitserve.training.validation.splitters import Fold, splitter_for
from fitserve.training.validation.thresholds import (
    is_sought,
    operating_points,
    threshold_for,
)

_SCORING = "Scoring on held-out rows"
_NOT_CONVERGED = Finding(
    "not_converged",
    "The solver has not converged, so the weights are not the best ones. "
    "Raise 'model.iterations', or scale the columns.",
)


def train(data: Dataset, recipe: Recipe, progress: Progress) -> TrainedModel:
    """The model for a typed table and its settled recipe, as `prepare` gives them."""
    try:
        trials = Trials.of(data, recipe)
        with Workers.started(progress, long=trials.are_long(data)) as workers:
            return _Trainer(data, recipe, trials, workers).run()
    except ValueError as error:
        cause = shortened(str(error).partition("\n")[0], 300)
        raise CannotTrain(
            f"scikit-learn cannot fit these settings to this data: {cause} "
            "Check the columns' types, and the recipe's [features] and [model]."
        ) from error


def _tuned_for(rule: Threshold) -> tuple[Literal["precision", "recall"], float] | None:
    if rule.min_precision:
        return "precision", rule.min_precision
    return ("recall", rule.min_recall) if rule.min_recall else None


class _Trainer:
    """One recipe on one dataset. Making it checks the recipe, and `run` does the long work."""

    def __init__(self, data: Dataset, recipe: Recipe, trials: Trials, workers: Workers) -> None:
        self._data, self._recipe, self._trials, self._workers = data, recipe, trials, workers
        positive = recipe.threshold.positive
        self._positive = None if positive is None else data.target.index(positive, "--positive")
        self._split = fixed_split(data.target, recipe.split) if recipe.split else None
        self._rows = self._split.train if self._split else np.arange(len(data))
        self._splitter = splitter_for(data, data.structure, self._rows)
        self._folds = self._splitter.folds()
        self._fitter = Fitter(data)
        self._answered: dict[tuple[Candidate, Fold], Answers] = {}

    def run(self) -> TrainedModel:
        data, recipe, positive = self._data, self._recipe, self._positive
        outer = [] if self._split else range(len(self._folds))
        choice, *nested = choose(
            self._fitter, self._trials, self._splitter, self._rows, [None, *outer], self._workers
        )
        chosen = choice.model
        by_fold = [each.model for each in nested] or [chosen] * len(self._folds)
        threshold, points = self._threshold(chosen, by_fold)
        pipeline, notes = self._fitted(chosen)
        first = chosen.members[0]
        if self._split:
            held_out, scores = self._tested(pipeline, threshold)
        else:
            held_out, scores = self._cross_validated(by_fold, nested=bool(choice.leaderboard))
        others = tuple(self._scored_under(each, chosen) for each in data.other_structures)
        scores = scores.model_copy(update={"other_scores": others})
        notes += caveats(scores, len(held_out.rows), recipe.threshold, positive)
        compiled = None
        if not data.target.classes:
            compiled, scores = with_intervals(pipeline, data, held_out, scores)
        card = self._card(chosen, scores, threshold, points)
        if is_nearly_perfect(scores):
            compiled = compiled or compile_pipeline(pipeline, data.schema, data.columns)
            shares = importances(compiled.scorer, card, data.columns)
            notes.append(what_it_rests_on(data.schema.names, shares))
        evidence = Evidence(
            columns=data.columns,
            truth=data.target.truth,
            held_out=held_out,
            groups=data.structure.cells,
            tuned_for=_tuned_for(recipe.threshold),
            leaderboard=choice.leaderboard,
            epoch_losses=self._fitter.epoch_losses(first, pipeline, self._rows),
            notes=(*data.notes, *notes),
        )
        is_nameable = chosen == Blend((first,)) and type(first) is Candidate
        settings = (first.features, first.model) if choice.leaderboard and is_nameable else None
        return TrainedModel(pipeline, card, evidence, recorded(recipe, settings), compiled)

    def _card(
        self,
        chosen: Blend,
        scores: Scores,
        threshold: float | None,
        points: tuple[OperatingPoint, ...],
    ) -> ModelCard:
        data, recipe = self._data, self._recipe
        return ModelCard(
            task_name=data.task.name,
            target=data.target.name,
            target_unit=data.target.unit,
            target_gaps=data.target.stand_ins,
            rows=len(data),
            estimator=chosen.kind(data),
            inputs=data.schema,
            key=recipe.id,
            dropped=tuple(Dropped(name=name, reason=why) for name, why in recipe.drop.items()),
            classes=data.target.classes,
            positive_class=recipe.threshold.positive,
            threshold=threshold,
            miss_cost=recipe.threshold.miss_cost,
            operating_points=points,
            scores=scores,
            example=recipe.given().get("example", {}),
            credit=recipe.data.credit,
        )

    def _fitted(self, blend: Blend) -> tuple[Any, list[Finding]]:
        members = self._workers.run(
            f"Fitting {blend.title(self._data)} on {len(self._rows):,} rows",
            [partial(self._fitter.fitted, member, self._rows) for member in blend.members],
        )
        pipeline = self._fitter.joined(blend, [member.pipeline for member in members])
        # Only a linear model is meant to converge, and only a plain one has settings to change.
        is_short = blend.is_linear and blend.sharpness is None and not members[0].converged
        return pipeline, [_NOT_CONVERGED] if is_short else []

    def _out_of_fold(
        self, by_fold: Sequence[Blend], folds: Sequence[Fold], title: str
    ) -> OutOfFold:
        """Each fold's answers, from its own model."""
        pairs = list(zip(by_fold, folds, strict=True))
        fits = [(member, fold) for blend, fold in pairs for member in blend.members]
        if new := [fit for fit in fits if fit not in self._answered]:
            self._fitter.count_terms([member for member, _ in new])
            tasks = [partial(self._fitter.held_out, *fit) for fit in new]
            answers = self._workers.run(title, tasks)
            self._answered.update(zip(new, answers, strict=True))
        return OutOfFold.of(
            folds, [b.answers([self._answered[m, fold] for m in b.members]) for b, fold in pairs]
        )

    def _threshold(
        self, chosen: Blend, by_fold: Sequence[Blend]
    ) -> tuple[float | None, tuple[OperatingPoint, ...]]:
        if self._positive is None:
            return None, ()
        rule = self._recipe.threshold
        if is_sought(rule):
            # A threshold suits only the settings whose probabilities it was found on.
            found = self._out_of_fold([chosen] * len(by_fold), self._folds, "Finding the threshold")
        else:
            found = self._out_of_fold(by_fold, self._folds, _SCORING)
        actual = self._data.target.truth[found.rows] == self._positive
        chances = found.answers[:, self._positive]
        threshold = threshold_for(rule, actual, chances)
        return threshold, operating_points(rule, threshold, actual, chances)

    def _cross_validated(self, by_fold: Sequence[Blend], *, nested: bool) -> tuple[HeldOut, Scores]:
        positive, rule = self._positive, self._recipe.threshold
        found = self._out_of_fold(by_fold, self._folds, _SCORING)
        held = found.decided(self._data, positive, rule)
        return held, scores_of(
            self._data,
            held,
            found.by_fold(),
            fitted=self._rows,
            positive=positive,
            miss_cost=rule.miss_cost,
            validation=self._data.structure.validation,
            method=f"{'nested ' if nested else ''}{self._splitter.method}",
        )

    def _scored_under(self, structure: Structure, chosen: Blend) -> OtherScores:
        # This score is only for comparison, and a blend's fits are costly.
        folds = splitter_for(self._data, structure).folds()[:: 2 if chosen.members[1:] else 1]
        title = f"Scoring on {structure.validation.kind} folds too"
        found = self._out_of_fold([chosen] * len(folds), folds, title)
        held = found.decided(self._data, self._positive, self._recipe.threshold)
        metrics = metrics_of(self._data, held, self._positive, self._recipe.threshold.miss_cost)
        return OtherScores(validation=structure.validation, metrics=metrics)

    def _tested(self, pipeline: Any, threshold: float | None) -> tuple[HeldOut, Scores]:
        assert self._split
        train, test = self._split.train, self._split.test
        found = OutOfFold.of([self._split], [self._fitter.answers(pipeline, test)])
        held = found.decided(self._data, self._positive, Threshold(value=threshold))
        return held, scores_of(
            self._data,
            held,
            found.by_fold(),
            fitted=train,
            positive=self._positive,
            miss_cost=self._recipe.threshold.miss_cost,
            validation=Validation(kind="split"),
            method=f"a fixed split, with {len(train):,} rows to fit and {len(test):,} to test",
        )
