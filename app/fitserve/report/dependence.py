"""Which way the strongest column moves the answer, for a model that has no coefficients."""

import numpy as np

from fitserve.report.canvas import LOOKS, Key, Plot, as_svg, new_axes
from fitserve.report.classes import Group, class_groups, positive_index
from fitserve.report.findings import Findings
from fitserve.report.rows import sample, take
from fitserve.report.scales import first_scales
from fitserve.report.wording import named

_ROWS = 100
_STEPS = 40


def dependence_plot(findings: Findings, ranking: list[int]) -> Plot | None:
    """The partial dependence: the mean answer for a sample of rows, as one column is varied."""
    rows = sample(findings, _ROWS)
    if not (scales := first_scales(findings, ranking, rows, 1)):
        return None
    (scale,) = scales
    if scale.levels:
        places = np.arange(len(scale.levels), dtype=np.float64)
    else:
        places = np.linspace(np.nanmin(scale.places), np.nanmax(scale.places), _STEPS)
    columns, means = take(findings, rows, characters=200), []
    for value in scale.values(places):
        columns[scale.position][:] = value
        means.append(findings.scorer.many(columns).mean(axis=0))
    answers = np.array(means)

    name, positive = named(scale.name), positive_index(findings)
    of_classes = "Mean probability" if findings.scorer.has_probabilities else "Share of answers"
    axes = new_axes(name, of_classes if findings.manifest.classes else "Mean prediction")
    groups = [group for group in class_groups(findings) if positive in (None, *group.members)]
    if groups:
        axes.set_ylim(-0.02, 1.02)
    keys = []
    for group in groups or [Group("prediction", (0,), LOOKS[0])]:
        heights, look = answers[:, group.members].sum(axis=1), group.look
        if scale.levels:
            if len(groups) < 2:
                axes.bar(places, heights, width=0.5, color=look.colour, alpha=0.3)
            axes.plot(places, heights, look.marker, color=look.colour, markersize=9)
            keys.append(group.key)
        else:
            axes.plot(places, heights, color=look.colour, linestyle=look.dashes)
            keys.append(Key(group.label, look.colour, dashes=look.dashes))
    axes.set_xlim(scale.low, scale.high)
    scale.label(axes.xaxis)
    caption = f"The mean answer for {len(rows)} rows, when only this column is changed."
    return Plot(f"The effect of “{name}”", caption, as_svg(axes), keys)
