"""The Prometheus metrics. Every label comes from a route or a model, never from a request.

With several workers, prometheus-client keeps the counts in files that every worker reads.
"""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import compress

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fitserve.errors import InvalidInput
from fitserve.monitoring.counts import Window
from fitserve.serving.catalog import Catalog
from fitserve.serving.drift_metrics import drift_metrics
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Request

_SECONDS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Metrics:
    """An observer. Each attribute gives, for label values, the series to `inc` or `observe`."""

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
        seconds = Histogram(
            "fitserve_request_duration_seconds",
            "From a request's head to its answer.",
            ["route"],
            buckets=_SECONDS,
            registry=self._registry,
        )
        self.duration: Callable[[str], Histogram] = cache(seconds.labels)

    def answered(self, request: Request, prediction: Prediction) -> None:
        model, chosen = prediction.model, prediction.chosen
        name, version, labels = model.name, model.version, model.class_names or ("",)
        if request.options.min_probability is not None:
            chosen = [*compress(chosen, (label is not None for label in prediction.labels))]
            self.predictions(name, version, "").inc(len(prediction.labels) - len(chosen))
        if len(chosen) == 1:
            self.predictions(name, version, labels[chosen[0]]).inc()
        else:
            for position, count in collections.Counter(chosen).items():
                self.predictions(name, version, labels[position]).inc(count)
        if prediction.out_of_range:
            for field, count in prediction.out_of_range.items():
                self.out_of_range(name, field).inc(count)

    def refused(self, model: Model, error: InvalidInput) -> None:
        names = model.schema.names
        for name in {problem.field if problem.field in names else "" for problem in error.problems}:
            self.refusals(model.name, name).inc()

    def of_record(self) -> dict[str, Counter]:
        """Made only with a record, and at 0, so that the first drop shows as a rise."""
        rows = self._counter("record_rows", "Rows written to the record, or dropped.", "result")
        meaning = "Failed attempts to write to the record."
        failures = Counter("fitserve_record_failures", meaning, registry=self._registry)
        return {"written": rows("written"), "dropped": rows("dropped"), "failures": failures}

    def text(self, catalog: Catalog, window: Window) -> bytes:
        counts: Collector = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            counts = multiprocess.MultiProcessCollector(None)  # type: ignore[no-untyped-call]
        return generate_latest(_Scrape(counts, catalog, window))

    def _counter(self, name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
        return cache(Counter(f"fitserve_{name}", meaning, labels, registry=self._registry).labels)


class _Scrape(Collector):
    def __init__(self, counts: Collector, catalog: Catalog, window: Window) -> None:
        self._counts, self._catalog, self._window = counts, catalog, window

    def collect(self) -> Iterable[Metric]:
        live = (model.subject for model in self._catalog.live.values())
        return [*self._counts.collect(), *self._state(), *drift_metrics(live, self._window)]

    def _state(self) -> Iterator[Metric]:
        live = GaugeMetricFamily("fitserve_live_version", "The version served.", labels=["model"])
        for name, model in self._catalog.live.items():
            live.add_metric([name], model.version)
        failing = GaugeMetricFamily(
            "fitserve_reload_failing",
            "1 while the version that should be live fails to load.",
            labels=["model", "reason"],
        )
        for name, failure in self._catalog.failures.items():
            failing.add_metric([name, failure.kind], 1)
        yield from (live, failing)
