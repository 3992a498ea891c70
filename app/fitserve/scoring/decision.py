"""The rule by which a row's probabilities become its predicted class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitserve.scoring.features import Floats, Integers

# A plan's one-row and batch forms round differently, by far less than this.
_ROUNDING = 1e-8


@dataclass(frozen=True, slots=True)
class Decision:
    """Of two classes, `positive` from `threshold` up. With no threshold, the first likeliest class.

    Classes are given by position. A regression has one answer, so its position is always 0.
    """

    threshold: float | None = None
    positive: int = 1
    strict: bool = False
    """Whether a probability that equals the threshold goes to the other class."""

    def at(self, threshold: float | None) -> "Decision":
        """The rule with a caller's own threshold, if there is one."""
        if threshold is None or threshold == self.threshold:
            return self
        return Decision(threshold, self.positive)

    def one(self, answers: Sequence[float]) -> int | None:
        """One row's class, or None if it is so close that rounding could decide."""
        if self.threshold is not None:
            margin = answers[self.positive] - self.threshold
            if -_ROUNDING < margin < _ROUNDING:
                return None
            return self.positive if margin > 0 else 1 - self.positive
        if len(answers) == 1:
            return 0
        ranked = sorted(answers)
        return None if ranked[-1] - ranked[-2] < _ROUNDING else answers.index(ranked[-1])

    def many(self, answers: Floats) -> Integers:
        """The class of each row of (rows, classes)."""
        if self.threshold is None:
            chosen: Integers = answers.argmax(axis=1)
            return chosen
        own = answers[:, self.positive]
        reached = own > self.threshold if self.strict else own >= self.threshold
        return np.where(reached, self.positive, 1 - self.positive)
