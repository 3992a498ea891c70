"""The links as XGBoost computes them. A calibration after one would magnify any other rounding."""

from ctypes import c_double
from struct import pack
from typing import Any, Literal

import numpy as np

from fitserve.scoring import kernels
from fitserve.scoring.links import Link
from fitserve.scoring.outputs import OutputStep
from fitserve.scoring.steps import Floats, RowStep, require

_FUNCTIONS = ("exp", "logistic", "softmax")


class Float32Link(OutputStep):
    """A `Link` of one vector, in float32. Only a softmax takes more than one number."""

    kind: Literal["float32_link"] = "float32_link"
    sources: tuple[int]
    function: Literal["exp", "logistic", "softmax"]

    def size(self, inputs: int) -> int:
        require(inputs == 1 or (inputs > 1 and self.function == "softmax"), self)
        return inputs + (self.function == "logistic")

    def one(self, *at: int) -> RowStep:
        (place,), link, extra = at, _FUNCTIONS.index(self.function), self.size(1) - 1

        def step(row: list[Any]) -> list[float]:
            size = len(raw := row[place])
            answers = (c_double * (size + extra))()
            kernels.row.float32_link(link, pack(f"{size}d", *raw), 1, size, answers)
            return answers[:]

        return step

    def many(self, x: Floats) -> Floats:
        link, answers = _FUNCTIONS.index(self.function), np.empty((len(x), self.size(x.shape[1])))
        kernels.batch.float32_link(link, np.ascontiguousarray(x), *x.shape, answers)
        return answers

    def slopes(self, x: Floats, start: Floats, weights: Floats) -> Floats:
        slopes = Link(sources=self.sources, function=self.function).slopes(x, start, weights)
        # What rounding adds to the rise is spread along the way.
        way, rise = x - start, np.vecdot(weights, self.many(x) - self.many(start))
        extra = (rise - np.vecdot(slopes, way)) / np.maximum(np.vecdot(way, way), 1e-300)
        corrected: Floats = slopes + extra[:, None] * way
        return corrected
