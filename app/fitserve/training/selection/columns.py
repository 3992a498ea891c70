"""Which of a dataset's columns suit which features: codes, rare values and correlated numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from fitserve.schema.columns import CategoryColumn
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Dataset, Positions, TypedColumn

RARE = 5
"""A value of an open category with fewer rows than this is rare, like one never seen."""

_MOST_MEANS = 60
MANY_VALUES = 30

_LEAST_CORRELATION = 0.7
_CORRELATED_ROWS = 2_000
_FEW_VALUES = 20
"""A tree tells the combinations of so few apart by itself."""
# Components cost a request time, of which a wide row has none to spare.
_MOST_CORRELATED = 50
_MOST_GROUPS = 2
_LARGEST_GROUP = 4
"""A network follows a larger one better, and for less."""

_LEAST_CODES = 10
_ROWS_A_CODE = 2
_STANDARD_ERRORS = 3


def categories_of(data: Dataset) -> list[tuple[CategoryColumn, NDArray[Any]]]:
    return [(c, values) for c, values in data.of_type("category") if isinstance(c, CategoryColumn)]


def names_of(data: Dataset, *types: str) -> list[str]:
    return [column.name for column, _ in unconstrained(data, *types)]


def unconstrained(data: Dataset, *types: str) -> list[TypedColumn]:
    return [pair for pair in data.of_type(*types) if pair[0].name not in data.monotonic]


def of_many_values(data: Dataset, names: list[str]) -> list[str]:
    columns = dict(zip(data.schema.names, data.columns, strict=True))
    return [name for name in names if len(np.unique(columns[name])) > MANY_VALUES]


def has_many_codes(data: Dataset) -> bool:
    return bool(of_many_values(data, may_be_codes(data)))


def worth_means(data: Dataset) -> list[str]:
    """The categories of over two values. With many classes, only the largest of them."""
    by_size = sorted(categories_of(data), key=lambda pair: -len(pair[0].categories))
    names = [column.name for column, _ in by_size if len(column.categories) > 2]
    return names[: _MOST_MEANS // data.width if data.width > 2 else None]


def share_of_rare(data: Dataset) -> float:
    """The largest share of rows in which one open category has a rare value."""
    counts = (np.bincount(values) for column, values in categories_of(data) if not column.closed)
    return max((float(own[own < RARE].sum()) / len(data) for own in counts), default=0.0)


def correlated_groups(data: Dataset) -> list[list[str]]:
    """The names in each small group that strong rank correlations link, the strongest first.

    A tree splits on one column at a time, and so needs many splits to follow the sum or the
    difference of such numbers, as of a latitude and a longitude along a coast.
    """
    if len(data.columns) > _MOST_CORRELATED:
        return []
    step = 1 + len(data) // _CORRELATED_ROWS
    numbers = {
        column.name: values[::step]
        for column, values in unconstrained(data, "number", "integer")
        if len(np.unique(values[::step])) > _FEW_VALUES
    }
    if not numbers:
        return []
    frame = pd.DataFrame(numbers)
    links = frame.corr("spearman").abs().fillna(0).to_numpy() - np.eye(len(numbers))
    _, group = connected_components(links > _LEAST_CORRELATION)
    strongest = dict.fromkeys(group[np.argsort(-links.max(axis=1), kind="stable")])
    groups = [[*frame.columns[group == each]] for each in strongest]
    return [names for names in groups if 1 < len(names) <= _LARGEST_GROUP][:_MOST_GROUPS]


def may_be_codes(data: Dataset) -> list[str]:
    """The whole numbers that may name things, and so deserve a category's encoding.

    Their values recur, and the target differs between neighbouring ones: at all, if they are strewn
    thinly, and else clearly and about as much as between any two.
    """
    found = []
    for column, values in unconstrained(data, "integer"):
        distinct = np.unique(values[~np.isnan(values)])
        if _LEAST_CODES <= len(distinct) <= len(values) / _ROWS_A_CODE:
            near, far = (own.mean() for own in steps(values, data.task.measures(data.target.truth)))
            error, is_strewn = np.sqrt(3 / len(distinct)), np.ptp(distinct) > 3 * len(distinct)
            if near > (error if is_strewn else max(_STANDARD_ERRORS * error, far / 2)):
                found.append(column.name)
    return found[: _MOST_MEANS // data.width]


def steps(values: NDArray[Any], measures: Iterable[NDArray[Any]]) -> tuple[Floats, Floats]:
    """How the measures' means move from each value to the next, and in a random order of values.

    Each step is squared and divided by what noise alone gives, less 1.
    """
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    found = [(np.bincount(codes, each) / counts, each.var()) for each in measures]
    means, noise = np.array([own for own, _ in found]), sum(own for _, own in found) or 1

    def along(order: Positions) -> Floats:
        by_chance = noise * (1 / counts[order[1:]] + 1 / counts[order[:-1]])
        return np.asarray((np.diff(means[:, order]) ** 2).sum(axis=0) / by_chance - 1)

    order = np.arange(len(counts))
    return along(order), along(np.random.default_rng(0).permutation(order))
