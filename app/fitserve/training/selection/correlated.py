"""Finds the numbers that move together, such as a latitude and a longitude along a coast.

A tree splits on one column at a time, and so needs many splits to follow their sum or their
difference. It is given their principal components too.
"""

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from fitserve.training.dataset import Dataset

_LEAST_CORRELATION = 0.7
_MOST_ROWS = 2_000
_FEW_VALUES = 20
"""A tree tells the combinations of so few apart by itself."""
# Components cost a request time, of which a wide row has none to spare.
_MOST_COLUMNS = 50
_MOST_GROUPS = 2
_LARGEST_GROUP = 4
"""A network follows a larger one better, and for less."""


def correlated_groups(data: Dataset) -> list[list[str]]:
    """The names in each small group that strong rank correlations link, the strongest first."""
    if len(data.columns) > _MOST_COLUMNS:
        return []
    step = 1 + len(data) // _MOST_ROWS
    numbers = {
        column.name: values[::step]
        for column, values in data.of_type("number", "integer")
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
