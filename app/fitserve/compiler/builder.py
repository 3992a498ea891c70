"""Collects a plan's features while the compiler follows the data through a pipeline."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitserve.errors import CannotCompile
from fitserve.scoring.features import Clip, Feature, Lookup, Scale, Slots
from fitserve.scoring.plan import Text

Fill = tuple[Any, Any]


@dataclass(frozen=True)
class Given:
    """A column as it was given, but for `fills`: each imputer's mark of a gap, and its filling."""

    column: int
    fills: tuple[Fill, ...] = ()


# One column of a step's input or output: a given column, a slot, or all of a text's terms.
Wire = Given | int | Text


@dataclass(frozen=True)
class Block:
    """What one step hands to the next. Scalers round differently on a sparse matrix."""

    wires: Sequence[Wire]
    sparse: bool = False


def refusal(step: Any, what: str = "") -> CannotCompile:
    """The error for a step, or for one of its options or uses."""
    name = f"{type(step).__name__} {what}".strip()
    return CannotCompile(
        f"{name} cannot be compiled. Fit the pipeline without it, or let `fitserve train` fit a "
        "model. docs/importing.md lists the steps and options that can be compiled."
    )


def is_marked(value: Any, mark: Any) -> bool:
    """Whether an imputer with these `missing_values` takes the value for a gap."""
    if mark is pd.NA:
        return bool(pd.isna(value))
    if isinstance(mark, float) and math.isnan(mark):
        return isinstance(value, float) and math.isnan(value)
    return bool(value == mark)


class Builder:
    """`levels` holds, by position, what each code of a column is to the pipeline: see `Feed`."""

    def __init__(self, columns: int, levels: Mapping[int, Sequence[Any]]) -> None:
        self.slots = Slots(columns, ())
        self._levels = levels
        self._numbers: dict[Given, int] = {}

    def numbers(self, step: Any, block: Block) -> list[int]:
        """The slots of a block that a step reads as numbers."""
        return [self.number(step, wire) for wire in block.wires]

    def number(self, step: Any, wire: Wire) -> int:
        if isinstance(wire, Text):
            raise refusal(step, "after a text vectorizer")
        if isinstance(wire, int):
            return wire
        if wire not in self._numbers:
            self._numbers[wire] = self._given_number(step, wire)
        return self._numbers[wire]

    def is_category(self, wire: Given) -> bool:
        return wire.column in self._levels

    def levels(self, wire: Wire, encoder: Any = None, position: int = 0) -> list[Any] | None:
        """What each code of a category column has become. None for any other wire.

        An encoder that asks names itself, and the wire's position among its inputs.
        """
        if not isinstance(wire, Given) or not self.is_category(wire):
            return None
        levels = list(self._levels[wire.column])
        for mark, value in wire.fills:
            levels = [value if is_marked(level, mark) else level for level in levels]
        return levels

    def text(self, step: Any, block: Block) -> int:
        """The column that a vectorizer reads."""
        match block.wires:
            case [Given(column, ())]:
                return column
        raise refusal(step, "on anything but one text column")

    def dates(self, step: Any, block: Block) -> list[int]:
        """The slots of a block that a step reads as dates."""
        return self.numbers(step, block)

    def marked(self, step: Any, wire: Wire, mark: Any) -> int:
        """The slot of a 1 where an imputer finds a gap, and a 0 elsewhere."""
        if isinstance(wire, Given) and (levels := self.levels(wire)) is not None:
            return self.table(wire.column, [is_marked(level, mark) for level in levels])
        sources = (self.number(step, wire),)
        if is_marked(math.nan, mark):
            return self.then(Lookup(sources=sources, gap=1.0))
        return self.then(Lookup(sources=sources, keys=(mark,), values=(1.0,)))

    def table(self, column: int, values: Any) -> int:
        """The slot of a number for each level of a column. A boolean's gap is its last level."""
        codes = np.flatnonzero(values)
        keys, found = codes.tolist(), np.asarray(values, dtype=np.float64)[codes].tolist()
        return self.slots.add(
            Lookup(sources=(column,), keys=keys, values=found, gap=float(values[-1]))
        )

    def filled(self, slot: int, mark: Any, value: float) -> int:
        if is_marked(math.nan, mark):
            return self.then(Scale(sources=(slot,), gap=value))
        keys, values = (mark,), (value,)
        return self.then(
            Lookup(sources=(slot,), keys=keys, values=values, other=None, gap=math.nan)
        )

    def then(self, feature: Scale | Clip | Lookup) -> int:
        """Add a feature of one source, merged into that source where no bit changes by it."""
        source = self.slots.features.get(feature.sources[0])
        merged: Feature = feature
        if isinstance(source, Lookup) and source.other is not None:
            *values, other, gap = feature.many(np.array([*source.values, source.other, source.gap]))
            merged = Lookup(
                sources=source.sources, keys=source.keys, values=values, other=other, gap=gap
            )
        elif isinstance(source, Scale) and isinstance(feature, Scale) and _only_fills(source):
            gap = float(feature.many(np.array([source.gap]))[0])
            merged = feature.model_copy(update={"sources": source.sources, "gap": gap})
        return self.slots.add(merged)

    def _given_number(self, step: Any, wire: Given) -> int:
        if (levels := self.levels(wire)) is not None:
            if any(isinstance(level, str) for level in levels[:-2]):
                raise refusal(step, "on categories that no encoder has turned into numbers")
            numbers = [math.nan if isinstance(level, str) else level for level in levels]
            return self.table(wire.column, np.array(numbers, dtype=np.float64))
        slot = wire.column
        for mark, value in wire.fills:
            slot = self.filled(slot, mark, value)
        return slot


def _only_fills(scale: Scale) -> bool:
    return (scale.subtract, scale.divide, scale.multiply, scale.add) == (0, 1, 1, 0)
