"""What may be shown of the training data to someone who does not own it.

Descriptions, OpenAPI, messages, the example and the report all ask the columns, which ask here.
"""

import math
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np
from numpy.typing import NDArray

FEWEST_ROWS = 5
"""A value or a word is shown only if this many rows share it: a rarer one may identify them."""
MOST_SHOWN = 10
"""Of a column's categories, only so many of the commonest are named."""
MOST_COMPARED = 30
"""The values of a column with more may be identifiers, so no report says how each fares."""
LONG_NUMBER = 1e8
"""A number of nine digits may be a phone's or an account's, so only its first three are shown."""
_STEPS = 5
"""A range's ends are rounded to about this fraction of its width."""
_PLOT_STEPS = 100
_TINY = 0.2
"""A positive value under this share of the fifth lowest is an outlier, however wide the range."""


def shared_codes(counts: Sequence[int]) -> tuple[int, ...]:
    """The categories that are no one person's, given how many rows have each."""
    return tuple(code for code, count in enumerate(counts) if count >= FEWEST_ROWS)


def public_codes(counts: Sequence[int]) -> tuple[int, ...]:
    """The categories that may be named, commonest first."""
    return tuple(sorted(shared_codes(counts), key=lambda code: -counts[code])[:MOST_SHOWN])


def public_number(number: float, *, up: bool = False) -> float:
    """The number, rounded down or up if it is long."""
    if abs(number) < LONG_NUMBER:
        return number
    context = Context(prec=3, rounding=ROUND_CEILING if up else ROUND_FLOOR)
    rounded = float(context.create_decimal(str(number)))
    return rounded if math.isfinite(rounded) else number


def round_past(number: float, step: float, up: bool) -> float:
    """The next multiple of a round step, which is at most `step` and keeps the number's size."""
    if not (step := min(step or math.inf, abs(number) / 2)) > 1e-300:
        return number
    power = 10.0 ** math.floor(math.log10(step))
    step = power * next((times for times in (5, 2) if power * times <= step), 1)
    steps = round(number / step, 6)
    past = float(f"{step * (math.floor(steps) + 1 if up else math.ceil(steps) - 1):.15g}")
    return past if math.isfinite(past) else number


def public_range(
    values: NDArray[np.float64], past: Callable[[float, float, bool], float] = round_past
) -> tuple[float, float]:
    """A range for nearly all of the values, whose ends are no value that few rows hold.

    An outlier, which lies more than a step beyond the fifth lowest or highest, leaves no trace in
    it. Each end goes `past` the last other value to a round number, unless enough rows share that
    value. Zero gives nothing away.
    """
    known = np.sort(values[np.isfinite(values)])
    beyond = min(FEWEST_ROWS, len(known) // 10 or 1) - 1
    low, high = float(known[beyond]), float(known[-1 - beyond])
    step = high / _STEPS - low / _STEPS
    is_tiny = (known > 0) & (known < _TINY * low)
    usual = known[(known >= low - step) & (known <= high + step) & ~is_tiny].tolist()

    def public(end: float, up: bool) -> float:
        for _ in range(FEWEST_ROWS):
            if end == 0 or not is_personal(end, known):
                break
            end = past(end, step, up)
        return public_number(end, up=up)

    return public(usual[0], False), public(usual[-1], True)


def is_personal(value: float, values: NDArray[np.float64]) -> bool:
    """Whether some rows hold the value, but few."""
    return 0 < int(np.count_nonzero(values == value)) < FEWEST_ROWS


def blurred(shown: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Some of a column's values as a plot may place them: on a grid over its public range."""
    if not np.isfinite(values).any():
        return shown
    low, high = public_range(values)
    step = high / _PLOT_STEPS - low / _PLOT_STEPS or 1
    return np.asarray(low + step * np.round((shown.clip(low, high) - low) / step))
