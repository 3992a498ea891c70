"""The inputs that are known ahead, as the numbers whose slopes a forecast learns."""

import math
from collections.abc import Iterator

import numpy as np

from fitserve.errors import CannotTrain
from fitserve.schema.columns import CategoryColumn, Column
from fitserve.schema.columns.base import Values
from fitserve.scoring.features import Clip, Feature, Lookup, Scale
from fitserve.training.forecasting.series import Series

_MOST_FEATURES, _MOST_BENT, _MOST_LEVELS = 120, 12, 15
_FEW_VALUES = 10


def features_of(series: Series) -> list[Feature]:
    """Steps of the plan, each of one column."""
    bends = len(series.inputs) <= _MOST_BENT
    features = [
        feature
        for at in series.inputs
        for feature in _of_column(at, series.schema.columns[at], series.data.columns[at], bends)
    ]
    if len(features) > _MOST_FEATURES:
        raise CannotTrain(
            f"A forecast takes up to {_MOST_FEATURES} inputs, with one for each common value of a "
            f"category, and this table has {len(features):,}. Leave some out with --drop."
        )
    return features


def _of_column(at: int, column: Column, values: Values, bends: bool) -> Iterator[Feature]:
    """A number's line may bend twice, since both cold and heat raise demand."""
    if isinstance(column, CategoryColumn):
        counts = np.bincount(values)
        # Most days have no holiday's name, so where training had no value, that is one too.
        unknown = {} if column.nullable else {column.missing_code: math.nan}
        for code in np.argsort(-counts, kind="stable")[1 : np.count_nonzero(counts)][:_MOST_LEVELS]:
            yield Lookup(sources=(at,), keys=(code, *unknown), values=(1, *unknown.values()))
        return
    yield Scale(sources=(at,))
    if bends and len(np.unique(known := values[~np.isnan(values)])) > _FEW_VALUES:
        low, high = np.quantile(known, [1 / 3, 2 / 3])
        yield Clip(sources=(at,), low=-math.inf, high=low)
        yield Clip(sources=(at,), low=high, high=math.inf)
