"""The plain sentences that open the report."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from fitserve.report.classes import class_sizes, class_title, positive_index, threshold
from fitserve.report.evidence import ModelReport
from fitserve.report.labels import distinct
from fitserve.report.readings import held_out_how, other_readings
from fitserve.report.wording import amount, audience, counted, joined, named, percent
from fitserve.store.manifest import RANDOM, Manifest

CAUTIONS = {"near_perfect", "few_rows", "threshold", "leak", "not_converged"}
"""The kinds of note that stand out in the opening. The others are for the page's end."""

_SKEW = 4
"""Classes count as skewed when the largest has this many times the rows of the smallest."""
_DRIVERS = 3
_A_DRIVER = 0.1
"""The least share of the strongest column's influence that a column needs to be named."""


def verdict(report: ModelReport) -> str:
    """How good the model is, at what it was tuned for, and for whom."""
    manifest = report.manifest
    metrics, whom = manifest.scores.metrics, audience(manifest.scores.validation or RANDOM)
    is_tuned = manifest.miss_cost or report.tuned_for or threshold(report) != 0.5
    if is_tuned and {"precision", "recall"} <= metrics.keys():
        return _of_the_positive_class(report, whom)
    if "accuracy" in metrics:
        return _of_accuracy(manifest, whom)
    if "mae" in metrics:
        return _of_errors(manifest, whom)
    rows = counted(manifest.rows, "row")
    return f"This model was checked on {rows}, but how often it is right was not measured."


def opening(report: ModelReport, shares: NDArray[np.float64]) -> list[str]:
    """What follows the verdict. `shares` are the columns' shares of all influence."""
    manifest = report.manifest
    target = f"“{named(manifest.target)}”" if manifest.target else "its target"
    inputs = counted(len(manifest.inputs.columns), "column")
    said = f"It predicts {target} from {inputs}, using {manifest.estimator}."
    if len(shares) > 1 and shares.any():
        names = distinct(manifest.inputs.names)
        strongest = np.argsort(-shares, kind="stable")[: min(_DRIVERS, len(shares) - 1)]
        least = _A_DRIVER * shares.max()
        drivers = [f"“{names[position]}”" for position in strongest if shares[position] >= least]
        said += f" It goes mostly by {joined(drivers)}."
    if not manifest.scores.metrics:
        return [said]
    rows = counted(manifest.rows, "row")
    return [said, f"The data has {rows}. {_dropped(manifest)}"]


def method(manifest: Manifest) -> str:
    scores = manifest.scores
    said = [f"The scores come from {scores.method}.", *held_out_how(scores)]
    return " ".join([*said, *other_readings(scores)])


def cautions(report: ModelReport) -> list[str]:
    """What a reader must know before trusting the figures."""
    said = [named(note.message, 500) for note in report.notes if note.code in CAUTIONS]
    if report.manifest.scores.beats_baseline is False:
        said.append("This model does no better than the baseline, which ignores every column.")
    sizes = class_sizes(report)
    if sizes.any() and sizes.max() >= _SKEW * sizes.min():
        large, small = (
            f"{class_title(report, int(index))} has {percent(sizes[index] / sizes.sum())}"
            for index in (sizes.argmax(), sizes.argmin())
        )
        said.append(
            f"The classes are skewed: {large} of the rows and {small}. Accuracy flatters such "
            "data, so judge the model by each class's precision and recall."
        )
    return said


def decision_rule(report: ModelReport) -> str:
    positive = positive_index(report)
    if positive is None or not report.scorer.has_probabilities:
        return ""
    name, least = class_title(report, positive), percent(threshold(report))
    return f"The model answers {name} when that is at least {least} probable."


def _of_the_positive_class(report: ModelReport, whom: str) -> str:
    metrics = report.manifest.scores.metrics
    name = class_title(report, report.manifest.decision.positive)
    finds = f"it finds {percent(metrics['recall'])} of the {name} rows"
    right = f"{percent(metrics['precision'])} of its {name} answers are right"
    if miss_cost := report.manifest.miss_cost:
        costs = metrics["cost"], report.manifest.scores.baseline["cost"]
        own, usual = (f"{1000 * cost:,.0f}" for cost in costs)
        return (
            f"On {whom} {finds}, and {right}. It was tuned for the least cost: at {miss_cost:g} "
            f"for a miss and 1 for a false alarm, 1,000 rows cost {own}, against {usual} if all "
            "got the same answer."
        )
    match report.tuned_for:
        case ("recall", least):
            return f"On {whom} {finds}, and was tuned to find {percent(least)}. In return, {right}."
        case ("precision", least):
            return f"On {whom} {right}, and it was tuned for {percent(least)}. In return, {finds}."
    return f"On {whom} {finds}, and {right}."


def _of_accuracy(manifest: Manifest, whom: str) -> str:
    metrics, baseline = manifest.scores.metrics, manifest.scores.baseline
    said = f"On {whom} it gets {percent(metrics['accuracy'])} right"
    if "accuracy" in baseline:
        usual = percent(baseline["accuracy"])
        said += f", where the baseline, always answering the commonest class, gets {usual}"
    return f"{said}."


def _of_errors(manifest: Manifest, whom: str) -> str:
    metrics, baseline = manifest.scores.metrics, manifest.scores.baseline
    said = f"On {whom} its predictions are off by {amount(metrics['mae'])} on average"
    if "mae" in baseline:
        usual = amount(baseline["mae"])
        said += f", where the baseline, always answering the mean, is off by {usual}"
    if metrics.get("r2", 0) > 0:
        said += f". It explains {percent(metrics['r2'])} of the variance"
    return f"{said}."


def _dropped(manifest: Manifest) -> str:
    if not manifest.dropped:
        return "No column was dropped."
    by_reason = defaultdict(list)
    for column in manifest.dropped[:8]:
        by_reason[named(column.reason, 200).rstrip(".")].append(f"“{named(column.name)}”")
    parts = [f"{joined(names)} ({reason})" for reason, names in by_reason.items()]
    if more := len(manifest.dropped[8:]):
        parts.append(f"and {more:,} more")
    return f"Dropped: {'; '.join(parts)}."
