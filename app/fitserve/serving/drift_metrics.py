"""Drift as Prometheus metrics: this server's verdicts, and the counts that replicas add up."""

from collections.abc import Iterable, Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from fitserve.monitoring.counts import Window
from fitserve.monitoring.drift import FEWEST_JUDGED, chance_limit, expected, measure_drift
from fitserve.monitoring.subject import Subject

_MOST_COLUMNS = 100
"""Each bin is two series, so of a wider model only the columns of most weight are exported."""
_PREDICTION = "(prediction)"

_GAUGES = {
    "drifted": ("1 if this server's rows alone show drift.", "feature"),
    "drift_distance": ("The share of rows that lie in other bins than in training.", "feature"),
    "drift_rows": ("Rows answered in the window.",),
    "drift_bin_rows": ("Rows of the window in a bin.", "feature", "bin"),
    "drift_training_rows": ("Rows of training.",),
    "drift_training_share": ("Training's share of rows in a bin.", "feature", "bin", "watch"),
    "drift_chance_limit": ("The G statistic beyond which a change is no chance.", "feature"),
}


def drift_metrics(live: Iterable[Subject], window: Window) -> Iterator[Metric]:
    gauges = {
        name: GaugeMetricFamily(f"fitserve_{name}", meaning, labels=["model", "version", *labels])
        for name, (meaning, *labels) in _GAUGES.items()
    }
    for subject in live:
        for name, labels, value in _samples(subject, window):
            gauges[name].add_metric([subject.name, str(subject.version), *labels], value)
    yield from gauges.values()


def _samples(subject: Subject, window: Window) -> Iterator[tuple[str, list[str], float]]:
    bins, profile = window.total(subject.name, subject.digest).bins, subject.profile
    if bins is None or not profile or (total := profile.rows_in(bins)) < FEWEST_JUDGED:
        return
    yield "drift_rows", [], total
    yield "drift_training_rows", [], profile.rows
    columns, predictions = measure_drift(profile, bins, total)
    verdicts = {each.feature: each for each in columns} | {_PREDICTION: predictions}
    *parts, last = profile.parts
    heaviest = sorted(parts, key=lambda part: -part[0].weight)[:_MOST_COLUMNS]
    for column, own in (*heaviest, last):
        feature = _PREDICTION if column is profile.predictions else column.name
        yield "drifted", [feature], int(verdicts[feature].drifted)
        yield "drift_distance", [feature], verdicts[feature].distance
        yield "drift_chance_limit", [feature], chance_limit(profile, column, own)
        for number, part in enumerate(own):
            for at, (share, watch) in enumerate(zip(*expected(profile, column, part), strict=True)):
                labels, rows = [feature, str(part.place.start + at)], bins[part.place][at]
                # Buckets are many, and only one that is fuller than in training can be drift.
                if number < len(column.histograms) or rows > share * total:
                    yield "drift_bin_rows", labels, rows
                    yield "drift_training_share", [*labels, str(watch)], share
