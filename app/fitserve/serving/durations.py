"""The histogram of requests' durations.

prometheus-client's own takes one observation a call, which is slow. So each bucket is a counter,
which takes any number at once and adds up over workers, and a scrape makes the histogram of them.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import HistogramMetricFamily, Metric

_NAME = "fitserve_request_duration_seconds"
_MEANING = "From a request's head to its answer."
_SECONDS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_BUCKETS = {str(float(bound)): bound for bound in _SECONDS} | {"+Inf": math.inf}
_SUM = "sum"


class Durations:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._part = cache(Counter(_NAME, _MEANING, ["route", "part"], registry=registry).labels)

    def add(self, route: str, seconds: list[float]) -> None:
        seconds, below = sorted(seconds), 0
        self._part(route, _SUM).inc(sum(seconds))
        for bucket, bound in _BUCKETS.items():
            if (within := bisect_right(seconds, bound)) > below:
                self._part(route, bucket).inc(within - below)
                below = within


def with_histogram(metrics: Iterable[Metric]) -> list[Metric]:
    """The same metrics, with the histogram in place of its counters."""
    return [_histogram(metric) if metric.name == _NAME else metric for metric in metrics]


def _histogram(counters: Metric) -> Metric:
    routes: dict[str, dict[str, float]] = {}
    for sample in counters.samples:
        routes.setdefault(sample.labels["route"], {})[sample.labels["part"]] = sample.value
    histogram = HistogramMetricFamily(_NAME, _MEANING, labels=["route"])
    for route, parts in routes.items():
        within = accumulate(parts.get(bucket, 0) for bucket in _BUCKETS)
        histogram.add_metric([route], [*zip(_BUCKETS, within, strict=True)], parts[_SUM])
    return histogram
