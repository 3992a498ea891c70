"""Compares counted rows with a profile. A bin has drifted if its change is large and beyond chance.

deploy/alerts.yml has the same rule in PromQL, for counts that are added up over replicas.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fitserve.evaluation.metrics import Floats, Integers
from fitserve.report.wording import percent
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.store.profile import ColumnProfile, Histogram, Measure, Profile

FEWEST_JUDGED = 20
"""With fewer rows, the counts would say much of one request and little of the traffic."""

_ODDS_RATIO = 1.6
_LEAST_CHANGE = 0.015
"""The commonest of many rare values were partly lucky in training, so they tend to fall a bit."""
_FALSE_ALARMS = 0.005
"""How often chance alone may flag any bin of any column."""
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
    *columns, predictions = (
        _drift(profile, column, [(histogram, counts[place]) for histogram, place in own], rows)
        for column, own in profile.parts
    )
    return sorted(columns, key=lambda each: (not each.drifted, -each.weight)), predictions


def most_evidence(profile: Profile) -> float:
    """Live rows count as no more than so many, since they repeat: the same customer, or a retry."""
    return max(profile.rows / 3, 200)


def chance_limit(profile: Profile, histogram: Histogram) -> float:
    """The G statistic that a bin must pass, given how many bins have the chance to."""
    return NormalDist().inv_cdf(_FALSE_ALARMS / profile.size / 2) ** 2 * histogram.clustering


def training_rows(histogram: Histogram) -> Floats:
    return np.array([each.rows for each in histogram.bins], np.float64)


def _drift(
    profile: Profile, column: ColumnProfile, own: list[tuple[Histogram, Integers]], rows: int
) -> Drift:
    shown, changes, distance = [], [], 0.0
    for histogram, counts in own:
        known = training_rows(histogram)
        before, now = known / max(known.sum(), 1), counts / max(rows, 1)
        evidence = _g_statistic(before, known.sum(), now, min(rows, most_evidence(profile)))
        watch = np.array([each.watch for each in histogram.bins])
        watched = ((watch == "both") | ((watch == "rise") & (now > before))) & (
            rows >= FEWEST_JUDGED
        )
        drifted = watched & _is_large(before, now) & (evidence > chance_limit(profile, histogram))
        distance = max(distance, float(np.maximum(now - before, 0)[watched].sum()))
        hidden = ((counts > 0) & (counts < FEWEST_ROWS)) | (rows < FEWEST_JUDGED)
        bins = [
            BinShares(each.label, round(was, 4), None if hide else round(share, 4), flag)
            for each, was, share, hide, flag in zip(
                histogram.bins, *(x.tolist() for x in (before, now, hidden, drifted)), strict=True
            )
        ]
        shown.append(Shares(histogram.measure, bins))
        changes += [
            (now[at] > before[at], evidence[at], _sentence(histogram.measure, bins[at]))
            for at in np.flatnonzero(drifted)
        ]
    change = max(changes)[-1] if changes else None
    weight = round(column.weight, 4)
    return Drift(column.name, bool(changes), round(distance, 4), weight, change, shown)


def _is_large(before: Floats, now: Floats) -> Floats:
    """Odds treat 2% that became 4% as they treat 98% that became 96%."""
    up, down = now * (1 - before), before * (1 - now)
    is_far = (up > _ODDS_RATIO * down) | (down > _ODDS_RATIO * up)
    return np.asarray(is_far & (np.abs(now - before) > _LEAST_CHANGE))


def _g_statistic(before: Floats, trained: float, now: Floats, rows: float) -> Floats:
    """Of each bin against the rest. Training's shares are a sample's too, and as open to chance."""
    pooled = (before * trained + now * rows) / max(trained + rows, 1)
    return 2 * (
        (trained + rows) * _entropy(pooled) - trained * _entropy(before) - rows * _entropy(now)
    )


def _entropy(shares: Floats) -> Floats:
    sides = np.clip([shares, 1 - shares], 1e-12, 1)
    return np.asarray(-(sides * np.log(sides)).sum(axis=0))


def _sentence(measure: Measure, shares: BinShares) -> str:
    now = f"under {FEWEST_ROWS}" if shares.live is None else f"{percent(shares.live)} of"
    return (
        f"In {now} rows {_SUBJECTS[measure]} “{shares.label}”, against "
        f"{percent(shares.training)} in training."
    )
