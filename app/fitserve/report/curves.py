"""Plots of a classifier's held-out probabilities: ROC, precision, recall and calibration."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn import metrics

from fitserve.report.canvas import (
    BLUE,
    INK,
    LOOKS,
    ORANGE,
    Key,
    Plot,
    as_svg,
    guide,
    new_axes,
)
from fitserve.report.classes import Group, class_groups, class_title, positive_index, threshold
from fitserve.report.evidence import HeldOut, ModelReport
from fitserve.report.wording import percent, score

Floats = NDArray[np.float64]
Hits = NDArray[np.bool_]
Contest = tuple[Group, Hits, Floats]
"""One class against the rest: which rows are in it, and their probabilities of being so."""


def curves(report: ModelReport, truth: NDArray[Any], held_out: HeldOut) -> list[Plot]:
    positive = positive_index(report)
    contests = [
        (group, group.holds(truth), held_out.answers[:, group.members[0]])
        for group in class_groups(report)
        if len(group.members) == 1 and positive in (None, group.members[0])
    ]
    contests = [contest for contest in contests if 0 < contest[1].sum() < len(truth)]
    if not contests:
        return []
    if positive is None:
        right, sureness = held_out.predicted == truth, held_out.answers.max(axis=1)
        calibration = _calibration(right, sureness, "the predicted class")
        return [_roc(contests, "a class"), _precision_recall(contests), calibration]
    group, hits, probabilities = contests[0]
    alone, name = (
        [(replace(group, look=LOOKS[0]), hits, probabilities)],
        class_title(report, positive),
    )
    return [
        _roc(alone, name),
        _precision_recall(alone),
        _calibration(hits, probabilities, name),
        _by_threshold(hits, probabilities, name, threshold(report)),
    ]


def _roc(contests: list[Contest], name: str) -> Plot:
    axes = _unit_axes("False alarms, as a share of the other rows", "Rows found (recall)")
    guide(axes, [0, 1], [0, 1])
    keys = []
    for group, hits, probabilities in contests:
        false, true, _ = metrics.roc_curve(hits, probabilities)
        keys.append(_trace(axes, group, false, true, f"area {score(metrics.auc(false, true))}"))
    caption = (
        f"How many rows of {name} are found as more false alarms are allowed. The nearer the top "
        "left corner, the better. The diagonal is guessing."
    )
    return Plot("ROC curve", caption, as_svg(axes), keys)


def _precision_recall(contests: list[Contest]) -> Plot:
    axes = _unit_axes("Rows found (recall)", "Answers that are right (precision)")
    keys = []
    for group, hits, probabilities in contests:
        precision, recall, _ = metrics.precision_recall_curve(hits, probabilities)
        average = score(metrics.average_precision_score(hits, probabilities))
        keys.append(_trace(axes, group, recall, precision, f"average precision {average}"))
    caption = "What finding more of a class costs in false alarms."
    if len(contests) == 1:
        guide(axes, [0, 1], [contests[0][1].mean()] * 2)
        caption += " The level line is guessing."
    return Plot("Precision–recall curve", caption, as_svg(axes), keys)


def _calibration(hits: Hits, probabilities: Floats, subject: str) -> Plot:
    axes = _unit_axes("Predicted probability", "Observed share")
    guide(axes, [0, 1], [0, 1])
    bins = np.minimum((probabilities * 10).astype(int), 9)
    counts = np.bincount(bins)
    filled = counts > 0
    said, seen = (np.bincount(bins, x)[filled] / counts[filled] for x in (probabilities, hits))
    # Wilson's 95% interval, which stays sound for a handful of rows.
    pull = 1.96**2 / counts[filled]
    middle, reach = seen + pull / 2, np.sqrt(pull * seen * (1 - seen) + pull**2 / 4)
    ends = (middle - reach) / (1 + pull), (middle + reach) / (1 + pull)
    axes.vlines(said, *ends, color=BLUE, linewidth=1.2, alpha=0.4)
    sizes = 8 + 110 * np.sqrt(counts[filled] / len(hits))
    axes.scatter(said, seen, s=sizes, color=BLUE, linewidths=0, zorder=3, clip_on=False)
    caption = (
        f"Rows grouped by their probability of {subject}. On the diagonal, “80%” comes true 80% "
        "of the time. The bars are 95% intervals, long where rows are few."
    )
    return Plot("Calibration", caption, as_svg(axes))


def _by_threshold(hits: Hits, probabilities: Floats, name: str, chosen: float) -> Plot:
    axes = _unit_axes("Threshold", "Precision and recall")
    precision, recall, thresholds = metrics.precision_recall_curve(hits, probabilities)
    axes.plot(*_thinned(thresholds, precision[:-1]), color=BLUE, drawstyle="steps-pre")
    axes.plot(*_thinned(thresholds, recall[:-1]), color=ORANGE, drawstyle="steps-pre", ls="dashed")
    axes.axvline(chosen, color=INK, linewidth=0.9, linestyle="dotted")
    # It gives no figures: those of the scores are from rows that had no say in the threshold.
    caption = f"A higher threshold finds fewer of the {name} rows, and raises fewer false alarms."
    keys = [
        Key("precision", BLUE, dashes="solid"),
        Key("recall", ORANGE, dashes="dashed"),
        Key(f"chosen threshold, {percent(chosen)}", dashes="dotted"),
    ]
    return Plot("Precision and recall against the threshold", caption, as_svg(axes), keys)


def _unit_axes(x_label: str, y_label: str) -> Axes:
    axes = new_axes(x_label, y_label)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: percent(share))
    return axes


def _trace(axes: Axes, group: Group, x: Floats, y: Floats, figure: str) -> Key:
    axes.plot(*_thinned(x, y), color=group.look.colour, linestyle=group.look.dashes)
    return Key(f"{group.label}: {figure}", group.look.colour, dashes=group.look.dashes)


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """At most 400 points of a curve, evenly spaced along it, so that no bend is lost."""
    way = np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0])).cumsum()
    kept = np.unique(np.searchsorted(way, np.linspace(0, way[-1], 400)))
    return x[kept], y[kept]
