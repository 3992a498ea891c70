"""The one builder of what is fitted: in a fold, for the rows that it holds out, and to be saved."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline

from fitserve.compiler.boosters.exports import WithOffsets
from fitserve.compiler.frames import to_frame
from fitserve.tasks.metrics import Floats, quantiles
from fitserve.training.dataset import Dataset, Positions
from fitserve.training.selection.blends import Blend
from fitserve.training.selection.candidates import Candidate, Family
from fitserve.training.selection.estimators import floored, learners, multiply, to_fit
from fitserve.training.selection.features import feature_steps, vectorizer
from fitserve.training.selection.members import ExtraTrees
from fitserve.training.selection.monotonic import directions, fit_monotonic
from fitserve.training.validation.splitters import Fold

_MOST_BALANCED_ROWS = 100_000
_BINS = 255
_MOST_BINNED_ROWS = 200_000
"""Of more, scikit-learn bins a sample that needs no weights."""
_LEAST_RATE = 0.01
"""As a share of the mean rate: the least that a model with no log link may predict of an amount."""

Terms = Callable[[str, TfidfVectorizer], Any]


@dataclass(frozen=True)
class Fitted:
    """`pipeline` takes a frame and predicts the labels."""

    pipeline: Pipeline
    converged: bool


class Fitter:
    """One dataset, with the work that all of its fits share."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._labels, self._row_weights = to_fit(data.target)
        self._counts: dict[tuple[Any, ...], Any] = {}

    def count_terms(self, candidates: Sequence[Candidate]) -> None:
        """Count now what the fits will need, so that each process need not count it again."""
        for column, _ in self.data.of_type("text"):
            for candidate in candidates:
                for reading in candidate.readings:
                    self._counted(column.name, vectorizer(reading))

    def as_fitted(self, candidate: Candidate) -> Candidate:
        """A candidate that `path` has given, with any setting that its fit found for itself."""
        return candidate

    def fitted(self, candidate: Candidate, rows: Positions) -> Fitted:
        """The candidate as a plain scikit-learn pipeline, which takes any text."""
        return self._balanced(candidate, rows, lambda _, plain: plain)

    def joined(self, blend: Blend, members: Sequence[Pipeline]) -> Any:
        """The whole model. Its members predict a rate, which it multiplies by any exposure."""
        rates = blend.pipeline(members, self._frame_of(np.arange(1)), self.data)
        return WithOffsets(rates, (), self.data.exposure) if self.data.exposure else rates

    def answers(self, pipeline: Any, rows: Positions) -> Floats:
        return learners(self.data).answers(pipeline, self._frame_of(rows), self.data.task)

    def held_out(self, candidate: Candidate, fold: Fold) -> Floats:
        """The answers for the fold's test rows, from a fit on its training rows."""
        if not self.data.task.variance_power or not self._labels[fold.train].any():
            return next(self.path((candidate,), fold.train, fold.test))
        rates = self.answers(
            self._balanced(candidate, fold.train, self._counted).pipeline, fold.test
        )
        return self.data.target.take(fold.test).exposed(rates)

    def path(self, family: Family, train: Positions, test: Positions) -> Iterator[Floats]:
        """Each candidate's answers for the test rows. One is fitted only when it is asked for."""
        task, matrix = self.data.task, None
        known, tested = map(self.data.target.take, (train, test))
        needs_two_values = learners(self.data).needs_two_values or task.variance_power
        if needs_two_values and np.ptp(known.truth) == 0:
            yield from [known.baseline(tested)] * len(family)
            return
        for fit in self._fits(family, train, self._counted):
            if matrix is None:
                matrix = fit.pipeline[:-1].transform(self._frame_of(test))
            yield tested.exposed(learners(self.data).answers(fit.pipeline[-1], matrix, task))

    def epoch_losses(
        self, candidate: Candidate, pipeline: Pipeline, rows: Positions
    ) -> tuple[float, ...]:
        """The log loss on the training rows after each pass of gradient descent, if it is used."""
        if candidate.model.kind != "sgd":
            return ()
        matrix, labels = pipeline[:-1].transform(self._frame_of(rows)), self._labels[rows]
        model = clone(pipeline[-1]).set_params(max_iter=1, warm_start=True)
        losses = []
        for _ in range(pipeline[-1].max_iter):
            model.fit(matrix, labels, **self._weights(candidate, rows))
            chances, weights = model.predict_proba(matrix), self.data.target.take(rows).weights
            losses.append(float(log_loss(labels, chances, sample_weight=weights)))
        return tuple(losses)

    @cached_property
    def _frame(self) -> Any:
        return to_frame(self.data.schema, self.data.columns)

    def _frame_of(self, rows: Positions) -> Any:
        return self._frame.iloc[rows]

    def _balanced(self, candidate: Candidate, rows: Positions, terms: Terms) -> Fitted:
        """Of counts and amounts, one factor makes the predictions add up to these rows' total."""
        fit = next(self._fits((candidate,), rows, terms))
        if self.data.task.variance_power and (weights := self._row_weights) is not None:
            some = np.random.default_rng(0).permutation(rows)[:_MOST_BALANCED_ROWS]
            expected = np.average(self.answers(fit.pipeline, some)[:, 0], weights=weights[some])
            actual = np.average(self._labels[rows], weights=weights[rows])
            multiply(fit.pipeline[-1], actual / expected)
        return fit

    def _fits(self, family: Family, rows: Positions, terms: Terms) -> Iterator[Fitted]:
        """Each candidate on the same features. One may go on from the last, and so change it."""
        first, model = family[0], None
        encoder, matrix = self._encoded(first, rows, terms)
        if first.boosts and len(rows) <= _MOST_BINNED_ROWS and self._weights(first, rows):
            matrix = with_few_values(matrix)
        for candidate in family:
            fresh = candidate.estimator(self.data, len(rows))
            settings = fresh.get_params(deep=False)
            if model is None or "warm_start" not in settings or not candidate.resumes:
                model = fresh
            else:
                model.set_params(**settings | {"warm_start": True})
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ConvergenceWarning)
                self._fit(candidate, Pipeline([*encoder.steps, ("model", model)]), matrix, rows)
            stopped = any(issubclass(each.category, ConvergenceWarning) for each in caught)
            last = candidate.fitted(model)
            last = last if (least := self._least(candidate)) is None else floored(last, least)
            yield Fitted(Pipeline([*encoder.steps, ("model", last)]), converged=not stopped)

    def _encoded(self, candidate: Candidate, rows: Positions, terms: Terms) -> tuple[Pipeline, Any]:
        """The fitted steps before the model, and what they make of these rows."""
        encoder = Pipeline(feature_steps(self.data.take(rows), candidate, terms))
        return encoder, encoder.fit_transform(self._frame_of(rows), self._to_encode(rows))

    def _fit(
        self, candidate: Candidate, whole: Pipeline, matrix: Any, rows: Positions, **more: Any
    ) -> None:
        """Fit the last step, given what the others make of the rows."""
        fit = partial(candidate.fit, **self._weights(candidate, rows), **more)
        signs = directions(whole, self.data, matrix.shape[1])
        fit_monotonic(fit, whole[-1], matrix, self._labels[rows], signs)

    def _to_encode(self, rows: Positions) -> Any:
        """Target encoding takes no weights, so each number's distance from the mean is scaled."""
        labels = self._labels[rows]
        if self._row_weights is None or not learners(self.data).has_size:
            return labels
        weights = self._row_weights[rows]
        mean = np.average(labels, weights=weights)
        return mean + (labels - mean) * weights / weights.mean()

    def _least(self, candidate: Candidate) -> float | None:
        """The floor of its predictions, if it needs one."""
        labels = self._labels
        if not self.data.task.variance_power:
            return 0.0 if learners(self.data).has_size and labels.min() >= 0 else None
        if not isinstance(candidate, ExtraTrees):
            return None
        least = min(_LEAST_RATE * labels.mean(), labels[labels > 0].min() / 2)
        return float(f"{least:.1g}")

    def _weights(self, candidate: Candidate, rows: Positions) -> dict[str, Floats]:
        weights = None if self._row_weights is None else self._row_weights[rows]
        if isinstance(candidate.model.class_weight, dict):
            by_class = np.ones(self.data.width)
            for label, weight in candidate.model.class_weight.items():
                by_class[self.data.target.index(label, "'model.class_weight'")] = weight
            weights = by_class[self.data.target.truth[rows]] * (1 if weights is None else weights)
        return {} if weights is None else {"sample_weight": weights}

    def _counted(self, name: str, plain: TfidfVectorizer) -> "_CountedTerms":
        settings = {key: getattr(plain, key) for key in ("analyzer", "ngram_range", "min_df")}
        if (key := (name, *settings.values())) not in self._counts:
            counter = CountVectorizer(**settings, dtype=np.int32)
            self._counts[key] = counter.fit_transform(self._frame[name])
        return _CountedTerms(self._counts[key], plain)


def with_few_values(matrix: Floats) -> Floats:
    """Each number becomes the nearest of its column's quantiles, and so keeps its bin.

    With weights, scikit-learn sorts a column again for each of its bins, unless it has few values.
    """
    matrix = np.array(matrix, dtype=np.float64, order="F")
    for values in matrix.T:
        known = ~np.isnan(values)
        if len(np.unique(values[known])) > _BINS:
            kept = np.unique(quantiles(values[known], np.linspace(0, 1, _BINS)))
            values[known] = kept[np.searchsorted((kept[1:] + kept[:-1]) / 2, values[known])]
    return matrix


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
