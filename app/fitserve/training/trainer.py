"""Chooses, scores and fits a model, so that no score comes from a row that shaped its answer."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fitserve.compiler.compile import compile_pipeline
from fitserve.errors import CannotTrain, shortened
from fitserve.notes import Note
from fitserve.progress import Progress
from fitserve.publishing.model import TrainedModel
from fitserve.report.findings import Evidence, HeldOut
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
from fitserve.training.recipe.recording import recorded
from fitserve.training.recipe.sections import Recipe, Threshold
from fitserve.training.selection.candidates import Candidate, families
from fitserve.training.selection.estimators import estimator_name
from fitserve.training.selection.fitting import Answers, Fitter
from fitserve.training.selection.search import affordable_rows, choose
from fitserve.training.validation.caveats import caveats, is_nearly_perfect, what_it_rests_on
from fitserve.training.validation.holdout import fixed_split
from fitserve.training.validation.scores import OutOfFold, metrics_of, scores_of
from fitserve.training.validation.splitters import splitter_for
from fitserve.training.validation.thresholds import (
    is_sought,
    operating_points,
    threshold_for,
)

_NOT_CONVERGED = Note(
    "not_converged",
    "The solver has not converged, so the weights are not the best ones. "
    "Raise 'model.iterations', or scale the columns.",
)


def train(data: Dataset, recipe: Recipe, progress: Progress) -> TrainedModel:
    """The model for a typed table and its settled recipe, as `prepare` gives them."""
    try:
        return _Trainer(data, recipe, progress).run()
    except ValueError as error:
        cause = shortened(str(error).partition("\n")[0], 300)
        raise CannotTrain(
            f"scikit-learn cannot fit these settings to this data: {cause} "
            "Check the columns' types, and the recipe's [features] and [model]."
        ) from error


class _Trainer:
    """One recipe on one dataset. Making it checks the recipe, and `run` does the long work."""

    def __init__(self, data: Dataset, recipe: Recipe, progress: Progress) -> None:
        self._data, self._recipe, self._progress = data, recipe, progress
        self._families = families(data, recipe.features, recipe.model)
        positive = recipe.threshold.positive
        self._positive = None if positive is None else data.target.index(positive, "--positive")
        self._split = fixed_split(data.target, recipe.split) if recipe.split else None
        self._rows = self._split.train if self._split else np.arange(len(data))
        self._splitter = splitter_for(data, data.structure, self._rows)
        self._folds = self._splitter.folds()
        self._fitter = Fitter(data)
        self._answered: dict[tuple[str, int], Answers] = {}

    def run(self) -> TrainedModel:
        data, recipe, positive = self._data, self._recipe, self._positive
        outer = [] if self._split else range(len(self._folds))
        choice, *nested = choose(
            self._fitter, self._families, self._splitter, self._rows, [None, *outer], self._progress
        )
        chosen = choice.candidate
        by_fold = [each.candidate for each in nested] or [chosen] * len(self._folds)
        threshold, points = self._threshold(chosen, by_fold)
        pipeline, notes = self._fitted(chosen)
        if self._split:
            held_out, scores = self._tested(pipeline, threshold)
        else:
            held_out, scores = self._cross_validated(by_fold, nested=bool(choice.leaderboard))
        others = tuple(self._scored_under(each, chosen) for each in data.other_structures)
        scores = scores.model_copy(update={"other_scores": others})
        notes += caveats(scores, len(held_out.rows), recipe.threshold, positive)
        card = self._card(chosen, scores, threshold, points)
        compiled = None
        if is_nearly_perfect(scores):
            compiled = compile_pipeline(pipeline, data.schema, data.columns)
            shares = importances(compiled.scorer, card, data.columns)
            notes.append(what_it_rests_on(data.schema.names, shares))
        evidence = Evidence(
            columns=data.columns,
            truth=data.target.truth,
            held_out=held_out,
            groups=data.structure.cells,
            leaderboard=choice.leaderboard,
            epoch_losses=self._fitter.epoch_losses(chosen, pipeline, self._rows),
            notes=(*data.notes, *notes),
        )
        settings = (chosen.features, chosen.model) if choice.leaderboard else None
        return TrainedModel(pipeline, card, evidence, recorded(recipe, settings), compiled)

    def _card(
        self,
        chosen: Candidate,
        scores: Scores,
        threshold: float | None,
        points: tuple[OperatingPoint, ...],
    ) -> ModelCard:
        data, recipe = self._data, self._recipe
        return ModelCard(
            task=data.target.task,
            target=data.target.name,
            rows=len(data),
            estimator=estimator_name(chosen.model, data),
            inputs=data.schema,
            key=recipe.id,
            dropped=tuple(Dropped(name=name, reason=why) for name, why in recipe.drop.items()),
            classes=data.target.classes,
            positive_class=recipe.threshold.positive,
            threshold=threshold,
            operating_points=points,
            scores=scores,
            example=recipe.given().get("example", {}),
            credit=recipe.data.credit,
        )

    def _fitted(self, candidate: Candidate) -> tuple[Any, list[Note]]:
        self._progress(f"Fitting {candidate.title(self._data)} on {len(self._rows):,} rows")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            pipeline = self._fitter.pipeline(candidate, self._rows)
        converged = not any(issubclass(each.category, ConvergenceWarning) for each in caught)
        return pipeline, [] if converged else [_NOT_CONVERGED]

    def _out_of_fold(self, by_fold: Sequence[Candidate]) -> OutOfFold:
        """Each fold's answers, from its own candidate."""
        keys = [(repr(candidate), number) for number, candidate in enumerate(by_fold)]
        for key, candidate, fold in zip(keys, by_fold, self._folds, strict=True):
            if key not in self._answered:
                if len(self._rows) > affordable_rows(self._data):
                    self._progress(f"Scoring on held-out rows (fold {key[1] + 1} of {len(keys)})")
                self._answered[key] = self._fitter.held_out(candidate, fold)
        return OutOfFold.of(self._folds, [self._answered[key] for key in keys])

    def _threshold(
        self, chosen: Candidate, by_fold: Sequence[Candidate]
    ) -> tuple[float | None, tuple[OperatingPoint, ...]]:
        if self._positive is None:
            return None, ()
        rule = self._recipe.threshold
        # A threshold suits only the settings whose probabilities it was found on.
        found = self._out_of_fold([chosen] * len(by_fold) if is_sought(rule) else by_fold)
        actual = self._data.target.truth[found.rows] == self._positive
        chances = found.answers[:, self._positive]
        threshold = threshold_for(rule, actual, chances)
        return threshold, operating_points(rule, threshold, actual, chances)

    def _cross_validated(
        self, by_fold: Sequence[Candidate], *, nested: bool
    ) -> tuple[HeldOut, Scores]:
        found, positive, rule = self._out_of_fold(by_fold), self._positive, self._recipe.threshold
        held = found.decided(self._data, positive, rule)
        return held, scores_of(
            self._data,
            held,
            found.by_fold(),
            fitted=self._rows,
            positive=positive,
            validation=self._data.structure.validation,
            method=f"{'nested ' if nested else ''}{self._splitter.method}",
        )

    def _scored_under(self, structure: Structure, candidate: Candidate) -> OtherScores:
        self._progress(f"Scoring with {structure.validation.kind} folds too")
        folds = splitter_for(self._data, structure).folds()
        found = OutOfFold.of(folds, [self._fitter.held_out(candidate, fold) for fold in folds])
        held = found.decided(self._data, self._positive, self._recipe.threshold)
        metrics = metrics_of(self._data, held, self._positive)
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
            validation=Validation(kind="split"),
            method=f"a fixed split, with {len(train):,} rows to fit and {len(test):,} to test",
        )
