"""The steps that give one number, each with its form for one row and for a batch.

Both forms do scikit-learn's operations in scikit-learn's order, so that a tree sees the very same
bits.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from ctypes import c_float
from datetime import datetime, timedelta
from functools import cache
from operator import attrgetter, itemgetter, mul
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fitserve.schema.columns import CategoryColumn
from fitserve.scoring.steps import (
    NUMBER,
    Array,
    Batch,
    Context,
    Credits,
    Floats,
    RowStep,
    Runner,
    Shape,
    Step,
    picker,
    require,
)

Part = Literal["year", "month", "day", "weekday", "hour"]

_EPOCH = datetime(1970, 1, 1)
_CYCLE_DAYS = 146_097


class Feature(Step):
    """A number that is made of numbers. A subclass gives `one` and `many`, for its own sources."""

    exact: ClassVar[bool] = True
    cells: ClassVar[int] = 1
    one: ClassVar[Callable[..., RowStep]]
    many: ClassVar[Callable[..., Floats]]

    @property
    def work(self) -> float:
        return 0.005 * (1 + len(self.sources))

    def shape(self, sources: Sequence[Shape]) -> Shape:
        require(set(sources) == {NUMBER}, self)
        return NUMBER

    def prepare(self, context: Context) -> Runner:
        return self

    def run(self, batch: Batch) -> Floats:
        return self.many(*(batch[source] for source in self.sources))

    def shares(self) -> Sequence[float]:
        """Each source's share of the credit. They add up to 1."""
        return [1 / len(self.sources)] * len(self.sources)

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        return zip(self.sources, (share * credit for share in self.shares()), strict=True)


class Scale(Feature):
    """`(x - subtract) / divide * multiply + add`, or `gap` where x is missing."""

    kind: Literal["scale"] = "scale"
    sources: tuple[int]
    subtract: float = 0.0
    divide: float = Field(1.0, gt=0)
    multiply: float = 1.0
    add: float = 0.0
    gap: float = math.nan

    @property
    def only_fills(self) -> bool:
        return (self.subtract, self.divide, self.multiply, self.add) == (0, 1, 1, 0)

    def one(self, at: int) -> RowStep:
        subtract, divide, gap = self.subtract, self.divide, self.gap
        multiply, add = self.multiply, self.add
        if (multiply, add) == (1, 0):
            return lambda row: (x - subtract) / divide if (x := row[at]) == x else gap
        return lambda row: (x - subtract) / divide * multiply + add if (x := row[at]) == x else gap

    def many(self, x: Floats) -> Floats:
        scaled = (x - self.subtract) / self.divide
        if (self.multiply, self.add) != (1, 0):
            scaled = scaled * self.multiply + self.add
        scaled[np.isnan(x)] = self.gap
        return scaled


class Clip(Feature):
    """x, held between `low` and `high`."""

    kind: Literal["clip"] = "clip"
    sources: tuple[int]
    low: float
    high: float

    def one(self, at: int) -> RowStep:
        low, high = self.low, self.high
        return lambda row: low if (x := row[at]) < low else high if x > high else x

    def many(self, x: Floats) -> Floats:
        return x.clip(self.low, self.high)

    def prepare(self, context: Context) -> Runner:
        scale = context.steps.get(self.sources[0])
        if isinstance(scale, Scale) and (scale.multiply, scale.add) == (1, 0):
            return _ScaledClip(sources=scale.sources, scale=scale, clip=self).prepare(context)
        return super().prepare(context)


class _ScaledClip(Feature):
    """A `Scale` and then a `Clip` in one call, since each number that a network reads has both."""

    kind: Literal["clip"] = "clip"
    scale: Scale
    clip: Clip

    def one(self, at: int) -> RowStep:
        subtract, divide = self.scale.subtract, self.scale.divide
        low, high, gap = self.clip.low, self.clip.high, self.clip.one(0)([self.scale.gap])

        def step(row: list[Any]) -> Any:
            x = (row[at] - subtract) / divide
            return x if low <= x <= high else low if x < low else high if x > high else gap

        return step

    def many(self, x: Floats) -> Floats:
        return self.clip.many(self.scale.many(x))


class Float32(Feature):
    """x, rounded to the nearest float32."""

    kind: Literal["float32"] = "float32"
    sources: tuple[int]

    def one(self, at: int) -> RowStep:
        return lambda row: c_float(row[at]).value

    def many(self, x: Floats) -> Floats:
        return x.astype(np.float32).astype(np.float64)


class Bin(Feature):
    """How many of the edges are at most x. A missing value stays one."""

    smooth: ClassVar[bool] = False

    kind: Literal["bin"] = "bin"
    sources: tuple[int]
    edges: tuple[float, ...] = Field(description="In rising order.")

    def one(self, at: int) -> RowStep:
        edges = self.edges
        return lambda row: float(bisect_right(edges, x)) if (x := row[at]) == x else x

    def many(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), x, np.searchsorted(self.edges, x, side="right"))


class Lookup(Feature):
    """The entry of `values` whose key equals x, or `gap` where x is missing.

    Any other x gives `other`, or itself if that is None.
    """

    smooth: ClassVar[bool] = False

    kind: Literal["lookup"] = "lookup"
    sources: tuple[int]
    keys: tuple[float, ...] = Field((), description="In rising order.")
    values: tuple[float, ...] = ()
    other: float | None = 0.0
    gap: float = 0.0

    def one(self, at: int) -> RowStep:
        find: Callable[[float, Any], float] = dict(zip(self.keys, self.values, strict=True)).get
        other, gap = self.other, self.gap
        if other is None:
            return lambda row: find(x, x) if (x := row[at]) == x else gap
        return lambda row: find(x, other) if (x := row[at]) == x else gap

    def many(self, x: Floats) -> Floats:
        other = x if self.other is None else self.other
        if len(self.keys) == 1:
            found = np.where(x == self.keys[0], self.values[0], other)
        else:
            keys = np.array([*self.keys, math.nan])
            at = keys.searchsorted(x)
            found = np.where(keys[at] == x, np.array([*self.values, math.nan])[at], other)
        found[np.isnan(x)] = self.gap
        return found

    def prepare(self, context: Context) -> Runner:
        (source,), columns = self.sources, context.schema.columns
        column = columns[source] if source < len(columns) else None
        # The tables of a wide column's one-hot features would be too large.
        if isinstance(column, CategoryColumn) and column.missing_code <= 32 * len(self.keys):
            return CodeTable(
                sources=(source,), values=self.many(np.arange(column.missing_code + 1.0))
            )
        return super().prepare(context)


class CodeTable(Feature):
    """A `Lookup` on a category column, as a value for each of its codes."""

    kind: Literal["lookup"] = "lookup"
    values: Array

    def run(self, batch: Batch) -> Floats:
        return self.values.take(batch.columns[self.sources[0]])


class DatePart(Feature):
    """The `part` of a date, taken to the nearest second. Monday is `weekday` 0.

    The others are `year`, `month`, `day` and `hour`. A missing date gives NaN.
    """

    smooth: ClassVar[bool] = False

    kind: Literal["date"] = "date"
    sources: tuple[int]
    part: Part

    def one(self, at: int) -> RowStep:
        pick = datetime.weekday if self.part == "weekday" else attrgetter(self.part)

        def step(row: list[Any]) -> float:
            if math.isnan(row[at]):
                return math.nan
            return float(pick(_EPOCH + timedelta(0, round(row[at] * 86400))))

        return step

    def many(self, x: Floats) -> Floats:
        is_missing = np.isnan(x)
        seconds = np.rint(np.where(is_missing, 0, x) * 86400).astype(np.int64)
        days = seconds // 86400
        if self.part == "hour":
            parts = (seconds - days * 86400) // 3600
        else:
            cycles = days // _CYCLE_DAYS
            parts = _calendar(self.part).take(days - cycles * _CYCLE_DAYS)
            parts = parts + 400 * cycles if self.part == "year" else parts
        return np.where(is_missing, np.float64(math.nan), parts)


@cache
def _calendar(part: Part) -> NDArray[np.int16]:
    """The part of each day in the 400 years from 1970, after which the calendar repeats."""
    firsts = np.arange(400 * 12 + 1).astype("datetime64[M]").astype("datetime64[D]").astype(int)
    days, months = np.arange(_CYCLE_DAYS), np.arange(400 * 12).repeat(np.diff(firsts))
    parts = {
        "year": months // 12 + 1970,
        "month": months % 12 + 1,
        "day": days - firsts[months] + 1,
        "weekday": (days + 3) % 7,
    }
    return np.asarray(parts[part], dtype=np.int16)


class Product(Feature):
    """The sources multiplied, from the first to the last."""

    kind: Literal["product"] = "product"
    sources: tuple[int, ...] = Field(min_length=2)

    def one(self, *at: int) -> RowStep:
        if len(at) == 2:
            first, second = at
            return lambda row: row[first] * row[second]
        pick = itemgetter(*at)
        return lambda row: math.prod(pick(row), start=1.0)

    def many(self, first: Floats, *others: Floats) -> Floats:
        return math.prod(others, start=first)


class Sum(Feature):
    """The sources times `weights`, added up."""

    kind: Literal["sum"] = "sum"
    sources: tuple[int, ...] = Field(min_length=1)
    weights: tuple[float, ...]

    @property
    def exact(self) -> bool:  # type: ignore[override]
        """The sum or the difference of two numbers is rounded once, in whatever order."""
        return [*map(abs, self.weights)] == [1, 1]

    def one(self, *at: int) -> RowStep:
        pick, weights = picker(at), self.weights
        return lambda row: sum(map(mul, weights, pick(row)))

    def many(self, *sources: Floats) -> Floats:
        return sum(map(mul, self.weights, sources), start=np.zeros(len(sources[0])))

    def shares(self) -> Sequence[float]:
        total = sum(map(abs, self.weights))
        return [abs(weight) / total for weight in self.weights] if total else super().shares()


class Norm(Feature):
    """The sources' `l1`, `l2` or `max` norm, or 1 if that is at most `least`."""

    exact: ClassVar[bool] = False

    kind: Literal["norm"] = "norm"
    sources: tuple[int, ...] = Field(min_length=1)
    norm: Literal["l1", "l2", "max"]
    least: float = Field(ge=0)

    def one(self, *at: int) -> RowStep:
        pick, norm, least = picker(at), self.norm, self.least

        def step(row: list[Any]) -> float:
            sizes = [*map(abs, pick(row))]
            length = math.sqrt(sum(map(mul, sizes, sizes))) if norm == "l2" else sum(sizes)
            if not math.isfinite(length):
                return math.nan
            length = max(sizes) if norm == "max" else length
            return length if length > least else 1.0

        return step

    def many(self, *sources: Floats) -> Floats:
        sizes = np.abs(sources)
        total: Any = np.sqrt(sum(sizes * sizes)) if self.norm == "l2" else sum(sizes)
        length = sizes.max(axis=0) if self.norm == "max" else total
        return np.where(np.isfinite(total), np.where(length > self.least, length, 1), math.nan)


class Quotient(Feature):
    """The first source over the second, or NaN if that is 0. The first takes all the credit."""

    kind: Literal["quotient"] = "quotient"
    sources: tuple[int, int]

    def one(self, first: int, second: int) -> RowStep:
        return lambda row: row[first] / row[second] if row[second] else math.nan

    def many(self, first: Floats, second: Floats) -> Floats:
        return np.where(second == 0, math.nan, first / second)

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        return [(self.sources[0], credit)]


class Element(Feature):
    """The number at `position` of a vector. So a head reads what an earlier one gave."""

    exact: ClassVar[bool] = False

    kind: Literal["element"] = "element"
    sources: tuple[int]
    position: int = Field(ge=0)

    def shape(self, sources: Sequence[Shape]) -> Shape:
        require(sources[0].kind == "vector" and self.position < sources[0].size, self)
        return NUMBER

    def one(self, at: int) -> RowStep:
        position = self.position
        return lambda row: row[at][position]

    def many(self, vectors: Floats) -> Floats:
        return vectors[:, self.position]


FeatureStep = (
    Scale | Clip | Float32 | Bin | Lookup | DatePart | Product | Sum | Norm | Quotient | Element
)
