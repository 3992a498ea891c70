"""A weighted mean of candidates' answers, with one temperature: how it is found, and built."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from fitserve.compiler import internals
from fitserve.options import Effort
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Dataset, Target
from fitserve.training.selection.blend_losses import TINY
from fitserve.training.selection.candidates import Candidate
from fitserve.training.selection.columns import correlated_groups, may_be_codes
from fitserve.training.selection.estimators import learners
from fitserve.training.selection.interactions import Interactions

_MICROSECONDS = {"normal": 31, "thorough": 62}
"""What a row may cost, by the estimates. At 31 a server keeps a quarter of its rate for iris.

Those are of each part in a loop of its own, where iris's whole request takes 16 microseconds. In a
server the parts share the processor's caches, and take nearly twice as long.
"""

_LEAST_WEIGHT = 0.04
_MOST_CELLS = 400_000


@dataclass(frozen=True)
class Blend:
    """A single candidate is a blend of one. `sharpness` is the inverse of a temperature."""

    members: tuple[Candidate, ...]
    weights: tuple[float, ...] = (1.0,)
    sharpness: float | None = None

    @property
    def is_linear(self) -> bool:
        return len(self.members) == 1 and self.members[0].is_linear

    def kind(self, data: Dataset) -> str:
        """Such as 'a blend of gradient boosting and extra trees'."""
        *others, last = dict.fromkeys(member.kind(data) for member in self.members)
        return f"a blend of {', '.join(others)} and {last}" if others else last.removeprefix("a ")

    def title(self, data: Dataset) -> str:
        return self.kind(data) if self.members[1:] else self.members[0].title(data)

    def for_more_rows(self, ratio: float, data: Dataset) -> "Blend":
        return replace(self, members=tuple(m.for_more_rows(ratio, data) for m in self.members))

    def answers(self, answers: Sequence[Floats]) -> Floats:
        """Its answers, given each member's."""
        mean: Floats = np.average(answers, axis=0, weights=self.weights)
        if self.sharpness is None:
            return mean
        return np.asarray(softmax(self.sharpness * np.log(mean + TINY), axis=1))

    def pipeline(self, fitted: Sequence[Pipeline], row: Any, data: Dataset) -> Pipeline:
        """The plain pipeline, given each member's, and a frame with any one row."""
        if len(fitted) == 1 and self.sharpness is None:
            return fitted[0]
        # These wrappers learn nothing from the rows, but must be fitted to know the classes.
        model, labels = fitted[0], getattr(fitted[0], "classes_", np.zeros(1))
        rows = row.iloc[np.zeros(len(labels), dtype=int)]
        if fitted[1:]:
            named = [(f"member_{n}", FrozenEstimator(each)) for n, each in enumerate(fitted, 1)]
            model = learners(data).voting(named, weights=list(self.weights)).fit(rows, labels)
        if self.sharpness is not None:
            every = np.arange(len(labels))
            model = CalibratedClassifierCV(
                FrozenEstimator(model), method="temperature", cv=[(every, every)]
            ).fit(rows, every)
            model.classes_ = labels
            internals.set_sharpness(model, self.sharpness)
        return Pipeline([("model", model)])


def best_blend(
    answers: dict[Candidate, Floats], tested: Target, data: Dataset, effort: Effort
) -> Blend:
    """The blend with the least loss on held-out answers, of those that are fast enough."""

    def is_fast(members: Sequence[Candidate]) -> bool:
        return len(members) == 1 or sum(each.microseconds(data) for each in members) <= allowed

    def loss(blend: Blend) -> float:
        own = blend.answers([answers[member] for member in blend.members])
        return float(tested.losses(own).mean())

    def blend_of(members: Sequence[Candidate]) -> Blend:
        blend = weighed({each: answers[each] for each in members}, tested, data)
        if min(blend.weights) >= _LEAST_WEIGHT:
            return blend
        lightest = members[int(np.argmin(blend.weights))]
        return blend_of([each for each in members if each is not lightest])

    allowed = _MICROSECONDS[effort] - _around_the_model(data, any(m.combines for m in answers))
    useful = blend_of([*answers]).members
    subsets = (own for size in range(len(useful)) for own in combinations(useful, size + 1))
    fast = [*filter(is_fast, subsets)]
    largest = [own for own in fast if not any({*own} < {*other} for other in fast)]
    return min(map(blend_of, largest), key=loss)


def _around_the_model(data: Dataset, combines: bool) -> float:
    """The microseconds for a request's fields, the features made of them and its probabilities."""
    by_type = {"category": 0.13, "boolean": 0.35, "date": 10}
    fields = sum(0.07 + by_type.get(column.type, 0) for column in data.schema.columns)
    made: float = sum(map(len, correlated_groups(data)))
    if combines:
        pairs = Interactions(data, may_be_codes(data))
        made += len(pairs.crosses()) * (0.3 + 0.08 * data.task.outputs)
        made += sum(0.2 if each.floor is None else 0.6 for each in pairs.formulas())
    return 2 + fields + made + 0.35 * data.width


def weighed(answers: dict[Candidate, Floats], tested: Target, data: Dataset) -> Blend:
    """The weights, and of classes the temperature, with the least loss."""
    rows, width = next(iter(answers.values())).shape
    some = np.arange(0, rows, 1 + rows * width // _MOST_CELLS)
    stacked = np.stack([each[some] for each in answers.values()])
    count, objective = len(stacked), learners(data).blend_loss(stacked, tested.take(some))

    def loss_and_slopes(point: Floats) -> tuple[float, Floats]:
        weights = point[:-1] / (total := point[:-1].sum())
        loss, slopes, by_sharpness = objective(weights, point[-1])
        return loss, np.append((slopes - slopes @ weights) / total, by_sharpness)

    have_chances = all(member.has_chances for member in answers)
    # An SVM's margins are much flatter than log-odds.
    limits = (0.5, 3) if have_chances else (0.1, 15)
    found = minimize(
        loss_and_slopes,
        np.ones(count + 1),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-3, None)] * count + [limits],
        options={"ftol": 1e-6},
    ).x
    weights = (found[:-1] / found[:-1].sum()).round(3).tolist()
    # A lone model with probabilities of its own stays as plain as it is.
    is_plain = not learners(data).calibrates or (count == 1 and have_chances)
    return Blend(tuple(answers), tuple(weights), None if is_plain else round(float(found[-1]), 3))
