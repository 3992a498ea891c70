"""Plots of the data itself: along the sigmoid, as a scatter matrix and among decision regions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.special import expit

from fitserve.report.canvas import INK, MUTED, Key, Plot, as_svg, guide, new_axes, plain_ticks
from fitserve.report.classes import Group, class_groups, class_names, positive_index, threshold
from fitserve.report.findings import Findings
from fitserve.report.influence import log_odds
from fitserve.report.rows import nameable_codes, sample, shuffled, take, typical_rows
from fitserve.report.wording import amount, named
from fitserve.schema.columns import BooleanColumn, CategoryColumn, NumberColumn

Floats = NDArray[np.float64]

_POINTS = 300


def sigmoid_plot(findings: Findings, truth: NDArray[Any]) -> Plot | None:
    rows, positive = sample(findings, _POINTS), positive_index(findings)
    if positive is None or (odds := log_odds(findings, take(findings, rows))) is None:
        return None
    scores, name = odds[:, 0], named(class_names(findings)[positive], 24)
    axes = new_axes("Score (log-odds)", f"Probability of “{name}”")
    along = np.linspace(min(scores.min(), -5), max(scores.max(), 5), 200)
    guide(axes, [along[0], along[-1]], [threshold(findings)] * 2)
    axes.plot(along, expit(along), color=INK, linewidth=1.3)
    groups = class_groups(findings)
    _points(axes, groups, truth[rows], scores, (truth[rows] == positive) + _jitter(len(rows), 0.04))
    caption = (
        "The curve turns a row's score into its probability, and the level line is the threshold. "
        f"Each row lies at its score: at the top if it is “{name}”, at the bottom if not."
    )
    return Plot("The sigmoid", caption + _sampled(rows, truth), as_svg(axes), _keys(groups))


def scatter_matrix(findings: Findings, truth: NDArray[Any], ranking: list[int]) -> Plot | None:
    columns = findings.manifest.inputs.columns
    rows, groups = shuffled(len(truth))[:_POINTS], class_groups(findings)
    numbers = [place for place in ranking if isinstance(columns[place], NumberColumn)]
    scales = _scales(findings, numbers, rows, 4)
    if len(scales) < 2:
        return None
    size = len(scales)
    figure = Figure(figsize=(4.9, 4.5))
    grid = figure.add_gridspec(size, size, left=0.11, bottom=0.1, right=0.99, top=0.99)
    for down, across in np.argwhere(np.tri(size)).tolist():
        axes, x, y = figure.add_subplot(grid[down, across]), scales[across], scales[down]
        plain_ticks(axes, 3)
        axes.set_xlim(x.low, x.high)
        axes.tick_params(
            labelbottom=bool(down == size - 1), labelleft=bool(across == 0), labelsize=7.5
        )
        if x is y:
            _histograms(axes, groups, truth[rows], x)
        else:
            _points(axes, groups, truth[rows], x.places, y.places, size=3)
            axes.set_ylim(y.low, y.high)
        if down == size - 1:
            axes.set_xlabel(named(x.name, 64 // size))
        if across == 0:
            axes.set_ylabel(named(y.name, 64 // size))
    caption = "The strongest number columns in pairs, with a histogram of each on the diagonal."
    return Plot("Scatter matrix", caption + _sampled(rows, truth), as_svg(axes), _keys(groups))


def decision_regions(findings: Findings, truth: NDArray[Any], ranking: list[int]) -> Plot | None:
    rows, groups = shuffled(len(truth))[:_POINTS], class_groups(findings)
    scales = _scales(findings, ranking, rows, 2)
    if len(scales) < 2:
        return None
    x, y = sorted(scales, key=lambda scale: (not scale.levels, scale.position))
    axes = new_axes(named(x.name), named(y.name, 32), height=3.8)
    _shade(axes, findings, groups, x, y)
    _points(axes, groups, truth[rows], x.places, y.places)
    keys = _keys(groups)
    if held_out := findings.held_out:
        ringed, meaning = held_out.rows, "test row"
        if len(held_out.rows) == len(truth):
            ringed = held_out.rows[held_out.predicted != truth[held_out.rows]]
            meaning = "wrong when it was a test row"
        marked = np.isin(rows, ringed)
        ring: dict[str, Any] = {"markersize": 7.5, "fillstyle": "none", "markeredgewidth": 0.6}
        axes.plot(x.places[marked], y.places[marked], "o", color=INK, **ring)
        keys.append(Key(meaning, INK, "○"))
    axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
    axes.grid(visible=False)
    x.label(axes.xaxis)
    y.label(axes.yaxis, rotation=90, va="center")
    caption = "The tint is the class that the model answers there."
    if len(ranking) > 2:
        caption += (
            " The other columns are held at typical values, so a row on the wrong tint may "
            "still be predicted rightly."
        )
    return Plot("Decision regions", caption + _sampled(rows, truth), as_svg(axes), keys)


@dataclass(frozen=True)
class _Scale:
    """A column laid along an axis. Its categories, if it has any, stand at 0, 1, 2 and so on."""

    position: int
    name: str
    places: Floats
    low: float
    high: float
    levels: dict[int, str]

    def values(self, places: Floats) -> NDArray[Any]:
        """What the model is given for each place on the axis."""
        if not self.levels:
            return places
        nearest = places.round().clip(0, len(self.levels) - 1).astype(int)
        return np.asarray(np.take(list(self.levels), nearest))

    def label(self, axis: Axis, **text: Any) -> None:
        if self.levels:
            names = [named(name, 50 // len(self.levels)) for name in self.levels.values()]
            axis.set_ticks(range(len(names)), names, **text)


def _scales(findings: Findings, ranking: list[int], rows: NDArray[Any], count: int) -> list[_Scale]:
    """The first few columns that can be laid along an axis."""
    scales: list[_Scale] = []
    for position in ranking:
        column, values = findings.manifest.inputs.columns[position], findings.columns[position]
        if isinstance(column, NumberColumn):
            known = values[rows][~np.isnan(values[rows])]
            if len(known) and 0 < (margin := np.ptp(known) / 20) < math.inf:
                ends = known.min() - margin, known.max() + margin
                scales.append(_Scale(position, column.name, values[rows], *ends, {}))
        elif 2 <= len(levels := _levels(column, values)) <= 6:
            places = np.full(len(rows), np.nan)
            for place, code in enumerate(levels):
                places[values[rows] == code] = place
            places += _jitter(len(rows), 0.38, seed=position)
            scales.append(_Scale(position, column.name, places, -0.5, len(levels) - 0.5, levels))
        if len(scales) == count:
            break
    return scales


def _levels(column: object, values: NDArray[Any]) -> dict[int, str]:
    if isinstance(column, CategoryColumn):
        return {code: column.categories[code] for code in sorted(nameable_codes(column, values))}
    return {0: "false", 1: "true"} if isinstance(column, BooleanColumn) else {}


def _shade(axes: Axes, findings: Findings, groups: list[Group], x: _Scale, y: _Scale) -> None:
    """Tint the region in which each group wins, and draw its edge."""
    width = len(findings.columns) + len(findings.manifest.classes or ())
    side = min(72, math.isqrt(2_000_000 // width))
    across, up = np.meshgrid(np.linspace(x.low, x.high, side), np.linspace(y.low, y.high, side))
    rows = typical_rows(findings, side * side)
    rows[x.position][:], rows[y.position][:] = x.values(across.ravel()), y.values(up.ravel())
    chances = findings.scorer.many(rows)
    if (positive := positive_index(findings)) is not None:
        chances[:, positive] *= 1 - threshold(findings)
        chances[:, 1 - positive] *= threshold(findings)
    # A linear model's edge is straight in logarithms, so it is found exactly between grid points.
    best = np.log([chances[:, group.members].max(axis=1) + 1e-300 for group in groups])
    for number, group in enumerate(groups):
        lead = (best[number] - np.delete(best, number, axis=0).max(axis=0)).reshape(side, side)
        if lead.max() > 0:
            axes.contourf(across, up, lead, [0, 1e3], colors=[group.look.colour], alpha=0.14)
        if lead.max() > 0 > lead.min():
            axes.contour(across, up, lead, [0], colors=[MUTED], linewidths=0.7)


def _points(
    axes: Axes, groups: list[Group], truth: NDArray[Any], x: Floats, y: Floats, size: float = 4.2
) -> None:
    for group in groups:
        own, look = group.holds(truth), group.look
        axes.plot(x[own], y[own], look.marker, color=look.colour, markersize=size, alpha=0.7)


def _histograms(axes: Axes, groups: list[Group], truth: NDArray[Any], scale: _Scale) -> None:
    edges = np.linspace(scale.low, scale.high, 19)
    for group in groups:
        counts, _ = np.histogram(scale.places[group.holds(truth)], edges)
        axes.stairs(counts, edges, color=group.look.colour, fill=True, alpha=0.25)
        axes.stairs(counts, edges, color=group.look.colour, linestyle=group.look.dashes)
    axes.set_yticks([])


def _jitter(count: int, reach: float, seed: int = 0) -> Floats:
    return np.random.default_rng(seed).uniform(-reach, reach, count)


def _keys(groups: list[Group]) -> list[Key]:
    return [group.key for group in groups]


def _sampled(rows: NDArray[Any], truth: NDArray[Any]) -> str:
    return f" A sample of {amount(len(rows))} rows is shown." if len(rows) < len(truth) else ""
