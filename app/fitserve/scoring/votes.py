"""Output steps that choose among classes, or that join the results of pairs of classes.

Pairs are in the order (0, 1), (0, 2), ..., (1, 2), and a pair's number speaks for its first class.
"""

import math
from itertools import combinations
from typing import Any, ClassVar, Literal

import numpy as np

from fitserve.scoring.outputs import OutputStep
from fitserve.scoring.steps import Floats, RowStep, require


class Vote(OutputStep):
    """1 for the first of the largest numbers and 0 for the others, or NaN if one is not finite."""

    smooth: ClassVar[bool] = False

    kind: Literal["vote"] = "vote"
    sources: tuple[int]

    def size(self, inputs: int) -> int:
        return inputs

    def one(self, *at: int) -> RowStep:
        (place,) = at

        def step(row: list[Any]) -> list[float]:
            if not math.isfinite(sum(scores := row[place])):
                return [math.nan] * len(scores)
            votes = [0.0] * len(scores)
            votes[scores.index(max(scores))] = 1.0
            return votes

        return step

    def many(self, x: Floats) -> Floats:
        return _unless_overflowed(x, x.argmax(axis=1)[:, None] == np.arange(x.shape[1]))


class _OfPairs(OutputStep):
    sources: tuple[int]

    def size(self, inputs: int) -> int:
        classes = math.isqrt(2 * inputs) + 1
        require(math.comb(classes, 2) == inputs, self)
        return classes


class Wins(_OfPairs):
    """How many pairs each class wins. The first class wins where the pair's number is above 0.

    If `graded`, it wins at 0 too, and each class gains `s / (3 * (|s| + 1))`, where s is the sum of
    its margins. A margin that is not finite gives NaN.
    """

    kind: Literal["wins"] = "wins"
    graded: bool = False

    def many(self, x: Floats) -> Floats:
        classes = self.size(x.shape[1])
        margins, won = np.zeros((2, len(x), classes, classes))
        first, second = np.triu_indices(classes, 1)
        margins[:, first, second], margins[:, second, first] = x, -x
        won[:, first, second] = x >= 0 if self.graded else x > 0
        won[:, second, first] = 1 - won[:, first, second]
        sums = margins.sum(axis=2)
        return _unless_overflowed(x, won.sum(axis=2) + self.graded * sums / (3 * (abs(sums) + 1)))


class Coupling(_OfPairs):
    """Class probabilities from those of pairs, by the second method of Wu, Lin and Weng (2004).

    It stops where LIBSVM does, well short of convergence, since that defines the answers.
    """

    kind: Literal["coupling"] = "coupling"

    def one(self, *at: int) -> RowStep:
        return lambda row: self._coupled(row[at[0]])

    def many(self, x: Floats) -> Floats:
        return np.array(self._coupled(list(x.T))).T

    def _coupled(self, pairs: list[Any]) -> list[Any]:
        """Each pair is a float, or an array of one for each row."""
        count = self.size(len(pairs))
        q: list[list[Any]] = [[0.0] * count for _ in range(count)]
        for (i, j), chance in zip(combinations(range(count), 2), pairs, strict=True):
            q[i][i] = q[i][i] + (1 - chance) * (1 - chance)
            q[j][j] = q[j][j] + chance * chance
            q[i][j] = q[j][i] = -chance * (1 - chance)
        p = [1 / count + 0 * sum(pairs)] * count
        for _ in range(max(100, count)):
            qp = [sum(a * b for a, b in zip(row, p, strict=True)) for row in q]
            pqp = sum(a * b for a, b in zip(p, qp, strict=True))
            goes_on = sum(abs(own - pqp) >= 0.005 / count for own in qp) > 0
            if not np.count_nonzero(goes_on):
                break
            for t in range(count):
                change = goes_on * (pqp - qp[t]) / q[t][t]
                total = 1 + change
                pqp = (pqp + change * (change * q[t][t] + 2 * qp[t])) / total / total
                qp = [(own + change * weight) / total for own, weight in zip(qp, q[t], strict=True)]
                p[t] = p[t] + change
                p = [own / total for own in p]
        return p


def _unless_overflowed(x: Floats, outputs: Any) -> Floats:
    return np.where(np.isfinite(x).all(axis=1, keepdims=True), outputs, math.nan)
