"""The models that are worth trying on a dataset, within what its recipe leaves open."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

from fitserve.errors import UsageError
from fitserve.schema.scripts import DENSE
from fitserve.training.dataset import Dataset
from fitserve.training.recipe.sections import FeatureSettings, ModelSettings
from fitserve.training.selection.estimators import estimator_name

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
_MUCH_TEXT = 5_000_000
_MOST_PRODUCTS = 5_000

_WORD = re.compile(r"\w\w")
_UNSPACED = re.compile(f"[{DENSE}]")


@dataclass(frozen=True)
class Candidate:
    """Settings with nothing left open. `fixed_rounds` says that the recipe gave the iterations."""

    features: FeatureSettings
    model: ModelSettings
    fixed_rounds: bool = False

    @property
    def trees(self) -> bool:
        return self.model.kind == "boosting"

    def name(self, data: Dataset) -> str:
        """Such as 'logistic regression on words'."""
        name = estimator_name(self.model, data)
        return f"{name} on {self.features.text}" if data.of_type("text") else name

    def title(self, data: Dataset) -> str:
        """The name with the settings that were tuned."""
        name = self.name(data)
        if self.trees:
            return f"{name}, {self.model.iterations} rounds of {self.model.leaves} leaves"
        return f"{name}, C {self.model.C:g}" if self.model.C else name

    def for_more_rows(self, ratio: float, data: Dataset) -> "Candidate":
        """What suits `ratio` times the rows that this was chosen on: more rows bear more trees."""
        rounds = self.model.iterations or 0
        more = min(round(rounds * math.sqrt(ratio)), _most_rounds(data))
        if not self.trees or self.fixed_rounds or more <= rounds:
            return self
        return replace(self, model=self.model.model_copy(update={"iterations": more}))


Family = tuple[Candidate, ...]
"""Candidates on the same features, from the simplest up. Each can start from the last one's fit."""


def families(data: Dataset, features: FeatureSettings, model: ModelSettings) -> list[Family]:
    """Linear models first, then trees."""
    _check(data, features, model)
    readings = _readings(data, features)
    found: list[Family] = []
    if model.kind != "boosting":
        linear = model.model_copy(update={"kind": "sgd" if model.kind == "sgd" else "linear"})
        found += [_varied(reading, linear, "C", _strengths(data, model)) for reading in readings]
    if model.kind == "boosting" or (model.kind == "auto" and _suits_trees(data)):
        terms = {"max_terms": features.max_terms or _TERMS_FOR_TREES}
        reading = readings[0].model_copy(update=terms) if data.of_type("text") else features
        # Many classes leave time for few rounds, so each must go further.
        rate = model.learning_rate or (0.2 if data.width > _MANY_CLASSES else 0.1)
        for leaves in _tree_sizes(data, model):
            settings = {"kind": "boosting", "leaves": leaves, "learning_rate": rate}
            trees = model.model_copy(update=settings)
            found.append(_varied(reading, trees, "iterations", _rounds(data, trees)))
    return found


def quick_candidates(data: Dataset) -> list[Candidate]:
    """An untuned line, and small trees where they suit: enough to see what a table holds."""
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
    """A round grows one tree for each class, or a single one for two classes."""
    return max(25, min(_MOST_ROUNDS, _MOST_TREES // data.width if data.width > 2 else _MOST_TREES))


def _suits_trees(data: Dataset, least_rows: int = _LEAST_ROWS_FOR_TREES) -> bool:
    return (
        len(data.of_type("text")) < len(data.columns) <= _MOST_COLUMNS_FOR_TREES
        and len(data) >= least_rows
        and data.width <= _MOST_CLASSES_FOR_TREES
    )


def _readings(data: Dataset, features: FeatureSettings) -> list[FeatureSettings]:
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
                "max_terms": features.max_terms
                or min(_MOST_TERMS, _MOST_TEXT_WEIGHTS // data.width),
            }
        )
        for text, ngrams in usual.items()
    ]


def _check(data: Dataset, features: FeatureSettings, model: ModelSettings) -> None:
    """Refuse settings that this data cannot take, or that would be ignored."""
    classifying = [key for key in ("class_weight", "solver", "multiclass") if key in model.given()]
    if not data.target.classes and (classifying or model.kind == "sgd"):
        key = f"'model.{classifying[0]}'" if classifying else 'kind = "sgd"'
        raise UsageError(f"{key} is for classes, and this is a regression. Remove it.")
    if model.multiclass == "ovr" and isinstance(model.class_weight, dict):
        raise UsageError('One against the rest takes only class_weight = "balanced".')
    if model.solver == "liblinear" and data.width > 2 and model.multiclass != "ovr":
        raise UsageError('With three classes or more, solver "liblinear" needs multiclass = "ovr".')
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
