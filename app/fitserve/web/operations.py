"""The routes for those who run the server: probes and metrics."""

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fitserve.serving.worker import Worker
from fitserve.web.routes import Call, Reply, Route, json_reply


def _health(worker: Worker, call: Call) -> Reply:
    return json_reply({"status": "alive"})


def _ready(worker: Worker, call: Call) -> Reply:
    worker.check_ready()
    return json_reply({"status": "ready"})


def _metrics(worker: Worker, call: Call) -> Reply:
    text = worker.metrics.text(worker.catalog, worker.monitor.own_counts())
    return Reply(text, content_type=CONTENT_TYPE_PLAIN_0_0_4.encode())


# Not queued: an overloaded server is the one that most needs to be seen.
METRICS = Route("GET", "/metrics", _metrics)

ROUTES = [
    Route("GET", "/health", _health, open=True),
    Route("GET", "/ready", _ready, open=True),
    METRICS,
]
