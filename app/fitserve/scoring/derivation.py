"""The stage before a plan: steps that make the model's features of a request's inputs."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from fitserve.schema.columns import Schema
from fitserve.scoring.features import Feature, FeatureStep
from fitserve.scoring.steps import (
    NUMBER,
    Array,
    Batch,
    Columns,
    Floats,
    Record,
    RowStep,
    Shape,
    Step,
    columns_behind,
    needed,
    picker,
    require,
)

LARGEST = 1e30
"""A result past this is missing, as an infinite one is. No model is fitted on such numbers."""


class _Operator(NamedTuple):
    """`function` takes floats and arrays alike, and gives the same bits for both."""

    function: Callable[..., Any]
    arity: int = 2
    takes_missing: bool = False


def _quiet(function: Callable[..., Any], arity: int = 1) -> _Operator:
    return _Operator(np.errstate(all="ignore")(function), arity)


def _chosen(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(condition != condition, math.nan, np.where(condition, yes, no))


OPERATORS = {
    **{name: _Operator(getattr(operator, name)) for name in ("add", "sub", "mul", "truediv")},
    **{name: _Operator(getattr(operator, name)) for name in ("floordiv", "mod")},
    **{name: _Operator(getattr(operator, name)) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: _quiet(getattr(np, name)) for name in ("sqrt", "log", "log1p", "exp")},
    **{name: _Operator(getattr(np, name), 1) for name in ("floor", "ceil", "rint")},
    "pow": _quiet(np.power, 2),
    "abs": _Operator(abs, 1),
    "min": _Operator(np.minimum),
    "max": _Operator(np.maximum),
    "and": _Operator(lambda x, y: (x != 0) & (y != 0)),
    "or": _Operator(lambda x, y: (x != 0) | (y != 0)),
    "is_missing": _Operator(lambda x: x != x, 1, takes_missing=True),
    "coalesce": _Operator(lambda x, y: np.where(x == x, x, y), takes_missing=True),
    "if": _Operator(_chosen, 3, takes_missing=True),
}


class Operation(Feature):
    """The function `name` of Python's `operator` or of NumPy, or one of `and` and `or`.

    The name may also be `is_missing`, `coalesce` or `if`. The result is NaN where it is not defined
    or is beyond ±1e30 and, but for these three, where a source is NaN.
    """

    kind: Literal["operation"] = "operation"
    name: str

    def shape(self, sources: Sequence[Shape]) -> Shape:
        require(self.name in OPERATORS and OPERATORS[self.name].arity == len(sources), self)
        return super().shape(sources)

    def one(self, *at: int) -> RowStep:
        pick, (function, _, takes_missing) = picker(at), OPERATORS[self.name]

        def step(row: list[Any]) -> float:
            values = pick(row)
            if not takes_missing and any(map(math.isnan, values)):
                return math.nan
            try:
                result = float(function(*values))
            except ZeroDivisionError:
                return math.nan
            return result if -LARGEST <= result <= LARGEST else math.nan

        return step

    def many(self, *sources: Floats) -> Floats:
        function, _, takes_missing = OPERATORS[self.name]
        result = np.asarray(function(*map(np.ascontiguousarray, sources)), np.float64)
        is_defined = np.abs(result) <= LARGEST
        for values in () if takes_missing else sources:
            is_defined &= values == values
        return np.where(is_defined, result, math.nan)


class Constant(Feature):
    """Its `value`, on every row."""

    kind: Literal["constant"] = "constant"
    sources: tuple[()] = ()
    value: float

    def shape(self, sources: Sequence[Shape]) -> Shape:
        return NUMBER

    def one(self) -> RowStep:
        value = self.value
        return lambda row: value

    def run(self, batch: Batch) -> Floats:
        return np.full(batch.size, self.value)


class Gather(Feature):
    """The entry of `values` at position x, or `other` where there is none."""

    kind: Literal["gather"] = "gather"
    sources: tuple[int]
    values: Array
    other: float = math.nan

    def shape(self, sources: Sequence[Shape]) -> Shape:
        require(self.values.ndim == 1 and self.values.size, self)
        return super().shape(sources)

    def one(self, at: int) -> RowStep:
        item, size, other = self.values.item, len(self.values), self.other
        return lambda row: item(int(x)) if 0 <= (x := row[at]) < size else other

    def many(self, x: Floats) -> Floats:
        is_there = (x >= 0) & (x < len(self.values))
        return np.where(is_there, self.values[np.where(is_there, x, 0).astype(np.intp)], self.other)


DerivingStep = FeatureStep | Operation | Constant | Gather


class Derivation(Record):
    """Its slots are the inputs and then its steps. Those in `slots` hold the `features`."""

    inputs: int = Field(gt=0, description="How many columns a request has.")
    steps: tuple[Annotated[DerivingStep, Field(discriminator="kind")], ...]
    features: Schema
    slots: tuple[int, ...]

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        for slot, step in self.by_slot.items():
            require(all(0 <= source < slot for source in step.sources), step)
            step.shape([NUMBER] * len(step.sources))
        places = range(self.inputs + len(self.steps))
        if len(self.slots) != len(self.features.columns) or not {*self.slots} <= {*places}:
            raise ValueError("the features are not each in a slot")
        return self

    @cached_property
    def by_slot(self) -> dict[int, Step]:
        return dict(enumerate(self.steps, self.inputs))

    @cached_property
    def shares(self) -> Floats:
        """Each input's share in each feature's credit, as (features, inputs)."""
        shares = np.zeros((len(self.slots), self.inputs))
        for own, slot in zip(shares, self.slots, strict=True):
            behind = columns_behind(self.by_slot, slot)
            own[behind] = 1 / max(len(behind), 1)
        return shares

    @cached_property
    def public(self) -> list[int]:
        """The features that are computed from the request alone, and so give no table away."""
        return [
            position
            for position, slot in enumerate(self.slots)
            if slot >= self.inputs
            and not any(
                isinstance(self.by_slot.get(s), Gather) for s in needed(self.by_slot, [slot])
            )
        ]

    def row_form(self) -> Callable[[Sequence[Any]], Sequence[Any]]:
        """A function from one row's inputs to its features."""
        forms, pick = [step.one(*step.sources) for step in self.steps], picker(self.slots)
        pairs = zip(self.slots, self.features.columns, strict=True)
        codes = [slot for slot, column in pairs if slot >= self.inputs and column.dtype is np.intp]

        def features(values: Sequence[Any]) -> Sequence[Any]:
            row = [*values]
            for form in forms:
                row.append(form(row))
            for slot in codes:
                row[slot] = int(row[slot])
            return pick(row)

        return features

    @np.errstate(all="ignore")
    def many(self, columns: Columns) -> Columns:
        """A batch's features."""
        batch = Batch(self.by_slot, columns)
        return [
            columns[slot] if slot < self.inputs else batch[slot].astype(column.dtype, copy=False)
            for slot, column in zip(self.slots, self.features.columns, strict=True)
        ]
