"""A test that one model's mean loss is below another's, which may be run after every new case.

It is a test by betting. A gambler stakes part of their wealth on each case's gain. If the mean gain
is not above zero, the chance that the wealth ever grows N-fold is at most one in N (Ville's
inequality), however often one looks, and whatever the gains' distribution is above a lower bound.
The wealth is a product, so the order in which the outcomes come does not matter.
"""

import math
from dataclasses import dataclass

import numpy as np

from fitserve.tasks.metrics import Floats

ERROR_RATE = 0.05

_GOAL = 2 / ERROR_RATE
"""Twice the wealth that a known bound would need, since the bound is taken from the cases."""
_BOUND = 20
"""The stakes allow for a case that costs so many mean losses, or twice the largest loss so far."""
_STAKES = 0.5 ** np.arange(4)
_WEIGHTS = _STAKES**2 / (_STAKES**2).sum()
"""The wealth is split among the stakes. The largest is best unless the tail is heavy."""
_SUPPOSED_GAIN = 0.1
"""Until the cases show a gain, those still needed are reckoned for this share of the loss."""


@dataclass(frozen=True)
class Verdict:
    is_better: bool
    needed: int
    """An estimate of how many more cases would show that it is."""


def sequential_test(champion: Floats, challenger: Floats, promised: float = 0) -> Verdict:
    """From the two losses on each case. `promised` is the champion's mean loss on earlier rows."""
    gains, count = champion - challenger, len(champion)
    usual = max(promised, champion.sum() / max(count, 1))
    bound = max(_BOUND * usual, 2 * np.max([champion, challenger], initial=0)) or 1
    growth = np.log1p(np.outer(_STAKES, gains / bound)).sum(axis=1)
    lacking = np.log(_GOAL / _WEIGHTS) - growth
    if np.logaddexp.reduce(-lacking) >= 0:
        return Verdict(True, 0)
    paces = growth / count if growth.max() > 0 else _STAKES * _SUPPOSED_GAIN / _BOUND
    return Verdict(False, math.ceil((lacking[paces > 0] / paces[paces > 0]).min()))
