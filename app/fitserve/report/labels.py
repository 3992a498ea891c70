"""The report's parts for a model of several labels. They must read as well with 600 as with 5."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator
from scipy.sparse import csr_array
from sklearn.metrics import precision_recall_curve

from fitserve.evaluation.comparison import ClassScores, class_scores
from fitserve.report import summary
from fitserve.report.canvas import BLUE, ORANGE, BarChart, Key, Plot, as_svg, new_axes, unit_axes
from fitserve.report.evidence import HeldOut, ModelReport, cut, shuffled
from fitserve.report.influence import all_scores, importance_chart, word_weights
from fitserve.report.performance import calibration, thinned
from fitserve.report.wording import amount, counted, distinct, joined, named, percent, score
from fitserve.schema.columns import DateColumn, NumberColumn
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.tasks.metrics import Floats

_MOST_CELLS = 1_000_000
_FEWEST_PLOTTED = 10
_WEAK = 0.3
_MIX_UPS = 8
_COLUMNS, _LEVELS, _VARIED_ROWS = 12, 8, 100
_DRIVERS = 6
_LEAST_LIFT, _A_DRIVER = 0.1, 0.2
"""A driver adds so much to a label's log-odds, and this share of what its strongest does."""


def verdict(report: ModelReport) -> str:
    own, usual = report.manifest.scores.metrics, report.manifest.scores.baseline
    return (
        f"it finds {percent(own['recall'])} of the true labels, and {percent(own['precision'])} "
        f"of those that it gives are right. Its micro F1 is {score(own['f1_micro'])}, "
        f"where the baseline, always answering {report.task.usual}, gets {score(usual['f1_micro'])}"
    )


def subject(report: ModelReport) -> str:
    labels = counted(report.task.width, "label")
    return f"{summary.subject(report)} A row can get any number of its {labels}, or none."


def performance(report: ModelReport) -> dict[str, Any]:
    if not (held := report.held_out):
        return {}
    each = class_scores(report.task, report.task.sums(held, 0)[0])
    some = held.take(shuffled(len(held.rows))[: _MOST_CELLS // len(each)])
    pairs = some.truth.ravel(), some.answers.ravel(), np.repeat(some.counts, len(each))
    plots = [
        _precision_recall(report, *pairs),
        calibration(*pairs, "Every label of every row, grouped by its probability"),
        _by_size(each) if len(each) >= _FEWEST_PLOTTED else None,
        _mix_ups(report, held),
    ]
    return {
        "class_caution": _weak_labels(report, each),
        "label_scores": [(name, each[at]) for at, name in _commonest_first(report)],
        "held_out_plots": [plot for plot in plots if plot],
    }


def _weak_labels(report: ModelReport, each: list[ClassScores]) -> str:
    """Micro F1 is mostly that of the common labels, and can hide these."""
    weak = [
        f"“{name}”"
        for at, name in _commonest_first(report)
        if each[at].support and (each[at].f1 or 0) < _WEAK
    ]
    if not weak:
        return ""
    which = f", such as {joined(weak[:3])}" if weak[3:] else f": {joined(weak)}"
    return f"Its F1 is under {_WEAK} for {len(weak):,} of the {len(each):,} labels{which}."


def _commonest_first(report: ModelReport) -> list[tuple[int, str]]:
    sizes = report.class_sizes
    return sorted(enumerate(report.class_names), key=lambda each: -sizes[each[0]])


def _precision_recall(report: ModelReport, hits: Any, answers: Floats, weights: Floats) -> Plot:
    axes, own = (
        unit_axes("True labels found (recall)", "Given labels that are right (precision)"),
        report.manifest.scores.metrics,
    )
    precision, recall, _ = precision_recall_curve(hits, answers, sample_weight=weights)
    axes.plot(*thinned(recall, precision), color=BLUE)
    axes.plot(own["recall"], own["precision"], "^", color=ORANGE, markersize=9)
    keys = [
        Key("one threshold for all labels", BLUE, dashes="solid"),
        Key("each label's own, as served", ORANGE, "▲"),
    ]
    caption = (
        "A low ?threshold= in a request finds more labels, and a high one gives fewer wrong ones."
    )
    return Plot("Precision–recall curve", caption, as_svg(axes), keys)


def _by_size(each: list[ClassScores]) -> Plot:
    axes = new_axes("Rows with the label", "F1")
    points = np.transpose([(own.support, own.f1) for own in each if own.support])
    axes.semilogx(*points, "o", color=BLUE, alpha=0.55, markersize=5)
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if np.ptp(np.log10(points[0])) < 2.5 else (1,))
    )
    axes.xaxis.set_major_formatter(lambda rows, _: amount(rows))
    axes.minorticks_off()
    axes.set_ylim(-0.03, 1.03)
    caption = "Each dot is a label. If they rise to the right, the rare ones need more examples."
    return Plot("F1 by number of examples", caption, as_svg(axes))


def _mix_ups(report: ModelReport, held: HeldOut) -> BarChart | None:
    missed, extra = csr_array(held.truth & ~held.predicted), csr_array(held.predicted & ~held.truth)
    counts, names = ((missed.T * held.counts) @ extra).tocoo(), report.class_names
    bars = {
        f"{names[counts.row[at]]} → {names[counts.col[at]]}": counts.data[at]
        for at in np.argsort(-counts.data, kind="stable")[:_MIX_UPS]
        if counts.data[at] >= FEWEST_ROWS
    }
    caption = "Rows where it missed the first label, and wrongly gave the second."
    return BarChart("Commonest confusions", caption, "Rows", bars, amount) if bars else None


def drivers(report: ModelReport) -> dict[str, Any]:
    lifts = dict(_column_lifts(report))
    for _, words, weights in word_weights(report):
        lifts |= zip((f"“{word}”" for word in words), weights, strict=True)
    names, table = [*lifts], np.reshape([*lifts.values()], (len(lifts), report.task.width))
    rows = []
    for at, label in _commonest_first(report):
        own = table[:, at]
        least = max(_LEAST_LIFT, _A_DRIVER * own.max(initial=0))
        best = np.argsort(-own, kind="stable")[:_DRIVERS]
        rows.append((label, [names[each] for each in best if own[each] >= least]))
    return {"importance": importance_chart(report), "label_drivers": rows if lifts else None}


def _column_lifts(report: ModelReport) -> Iterator[tuple[str, Floats]]:
    """What giving a sample of rows one value adds to each label's mean log-odds."""
    inputs, rows = report.manifest.inputs, cut(report.columns, report.sample(_VARIED_ROWS))
    names, usual = distinct(inputs.names), all_scores(report, rows).mean(axis=0)
    for at in report.ranking[:_COLUMNS]:
        column, values = inputs.columns[at], report.columns[at]
        levels = [*column.levels(values).items()][:_LEVELS]
        tried: dict[str, Any] = {f"{names[at]}: {named(name)}": code for code, name in levels}
        if (
            not tried
            and isinstance(column, NumberColumn | DateColumn)
            and column.filled(values).any()
        ):
            low, high = np.nanquantile(values, [0.05, 0.95])
            ends = ("early", "late") if isinstance(column, DateColumn) else ("low", "high")
            tried = {f"{ends[0]} {names[at]}": low, f"{ends[1]} {names[at]}": high}
        for name, value in tried.items():
            changed = [*rows[:at], np.full_like(rows[at], value), *rows[at + 1 :]]
            yield name, all_scores(report, changed).mean(axis=0) - usual
