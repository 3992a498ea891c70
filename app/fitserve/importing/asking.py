"""Asks an uncompiled model about some rows, and compares what it answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.compiler.proof import differences
from fitserve.pickles.calls import Rows, call, call_each
from fitserve.pickles.process import ModelError, ModelProcess
from fitserve.pickles.scorer import CHUNK_ROWS, TOLERANCE, timeout_for


@dataclass(frozen=True)
class Answers:
    """What `predict` gave for each row, and `predict_proba` if that gave a table."""

    labels: list[Any]
    chances: Any = None

    def equal(self, other: "Answers | None") -> bool:
        if other is None or repr(other.labels) != repr(self.labels):
            return False
        return self.chances is None or np.array_equal(self.chances, other.chances, equal_nan=True)

    def near(self, other: "Answers | None") -> bool:
        """Whether they differ by no more than rounding."""
        if other is None or _apart(self.labels, other.labels).any():
            return False
        if self.chances is None or np.shape(self.chances) != np.shape(other.chances):
            return self.chances is None
        return bool(differences(other.chances, self.chances).max() <= TOLERANCE)


@dataclass(frozen=True)
class Asker:
    process: ModelProcess
    has_probabilities: bool

    def answers(self, rows: Rows) -> Answers:
        """Raises ModelError if `predict` does."""
        timeout, chances = timeout_for(rows.size), np.empty(0)
        labels = self.process.ask(call, "predict", rows, timeout=timeout)
        with suppress(ModelError):
            if self.has_probabilities:
                found = self.process.ask(call, "predict_proba", rows, timeout=timeout)
                chances = np.array(found, dtype=np.float64)
        return Answers(labels, chances if chances.ndim == 2 else None)

    def quietly(self, rows: Rows) -> Answers | None:
        with suppress(ModelError):
            return self.answers(rows)
        return None

    def differing(self, expected: Rows, found: Rows, with_chances: bool) -> list[int]:
        """The rows that are answered in both forms, and differently."""
        methods, odd = ["predict", *["predict_proba"] * with_chances], set[int]()
        for start in range(0, expected.size, CHUNK_ROWS):
            part, timeout = range(start, start + CHUNK_ROWS), timeout_for(CHUNK_ROWS)
            with suppress(ModelError):
                first, second = (
                    self.process.ask(call_each, methods, rows.part(part), timeout=timeout)
                    for rows in (expected, found)
                )
                for one, other in zip(first, second, strict=True):
                    pairs = enumerate(zip(one, other, strict=True))
                    both = [at for at, (a, b) in pairs if a is not None and b is not None]
                    apart = _apart([one[at] for at in both], [other[at] for at in both])
                    odd.update(start + both[at] for at in np.flatnonzero(apart))
        return sorted(odd)


def _apart(expected: Sequence[Any], found: Sequence[Any]) -> NDArray[np.bool_]:
    """By row. Labels must be equal, and fractions nearly so."""
    with suppress(ValueError):
        one, other = np.array(expected), np.array(found)
        if one.size and one.shape == other.shape and one.dtype.kind + other.dtype.kind == "ff":
            sizes = np.abs(one[np.isfinite(one) & (one != 0)])
            unit = float(np.median(sizes)) if one.ndim == 1 and sizes.size else 1.0
            errors = differences(other.reshape(len(one), -1), one.reshape(len(one), -1), unit)
            return errors > TOLERANCE
    pairs = zip(expected, found, strict=True)
    return np.array([(a == b) is not True and repr(a) != repr(b) for a, b in pairs])
