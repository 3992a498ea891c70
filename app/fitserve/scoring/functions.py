"""Functions of one number, as features and as output steps.

Even one row goes through NumPy, whose last bit may differ from that of Python's `math`. Only the
feature's rounding and the output step's logarithm do not, since trained blends take them.
"""

import math
from collections.abc import Callable, Sequence
from math import inf, isfinite, nan
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from fitserve.scoring.features import Feature
from fitserve.scoring.links import sigmoid
from fitserve.scoring.outputs import OutputStep, secants
from fitserve.scoring.steps import Array, Floats, RowStep, Shape, require

NUMPY_FUNCTIONS = (
    *("log", "log1p", "log2", "log10", "exp", "expm1", "exp2", "sqrt", "cbrt", "square"),
    *("sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh", "arcsinh", "deg2rad", "radians"),
    *("absolute", "fabs", "negative", "sign", "floor", "ceil", "trunc"),
)
_EXACT_POWERS_OF_TEN = 22


def _box_cox(logs: Any, power: float) -> Any:
    return logs if abs(power) < np.spacing(1.0) else np.expm1(power * logs) / power


def _box_cox_logs(y: Any, power: float) -> Any:
    return y if abs(power) < np.spacing(1.0) else np.log1p(power * y) / power


def _yeo_johnson(x: Any, power: float) -> Any:
    logs = np.log1p(np.abs(x))
    return np.where(x >= 0, _box_cox(logs, power), -_box_cox(logs, 2 - power))


def _inverse_yeo_johnson(y: Any, power: float) -> Any:
    return np.where(
        y >= 0, np.expm1(_box_cox_logs(y, power)), -np.expm1(_box_cox_logs(-y, 2 - power))
    )


def _plain(function: Callable[[Any], Any]) -> Callable[[Any, float], Any]:
    return lambda x, parameter: function(x)


# Each takes a number or an array, and a parameter that most ignore.
_FUNCTIONS: dict[str, Callable[[Any, float], Any]] = {
    **{name: _plain(getattr(np, name)) for name in NUMPY_FUNCTIONS},
    "sigmoid": _plain(sigmoid),
    "logit": _plain(lambda x: np.log(np.divide(x, 1 - x))),
    "round": lambda x, decimals: np.round(x, int(decimals)),
    "exponential": lambda x, base: np.power(base, x),
    "box_cox": lambda x, power: _box_cox(np.log(np.where(x > 0, x, np.nan)), power),
    "inverse_box_cox": lambda y, power: np.exp(_box_cox_logs(y, power)),
    "yeo_johnson": _yeo_johnson,
    "inverse_yeo_johnson": _inverse_yeo_johnson,
}


class Function(Feature):
    """The function `name` of x, as `_FUNCTIONS` defines it with its `parameter`.

    Where it is not defined, it gives NaN or an infinity, as NumPy does.
    """

    exact: ClassVar[bool] = False

    kind: Literal["function"] = "function"
    sources: tuple[int]
    name: str
    parameter: float = 0.0

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return self.name not in ("round", "sign", "floor", "ceil", "trunc")

    def shape(self, sources: Sequence[Shape]) -> Shape:
        require(self.name in _FUNCTIONS, self)
        return super().shape(sources)

    def one(self, at: int) -> RowStep:
        if self.name == "round" and 0 <= self.parameter <= _EXACT_POWERS_OF_TEN:
            scale = 10.0 ** int(self.parameter)
            return lambda row: round(row[at] * scale, 0) / scale
        function, parameter = np.errstate(all="ignore")(_FUNCTIONS[self.name]), self.parameter
        if self.name == "log":
            # Silencing NumPy's warnings takes several times as long as the logarithm.
            return lambda row: float(np.log(x) if (x := float(row[at])) > 0 else function(x, 0))
        return lambda row: float(function(float(row[at]), parameter))

    def many(self, x: Floats) -> Floats:
        values: Floats = _FUNCTIONS[self.name](np.ascontiguousarray(x), self.parameter)
        return values


class _Curve(OutputStep):
    """An output step that takes each number on its own."""

    def size(self, inputs: int) -> int:
        return inputs

    @property
    def is_link(self) -> bool:
        return not self.sources[1:]

    def slopes(self, x: Floats, start: Floats, weights: Floats) -> Floats:
        return weights * secants(self.many, x, start)


class Apply(_Curve):
    """The function `name` of each number, with its `parameter`, as in `Function`."""

    kind: Literal["apply"] = "apply"
    name: str
    parameter: float = 0.0

    def size(self, inputs: int) -> int:
        require(self.name in _FUNCTIONS, self)
        return inputs

    def one(self, *at: int) -> RowStep:
        through_numpy, (place, *others) = super().one(*at), at
        if self.name != "log" or others:
            return through_numpy

        def step(row: list[Any]) -> Any:
            try:
                return [*map(math.log, row[place])]
            except ValueError:
                return through_numpy(row)

        return step

    def many(self, x: Floats) -> Floats:
        values: Floats = _FUNCTIONS[self.name](np.ascontiguousarray(x), self.parameter)
        return values


class Bounds(_Curve):
    """Each number, held between `low` and `high`. One that is not finite gives NaN."""

    kind: Literal["bounds"] = "bounds"
    sources: tuple[int]
    low: float
    high: float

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


class Interpolation(_Curve):
    """Each number through the straight lines between its own points, level beyond their ends."""

    kind: Literal["interpolation"] = "interpolation"
    points: tuple[Array, ...] = Field(description="For each or for all, (2, points): rising x, y.")

    def size(self, inputs: int) -> int:
        require(len(self.points) in (1, inputs), self)
        require(all(own.ndim == 2 and len(own) == 2 and own.size for own in self.points), self)
        return inputs

    def many(self, x: Floats) -> Floats:
        if len(self.points) == 1:
            return np.where(np.isfinite(x), np.interp(x, *self.points[0]), np.nan)
        curves = [np.interp(own, *points) for own, points in zip(x.T, self.points, strict=True)]
        return np.where(np.isfinite(x), np.array(curves).T, np.nan)
