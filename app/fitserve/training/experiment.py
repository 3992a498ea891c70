"""Chooses, scores and fits a model, so that no score comes from a row that shaped its answer."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from fitserve.errors import CannotTrain, UsageError, quoted
from fitserve.evaluation.metrics import baseline_answers, beats, measure
from fitserve.progress import Progress
from fitserve.report.findings import HeldOut, Trial
from fitserve.store.manifest import OperatingPoint, Scores
from fitserve.training.candidates import Candidate, families
from fitserve.training.choosing import Choice, affordable_rows, choose
from fitserve.training.dataset import Dataset
from fitserve.training.fitting import Answers, Fitter
from fitserve.training.folds import FOLDS, Positions, deal
from fitserve.training.recipe import Recipe, Split, Threshold
from fitserve.training.target import MIN_CLASS_ROWS, MIN_ROWS
from fitserve.training.thresholds import decide, is_sought, operating_points, threshold_for

_FEW_ROWS = 50
_LARGE_MAJORITY = 0.7


@dataclass(frozen=True)
class Outcome:
    """The fitted pipeline, and how well it can be expected to do."""

    candidate: Candidate
    pipeline: Any
    scores: Scores
    held_out: HeldOut
    positive: int | None
    threshold: float | None
    operating_points: tuple[OperatingPoint, ...]
    trials: tuple[Trial, ...]
    epoch_losses: tuple[float, ...]
    notes: tuple[str, ...]


class Experiment:
    """One recipe on one dataset. Making it checks the recipe, and `run` does the long work."""

    def __init__(self, data: Dataset, recipe: Recipe, progress: Progress) -> None:
        self._data, self._recipe, self._progress = data, recipe, progress
        self._families = families(data, recipe.features, recipe.model)
        self._positive = _positive(data, recipe.threshold)
        self._train, self._test = _parts(data, recipe.split)
        self._folds = deal(data.columns, data.strata, self._train)
        self._fitter = Fitter(data)
        self._affordable = affordable_rows(data)
        self._answered: dict[tuple[str, int], Answers] = {}

    def run(self) -> Outcome:
        data, split = self._data, self._recipe.split
        choice, *for_folds = self._choices([None] if split else [None, *range(FOLDS)])
        final = [choice.candidate] * FOLDS
        by_fold = [each.candidate for each in for_folds] or final
        threshold, points = None, ()
        if self._positive is not None:
            # A threshold suits only the settings whose probabilities it was found on.
            sought = is_sought(self._recipe.threshold)
            threshold, points = self._threshold(self._out_of_fold(final if sought else by_fold))
        held_out = None if split else self._cross_validated(by_fold)

        self._progress(f"Fitting {choice.candidate.title(data)} on {len(self._train):,} rows")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            pipeline = self._fitter.pipeline(choice.candidate, self._train)
        converged = not any(issubclass(each.category, ConvergenceWarning) for each in caught)
        if held_out is None:
            answers = self._fitter.answers(pipeline, self._test)
            held_out = HeldOut(self._test, answers, decide(answers, self._positive, threshold))
        losses: tuple[float, ...] = ()
        if choice.candidate.model.kind == "sgd":
            losses = self._fitter.epoch_losses(choice.candidate, pipeline, self._train)
        scores = self._scores(held_out, nested=bool(choice.trials))
        return Outcome(
            candidate=choice.candidate,
            pipeline=pipeline,
            scores=scores,
            held_out=held_out,
            positive=self._positive,
            threshold=threshold,
            operating_points=points,
            trials=choice.trials,
            epoch_losses=losses,
            notes=tuple(self._notes(scores, held_out, converged)),
        )

    def _choices(self, hidden: list[int | None]) -> list[Choice]:
        if sum(map(len, self._families)) == 1:
            return [Choice(self._families[0][0])] * len(hidden)
        if len(self._train) <= 1.25 * self._affordable:
            return choose(self._fitter, self._families, self._folds, hidden, self._progress)
        rows, folds = self._folds.sample(self._affordable, self._data.strata)
        self._progress(f"Choosing the model on a sample of {len(rows):,} rows")
        choices = choose(
            Fitter(self._data.take(rows)), self._families, folds, hidden, self._progress
        )
        ratio = 1 if self._recipe.model.iterations else len(self._train) / len(rows)
        return [Choice(c.candidate.for_more_rows(ratio, self._data), c.trials) for c in choices]

    def _out_of_fold(self, by_fold: list[Candidate]) -> Answers:
        """Answers for the training rows, each from its fold's candidate fitted on the others."""
        answers = np.empty((len(self._train), self._data.width))
        for fold, candidate in enumerate(by_fold):
            key = (repr(candidate), fold)
            if key not in self._answered:
                if len(self._train) > self._affordable:
                    self._progress(f"Scoring on held-out rows (fold {fold + 1} of {FOLDS})")
                train, test = self._folds.outside(fold), self._folds.inside(fold)
                self._answered[key] = next(self._fitter.walk((candidate,), train, test))
            answers[self._folds.fold == fold] = self._answered[key]
        return answers

    def _threshold(self, answers: Answers) -> tuple[float, Any]:
        rule = self._recipe.threshold
        actual = self._data.target.truth[self._train] == self._positive
        threshold = threshold_for(rule, actual, answers[:, self._positive])
        return threshold, operating_points(rule, threshold, actual, answers[:, self._positive])

    def _cross_validated(self, by_fold: list[Candidate]) -> HeldOut:
        """Each fold is decided by a threshold that was found on the other folds."""
        answers = self._out_of_fold(by_fold)
        thresholds = np.zeros(FOLDS)
        if self._positive is not None:
            actual, chances = self._data.target.truth == self._positive, answers[:, self._positive]
            for fold in range(FOLDS):
                rest = self._folds.outside(fold)
                thresholds[fold] = threshold_for(
                    self._recipe.threshold, actual[rest], chances[rest]
                )
        predicted = decide(answers, self._positive, thresholds[self._folds.fold])
        return HeldOut(self._train, answers, predicted)

    def _scores(self, held: HeldOut, nested: bool) -> Scores:
        truth = self._data.target.truth[held.rows]
        usual = baseline_answers(self._data.target.truth[self._train], self._data.width, len(truth))
        rare = np.flatnonzero(np.bincount(self._data.strata) < MIN_CLASS_ROWS).tolist()
        scored = partial(measure, positive=self._positive, unscored=rare)
        spread = {}
        if self._recipe.split:
            method = (
                f"a fixed split, with {len(self._train):,} rows to fit and {len(truth):,} to test"
            )
        else:
            method = f"{'nested ' if nested else ''}{FOLDS}-fold cross-validation"
            method += ", with equal rows in one fold" if self._folds.grouped else ""
            parts = [self._folds.inside(fold) for fold in range(FOLDS)]
            each = [scored(truth[p], held.answers[p], held.predicted[p]) for p in parts]
            shared = [name for name in each[0] if all(name in scores for scores in each)]
            spread = {name: float(np.std([scores[name] for scores in each])) for name in shared}
        return Scores(
            method=method,
            metrics=scored(truth, held.answers, held.predicted),
            spread=spread,
            baseline=scored(truth, usual, decide(usual)),
            beats_baseline=beats(truth, held.answers, usual),
        )

    def _notes(self, scores: Scores, held: HeldOut, converged: bool) -> list[str]:
        notes, got, usual = [], scores.metrics, scores.baseline
        if not converged:
            notes.append(
                "The solver has not converged, so the weights are not the best ones. "
                "Raise 'model.iterations', or scale the columns."
            )
        if len(held.rows) < _FEW_ROWS:
            notes.append(f"The scores come from only {len(held.rows)} rows, so they are rough.")
        unset = self._positive is not None and not self._recipe.threshold.given().keys() - {
            "positive"
        }
        if unset and scores.beats_baseline and got["accuracy"] <= usual["accuracy"]:
            notes.append(
                "The probabilities tell the classes apart, but at the threshold 0.5 the model is "
                "no more accurate than the majority class. Set one with --min-recall, "
                "--min-precision or --threshold."
            )
        rule, target = self._recipe.threshold, self._data.target
        if self._positive and rule.positive is None and target.truth.mean() > _LARGE_MAJORITY:
            rarer, commoner = (quoted(str(label)) for label in target.classes or ())
            notes.append(
                f"The threshold, precision, recall and F1 are for {commoner}, which most rows are. "
                f"To aim at the rarer class, give --positive {rarer}."
            )
        for name, least in (("precision", rule.min_precision), ("recall", rule.min_recall)):
            if least and got[name] < least:
                notes.append(
                    f"The threshold gives a {name} of {least:g} on the rows that it was found on, "
                    f"and {got[name]:.4f} on others. Ask for more to leave a margin."
                )
        return notes


def _positive(data: Dataset, rule: Threshold) -> int | None:
    if data.width == 2:
        return 1 if rule.positive is None else data.target.index(rule.positive, "--positive")
    if rule.given():
        what = f"has {data.width} classes" if data.target.classes else "is a quantity"
        raise UsageError(
            f"A threshold and a positive class are for two classes, and "
            f"{quoted(data.target.name)} {what}. Leave them out."
        )
    return None


def _parts(data: Dataset, split: Split | None) -> tuple[Positions, Positions]:
    """The rows to fit on, in the order that gradient descent takes them, and the rows to test."""
    rows = np.arange(len(data))
    if split is None:
        return rows, rows[:0]
    if split.first:
        train, test = rows[: split.first], rows[split.first :]
    else:
        strata = data.strata if split.stratify else None
        try:
            train, test = train_test_split(
                rows, test_size=split.test, random_state=split.seed, stratify=strata
            )
        except ValueError as error:
            raise CannotTrain(f"The [split] cannot be made. {error}") from None
    if len(train) < MIN_ROWS or len(test) < 2:
        raise CannotTrain(
            f"The [split] leaves {len(train):,} rows to fit and {len(test):,} to test, and they "
            f"must be at least {MIN_ROWS} and 2. Change its size."
        )
    if data.target.classes and (absent := set(range(data.width)) - set(data.strata[train])):
        label = quoted(str(data.target.classes[min(absent)]))
        raise CannotTrain(
            f"The [split] leaves no row of the class {label} to fit on. "
            "Give 'test' with stratify = true."
        )
    return train, test
