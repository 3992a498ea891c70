"""The Prometheus metrics. Every label comes from a route or a model, never from a request.

With several workers, prometheus-client keeps the counts in files that every worker reads.
Its calls take locks, and three cost a fifth of a lone row's time. So what every request counts
waits in lists, and is added in bulk before any scrape can miss it.
"""

import collections
import math
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache
from itertools import accumulate
from typing import TypeVar

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from fitserve.errors import InvalidInput
from fitserve.monitoring.counts import Window, shared_folder
from fitserve.schema.cells import NULL, Coded
from fitserve.serving.catalog import Catalog
from fitserve.serving.drift_metrics import drift_metrics
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Request

_MOST_WAITING = 1024

T = TypeVar("T")

_DURATIONS = "request_duration_seconds"
_MEANING = "From a request's head to its answer."
_SECONDS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_BUCKETS = {str(float(bound)): bound for bound in _SECONDS} | {"+Inf": math.inf}
_SUM = "sum"


class Metrics:
    """An observer. Each attribute gives, for label values, the series to `inc`."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        self.requests = self._counter("requests", "Requests answered.", "route", "status")
        self.predictions = self._counter(
            "predictions", "Rows predicted.", "model", "version", "class"
        )
        self.refusals = self._counter(
            "refusals", "Requests refused by the schema, by field.", "model", "field"
        )
        self.out_of_range = self._counter(
            "out_of_range", "Values outside the training range.", "model", "field"
        )
        self.reload_failures = self._counter(
            "reload_failures", "Versions that failed to load.", "model", "reason"
        )
        self.trial_rows = self._counter(
            "trial_rows", "Rows given to both versions of a trial.", "model", "version", "result"
        )
        # prometheus-client's histogram takes one observation a call, which is slow. So each bucket
        # is a counter, which takes any number at once, and a scrape makes the histogram of them.
        self._durations = self._counter(_DURATIONS, _MEANING, "route", "part")
        self._seconds: dict[tuple[str, int], list[float]] = collections.defaultdict(list)
        self._lone_rows: list[tuple[str, int, str]] = []
        self._adding, self._is_shared = threading.Lock(), shared_folder() is not None

    def finished(self, route: str, status: int, seconds: float) -> None:
        """Count a request. Call `share` before its answer is sent."""
        (waiting := self._seconds[route, status]).append(seconds)
        if len(waiting) >= _MOST_WAITING:
            self._add_waiting()

    def share(self) -> None:
        """Let a scrape of any other worker see all that this one has counted."""
        if self._is_shared:
            self._add_waiting()

    def answered(self, request: Request, prediction: Prediction) -> None:
        model, chosen = prediction.model, prediction.chosen
        name, version, labels = model.name, model.version, model.counted_names
        if request.options.min_probability is not None:
            assert isinstance(prediction.labels, Coded)
            chosen = prediction.labels.codes[prediction.labels.codes != NULL]
            self.predictions(name, version, "").inc(len(prediction) - len(chosen))
        elif model.task.answers_each_class:
            _, chosen = model.task.tallies(np.asarray(chosen))
        if len(chosen) == 1:
            self._lone_rows.append((name, version, labels[chosen[0]]))
        else:
            counts = np.bincount(chosen)
            for position in counts.nonzero()[0].tolist():
                self.predictions(name, version, labels[position]).inc(int(counts[position]))
        if prediction.out_of_range:
            for field, count in prediction.out_of_range.items():
                self.out_of_range(name, field).inc(count)

    def refused(self, request: Request, model: Model, error: InvalidInput) -> None:
        names = model.schema.names
        for name in {problem.field if problem.field in names else "" for problem in error.problems}:
            self.refusals(model.name, name).inc()

    def of_record(self) -> dict[str, Counter]:
        """Made only with a prediction log, and at 0, so that the first drop shows as a rise."""
        rows = self._counter("record_rows", "Rows written to the log, or dropped.", "result")
        meaning = "Failed attempts to write to the prediction log."
        failures = Counter("fitserve_record_failures", meaning, registry=self._registry)
        return {"written": rows("written"), "dropped": rows("dropped"), "failures": failures}

    def text(self, catalog: Catalog, window: Window) -> bytes:
        self._add_waiting()
        counts: Collector = self._registry
        if self._is_shared:
            counts = multiprocess.MultiProcessCollector(None)  # type: ignore[no-untyped-call]
        drift = drift_metrics((model.subject for model in catalog.live.values()), window)
        return generate_latest(_Scrape([*map(_shown, counts.collect()), *_state(catalog), *drift]))

    def _add_waiting(self) -> None:
        with self._adding:
            for labels, rows in collections.Counter(_take(self._lone_rows)).items():
                self.predictions(*labels).inc(rows)
            for (route, status), waiting in self._seconds.copy().items():
                if waiting:
                    self.requests(route, status).inc(len(seconds := _take(waiting)))
                    self._add_durations(route, sorted(seconds))

    def _add_durations(self, route: str, seconds: list[float]) -> None:
        self._durations(route, _SUM).inc(sum(seconds))
        below = 0
        for bucket, bound in _BUCKETS.items():
            if (within := bisect_right(seconds, bound)) > below:
                self._durations(route, bucket).inc(within - below)
                below = within

    def _counter(self, name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
        return cache(Counter(f"fitserve_{name}", meaning, labels, registry=self._registry).labels)


def _take(waiting: list[T]) -> list[T]:
    """What another thread appends meanwhile stays for the next time."""
    taken = waiting.copy()
    del waiting[: len(taken)]
    return taken


class _Scrape(list[Metric]):
    """A collector, which is all that prometheus-client prints."""

    def collect(self) -> Iterable[Metric]:
        return self


def _state(catalog: Catalog) -> tuple[Metric, ...]:
    live = GaugeMetricFamily("fitserve_live_version", "The version served.", labels=["model"])
    for name, model in catalog.live.items():
        live.add_metric([name], model.version)
    failing = GaugeMetricFamily(
        "fitserve_reload_failing",
        "1 while the version that should be live fails to load.",
        labels=["model", "reason"],
    )
    for name, failure in catalog.failures.items():
        failing.add_metric([name, failure.kind], 1)
    meaning = "Whether the model folder or bucket cannot be read."
    return live, failing, GaugeMetricFamily("fitserve_store_failing", meaning, catalog.is_cut_off)


def _shown(counters: Metric) -> Metric:
    """The histogram in place of its counters, and any other metric as it is."""
    if counters.name != f"fitserve_{_DURATIONS}":
        return counters
    routes: dict[str, dict[str, float]] = {}
    for sample in counters.samples:
        routes.setdefault(sample.labels["route"], {})[sample.labels["part"]] = sample.value
    histogram = HistogramMetricFamily(counters.name, _MEANING, labels=["route"])
    for route, parts in routes.items():
        within = accumulate(parts.get(bucket, 0) for bucket in _BUCKETS)
        histogram.add_metric([route], [*zip(_BUCKETS, within, strict=True)], parts[_SUM])
    return histogram
