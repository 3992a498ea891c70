"""Tables that trees read by a cross of several inputs, as CatBoost's read counts of categories."""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from pydantic import Field

from fitserve.scoring.kernels import Struct, has_form, records
from fitserve.scoring.steps import Array, Floats, Integers, Record

MULTIPLIER = 0x4906BA494954CB65


class Cross(Record):
    """Gives the row of `values` for the key of its parts, or the last row if `keys` lacks that.

    A part is an input as a whole number or, if it has a range, 1 where `low < input <= high` and
    otherwise 0. The key starts at 0, and each part makes it `M * (key + M * part)` in 64 bits,
    where M is `MULTIPLIER`.
    """

    inputs: tuple[int, ...] = Field(min_length=1)
    ranges: tuple[tuple[float, float] | None, ...] = Field(description="One for each input.")
    keys: Array = Field(description="(keys,), in rising order.")
    values: Array = Field(description="(keys + 1, width)")

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def fits(self, numbers: int) -> bool:
        return (
            all(0 <= at < numbers for at in self.inputs)
            and len(self.ranges) == len(self.inputs)
            and has_form(self.keys, np.int64, None)
            and has_form(self.values, np.float64, len(self.keys) + 1, None)
            and bool((self.keys[:-1] < self.keys[1:]).all())
        )

    def moved(self, positions: Integers) -> Self:
        return self.model_copy(update={"inputs": tuple(positions[[*self.inputs]].tolist())})


class CrossTables:
    """The kernel's array of `Cross`. `rows` is the row of the input matrix for each input."""

    def __init__(self, crosses: Sequence[Cross], rows: Integers) -> None:
        self._parts = [rows[[*cross.inputs]] for cross in crosses]
        self._widths = [cross.width for cross in crosses]
        self._structs = [*map(_struct, crosses, self._parts)]
        self._as_parameter_ = b"".join(map(bytes, self._structs))
        self.count, self.width = len(crosses), sum(self._widths)

    def shared_out(self, credits: Floats) -> Iterator[tuple[int, Floats]]:
        """From the credits of the crosses' values to rows of inputs. Parts get equal shares."""
        ends = np.cumsum(self._widths, dtype=np.intp)
        for parts, own in zip(self._parts, np.split(credits, ends), strict=False):
            share = sum(own, start=np.zeros(credits.shape[1])) / len(parts)
            yield from ((row, share) for row in parts)


def _struct(cross: Cross, parts: Integers) -> Struct:
    low, high = np.array([bounds or (math.nan, math.nan) for bounds in cross.ranges], float).T
    return Struct(
        parts=records(input=parts, low=low, high=high),
        keys=cross.keys,
        values=cross.values,
        part_count=len(parts),
        key_count=len(cross.keys),
        width=cross.width,
    )
