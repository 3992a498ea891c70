"""A model's results for each group of a protected column, in bounded memory.

Each figure is a ratio of two sums over the rows, which the task names. So groups can be pooled,
and the jackknife gives the intervals.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.evaluation.intervals import margin_of, wilson
from fitserve.schema.cells import Cells, coded
from fitserve.schema.privacy import FEWEST_ROWS, MOST_COMPARED, round_past
from fitserve.schema.spellings import NO_VALUE, NUMBER, category_key
from fitserve.store.manifest import Protected
from fitserve.tasks import Task
from fitserve.tasks.metrics import SHARES, Floats, Integers, Scored

FEWEST_IN_GROUP = 20
"""A smaller group's rates say much about each of its people, and little about the model."""

_MOST_UNBANDED = 20
_MOSTLY_NUMBERS = 0.9
_MOST_VALUES, _UNITS = 500, 200
_YEAR_OF_DATE = re.compile(r"(\d{4})[-/.]\d\d?[-/.]\d.*|\d\d?[-/. ]\w{1,9}[-/. ](\d{4})\b.*")
_MISSING, _OTHERS = "(missing)", "other values"


@dataclass(frozen=True)
class Group:
    """`value` is a value or a band of the column, or names a pool of small groups."""

    value: str
    rows: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]


def band_edges(cells: Cells) -> tuple[float, ...]:
    """Round numbers near the quartiles, for a column of many numbers, or of dates' years."""
    column = coded(cells)
    texts = [(text or "").strip() for text in column.values]
    numbers = np.array([*map(_number, texts), math.nan])[column.codes]
    filled = np.array([*(category_key(text) not in NO_VALUE for text in texts), False])
    numbers = numbers[np.isfinite(numbers)]
    if len(texts) <= _MOST_UNBANDED or len(numbers) <= _MOSTLY_NUMBERS * filled[column.codes].sum():
        return ()
    low, *quartiles, high = np.quantile(numbers, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
    step = (high - low) / 7
    return tuple(sorted({round_past(each - step / 4, step, up=True) for each in quartiles}))


def groups_of(cells: Cells, edges: Sequence[float]) -> tuple[Integers, list[str]]:
    """Each row's place in a list of names, which may repeat in other spellings."""
    column, bands = coded(cells), _bands(edges)

    def name(text: str) -> str:
        if edges and math.isfinite(number := _number(text)):
            return bands[np.searchsorted(edges, number, side="right")]
        return text or _MISSING

    names = [*(name((text or "").strip()) for text in column.values), _MISSING]
    distinct, places = np.unique(np.array(names, object), return_inverse=True)
    return places[column.codes], distinct.tolist()


def _number(text: str) -> float:
    if date := _YEAR_OF_DATE.fullmatch(text):
        return float(date[1] or date[2])
    return float(plain) if NUMBER.fullmatch(plain := text.replace(",", ".")) else math.nan


def _bands(edges: Sequence[float]) -> list[str]:
    ends = [f"{edge:.10g}" for edge in edges]
    between = (f"{low} to under {high}" for low, high in pairwise(ends))
    return [f"under {ends[0]}", *between, f"{ends[-1]} or more"] if ends else []


class GroupTally:
    """Takes one model's answers a chunk at a time."""

    def __init__(self, task: Task, protected: Protected) -> None:
        self.protected, self._task, self._rows = protected, task, 0
        self._figures: list[str] = []
        self._names: dict[str, str] = {}
        """By its key, each group's usual spelling. Those past the most share the empty key."""
        self._sums: dict[str, Floats] = {}
        """Each as (unit, figure, part). The parts are a numerator, a denominator, and its rows."""

    def add(self, cells: Cells, scored: Scored, keys: NDArray[Any] | None = None) -> None:
        """`keys` number the rows that err together, such as a patient's."""
        count = len(scored.truth)
        units = (np.arange(self._rows, self._rows + count) if keys is None else keys) % _UNITS
        self._rows += count
        rates = {"rows": (0, 1), **self._task.rates(scored)}
        self._figures = [*rates]
        places, names = groups_of(cells, self.protected.edges)
        for at in np.argsort(-np.bincount(places)).tolist():
            if len(self._names) < _MOST_VALUES:
                self._names.setdefault(_key(names[at]), names[at])
        known = [key if (key := _key(name)) in self._names else "" for name in names]
        slots, own_slots = np.unique(known, return_inverse=True)
        bins, counts = own_slots[places] * _UNITS + units, scored.counts
        terms = [
            term for a, b in rates.values() for term in (counts * a, counts * b, counts * b > 0)
        ]
        sums = np.transpose([np.bincount(bins, term, len(slots) * _UNITS) for term in terms])
        for key, own in zip(slots.tolist(), sums.reshape(-1, _UNITS, len(rates), 3), strict=True):
            self._sums[key] = self._sums.get(key, 0) + own

    def groups(self) -> list[Group]:
        """The largest first, or bands in their order. There are none unless two can be shown."""
        sizes = {key: _size(sums) for key, sums in self._sums.items()}
        keys = sorted(filter(sizes.get, sizes), key=lambda key: -sizes[key])
        large = [key for key in keys if key and sizes[key] >= FEWEST_IN_GROUP]
        shown = {self._names[key]: self._sums[key] for key in large[:MOST_COMPARED]}
        if small := [self._sums[key] for key in keys if key not in large[:MOST_COMPARED]]:
            name, pool = _OTHERS, np.sum(small, axis=0)
            # Were it left out, the other groups' results, taken from the whole, would give it.
            if shown and _size(pool) < FEWEST_IN_GROUP:
                smallest, sums = shown.popitem()
                name, pool = f"{smallest} and {_OTHERS}", pool + sums
            shown[name] = pool
        bands = _bands(self.protected.edges)
        order = dict.fromkeys([*(n for band in bands for n in shown if n.startswith(band)), *shown])
        return [self._group(name, shown[name]) for name in order] if len(shown) > 1 else []

    @np.errstate(all="ignore")
    def _group(self, name: str, sums: Floats) -> Group:
        metrics, intervals = {}, {}
        for figure, parts in zip(self._figures[1:], sums.swapaxes(0, 1)[1:], strict=True):
            above, below, rows = parts[parts[:, 2] > 0].T
            if rows.sum() < FEWEST_ROWS or not math.isfinite(above.sum()):
                continue
            metrics[figure] = value = float(above.sum() / below.sum())
            margin = margin_of((above.sum() - above) / (below.sum() - below))
            if margin < math.inf:
                is_share = figure.partition(":")[0] in SHARES
                spread = (value - margin, value + margin)
                intervals[figure] = wilson(value, int(rows.sum()), margin) if is_share else spread
        return Group(name, _size(sums), metrics, intervals)


def _key(name: str) -> str:
    return ascii(category_key(name))


def _size(sums: Floats) -> int:
    return int(sums[:, 0, 2].sum())
