"""Makes a profile from the training rows. It holds no value that may not be shown to a caller."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.report.wording import named
from fitserve.schema.columns import (
    BooleanColumn,
    CategoryColumn,
    Column,
    DateColumn,
    KeyColumn,
    NumberColumn,
    TextColumn,
)
from fitserve.schema.privacy import FEWEST_ROWS, MOST_COMPARED, public_number
from fitserve.store.manifest import ModelCard
from fitserve.store.profile import (
    RARER,
    Bin,
    ColumnProfile,
    Histogram,
    Measure,
    Profile,
    Watch,
    after,
    as_float32,
    bin_label,
    lengths,
    outer_edges,
    spelling,
    unknown,
    words_of,
)
from fitserve.tasks.metrics import Floats, Integers

_QUANTILES = 10
_FEW_VALUES = 12
_COMMON = 0.05
"""A value that this share of the rows hold has a bin of its own."""
_RECENT = 0.2
"""Of a column that moves on, this share of training's rows lie in the bin of all later ones."""
_MOST_WORDS, _MOST_TEXTS = 3000, 100_000
_MISSING = "missing"


def make_profile(
    card: ModelCard,
    columns: Sequence[NDArray[Any]],
    answers: Floats,
    weights: Sequence[float],
    groups: Sequence[str | None] | None = None,
    counts: Floats | None = None,
    answer_counts: Floats | None = None,
) -> Profile:
    """`answers` are the model's for some of the rows, best from folds that did not see them.

    `weights` are the columns'. The `counts` are the weights of all rows and of the answered ones.
    """
    validation = card.scores.validation
    clock = validation.time_column if validation else None
    units = None if groups is None else np.unique([g or "" for g in groups], return_inverse=True)[1]
    profiles = [
        ColumnProfile(
            name=column.name,
            weight=weight,
            histograms=tuple(
                _weighted(_clustered(h, values, units), values, counts)
                for h in _histograms(column, values, clock)
            ),
        )
        for column, values, weight in zip(card.inputs.columns, columns, weights, strict=True)
    ]
    # The predictions are taken to be as clustered as the columns that make them.
    clustering = max(1, sum(each.weight * each.histograms[0].clustering for each in profiles))
    own = _predictions(card, answers).model_copy(update={"clustering": clustering})
    if answer_counts is not None:
        rows, values = card.task.tallies(card.task.decide(answers, card.decision))
        own = _weighted(own, values, answer_counts, rows)
        own = own.model_copy(update={"clustering": clustering})
    predictions = ColumnProfile(name="prediction", weight=1, histograms=(own,))
    if horizon := card.inputs.horizon:
        predictions = _unwatched(predictions)
        for position in (*horizon.series, horizon.time):
            profiles[position] = _unwatched(profiles[position])
    return Profile(rows=len(columns[0]), columns=tuple(profiles), predictions=predictions)


def _unwatched(profile: ColumnProfile) -> ColumnProfile:
    """Callers ask a forecast for the series and periods that they need, and that is no drift."""
    [histogram] = profile.histograms
    bins = [each.model_copy(update={"watch": "neither"}) for each in histogram.bins]
    if histogram.codes:
        unseen = RARER + 1
        bins[unseen] = bins[unseen].model_copy(update={"watch": "rise"})
    histograms = (histogram.model_copy(update={"bins": tuple(bins)}),)
    return profile.model_copy(update={"histograms": histograms})


def _counted(histogram: Histogram, labels: Sequence[str], places: Integers) -> Histogram:
    """With a bin for each label, given the place of each of training's rows."""
    counts = np.bincount(places, minlength=len(labels))
    blurred = np.where((counts > 0) & (counts < FEWEST_ROWS), FEWEST_ROWS // 2, counts).tolist()
    bins = (Bin(label=label, rows=rows) for label, rows in zip(labels, blurred, strict=True))
    return histogram.model_copy(update={"bins": tuple(bins)})


def _weighted(
    histogram: Histogram, values: NDArray[Any], weights: Floats | None, owners: Any = slice(None)
) -> Histogram:
    """Requests are like the weighted rows. Unequal weights also make those worth fewer (Kish)."""
    if weights is None:
        return histogram
    places, size = histogram.places(values), len(histogram.bins)
    weights = (weights / weights.mean())[owners]
    rows, totals = (np.bincount(places, each, size) for each in (None, weights))
    means = np.where(rows < FEWEST_ROWS, 1, totals / rows.clip(1))
    bins = tuple(
        each.model_copy(update={"rows": math.ceil(round(each.rows * mean, 6))})
        for each, mean in zip(histogram.bins, means, strict=True)
    )
    clustering = histogram.clustering * float(np.mean(weights**2))
    return histogram.model_copy(update={"bins": bins, "clustering": clustering})


def _clustered(histogram: Histogram, values: NDArray[Any], units: Integers | None) -> Histogram:
    """With the variance of its counts between groups, over that of independent rows."""
    if units is None:
        return histogram
    places = histogram.places(values)
    sizes, shares = np.bincount(units), np.bincount(places) / len(places)
    between = sum(
        ((np.bincount(units, places == place) - sizes * share) ** 2).sum()
        for place, share in enumerate(shares)
    )
    effect = float(between / (len(places) * (shares * (1 - shares)).sum() or 1))
    return histogram.model_copy(update={"clustering": max(1.0, effect)})


def _histograms(column: Column, values: NDArray[Any], clock: str | None) -> list[Histogram]:
    match column:
        case TextColumn():
            return _texts(values.tolist())
        case CategoryColumn():
            return [_categories(column, values)]
        case BooleanColumn():
            histogram = Histogram(edges=(0.5,))
            return [_counted(histogram, ["false", "true", _MISSING], histogram.places(values))]
        case KeyColumn():
            histogram, labels = Histogram(edges=(-0.5,)), ["unknown keys", "known keys", _MISSING]
            return [_counted(histogram, labels, histogram.places(values))]
        case DateColumn():
            low, far = outer_edges(column)
            return [_moving(values, low, spelling(column), [far])]
        case NumberColumn() if column.rising or column.name == clock:
            return [_moving(values, column.low, spelling())]
    return [
        _numbers(values, np.union1d(_edges(values), as_float32(outer_edges(column))), spelling())
    ]


def _predictions(card: ModelCard, answers: Floats) -> Histogram:
    task = card.task
    predicted = task.decide(answers[np.isfinite(answers).all(axis=1)], card.decision)
    values = task.tallies(predicted)[1]
    if task.has_distances:
        return _numbers(values, _edges(values), spelling())
    names, total = [*map(named, task.classes)], 0
    if task.answers_each_class:
        names, total = [*names, "no label"], len(predicted)
    own = np.argsort(-np.bincount(values, minlength=len(names)), kind="stable")
    histogram = Histogram(codes=np.argsort(own).tolist(), total=total)
    return _counted(histogram, [names[index] for index in own], histogram.places(values))


def _categories(column: CategoryColumn, values: Integers) -> Histogram:
    counts = np.bincount(values, minlength=column.missing_code + 1)
    commonest = np.argsort(-counts[: column.unseen_code], kind="stable")[:MOST_COMPARED]
    own = commonest[counts[commonest] >= FEWEST_ROWS]
    labels = [
        named(column.categories[code])
        if column.choices[code] in column.public_choices
        else f"unnamed value {rank}"
        for rank, code in enumerate(own, 1)
    ]
    codes = np.full(len(counts), len(own))
    codes[own], codes[column.unseen_code :] = range(len(own)), (len(own) + 1, len(own) + 2)
    places = codes[values]
    if not column.closed:
        # A value that one row holds would be unseen without that row, as so many new ones will be.
        places[(counts[values] == 1) & (values < column.unseen_code)] = len(own) + 1
    labels += ["a rarer value", "unseen in training", _MISSING]
    return _counted(Histogram(codes=codes.tolist()), labels, places)


def _texts(texts: list[str]) -> list[Histogram]:
    some = texts[:: 1 + len(texts) // _MOST_TEXTS]
    counts = Counter(word for text in some for word in set(words_of(text)))
    beyond = sorted(counts.values(), reverse=True)[_MOST_WORDS : _MOST_WORDS + 1]
    fewest = max([FEWEST_ROWS, *(count + 1 for count in beyond)])
    words = tuple(sorted(word for word, count in counts.items() if count >= fewest))
    # A training text must not vouch for its own words, since a new one cannot.
    shares = unknown(some, {word for word in words if counts[word] > fewest})
    shares, sizes = np.resize(shares, len(texts)), lengths(texts)
    return [
        _numbers(sizes, _edges(sizes), spelling(), "length"),
        _numbers(shares, _edges(shares), lambda x: f"{x:.3g}%", "unknown_words", words),
    ]


def _moving(
    values: Floats, low: float, spelt: Callable[[float], str], far: Sequence[float] = ()
) -> Histogram:
    """The bin of recent and later values is not watched. One from a `far` edge on is."""
    known = as_float32(values[~np.isnan(values)])
    edges = _edges(values)
    older = edges[edges <= np.quantile(known, 1 - _RECENT)] if len(known) else edges
    histogram = _numbers(values, np.union1d(older, as_float32([low, *far])), spelt)
    watches: list[Watch] = ["rise"] * len(histogram.bins)
    watches[-2 - len(far)], watches[-1] = "neither", "both"
    pairs = zip(histogram.bins, watches, strict=True)
    bins = tuple(each.model_copy(update={"watch": watch}) for each, watch in pairs)
    return histogram.model_copy(update={"bins": bins})


def _numbers(
    values: Floats,
    edges: NDArray[np.float32],
    spelt: Callable[[float], str],
    measure: Measure = "value",
    words: tuple[str, ...] = (),
) -> Histogram:
    cuts = edges[np.isfinite(edges)].tolist()
    places, rounded = Histogram(edges=cuts).places(values), as_float32(values)
    labels = [
        _label(low, high, rounded[places == place], spelt)
        for place, (low, high) in enumerate(pairwise([None, *cuts, None]))
    ]
    return _counted(
        Histogram(measure=measure, edges=cuts, words=words), [*labels, _MISSING], places
    )


def _label(
    low: float | None, high: float | None, held: NDArray[Any], spelt: Callable[[float], str]
) -> str:
    is_bounded = low is not None and high is not None
    if is_bounded and len(held) >= FEWEST_ROWS and held.min() == held.max():
        return spelt(public_number(float(held[0])))
    return bin_label(low, high, spelt)


def _edges(values: Floats) -> NDArray[np.float32]:
    """Around each common value, and at round numbers near the quantiles of the others."""
    known = np.sort(as_float32(values[~np.isnan(values)]))
    levels, counts = np.unique(known, return_counts=True)
    share = 0 if len(levels) <= _FEW_VALUES else _COMMON
    common = levels[counts >= max(FEWEST_ROWS, share * len(known))]
    edges = [edge for level in common.tolist() for edge in _around(level)]
    others = known[~np.isin(known, common)]
    parts = round(_QUANTILES * math.sqrt(len(others) / (len(known) or 1)))
    parts = min(parts, len(others) // (2 * FEWEST_ROWS))
    for part in range(1, parts):
        middle, reach = len(others) * part // parts, max(FEWEST_ROWS, len(others) // parts // 4)
        edges.append(_roundest(float(others[middle - reach]), float(others[middle + reach - 1])))
    # Each edge must leave enough rows between itself and the last, and beyond itself.
    kept, passed = [], 0
    for edge in np.unique(as_float32(edges)):
        if passed + FEWEST_ROWS <= (below := known.searchsorted(edge)) <= len(known) - FEWEST_ROWS:
            kept.append(edge)
            passed = int(below)
    return as_float32(kept)


def _around(level: float) -> tuple[float, float]:
    return public_number(level), after(public_number(level, up=True))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to `high`, which many rows lie between."""
    middle = (low + high) / 2
    near = (float(f"{middle:.{digits}g}") for digits in range(1, 10))
    return public_number(next((x for x in near if low <= float(as_float32(x)) <= high), middle))
