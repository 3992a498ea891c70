"""The intervals of a count or an amount, from how held-out rows lay around their predictions.

A distribution says how the spread changes with the mean, and the rows say how far its tails reach.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats

from fitserve.scoring.decision import Quantiles
from fitserve.tasks.metrics import Floats, Scored, quantiles

_MOST_ROWS = 50_000
_MEANS = 160
_REACH = 30
"""How many times beyond the held-out predictions the table of bounds goes."""
_LARGEST_COUNT = 100_000
_LEVELS = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.995, 0.999, 0.9999)
_SUREST = 1e-12


def fitted_quantiles(held: Scored, is_count: bool) -> Quantiles:
    held = held.take(np.random.default_rng(0).permutation(len(held.truth))[:_MOST_ROWS])
    rows, predicted = len(held.truth), held.predicted.clip(_SUREST * held.truth.mean() or _SUREST)
    levels = [level for level in _LEVELS if level <= rows / (rows + 1)] or _LEVELS[:1]
    # A new row is below the least of n others once in n + 1 times.
    tails = (0.5 + np.outer(levels, (-0.5, 0.5)) * (rows + 1) / rows).clip(0, 1)
    low, high = (float(f"{end:.1g}") for end in np.quantile(predicted, (0.01, 0.99)))
    means = np.geomspace(low / _REACH, high * _REACH, _MEANS)
    whole = is_count and bool((held.truth % 1 == 0).all() and held.truth.max() <= _LARGEST_COUNT)
    found = (_of_count if whole else _of_amount)(held.truth, predicted, held.counts, tails, means)
    return Quantiles(levels=levels, means=means, ratios=found / means, whole=whole)


def _of_count(
    truth: Floats, predicted: Floats, weights: Floats, tails: Floats, means: Floats
) -> Floats:
    """A negative binomial's quantiles, at the chances below which those shares of the rows fell."""
    # Its variance over its mean is a line in the mean.
    spreads = (truth - predicted) ** 2 / predicted - 1
    terms = np.column_stack([np.ones(len(truth)), predicted])
    roots = np.sqrt(weights * predicted) / (1 + predicted) ** 1.25
    start, slope = optimize.nnls(terms * roots[:, np.newaxis], spreads * roots)[0]

    def distribution(means: Floats) -> stats.rv_discrete:
        excess = 1e-3 + start + slope * means
        return stats.nbinom(means / excess, 1 / (1 + excess))

    own = distribution(predicted)
    # A count stands for a stretch of chances, so each row is given a random place in its own.
    places = own.cdf(truth) - np.random.default_rng(0).random(len(truth)) * own.pmf(truth)
    chances = quantiles(places, tails, weights).clip(_SUREST, 1 - _SUREST)
    return np.asarray(distribution(means).ppf(chances[..., np.newaxis]))


def _of_amount(
    truth: Floats, predicted: Floats, weights: Floats, tails: Floats, means: Floats
) -> Floats:
    """It is 0, or else a multiple of its mean when it is not. Those multiples are alike for all."""
    is_some = truth > 0
    if not is_some.any():
        return np.zeros((*tails.shape, len(means)))
    own, chances = _chances_of_any(is_some, weights, predicted, means)
    multiples = (truth * own / predicted)[is_some]
    among_some = 1 - (1 - tails[..., np.newaxis]) / chances
    found = quantiles(multiples, among_some.clip(0, 1).ravel(), weights[is_some])
    # Rounded, so that no row's own amount can be worked out.
    found = np.reshape([float(f"{each:.3g}") for each in found], among_some.shape)
    return np.where(among_some > 0, found, 0) * means / chances


def _chances_of_any(
    is_some: NDArray[np.bool_], weights: Floats, predicted: Floats, means: Floats
) -> Sequence[Floats]:
    """Of an amount above 0, at the predictions and at the means. Claims come at random."""
    if is_some.all():
        return np.ones(len(predicted)), np.ones(len(means))
    usual = np.median(predicted)

    def claims(line: Floats, values: Floats) -> Floats:
        return np.asarray(np.exp(line[0]) * (values / usual) ** line[1])

    def loss(line: Floats) -> float:
        own = claims(line, predicted)
        return float(np.average(np.where(is_some, -np.log(-np.expm1(-own)), own), weights=weights))

    line = optimize.minimize(loss, (0, 0.5), bounds=((-15, 5), (0, 1))).x
    return [-np.expm1(-claims(line, each)) for each in (predicted, means)]
