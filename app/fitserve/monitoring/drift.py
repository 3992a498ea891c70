"""Compares counted rows with a profile. A bin has drifted if its change is large and significant.

deploy/alerts.yml has the same rule in PromQL, for counts that are added up over replicas.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.report.wording import percent
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.store.profile import RARER, ColumnProfile, Histogram, Measure, Part, Profile
from fitserve.tasks.metrics import Floats, Integers

FEWEST_JUDGED = 20
"""With fewer rows, the counts would say much of one request and little of the traffic."""

_LARGE = ((1.6, 0.015), (4, 0.005))
"""A change is large if it has one of these ratios of odds, and that difference in share."""
_LARGE_IN_PREDICTIONS = ((1.6, 0.015), (4, 0))
_COLUMN_ALARMS, _PREDICTION_ALARMS = 0.002, 0.0005
"""How often chance alone may flag any of the columns, and the predictions.

They add up to half of the stated 0.5%, since the G-test errs towards alarm in a near-empty bin."""
_VANISHED = 0.1
"""A class or a range of predictions has vanished when this much of its share is left."""
_SUBJECTS: dict[Measure, str] = {
    "value": "it is",
    "length": "its length in characters is",
    "unknown_words": "its share of unknown words is",
}


@dataclass(frozen=True)
class BinShares:
    label: str
    training: float
    live: float | None
    """None if so few rows are in the bin that it would point to them."""
    drifted: bool


@dataclass(frozen=True)
class Shares:
    measure: Measure
    bins: list[BinShares]


@dataclass(frozen=True)
class Drift:
    feature: str
    drifted: bool
    distance: float
    """The share of the rows that would have to change bins for the column to match training."""
    weight: float
    change: str | None
    """The clearest change, as a sentence."""
    histograms: list[Shares]


def measure_drift(profile: Profile, counts: Integers, rows: int) -> tuple[list[Drift], Drift]:
    """That of each column, the drifted first and then by weight, and that of the predictions."""
    *columns, predictions = (_drift(profile, *each, counts, rows) for each in profile.parts)
    return sorted(columns, key=lambda each: (not each.drifted, -each.weight)), predictions


def chance_limit(profile: Profile, column: ColumnProfile, parts: list[Part]) -> float:
    """The G statistic that a bin must pass, given how many bins have the chance to."""
    is_input = column is not profile.predictions
    alarms = _COLUMN_ALARMS / len(profile.columns) if is_input else _PREDICTION_ALARMS
    bins = sum(len(part.histogram.bins) for part in parts)
    clustering = max(part.histogram.clustering for part in parts)
    return NormalDist().inv_cdf(alarms / bins / 2) ** 2 * clustering


def expected(profile: Profile, column: ColumnProfile, part: Part) -> tuple[Floats, NDArray[Any]]:
    """The share of rows that each bin is tested against, and which of its changes are watched.

    Of many values, those that got their own bins were partly lucky in training. New rows have no
    such luck, so more of them are of the rarer values.
    """
    histogram = part.histogram
    rows = np.array([each.rows for each in histogram.bins], np.float64)
    watch = np.array([each.watch for each in histogram.bins])
    is_category = column is not profile.predictions and histogram is column.histograms[0]
    if is_category and len(rows) + RARER in histogram.codes:
        own = rows[:RARER]
        lucky = own[own <= histogram.cutoff + 3 * histogram.cutoff**0.5]
        rows[RARER] += 2 * np.sqrt(lucky).sum()
        watch[RARER] = "rise" if len(lucky) else watch[RARER]
    if histogram.blur:
        rows, watch = _within_reach(histogram, rows), np.full(len(rows), "rise")
    return np.minimum(rows / _trained(column), 1), watch


def _within_reach(histogram: Histogram, rows: Floats) -> Floats:
    """The rows in each bin, with those of others that would lie in it if they moved by the blur."""
    if not histogram.edges:
        return np.full(len(rows), rows.sum())
    edges, blur = np.array(histogram.edges), histogram.blur
    # An open bin is taken to be as narrow as the blur, and any bin to be filled evenly.
    ends = np.r_[edges[0] - blur, edges, edges[-1] + blur]
    below = np.r_[0, rows[:-1].cumsum()]
    lower, upper = np.interp(ends[:-1] - blur, ends, below), np.interp(ends[1:] + blur, ends, below)
    return np.append(upper - lower, rows[-1])


def _trained(column: ColumnProfile) -> int:
    first = column.histograms[0]
    return first.total or sum(each.rows for each in first.bins) or 1


def _drift(
    profile: Profile, column: ColumnProfile, parts: list[Part], counts: Integers, rows: int
) -> Drift:
    shown, changes, distance, trained = [], [], 0.0, _trained(column)
    is_input, limit = column is not profile.predictions, chance_limit(profile, column, parts)
    for at, part in enumerate(parts):
        histogram, own = part.histogram, counts[part.place]
        (before, watch), now = expected(profile, column, part), own / max(rows, 1)
        vanished = (now < _VANISHED * before) & (not is_input)
        # Live rows repeat, as the same customer or a retry, so they count as no more than this.
        most = np.where(vanished, profile.rows, profile.rows / 3)
        evidence = _g_statistic(before, trained, now, np.minimum(rows, np.maximum(most, 200)))
        watched = (watch == "both") | ((watch == "rise") & (now > before))
        watched &= rows >= FEWEST_JUDGED
        is_large = _is_large(before, now, _LARGE if is_input else _LARGE_IN_PREDICTIONS)
        drifted = watched & is_large & (evidence > limit)
        hidden = ((own > 0) & (own < FEWEST_ROWS)) | (rows < FEWEST_JUDGED)
        bins = [
            BinShares(each.label, round(each.rows / trained, 4), None if hide else share, flag)
            for each, share, hide, flag in zip(
                histogram.bins, *(x.tolist() for x in (now.round(4), hidden, drifted)), strict=True
            )
        ]
        if is_stored := at < len(column.histograms):
            shown.append(Shares(histogram.measure, bins))
            distance = max(distance, float(np.maximum(now - before, 0)[watched].sum()))
        is_clear = (now > before) | vanished
        changes += [
            (is_clear[n], evidence[n], _sentence(histogram.measure, bins[n], is_stored))
            for n in np.flatnonzero(drifted)
        ]
    change = max(changes)[-1] if changes else None
    weight = round(column.weight, 4)
    return Drift(column.name, bool(changes), round(distance, 4), weight, change, shown)


def _is_large(before: Floats, now: Floats, sizes: Sequence[tuple[float, float]]) -> NDArray[Any]:
    """Odds treat 2% that became 4% as they treat 98% that became 96%."""
    less, more = np.sort([now * (1 - before), before * (1 - now)], axis=0)
    are_large = [(more > odds * less) & (np.abs(now - before) > least) for odds, least in sizes]
    return np.asarray(np.any(are_large, axis=0))


def _g_statistic(before: Floats, trained: float, now: Floats, rows: Floats) -> Floats:
    """Of each bin against the rest. Training's shares are a sample's too, and as open to chance."""
    pooled = (before * trained + now * rows) / (trained + rows)
    return 2 * (
        (trained + rows) * _entropy(pooled) - trained * _entropy(before) - rows * _entropy(now)
    )


def _entropy(shares: Floats) -> Floats:
    sides = np.clip([shares, 1 - shares], 1e-12, 1)
    return np.asarray(-(sides * np.log(sides)).sum(axis=0))


def _sentence(measure: Measure, shares: BinShares, is_counted: bool) -> str:
    now = f"under {FEWEST_ROWS}" if shares.live is None else f"{percent(shares.live)} of"
    return (
        f"In {now} rows {_SUBJECTS[measure]} “{shares.label}”, against "
        f"{'' if is_counted else 'at most '}{percent(shares.training)} in training."
    )
