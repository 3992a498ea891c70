"""A version's profile: the bins of each column and of the predictions, with training's counts.

The bins are fixed at training, so live rows can be counted into them and forgotten, and the counts
of workers and replicas add up.
"""

import math
from collections.abc import Callable, Sequence, Set
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from fitserve.schema.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    Schema,
    TextColumn,
)
from fitserve.schema.privacy import FEWEST_ROWS, MOST_COMPARED
from fitserve.scoring.steps import Floats, Integers
from fitserve.store.manifest import Scores

PROFILE = "profile.json"

Watch = Literal["both", "rise", "neither"]
Measure = Literal["value", "length", "unknown_words"]

_LARGEST = float(np.finfo(np.float32).max)
_TEXT_READ = 200
"""Words are looked for in so many characters of a text, which bounds the time."""
_FAR_OFF, _LAST_DAY = 18_262, 2_932_896
"""Fifty years, after which a date is a sentinel value such as 2099-12-31; and 9999-12-31."""

RARER = -3
"""The last bins of a category are for its rarer values, for unseen ones and for missing ones."""
_BUCKETS = 256
_BLUR = 0.25
"""A model that is fitted again moves its predictions by up to this share of its error."""
_MOST_WARNED = 0.05
"""The share of rows like training's that may draw a warning of a missing or a rare value."""
_INFLUENTIAL, _USUAL = 0.05, 0.25
"""Filling in a column of this weight is worth a warning, unless this share of it was missing."""


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Bin(_Stored):
    """`watch` says which changes of its share are drift: `both`, `rise` or `neither`."""

    label: str
    rows: NonNegativeInt
    watch: Watch = "both"
    """As dates move on, old bins empty and the last fills."""


class Histogram(_Stored):
    """The `bins` of a `measure`: a slot's `value`, or a text's `length` or `unknown_words`.

    A category's bin is `codes[code]`. A number's is how many `edges` it reaches, in float32, or the
    last if it is missing. `unknown_words` is the percentage of a text's distinct words that are not
    among `words`, once its first 200 characters are put in lower case and split at white space.
    """

    measure: Measure = "value"
    bins: tuple[Bin, ...] = ()
    edges: tuple[float, ...] = ()
    codes: tuple[int, ...] = ()
    words: tuple[str, ...] = ()
    total: NonNegativeInt = Field(
        0, description="Of several labels, the rows counted, since a row may be in several bins."
    )
    clustering: float = Field(1, ge=1)
    """How many times further chance moves its counts, in variance, since rows come in groups."""
    blur: float = Field(0, exclude=True)
    """How far a prediction may lie from the one that was counted, which was another fold's."""

    @cached_property
    def _lookup(self) -> NDArray[Any]:
        return np.array(self.codes) if self.codes else np.array([*self.edges, np.inf], np.float32)

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.words)

    def places(self, values: Any) -> Integers:
        """The bin of each of a column's values."""
        if self.codes:
            return np.asarray(self._lookup[np.asarray(values)])
        return np.asarray(self._lookup.searchsorted(self._measured(values), "right"))

    def count(self, values: Any) -> Integers:
        """How many lie in each bin. Sorting numbers is quicker than finding each one's place."""
        if self.codes:
            return np.bincount(self.places(values), minlength=len(self.bins))
        ends = np.sort(self._measured(values)).searchsorted(self._lookup).tolist()
        return np.asarray(np.subtract([*ends, len(values)], [0, *ends]))

    @cached_property
    def cutoff(self) -> int:
        """Of a category, the most rows that training can have had of one of its rarer values."""
        own = self.bins[:RARER]
        return min(each.rows for each in own) if len(own) == MOST_COMPARED else FEWEST_ROWS

    def buckets(self) -> "Histogram | None":
        """A category's rarer values a few at a time, since one that surges is lost among them all.

        Each bucket has the most `rows` that training can be expected to have had in it.
        """
        rarer = np.flatnonzero(np.equal(self.codes, len(self.bins) + RARER))
        if len(rarer) < 2:
            return None
        count = min(len(rarer), _BUCKETS)
        codes = np.full(len(self.codes), count)
        codes[rarer] = np.arange(len(rarer)) % count
        size, mean = math.ceil(len(rarer) / count), max(1, self.bins[RARER].rows / len(rarer))
        most = min(size * self.cutoff, math.ceil(size * mean + 1.5 * self.cutoff * size**0.5))
        bins = [Bin(label="one of the rarer values", rows=most, watch="rise")] * count
        bins.append(Bin(label="any other", rows=0, watch="neither"))
        return Histogram(bins=tuple(bins), codes=codes.tolist(), clustering=self.clustering)

    def fits(self, measure: Measure, codes: int) -> bool:
        """Whether it has a bin for any value, where a column has so many codes or is of numbers."""
        if (self.measure, len(self.codes)) != (measure, codes):
            return False
        if codes:
            return 0 <= min(self.codes) <= max(self.codes) < len(self.bins)
        return len(self.bins) == len(self.edges) + 2 and list(self.edges) == sorted(self.edges)

    def _measured(self, values: Any) -> NDArray[np.float32]:
        if self.measure != "value":
            values = lengths(values) if self.measure == "length" else unknown(values, self._known)
        return as_float32(values)


class ColumnProfile(_Stored):
    name: str
    weight: float
    """Its share of the model's influence."""
    histograms: tuple[Histogram, ...]


class Part(NamedTuple):
    """A histogram, and the place of its bins in the counts."""

    histogram: Histogram
    place: slice


class Profile(_Stored):
    rows: NonNegativeInt
    columns: tuple[ColumnProfile, ...]
    predictions: ColumnProfile

    @cached_property
    def _layout(self) -> list[tuple[int, Histogram]]:
        """Each histogram with its column's position. Buckets are last: old counts lack them."""
        every = enumerate((*self.columns, self.predictions))
        stored = [(at, each) for at, column in every for each in column.histograms]
        buckets = ((at, column.histograms[0].buckets()) for at, column in enumerate(self.columns))
        return stored + [(at, each) for at, each in buckets if each]

    @cached_property
    def parts(self) -> list[tuple[ColumnProfile, list[Part]]]:
        """Each column and then the predictions, with their histograms and then any buckets."""
        parts: list[list[Part]] = [[] for _ in range(len(self.columns) + 1)]
        end = 0
        for at, histogram in self._layout:
            parts[at].append(Part(histogram, slice(end, end := end + len(histogram.bins))))
        return list(zip((*self.columns, self.predictions), parts, strict=True))

    @cached_property
    def size(self) -> int:
        return sum(len(histogram.bins) for _, histogram in self._layout)

    def fits(self, schema: Schema, classes: int) -> bool:
        """Whether it can count any rows of these columns, and any answers."""
        if tuple(column.name for column in self.columns) != schema.names:
            return False
        wanted: list[list[tuple[Measure, int]]] = [
            *map(_measures, schema.columns),
            [("value", classes + any(each.total for each in self.predictions.histograms))],
        ]
        return all(
            len(column.histograms) == len(own)
            and all(each.fits(*shape) for each, shape in zip(column.histograms, own, strict=True))
            for column, own in zip((*self.columns, self.predictions), wanted, strict=True)
        )

    def count(self, columns: Sequence[Any], predictions: NDArray[Any]) -> Integers:
        """How many of these rows lie in each bin. Predictions are by the model's own threshold."""
        values = (*columns, predictions)
        return np.concatenate([histogram.count(values[at]) for at, histogram in self._layout])

    def rows_in(self, counts: Integers) -> int:
        return int(counts[: len(self.columns[0].histograms[0].bins)].sum())


def blurred_by(scores: Scores, profile: Profile) -> Profile:
    """The profile, knowing how far its predictions may be from those of the model that is served.

    They were made by the folds' models. If those learnt nothing, they may be anywhere.
    """
    blur = _LARGEST if scores.beats_baseline is False else _BLUR * scores.metrics.get("rmse", 0)
    [counted] = profile.predictions.histograms
    own = (Histogram(**dict(counted) | {"blur": blur}),)
    predictions = profile.predictions.model_copy(update={"histograms": own})
    return Profile(rows=profile.rows, columns=profile.columns, predictions=predictions)


def _measures(column: Column) -> list[tuple[Measure, int]]:
    if isinstance(column, TextColumn):
        return [("length", 0), ("unknown_words", 0)]
    return [("value", column.missing_code + 1 if isinstance(column, CategoryColumn) else 0)]


def without_common_warnings(schema: Schema, profile: Profile) -> Schema:
    """The schema without the warnings that so many rows draw that nobody would read the rest.

    The rarest are kept, for as long as they add up to few of training's rows.
    """
    shares = []
    for column, counted in zip(schema.columns, profile.columns, strict=True):
        rows = [each.rows / (profile.rows or 1) for each in counted.histograms[0].bins]
        if column.nullable and (counted.weight < _INFLUENTIAL or rows[-1] > _USUAL):
            shares.append((rows[-1], column.name, "missing"))
        if isinstance(column, CategoryColumn) and column.common is not None:
            # A rare value has one row, and is counted as unseen, or else has about three.
            rare = (len(column.categories) - len(column.common)) / (profile.rows or 1)
            shares.append((max(3 * rare - 2 * rows[-2], rare), column.name, "unseen"))
    quiet: dict[str, list[str]] = {column.name: [*column.quiet] for column in schema.columns}
    warned = 0.0
    for share, name, kind in sorted(shares):
        if (warned := warned + share) > _MOST_WARNED:
            quiet[name].append(kind)
    columns = (each.model_copy(update={"quiet": quiet[each.name]}) for each in schema.columns)
    return schema.with_columns(columns)


def as_float32(values: Any) -> NDArray[np.float32]:
    """In single precision, so that 5.1 lies in one bin whether it came as FP32 or as JSON."""
    numbers = np.asarray(values, np.float64)
    return np.asarray(np.maximum(np.minimum(numbers, _LARGEST), -_LARGEST), np.float32)


def words_of(text: str) -> list[str]:
    return text[:_TEXT_READ].lower().split()


def lengths(texts: Sequence[str]) -> Floats:
    """In characters. An empty text is missing."""
    sizes = np.fromiter(map(len, texts), np.float64, len(texts))
    return np.where(sizes > 0, sizes, np.nan)


def unknown(texts: Sequence[str], known: Set[str]) -> Floats:
    """The percentage of each text's words that are not among the known."""
    return np.array(
        [
            100 * len(words - known) / len(words) if words else np.nan
            for words in map(set, map(words_of, texts))
        ]
    )


def outer_edges(column: NumberColumn | DateColumn) -> tuple[float, float]:
    """The edges before which, and from which, values are new. A date may go on for decades."""
    low = float(as_float32(column.low))
    if isinstance(column, DateColumn):
        return low, float(as_float32(min(column.high + _FAR_OFF, _LAST_DAY)))
    return low, after(column.high)


def spelling(column: Column | None = None) -> Callable[[float], str]:
    """How a bin's label writes a value of the column."""
    if isinstance(column, DateColumn):
        return lambda days: str(column.show(days))[:10]
    return lambda number: f"{float(str(as_float32(number))):,.12g}"


def bin_label(low: float | None, high: float | None, spelt: Callable[[float], str]) -> str:
    if low is not None and high == after(low):
        return spelt(low)
    start = end = ""
    if low is not None:
        start = f"over {spelt(_before(low))}" if _is_exclusive(low) else f"from {spelt(low)}"
    if high is not None:
        end = f"up to {spelt(_before(high))}" if _is_exclusive(high) else f"under {spelt(high)}"
    return ", ".join(filter(None, [start, end])) or "any value"


def after(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.nextafter(as_float32(number), np.float32(np.inf)))


def _before(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.nextafter(as_float32(number), np.float32(-np.inf)))


def _is_exclusive(edge: float) -> bool:
    """Whether an edge lies just past a round number, so that it parts that from greater ones."""
    return _digits(_before(edge)) < _digits(edge) or _before(edge) == 0


def _digits(number: float) -> int:
    return len(np.format_float_scientific(np.float32(number), trim="-").partition("e")[0])
