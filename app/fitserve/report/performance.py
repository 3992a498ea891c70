"""Where a model is right and wrong: tables and plots of its answers for held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn import metrics

from fitserve.evaluation.comparison import class_scores
from fitserve.evaluation.intervals import wilson
from fitserve.report.balance import balance_plots
from fitserve.report.canvas import (
    BLUE,
    INK,
    LOOKS,
    MUTED,
    ORANGE,
    UP,
    Group,
    Key,
    Plot,
    as_svg,
    class_groups,
    fits,
    guide,
    new_axes,
    unit_axes,
)
from fitserve.report.evidence import HeldOut, ModelReport, shuffled
from fitserve.report.wording import amount, counted, named, percent, score
from fitserve.schema.privacy import blurred, public_range
from fitserve.tasks.metrics import Floats, quantiles

Hits = NDArray[np.bool_]
OneVsRest = tuple[Group, Hits, Floats]
"""One class against the rest: which rows are in it, and their probabilities of being so."""

_POINTS = 800
_SPARSE = (
    "Most rows have 0, so one row's error is mostly chance, and even a good model removes little "
    "of it. Judge it by whether the actual values follow the expected (predicted) ones here."
)


def classification(report: ModelReport) -> dict[str, Any]:
    if not (held := report.held_out):
        return {}
    groups, names, truth = class_groups(report, 12), report.class_names, held.truth
    said = np.array([group.holds(held.predicted) for group in groups])
    scores = class_scores(report.task, report.task.sums(held, 0)[0])
    return {
        "class_scores": [(names[at], scores[at]) for at in report.largest_classes(40)],
        "confusion": [
            (each.label, [*map(round, said @ (held.counts * each.holds(truth)))]) for each in groups
        ],
        "held_out_plots": _curves(report, held),
    }


def _curves(report: ModelReport, held: HeldOut) -> list[Plot]:
    positive, weights = report.task.positive, held.counts
    classes = [
        (group, hits, held.answers[:, group.members[0]])
        for group in class_groups(report)
        if len(group.members) == 1 and positive in (None, group.members[0])
        if 0 < (hits := group.holds(held.truth)).mean() < 1
    ]
    if not classes:
        return []
    if positive is None:
        right, sureness = held.predicted == held.truth, held.answers.max(axis=1)
        return [
            _roc(classes, weights, "a class"),
            _precision_recall(classes, weights),
            calibration(right, sureness, weights, "Rows grouped by their top probability"),
        ]
    [(group, hits, probabilities)], name = classes, report.class_title(positive)
    alone = [(replace(group, look=LOOKS[0]), hits, probabilities)]
    return [
        _roc(alone, weights, name),
        _precision_recall(alone, weights),
        calibration(hits, probabilities, weights, f"Rows grouped by their probability of {name}"),
        _by_threshold(hits, probabilities, weights, name, report.threshold),
    ]


def _roc(classes: list[OneVsRest], weights: Floats, name: str) -> Plot:
    axes = unit_axes("False alarms, as a share of the other rows", "Rows found (recall)")
    guide(axes, [0, 1], [0, 1])
    keys = []
    for group, hits, probabilities in classes:
        false, true, _ = metrics.roc_curve(hits, probabilities, sample_weight=weights)
        keys.append(_trace(axes, group, false, true, f"area {score(metrics.auc(false, true))}"))
    caption = (
        f"How many rows of {name} are found as more false alarms are allowed. The nearer the top "
        "left corner, the better. The diagonal is guessing."
    )
    return Plot("ROC curve", caption, as_svg(axes), keys)


def _precision_recall(classes: list[OneVsRest], weights: Floats) -> Plot:
    axes = unit_axes("Rows found (recall)", "Answers that are right (precision)")
    keys = []
    for group, hits, probabilities in classes:
        precision, recall, _ = metrics.precision_recall_curve(
            hits, probabilities, sample_weight=weights
        )
        average = score(metrics.average_precision_score(hits, probabilities, sample_weight=weights))
        keys.append(_trace(axes, group, recall, precision, f"average precision {average}"))
    caption = "What finding more of a class costs in false alarms."
    if len(classes) == 1:
        guide(axes, [0, 1], [np.average(classes[0][1], weights=weights)] * 2)
        caption += " The level line is guessing."
    return Plot("Precision–recall curve", caption, as_svg(axes), keys)


def calibration(hits: Hits, probabilities: Floats, weights: Floats, grouped: str) -> Plot:
    axes = unit_axes("Predicted probability", "Observed share")
    guide(axes, [0, 1], [0, 1])
    bins = np.minimum((probabilities * 10).astype(int), 9)
    filled = np.bincount(bins) > 0
    counts, expected, actual, squares = (
        np.bincount(bins, weights * x)[filled] for x in (1, probabilities, hits, weights)
    )
    said, seen = expected / counts, actual / counts
    # Rows of unequal weights are worth fewer equal ones.
    ends = np.transpose([*map(wilson, seen, counts**2 / squares)])
    axes.vlines(said, *ends, color=BLUE, linewidth=1.2, alpha=0.4)
    sizes = 8 + 110 * np.sqrt(counts / counts.sum())
    axes.scatter(said, seen, s=sizes, color=BLUE, linewidths=0, zorder=3, clip_on=False)
    caption = (
        f"{grouped}. On the diagonal, “80%” comes true 80% of the time. The bars are 95% "
        "intervals, long where rows are few."
    )
    return Plot("Calibration", caption, as_svg(axes))


def _by_threshold(
    hits: Hits, probabilities: Floats, weights: Floats, name: str, chosen: float
) -> Plot:
    axes = unit_axes("Threshold", "Precision and recall")
    precision, recall, thresholds = metrics.precision_recall_curve(
        hits, probabilities, sample_weight=weights
    )
    axes.plot(*thinned(thresholds, precision[:-1]), color=BLUE, drawstyle="steps-pre")
    axes.plot(*thinned(thresholds, recall[:-1]), color=ORANGE, drawstyle="steps-pre", ls="dashed")
    axes.axvline(chosen, color=INK, linewidth=0.9, linestyle="dotted")
    # It gives no figures: those of the scores are from rows that had no say in the threshold.
    caption = f"A higher threshold finds fewer of the {name} rows, and raises fewer false alarms."
    keys = [
        Key("precision", BLUE, dashes="solid"),
        Key("recall", ORANGE, dashes="dashed"),
        Key(f"chosen threshold, {percent(chosen)}", dashes="dotted"),
    ]
    return Plot("Precision and recall against the threshold", caption, as_svg(axes), keys)


def _trace(axes: Axes, group: Group, x: Floats, y: Floats, figure: str) -> Key:
    axes.plot(*thinned(x, y), color=group.look.colour, linestyle=group.look.dashes)
    return Key(f"{group.label}: {figure}", group.look.colour, dashes=group.look.dashes)


def thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """At most 400 points of a curve, evenly spaced along it, so that no bend is lost."""
    way = np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0])).cumsum()
    kept = np.unique(np.searchsorted(way, np.linspace(0, way[-1], 400)))
    return x[kept], y[kept]


def regression(report: ModelReport) -> dict[str, Any]:
    if not (held := report.held_out):
        return {}
    is_amount = report.task.variance_power or report.manifest.exposure
    plots = balance_plots(report, held) if is_amount else []
    # Where most rows have no claim, one row's error says only whether it had one.
    is_sparse = plots and (held.truth == 0).mean() > 0.5
    if is_sparse:
        return {"held_out_plots": plots, "reading": _SPARSE}
    return {"held_out_plots": plots + _errors(report, held)}


def _errors(report: ModelReport, held: HeldOut) -> list[Plot]:
    target, truth, answers = report.manifest.target, held.truth, held.predicted
    name = named(target) if target and fits(f"Predicted {target}", UP) else "value"
    shown = shuffled(len(truth))[:_POINTS]
    some = f" A sample of {len(shown):,} rows is shown." if len(shown) < len(truth) else ""
    some += " The few most extreme values are drawn at the edge."
    residuals = truth - answers
    dots: dict[str, Any] = {"color": BLUE, "alpha": 0.45, "markersize": 4}

    against = new_axes(f"Actual {name}", f"Predicted {name}")
    actual, said, off = (blurred(each[shown], each) for each in (truth, answers, residuals))
    against.plot(actual, said, "o", **dots)
    ends = [min(actual.min(), said.min()), max(actual.max(), said.max())]
    guide(against, ends, ends)

    scatter = new_axes(f"Predicted {name}", "Actual minus predicted")
    scatter.plot(said, off, "o", **dots)
    guide(scatter, [said.min(), said.max()], [0, 0])

    sizes = new_axes("Actual minus predicted", "Rows")
    reach = max(map(abs, public_range(residuals))) or 1.0
    within_reach = residuals.clip(-reach, reach)
    sizes.hist(
        within_reach, 31, range=(-reach, reach), weights=held.weights, color=BLUE, rwidth=0.9
    )
    sizes.axvline(0, color=MUTED, linewidth=0.8)
    half, most = map(amount, quantiles(np.abs(residuals), [0.5, 0.9], held.weights))
    diagonal = f"The diagonal is a perfect prediction.{some}"
    band = f"A curve is a pattern that it misses. A funnel is usual for counts and amounts.{some}"
    within = f"Half of the predictions are within {half} of the truth, and 90% within {most}."
    return [
        Plot("Predicted against actual", diagonal, as_svg(against)),
        Plot("Residuals", band, as_svg(scatter)),
        Plot("Size of the errors", within, as_svg(sizes)),
    ]


def loss_plot(losses: Sequence[float]) -> Plot:
    axes = new_axes("Epoch", "Training loss")
    epochs = np.unique(np.linspace(1, len(losses), 500).round().astype(int))
    axes.plot(epochs, np.asarray(losses)[epochs - 1], color=BLUE, marker="o", markevery=[0, -1])
    axes.set_ylim(bottom=0)
    caption = (
        f"The loss went from {score(losses[0])} to {score(losses[-1])} in "
        f"{counted(len(losses), 'epoch')}. A curve that is still falling would gain from more."
    )
    return Plot("Loss for each epoch", caption, as_svg(axes))
