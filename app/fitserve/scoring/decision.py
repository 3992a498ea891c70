"""What is made of a row's answers: a classifier's class or labels, and a regression's interval."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from fitserve.scoring.steps import Array, Floats, Integers, Record

# A plan's one-row and batch forms round differently, by far less than this.
_ROUNDING = 1e-8
_MAJORITY = 0.5 + _ROUNDING


@dataclass(frozen=True, slots=True)
class Decision:
    """Of two classes, `positive` from `threshold` up. With no threshold, the first likeliest class.

    Classes are given by position. A regression has one answer, so its position is always 0.
    """

    threshold: float | None = None
    positive: int = 1
    strict: bool = False
    """Whether a probability that equals the threshold goes to the other class."""

    def at(self, threshold: float | None) -> "Decision":
        """The rule with a caller's own threshold, if there is one."""
        if threshold is None or threshold == self.threshold:
            return self
        return Decision(threshold, self.positive)

    def one(self, answers: Sequence[float]) -> Any:
        """One row's class, or None if it is so close that rounding could decide."""
        if self.threshold is not None:
            margin = answers[self.positive] - self.threshold
            if -_ROUNDING < margin < _ROUNDING:
                return None
            return self.positive if margin > 0 else 1 - self.positive
        if (top := max(answers)) > _MAJORITY or len(answers) == 1:
            return answers.index(top)
        return clear_winner(answers)

    def many(self, answers: Floats) -> Integers:
        """The class of each row of (rows, classes)."""
        if self.threshold is None:
            chosen: Integers = answers.argmax(axis=1)
            return chosen
        own = answers[:, self.positive]
        reached = own > self.threshold if self.strict else own >= self.threshold
        return np.where(reached, self.positive, 1 - self.positive)


@dataclass(frozen=True, slots=True, eq=False)
class Thresholds(Decision):
    """Each label from its own threshold up. In place of a class, a row gets a boolean for each."""

    each: Floats = field(kw_only=True)

    def at(self, threshold: float | None) -> Decision:
        return self if threshold is None else Thresholds(each=np.full(len(self.each), threshold))

    def one(self, answers: Sequence[float]) -> list[bool] | None:
        margins = np.subtract(answers, self.each)
        return None if np.abs(margins).min() < _ROUNDING else (margins > 0).tolist()

    def many(self, answers: Floats) -> Any:
        return answers >= self.each


def clear_winner(scores: Sequence[float]) -> int | None:
    """The position of the largest score, or None if rounding could make another the largest."""
    *_, second, first = sorted(scores)
    return scores.index(first) if first - second > _ROUNDING else None


class Intervals(Record):
    """Of held-out errors, each of the `levels` lay within its factor of their expected size.

    An interval is the value plus and minus `error_size` times the level's factor, with the value
    and both bounds raised to `least`. Against `-log(1 - level)`, the factor runs in straight lines
    from 0 through the `factors`, and past the last it grows in proportion.
    """

    levels: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(min_length=1)
    factors: tuple[Annotated[float, Field(ge=0, allow_inf_nan=False)], ...]
    least: float = Field(-np.inf, lt=np.inf, description="No bound is lower.")

    @model_validator(mode="after")
    def _rises(self) -> Self:
        points = zip(self.levels, self.factors, strict=True)
        if not all(a[0] < b[0] and a[1] <= b[1] for a, b in pairwise(points)):
            raise ValueError("the intervals' levels and factors do not rise together")
        return self

    def factor(self, level: float) -> float:
        """Past the last level, errors are taken to thin out exponentially."""
        rarity, known = -np.log1p(-level), -np.log1p(-np.array([0, *self.levels]))
        return float(np.interp(rarity, known, [0, *self.factors]) * max(1, rarity / known[-1]))

    @np.errstate(all="ignore")
    def bounds(self, values: Floats, error_sizes: Floats, level: float) -> Floats:
        """Each row's lower and upper bound, as (rows, 2)."""
        reach = np.outer(error_sizes * self.factor(level), (-1, 1))
        return np.asarray(np.maximum(np.maximum(values, self.least)[:, None] + reach, self.least))


class Quantiles(Record):
    """The intervals of a count or an amount, which are lopsided and hang on the prediction alone.

    A ratio runs in straight lines against `-log(1 - level)` and the prediction's logarithm, and is
    level beyond the `means`. Past the last of the `levels`, the upper ratio grows in proportion and
    the lower shrinks. The bounds are widened to hold the prediction.
    """

    levels: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(min_length=1)
    means: Array = Field(description="(means,), rising and above 0.")
    ratios: Array = Field(description="(levels, 2, means): each bound over the prediction.")
    whole: bool = Field(description="Whether the bounds are whole numbers.")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        rises = all((np.diff([0, *each]) > 0).all() for each in (self.levels, self.means))
        if not rises or self.ratios.shape != (len(self.levels), 2, len(self.means)):
            raise ValueError("the intervals' levels, means and ratios do not fit each other")
        return self

    @np.errstate(all="ignore")
    def bounds(self, values: Floats, error_sizes: Floats, level: float) -> Floats:
        """As (rows, 2). They hold the prediction. Past the last level, they widen steadily."""
        rarity, known = -np.log1p(-level), -np.log1p(-np.array(self.levels))
        place, beyond = np.interp(rarity, known, range(len(known))), max(1, rarity / known[-1])
        below, above = self.ratios[int(place)], self.ratios[int(np.ceil(place))]
        ratios = (below + place % 1 * (above - below)) * [[1 / beyond], [beyond]]
        logs, grid = np.log(values), np.log(self.means)
        lower, upper = (values * np.interp(logs, grid, each) for each in ratios)
        if self.whole:
            lower = np.minimum(lower.round(), np.floor(values))
            upper = np.maximum(upper.round(), np.ceil(values))
        return np.column_stack([np.minimum(lower, values), np.maximum(upper, values)])
