"""Counts and amounts, whose variance grows with their mean. They are judged by the deviance."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fitserve.tasks.base import Loss
from fitserve.tasks.metrics import RATIO, Floats, Scored
from fitserve.tasks.regression import Regression

_LEAST = 1e-12
"""Another model may predict 0, where a deviance is infinite."""


class Tweedie(Regression):
    """An amount that may be 0, such as a year's cost of claims: a count of amounts, added up."""

    loss: ClassVar[Loss] = "tweedie"
    variance_power = 1.5
    usual = baseline_title = "a flat rate"
    loss_metric, loss_power = "deviance", 1.0
    skill_metric = "d2"
    judged_by = ("deviance", RATIO)

    def event_share(self, truth: NDArray[Any]) -> float:
        return float(np.mean(truth > 0))

    @np.errstate(all="ignore")
    def losses(self, truth: NDArray[Any], answers: Floats) -> Floats:
        """Each row's deviance. It is not finite for a truth that the distribution cannot give."""
        means, power = np.maximum(answers[:, 0], _LEAST), self.variance_power
        ratios = truth / means
        own = np.where(ratios == 0, 0, ratios * _box_cox(ratios, 1 - power))
        return np.asarray(2 * means ** (2 - power) * (own - _box_cox(ratios, 2 - power)))

    def slopes(self, truth: Floats, values: Floats) -> Floats:
        return np.asarray(2 * (values - truth) / np.maximum(values, _LEAST) ** self.variance_power)

    def _terms(self, scored: Scored, origin: float) -> list[Any]:
        """The last four give the deviance of any flat rate, from that of one: the origin."""
        truth, power, sizes = scored.truth, self.variance_power, scored.exposures
        flat = (abs(origin) or 1.0) * (np.ones(len(truth)) if sizes is None else sizes)
        return [
            *super()._terms(scored, origin),
            *(self.losses(truth, scored.answers), truth, scored.answers[:, 0]),
            *(self.losses(truth, flat[:, np.newaxis]), flat),
            *(truth * flat ** (1 - power), flat ** (2 - power)),
        ]

    @np.errstate(all="ignore")
    def from_sums(self, totals: Floats) -> dict[str, Any]:
        rows, power = totals[..., 0, 0], self.variance_power
        deviance, actual, expected, *of_origin = np.moveaxis(totals[..., 5:, 0], -1, 0)
        at_origin, flat, first, second = of_origin
        times = actual / flat
        change = second * _box_cox(times, 2 - power) - first * _box_cox(times, 1 - power)
        return {
            "deviance": deviance / rows,
            # The share of a flat rate's deviance that is explained. Rounded, so that its own is 0.
            "d2": np.round(1 - deviance / (at_origin + 2 * change), 9) + 0.0,
            RATIO: actual / expected,
        } | super().from_sums(totals)


class Poisson(Tweedie):
    """A count."""

    loss = "poisson"
    variance_power = 1.0


class Gamma(Tweedie):
    """An amount that is always above 0."""

    loss = "gamma"
    variance_power = 2.0


def _box_cox(x: Any, power: float) -> Any:
    return (x**power - 1) / power if power else np.log(x)
