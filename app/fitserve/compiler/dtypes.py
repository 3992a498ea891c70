"""Tells from what a step has learnt whether its inputs were float32, which no text file says."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from fitserve.scoring.steps import Floats

# A midpoint of two float32s, or a sum of many, has far fewer significant bits than float64's 53.
_THRESHOLD_BITS = 32
_SUM_BITS = 44
# These hold some of an input's own values, or points midway between two.
_SAMPLED = ("data_min_", "data_max_", "max_abs_", "center_", "bin_edges_")
# Other trees round every input to float32, so their thresholds tell nothing.
_SPLIT_AS_GIVEN = ("HistGradientBoosting", "LGBM")


def learnt_in_float32(step: Any) -> bool:
    """Whether all of a step's inputs were float32."""
    if type(step) is StandardScaler and step.mean_ is not None:
        return _mostly_short(step.mean_ * step.n_samples_seen_, _SUM_BITS, 0.6)
    learnt = (own[0] if type(own) is list and own else own for own in vars(step).values())
    return any(isinstance(own, np.ndarray) and own.dtype == np.float32 for own in learnt)


def sampled_in_float32(step: Any) -> Iterator[int]:
    """The positions of inputs that were float32, even if the step widened them beside others."""
    for name in _SAMPLED:
        if (learnt := getattr(step, name, None)) is not None:
            for position, numbers in enumerate(learnt):
                telling = _telling(np.array(numbers, dtype=np.float64, ndmin=1))
                if (_is_short(telling, 25) & ~_is_short(telling, 18)).any():
                    yield position


def split_in_float32(step: Any, thresholds: Floats) -> bool:
    """Whether the input that a step's trees split at these values was float32."""
    name = getattr(step, "name", type(step).__name__)
    return name.startswith(_SPLIT_AS_GIVEN) and _mostly_short(thresholds, _THRESHOLD_BITS, 0.9)


def _mostly_short(numbers: Floats, bits: int, share: float) -> bool:
    telling = _telling(numbers)
    return len(telling) > 0 and bool(_is_short(telling, bits).mean() >= share)


def _telling(numbers: Floats) -> Any:
    """Whole numbers, halves and the like are left out, since they are short in any type."""
    numbers = numbers[(abs(numbers) > 1e-30) & (abs(numbers) < 1e30)]
    return numbers[~(_is_short(numbers, 12) | _near(numbers, np.round(4 * numbers) / 4))]


def _is_short(numbers: Floats, bits: int) -> Any:
    fraction, exponent = np.frexp(numbers)
    return _near(numbers, np.ldexp(np.round(fraction * 2.0**bits), exponent - bits))


def _near(numbers: Floats, others: Floats) -> Any:
    return abs(numbers - others) <= abs(np.spacing(numbers))
