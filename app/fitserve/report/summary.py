"""The plain sentences that open the report."""

from collections import defaultdict

from fitserve.report.classes import class_names, class_sizes, positive_index, threshold
from fitserve.report.findings import Findings
from fitserve.report.readings import held_out_how, other_readings
from fitserve.report.wording import amount, audience, counted, joined, named, percent
from fitserve.store.manifest import RANDOM, Manifest

CAUTIONS = {"near_perfect"}
"""The kinds of note that stand out in the opening."""

_SKEW = 4
"""Classes count as skewed when the largest has this many times the rows of the smallest."""


def opening(findings: Findings) -> list[str]:
    manifest = findings.manifest
    target = f"“{named(manifest.target)}”" if manifest.target else "its target"
    inputs = counted(len(manifest.inputs.columns), "column")
    rows = counted(manifest.rows, "row")
    what = f"This model predicts {target} from {inputs}, using {manifest.estimator}."
    if not manifest.scores.metrics.keys() & {"accuracy", "mae"}:
        return [f"{what} It was checked on {rows}, but how often it is right was not measured."]
    readings = " ".join([*held_out_how(manifest.scores), *other_readings(manifest.scores)])
    return [
        f"{what} {_verdict(manifest)}",
        *([readings] if readings else []),
        f"The data has {rows}, and the scores come from {manifest.scores.method}. "
        + _dropped(manifest),
    ]


def cautions(findings: Findings) -> list[str]:
    """What a reader must know before trusting the figures."""
    said = [named(note.message, 500) for note in findings.notes if note.kind in CAUTIONS]
    if findings.manifest.scores.beats_baseline is False:
        said.append("This model does no better than the baseline, which ignores every column.")
    sizes, names = class_sizes(findings), class_names(findings)
    if sizes.any() and sizes.max() >= _SKEW * sizes.min():
        large, small = (
            f"“{names[index]}” has {percent(sizes[index] / sizes.sum())}"
            for index in (sizes.argmax(), sizes.argmin())
        )
        said.append(
            f"The classes are skewed: {large} of the rows and {small}. Accuracy flatters such "
            "data, so judge the model by each class's precision and recall."
        )
    return said


def decision_rule(findings: Findings) -> str:
    positive = positive_index(findings)
    if positive is None:
        return "The model answers with its most probable class."
    name, least = class_names(findings)[positive], amount(threshold(findings))
    return f"The model answers “{name}” when that probability is at least {least}."


def _verdict(manifest: Manifest) -> str:
    metrics, baseline = manifest.scores.metrics, manifest.scores.baseline
    whom = f"On {audience(manifest.scores.validation or RANDOM)}"
    if "accuracy" in metrics:
        verdict = f"{whom} it gets {percent(metrics['accuracy'])} right"
        if "accuracy" in baseline:
            usual = percent(baseline["accuracy"])
            verdict += f", where the baseline, always answering the commonest class, gets {usual}"
        return f"{verdict}."
    verdict = f"{whom} its predictions are off by {amount(metrics['mae'])} on average"
    if "mae" in baseline:
        usual = amount(baseline["mae"])
        verdict += f", where the baseline, always answering the mean, is off by {usual}"
    if metrics.get("r2", 0) > 0:
        verdict += f". It explains {percent(metrics['r2'])} of the variance"
    return f"{verdict}."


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
