"""Counts that wait to be added in bulk come out as prometheus-client's own would."""

import random
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import CollectorRegistry, Histogram, generate_latest

from fitserve.serving.request import Record, Request
from fitserve.serving.worker import Worker
from fitserve.settings import read_settings


def scraped(worker):
    return worker.metrics.text(worker.catalog, worker.monitor.own_counts()).decode()


def test_durations_fall_in_the_buckets_that_observe_gives_them():
    worker, registry, draw = (
        Worker(read_settings(examples=True)),
        CollectorRegistry(),
        random.Random(0),
    )
    bounds = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
    name = "fitserve_request_duration_seconds"
    plain = Histogram(name, "", ["route"], buckets=bounds, registry=registry).labels("/predict")
    for seconds in [*bounds, *(10 ** draw.uniform(-5, 3) for _ in range(1000))]:
        worker.metrics.finished("/predict", draw.choice([200, 422]), seconds)
        plain.observe(seconds)
    counts = [line for line in generate_latest(registry).decode().splitlines() if "le=" in line]
    assert [line for line in scraped(worker).splitlines() if 'le="' in line] == counts


def test_threads_lose_no_count():
    worker = Worker(read_settings(examples=True))
    request = Request(Record(worker.catalog.get("iris").manifest.example), model="iris")

    def answer(_):
        for _ in range(2500):
            label = worker.service.predict(request).labels[0]
            worker.metrics.finished("/predict", 200, 0.5)
        return label

    with ThreadPoolExecutor(4) as threads:
        (label,) = set(threads.map(answer, range(4)))
    text = scraped(worker)
    assert f'predictions_total{{class="{label}",model="iris",version="1"}} 10000.0' in text
    assert 'requests_total{route="/predict",status="200"} 10000.0' in text
    assert 'duration_seconds_sum{route="/predict"} 5000.0' in text
