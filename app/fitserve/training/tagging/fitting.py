"""Fits each label against the rest, with a few kinds of model that all read one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.svm import LinearSVC

from fitserve.compiler.scikit_learn.taggers import LinearMargins, Tagger, TreeMargins, dense
from fitserve.errors import UsageError
from fitserve.tasks.metrics import Floats, Integers
from fitserve.training.dataset import Dataset, Positions, Target
from fitserve.training.recipe.sections import ModelSettings, Recipe
from fitserve.training.selection.candidates import Svm, families
from fitserve.training.selection.fitting import Fitter, with_few_values
from fitserve.training.tagging.calibration import Calibration

_MOST_WEIGHTS, _MOST_TERMS = 6_000_000, 200_000
"""For each way of cutting a text into terms."""
_MOST_TREES = {"quick": 600, "normal": 2_000, "thorough": 8_000}
_ROUNDS = 40, 150
_LEAST_ROWS_FOR_TREES, _LEAST_CASES_FOR_TREES, _MOST_COLUMNS_FOR_TREES = 200, 20, 300


@dataclass(frozen=True)
class Linear:
    """A linear SVM. A `focused` one first scales each column by its correlation with the label.

    That suits a label which a few words predict, and the plain one a label that many hint at.
    """

    C: float
    focused: bool = False

    kind = "linear SVM"

    def fit(self, matrix: Any, target: Target, encoder: Any) -> LinearMargins:
        matrix, counts = sparse.csr_matrix(matrix), target.counts
        means, squares = (counts @ own / len(counts) for own in (matrix, matrix.power(2)))
        spreads = np.sqrt(np.maximum(squares - means**2, 1e-12))
        weights, bias = np.zeros((target.task.width, len(means))), np.zeros(target.task.width)
        has_text = any(map(_is_text, encoder[0].output_indices_))
        model = LinearSVC(C=self.C, dual=has_text, tol=0.1 if has_text else 0.01, random_state=0)
        scaled, scales = matrix.copy(), np.ones(len(means))
        for label, own in enumerate(target.truth.T):
            if own.all() or not own.any():
                bias[label] = 1 if own.any() else -1
                continue
            if self.focused:
                scales = (
                    np.abs((counts * (own - np.average(own, weights=counts))) @ matrix) / spreads
                )
                scales *= np.sqrt(squares.sum() / (squares @ scales**2 or 1))
                scaled.data = matrix.data * scales[matrix.indices]
            model.fit(scaled, own, counts)
            weights[label], bias[label] = model.coef_[0] * scales, model.intercept_[0]
        return LinearMargins(weights, bias)


@dataclass(frozen=True)
class Boosting:
    """Trees on all but the texts. Each fit has the same `labels`, as their calibration assumes."""

    labels: tuple[int, ...]
    rounds: int

    kind = "gradient boosting"

    def fit(self, matrix: Any, target: Target, encoder: Any) -> TreeMargins:
        places = [at for name, at in encoder[0].output_indices_.items() if not _is_text(name)]
        columns = np.r_[*places][:_MOST_COLUMNS_FOR_TREES]
        own, counts = dense(matrix[:, columns]), None if target.weights is None else target.counts
        own = own if counts is None else with_few_values(own)
        cases = _cases(target)
        boosters = {
            label: HistGradientBoostingClassifier(
                max_iter=self.rounds,
                learning_rate=8 / self.rounds,
                max_leaf_nodes=int(np.clip(np.sqrt(cases[label]) / 2, 4, 24)),
                min_samples_leaf=10,
                l2_regularization=5,
                early_stopping=False,
                random_state=0,
            ).fit(own, target.truth[:, label], counts)
            for label in self.labels
            if cases[label]
        }
        return TreeMargins(boosters, columns, np.ones(target.task.width))


Member = Linear | Boosting


def _cases(target: Target) -> Integers:
    """The rows that have each label, or that lack it if those are fewer."""
    return np.asarray(np.minimum(target.truth.sum(axis=0), (~target.truth).sum(axis=0)))


def _boosting(target: Target, trees: int) -> Boosting:
    """For as many of the commonest labels as so many trees are enough for."""
    labels = np.argsort(-(cases := _cases(target)), kind="stable")[: trees // _ROUNDS[0]]
    labels = labels[cases[labels] >= _LEAST_CASES_FOR_TREES]
    return Boosting(tuple(labels.tolist()), min(trees // max(len(labels), 1), _ROUNDS[1]))


def _is_text(branch: str) -> bool:
    return branch.startswith(("text", "embedding"))


def members(data: Dataset, recipe: Recipe) -> list[Member]:
    """The linear ones first."""
    model, is_quick = recipe.model, recipe.effort == "quick"
    found: list[Member] = [Linear(model.C or 1.0)]
    found += [] if is_quick or model.C else [Linear(0.1, focused=True)]
    suits_trees = len(data) >= _LEAST_ROWS_FOR_TREES and not is_quick and model.kind == "auto"
    trees = _boosting(data.target, _MOST_TREES[recipe.effort])
    can_grow = bool(trees.labels) and len(data.of_type("text")) < len(data.columns)
    if model.kind == "boosting" and not can_grow:
        raise UsageError(
            "Trees for several labels need a column that is no text, and a label that "
            f"{_LEAST_CASES_FOR_TREES} rows have and as many lack. Leave out 'model.kind'."
        )
    return [*found, trees] if can_grow and (suits_trees or model.kind == "boosting") else found


class LabelFitter(Fitter):
    """Its features are those of a linear model of one class a row."""

    def __init__(self, data: Dataset, recipe: Recipe) -> None:
        super().__init__(replace(data, target=data.target.single))
        terms = recipe.features.max_terms or min(_MOST_TERMS, _MOST_WEIGHTS // data.width)
        features = recipe.features.model_copy(update={"max_terms": terms})
        tried = [family[0] for family in families(self.data, features, ModelSettings())]
        self._reading = next((each for each in tried if isinstance(each, Svm)), tried[0])
        self._target = data.target
        self.count_terms([self._reading])

    def margins(self, chosen: Sequence[Member], train: Positions, test: Positions) -> Floats:
        """As (members, test rows, labels)."""
        encoder, matrix = self._encoded(self._reading, train, self._counted)
        known, tested = self._target.take(train), encoder.transform(self._frame_of(test))
        return np.stack([each.fit(matrix, known, encoder).margins(tested) for each in chosen])

    def answers(self, pipeline: Tagger, rows: Positions) -> Floats:
        return pipeline.predict_proba(self._frame_of(rows))

    def tagger(self, chosen: Sequence[Member], calibration: Calibration, rows: Positions) -> Tagger:
        """The calibration goes into the weights, so that the linear members become one."""
        encoder, matrix = self._encoded(self._reading, rows, lambda _, plain: plain)
        weights, bias, trees = np.zeros(()), calibration.shifts, None
        for member, slopes in zip(chosen, calibration.slopes, strict=True):
            fitted = member.fit(matrix, self._target.take(rows), encoder)
            if isinstance(fitted, TreeMargins):
                trees = replace(fitted, slopes=slopes)
            else:
                weights, bias = (
                    weights + fitted.weights * slopes[:, None],
                    bias + fitted.bias * slopes,
                )
        # Ten bits are plenty, and make the files a third of the size.
        fractions, exponents = np.frexp(weights)
        linear = LinearMargins(np.ldexp(np.round(fractions * 1024) / 1024, exponents), bias)
        return Tagger(self._target.task.classes, encoder, linear, trees, calibration.curve)
