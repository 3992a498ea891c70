"""Output steps that take each number through a curve of straight pieces."""

from math import inf, isfinite, nan
from typing import Literal

import numpy as np
from pydantic import Field

from fitserve.scoring.outputs import OutputStep, secants
from fitserve.scoring.steps import Array, Floats, RowStep, require


class Bounds(OutputStep):
    """Each number, held between two bounds. An overflow stays one."""

    kind: Literal["bounds"] = "bounds"
    sources: tuple[int]
    low: float
    high: float

    def size(self, inputs: int) -> int:
        return inputs

    @property
    def rectifies(self) -> bool:
        return (self.low, self.high) == (0, inf)

    def one(self, *at: int) -> RowStep:
        (place,), low, high = at, self.low, self.high
        return lambda row: [
            nan if not isfinite(x) else low if x < low else high if x > high else x
            for x in row[place]
        ]

    def many(self, x: Floats) -> Floats:
        return np.where(np.isfinite(x), x.clip(self.low, self.high), np.nan)

    def slopes(self, x: Floats, start: Floats, weights: Floats) -> Floats:
        return weights * secants(self.many, x, start)


class Interpolation(OutputStep):
    """Each number through its own curve, which is level beyond its first and last points."""

    kind: Literal["interpolation"] = "interpolation"
    points: tuple[Array, ...] = Field(description="For each number, (2, points): rising x, and y.")

    def size(self, inputs: int) -> int:
        require(len(self.points) == inputs, self)
        require(all(own.ndim == 2 and len(own) == 2 and own.size for own in self.points), self)
        return inputs

    def many(self, x: Floats) -> Floats:
        curves = [np.interp(own, *points) for own, points in zip(x.T, self.points, strict=True)]
        return np.where(np.isfinite(x), np.array(curves).T, np.nan)

    def slopes(self, x: Floats, start: Floats, weights: Floats) -> Floats:
        return weights * secants(self.many, x, start)
