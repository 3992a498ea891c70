"""The look that every figure shares, and a plot's way from matplotlib into the page as SVG."""

import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from string import ascii_uppercase
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from fitserve.report.evidence import ModelReport
from fitserve.report.wording import amount, percent

INK, MUTED, _GRID = "#1b2330", "#5b6675", "#eceff3"
WIDTH = 4.2
"""Inches. At this width the text is as readable in half a page as on a phone."""
ACROSS, UP = 3.3, 2.5
"""The inches that a plot's axes have for their labels."""

_POINTS_A_LETTER = 5.2


@dataclass(frozen=True)
class Look:
    """How a class is drawn. Shape and dashes repeat what the colour says."""

    colour: str
    marker: str
    glyph: str
    dashes: str


# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
LOOKS = (
    Look("#0072b2", "o", "●", "solid"),
    Look("#d55e00", "^", "▲", "dashed"),
    Look("#009e73", "s", "■", "dotted"),
    Look("#cc79a7", "D", "◆", "dashdot"),
    Look("#e69f00", "v", "▼", "solid"),
    Look("#56b4e9", "P", "✚", "dashed"),
)
OTHER = Look("#8a929c", "X", "✖", "dotted")
BLUE, ORANGE = LOOKS[0].colour, LOOKS[1].colour


@dataclass(frozen=True)
class Key:
    """A legend entry: a glyph or, with `dashes`, a line. The page sets it, so that it wraps."""

    label: str
    colour: str = "inherit"
    glyph: str = ""
    dashes: str = ""


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    svg: str
    keys: Sequence[Key] = ()


@dataclass(frozen=True)
class Group:
    """One class, or all the small ones together."""

    label: str
    members: tuple[int, ...]
    look: Look

    @property
    def key(self) -> Key:
        return Key(self.label, self.look.colour, self.look.glyph)

    def holds(self, classes: NDArray[Any]) -> NDArray[np.bool_]:
        return np.isin(classes, self.members)


def class_groups(report: ModelReport, limit: int = len(LOOKS)) -> list[Group]:
    names, shown = report.class_names, report.largest_classes(limit)
    # The positive class is orange whichever comes first.
    looks = LOOKS[1::-1] if report.task.positive == 0 else LOOKS * limit
    groups = [
        Group(names[index], (index,), look) for index, look in zip(shown, looks, strict=False)
    ]
    rest = tuple(index for index in range(len(names)) if index not in shown)
    if rest:
        label = names[rest[0]] if len(rest) == 1 else f"{len(rest):,} others"
        groups.append(Group(label, rest, OTHER))
    return groups


@dataclass(frozen=True)
class BarChart:
    """It is set as a table, so that the browser wraps a label of any length or script."""

    title: str
    caption: str
    heading: str
    bars: dict[str, float]
    written: Callable[[float], str]


_STYLE = {
    "svg.fonttype": "none",  # The browser draws the text, in whatever script it is.
    "svg.hashsalt": "fitserve",
    "text.parse_math": False,
    "font.family": "DejaVu Sans",
    "font.size": 8.5,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": _GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.pad": 7,  # Or the two numbers in the corner would touch.
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.7,
    "lines.markeredgewidth": 0,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Every plot is made inside this, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # matplotlib only measures the text, so a glyph that its own font lacks does no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def new_axes(x_label: str, y_label: str, height: float = 3.1) -> Axes:
    """A figure with one plot. Its margins are fixed, which takes half the time of a layout."""
    figure, left = Figure(figsize=(WIDTH, height)), 0.7
    axes = figure.add_axes((left / WIDTH, 0.45 / height, 0.96 - left / WIDTH, 1 - 0.53 / height))
    axes.set_xlabel(x_label)
    axes.set_ylabel(y_label)
    plain_ticks(axes, 5)
    return axes


def unit_axes(x_label: str, y_label: str) -> Axes:
    axes = new_axes(x_label, y_label)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: percent(share))
    return axes


def plain_ticks(axes: Axes, count: int) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(count, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(partial(_tick, axis))


def _tick(axis: Axis, value: float, _position: int) -> str:
    low, high = axis.get_view_interval()
    # The tick at zero can be off by a rounding error.
    return amount(value, 6) if abs(value) > 1e-9 * abs(high - low) else "0"


def guide(axes: Axes, x: Sequence[float], y: Sequence[float]) -> None:
    """A thin line to compare the model with."""
    axes.plot(x, y, color=MUTED, linewidth=0.8, linestyle=(0, (3, 3)))


def as_svg(axes: Axes) -> str:
    """The figure that holds the axes, as an element that takes its size and font from the page."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    if figure.axes == [axes]:
        _widen_margin(figure, axes)
    out = io.StringIO()
    figure.savefig(out, format="svg", transparent=True)
    width, height = figure.get_size_inches() * 72
    drawing = out.getvalue().partition("</metadata>")[2]
    # Text is escaped by now, so only matplotlib's own tags can match.
    drawing = re.sub(r'<g id="[^"]*"', "<g", drawing)
    drawing = re.sub(r"<[^>]+>", lambda tag: themed(_LONG_DECIMAL.sub(r"\1", tag[0])), drawing)
    return f'<svg viewBox="0 0 {width:.0f} {height:.0f}">' + re.sub(r"\s+", " ", drawing)


def _widen_margin(figure: Figure, axes: Axes) -> None:
    """Long numbers beside the plot would push its label off the edge."""
    labels = axes.yaxis.get_tightbbox()
    if labels and (short := 0.02 - labels.x0 / figure.bbox.width) > 0:
        left, bottom, width, height = axes.get_position().bounds
        axes.set_position((left + short, bottom, width - short, height))


def themed(style: str) -> str:
    """With the page's own colours, which follow light and dark."""
    names = {INK: "ink", MUTED: "muted", _GRID: "grid", BLUE: "blue", ORANGE: "orange"}
    for colour, name in names.items():
        style = style.replace(colour, f"var(--{name})")
    return style


_LONG_DECIMAL = re.compile(r"(\.\d\d)\d+")


def fits(text: str, inches: float) -> bool:
    """Whether a plot has room for it. The browser picks the font, so this errs on the wide side."""
    return sum(map(_letters, text)) * _POINTS_A_LETTER <= 72 * inches


def _letters(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%":
        return 1.7
    return 1.25 if character.isupper() or character.isdigit() else 1


class Lettering:
    """Puts letters on a plot for names that do not fit. Its `keys` spell them out below it."""

    def __init__(self) -> None:
        self.keys: list[Key] = []

    def fit(self, names: Sequence[str], inches: float) -> list[str]:
        """The names, if each fits in so many inches, and otherwise a letter for each."""
        if all(fits(name, inches) for name in names):
            return list(names)
        letters = list(ascii_uppercase[len(self.keys) :][: len(names)])
        self.keys += [Key(name, glyph=sign) for sign, name in zip(letters, names, strict=True)]
        return letters
