"""A regression's prediction intervals: a row's expected error, times a factor for the level."""

from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fitserve.scoring.steps import Floats, Record


class Intervals(Record):
    """Of held-out errors, each of the `levels` lay within its factor of their expected size."""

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
