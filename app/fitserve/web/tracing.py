"""A gateway that makes a span of each prediction. It is imported only when traces are asked for.

A span holds only what a route or a model says: no path, query, input value or error message.
"""

import os
import threading
from importlib.metadata import entry_points, version
from time import perf_counter, time_ns

from opentelemetry import propagate, trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

from fitserve.errors import InvalidInput, UsageError, listed, missing_extra, quoted
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Request
from fitserve.serving.worker import Worker
from fitserve.settings import Settings
from fitserve.web.gateway import Gateway
from fitserve.web.routes import Call, Reply, Route

_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}

Attributes = dict[str, str | int]


class _Notes(threading.local):
    """An observer. It notes what the request that its thread is handling was answered with."""

    def __init__(self) -> None:
        self.noted: Attributes = {}

    def answered(self, request: Request, prediction: Prediction) -> None:
        self.noted = _naming(prediction.model) | {"fitserve.rows": len(prediction.labels)}

    def refused(self, request: Request, model: Model, error: InvalidInput) -> None:
        self.noted = _naming(model)


class TracedGateway(Gateway):
    def __init__(self, settings: Settings, routes: list[Route], provider: TracerProvider) -> None:
        self._notes, self._provider = _Notes(), provider
        super().__init__(Worker(settings, [self._notes]), routes)
        self._tracer = provider.get_tracer("fitserve", version("fitserve"))

    def flush(self) -> None:
        super().flush()
        self._provider.force_flush()

    def _handle(self, route: Route, call: Call) -> Reply:
        self._notes.noted = {}
        reply = super()._handle(route, call)
        call.noted = self._notes.noted
        return reply

    def _finish(self, route: Route, call: Call, reply: Reply, started: float) -> Reply:
        noted = call.noted or {}
        if noted or (route.method == "POST" and reply.status >= 400):
            self._add_span(route, call, reply.status, noted, started)
        return super()._finish(route, call, reply, started)

    def _add_span(
        self, route: Route, call: Call, status: int, noted: Attributes, started: float
    ) -> None:
        """Made afterwards, since a request may begin on one thread and be run again on another."""
        parent = None  # The span of an app that this one is mounted in.
        if not trace.get_current_span().get_span_context().is_valid:
            headers = {n.decode("latin-1"): v.decode("latin-1") for n, v in call.headers.items()}
            parent = propagate.extract(headers)
        described: Attributes = {
            "http.request.method": route.method,
            "http.route": route.path,
            "http.response.status_code": status,
        }
        span = self._tracer.start_span(
            f"{route.method} {route.path}",
            parent,
            trace.SpanKind.SERVER,
            described | noted,
            start_time=time_ns() - int((perf_counter() - started) * 1e9),
        )
        if status >= 500:
            span.set_status(trace.StatusCode.ERROR)
        span.end()


def tracer_provider() -> TracerProvider:
    """fitserve's own: to set the global one would turn on other libraries' spans."""
    exporters = [
        _exporter(name.strip()) for name in _variable("TRACES_EXPORTER", "otlp").split(",")
    ]
    named = {"service.name": "fitserve", **OTELResourceDetector().detect().attributes}
    provider = TracerProvider(resource=Resource.create(named))
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def _exporter(name: str) -> SpanExporter:
    if name == "otlp":
        protocol = _variable("EXPORTER_OTLP_PROTOCOL", "http/protobuf")
        protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL", protocol)
        if protocol not in _OTLP:
            raise UsageError(f"The OTLP protocol is {quoted(protocol)}. Use {listed(_OTLP)}.")
        name = _OTLP[protocol]
    installed = entry_points(group="opentelemetry_traces_exporter")
    if name in installed.names:
        exporter: SpanExporter = installed[name].load()()
        return exporter
    if name in _OTLP.values():
        raise missing_extra("Tracing", "tracing")
    raise UsageError(f"OTEL_TRACES_EXPORTER names {quoted(name)}, which is not installed.")


def _variable(name: str, default: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower() or default


def _naming(model: Model) -> Attributes:
    return {"fitserve.model": model.name, "fitserve.version": model.version}
