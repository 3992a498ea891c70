"""The series and the periods that a forecast can be asked for."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from operator import mul
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fitserve.schema.columns.base import Remark

NO_STEP = -1
NEW_SERIES = Remark(
    "new_series", "Training saw no such series, so it gets the mean of all the forecasts.", 0
)


class Horizon(BaseModel):
    """Columns are given by their positions, and their values as they were read."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    series: tuple[int, ...] = Field(description="The category columns that name a series.")
    strides: tuple[int, ...] = Field(description="What each one's code is multiplied by.")
    keys: tuple[int, ...] = Field(min_length=1, description="Each series' sum of those, rising.")
    time: int
    periods: tuple[str | int | float, ...] = Field(
        min_length=1, description="As callers name them."
    )
    starts: tuple[float, ...] = Field(description="The least time of each period.")
    ends: tuple[float, ...] = Field(description="The first time after it.")

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        sizes = {len(self.periods), len(self.starts), len(self.ends)}
        rise = all(a < b for each in (self.keys, self.starts) for a, b in pairwise(each))
        if len(sizes) > 1 or len(self.series) != len(self.strides) or not rise:
            raise ValueError("the horizon's parts do not fit each other")
        return self

    @cached_property
    def series_of(self) -> Callable[[Sequence[Any]], int]:
        """From one row's values to its series' number. A new series has the last, `len(keys)`."""
        find = {key: number for number, key in enumerate(self.keys)}.get
        columns, strides, new = self.series, self.strides, len(self.keys)
        if strides == (1,):
            return lambda row: find(row[columns[0]], new)
        return lambda row: find(sum(map(mul, map(row.__getitem__, columns), strides)), new)

    def step_of(self, time: float) -> int:
        """Its period's place in the horizon, or `NO_STEP`."""
        step = bisect_right(self.starts, time) - 1
        return step if time < self.ends[step] else NO_STEP

    def each_series(self, columns: Sequence[NDArray[Any]]) -> NDArray[np.intp]:
        """`series_of` for a batch."""
        keys = np.zeros(len(columns[self.time]), np.int64)
        for position, stride in zip(self.series, self.strides, strict=True):
            keys += columns[position] * stride
        numbers = self._keys.searchsorted(keys)
        return np.where(self._keys.take(numbers, mode="clip") == keys, numbers, len(self.keys))

    def each_step(self, times: NDArray[Any]) -> NDArray[np.intp]:
        """`step_of` for a batch."""
        steps = np.searchsorted(self.starts, times, side="right") - 1
        return np.where(times < np.take(self.ends, steps), steps, NO_STEP)

    @cached_property
    def refusal(self) -> Remark:
        first, last = self.periods[0], self.periods[-1]
        return Remark(
            "horizon",
            f"This period is not forecast. The first that can be asked for is {first}, and the "
            f"last is {last}. For later ones, retrain on newer rows or with a longer --horizon.",
        )

    @cached_property
    def _keys(self) -> NDArray[np.int64]:
        return np.array(self.keys, np.int64)
