"""The one builder of what is fitted: in a fold, for the rows that it holds out, and to be saved."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline

from fitserve.compiler.frames import to_frame
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Dataset, Positions
from fitserve.training.selection.blends import Blend
from fitserve.training.selection.candidates import Candidate, Family
from fitserve.training.selection.estimators import floored, learners
from fitserve.training.selection.features import feature_steps, vectorizer
from fitserve.training.selection.monotonic import directions, fit_monotonic
from fitserve.training.validation.splitters import Fold


@dataclass(frozen=True)
class Fitted:
    """`pipeline` takes a frame and predicts the labels."""

    pipeline: Pipeline
    converged: bool


class Fitter:
    """One dataset, with the work that all of its fits share."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._frame = to_frame(data.schema, data.columns)
        self._labels = np.array(data.task.labels(data.target.truth).tolist())
        self._never_negative = learners(data).has_size and data.target.truth.min() >= 0
        self._counts: dict[tuple[Any, ...], Any] = {}

    def count_terms(self, candidates: Sequence[Candidate]) -> None:
        """Count now what the fits will need, so that each process need not count it again."""
        for column, _ in self.data.of_type("text"):
            for candidate in candidates:
                for reading in candidate.readings:
                    self._counted(column.name, vectorizer(reading))

    def fitted(self, candidate: Candidate, rows: Positions) -> Fitted:
        """The candidate as a plain scikit-learn pipeline, which takes any text."""
        return next(self._fits((candidate,), rows, lambda _, plain: plain))

    def joined(self, blend: Blend, members: Sequence[Pipeline]) -> Pipeline:
        return blend.pipeline(members, self._frame.iloc[:1], self.data)

    def answers(self, pipeline: Pipeline, rows: Positions) -> Floats:
        return learners(self.data).answers(pipeline, self._frame.iloc[rows], self.data.task)

    def held_out(self, candidate: Candidate, fold: Fold) -> Floats:
        """The answers for the fold's test rows, from a fit on its training rows."""
        return next(self.path((candidate,), fold.train, fold.test))

    def path(self, family: Family, train: Positions, test: Positions) -> Iterator[Floats]:
        """Each candidate's answers for the test rows. One is fitted only when it is asked for."""
        task, matrix = self.data.task, None
        truth = self.data.target.truth[train]
        if learners(self.data).needs_two_values and np.ptp(truth) == 0:
            yield from [task.baseline(truth, len(test))] * len(family)
            return
        for fit in self._fits(family, train, self._counted):
            if matrix is None:
                matrix = fit.pipeline[:-1].transform(self._frame.iloc[test])
            yield learners(self.data).answers(fit.pipeline[-1], matrix, task)

    def epoch_losses(
        self, candidate: Candidate, pipeline: Pipeline, rows: Positions
    ) -> tuple[float, ...]:
        """The log loss on the training rows after each pass of gradient descent, if it is used."""
        if candidate.model.kind != "sgd":
            return ()
        matrix, labels = pipeline[:-1].transform(self._frame.iloc[rows]), self._labels[rows]
        model = clone(pipeline[-1]).set_params(max_iter=1, warm_start=True)
        losses = []
        for _ in range(pipeline[-1].max_iter):
            model.fit(matrix, labels, **self._weights(candidate, rows))
            losses.append(float(log_loss(labels, model.predict_proba(matrix))))
        return tuple(losses)

    def _fits(
        self, family: Family, rows: Positions, terms: Callable[[str, TfidfVectorizer], Any]
    ) -> Iterator[Fitted]:
        """Each candidate on the same features. One may go on from the last, and so change it."""
        first, labels, model = family[0], self._labels[rows], None
        steps = feature_steps(self.data.take(rows), first, terms)
        matrix = (encoder := Pipeline(steps)).fit_transform(self._frame.iloc[rows], labels)
        signs = directions(encoder, self.data, matrix.shape[1])
        for candidate in family:
            fresh = candidate.estimator(self.data, len(rows))
            settings = fresh.get_params(deep=False)
            if model is None or "warm_start" not in settings or not candidate.resumes:
                model = fresh
            else:
                model.set_params(**settings | {"warm_start": True})
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ConvergenceWarning)
                fit = partial(candidate.fit, **self._weights(candidate, rows))
                fit_monotonic(fit, model, matrix, labels, signs)
            stopped = any(issubclass(each.category, ConvergenceWarning) for each in caught)
            last = floored(model) if self._never_negative else model
            yield Fitted(Pipeline([*encoder.steps, ("model", last)]), converged=not stopped)

    def _weights(self, candidate: Candidate, rows: Positions) -> dict[str, Floats]:
        if not isinstance(candidate.model.class_weight, dict):
            return {}
        weights = np.ones(self.data.width)
        for label, weight in candidate.model.class_weight.items():
            weights[self.data.target.index(label, "'model.class_weight'")] = weight
        return {"sample_weight": weights[self.data.target.truth[rows]]}

    def _counted(self, name: str, plain: TfidfVectorizer) -> "_CountedTerms":
        settings = {key: getattr(plain, key) for key in ("analyzer", "ngram_range", "min_df")}
        if (key := (name, *settings.values())) not in self._counts:
            counter = CountVectorizer(**settings, dtype=np.int32)
            self._counts[key] = counter.fit_transform(self._frame[name])
        return _CountedTerms(self._counts[key], plain)


@dataclass(eq=False)
class _CountedTerms(BaseEstimator):  # type: ignore[misc]
    """Gives what the `plain` vectorizer would for rows of the table, from counts made once.

    Only the rows that it is fitted on set the terms and their weights.
    """

    counts: Any
    plain: TfidfVectorizer

    def __sklearn_clone__(self) -> Self:
        return self

    def fit_transform(self, texts: Any, labels: Any = None) -> Any:
        known, most = self.counts[texts.index], self.plain.max_features
        self._terms = np.flatnonzero(np.bincount(known.indices) >= self.plain.min_df)
        if not len(self._terms):
            # A text may be empty in all of a fold's rows, and scikit-learn wants a column.
            self._terms = np.zeros(1, np.intp)
        if most and len(self._terms) > most:
            totals = np.asarray(known.sum(axis=0)).ravel()[self._terms]
            self._terms = np.sort(self._terms[(-totals).argsort()[:most]])
        self._weigher = TfidfTransformer(sublinear_tf=self.plain.sublinear_tf)
        return self._weigher.fit_transform(known[:, self._terms])

    def transform(self, texts: Any) -> Any:
        return self._weigher.transform(self.counts[texts.index][:, self._terms])
