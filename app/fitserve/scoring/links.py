"""From a head's raw outputs to the answer: class probabilities, or a regression's value.

    identity  the value itself
    exp       the value, from its logarithm
    logistic  from log-odds: of the second class, or of each class against the rest
    softmax   from one logit for each class
    share     from a probability: of the second class, or of each class against the rest

An output that overflowed gives NaN, never a confident 0 or 1.
"""

from collections.abc import Callable
from math import exp, inf, isfinite, nan

import numpy as np

from fitserve.scoring.features import Floats
from fitserve.scoring.plan import Link

_LARGEST_EXPONENT = 709.782712893384


def row_link(link: Link, outputs: int) -> Callable[[list[float]], list[float]]:
    """The link for one row."""
    if link == "logistic" and outputs == 1:
        return _two_classes
    return _ROW_LINKS[link]


def batch_link(link: Link, raw: Floats) -> Floats:
    """The link for (rows, outputs)."""
    raw = np.where(np.isfinite(raw).all(axis=1, keepdims=True), raw, nan)
    if link in ("identity", "exp"):
        return np.exp(raw) if link == "exp" else raw
    if link == "softmax":
        raw = np.exp(raw - raw.max(axis=1, keepdims=True))
    elif link == "logistic":
        raw = 1 / (1 + np.exp(-raw))
    if raw.shape[1] == 1:
        return np.hstack([1 - raw, raw])
    total = raw.sum(axis=1, keepdims=True)
    shares: Floats = np.where(total == 0, 1 / raw.shape[1], raw / total)
    return shares


def _exp(x: float) -> float:
    return inf if x > _LARGEST_EXPONENT else exp(x)


def _sigmoid(x: float) -> float:
    if not isfinite(x):
        return nan
    return 0.0 if x < -_LARGEST_EXPONENT else 1 / (1 + exp(-x))


def _two_classes(raw: list[float]) -> list[float]:
    second = _sigmoid(raw[0])
    return [1 - second, second]


def _softmax(raw: list[float]) -> list[float]:
    if not isfinite(sum(raw)):
        return [nan] * len(raw)
    # For a few classes, plain loops cost half of what comprehensions do.
    top, total, odds = max(raw), 0.0, []
    for x in raw:
        odds.append(own := exp(x - top))
        total += own
    shares = []
    for own in odds:
        shares.append(own / total)
    return shares


def _share(raw: list[float]) -> list[float]:
    if len(raw) == 1:
        return [1 - raw[0], raw[0]]
    total = sum(raw)
    return [x / total if total else 1 / len(raw) for x in raw]


_ROW_LINKS: dict[Link, Callable[[list[float]], list[float]]] = {
    "identity": lambda raw: raw,
    "exp": lambda raw: [_exp(raw[0]) if isfinite(raw[0]) else nan],
    "logistic": lambda raw: _share([*map(_sigmoid, raw)]),
    "softmax": _softmax,
    "share": _share,
}
