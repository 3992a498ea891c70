"""The steps by which a pipeline reads dates, and how they are compiled."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import validate_data

from fitserve.compiler.builder import Block, Builder
from fitserve.scoring.features import DatePart

Call = tuple[Any, dict[str, Any]]

PARTS = ("days", "month", "day", "weekday", "hour")

_FIELDS = {"year": "year", "month": "month", "day": "day", "weekday": "day_of_week", "hour": "hour"}
_TO_DATES: Call = pd.DataFrame.astype, {"dtype": "datetime64[s]"}
_TO_DAYS = (
    (pd.DataFrame.sub, {"other": np.datetime64(0, "s")}),
    (pd.DataFrame.truediv, {"other": np.timedelta64(86400, "s")}),
)
_TO_PART: dict[str, Call] = {
    part: (pd.DataFrame.apply, {"func": attrgetter(f"dt.{field}")})
    for part, field in _FIELDS.items()
}


def date_parts(parts: Sequence[str] = PARTS) -> Any:
    """A transformer from a frame of dates to one number for each of `parts`, or NaN if missing.

    A part is `days` (since 1970), `year`, `month`, `day`, `weekday` (0 for Monday) or `hour`. It is
    made of scikit-learn and pandas alone, so that a pickle of it opens without fitserve.
    """

    def step(method: Any, arguments: dict[str, Any]) -> Any:
        return FunctionTransformer(method, kw_args=arguments, feature_names_out="one-to-one")

    days = make_pipeline(*(step(*call) for call in _TO_DAYS))
    union = FeatureUnion([(p, days if p == "days" else step(*_TO_PART[p])) for p in parts])
    return Pipeline([("dates", step(*_TO_DATES)), ("parts", union)])


def date_function(builder: Builder, step: Any, block: Block) -> Block | None:
    """What a `FunctionTransformer` of `date_parts` makes of a block. None for any other."""

    def calls(method: Any, arguments: dict[str, Any]) -> bool:
        # Two attrgetters are never equal.
        return step.func is method and repr(step.kw_args) == repr(arguments)

    for part, call in _TO_PART.items():
        if calls(*call):
            return parts_of(builder, step, block, [part])
    # A plan holds a date as its days since 1970 all along.
    if any(calls(*call) for call in (_TO_DATES, *_TO_DAYS)):
        return parts_of(builder, step, block, ["days"])
    return None


def parts_of(builder: Builder, step: Any, block: Block, parts: Sequence[str]) -> Block:
    return Block(
        [
            slot if part == "days" else builder.add(DatePart(sources=(slot,), part=part))
            for slot in builder.dates(step, block)
            for part in parts
        ]
    )


class DateParts(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What a format-1 `model.joblib` has in place of `date_parts`. It names this module."""

    def __init__(self, parts: Sequence[str] = PARTS) -> None:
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
    return np.asarray(getattr(pd.DatetimeIndex(dates), _FIELDS[part]), dtype=np.float64)
