"""What a classifier gains by answering only the rows that it is sure of."""

import numpy as np

from fitserve.evaluation.metrics import Scored
from fitserve.store.manifest import Abstention

_LEVELS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def abstention(scored: Scored) -> tuple[Abstention, ...]:
    """For each `min_probability` at which some row is answered. A regression has none."""
    if scored.width == 1:
        return ()
    own = scored.answers[np.arange(len(scored.truth)), scored.predicted]
    right = scored.truth == scored.predicted
    return tuple(
        Abstention(min_probability=level, answered=sure.mean(), right=right[sure].mean())
        for level in _LEVELS
        if (sure := own >= level).any()
    )
