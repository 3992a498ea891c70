"""The report's tables: bar charts, each class's scores and the confusion matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_fscore_support

from fitserve.report.classes import class_groups, class_names, largest_classes
from fitserve.report.evidence import ModelReport


@dataclass(frozen=True)
class Bar:
    label: str
    value: float


@dataclass(frozen=True)
class BarChart:
    """It is set as a table, so that the browser wraps a label of any length or script."""

    title: str
    caption: str
    heading: str
    bars: list[Bar]
    written: Callable[[float], str]


@dataclass(frozen=True)
class ClassScores:
    """A share with nothing to be a share of is NaN."""

    label: str
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class ConfusionRow:
    """The rows of one true class, counted by the class that was predicted."""

    label: str
    counts: list[int]


def class_scores(
    report: ModelReport, truth: NDArray[Any], predicted: NDArray[Any]
) -> list[ClassScores]:
    names, shown = class_names(report), largest_classes(report, 40)
    found = precision_recall_fscore_support(
        truth, predicted, labels=shown, average=None, zero_division=np.nan
    )
    return [
        ClassScores(names[index], precision, recall, f1, int(rows))
        for index, precision, recall, f1, rows in zip(shown, *found, strict=True)
    ]


def confusion(
    report: ModelReport, truth: NDArray[Any], predicted: NDArray[Any]
) -> list[ConfusionRow]:
    groups = class_groups(report, 12)
    rows = []
    for group in groups:
        answers = predicted[group.holds(truth)]
        rows.append(ConfusionRow(group.label, [int(g.holds(answers).sum()) for g in groups]))
    return rows
