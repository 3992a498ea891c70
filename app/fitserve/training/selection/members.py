"""The models that a blend is made of, each sized to a budget of work, of bytes and of speed.

A budget counts splits of trees and passes over rows, never seconds, so that runs repeat.
"""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar

import numpy as np
from scipy.stats import skew

from fitserve.options import Effort
from fitserve.training.dataset import Dataset
from fitserve.training.recipe.sections import FeatureSettings, ModelSettings
from fitserve.training.selection.candidates import Candidate, Encoding, Family, for_texts, for_trees
from fitserve.training.selection.columns import has_many_codes, share_of_rare
from fitserve.training.selection.estimators import balance, learners
from fitserve.training.selection.features import MOST_IN_NETWORKS
from fitserve.training.selection.networks import NetworkTrainer

_WORK = {"normal": 1, "thorough": 4}
_LEAST_ROWS = {"normal": 500, "thorough": 100}
_MOST_COLUMNS = 1_000
_MOST_CLASSES_FOR_BOOSTING = 15
_MOST_CLASSES_FOR_FORESTS = 60
_SPLITS = 40_000
# Scoring a row costs the depth of a tree's deepest leaf.
_DEPTH_A_DOUBLING = 1.5
_MOST_TREES = 800
_TREES_A_ROW = 0.8
_MOST_FINE_TREES = 1_200
_LEAST_RARE = 0.01
_OFTEN_RARE = 0.05
_FOREST_LEAVES = 130_000
_PASSES = 400_000
_FEW_ROWS, _MANY_ROWS = 1_000, 10_000
_USUAL_ROWS = 20_000
_UNITS, _BINS = 128, 160
_WIDTHS = {"normal": [_UNITS], "thorough": [2 * _UNITS, _UNITS]}
_MOST_EPOCHS, _LEAST_EPOCHS = 100, 4
_MOST_COMBINED_ROWS = 300_000
_RARE_EVENTS = 0.3


@dataclass(frozen=True, eq=False)
class Boosting(Candidate):
    """Small steps on a share of the columns. `most` is the most rounds that the budget allows."""

    most: int = 0
    events: float = 1.0
    """The `share_of_events`. Where it is small, most of the loss is noise that nothing saves."""
    depth: int = 8
    by_target: bool = False
    small_leaves: bool = False
    """Whether the few rows of a rare value may have a leaf to themselves."""
    multiplies: bool = False
    """Whether the columns' effects multiply, as they tend to for counts and prices."""

    @property
    def least_gain(self) -> float:
        return 0.002 * self.events

    @property
    def encoding(self) -> Encoding:
        return "means" if self.by_target else "codes"

    def estimator(self, data: Dataset, rows: int) -> Any:
        columns, own = len(data.columns), learners(data)
        offered = np.clip(columns / 2, 3, own.most_split_columns)
        settings: dict[str, Any] = {
            "max_features": float(np.clip(offered / columns, 0.2, 1)),
            "max_depth": self.depth,
            "min_samples_leaf": int(np.clip(rows // 800, own.least_leaf_rows, 20)),
        }
        settings |= {"min_samples_leaf": 2} if self.small_leaves else {}
        if (events := self.events) < 1:
            # A leaf with no claim would send its rate towards 0.
            least = min(settings["min_samples_leaf"] / events, rows / 50)
            settings["min_samples_leaf"] = max(settings["min_samples_leaf"], round(least))
            settings["l2_regularization"] = 1 + 9 * (1 - events)
        settings |= {"categorical_features": None} if self.by_target else {}
        settings |= {"loss": "poisson"} if self.multiplies else {}
        return super().estimator(data, rows).set_params(**settings)

    def fit(self, model: Any, matrix: Any, labels: Any, **weights: Any) -> None:
        if self.multiplies and not labels.any():
            # The Poisson loss refuses a fold whose target is always 0.
            labels = labels + np.finfo(np.float32).tiny
        super().fit(model, matrix, labels, **weights)

    def most_rounds(self, data: Dataset) -> int:
        return self.most

    def microseconds(self, data: Dataset) -> float:
        # The last fit has more rows than a fold, and so more rounds.
        rounds = self.for_more_rows(1.5, data).model.iterations or 0
        trees = rounds * data.task.outputs
        walks = trees * (0.001 * (self.depth + 1) + (self.model.leaves or 0) / 25_000)
        return 1 + 0.035 * len(data.columns) + 0.1 * data.width + walks + for_texts(data)


@dataclass(frozen=True, eq=False)
class EveryValue(Candidate):
    """A linear model with a weight for each rare value too, which only a blend has a use for."""

    encoding: ClassVar[Encoding] = "every value"
    is_linear: ClassVar[bool] = False

    def name(self, data: Dataset) -> str:
        return f"{super().name(data)} with rare values"


@dataclass(frozen=True, eq=False)
class ExtraTrees(Candidate):
    encoding: ClassVar[Encoding] = "means"
    boosts: ClassVar[bool] = False

    def kind(self, data: Dataset) -> str:
        return "extra trees"

    def title(self, data: Dataset) -> str:
        return f"{self.name(data)}, {self.model.iterations} trees"

    def estimator(self, data: Dataset, rows: int) -> Any:
        return learners(data).forest(
            n_estimators=self.model.iterations,
            max_leaf_nodes=self.model.leaves,
            max_depth=32,
            # Between two classes, a leaf of one row is mostly noise.
            min_samples_leaf=3 if data.width == 2 else 1,
            random_state=0,
            **balance(self.model),
        )

    def fit(self, model: Any, matrix: Any, labels: Any, **weights: Any) -> None:
        """A leaf of only light rows would ignore the weights, so each needs its share of them."""
        if (own := weights.get("sample_weight")) is not None:
            share = (model.min_samples_leaf - 0.5) * (own @ own) / own.sum() ** 2
            model.set_params(min_weight_fraction_leaf=min(share, 0.5))
        super().fit(model, matrix, labels, **weights)

    def for_more_rows(self, ratio: float, data: Dataset) -> Candidate:
        return self

    def microseconds(self, data: Dataset) -> float:
        walks = (self.model.iterations or 0) * (0.11 + data.width / 500)
        return 1 + 0.02 * len(data.columns) + walks + for_texts(data)


@dataclass(frozen=True, eq=False)
class Network(Candidate):
    """Two hidden layers. `passes` is the most rows that the budget lets it see, over all epochs.

    With `bins` it follows each number's curve and leaves out idle columns, much as trees do.
    Without, it is smoother and errs elsewhere than they do.
    """

    is_linear: ClassVar[bool] = False
    least_gain: ClassVar[float] = 0.001

    passes: int = 0
    bins: int = 0
    units: int = _UNITS

    @property
    def encoding(self) -> Encoding:
        return "smooth means" if self.bins else "smooth"

    def kind(self, data: Dataset) -> str:
        return "a neural network"

    def title(self, data: Dataset) -> str:
        binned = " on binned numbers" if self.bins else ""
        return f"{self.name(data)}{binned}, {self.units} wide, {self.model.iterations} epochs"

    def estimator(self, data: Dataset, rows: int) -> Any:
        sizes = self.units, self.units if data.width > 2 else self.units // 2
        plain = learners(data).network(hidden_layer_sizes=sizes, random_state=self.units)
        return NetworkTrainer(
            plain.set_params(loss="poisson") if data.task.variance_power else plain,
            max_iter=min(self.model.iterations or 1, self.passes / rows),
            batch_size=64 if rows < _FEW_ROWS else 128,
            bins=self.bins,
            dropout=learners(data).dropout if self.bins else 0.05,
            noise=0 if self.bins else learners(data).input_noise,
            power=data.task.variance_power or 1,
        )

    def fitted(self, model: Any) -> Any:
        return model.model_

    def microseconds(self, data: Dataset) -> float:
        inputs = 0.06 * len(data.columns) + 0.1 * len(data.of_type("number", "integer"))
        layers = 3 + 1.2 * (self.units / _UNITS) ** 2 + self.bins * self.units / 7_500
        return layers + inputs + 0.2 * data.width + for_texts(data)


def members(
    data: Dataset, features: FeatureSettings, model: ModelSettings, effort: Effort
) -> list[Family]:
    """The families to blend with the linear ones. There are none where a blend would not pay."""
    if effort == "quick" or model.kind != "auto" or len(data) < _LEAST_ROWS[effort]:
        return []
    if not len(data.of_type("text")) < len(data.columns) <= _MOST_COLUMNS:
        return []
    work, reading = _WORK[effort], for_trees(data, features)
    # A split's cost grows with the columns, and so does that of a pass over a row.
    share = work / (1 + len(data.columns) / 80)
    found = []
    if data.width <= _MOST_CLASSES_FOR_BOOSTING:
        found += _boosting(data, reading, model, share, math.sqrt(work))
    # Neither a network nor a forest keeps a constraint, and of rare claims both learn only noise.
    suits_both = not data.monotonic and share_of_events(data) > _RARE_EVENTS
    # A network cannot weigh its classes by itself.
    if model.class_weight != "balanced" and suits_both:
        # Without boosting, its budget is the network's.
        found += _networks(data, reading, model, share * (1 if found else 3), effort)
    if data.width <= _MOST_CLASSES_FOR_FORESTS and suits_both:
        found.append(_forest(data, reading, model, effort))
    is_sparse = share_of_rare(data) > _LEAST_RARE or (_combines(data) and has_many_codes(data))
    if data.width <= _MOST_CLASSES_FOR_BOOSTING and is_sparse:
        linear = (model.model_copy(update={"kind": "linear", "C": c}) for c in (0.1, 0.4, 2, 10))
        found.append(tuple(EveryValue(reading, each, combines=_combines(data)) for each in linear))
    return found


def _combines(data: Dataset) -> bool:
    """New groups and later rows bring new combinations, and with many rows trees find their own."""
    return data.structure.keys is None and len(data) <= _MOST_COMBINED_ROWS


def _is_skewed(data: Dataset) -> bool:
    """Whether a target with the squared loss looks like a count or a price."""
    truth = data.target.truth
    return data.task.loss == "squared" and truth.min() >= 0 and bool(skew(truth) > 0.5)


def share_of_events(data: Dataset) -> float:
    """Of the rows of a count or an amount, those above 0. They hold nearly all the information."""
    return float(np.mean(data.target.truth > 0)) if data.task.variance_power else 1.0


def _boosting(
    data: Dataset, features: FeatureSettings, model: ModelSettings, share: float, finer: float
) -> list[Family]:
    """Large trees on the target's means, and small ones on the categories themselves.

    There may be `finer` times the usual trees, in steps that are as many times smaller.
    """
    found, has_size = [], learners(data).has_size
    events = len(data) * share_of_events(data)
    large = int(np.clip(np.sqrt(events) / 3, 12, 48))
    is_sparse = has_size and share_of_rare(data) > _OFTEN_RARE
    sizes = [(large, _SPLITS), (6, _SPLITS // 10)]
    # Under a log link, trees of one split make a tariff: a factor for each column.
    for leaves, splits in sizes + [(2, _SPLITS // 50)] * bool(data.task.variance_power):
        trees = min(share * splits / leaves, finer * _MOST_TREES, finer * _TREES_A_ROW * len(data))
        most = max(20, round(trees / data.task.outputs))
        slowest = np.clip(np.sqrt(len(data)) / 2000, 0.04, 0.07) if leaves == large else 0.07
        slowest = 0.25 if leaves == 2 else slowest
        # A value on many rows has finer detail than classes do, and repays more and deeper trees.
        is_fine = leaves == large and has_size and events >= _MANY_ROWS
        if is_fine:
            most = max(20, round(min(2 * share * splits / leaves, finer * _MOST_FINE_TREES)))
            slowest *= 0.6
        rate = round(float(np.clip(12 / most, slowest / finer, 0.25)), 2)
        settings = {"kind": "boosting", "leaves": leaves, "learning_rate": rate}
        first = Boosting(
            features,
            model.model_copy(update=settings),
            combines=leaves == large and _combines(data),
            most=most,
            events=share_of_events(data),
            depth=round(_DEPTH_A_DOUBLING * np.log2(leaves)) + 2 * is_fine,
            by_target=leaves == large,
            small_leaves=leaves == large and is_sparse,
            multiplies=_is_skewed(data) and leaves != large,
        )
        rounds = {round(most / 1.5**step) for step in range(8)}
        found.append(_lengths(first, [each for each in sorted(rounds) if each * rate > 2]))
    return found


def _networks(
    data: Dataset, features: FeatureSettings, model: ModelSettings, share: float, effort: Effort
) -> list[Family]:
    # Each value of a category is an input, with weights of its own.
    inputs = sum(
        min(len(getattr(c, "categories", ())), MOST_IN_NETWORKS) for c in data.schema.columns
    )
    found = []
    for units, bins in product(widths := _WIDTHS[effort], (_BINS, 0)):
        passes = round(share / len(widths) * _PASSES / (1 + (0 if bins else inputs / 200)))
        epochs = passes // min(len(data), _USUAL_ROWS)
        most = max(_LEAST_EPOCHS, min(epochs, _MOST_EPOCHS * len(widths)))
        passes = max(passes, _LEAST_EPOCHS * len(data))
        first = Network(features, model, passes=passes, bins=bins, units=units)
        lengths = {round(most / 1.7**step) for step in range(10)}
        found.append(_lengths(first, [each for each in sorted(lengths) if each >= _LEAST_EPOCHS]))
    return found


def _forest(
    data: Dataset, features: FeatureSettings, model: ModelSettings, effort: Effort
) -> Family:
    budget = _FOREST_LEAVES / (1 + data.width / 60)
    trees = int(np.clip(learners(data).forest_trees * budget / len(data), 40, 48))
    leaves = round(budget / trees)
    if 2 < data.width <= _MOST_CLASSES_FOR_BOOSTING and effort == "normal":
        # Boosting has trees for each class, which leaves a request time for half a forest.
        trees //= 2
    settings = {"kind": "boosting", "iterations": trees, "leaves": leaves}
    return (ExtraTrees(features, model.model_copy(update=settings), combines=_combines(data)),)


def _lengths(first: Candidate, iterations: list[int]) -> Family:
    return tuple(
        replace(first, model=first.model.model_copy(update={"iterations": each}))
        for each in iterations
    )
