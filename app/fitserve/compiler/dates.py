"""The transformer by which a pipeline reads dates."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data


class DateParts(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns each date column into one number for each of `parts`, with NaN for a gap.

    A part is `days` (since 1970), `year`, `month`, `day`, `weekday` (0 for Monday) or `hour`.
    """

    def __init__(self, parts: Sequence[str] = ("days", "month", "day", "weekday", "hour")) -> None:
        self.parts = parts

    def fit(self, X: Any, y: Any = None) -> Self:
        validate_data(self, X, skip_check_array=True)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        columns = np.asarray(X, dtype="datetime64[s]").T
        return np.column_stack([_part(dates, part) for dates in columns for part in self.parts])

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        if input_features is None:
            unnamed = [f"x{position}" for position in range(self.n_features_in_)]
            input_features = getattr(self, "feature_names_in_", unnamed)
        names = [f"{name} {part}" for name in input_features for part in self.parts]
        return np.array(names, dtype=object)


def _part(dates: NDArray[Any], part: str) -> NDArray[np.float64]:
    if part == "days":
        return np.where(np.isnat(dates), np.nan, dates.astype(np.int64) / 86400)
    field = "day_of_week" if part == "weekday" else part
    return np.asarray(getattr(pd.DatetimeIndex(dates), field), dtype=np.float64)
