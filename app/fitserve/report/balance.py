"""Actual against expected: whether a count's or an amount's predictions add up, part by part."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fitserve.report.canvas import (
    ACROSS,
    BLUE,
    ORANGE,
    Key,
    Lettering,
    Plot,
    as_svg,
    guide,
    new_axes,
    unit_axes,
)
from fitserve.report.evidence import HeldOut, ModelReport
from fitserve.report.wording import amount, distinct, named, percent, score
from fitserve.schema.columns import DateColumn, NumberColumn
from fitserve.schema.privacy import FEWEST_ROWS, blurred
from fitserve.tasks.metrics import Floats, Integers

_PARTS = 10
_COLUMNS = 4
_LEVELS = 7
_LIFT_POINTS = 50
_DAYS_A_YEAR = 365.2425
_KEYS = (Key("actual, with its 95% interval", BLUE, "●"), Key("expected", ORANGE, "▲"))


def balance_plots(report: ModelReport, held: HeldOut) -> list[Plot]:
    """By decile, as a lift curve, and by each of the strongest columns."""
    if len(held.rows) < _PARTS * FEWEST_ROWS or not held.truth.any():
        return []
    rows = _Rows(report, held)
    return [rows.by_decile(), rows.lift(), *islice(rows.by_columns(), _COLUMNS)]


def _pooled(parts: Integers) -> Integers:
    """Neighbouring parts joined until each has enough rows to show. A row may weigh a lot."""
    ordered, lasts, start = np.sort(parts), [], 0
    while start + FEWEST_ROWS <= len(ordered):
        lasts.append(ordered[start + FEWEST_ROWS - 1])
        start = int(ordered.searchsorted(lasts[-1], "right"))
    return np.searchsorted(lasts[:-1], parts)


class _Rows:
    """Each held-out row's actual value, expected value and exposure, all times its weight."""

    def __init__(self, report: ModelReport, held: HeldOut) -> None:
        self._report, self._held = report, held
        self._sizes = held.counts * (1 if held.exposures is None else held.exposures)
        self._actual, self._expected = held.counts * held.truth, held.counts * held.predicted
        self._rates = self._expected / self._sizes
        exposure = report.manifest.exposure
        self._unit = "exposure" if exposure else "rows"
        self._measure = "Rate" if exposure else "Mean"
        self._per = f"for each unit of “{named(exposure)}”" if exposure else "for each row"

    def by_decile(self) -> Plot:
        axes = new_axes("Decile of the prediction", self._measure)
        parts = _pooled(deciles := self._parts(self._rates, _PARTS))
        places = np.bincount(parts, (deciles + 1) * self._sizes) / np.bincount(parts, self._sizes)
        actual = self._draw(axes, parts, places, joins=True)
        axes.set_xticks(range(1, _PARTS + 1))
        caption = (
            f"Tenths of the {self._unit}, from the lowest predictions to the highest. The actual "
            f"value {self._per} goes from {amount(actual[0])} to {amount(actual[-1])}."
        )
        if len(places) < len(np.unique(deciles)):
            caption += f" A decile with under {FEWEST_ROWS} rows is drawn with its neighbour."
        return Plot("Actual against expected, by decile", caption, as_svg(axes), _KEYS)

    def lift(self) -> Plot:
        axes = unit_axes(f"Share of the {self._unit}, highest first", "Share of the actual total")
        count = min(_LIFT_POINTS, len(self._rates) // FEWEST_ROWS)
        parts = self._parts(-self._rates, count)
        x, y = (
            np.append(0, np.bincount(parts, own).cumsum()) for own in (self._sizes, self._actual)
        )
        x, y = x / x[-1], y / y[-1]
        guide(axes, [0, 1], [0, 1])
        axes.plot(x, y, color=BLUE)
        caption = (
            f"The fifth of the {self._unit} with the highest predictions has "
            f"{percent(np.interp(0.2, x, y))} of the actual total. The diagonal is a flat rate, "
            f"and the Gini index is {score(2 * np.trapezoid(y, x) - 1)}."
        )
        return Plot("Lift curve", caption, as_svg(axes))

    def by_columns(self) -> Iterator[Plot]:
        report = self._report
        names = distinct(report.manifest.inputs.names)
        for position in report.ranking[: 2 * _COLUMNS]:
            if report.shares[position] and (drawn := self._by_column(position, names[position])):
                title = f"Actual against expected, by “{names[position]}”"
                caption = f"The value {self._per}. Where they part, the model misses something."
                yield Plot(title, caption, *drawn)

    def _by_column(self, position: int, name: str) -> tuple[str, list[Key]] | None:
        column, every = (
            self._report.manifest.inputs.columns[position],
            self._report.columns[position],
        )
        values, levels, lettering = every[self._held.rows], column.levels(every), Lettering()
        if not levels and not isinstance(column, NumberColumn | DateColumn):
            return None
        axes = new_axes(lettering.fit([name], ACROSS)[0], self._measure)
        if levels:
            codes, labels = [*levels][:_LEVELS], distinct(levels.values())[:_LEVELS]
            parts = np.select([values == code for code in codes], range(len(codes)), len(codes))
            labels += ["others"] * int((parts == len(codes)).sum() >= FEWEST_ROWS)
            places: Any = np.arange(len(codes) + 1.0)
            axes.set_xticks(range(len(labels)), lettering.fit(labels, ACROSS / len(labels)))
            axes.set_xlim(-0.5, len(labels) - 0.5)
        else:
            # Missing values are a last part, which has no place on the axis.
            parts, is_known = np.full(len(values), _PARTS), ~np.isnan(values)
            parts[is_known] = _pooled(self._parts(values, _PARTS)[is_known])
            places = np.bincount(parts, values * self._sizes) / np.bincount(parts, self._sizes)
            places = np.where(np.isnan(places), np.nan, blurred(places, every))
            places = 1970 + places / _DAYS_A_YEAR if isinstance(column, DateColumn) else places
        self._draw(axes, parts, places, joins=not levels)
        return as_svg(axes), [*_KEYS, *lettering.keys]

    def _parts(self, values: Floats, count: int) -> Integers:
        """Each row's part, of so many with about equal exposure. Equal values stay together."""
        levels = np.unique(values, return_inverse=True)[1]
        sizes = np.bincount(levels, self._sizes)
        middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
        return np.asarray((middles * count).astype(np.intp).clip(max=count - 1)[levels])

    def _draw(self, axes: Axes, parts: Integers, places: Floats, joins: bool) -> Floats:
        """The parts that have enough rows to show. It gives their actual rates."""
        rows = np.bincount(parts, minlength=len(places))
        shown = (rows >= FEWEST_ROWS) & ~np.isnan(places)
        terms = self._sizes, self._actual, self._expected, (self._actual - self._expected) ** 2
        sizes, actual, expected, squares = (np.bincount(parts, x, len(rows))[shown] for x in terms)
        x, rates, reach = places[shown], actual / sizes, 1.96 * np.sqrt(squares) / sizes
        axes.vlines(x, (rates - reach).clip(0), rates + reach, color=BLUE, linewidth=1.2, alpha=0.4)
        axes.plot(x, expected / sizes, "^-" if joins else "^", color=ORANGE, markersize=7)
        axes.plot(x, rates, "o", color=BLUE, markersize=5)
        axes.set_ylim(bottom=0)
        return np.asarray(rates if len(rates) else [np.nan])
