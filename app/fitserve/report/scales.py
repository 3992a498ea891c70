"""Lays a column along a plot's axis, be it a number, a boolean or a few categories."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from numpy.typing import NDArray

from fitserve.report.canvas import Lettering
from fitserve.report.evidence import ModelReport
from fitserve.report.wording import distinct
from fitserve.schema.columns import NumberColumn
from fitserve.schema.privacy import blurred
from fitserve.tasks.metrics import Floats


@dataclass(frozen=True)
class Scale:
    """A column laid along an axis. Its categories, if it has any, stand at 0, 1, 2 and so on."""

    position: int
    name: str
    places: Floats
    low: float
    high: float
    levels: dict[int, str]

    def grid(self, count: int) -> Floats:
        """Places to ask the model about: evenly spaced, or both edges of each category."""
        if not self.levels:
            return np.linspace(self.low, self.high, count)
        return np.add.outer(np.arange(len(self.levels)), [-0.499, 0.499]).ravel()

    def values(self, places: Floats) -> NDArray[Any]:
        """What the model is given for each place on the axis."""
        if not self.levels:
            return places
        nearest = places.round().clip(0, len(self.levels) - 1).astype(int)
        return np.asarray(np.take(list(self.levels), nearest))

    def label(self, axis: Axis, lettering: Lettering, inches: float, **text: Any) -> None:
        if self.levels:
            names = lettering.fit([*self.levels.values()], inches / len(self.levels))
            axis.set_ticks(range(len(names)), names, **text)


def first_scales(
    report: ModelReport, ranking: list[int], rows: NDArray[Any], count: int
) -> list[Scale]:
    """The first few columns that can be laid along an axis."""
    scales: list[Scale] = []
    names = distinct(report.manifest.inputs.names)
    for position in ranking:
        column, values = report.manifest.inputs.columns[position], report.columns[position]
        if isinstance(column, NumberColumn):
            places = blurred(values[rows], values)
            known = places[~np.isnan(places)]
            if len(known) and 0 < (margin := np.ptp(known) / 20) < math.inf:
                ends = known.min() - margin, known.max() + margin
                scales.append(Scale(position, names[position], places, *ends, {}))
        elif 2 <= len(levels := dict(sorted(column.levels(values).items()))) <= 6:
            places = np.full(len(rows), np.nan)
            for place, code in enumerate(levels):
                places[values[rows] == code] = place
            places += jitter(len(rows), 0.38, seed=position)
            levels = dict(zip(levels, distinct(levels.values()), strict=True))
            scales.append(Scale(position, names[position], places, -0.5, len(levels) - 0.5, levels))
        if len(scales) == count:
            break
    return scales


def jitter(count: int, reach: float, seed: int = 0) -> Floats:
    return np.random.default_rng(seed).uniform(-reach, reach, count)
