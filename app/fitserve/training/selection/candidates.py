"""The models that are worth trying on a dataset, within what its recipe leaves open."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.svm import LinearSVC

from fitserve.errors import UsageError
from fitserve.schema.words import DENSE
from fitserve.training.dataset import Dataset
from fitserve.training.recipe.sections import FeatureSettings, ModelSettings
from fitserve.training.selection.estimators import balance, estimator, estimator_name, learners

# Bounds on the work, so that a run takes about a minute whatever the shape of its table.
_MOST_TREES = 600
_MOST_ROUNDS = 400
_MANY_CLASSES = 8
_MOST_CLASSES_FOR_TREES = 30
_MOST_COLUMNS_FOR_TREES = 300
_LEAST_ROWS_FOR_TREES = 100
_LEAST_ROWS_FOR_QUICK_TREES = 40
_LEAST_ROWS_FOR_DEEP_TREES = 500
_TERMS_FOR_TREES = 100
_MOST_TERMS = 200_000
_MOST_TEXT_WEIGHTS = 500_000
_MOST_SVM_WEIGHTS = 3_000_000
_MOST_ANSWERS_FOR_LOGISTIC = 50_000
_MUCH_TEXT = 5_000_000
_HEAVY_EMBEDDINGS = 2.0
_MOST_PRODUCTS = 5_000

Encoding = Literal["one-hot", "every value", "smooth", "smooth means", "codes", "means"]
"""Two for linear models, two for networks, one for trees that split on categories, one for any."""

_WORD = re.compile(r"\w\w")
_UNSPACED = re.compile(f"[{DENSE}]")


@dataclass(frozen=True, eq=False)
class Candidate:
    """Settings with nothing left open. `fixed_rounds` says that the recipe gave the iterations.

    This class is a model that a recipe can name. Its subclasses are those that only "auto" tries.
    """

    has_chances: ClassVar[bool] = True
    """Whether it gives probabilities. One that does not must be calibrated."""

    features: FeatureSettings
    model: ModelSettings
    fixed_rounds: bool = False
    combines: bool = False
    """Whether it also reads pairs of columns, and whole numbers as the codes that they may be."""

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    @property
    def trees(self) -> bool:
        return self.model.kind == "boosting"

    @property
    def boosts(self) -> bool:
        return self.trees

    @property
    def is_linear(self) -> bool:
        return not self.trees

    @property
    def resumes(self) -> bool:
        """Whether its fit may start from that of the one before it in its family."""
        return self.model.kind != "sgd"

    @property
    def encoding(self) -> Encoding:
        return "codes" if self.trees else "one-hot"

    @property
    def readings(self) -> tuple[FeatureSettings, ...]:
        """The ways in which it cuts each text into terms."""
        return (self.features,)

    @property
    def least_gain(self) -> float:
        """The share of the loss that it must save, for the next of its family to be tried."""
        return 0.02 if self.trees else 0

    def kind(self, data: Dataset) -> str:
        return estimator_name(self.model, data)

    def name(self, data: Dataset) -> str:
        """Such as 'logistic regression on words'."""
        terms = " and ".join(str(each.text) for each in self.readings)
        if data.embeddings and not self.trees:
            weight = self.features.embeddings_weight
            terms += f" with embeddings of weight {weight:g}" if weight else " with embeddings"
        name = self.kind(data).removeprefix("a ")
        return f"{name} on {terms}" if data.of_type("text") else name

    def title(self, data: Dataset) -> str:
        """The name with the settings that were tuned."""
        name = self.name(data)
        if self.trees:
            return f"{name}, {self.model.iterations} rounds of {self.model.leaves} leaves"
        return f"{name}, C {self.model.C:g}" if self.model.C else name

    def estimator(self, data: Dataset, rows: int) -> Any:
        return estimator(self.model, data, rows)

    def fit(self, model: Any, matrix: Any, labels: Any, **weights: Any) -> None:
        if self.trees and (empty := np.isnan(matrix).all(axis=0)).any():
            # scikit-learn cannot bin a column that is empty in these rows, as one added late is.
            matrix = np.where(empty, 0, matrix)
        model.fit(matrix, labels, **weights)

    def fitted(self, model: Any) -> Any:
        """The scikit-learn estimator that `fit` has made of its `estimator`."""
        return model

    def most_rounds(self, data: Dataset) -> int:
        return _most_rounds(data)

    def for_more_rows(self, ratio: float, data: Dataset) -> "Candidate":
        """What suits `ratio` times the rows that this was chosen on: more rows bear more trees."""
        rounds = self.model.iterations or 0
        more = min(round(rounds * math.sqrt(ratio)), self.most_rounds(data))
        if not self.trees or self.fixed_rounds or more <= rounds:
            return self
        return replace(self, model=self.model.model_copy(update={"iterations": more}))

    def microseconds(self, data: Dataset) -> float:
        """About what one row costs in a blend, once it is compiled. See `blends`."""
        return 1 + 0.06 * len(data.columns) + 0.25 * data.width + for_texts(data)


@dataclass(frozen=True, eq=False)
class Svm(Candidate):
    """A linear SVM on all readings of the texts at once. It is quick even with many classes."""

    has_chances: ClassVar[bool] = False

    others: tuple[FeatureSettings, ...] = ()

    @property
    def readings(self) -> tuple[FeatureSettings, ...]:
        return (self.features, *self.others)

    def kind(self, data: Dataset) -> str:
        return "linear SVM"

    def estimator(self, data: Dataset, rows: int) -> Any:
        return LinearSVC(C=self.model.C, dual=True, tol=0.05, random_state=0, **balance(self.model))

    def fit(self, model: Any, matrix: Any, labels: Any, **weights: Any) -> None:
        """Its weights keep eight bits, which is plenty, and makes its files a third of the size."""
        model.fit(matrix, labels, **weights)
        fractions, exponents = np.frexp(model.coef_)
        model.coef_ = np.ldexp(np.round(fractions * 256) / 256, exponents)


Family = tuple[Candidate, ...]
"""Candidates on the same features, from the simplest up. Each can start from the last one's fit."""


def for_texts(data: Dataset) -> float:
    """The microseconds that a row's texts cost."""
    return 6 * len(data.of_type("text"))


def families(data: Dataset, features: FeatureSettings, model: ModelSettings) -> list[Family]:
    """Linear models first, then trees."""
    _check(data, features, model)
    readings = _readings(data, features, _MOST_TEXT_WEIGHTS)
    found: list[Family] = []
    svms = _svms(data, features, model)
    # On a text of many classes, logistic regression takes many times as long, to do no better.
    is_slow = data.width > _MANY_CLASSES and len(data) * data.width > _MOST_ANSWERS_FOR_LOGISTIC
    if model.kind != "boosting" and not (svms and is_slow):
        linear = model.model_copy(update={"kind": "sgd" if model.kind == "sgd" else "linear"})
        found += [_varied(reading, linear, "C", _strengths(data, model)) for reading in readings]
    found += [svms] if svms else []
    if found and data.embeddings and features.embeddings_weight is None:
        found.append(tuple(map(_with_heavier_embeddings, found[-1])))
    if model.kind == "boosting" or (model.kind == "auto" and _suits_trees(data)):
        reading = for_trees(data, features)
        # Many classes leave time for few rounds, so each must go further.
        rate = model.learning_rate or (0.2 if data.width > _MANY_CLASSES else 0.1)
        for leaves in _tree_sizes(data, model):
            settings = {"kind": "boosting", "leaves": leaves, "learning_rate": rate}
            trees = model.model_copy(update=settings)
            found.append(_varied(reading, trees, "iterations", _rounds(data, trees)))
    return found


def _with_heavier_embeddings(usual: Candidate) -> Candidate:
    """The terms shrink, so that all candidates share the vectors. An SVM's C makes up for that."""
    features = usual.features.model_copy(update={"embeddings_weight": _HEAVY_EMBEDDINGS})
    more = {"C": (usual.model.C or 1) * _HEAVY_EMBEDDINGS**2} if isinstance(usual, Svm) else {}
    return replace(usual, features=features, model=usual.model.model_copy(update=more))


def for_trees(data: Dataset, features: FeatureSettings) -> FeatureSettings:
    """The settings for a model that can take only a text's commonest terms."""
    if not data.of_type("text"):
        return features
    terms = {"max_terms": features.max_terms or _TERMS_FOR_TREES}
    return _readings(data, features, _MOST_TEXT_WEIGHTS)[0].model_copy(update=terms)


def _svms(data: Dataset, features: FeatureSettings, model: ModelSettings) -> Family:
    if model.kind != "auto" or not (learners(data).calibrates and (texts := data.of_type("text"))):
        return ()
    first, *others = _readings(data, features, _MOST_SVM_WEIGHTS // len(texts))
    return tuple(
        Svm(first, model.model_copy(update={"kind": "linear", "C": c}), others=tuple(others))
        for c in ([0.1, 0.5, 2.0] if data.width <= _MANY_CLASSES else [0.5])
    )


def quick_candidates(data: Dataset) -> list[Candidate]:
    """An untuned linear model, and small trees where they suit, to see what a table holds."""
    linear = ModelSettings(kind="linear", C=10 if data.of_type("text") else 1)
    trees = ModelSettings(kind="boosting", leaves=31, iterations=25, learning_rate=0.25)
    models = [linear, trees] if _suits_trees(data, _LEAST_ROWS_FOR_QUICK_TREES) else [linear]
    return [families(data, FeatureSettings(), model)[0][0] for model in models]


def _varied(features: FeatureSettings, model: ModelSettings, key: str, values: list[Any]) -> Family:
    fixed = model.iterations is not None
    return tuple(Candidate(features, model.model_copy(update={key: v}), fixed) for v in values)


def _strengths(data: Dataset, model: ModelSettings) -> list[float | None]:
    if model.C or model.penalty == "none" or (model.kind == "sgd" and not model.penalty):
        return [model.C]
    if not data.of_type("text"):
        # A group's many rows count as little more than one, so groups need stronger penalties.
        stronger = [] if data.groups is None else [0.0001, 0.001]
        return [*stronger, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0]
    return [0.1, 1.0, 10.0, 100.0, 1000.0] if data.width <= _MANY_CLASSES else [10.0, 100.0]


def _tree_sizes(data: Dataset, model: ModelSettings) -> list[int]:
    """Both sizes, unless the rows are too few to fill a large tree or each size is costly."""
    if model.leaves:
        return [model.leaves]
    if len(data) < _LEAST_ROWS_FOR_DEEP_TREES or data.of_type("text"):
        return [6]
    return [31] if data.width > _MANY_CLASSES else [6, 31]


def _rounds(data: Dataset, model: ModelSettings) -> list[int]:
    if model.iterations:
        return [model.iterations]
    first = 50 if (model.leaves or 0) < 16 else 25
    return sorted({min(first * times, _most_rounds(data)) for times in (1, 2, 4, 8)})


def _most_rounds(data: Dataset) -> int:
    return max(25, min(_MOST_ROUNDS, _MOST_TREES // data.task.outputs))


def _suits_trees(data: Dataset, least_rows: int = _LEAST_ROWS_FOR_TREES) -> bool:
    return (
        len(data.of_type("text")) < len(data.columns) <= _MOST_COLUMNS_FOR_TREES
        and len(data) >= least_rows
        and data.width <= _MOST_CLASSES_FOR_TREES
    )


def _readings(data: Dataset, features: FeatureSettings, weights: int) -> list[FeatureSettings]:
    """The ways to turn the texts into terms: by words, by characters, or both."""
    texts = [values for _, values in data.of_type("text")]
    if not texts:
        return [features]
    size = sum(len(text) for values in texts for text in values)
    glimpses = [" ".join(values[:: 1 + len(values) // 1000]) for values in texts]
    glimpse = "".join(glimpses)
    unspaced = len(_UNSPACED.findall(glimpse)) > 0.3 * len(glimpse)
    wordy = all(map(_WORD.search, glimpses))
    usual = {}
    if features.text == "words" or (not features.text and wordy and not unspaced):
        usual["words"] = (1, 2) if size <= _MUCH_TEXT else (1, 1)
    if features.text == "characters" or not (features.text or (usual and size > _MUCH_TEXT)):
        usual["characters"] = (1, 3) if unspaced or not wordy else (2, 5)
    return [
        features.model_copy(
            update={
                "text": text,
                "ngrams": features.ngrams or ngrams,
                "min_df": features.min_df or (1 if text == "words" and len(data) < 5000 else 2),
                "max_terms": features.max_terms or min(_MOST_TERMS, weights // data.width),
            }
        )
        for text, ngrams in usual.items()
    ]


def _check(data: Dataset, features: FeatureSettings, model: ModelSettings) -> None:
    """Refuse settings that this data cannot take, or that would be ignored."""
    given = {f"'model.{key}'" for key in model.given()} | {f'kind = "{model.kind}"'}
    if key := next(filter(given.__contains__, learners(data).refused), None):
        raise UsageError(f"{key} is for classes, and this is a {data.task.name}. Remove it.")
    if model.multiclass == "ovr" and isinstance(model.class_weight, dict):
        raise UsageError('One against the rest takes only class_weight = "balanced".')
    if model.solver == "liblinear" and data.width > 2 and model.multiclass != "ovr":
        raise UsageError('With three classes or more, solver "liblinear" needs multiclass = "ovr".')
    if data.embeddings and model.kind == "boosting":
        raise UsageError('Trees read no embeddings. Leave out --embeddings, or kind = "boosting".')
    if features.polynomial == 1:
        return
    if model.kind == "boosting" or data.of_type("text"):
        raise UsageError(
            "'features.polynomial' is for linear models with no text column. Remove it."
        )
    inputs = sum(len(getattr(column, "categories", "1")) for column in data.schema.columns)
    if (products := math.comb(inputs + features.polynomial, inputs)) > _MOST_PRODUCTS:
        raise UsageError(
            f"'features.polynomial' would make about {products:,} features, and the limit is "
            f"{_MOST_PRODUCTS:,}. Lower the degree or drop columns."
        )
