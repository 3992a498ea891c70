"""The routes for those who run the server: probes and metrics."""

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fitserve.errors import Unavailable
from fitserve.serving.service import Service
from fitserve.web.routes import Call, Reply, Route, json_reply


def check_ready(service: Service) -> None:
    """A server with no model never starts, so only stopping makes it unready."""
    if service.draining:
        raise Unavailable("The server is stopping.")


def _health(service: Service, call: Call) -> Reply:
    return json_reply({"status": "alive"})


def _ready(service: Service, call: Call) -> Reply:
    check_ready(service)
    return json_reply({"status": "ready"})


def _metrics(service: Service, call: Call) -> Reply:
    text = service.metrics.text(service.catalog)
    return Reply(text, content_type=CONTENT_TYPE_PLAIN_0_0_4.encode())


ROUTES = [
    Route("GET", "/health", _health, open=True),
    Route("GET", "/ready", _ready, open=True),
    # Not queued: an overloaded server is the one that most needs to be seen.
    Route("GET", "/metrics", _metrics),
]
