"""Which way the strongest column moves the answer, for a model that has no coefficients."""

import numpy as np

from fitserve.evaluation.metrics import Floats
from fitserve.report.canvas import ACROSS, LOOKS, Key, Plot, as_svg, new_axes
from fitserve.report.classes import Group, class_groups, class_title, positive_index
from fitserve.report.evidence import ModelReport
from fitserve.report.labels import Lettering
from fitserve.report.rows import sample, take
from fitserve.report.scales import Scale, first_scales
from fitserve.report.tables import Bar, BarChart
from fitserve.report.wording import amount, percent

_ROWS = 100
_STEPS = 40


def dependence_plot(report: ModelReport, ranking: list[int]) -> Plot | BarChart | None:
    """The partial dependence: the mean answer for a sample of rows, as one column is varied."""
    rows = sample(report, _ROWS)
    if not (scales := first_scales(report, ranking, rows, 1)):
        return None
    (scale,) = scales
    if scale.levels:
        places = np.arange(len(scale.levels), dtype=np.float64)
    else:
        places = np.linspace(np.nanmin(scale.places), np.nanmax(scale.places), _STEPS)
    columns, means = take(report, rows, characters=200), []
    for value in scale.values(places):
        columns[scale.position][:] = value
        means.append(report.scorer.many(columns).mean(axis=0))
    answers, positive = np.array(means), positive_index(report)

    title = f"The effect of “{scale.name}”"
    caption = f"The mean answer for {len(rows)} rows, when only this column is changed."
    measure = "Mean probability" if report.scorer.has_probabilities else "Share of answers"
    if scale.levels and not report.manifest.classes:
        bars = [Bar(*pair) for pair in zip(scale.levels.values(), answers[:, 0], strict=True)]
        return BarChart(title, caption, "Mean prediction", bars, amount)
    if scale.levels and positive is not None:
        chances = answers[:, positive]
        bars = [Bar(*pair) for pair in zip(scale.levels.values(), chances, strict=True)]
        heading = f"{measure} of {class_title(report, positive)}"
        return BarChart(title, caption, heading, bars, percent)
    groups = [group for group in class_groups(report) if positive in (None, *group.members)]
    return Plot(title, caption, *_curves(scale, places, answers, groups, measure))


def _curves(
    scale: Scale, places: Floats, answers: Floats, groups: list[Group], measure: str
) -> tuple[str, list[Key]]:
    lettering = Lettering()
    [name] = lettering.fit([scale.name], ACROSS)
    axes = new_axes(name, measure if groups else "Mean prediction")
    if groups:
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(lambda share, _: percent(share))
    keys = []
    for group in groups or [Group("prediction", (0,), LOOKS[0])]:
        heights, look = answers[:, group.members].sum(axis=1), group.look
        if scale.levels:
            axes.plot(places, heights, look.marker, color=look.colour, markersize=9)
            keys.append(group.key)
        else:
            axes.plot(places, heights, color=look.colour, linestyle=look.dashes)
            keys.append(Key(group.label, look.colour, dashes=look.dashes))
    axes.set_xlim(scale.low, scale.high)
    scale.label(axes.xaxis, lettering, ACROSS)
    return as_svg(axes), [*keys, *lettering.keys]
