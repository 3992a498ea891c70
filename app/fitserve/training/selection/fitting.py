"""Fits candidates: quickly on folds, to predict held-out rows, and as the pipeline to be saved."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline

from fitserve.compiler.frames import to_frame
from fitserve.training.dataset import Dataset, Positions
from fitserve.training.recipe.sections import FeatureSettings
from fitserve.training.selection.blends import Blend
from fitserve.training.selection.candidates import Candidate, Family
from fitserve.training.selection.estimators import floored
from fitserve.training.selection.features import feature_steps, vectorizer
from fitserve.training.validation.splitters import Fold

Answers = NDArray[np.float64]
"""For each row, the probability of each class, or one column with the value."""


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
        self._classes = np.array(data.target.classes or ())
        truth = data.target.truth
        self._labels = self._classes[truth] if data.target.classes else truth
        self._never_negative = not data.target.classes and truth.min() >= 0
        self._counts: dict[tuple[Any, ...], Any] = {}

    def count_terms(self, candidates: Sequence[Candidate]) -> None:
        """Count now what the fits will need, so that each process need not count it again."""
        for column, _ in self.data.of_type("text"):
            for candidate in candidates:
                for reading in candidate.readings:
                    self._counted(column.name, reading)

    def fitted(self, candidate: Candidate, rows: Positions) -> Fitted:
        """The candidate as a plain scikit-learn pipeline."""
        labels, known = self._labels[rows], self.data.take(rows)
        steps = feature_steps(known, candidate.features, candidate.encoding, candidate.readings)
        matrix = (encoder := Pipeline(steps)).fit_transform(self._frame.iloc[rows], labels)
        model = candidate.estimator(self.data, len(rows))
        model = floored(model) if self._never_negative else model
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            candidate.fit(model, matrix, labels, **self._weights(candidate, rows))
        stopped = any(issubclass(each.category, ConvergenceWarning) for each in caught)
        return Fitted(Pipeline([*encoder.steps, ("model", model)]), converged=not stopped)

    def joined(self, blend: Blend, members: Sequence[Pipeline]) -> Pipeline:
        return blend.pipeline(members, self._frame.iloc[:1])

    def answers(self, pipeline: Pipeline, rows: Positions) -> Answers:
        return self._answered(pipeline, self._frame.iloc[rows])

    def held_out(self, candidate: Candidate, fold: Fold) -> Answers:
        """The answers for the fold's test rows, from a fit on its training rows."""
        return next(self.path((candidate,), fold.train, fold.test))

    def path(self, family: Family, train: Positions, test: Positions) -> Iterator[Answers]:
        """Each candidate's answers for the test rows. One is fitted only when it is asked for."""
        if self.data.target.classes and np.ptp(self.data.target.truth[train]) == 0:
            only = np.eye(self.data.width)[np.full(len(test), self.data.target.truth[train[0]])]
            yield from (only for _ in family)
            return
        known, unknown = self._matrices(family[0], train, test)
        model = None
        for candidate in family:
            fresh = candidate.estimator(self.data, len(train))
            settings = fresh.get_params(deep=False)
            if model is None or "warm_start" not in settings or not candidate.resumes:
                model = fresh
            else:
                model.set_params(**settings | {"warm_start": True})
            candidate.fit(model, known, self._labels[train], **self._weights(candidate, train))
            yield self._answered(model, unknown)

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

    def _answered(self, model: Any, matrix: Any) -> Answers:
        if not self.data.target.classes:
            values = np.asarray(model.predict(matrix), dtype=np.float64)[:, np.newaxis]
            return np.maximum(values, 0.0) if self._never_negative else values
        # A small class may have no row in a fold's training part.
        answers = np.zeros((matrix.shape[0], self.data.width))
        answers[:, np.searchsorted(self._classes, model.classes_)] = _chances(model, matrix)
        return answers

    def _weights(self, candidate: Candidate, rows: Positions) -> dict[str, NDArray[np.float64]]:
        if not isinstance(candidate.model.class_weight, dict):
            return {}
        weights = np.ones(self.data.width)
        for label, weight in candidate.model.class_weight.items():
            weights[self.data.target.index(label, "'model.class_weight'")] = weight
        return {"sample_weight": weights[self.data.target.truth[rows]]}

    def _matrices(self, candidate: Candidate, train: Positions, test: Positions) -> list[Any]:
        """What the pipeline's steps, fitted on the training rows, would make of both parts."""
        blocks = []
        if steps := feature_steps(self.data.take(train), candidate.features, candidate.encoding):
            encoder = Pipeline(steps)
            known = encoder.fit_transform(self._frame.iloc[train], self._labels[train])
            blocks.append((known, encoder.transform(self._frame.iloc[test])))
        for column, _ in self.data.of_type("text"):
            blocks += [self._terms(column.name, each, train, test) for each in candidate.readings]
        if not self.data.of_type("text"):
            return list(blocks[0])
        joined = [
            sparse.hstack(list(map(sparse.csr_array, part))) for part in zip(*blocks, strict=True)
        ]
        return [matrix.toarray() if candidate.trees else matrix.tocsr() for matrix in joined]

    def _terms(
        self, name: str, features: FeatureSettings, train: Positions, test: Positions
    ) -> tuple[Any, Any]:
        """TF-IDF from counts that are made once. Only training rows set the terms and weights."""
        model = vectorizer(features)
        counts = self._counted(name, features)
        known, unknown = counts[train], counts[test]
        terms = np.flatnonzero(np.bincount(known.indices) >= model.min_df)
        if model.max_features and len(terms) > model.max_features:
            totals = np.asarray(known.sum(axis=0)).ravel()[terms]
            terms = np.sort(terms[(-totals).argsort()[: model.max_features]])
        weigher = TfidfTransformer(sublinear_tf=model.sublinear_tf)
        return weigher.fit_transform(known[:, terms]), weigher.transform(unknown[:, terms])

    def _counted(self, name: str, features: FeatureSettings) -> Any:
        model = vectorizer(features)
        key = (name, model.analyzer, model.ngram_range, model.min_df)
        if key not in self._counts:
            counter = CountVectorizer(
                analyzer=model.analyzer,
                ngram_range=model.ngram_range,
                min_df=model.min_df,
                dtype=np.int32,
            )
            self._counts[key] = counter.fit_transform(self._frame[name])
        return self._counts[key]


def _chances(model: Any, matrix: Any) -> Any:
    """Its probabilities, or what its margins give at a temperature of 1."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(matrix)
    margins = model.decision_function(matrix)
    return softmax(margins if margins.ndim > 1 else np.column_stack([-margins, margins]), axis=1)
