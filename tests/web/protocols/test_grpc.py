"""V2 over gRPC: its messages. tests/web/test_grpc_server.py has keys, load and stopping."""

import json

import grpc
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.grpc_calls import Caller, head, outputs, refusal, serialized, typed
from tests.web.protocols.messages import (
    FLOWERS,
    GAPS,
    PASSENGERS,
    SPECIES,
    by_column,
    native_probabilities,
    packed,
    passenger_tensors,
    tensor,
)

X = {"name": "x", "datatype": "FP64", "shape": [1]}
ONE = X | {"contents": {"fp64_contents": [1]}}


@pytest.fixture(scope="module")
def call(titanic_server):
    with Caller(titanic_server.grpc_port) as caller:
        yield caller


@pytest.fixture(scope="module")
def other(others_server):
    with Caller(others_server.grpc_port) as caller:
        yield caller


def test_health_and_metadata_say_what_rest_says(call, titanic_server):
    assert (call("ServerLive").live, call("ServerReady").ready) == (True, True)
    assert call("ModelReady", name="iris", version="1").ready
    assert call("ServerMetadata").version == titanic_server.http.get("/v2").json()["version"]
    model = call("ModelMetadata", name="titanic")
    rest = titanic_server.http.get("/v2/models/titanic").json()
    assert (model.name, model.versions, model.platform) == ("titanic", ["1"], rest["platform"])
    for side in ("inputs", "outputs"):
        heads = [(entry.name, entry.datatype, entry.shape) for entry in getattr(model, side)]
        assert heads == [(entry["name"], entry["datatype"], entry["shape"]) for entry in rest[side]]


@pytest.mark.parametrize("copies", [1, 100, 5000], ids=["small", "medium", "large"])
def test_typed_contents_get_the_native_answers_and_warnings(call, titanic_server, copies):
    response = call.infer("titanic", *passenger_tensors(PASSENGERS * copies), id="mine")
    expected = native_probabilities(titanic_server.http, "titanic", PASSENGERS)
    assert outputs(response)["predict_proba"][-3:] == pytest.approx(expected, abs=1e-12)
    assert outputs(response)["predict"].ravel().tolist() == [b"died", *[b"survived"] * 2] * copies
    assert (response.model_name, response.model_version, response.id) == ("titanic", "1", "mine")
    assert json.loads(response.parameters["warnings"].string_param)[:2] == GAPS
    assert not response.raw_output_contents


def test_raw_contents_are_answered_with_raw_ones(call):
    matrix = tensor("x", "FP32", FLOWERS)
    response = call(
        "ModelInfer", model_name="iris", inputs=[head(matrix)], raw_input_contents=[packed(matrix)]
    )
    labels, probabilities = response.raw_output_contents
    assert labels == packed(tensor("predict", "BYTES", SPECIES))
    expected = outputs(call.infer("iris", tensor("x", "FP64", FLOWERS)))["predict_proba"]
    assert np.frombuffer(probabilities).tolist() == expected.ravel().tolist()
    assert not any(output.HasField("contents") for output in response.outputs)


@pytest.mark.parametrize(("name", "labels"), [("numbered", [0, 1]), ("truth", [False, True])])
def test_labels_keep_their_type(other, name, labels):
    rows = [{"dose": dose, "release": "1.1", "cover": "None", "member": True} for dose in (1, 5)]
    answer = outputs(other.infer(name, *by_column(rows, dose="FP32", member="BOOL")))["predict"]
    assert repr(answer.ravel().tolist()) == repr(labels)


def test_a_version_may_be_named(other):
    for version, answer in [("", 6), ("1", 3)]:
        response = other.infer("line", tensor("x", "INT64", [3]), model_version=version)
        assert outputs(response)["predict"].item() == pytest.approx(answer)


@pytest.mark.parametrize(
    ("threshold", "label"),
    [
        ({"int64_param": 0}, b"survived"),
        ({"double_param": 0.001}, b"survived"),
        ({"string_param": "0.999"}, b"died"),
    ],
)
def test_a_threshold_may_be_any_kind_of_parameter(call, threshold, label):
    tensors = passenger_tensors(PASSENGERS[:2])
    response = call.infer("titanic", *tensors, parameters={"threshold": threshold})
    assert outputs(response)["predict"].ravel().tolist() == [label] * 2


@pytest.mark.parametrize(
    ("fields", "code", "details"),
    [
        ({"model_name": "lime"}, "NOT_FOUND", "no model named 'lime'"),
        ({"model_name": ""}, "NOT_FOUND", "''"),
        ({"model_version": "v1"}, "NOT_FOUND", "no version 'v1'"),
        ({"inputs": []}, "INVALID_ARGUMENT", "at inputs"),
        ({"inputs": [X]}, "INVALID_ARGUMENT", "but 0 elements"),
        ({"inputs": [ONE | {"shape": [-1]}]}, "INVALID_ARGUMENT", "inputs.0.shape"),
        ({"inputs": [ONE | {"shape": [2**62]}]}, "INVALID_ARGUMENT", "but 1 elements"),
        ({"inputs": [ONE | {"datatype": "FP32"}]}, "INVALID_ARGUMENT", "in fp32_contents, not"),
        ({"inputs": [ONE | {"datatype": "FP16"}]}, "INVALID_ARGUMENT", "in raw_input_contents"),
        ({"inputs": [ONE | {"datatype": "float"}]}, "INVALID_ARGUMENT", "one of the datatypes"),
        ({"inputs": [typed(tensor("x", "INT16", [2**20]))]}, "INVALID_ARGUMENT", "not fit INT16"),
        ({"inputs": [typed(tensor("x", "BYTES", ["é"]))]}, "INVALID_ARGUMENT", "field 'x'"),
        (
            {"inputs": [X | {"datatype": "BYTES", "contents": {"bytes_contents": [b"\xff"]}}]},
            "INVALID_ARGUMENT",
            "not UTF-8",
        ),
        ({"raw_input_contents": [bytes(8)]}, "INVALID_ARGUMENT", "and 0 inputs without"),
        ({"inputs": [X], "raw_input_contents": [bytes(7)]}, "INVALID_ARGUMENT", "has 7 bytes"),
        ({"outputs": [{"name": "y"}]}, "INVALID_ARGUMENT", "no output 'y'"),
        ({"inputs": [typed(tensor("x", "FP64", [1] * 101))]}, "RESOURCE_EXHAUSTED", "limit is 100"),
        ({"id": "x" * 100_000}, "RESOURCE_EXHAUSTED", "100000"),
    ],
)
def test_a_bad_request_gets_its_status_and_its_cause(other, fields, code, details):
    seen = refusal(other, "ModelInfer", **{"model_name": "line", "inputs": [ONE]} | fields)
    assert seen[0] == code
    assert details in seen[1]


def test_the_limit_counts_a_message_as_it_is_once_decompressed(other):
    body = serialized("ModelInfer", model_name="line", inputs=[ONE], id="x" * 100_000)
    seen = refusal(other.send, "ModelInfer", body, compression=grpc.Compression.Gzip)
    assert seen[0] == "RESOURCE_EXHAUSTED"


def test_a_flood_of_empty_tensors_is_refused(call):
    body = serialized("ModelInfer", model_name="iris") + b"\x2a\x00" * 100_001
    code, details = refusal(call.send, "ModelInfer", body)
    assert (code, "over 100,000 tensors" in details) == ("RESOURCE_EXHAUSTED", True)


def test_a_long_refusal_in_another_script_still_reaches_the_client(call):
    rows = [PASSENGERS[0] | {"sex": "女" * 60}] * 30
    code, details = refusal(call.infer, "titanic", *passenger_tensors(rows))
    assert (code, details[:19]) == ("INVALID_ARGUMENT", "row 0, field 'sex':")


@given(st.data())
def test_a_damaged_message_is_answered_or_refused_and_never_a_fault(call, data):
    inputs = map(typed, passenger_tensors())
    body = bytearray(serialized("ModelInfer", model_name="titanic", inputs=inputs))
    for _ in range(data.draw(st.integers(1, 3))):
        body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
    try:
        seen = call.send("ModelInfer", bytes(body)).model_name
    except grpc.RpcError as error:
        seen = error.code().name
    assert seen in ("titanic", "INVALID_ARGUMENT", "NOT_FOUND")
