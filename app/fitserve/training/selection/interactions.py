"""Finds the pairs of columns that interact, and makes features of them.

A tree needs many splits to learn each combination of two categories, or to follow a ratio. A pair
is taken when its cells explain what an additive model of all the columns leaves over.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from fitserve.compiler.frames import to_frame
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Dataset, Positions, value_codes

_STANDARD_ERRORS = 3
_MOST_CROSSES, _MOST_FORMULAS = 6, 4
_CROSSED_COLUMNS, _FORMULA_COLUMNS = 10, 7
_CROSSED_ROWS, _FORMULA_ROWS = 20_000, 5_000
_MOST_MEASURES = 4
_FEW_VALUES = 31
_BINS = 16
_SMOOTHING = 5


@dataclass(frozen=True)
class Formula:
    """The sum or the difference of two numbers or, given a `floor`, of their logarithms."""

    names: tuple[str, str]
    sign: float
    floor: float | None

    def of(self, first: Floats, second: Floats) -> Floats:
        if self.floor is not None:
            first, second = (np.log(own.clip(self.floor)) for own in (first, second))
        return first + self.sign * second

    def step(self) -> Any:
        total = _weighted_sums(np.array([[1], [self.sign]]))
        if self.floor is None:
            return total
        floored = FunctionTransformer(np.clip, kw_args={"a_min": self.floor, "a_max": None})
        return make_pipeline(floored, FunctionTransformer(np.log), total, rounding())


def rounding() -> FunctionTransformer:
    """Without it, trees would split on a last bit that hangs on the order of a sum."""
    return FunctionTransformer(np.round, kw_args={"decimals": 4})


def _weighted_sums(weights: Floats) -> FunctionTransformer:
    return FunctionTransformer(np.dot, kw_args={"b": weights})


def crossed(
    data: Dataset, pairs: Sequence[tuple[str, str]], encoder: Callable[[list[Floats]], Any]
) -> tuple[Any, list[str]]:
    """The step that encodes each pair's two values as one, and the columns that it reads.

    `encoder` is made for the combinations that several rows have. One that a single row has must
    count as unseen, or the model would hold that row's target.
    """
    if not (names := list(dict.fromkeys(name for pair in pairs for name in pair))):
        return "drop", []
    weights = np.zeros((len(names), len(pairs)))
    for column, pair in zip(weights.T, pairs, strict=True):
        # Nearly equal, since an explanation shares a sum's credit by its weights.
        column[[*map(names.index, pair)]] = len(data) + 2, len(data) + 3
    values = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )
    cells = make_pipeline(values, _weighted_sums(weights))
    found = cells.fit_transform(to_frame(data.schema, data.columns)[names])
    counted = (np.unique(own, return_counts=True) for own in found.T)
    return make_pipeline(cells, encoder([own[counts > 1] for own, counts in counted])), names


class Interactions:
    """Those of the unconstrained columns. `codes` are the whole numbers that name things."""

    def __init__(self, data: Dataset, codes: Collection[str]) -> None:
        self._outputs = data.task.outputs
        data = data.take(np.random.default_rng(0).permutation(len(data))[:_CROSSED_ROWS])
        cells: dict[str, Positions] = {}
        self._discrete: dict[str, Positions] = {}
        self._numbers: dict[str, Floats] = {}
        for column, values in data.of_type("category", "boolean", "integer", "number"):
            name, own = column.name, value_codes(values)
            is_discrete = column.type == "category" or name in codes or own.max() < _FEW_VALUES
            cells[name] = own if is_discrete else _binned(values, 2 * _BINS)
            if is_discrete and name not in data.monotonic:
                self._discrete[name] = own
            if column.type != "category" and own.max() >= 5 and name not in data.monotonic:
                self._numbers[name] = values[:_FORMULA_ROWS]
        measures = data.task.ideal_answers(data.target.truth).T[-self._outputs :]
        measures = measures[np.argsort(-measures.var(axis=1), kind="stable")[:_MOST_MEASURES]]
        left, self._strengths = _additive_fit(measures, cells)
        self._powers = np.stack([left, left**2, left**4], axis=1)

    def crosses(self) -> list[tuple[str, str]]:
        """The pairs whose combinations of values deserve an encoding, the clearest first."""
        codes = self._discrete
        scores = {
            (a, b): self._score(value_codes(codes[a] * len(codes[a]) + codes[b]))
            for a, b in self._pairs(codes, _CROSSED_COLUMNS)
        }
        return _clearest(scores, _MOST_CROSSES // self._outputs)

    def formulas(self) -> list[Formula]:
        """At most one for each pair of numbers, the clearest first."""
        scores: dict[Formula, float] = {}
        for names in self._pairs(self._numbers, _FORMULA_COLUMNS):
            both = np.array([self._numbers[name] for name in names])
            floors: list[float | None] = [None]
            if not (both < 0).any() and (both > 0).any():
                floors.append(float(f"{both[both > 0].min() / 2:.1g}"))
            tried = (Formula(names, sign, floor) for floor in floors for sign in (-1.0, 1.0))
            own = {each: self._score(_binned(each.of(*both), _BINS)) for each in tried}
            scores |= {each: own[each] for each in _clearest(own, 1)}
        return _clearest(scores, _MOST_FORMULAS)

    def _pairs(self, names: Collection[str], most: int) -> list[tuple[str, str]]:
        return [*combinations(sorted(names, key=self._strengths.__getitem__)[::-1][:most], 2)]

    def _score(self, cells: Positions) -> float:
        """How alike the residuals of one cell are, in standard errors of what chance gives."""
        weights, alike, variance = 1 / (np.bincount(cells) + _SMOOTHING), 0.0, 0.0
        for powers in self._powers:
            sums, squares, fourths = (np.bincount(cells, own[: len(cells)]) for own in powers)
            alike += float(weights @ (sums**2 - squares))
            variance += float(2 * weights**2 @ (squares**2 - fourths))
        return alike / np.sqrt(variance) if variance > 0 else 0.0


def _clearest(scores: dict[Any, float], most: int) -> list[Any]:
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    return [each for each in ranked if scores[each] > _STANDARD_ERRORS][:most]


def _binned(values: Floats, bins: int) -> Positions:
    """Missing values lie with the highest."""
    some = np.sort(values[:1_000])
    return np.searchsorted(some[np.arange(1, bins) * len(some) // bins], values)


def _additive_fit(
    measures: Floats, cells: dict[str, NDArray[Any]]
) -> tuple[Floats, dict[str, float]]:
    """By backfitting: the measures' residuals, and the variance of each column's effects."""
    left = (measures - measures.mean(axis=1, keepdims=True)) / (measures.std() or 1)
    effects: dict[str, Any] = dict.fromkeys(cells, 0)
    for name in [*cells] * 3:
        left += effects[name]
        counts = np.bincount(own := cells[name]) + 1
        effects[name] = np.array([(np.bincount(own, each) / counts)[own] for each in left])
        left -= effects[name]
    return left, {name: float(np.var(own)) for name, own in effects.items()}
