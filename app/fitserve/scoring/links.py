"""The output step from a head's raw outputs to class probabilities, or to a regression's value."""

from collections.abc import Callable
from ctypes import c_double
from math import exp, inf, isfinite, nan
from operator import itemgetter
from struct import pack
from typing import Any, Literal

import numpy as np

from fitserve.scoring import kernels
from fitserve.scoring.outputs import OutputStep, joiner, row_sums, secants
from fitserve.scoring.steps import Floats, RowStep, require

LinkName = Literal["identity", "exp", "logistic", "softmax", "share", "sigmoid"]

_LARGEST_EXPONENT = 709.782712893384
_FLOAT32_LINKS = ("exp", "logistic", "softmax")


class Link(OutputStep):
    """An output that overflowed gives NaN, never a confident 0 or 1.

    The `function` is `identity`; `exp`; `softmax`; `sigmoid`, of each number; `share`, which is
    `[1 - x, x]` of one number and `x / sum(x)` of more, or equal shares if that sum is 0; or
    `logistic`, the `share` of each number's sigmoid.
    """

    kind: Literal["link"] = "link"
    function: LinkName

    def size(self, inputs: int) -> int:
        return 2 if inputs == 1 and self.function in ("logistic", "share") else inputs

    @property
    def is_link(self) -> bool:
        return not self.sources[1:]

    def is_linear(self, inputs: int) -> bool:
        return self.function == "identity" or (self.function, inputs) == ("share", 1)

    def one(self, *at: int) -> RowStep:
        if len(at) == 1:
            return _ROW_FORMS[self.function](at[0])
        link, joined = _ROW_FORMS[self.function](0), joiner(at)
        return lambda row: link([joined(row)])

    def many(self, x: Floats) -> Floats:
        if not (finite := np.isfinite(x)).all():
            x = np.where(finite.all(axis=1, keepdims=True), x, nan)
        if self.function in ("identity", "exp"):
            return np.exp(x) if self.function == "exp" else x
        if self.function == "sigmoid":
            return sigmoid(x)
        if self.function == "softmax":
            x = np.exp(x - x.max(axis=1, keepdims=True))
        elif self.function == "logistic":
            x = sigmoid(x)
        if self.size(x.shape[1]) > x.shape[1]:
            return np.hstack([1 - x, x])
        total = row_sums(x)
        shares: Floats = x / total
        return shares if total.all() else np.where(total == 0, 1 / x.shape[1], shares)

    def slopes(self, x: Floats, start: Floats, weights: Floats) -> Floats:
        if self.function == "identity":
            return weights
        if self.function in ("exp", "sigmoid"):
            return weights * secants(np.exp if self.function == "exp" else sigmoid, x, start)
        if self.function == "softmax":
            return _softmax_slopes(x, start, weights)
        if self.function == "share":
            return _share_slopes(x, start, weights)
        return _share_slopes(sigmoid(x), sigmoid(start), weights) * secants(sigmoid, x, start)


def sigmoid(x: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-x))
    return chances


def _softmax_slopes(x: Floats, start: Floats, weights: Floats) -> Floats:
    """The softmax's derivative, with each probability's logarithmic mean over the way."""
    logs = [own - np.logaddexp.reduce(own, axis=1, keepdims=True) for own in (x, start)]
    means = secants(np.exp, *logs)
    slopes: Floats = means * (weights - (np.vecdot(weights, means) / means.sum(axis=1))[:, None])
    return slopes


def _share_slopes(x: Floats, start: Floats, weights: Floats) -> Floats:
    if x.shape[1] == 1:
        return weights[:, 1:] - weights[:, :1]
    total = row_sums(x)
    shares = np.where(total == 0, 1 / x.shape[1], x / total)
    slopes: Floats = (weights - np.vecdot(weights, shares)[:, None]) / start.sum()
    return slopes


def _exp(at: int) -> RowStep:
    return lambda row: [
        nan if not isfinite(x) else inf if x > _LARGEST_EXPONENT else exp(x) for x in row[at]
    ]


def _logistic(at: int) -> RowStep:
    def step(row: list[Any]) -> list[float]:
        if len(raw := row[at]) > 1:
            return _shares([*map(_sigmoid, raw)])
        second = _sigmoid(raw[0])
        return [1 - second, second]

    return step


def _softmax(at: int) -> RowStep:
    def step(row: list[Any]) -> list[float]:
        if not isfinite(sum(raw := row[at])):
            return [nan] * len(raw)
        # For a few classes, plain loops cost half of what comprehensions do.
        top, total, odds = max(raw), 0.0, []
        for x in raw:
            odds.append(own := exp(x - top))
            total += own
        shares = []
        for own in odds:
            shares.append(own / total)
        return shares

    return step


def _sigmoids(at: int) -> RowStep:
    def step(row: list[Any]) -> list[float]:
        if not isfinite(sum(raw := row[at])):
            return [nan] * len(raw)
        return [1 / (1 + exp(-x)) if x > -_LARGEST_EXPONENT else 0.0 for x in raw]

    return step


def _share(at: int) -> RowStep:
    return lambda row: _shares(raw) if len(raw := row[at]) > 1 else [1 - raw[0], raw[0]]


def _sigmoid(x: float) -> float:
    if not isfinite(x):
        return nan
    return 0.0 if x < -_LARGEST_EXPONENT else 1 / (1 + exp(-x))


def _shares(raw: list[float]) -> list[float]:
    total = sum(raw)
    return [x / total if total else 1 / len(raw) for x in raw]


_ROW_FORMS: dict[LinkName, Callable[[int], RowStep]] = {
    "identity": itemgetter,
    "exp": _exp,
    "logistic": _logistic,
    "softmax": _softmax,
    "share": _share,
    "sigmoid": _sigmoids,
}


class Float32Link(OutputStep):
    """A `Link` as XGBoost computes it, with each operation rounded to float32.

    Only a softmax takes more than one number, and its sum is taken in float64 first.
    """

    kind: Literal["float32_link"] = "float32_link"
    sources: tuple[int]
    function: Literal["exp", "logistic", "softmax"]

    def size(self, inputs: int) -> int:
        require(inputs == 1 or (inputs > 1 and self.function == "softmax"), self)
        return inputs + (self.function == "logistic")

    @property
    def is_link(self) -> bool:
        return True

    def one(self, *at: int) -> RowStep:
        (place,), link, extra = at, _FLOAT32_LINKS.index(self.function), self.size(1) - 1

        def step(row: list[Any]) -> list[float]:
            size = len(raw := row[place])
            answers = (c_double * (size + extra))()
            kernels.row.float32_link(link, pack(f"{size}d", *raw), 1, size, answers)
            return answers[:]

        return step

    def many(self, x: Floats) -> Floats:
        link, answers = (
            _FLOAT32_LINKS.index(self.function),
            np.empty((len(x), self.size(x.shape[1]))),
        )
        kernels.batch.float32_link(link, np.ascontiguousarray(x), *x.shape, answers)
        return answers

    def slopes(self, x: Floats, start: Floats, weights: Floats) -> Floats:
        slopes = Link(sources=self.sources, function=self.function).slopes(x, start, weights)
        # What rounding adds to the rise is spread along the way.
        way, rise = x - start, np.vecdot(weights, self.many(x) - self.many(start))
        extra = (rise - np.vecdot(slopes, way)) / np.maximum(np.vecdot(way, way), 1e-300)
        corrected: Floats = slopes + extra[:, None] * way
        return corrected
