"""Models of all the series together, which learn where local forecasts go wrong.

They are fitted on many past origins, with each series on its own scale.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from fitserve.tasks.metrics import Floats, Integers
from fitserve.training.forecasting.arrays import filled, windows
from fitserve.training.forecasting.local import LocalForecasts, local_forecasts

_MOST_SERIES_CELLS, _MOST_CELLS, _MOST_EXAMPLES = 50_000, 300_000, 12_000
_FEWEST_ORIGINS, _MOST_ORIGINS = 10, 200
_FEWEST_EXAMPLES = 30
_FARTHEST = 15
"""In a series' scale. So a correction stays small beside a peak that no example had."""
_OUTLYING = 2.5
"""The trees take no error for more than so many typical ones."""
_COMMON = (0, 1, 3, 4, 8)
"""The deviations whose median over the series is a feature of the linear model too."""
_SLIGHT = 0.1
"""A feature that the examples hardly had must not get a slope that is large for it."""
_RIDGE = 200
"""In examples from different origins or series."""


def memory(periods: int, seasons: Sequence[int]) -> int:
    """How many of the latest periods a local forecast reads."""
    return min(periods, max(120, 10 * min(seasons, default=0), 4 * max(seasons, default=0)))


class GlobalModels:
    """A linear model and boosted trees, fitted on `values` of (series, period)."""

    def __init__(self, values: Floats, seasons: Sequence[int], horizon: int) -> None:
        random = np.random.default_rng(0)
        length = memory(values.shape[-1], seasons)
        values = values[~np.isnan(values[:, -length:]).all(-1)]
        values = random.permutation(values)[: max(3, _MOST_SERIES_CELLS // length)]
        self._is_fitted = False
        if not (len(values) and (origins := _origins(values.shape, length, seasons, horizon))):
            return
        local = local_forecasts(windows(values, origins, length), seasons, horizon)
        truth = windows(values, [origin + horizon for origin in origins], horizon)
        errors = (truth - local.forecast) / _random_walk_scale(local)
        known = np.isfinite(errors)
        self._is_fitted = known.sum() >= _FEWEST_EXAMPLES
        if not self._is_fitted:
            return
        some = tuple(random.permutation(np.argwhere(known))[:_MOST_EXAMPLES].T)
        linear, trees = _features(local, some)
        ridge = _RIDGE * max(1, len(linear) / known.any(-1).sum())
        self._slopes = _least_absolute(linear, errors[some], ridge)
        limit = _OUTLYING * np.quantile(np.abs(errors[some]), 0.6)
        self._trees = HistGradientBoostingRegressor(
            max_iter=40,
            max_leaf_nodes=16,
            min_samples_leaf=40,
            max_bins=63,
            max_features=0.4,
            early_stopping=False,
            random_state=0,
        ).fit(trees, errors[some].clip(-limit, limit))

    def forecasts(self, local: LocalForecasts) -> list[Floats]:
        """The local forecast as the linear model corrects it, and as the trees do."""
        if not self._is_fitted:
            return [local.forecast] * 2
        shape = local.forecast.shape
        linear, trees = _features(local, tuple(np.indices(shape).reshape(3, -1)))
        corrections = linear @ self._slopes, self._trees.predict(trees)
        scale = _random_walk_scale(local)
        return [local.forecast + scale * each.reshape(shape) for each in corrections]


def _origins(shape: Sequence[int], length: int, seasons: Sequence[int], horizon: int) -> list[int]:
    series, periods = shape
    count = int(np.clip(_MOST_CELLS // (series * length), _FEWEST_ORIGINS, _MOST_ORIGINS))
    enough = min(periods // 3, 2 * min(seasons, default=1) + 2)
    first = max(2, enough, periods - count * max(3, horizon // 2))
    # Even steps could all fall on one day of the week.
    return sorted(np.random.default_rng(0).permutation(np.arange(first, periods))[:count].tolist())


def _steps(local: LocalForecasts) -> Floats:
    return np.arange(1.0, local.forecast.shape[-1] + 1)


def _random_walk_scale(local: LocalForecasts) -> Floats:
    """How far a random walk would stray."""
    return np.asarray(local.scale * np.sqrt(_steps(local)))


def _features(local: LocalForecasts, places: tuple[Integers, ...]) -> tuple[Floats, Floats]:
    """The linear model's and the trees', for some places of (origin, series, step)."""

    def table(columns: Sequence[Floats]) -> Floats:
        shape = local.forecast.shape
        return np.column_stack([np.broadcast_to(filled(each), shape)[places] for each in columns])

    own = [(each / local.scale).clip(-_FARTHEST, _FARTHEST) for each in local.deviations]
    common = [filled(np.nanmedian(own[at], axis=-2, keepdims=True)) for at in _COMMON]
    root = np.sqrt(steps := table([_steps(local)]))
    deviations = table([*own, *common]) / root
    linear = np.hstack([deviations, deviations / root, np.ones_like(root)])
    return linear, np.hstack([deviations[:, : len(own)], steps, table(local.descriptors)])


def _least_absolute(features: Floats, errors: Floats, ridge: float) -> Floats:
    """Ridge regression, reweighted so that a large error counts by its size and not its square."""
    sizes = np.sqrt((features**2).mean(0) + _SLIGHT**2)
    features, slopes = features / sizes, np.zeros(len(sizes))
    small = np.median(np.abs(errors)) / 2 + 1e-9
    for _ in range(4):
        weights = 1 / np.maximum(np.abs(errors - features @ slopes), small)
        weighted = features.T * weights / weights.mean()
        slopes = np.linalg.solve(
            weighted @ features + ridge * np.eye(len(sizes)), weighted @ errors
        )
    return np.asarray(slopes / sizes)
