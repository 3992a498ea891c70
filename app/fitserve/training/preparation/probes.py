"""Quick fits on a sample, by which preparation asks what a column or a structure is worth."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from fitserve.schema.columns import Column
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import (
    INDEPENDENT,
    Dataset,
    Positions,
    Structure,
    Target,
    TypedColumn,
    value_codes,
)
from fitserve.training.preparation.thresholds import SCREENING, STRUCTURE
from fitserve.training.recipe.sections import FeatureSettings, ModelSettings
from fitserve.training.selection.candidates import families, quick_candidates
from fitserve.training.selection.fitting import Fitter
from fitserve.training.selection.search import affordable_rows, least_loss
from fitserve.training.validation.splitters import outsized, sample_rows, splitter_for

_MOST_ROWS, _SUBSAMPLED = 3_000, 100_000
_MOST_COLUMNS, _MOST_PROBED_COLUMNS = 200, 25
_LEAST_BLOCKS = 100
_FEWEST_TEXTS = 5


@dataclass(frozen=True)
class Cost:
    """How many times the error grows under a structure's folds. It is 1 unless significant."""

    over_random: float
    """Over that of random folds."""
    over_neighbours: float
    """Over what is left of it once the errors of a row's neighbours are known."""


def subsample(values: NDArray[Any]) -> NDArray[Any]:
    """The values or, of very many, those of some rows in their order: the same in each column."""
    return values if len(values) <= _SUBSAMPLED else values[_subsampled(len(values))]


@lru_cache(maxsize=1)
def _subsampled(count: int) -> Positions:
    return np.sort(np.random.default_rng(0).choice(count, _SUBSAMPLED, replace=False))


def improves_fit(
    pair: TypedColumn,
    others: list[TypedColumn],
    target: Target,
    structure: Structure = INDEPENDENT,
    least_gain: float = SCREENING.decisive_gain,
) -> bool:
    """Whether a column cuts a quick model's loss decisively, on the rows that have a value.

    On a hard target, as little as `least_gain` will do, if the others together save no more.
    """
    others, target = others[:: 1 + len(others) // _MOST_COLUMNS], target.single
    data = Dataset.of([*others, pair], target, structure)
    if len(filled := np.flatnonzero(pair[0].filled(pair[1]))) < SCREENING.fewest_rows:
        filled = np.arange(len(data))
    rows = sample_rows(filled, _size(data), target.strata)
    if not _can_be_fitted(pair[0], pair[1][rows]):
        return False
    splitter = splitter_for(data, structure, filled)
    others = [(column, values) for column, values in others if _can_be_fitted(column, values[rows])]

    def loss(pairs: list[TypedColumn]) -> float:
        part = Dataset.of(pairs, target, structure)
        tried = families(part.take(rows), FeatureSettings(), ModelSettings(kind="linear"))
        # A linear model gets all there is to get out of words, but a number may act along a curve.
        if pair[0].type != "text":
            tried += [(each,) for each in quick_candidates(part) if each.trees]
        return least_loss(part, tried, splitter, rows)

    task, truth = target.task, target.truth[rows]
    baseline = task.losses(truth, task.baseline(truth, len(rows))).mean()
    without = loss(others) if others else baseline
    gain = np.clip(1 - without / (baseline or 1), least_gain, SCREENING.decisive_gain)
    return bool(loss([*others, pair]) < (1 - gain) * without)


class Probe:
    """Measures what structures cost, on the strongest columns and on the target as one number."""

    def __init__(self, features: Collection[TypedColumn], target: Target) -> None:
        outcome = Target(target.name, _as_number(target.single))

        def weakness(pair: TypedColumn) -> float:
            codes = deciles(subsample(pair[1]))
            return float(codes.max()) - _spread(codes, subsample(outcome.truth))

        if len(features) > _MOST_PROBED_COLUMNS:
            features = sorted(features, key=weakness)[:_MOST_PROBED_COLUMNS]
        self.data = Dataset.of(features, outcome)
        self._random: dict[bytes, Floats] = {}

    def cost_of(self, structure: Structure) -> Cost:
        rows = _sample(self.data, structure)
        data, structure = self.data.take(rows), structure.take(rows)
        pairs = zip(data.schema.columns, data.columns, strict=True)
        if not (filled := [pair for pair in pairs if _can_be_fitted(*pair)]):
            return Cost(1, 1)
        fitter = Fitter(Dataset.of(filled, data.target))
        misses = _misses(fitter, structure)
        tested = np.flatnonzero(~np.isnan(misses))
        misses, keys = misses[tested], np.asarray(structure.keys)[tested]
        if structure.validation.by_groups:
            # Knowing a group's other rows is all that random folds add, so those need no fit.
            return Cost(1, _known(misses, _of_groups(misses, value_codes(keys))))
        if (sample := rows.tobytes()) not in self._random:
            self._random[sample] = _misses(fitter, INDEPENDENT)
        gains = misses**2 - self._random[sample][tested] ** 2
        return Cost(_ratio(misses, gains, gains), _known(misses, _of_adjacent(misses, keys)))


def predicts(values: NDArray[Any], target: Target, rows: Any = slice(None)) -> bool:
    """Whether, of the `rows` that have these values, those with one are significantly alike."""
    codes, sides = value_codes(values), target.task.measures(target.truth[rows])
    ranks = (side * 1.0 if side.dtype == bool else stats.rankdata(side) for side in sides)
    spreads = (_spread(codes, own) for own in ranks if np.ptp(own))
    chance = stats.chi2.sf(max(spreads, default=0), codes.max())
    return bool(chance * target.task.width < SCREENING.p_value)


def deciles(values: NDArray[Any]) -> Positions:
    """Numbers as the tenth of the rows that each falls in, and other values as their codes."""
    if values.dtype.kind != "f":
        return value_codes(values)
    return value_codes(stats.rankdata(np.nan_to_num(values), "min") * 10 // (len(values) + 1))


def _can_be_fitted(column: Column, values: NDArray[Any]) -> bool:
    """A sample may miss a sparse column's values, and a text's terms must recur."""
    return bool(column.filled(values).sum() >= (_FEWEST_TEXTS if column.type == "text" else 1))


def _spread(codes: Positions, numbers: Floats) -> float:
    """Of the numbers' means between the codes. By luck it is about the count of codes."""
    return float((np.bincount(codes, stats.zscore(numbers)) ** 2 / np.bincount(codes)).sum())


def _as_number(target: Target) -> Floats:
    """One number a row, which a few rows cannot swamp."""
    numbers = target.truth
    if target.task.prediction_type is str:
        # Classes have no order, so they are assigned by size to two sides.
        return np.asarray(np.argsort(np.argsort(-np.bincount(numbers)))[numbers] % 2, dtype=float)
    low, high = np.quantile(numbers, [0.01, 0.99])
    margin = (high - low) / 4 or np.inf
    return np.asarray(numbers.clip(low - margin, high + margin), dtype=float)


def _misses(fitter: Fitter, structure: Structure) -> Floats:
    """Each row's error under the better quick model, or NaN where it was never held out."""
    data, found = fitter.data, []
    for candidate in quick_candidates(data):
        found.append(np.full(len(data), np.nan))
        for fold in splitter_for(data, structure).folds():
            answers = fitter.held_out(candidate, fold)[:, 0]
            found[-1][fold.test] = data.target.truth[fold.test] - answers
    return min(found, key=lambda misses: float(np.nansum(misses**2)))


def _of_groups(misses: Floats, groups: Positions) -> Floats:
    """The mean error of each row's group without it, drawn towards 0."""
    return np.asarray((np.bincount(groups, misses)[groups] - misses) / np.bincount(groups)[groups])


def _of_adjacent(misses: Floats, times: Positions) -> Floats:
    """The errors of the row before each one and of the row after it."""
    order = np.lexsort((np.random.default_rng(0).random(len(times)), times))
    return np.convolve(misses[order], [1, 0, 1])[1:-1][np.argsort(order)]


def _known(misses: Floats, neighbours: Floats) -> float:
    share = (misses @ neighbours) / (neighbours @ neighbours or 1)
    gains = misses**2 - (misses - share * neighbours) ** 2
    # Each pair of neighbours is in the products of both.
    return _ratio(misses, gains, misses * neighbours, counted=2)


def _ratio(misses: Floats, gains: Floats, evidence: Floats, counted: int = 1) -> float:
    """The error over what the gains leave of it, if the evidence is significantly above 0."""
    error = evidence.std() * np.sqrt(counted * len(evidence))
    if evidence.sum() <= STRUCTURE.standard_errors * error:
        return 1
    return float(1 / np.sqrt(max(1 - gains.sum() / (misses @ misses), 1e-6)))


def _sample(data: Dataset, structure: Structure) -> Positions:
    """Whole groups or stretches of time, since it is a row's neighbours that predict it."""
    assert structure.keys is not None
    size, blocks = _size(data), structure.keys
    rows = np.arange(len(data))
    if structure.validation.by_groups:
        # Holding out all guests at once would show only that they are unlike the customers.
        rows = rows[~outsized(blocks)]
        blocks = value_codes(blocks[rows])
    if len(rows) <= size:
        return rows
    if structure.validation.by_time:
        blocks = np.argsort(np.argsort(blocks, kind="stable")) * _LEAST_BLOCKS // size
    count = blocks.max() + 1
    wanted = max(_LEAST_BLOCKS, count * size // len(rows))
    rows = rows[np.isin(blocks, np.linspace(0, count - 1, wanted).round())]
    return sample_rows(rows, size, data.target.strata)


def _size(data: Dataset) -> int:
    return min(_MOST_ROWS, affordable_rows(data))
