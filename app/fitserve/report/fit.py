"""Plots of how a fit went: a regression's errors, and the loss for each epoch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.report.canvas import BLUE, MUTED, UP, Plot, as_svg, guide, new_axes
from fitserve.report.labels import fits
from fitserve.report.rows import public, shuffled
from fitserve.report.wording import amount, counted, named, score

_POINTS = 800


def regression_plots(target: str | None, truth: NDArray[Any], answers: NDArray[Any]) -> list[Plot]:
    name = named(target) if target and fits(f"Predicted {target}", UP) else "value"
    shown = shuffled(len(truth))[:_POINTS]
    some = f" A sample of {len(shown):,} rows is shown." if len(shown) < len(truth) else ""
    residuals = truth - answers
    dots: dict[str, Any] = {"color": BLUE, "alpha": 0.45, "markersize": 4}

    against = new_axes(f"Actual {name}", f"Predicted {name}")
    actual, said = public(truth[shown]), public(answers[shown])
    against.plot(actual, said, "o", **dots)
    ends = [min(actual.min(), said.min()), max(actual.max(), said.max())]
    guide(against, ends, ends)

    scatter = new_axes(f"Predicted {name}", "Actual minus predicted")
    scatter.plot(said, residuals[shown], "o", **dots)
    guide(scatter, [said.min(), said.max()], [0, 0])

    sizes = new_axes("Actual minus predicted", "Rows")
    reach = float(np.abs(residuals).max()) or 1.0
    sizes.hist(residuals, bins=31, range=(-reach, reach), color=BLUE, rwidth=0.9)
    sizes.axvline(0, color=MUTED, linewidth=0.8)
    half, most = map(amount, np.quantile(np.abs(residuals), [0.5, 0.9]))
    return [
        Plot(
            "Predicted against actual",
            f"The diagonal is a perfect prediction.{some}",
            as_svg(against),
        ),
        Plot(
            "Residuals",
            f"An even band is healthy. A curve or a funnel is a pattern that it misses.{some}",
            as_svg(scatter),
        ),
        Plot(
            "Size of the errors",
            f"Half of the predictions are within {half} of the truth, and 90% within {most}.",
            as_svg(sizes),
        ),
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
