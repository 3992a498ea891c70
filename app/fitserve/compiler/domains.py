"""Where the functions in a pipeline are undefined, as a logarithm is below 0.

A column that a function reads directly gets a rule. For a computed value, the plan gets a guard: a
feature that is 0 within the function's domain and NaN outside it, and is added to the answers.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fitserve.compiler.builder import Builder, Prediction
from fitserve.schema.columns import NumberColumn, Schema
from fitserve.scoring.features import Clip, Float32, Scale
from fitserve.scoring.functions import Function
from fitserve.scoring.heads import Head
from fitserve.scoring.linear import Linear
from fitserve.scoring.steps import Batch, Columns, Step, needed

Mask = NDArray[np.bool_]

# As the fields of a number's column name them.
_RULES: dict[str, tuple[str, float]] = {
    **dict.fromkeys(("log", "log2", "log10", "box_cox"), ("above", 0.0)),
    "log1p": ("above", -1.0),
    "sqrt": ("minimum", 0.0),
}
_EXTREMES = np.array([-1e30, 0, 1e30])
_IN_EVERY_DOMAIN = 0.5


def column_limits(steps: Mapping[int, Step]) -> dict[int, tuple[str, float]]:
    """By column, the tightest rule under which the functions of it are defined."""
    limits: dict[int, tuple[str, float]] = {}
    for step in steps.values():
        if isinstance(step, Function) and step.name in _RULES:
            (slot,) = step.sources
            while isinstance(source := steps.get(slot), Scale) and source.only_fills:
                (slot,) = source.sources
            if slot not in steps:
                rules = limits.get(slot, _RULES[step.name]), _RULES[step.name]
                limits[slot] = max(rules, key=lambda rule: (rule[1], rule[0] == "above"))
    return limits


class Domains:
    """The guards of all functions, also of those whose column a later step drops.

    Each has three, since a step may take some of NaN, infinity and a number too large for float32.
    """

    def __init__(self, builder: Builder) -> None:
        self._builder, steps = builder, dict(builder.steps)
        self.guards: list[int] = []
        for step in steps.values():
            if not isinstance(step, Function) or (abs(step.many(_EXTREMES)) < 1e38).all():
                continue
            if not any(isinstance(steps.get(at), Head) for at in needed(steps, step.sources)):
                present = builder.add(Scale(sources=step.sources, gap=_IN_EVERY_DOMAIN))
                value = builder.add(step.model_copy(update={"sources": (present,)}))
                self.guards += [
                    builder.add(Clip(sources=(value,), low=0, high=0)),
                    *(
                        builder.add(Scale(sources=(slot,), multiply=0, gap=0))
                        for slot in (value, builder.add(Float32(sources=(value,))))
                    ),
                ]

    def outside(self, columns: Columns) -> Mask:
        """Whether each guard is NaN on each row, as (rows, guards)."""
        return np.isnan(Batch(self._builder.steps, columns).matrix(self.guards))

    def guarded(
        self, prediction: Prediction, answered: Columns, raises: Callable[[Columns], bool]
    ) -> Prediction:
        """The prediction, but with no answer outside a domain where the pipeline `raises`.

        It is asked about the rows that are `answered` without guards, one for each guard.
        """
        builder, outside, kept = self._builder, self.outside(answered), []
        counts = outside.sum(axis=1)
        for guard, rows in zip(self.guards, map(np.flatnonzero, outside.T), strict=True):
            if len(rows) and raises([own[[rows[counts[rows].argmin()]]] for own in answered]):
                kept.append(guard)
        if not kept:
            return prediction
        ones, size = np.ones((1, len(kept))), builder.size(prediction.answers)
        total = builder.add(Linear(sources=kept, weights=ones, bias=np.zeros(1), means=ones[0]))
        weights = np.c_[np.eye(size), np.ones(size)]
        return replace(prediction, answers=builder.affine([prediction.answers, total], weights))


def within_rules(schema: Schema, columns: Columns) -> Mask:
    """Which rows the rules of `column_limits` let through."""
    refused = np.zeros(len(columns[0]), dtype=np.bool_)
    for column, values in zip(schema.columns, columns, strict=True):
        if isinstance(column, NumberColumn):
            above, minimum = np.array([column.above, column.minimum], dtype=np.float64)
            refused |= (values <= above) | (values < minimum)
    return ~refused
