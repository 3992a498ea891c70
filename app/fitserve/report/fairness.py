"""The results for each group of a protected column, as the report and the commands show them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitserve.evaluation.fairness import FEWEST_IN_GROUP, Group, GroupTally
from fitserve.report.evidence import ModelReport
from fitserve.report.wording import amount, distinct, joined, named, percent
from fitserve.schema.cells import coded
from fitserve.store.manifest import Protected
from fitserve.tasks.metrics import SHARES

_FIGURES = {
    "selection_rate": ("Selection rate", "the share that is predicted to be {positive}"),
    "actual_rate": ("Actual rate", "the share that really is"),
    "error_rate": ("Error rate", ""),
    "false_positive_rate": (
        "False positive rate",
        "the share of the other rows that is taken for {positive}",
    ),
    "false_negative_rate": ("False negative rate", "the share of {positive} rows that is missed"),
    "calibration_gap": ("Calibration gap", "the mean probability minus the share that came true"),
    "labels_given": ("Labels given", "how many a row gets, on average"),
    "labels_true": ("True labels", "how many it has"),
    "precision": ("Precision", "the share of the given labels that are right"),
    "recall": ("Recall", "the share of the true labels that are found"),
    "mean_prediction": ("Mean prediction", ""),
    "mean_actual": ("Mean actual", ""),
    "mae": ("MAE", "the mean absolute error"),
    "bias": ("Bias", "the mean prediction minus the mean actual value"),
}


@dataclass(frozen=True)
class GroupTable:
    protected: Protected
    groups: Sequence[Group]

    @property
    def names(self) -> list[str]:
        return distinct((group.value for group in self.groups), 60)

    @property
    def figures(self) -> dict[str, list[tuple[str, str]]]:
        """By a figure's title, each group's value and interval."""
        return {_title(key): [_cells(key, each) for each in self.groups] for key in self._keys}

    @property
    def remark(self) -> str:
        name, proxies = f"“{named(self.protected.name)}”", self.protected.proxies
        few = f"{name} has no two groups of {FEWEST_IN_GROUP} rows to show. " * (not self.groups)
        if not proxies:
            return f"{few}In training, no single feature was a proxy for {name}."
        ties = joined([f"“{named(each)}” ({tie:.2f})" for each, tie in proxies.items()])
        return f"{few}The closest proxies for {name}, by Cramér's V from 0 to 1: {ties}."

    def legend(self, positive: str | None) -> str:
        known = (_FIGURES[key] for key in dict.fromkeys(k.partition(":")[0] for k in self._keys))
        text = " ".join(f"{title}: {meaning}." for title, meaning in known if meaning)
        return text.format(positive=positive or "that class")

    @property
    def _keys(self) -> list[str]:
        """In the task's order, which the group with the most figures has."""
        fullest = sorted(self.groups, key=lambda group: -len(group.metrics))
        return [*dict.fromkeys(key for group in fullest for key in group.metrics)]


def group_tables(report: ModelReport) -> list[GroupTable]:
    """From the held-out rows, for each protected column that the table had."""
    tables, held = [], report.held_out
    for protected in report.manifest.protected:
        if held and protected.name in report.protected:
            keys = np.asarray(coded(report.groups).codes[held.rows]) if report.groups else None
            tally = GroupTally(report.task, protected)
            tally.add(report.protected[protected.name][held.rows], held, keys)
            tables.append(GroupTable(protected, tally.groups()))
    return tables


def _title(key: str) -> str:
    figure, _, label = key.partition(":")
    return _FIGURES[figure][0] + (f" of {named(label)}" if label else "")


def _cells(key: str, group: Group) -> tuple[str, str]:
    if key not in group.metrics:
        return "–", "too few rows"
    numbers = [group.metrics[key], *group.intervals.get(key, ())]
    if key == "calibration_gap":
        value, *ends = (f"{number:+z.1%}".replace("-", "−") for number in numbers)
    else:
        value, *ends = map(percent if key.partition(":")[0] in SHARES else amount, numbers)
    return value, " to ".join(ends) or "too few cases"
