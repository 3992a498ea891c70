"""What gRPC shares with HTTP: keys, metrics, logs, recording, trials, queues and stopping."""

import csv
import io
import json
import queue
import socket
import sys

import grpc
import psutil
import pytest

from fitserve.store.folder import TRIAL, Trial
from fitserve.web.grpc.messages import MESSAGES, SERVICE
from tests.folders import add_line
from tests.grpc_calls import Caller, outputs, refusal, serialized, typed
from tests.processes import Server, eventually, fitserve, free_port
from tests.web.protocols.messages import FLOWERS, tensor

INFER = f"/{SERVICE}/ModelInfer"
KEY = [("x-api-key", "sesame")]
THREE = tensor("x", "FP64", [3])
IRISES = serialized("ModelInfer", model_name="iris", inputs=[typed(tensor("x", "FP64", FLOWERS))])


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """`line` is live at version 1. `tried` has a canary that takes every request."""
    home, port = tmp_path_factory.mktemp("grpc"), free_port()
    for name in ("line", "tried"):
        add_line(home / "models", 1, name)
    add_line(home / "models", 2, "tried", promote=False)
    trial = Trial(version=2, live=1, share=100).model_dump_json()
    (home / "models" / "tried" / TRIAL).write_text(trial)
    options = ["--grpc-port", port, "--record", "record.db", "--upload-timeout", 1]
    options += ["--access-log", "--log-format", "json"]
    env = {"FITSERVE_API_KEYS": "sesame"}
    with Server(*options, env=env, cwd=home) as server, Caller(port) as server.call:
        server.home, server.grpc_port = home, port
        server.http.headers.update(KEY)
        yield server


def started(call, metadata=()):
    """A call whose message is sent when it is put in the queue. None ends the call."""
    messages = queue.Queue()
    future = call.channel.stream_unary(INFER).future(iter(messages.get, None), metadata=metadata)
    future.add_done_callback(lambda _: messages.put(None))
    return future, messages


def test_all_but_the_probes_needs_a_key(guarded):
    call = guarded.call
    assert (call("ServerLive").live, call("ServerReady").ready) == (True, True)
    for method in ("ModelReady", "ServerMetadata", "ModelMetadata", "ModelInfer"):
        for metadata in ((), [("x-api-key", "sesamE")], [("x-api-key-bin", b"sesame")]):
            assert refusal(call, method, metadata)[0] == "UNAUTHENTICATED"
    for metadata in (KEY, [("authorization", "Bearer sesame")]):
        assert call("ModelReady", metadata, name="line").ready


def test_the_key_is_checked_before_the_message_is_waited_for(guarded):
    assert started(guarded.call)[0].code().name == "UNAUTHENTICATED"


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
def test_large_calls_with_no_key_are_never_taken_in(guarded, compression):
    paths = [f"/{SERVICE}/ServerLive", f"/{SERVICE}/ServerReady", INFER]
    paths += ["/grpc.health.v1.Health/Check", "/grpc.reflection.v1.ServerReflection/Info"]
    server, junk = psutil.Process(guarded.process.pid), b"\xff" * 4_000_000
    for _ in range(3):  # A caller with a key must not widen the connection for those without.
        refusal(guarded.call.send, "ModelInfer", junk, metadata=KEY)
    before = server.memory_info().rss
    calls = [
        guarded.call.channel.unary_unary(path).future(junk, compression=compression)
        for path in paths * 4
    ]
    codes = [call.code().name for call in calls]
    assert codes == ["OK", "OK", "UNAUTHENTICATED", "UNIMPLEMENTED", "UNIMPLEMENTED"] * 4
    assert server.memory_info().rss - before < 2 * len(junk)


def test_a_message_that_never_comes_is_given_up_on(guarded):
    stalled, (empty, messages) = started(guarded.call, KEY)[0], started(guarded.call, KEY)
    messages.put(None)
    assert empty.code().name == "INVALID_ARGUMENT"
    assert (stalled.code().name, "within 1 s" in stalled.details()) == ("DEADLINE_EXCEEDED", True)


def test_a_prediction_is_counted_logged_and_recorded(guarded):
    body = serialized("ModelInfer", model_name="line", inputs=[typed(tensor("x", "FP64", [7.125]))])
    metadata = [*KEY, ("x-request-id", "mine")]
    _, done = guarded.call.channel.unary_unary(INFER).with_call(body, metadata=metadata)
    assert ("x-request-id", "mine") in done.trailing_metadata()
    metrics = guarded.http.get("/metrics").text
    assert 'fitserve_predictions_total{class="",model="line",version="1"} 1.0' in metrics
    assert f'fitserve_requests_total{{route="{INFER}",status="200"}}' in metrics
    (event,) = (json.loads(line) for line in guarded.log.splitlines() if '"mine"' in line)
    assert (event["route"], event["model"], event["status"]) == (INFER, "line", 200)
    assert guarded.http.get("/models/line/monitor").json()["rows"] == 1
    history = fitserve("history", "line", "--record", "record.db", cwd=guarded.home)
    (row,) = csv.DictReader(io.StringIO(history.stdout))
    assert row["x"] == "7.125"


def test_a_canary_answers_its_share_unless_a_version_is_named(guarded):
    for named, version in [("", 2), ("1", 1)]:
        response = guarded.call.infer("tried", THREE, model_version=named, metadata=KEY)
        assert response.model_version == str(version)
        assert outputs(response)["predict"].item() == pytest.approx(3 * version)


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_port_that_another_server_has_is_refused_and_not_shared(workers):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        ports = ["--port", free_port(), "--grpc-port", taken.getsockname()[1]]
        done = fitserve("serve", "--examples", *ports, "--workers", workers, timeout=60)
    assert (done.returncode, "Try another --grpc-port" in done.stderr) == (1, True)


def test_without_the_extra_the_message_has_the_command():
    hidden = "import sys; sys.modules['grpc'] = None; from fitserve.cli.main import main; main()"
    command = [sys.executable, "-c", hidden, "serve", "--examples"]
    with pytest.raises(AssertionError, match=r"gRPC needs .* -m pip install '\.\[grpc\]'"):
        Server("--grpc-port", free_port(), command=command).__enter__()


@pytest.mark.slow
def test_an_unread_answer_holds_its_place_in_the_queue_for_a_limited_time():
    options = ["--max-queue", 1, "--upload-timeout", 1, "--grpc-port", port := free_port()]
    rows = tensor("x", "FP64", FLOWERS * 3000)
    body = serialized("ModelInfer", model_name="iris", inputs=[typed(rows)])
    narrow = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    with (
        Server("--examples", *options) as server,
        Caller(port, *narrow) as idle,
        Caller(port) as call,
    ):
        unread = idle.channel.unary_stream(INFER)(body)
        eventually(lambda: "fitserve_predictions_total{" in server.http.get("/metrics").text)
        assert refusal(call.send, "ModelInfer", body)[0] == "UNAVAILABLE"
        assert server.http.post("/predict", content=b" " * 300_000).status_code == 503
        assert call.send("ModelInfer", IRISES).model_name == "iris"
        eventually(lambda: server.http.post("/predict", content=b" " * 300_000).status_code != 503)
        unread.cancel()
        assert len(outputs(call.send("ModelInfer", body))["predict"]) == 9000
        assert "Traceback" not in server.log


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_stopping_server_turns_unready_and_finishes_its_calls(workers):
    options = ["--workers", workers, "--drain-delay", 2, "--grpc-port", port := free_port()]
    with Server("--examples", *options) as server, Caller(port) as call:
        assert call("ServerReady").ready
        late, messages = started(call)
        server.process.terminate()
        eventually(lambda: not call("ServerReady").ready)
        assert not call("ModelReady", name="iris").ready
        assert call.send("ModelInfer", IRISES).model_name == "iris"

        def is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port))

        eventually(is_closed)
        messages.put(IRISES)
        assert MESSAGES["ModelInferResponse"].FromString(late.result(30)).model_name == "iris"
        assert server.process.wait(30) == 0
        assert "Traceback" not in server.log


@pytest.mark.slow
def test_every_worker_answers_and_their_counts_add_up():
    options = ["--workers", 2, "--access-log", "--log-format", "json"]
    with Server("--examples", *options, "--grpc-port", port := free_port()) as server:
        calls = 0

        def have_both_answered():
            nonlocal calls
            with Caller(port) as call:
                call.send("ModelInfer", IRISES)
            calls += 1
            lines = (line for line in server.log.splitlines() if INFER in line)
            return len({json.loads(line)["process"] for line in lines}) == 2

        eventually(have_both_answered)
        counted = f'fitserve_requests_total{{route="{INFER}",status="200"}} {calls}.0'
        assert counted in server.http.get("/metrics").text
