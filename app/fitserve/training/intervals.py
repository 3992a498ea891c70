"""Makes a regression's intervals of its held-out errors, and measures what they cover.

This is conformal prediction with normalised errors. A small model learns how large a row's error
tends to be, and a level's factor is a quantile of the errors divided by that size.
Counts and amounts err more upwards than down, and have theirs in `quantiles`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder

from fitserve.compiler.compile import (
    Compiled,
    add_error_model,
    add_quantiles,
    compile_pipeline,
    with_prediction,
)
from fitserve.compiler.dates import date_parts
from fitserve.compiler.frames import to_frame
from fitserve.report.evidence import HeldOut
from fitserve.schema.columns import CategoryColumn
from fitserve.scoring.decision import Intervals
from fitserve.scoring.steps import Floats
from fitserve.store.manifest import Coverage, Scores
from fitserve.tasks.metrics import quantiles
from fitserve.training.dataset import Dataset, Positions, value_codes
from fitserve.training.quantiles import fitted_quantiles

REPORTED_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
_PARTS = 5
_MOST_FITTED_ROWS, _MOST_FITTED_CELLS = 20_000, 500_000
_ROWS_A_LEAF = 30
_MOST_TREES = 60
_LEAST_SIZE = 0.01
"""As a share of the mean error. The gamma loss cannot take an error of 0."""


class _Trial(NamedTuple):
    """Three sets of held-out rows: for the errors' sizes, for the factors, and for the coverage."""

    fitted: Positions
    calibrating: Positions
    tested: Positions


_Outcome = tuple[Compiled, list[Positions], list[list[Floats]]]
"""The model with its intervals and, for each trial, its tested rows and their bounds by level."""


def with_intervals(
    pipeline: Any, data: Dataset, held: HeldOut, scores: Scores
) -> tuple[Compiled, Scores]:
    """The compiled regression with its intervals, and its scores with their coverage."""
    compiled = compile_pipeline(pipeline, data.schema, data.columns)
    add = _by_prediction if data.task.variance_power else _by_error_size
    compiled, tested, bounds = add(compiled, data, held)
    if not tested:
        return compiled, scores
    rows = held.take(np.concatenate(tested))
    by_level = zip(REPORTED_LEVELS, np.concatenate(bounds, axis=1), strict=True)
    coverage = tuple(coverage_of(level, rows.truth, own, rows.weights) for level, own in by_level)
    return compiled, scores.model_copy(update={"coverage": coverage})


def _by_prediction(compiled: Compiled, data: Dataset, held: HeldOut) -> _Outcome:
    tested, bounds, is_count = [], [], data.task.loss == "poisson"
    for trial in _trials(data, held):
        own = fitted_quantiles(held.take(np.append(trial.fitted, trial.calibrating)), is_count)
        tested.append(trial.tested)
        values = held.predicted[trial.tested]
        bounds.append([own.bounds(values, values, level) for level in REPORTED_LEVELS])
    return add_quantiles(compiled, data.schema, fitted_quantiles(held, is_count)), tested, bounds


def _by_error_size(compiled: Compiled, data: Dataset, held: HeldOut) -> _Outcome:
    errors = _Errors(data, held)
    tested, sizes, bounds = [], [], []
    # The last model is served. One of all rows would be better than those that set the factors.
    for trial in sorted(_trials(data, held), key=lambda trial: len(trial.fitted)):
        model = errors.fit(trial.fitted)
        own = errors.intervals(trial.calibrating, errors.sizes(model, trial.calibrating))
        tested.append(trial.tested)
        sizes.append(size := errors.sizes(model, trial.tested))
        values = errors.predicted[trial.tested]
        bounds.append([own.bounds(values, size, level) for level in REPORTED_LEVELS])
    if tested:
        intervals = errors.intervals(np.concatenate(tested), np.concatenate(sizes))
    else:
        model = errors.fit(rows := np.arange(len(held.rows)))
        intervals = errors.intervals(rows, errors.sizes(model, rows))
    return add_error_model(compiled, data.schema, data.columns, model, intervals), tested, bounds


class _Errors:
    """The errors of held-out rows. `rows` are positions among those."""

    def __init__(self, data: Dataset, held: HeldOut) -> None:
        self._data = data
        self._least = 0.0 if data.target.truth.min() >= 0 else -np.inf
        self.predicted, self._weights = held.predicted, held.counts / held.counts.mean()
        self._errors = np.abs(held.truth - self.predicted.clip(self._least))
        columns = [*(values[held.rows] for values in data.columns), self.predicted]
        self._frame = to_frame(with_prediction(data.schema, self.predicted), columns)

    def fit(self, rows: Positions) -> Pipeline:
        """A model of how large the errors are. With few rows it has no split, and one size."""
        most = min(_MOST_FITTED_ROWS, _MOST_FITTED_CELLS // self._frame.shape[1])
        rows = np.random.default_rng(0).permutation(rows)[:most]
        errors = self._errors[rows] / (self._errors.mean() or 1)
        trees = HistGradientBoostingRegressor(
            loss="gamma",
            max_iter=int(np.clip(len(rows) // 15, 1, _MOST_TREES)),
            max_leaf_nodes=8,
            min_samples_leaf=_ROWS_A_LEAF,
            l2_regularization=_ROWS_A_LEAF,
            max_bins=64,
            early_stopping=False,
            random_state=0,
        )
        frame = self._frame.iloc[rows]
        model = Pipeline([("columns", self._encoder(frame)), ("trees", trees)])
        return model.fit(frame, errors.clip(_LEAST_SIZE))

    def sizes(self, model: Pipeline, rows: Positions) -> Floats:
        return np.asarray(model.predict(self._frame.iloc[rows]))

    def intervals(self, rows: Positions, sizes: Floats) -> Intervals:
        return calibrated(self._errors[rows] / sizes, self._least, self._weights[rows])

    def _encoder(self, frame: Any) -> ColumnTransformer:
        """A category becomes its rank by count, since rare and unseen ones tend to err most."""
        # The trees fail on a column that holds only missing values.
        data, filled = self._data, set(frame.columns[frame.notna().any()])

        def names(*types: str) -> list[str]:
            return [column.name for column, _ in data.of_type(*types) if column.name in filled]

        ranked = {
            column.name: _by_count(column, values)
            for column, values in data.of_type("category")
            if isinstance(column, CategoryColumn) and column.name in filled
        }
        ranks = OrdinalEncoder(
            categories=[*ranked.values()],
            handle_unknown="use_encoded_value",
            unknown_value=max(map(len, ranked.values()), default=0),
        )
        branches = [
            ("categories", ranks, [*ranked]),
            ("numbers", "passthrough", [*names("number", "integer", "boolean"), frame.columns[-1]]),
            ("dates", date_parts(), names("date")),
        ]
        return ColumnTransformer([branch for branch in branches if branch[2]])


def _by_count(column: CategoryColumn, values: Positions) -> Any:
    counts = np.bincount(values, minlength=column.missing_code)[: column.unseen_code]
    names = [column.categories[code] for code in np.argsort(-counts, kind="stable")]
    return np.array([*names, np.nan], dtype=object)


def _trials(data: Dataset, held: HeldOut) -> Iterator[_Trial]:
    """Groups stay whole, and in time the rows that set a width come before those that test it."""
    count, keys = len(held.rows), data.structure.keys
    keys = np.arange(count) if keys is None else keys[held.rows]
    in_time = data.structure.validation.by_time
    if in_time:
        part = np.searchsorted(np.sort(keys), keys) * _PARTS // count
    elif held.fold.max() > 1:
        part = held.fold
    else:
        part = value_codes(keys) % _PARTS
    if len(np.unique(part)) < 3:
        part = np.arange(count) * _PARTS // count
    part = np.unique(part, return_inverse=True)[1]
    parts = int(part.max()) + 1
    for tested in range(2 if in_time else 0, parts if parts > 2 else 0):
        calibrating = (tested - 1) % parts
        fitted = part < calibrating if in_time else (part != tested) & (part != calibrating)
        yield _Trial(*map(np.flatnonzero, (fitted, part == calibrating, part == tested)))


def calibrated(ratios: Floats, least: float, weights: Floats | None = None) -> Intervals:
    """A new row's error over its size is at most the kth smallest of n, k times in n + 1."""
    count = len(ratios)
    ranks = np.unique(count + 1 - np.geomspace(1, count, 100).round().astype(int))
    factors = quantiles(ratios, (ranks - 0.5) / count, weights)
    return Intervals(
        levels=(ranks / (count + 1)).tolist(),
        # Rounded, so that no row's own error can be worked out.
        factors=[float(f"{ratio:.3g}") for ratio in factors],
        least=least,
    )


def coverage_of(
    level: float, truth: Floats, bounds: Floats, weights: Floats | None = None
) -> Coverage:
    lower, upper = bounds.T
    inside, widths = (lower <= truth) & (truth <= upper), upper - lower
    weights = np.ones(len(truth)) if weights is None else weights
    is_wide = widths >= quantiles(widths, 0.75, weights)
    return Coverage(
        level=level,
        covered=np.average(inside, weights=weights),
        noisiest=np.average(inside[is_wide], weights=weights[is_wide]),
        width=float(f"{np.average(widths, weights=weights):.3g}"),
    )
