"""Traces, as an OTLP receiver on loopback gets them."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from fitserve.platforms import wants_traces
from fitserve.store.folder import EXAMPLES
from tests.grpc_calls import Caller
from tests.processes import Server, environment, eventually, free_port
from tests.rows import FLOWER, MAN
from tests.web.protocols.messages import FLOWERS, tensor

PARENT = "00f067aa0ba902b7"
SECRET = "Rosebud"
ONLY_AT_THE_END = {"OTEL_BSP_SCHEDULE_DELAY": 600_000}
# FastAPI would make spans of its own, with the query in them.
FASTAPIS_OWN = {"FASTAPI_OTEL_AUTO_CONFIGURE": "true"}
UVICORN = [sys.executable, "-m", "uvicorn"]


class Received(list):
    """The bodies that were exported."""

    def groups(self):
        return [
            g for body in self for g in ExportTraceServiceRequest.FromString(body).resource_spans
        ]

    def spans(self, trace=None):
        found = (span for g in self.groups() for scope in g.scope_spans for span in scope.spans)
        return [span for span in found if trace in (None, int.from_bytes(span.trace_id))]


@contextmanager
def receiver():
    """Gives what is received, and the variable that sends spans to it."""
    received = Received()
    received.other_signals = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            (received if self.path == "/v1/traces" else received.other_signals).append(body)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield (
                received,
                {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}"},
            )
        finally:
            server.shutdown()


def parent(trace, flags="01"):
    return {"traceparent": f"00-{trace:032x}-{PARENT}-{flags}"}


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


@pytest.fixture(scope="module")
def traffic():
    """What a server sent by the time it had stopped. Each request has a trace of its own."""
    port, began = free_port(), time.time_ns()
    with receiver() as (received, env):
        env |= ONLY_AT_THE_END | FASTAPIS_OWN
        with Server("--examples", "--grpc-port", port, env=env) as server, Caller(port) as call:
            post = server.http.post
            post(f"/models/iris/predict?who={SECRET}", json=FLOWER, headers=parent(1))
            post(f"/models/iris/predict?who={SECRET}", json=[FLOWER] * 5000, headers=parent(2))
            post("/models/spam/explain", json={"text": SECRET}, headers=parent(3))
            post("/v1/models/iris:predict", json={"instances": FLOWERS}, headers=parent(4))
            call.infer("iris", tensor("x", "FP64", FLOWERS), metadata=[*parent(5).items()])
            refused = post("/models/titanic/predict", json=MAN | {"sex": SECRET}, headers=parent(6))
            assert SECRET in refused.text
            post(f"/models/{SECRET}/predict", json=MAN, headers=parent(7))
            post("/models/iris/predict", json=FLOWER, headers=parent(8, flags="00"))
            server.http.get(f"/health?who={SECRET}", headers=parent(9))
            call("ServerReady", [*parent(9).items()])
            post("/models/titanic/predict", json=MAN, headers={"traceparent": SECRET})
            assert received == []
    received.period = range(began, time.time_ns())
    return received


@pytest.mark.parametrize(
    ("trace", "route", "model", "rows"),
    [
        (1, "/models/{name}/predict", "iris", 1),
        (2, "/models/{name}/predict", "iris", 5000),
        (3, "/models/{name}/explain", "spam", 1),
        (4, "/v1/models/{name}:predict", "iris", 3),
        (5, "/inference.GRPCInferenceService/ModelInfer", "iris", 3),
    ],
)
def test_a_prediction_is_one_span_under_the_callers(traffic, trace, route, model, rows):
    (span,) = traffic.spans(trace)
    assert (span.name, span.parent_span_id.hex()) == (f"POST {route}", PARENT)
    assert span.kind == span.SPAN_KIND_SERVER
    assert attributes(span) == {
        "http.request.method": "POST",
        "http.route": route,
        "http.response.status_code": 200,
        "fitserve.model": model,
        "fitserve.version": 1,
        "fitserve.rows": rows,
    }
    assert traffic.period.start < span.start_time_unix_nano < span.end_time_unix_nano
    assert span.end_time_unix_nano < traffic.period.stop


def test_a_refusal_has_its_status_and_no_other_requests_model(traffic):
    (invalid,), (unknown,) = (map(attributes, traffic.spans(trace)) for trace in (6, 7))
    assert (invalid["http.response.status_code"], invalid["fitserve.model"]) == (422, "titanic")
    assert (unknown["http.response.status_code"], "fitserve.model" in unknown) == (404, False)


def test_nothing_that_a_caller_wrote_is_sent(traffic):
    assert SECRET.encode() not in b"".join(traffic + traffic.other_signals)


def test_probes_and_unsampled_callers_make_no_span_and_a_bad_parent_starts_a_trace(traffic):
    assert traffic.spans(8) == traffic.spans(9) == []
    (root,) = (span for span in traffic.spans() if not span.parent_span_id)
    assert attributes(root)["fitserve.model"] == "titanic"
    assert {attributes(g.resource)["service.name"] for g in traffic.groups()} == {"fitserve"}


def test_create_app_sends_its_spans_over_grpc_when_it_stops():
    received = Received()
    export = grpc.unary_unary_rpc_method_handler(lambda body, _: received.append(body) or b"")
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handler = grpc.method_handlers_generic_handler(service, {"Export": export})
    collector = grpc.server(ThreadPoolExecutor(1), [handler])
    env = ONLY_AT_THE_END | {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_SERVICE_NAME": "flowers",
        "FITSERVE_MODELS": EXAMPLES,
    }
    collector.start()
    try:
        with Server("fitserve:create_app", "--factory", command=UVICORN, env=env) as server:
            server.http.post("/models/iris/predict", json=FLOWER, headers=parent(1))
    finally:
        collector.stop(None).wait()
    (span,), (group,) = received.spans(1), received.groups()
    assert (attributes(span)["fitserve.rows"], span.parent_span_id.hex()) == (1, PARENT)
    assert attributes(group.resource)["service.name"] == "flowers"


@pytest.mark.slow
def test_a_mounted_apps_span_is_under_its_hosts(tmp_path):
    (tmp_path / "host.py").write_text(
        "import fastapi, fitserve\n"
        "app = fastapi.FastAPI()\n"
        f"app.mount('/ml', fitserve.create_app({str(EXAMPLES)!r}))\n"
    )
    with receiver() as (received, env):
        env |= FASTAPIS_OWN | {"OTEL_BSP_SCHEDULE_DELAY": 50}
        with Server("host:app", command=UVICORN, env=env, cwd=tmp_path) as server:
            server.http.post("/ml/models/iris/predict", json=FLOWER, headers=parent(1))
            eventually(lambda: len(received.spans(1)) == 2)
    host, own = sorted(received.spans(1), key=lambda span: "fitserve.rows" in attributes(span))
    assert (host.parent_span_id.hex(), own.parent_span_id) == (PARENT, host.span_id)


@pytest.mark.slow
def test_each_of_several_workers_sends_its_spans_when_it_stops():
    with receiver() as (received, env):  # noqa: SIM117 (the server stops first)
        with Server("--examples", "--workers", 2, env=env | ONLY_AT_THE_END) as server:
            for _ in range(20):
                server.http.post("/predict", json=FLOWER, headers={"Connection": "close"})
    assert len(received.spans()) == 20


def build_app(before="", after="", **env):
    script = f"import sys, fitserve\n{before}\nfitserve.create_app({str(EXAMPLES)!r})\n{after}"
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment(env), capture_output=True, text=True, check=True)


def test_unasked_for_neither_traces_nor_grpc_are_imported():
    loaded = build_app(after="import fitserve.web.server.run; print(*sys.modules)").stdout.split()
    unwanted = ("opentelemetry.sdk", "fitserve.web.tracing", "grpc", "google.protobuf")
    assert "fitserve.web.gateway" in loaded
    assert [name for name in loaded if name.startswith(unwanted)] == []


@pytest.mark.parametrize(
    ("before", "env", "message"),
    [
        ("sys.modules['opentelemetry.sdk'] = None", {}, "pip install '.[tracing]'"),
        ("", {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "Use 'http/protobuf', 'grpc'"),
    ],
)
def test_traces_that_cannot_be_sent_get_a_warning_and_stop_nothing(before, env, message):
    assert message in build_app(before, OTEL_TRACES_EXPORTER="otlp", **env).stderr


@pytest.mark.parametrize(
    ("names", "fields"),
    [("TraceContext, b3,", "traceparent tracestate"), ("b3", "baggage traceparent tracestate")],
)
def test_a_propagator_that_is_not_installed_gets_a_warning_and_the_others_work(names, fields):
    shown = (
        "from opentelemetry import propagate as p; print(*sorted(p.get_global_textmap().fields))"
    )
    done = build_app(after=shown, OTEL_PROPAGATORS=names)
    assert (done.stdout.strip(), "OTEL_PROPAGATORS names 'b3'" in done.stderr) == (fields, True)


@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({"SERVICE_NAME": "a", "EXPORTER_OTLP_ENDPOINT": ""}, False),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "a"}, True),
        ({"TRACES_EXPORTER": "console"}, True),
        ({"EXPORTER_OTLP_ENDPOINT": "a", "TRACES_EXPORTER": "none"}, False),
        ({"EXPORTER_OTLP_ENDPOINT": "a", "SDK_DISABLED": "TRUE"}, False),
    ],
)
def test_the_standard_variables_turn_traces_on_and_off(variables, wanted):
    assert wants_traces({f"OTEL_{name}": value for name, value in variables.items()}) is wanted
