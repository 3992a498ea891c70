"""Plots of the data itself: along the sigmoid, as a scatter matrix and among decision regions."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.special import expit, logit

from fitserve.report.canvas import (
    ACROSS,
    INK,
    MUTED,
    Group,
    Key,
    Lettering,
    Plot,
    as_svg,
    class_groups,
    guide,
    new_axes,
    plain_ticks,
)
from fitserve.report.evidence import ModelReport, cut, shuffled
from fitserve.report.influence import log_odds
from fitserve.report.scales import Scale, first_scales, jitter
from fitserve.report.wording import percent
from fitserve.schema.columns import NumberColumn
from fitserve.schema.privacy import blurred
from fitserve.store.manifest import SPLIT
from fitserve.tasks.metrics import Floats

_POINTS = 300


class _Drawn:
    """A sample of the rows, topped up so that a small class can still be seen."""

    def __init__(self, report: ModelReport, truth: NDArray[Any]) -> None:
        self.groups, order = class_groups(report), shuffled(len(truth))
        firsts = [order[group.holds(truth[order])][:20] for group in self.groups]
        self.rows = rows = np.unique(np.concatenate([order[:_POINTS], *firsts]))
        self.truth = truth[rows]
        self._note = f" A sample of {len(rows)} rows is shown." if len(rows) < len(truth) else ""

    def points(self, axes: Axes, x: Floats, y: Floats, size: float = 4.2) -> None:
        for group in self.groups:
            own, look = group.holds(self.truth), group.look
            axes.plot(x[own], y[own], look.marker, color=look.colour, markersize=size, alpha=0.7)

    def histograms(self, axes: Axes, scale: Scale) -> None:
        edges = np.linspace(scale.low, scale.high, 19)
        for group in self.groups:
            counts, _ = np.histogram(scale.places[group.holds(self.truth)], edges)
            axes.stairs(counts, edges, color=group.look.colour, fill=True, alpha=0.25)
            axes.stairs(counts, edges, color=group.look.colour, linestyle=group.look.dashes)
        axes.set_yticks([])

    def plot(self, title: str, caption: str, axes: Axes, *keys: Key) -> Plot:
        classes = [group.key for group in self.groups]
        return Plot(title, caption + self._note, as_svg(axes), [*classes, *keys])


def class_plots(report: ModelReport) -> dict[str, Any]:
    if report.truth is None:
        return {}
    drawn = _Drawn(report, report.truth)
    plots = _regions(report, drawn), _matrix(report, drawn), _sigmoid(report)
    return {"data_plots": [plot for plot in plots if plot]}


def _sigmoid(report: ModelReport) -> Plot | None:
    held, positive = report.held_out, report.task.positive
    if held is None or positive is None:
        return None
    if log_odds(report, cut(report.columns, report.sample(20))) is None:
        return None
    # The served model's own scores would part the rows that it was fitted on too neatly.
    drawn = _Drawn(report, held.truth)
    scores = logit(held.answers[:, positive].clip(1e-15, 1 - 1e-15))
    # Where one column decides the score, an exact one would give a row's value away.
    scores = blurred(scores[drawn.rows], scores)
    name = report.class_title(positive)
    axes = new_axes("Score (log-odds)", "Probability")
    axes.yaxis.set_major_formatter(lambda share, _: percent(share))
    along = np.linspace(min(scores.min(), -5), max(scores.max(), 5), 200)
    guide(axes, [along[0], along[-1]], [report.threshold] * 2)
    axes.plot(along, expit(along), color=INK, linewidth=1.3)
    drawn.points(axes, scores, (drawn.truth == positive) + jitter(len(scores), 0.04))
    caption = (
        f"The curve turns a row's score into its probability of {name}, and the level line is the "
        "threshold. Each held-out row lies at its score: at the top if it is of that class, at the "
        "bottom if not."
    )
    return drawn.plot("The sigmoid", caption, axes)


def _matrix(report: ModelReport, drawn: _Drawn) -> Plot | None:
    columns = report.manifest.inputs.columns
    numbers = [place for place in report.ranking if isinstance(columns[place], NumberColumn)]
    scales = first_scales(report, numbers, drawn.rows, 4)
    if len(scales) < 2:
        return None
    size, lettering = len(scales), Lettering()
    names = lettering.fit([scale.name for scale in scales], 4.2 / size)
    figure = Figure(figsize=(4.9, 4.5))
    grid = figure.add_gridspec(size, size, left=0.13, bottom=0.11, right=0.99, top=0.99)
    for down, across in np.argwhere(np.tri(size)).tolist():
        axes, x, y = figure.add_subplot(grid[down, across]), scales[across], scales[down]
        plain_ticks(axes, 3)
        axes.set_xlim(x.low, x.high)
        axes.tick_params(
            labelbottom=bool(down == size - 1), labelleft=bool(across == 0), labelsize=7.5
        )
        if x is y:
            drawn.histograms(axes, x)
        else:
            drawn.points(axes, x.places, y.places, size=3)
            axes.set_ylim(y.low, y.high)
        if down == size - 1:
            axes.set_xlabel(names[across])
        if across == 0:
            axes.set_ylabel(names[down])
    caption = "The strongest number columns in pairs, with a histogram of each on the diagonal."
    return drawn.plot("Scatter matrix", caption, axes, *lettering.keys)


def _regions(report: ModelReport, drawn: _Drawn) -> Plot | None:
    scales = first_scales(report, report.ranking, drawn.rows, 2)
    if len(scales) < 2:
        return None
    x, y = sorted(scales, key=lambda scale: (not scale.levels, scale.position))
    lettering = Lettering()
    x_name, y_name = lettering.fit([x.name, y.name], ACROSS)
    axes = new_axes(x_name, y_name, height=3.9)
    _shade(axes, report, drawn.groups, x, y)
    drawn.points(axes, x.places, y.places)
    keys = []
    if held := report.held_out:
        ringed, meaning = held.rows, "test row"
        if report.manifest.scores.validation != SPLIT:
            ringed = held.rows[held.predicted != held.truth]
            meaning = "wrong when it was a test row"
        marked = np.isin(drawn.rows, ringed)
        ring: dict[str, Any] = {"markersize": 7.5, "fillstyle": "none", "markeredgewidth": 0.6}
        axes.plot(x.places[marked], y.places[marked], "o", color=INK, **ring)
        keys.append(Key(meaning, glyph="○"))
    axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
    axes.grid(visible=False)
    x.label(axes.xaxis, lettering, ACROSS)
    y.label(axes.yaxis, lettering, ACROSS, rotation=90, va="center")
    caption = "The tint is the class that the model answers there."
    if len(report.columns) > 2:
        caption += (
            " The other columns are held at typical values, so a row on the wrong tint may "
            "still be predicted rightly."
        )
    return drawn.plot("Decision regions", caption, axes, *keys, *lettering.keys)


def _shade(axes: Axes, report: ModelReport, groups: list[Group], x: Scale, y: Scale) -> None:
    """Tint the region in which each group wins, and draw its edge."""
    width = len(report.columns) + report.task.width
    side = min(72, math.isqrt(2_000_000 // width))
    across, up = np.meshgrid(x.grid(side), y.grid(side))
    rows = report.typical_rows(across.size)
    rows[x.position][:], rows[y.position][:] = x.values(across.ravel()), y.values(up.ravel())
    chances = report.scorer.many(rows)
    if (positive := report.task.positive) is not None:
        chances[:, positive] *= 1 - report.threshold
        chances[:, 1 - positive] *= report.threshold
    # A linear model's edge is straight in logarithms, so it is found exactly between grid points.
    best = np.log([chances[:, group.members].max(axis=1) + 1e-300 for group in groups])
    for number, group in enumerate(groups):
        lead = (best[number] - np.delete(best, number, axis=0).max(axis=0)).reshape(across.shape)
        if lead.max() > 0:
            axes.contourf(across, up, lead, [0, 1e3], colors=[group.look.colour], alpha=0.14)
        if lead.max() > 0 > lead.min():
            axes.contour(across, up, lead, [0], colors=[MUTED], linewidths=0.7)
