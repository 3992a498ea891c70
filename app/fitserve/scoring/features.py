"""The numbers that a plan derives from a row, each with its form for one row and for a batch.

A plan numbers its slots: first the schema's columns, then its features in order. A feature reads
earlier slots, its `sources`. Both forms do scikit-learn's operations in scikit-learn's order, so
that a tree sees the very same bits.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from operator import itemgetter, mul
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Columns = Sequence[NDArray[Any]]
RowStep = Callable[[list[Any]], float]
Part = Literal["year", "month", "day", "weekday", "hour"]

_EPOCH = datetime(1970, 1, 1)


class Record(BaseModel):
    """A part of a plan. NaN and the infinities are stored as strings, to keep the JSON strict."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


class Scale(Record):
    """`(x - subtract) / divide * multiply + add`, or `gap` where x is missing."""

    kind: Literal["scale"] = "scale"
    sources: tuple[int]
    subtract: float = 0.0
    divide: float = Field(1.0, gt=0)
    multiply: float = 1.0
    add: float = 0.0
    gap: float = math.nan

    def one(self, at: int) -> RowStep:
        subtract, divide, gap = self.subtract, self.divide, self.gap
        multiply, add = self.multiply, self.add
        if (multiply, add) == (1, 0):
            return lambda row: (x - subtract) / divide if (x := row[at]) == x else gap
        return lambda row: (x - subtract) / divide * multiply + add if (x := row[at]) == x else gap

    def many(self, x: Floats) -> Floats:
        scaled = (x - self.subtract) / self.divide * self.multiply + self.add
        scaled[np.isnan(x)] = self.gap
        return scaled


class Clip(Record):
    """x, held between two bounds."""

    kind: Literal["clip"] = "clip"
    sources: tuple[int]
    low: float
    high: float

    def one(self, at: int) -> RowStep:
        low, high = self.low, self.high
        return lambda row: low if (x := row[at]) < low else high if x > high else x

    def many(self, x: Floats) -> Floats:
        return x.clip(self.low, self.high)


class Lookup(Record):
    """The value of the key that x equals. Any other x gives `other`, or itself if that is None."""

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


class DatePart(Record):
    """A part of a date. Monday is weekday 0."""

    kind: Literal["date"] = "date"
    sources: tuple[int]
    part: Part

    def one(self, at: int) -> RowStep:
        pick = itemgetter({"year": 0, "month": 1, "day": 2, "hour": 3, "weekday": 6}[self.part])

        def step(row: list[Any]) -> float:
            if math.isnan(row[at]):
                return math.nan
            return float(pick((_EPOCH + timedelta(seconds=round(row[at] * 86400))).timetuple()))

        return step

    def many(self, x: Floats) -> Floats:
        days, seconds = np.divmod(np.rint(np.nan_to_num(x) * 86400).astype(np.int64), 86400)
        months = days.astype("datetime64[D]").astype("datetime64[M]")
        parts = {
            "year": months.astype(np.int64) // 12 + 1970,
            "month": months.astype(np.int64) % 12 + 1,
            "day": days - months.astype("datetime64[D]").astype(np.int64) + 1,
            "weekday": (days + 3) % 7,
            "hour": seconds // 3600,
        }
        return np.where(np.isnan(x), math.nan, parts[self.part])


class Product(Record):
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


class Sum(Record):
    """The sources, weighted and added up."""

    kind: Literal["sum"] = "sum"
    sources: tuple[int, ...] = Field(min_length=1)
    weights: tuple[float, ...]

    def one(self, *at: int) -> RowStep:
        pick, weights = picker(at), self.weights
        return lambda row: sum(map(mul, weights, pick(row)))

    def many(self, *sources: Floats) -> Floats:
        return sum(map(mul, self.weights, sources), start=np.zeros(len(sources[0])))


Feature = Annotated[Scale | Clip | Lookup | DatePart | Product | Sum, Field(discriminator="kind")]


class Slots:
    """A plan's columns and features, by slot number."""

    def __init__(self, columns: int, features: Iterable[Feature]) -> None:
        self.columns = columns
        self.features = dict(enumerate(features, columns))

    def add(self, feature: Feature) -> int:
        slot = self.columns + len(self.features)
        self.features[slot] = feature
        return slot

    def needed(self, wanted: Iterable[int]) -> dict[int, int]:
        """The slots that the wanted ones take, and their numbers once the others are left out."""
        needed = {*range(self.columns), *wanted}
        for slot, feature in reversed(self.features.items()):
            if slot in needed:
                needed.update(feature.sources)
        return {slot: place for place, slot in enumerate(sorted(needed))}

    def row_form(self, wanted: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[float]]:
        """A function from one row's values to the wanted slots."""
        places = self.needed(wanted)
        features = [self.features[slot] for slot in places if slot >= self.columns]
        steps = [feature.one(*(places[at] for at in feature.sources)) for feature in features]
        pick = picker([places[slot] for slot in wanted])

        def compute(values: Sequence[Any]) -> Sequence[float]:
            row = [*values]
            for step in steps:
                row.append(step(row))
            return pick(row)

        return compute

    def batch_form(self, columns: Columns) -> Callable[[int], Floats]:
        """A function from a slot to its value in each row. It keeps only what features share."""
        shared: dict[int, Floats] = {}

        def compute(slot: int) -> Floats:
            if slot in shared:
                return shared[slot]
            if slot < self.columns:
                return np.asarray(columns[slot], dtype=np.float64)
            feature = self.features[slot]
            for source in feature.sources:
                shared[source] = compute(source)
            return feature.many(*(shared[source] for source in feature.sources))

        return compute

    def shares(self, slot: int) -> dict[int, float]:
        """The columns behind a slot, each with its share of the credit. The shares add up to 1."""
        if slot < self.columns:
            return {slot: 1.0}
        feature = self.features[slot]
        sizes = [*map(abs, feature.weights)] if isinstance(feature, Sum) else []
        sizes = sizes if any(sizes) else [1.0] * len(feature.sources)
        total = sum(sizes)
        shares: dict[int, float] = defaultdict(float)
        for source, size in zip(feature.sources, sizes, strict=True):
            for column, share in self.shares(source).items():
                shares[column] += share * size / total
        return shares


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """`itemgetter`, but it gives a sequence for one place or none as well."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
