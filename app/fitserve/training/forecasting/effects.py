"""What inputs that are known ahead, such as a price or a holiday, add to each series.

Changes in the target are regressed on changes in the inputs, so a trend or a season that the two
share is no evidence. Each series has the slopes of all, moved as far as its own rows justify.
"""

from dataclasses import dataclass

import numpy as np

from fitserve.tasks.metrics import Floats
from fitserve.training.forecasting.arrays import changes, cycles, filled, mean, recent_mean

_SHRINKAGE = 5
"""A slope is kept if its square is well over so many times its variance."""
_HALF_LIFE = 4
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True)
class Effects:
    """Both are (series, input). An input adds its slope times its distance from its centre."""

    slopes: Floats
    centres: Floats

    def of(self, inputs: Floats) -> Floats:
        """For (series, input, period). A missing input adds nothing."""
        return np.asarray(np.vecmat(self.slopes, filled(inputs - self.centres[..., None])))


def fit_effects(values: Floats, inputs: Floats, season: int) -> Effects:
    centres = filled(recent_mean(inputs, _HALF_LIFE)[..., 0])
    if not inputs.shape[1]:
        return Effects(centres, centres)
    is_known = ~np.isnan(values)
    moves = _differenced(values, season)
    causes = filled(_differenced(np.where(is_known[:, None], inputs, np.nan), season))
    noise = filled(np.sqrt(mean(moves**2)))
    # A tenth more of a positive input is taken to move each positive series by a like share.
    level = noise if (values < 0).any() else filled(mean(values))
    is_positive = ~(inputs <= 0).any(axis=(0, 2))
    units = level / np.where(is_positive, filled(mean(inputs)[..., 0], 1), 1)
    causes *= filled(units / noise)[..., None]
    sizes = np.sqrt((causes**2).sum(axis=(0, 2)) / is_known.sum())
    sizes[sizes < 1e-9] = np.inf
    causes, moves = causes / sizes[:, None], filled(moves / noise)
    gram, evidence = causes @ causes.swapaxes(1, 2), np.matvec(causes, moves)
    common = _common_slopes(gram.sum(0), evidence.sum(0), causes, moves)
    residual = moves - np.vecmat(common, causes)
    own = _own_slopes(gram, np.matvec(causes, residual), (residual**2).sum() / is_known.sum())
    return Effects(filled((common + own) * units / sizes), centres)


def _differenced(values: Floats, season: int) -> Floats:
    """Each change, less the usual one at its place in the season, or in all if that is unknown."""
    by_cycle = cycles(changes(values), season)
    is_repeated = (~np.isnan(by_cycle)).sum(-2, keepdims=True) > 1
    drift = mean(changes(values))[..., None]
    usual = np.where(is_repeated, mean(by_cycle, axis=-2), drift)
    return np.asarray((by_cycle - usual).reshape(*values.shape[:-1], -1))


def _common_slopes(gram: Floats, evidence: Floats, causes: Floats, moves: Floats) -> Floats:
    """Ridge regression, in which a slope is held back unless it stands out from its own error.

    The series of one period move together, so that error is measured over the periods too.
    """
    penalties = np.diag(gram) / 100 + 1
    for _ in range(5):
        inverse = np.linalg.inv(gram + np.diag(penalties))
        slopes = inverse @ evidence
        residual = moves - np.vecmat(slopes, causes)
        alone = np.einsum("skt,st->k", causes**2, residual**2)
        together = (np.einsum("skt,st->kt", causes, residual) ** 2).sum(-1)
        variance = np.maximum(alone, together) / (np.diag(gram) + 1e-9)
        penalties = _SHRINKAGE * variance / (slopes**2 + _LEAST_VARIANCE) + 1e-6
    return np.asarray(slopes)


def _own_slopes(gram: Floats, evidence: Floats, variance: float) -> Floats:
    """Their spread over the series is what the evidence shows beyond twice that of noise."""
    information = np.diagonal(gram, axis1=1, axis2=2)
    spread = (evidence**2 - 2 * variance * information).sum(0) / (information**2).sum(0)
    penalties = variance / filled(spread).clip(_LEAST_VARIANCE) + 1e-6
    return np.asarray(np.linalg.solve(gram + np.diag(penalties), evidence[..., None])[..., 0])
