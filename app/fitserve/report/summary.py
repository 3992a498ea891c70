"""The plain sentences that open the report."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from fitserve.report.evidence import ModelReport
from fitserve.report.wording import (
    amount,
    audience,
    constraints,
    counted,
    distinct,
    fitted_how,
    held_out_how,
    joined,
    named,
    other_readings,
    percent,
)
from fitserve.store.manifest import RANDOM, Manifest
from fitserve.tasks.metrics import RATIO

CAUTIONS = {
    *("near_perfect", "few_rows", "threshold", "rare_event", "one_season", "leak", "not_converged")
}
"""The kinds of note that stand out in the opening. The others are for the page's end."""

_SKEW = 4
"""Classes count as imbalanced when the largest has this many times the rows of the smallest."""
_DRIVERS = 3
_A_DRIVER = 0.1
"""The least share of the strongest column's influence that a column needs to be named."""


def verdict(report: ModelReport, of_scores: Callable[[ModelReport], str]) -> str:
    """How good the model is, at what it was tuned for, and for whom."""
    scores, rows = report.manifest.scores, counted(report.manifest.rows, "row")
    if scores.metrics:
        return f"On {audience(scores.validation or RANDOM)} {of_scores(report)}."
    return f"This model was checked on {rows}, but how often it is right was not measured."


def subject(report: ModelReport) -> str:
    """What it predicts, and from what."""
    manifest, shares = report.manifest, report.shares
    target = f"“{named(manifest.target)}”" if manifest.target else "its target"
    inputs = counted(len(manifest.inputs.columns), "column")
    if manifest.added:
        inputs += f" and {len(manifest.added):,} more that it computes or looks up"
    said = f"It predicts {target} from {inputs}, using {manifest.estimator}."
    if len(shares) > 1 and shares.any():
        names = distinct(manifest.inputs.names)
        strongest = report.ranking[: min(_DRIVERS, len(shares) - 1)]
        least = _A_DRIVER * shares.max()
        drivers = [f"“{names[position]}”" for position in strongest if shares[position] >= least]
        said += f" It relies most on {joined(drivers)}."
    if manifest.loss not in (None, "squared") or manifest.exposure or manifest.weight:
        said += f" {fitted_how(manifest)}"
    return said


def opening(manifest: Manifest) -> list[str]:
    """The paragraphs after the subject. One may be empty."""
    data = f"The data has {counted(manifest.rows, 'row')}. {_dropped(manifest)}"
    return [" ".join(constraints(manifest)), data] if manifest.scores.metrics else []


def method(manifest: Manifest) -> str:
    scores = manifest.scores
    said = [f"The scores come from {scores.method}.", *held_out_how(scores)]
    return " ".join([*said, *other_readings(scores)])


def cautions(report: ModelReport) -> list[str]:
    """What a reader must know before trusting the figures."""
    said = [named(note.message, 500) for note in report.notes if note.code in CAUTIONS]
    if report.manifest.scores.beats_baseline is False:
        usual = report.task.usual
        said.append(f"This model does no better than the baseline, always answering {usual}.")
    return said


def skew(report: ModelReport) -> dict[str, Any]:
    sizes = report.class_sizes
    if not sizes.any() or sizes.max() < _SKEW * sizes.min():
        return {}
    large, small = (
        f"{report.class_title(int(index))} has {percent(sizes[index] / sizes.sum())}"
        for index in (sizes.argmax(), sizes.argmin())
    )
    return {
        "class_caution": f"The classes are imbalanced: {large} of the rows and {small}. Accuracy "
        "flatters such data, so judge the model by each class's precision and recall."
    }


def decision_rule(report: ModelReport) -> str:
    positive = report.task.positive
    if positive is None or not report.scorer.has_probabilities:
        return ""
    name, least = report.class_title(positive), percent(report.threshold)
    return f"The model answers {name} when that is at least {least} probable."


def of_classes(report: ModelReport) -> str:
    metrics, miss_cost = report.manifest.scores.metrics, report.task.miss_cost
    is_tuned = miss_cost or report.tuned_for or report.threshold != 0.5
    if not (is_tuned and {"precision", "recall"} <= metrics.keys()):
        usual = _baseline(report, "accuracy", "gets", percent)
        return f"it gets {percent(metrics['accuracy'])} right{usual}"
    name = report.class_title(report.manifest.decision.positive)
    finds = f"it finds {percent(metrics['recall'])} of the {name} rows"
    right = f"{percent(metrics['precision'])} of its {name} answers are right"
    if miss_cost:
        costs = metrics["cost"], report.manifest.scores.baseline["cost"]
        own, usual = (f"{1000 * cost:,.0f}" for cost in costs)
        return (
            f"{finds}, and {right}. It was tuned for the least cost: at {miss_cost:g} for a miss "
            f"and 1 for a false alarm, 1,000 rows cost {own}, against {usual} if all got the same "
            "answer"
        )
    match report.tuned_for:
        case ("recall", least):
            return f"{finds}, and was tuned to find {percent(least)}. In return, {right}"
        case ("precision", least):
            return f"{right}, and it was tuned for {percent(least)}. In return, {finds}"
    return f"{finds}, and {right}"


def of_errors(report: ModelReport) -> str:
    metrics, usual = report.manifest.scores.metrics, _baseline(report, "mae", "is off by", amount)
    if {"d2", RATIO} <= metrics.keys():
        return (
            f"its error (deviance) is {percent(abs(metrics['d2']))} "
            f"{'below' if metrics['d2'] >= 0 else 'above'} that of one flat rate for all rows, "
            f"and the actual total is {percent(metrics[RATIO])} of the predicted one"
        )
    said = f"its predictions are off by {amount(metrics['mae'])} on average{usual}"
    if metrics.get("r2", 0) > 0:
        said += f". It explains {percent(metrics['r2'])} of the variance"
    return said


def _baseline(report: ModelReport, metric: str, verb: str, written: Callable[[float], str]) -> str:
    if (value := report.manifest.scores.baseline.get(metric)) is None:
        return ""
    return f", where the baseline, always answering {report.task.usual}, {verb} {written(value)}"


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
