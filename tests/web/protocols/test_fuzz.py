"""Seeded nonsense, which every protocol must refuse in its own shape, or else answer."""

import json
import random
import struct
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitserve.errors import FitserveError
from fitserve.protocols.tensors import DATATYPES
from fitserve.serving.worker import Worker
from fitserve.settings import read_settings
from fitserve.web.protocols import v2
from fitserve.web.routes import Call
from tests.rows import MAN
from tests.web.protocols.messages import (
    LENGTH,
    PASSENGERS,
    framed,
    in_binary,
    passenger_tensors,
    refusal,
    tensor,
)

WORDS = [*MAN, *DATATYPES, "data", "columns", "threshold", "missing", "predict_method", "male"]
WORDS += ["content_type", "pd", "pd_json", "binary_data_size", "predict_proba", "None", "\ud800"]
TEXTS = st.sampled_from(WORDS) | st.text(max_size=4)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.just(10**400) | TEXTS,
    lambda inner: st.lists(inner, max_size=7) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)
ROWS = [list(row.values()) for row in PASSENGERS]
CHOICES = {"threshold": 0.5, "missing": "fill", "predict_method": "predict_proba"}
V2 = "/v2/models/titanic/infer"
WANTED = [{"name": "predict", "parameters": {"binary_data": False}}]
VALID = [
    (V2, {"id": "1", "inputs": passenger_tensors(), "parameters": CHOICES, "outputs": WANTED}),
    (V2, {"inputs": passenger_tensors([MAN])}),
    (V2, {"inputs": [tensor("in", "BYTES", ROWS, content_type="np")]}),
    ("/v1/models/titanic:predict", {"instances": PASSENGERS, "signature_name": "predict"}),
    ("/v1/models/titanic:predict", {"instances": [[MAN]], "parameters": CHOICES}),
    ("/v1/models/titanic:predict", {"instances": [{name: [MAN[name]] for name in MAN}]}),
    ("/v1/models/titanic/versions/1:predict", {"inputs": ROWS}),
    ("/invocations", {"dataframe_split": {"columns": list(MAN), "data": ROWS}, "params": CHOICES}),
    ("/invocations", {"dataframe_records": PASSENGERS}),
    ("/invocations", {"inputs": {name: [MAN[name]] * 2 for name in MAN}}),
]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    changed = value.copy()
    changed[path[0]] = replaced(value[path[0]], path[1:], new)
    return changed


def check(response):
    if response.status_code != 200:
        assert 400 <= response.status_code < 500, response.text
        is_mlflow = response.url.path == "/invocations"
        assert list(response.json()) == (["error_code", "message"] if is_mlflow else ["error"])


@pytest.mark.parametrize(("path", "body"), VALID)
@given(data=st.data())
def test_any_json_in_any_place_is_answered_or_refused(titanic_server, path, body, data):
    new = data.draw(ANY_JSON)
    for place in data.draw(st.lists(st.sampled_from([*places(body)]), min_size=3, max_size=3)):
        check(titanic_server.http.post(path, content=json.dumps(replaced(body, place, new))))


@pytest.mark.parametrize(("path", "body"), VALID)
def test_the_bodies_that_are_spoilt_start_out_valid(titanic_server, path, body):
    assert titanic_server.http.post(path, json=body).status_code == 200


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*MAN, "male", "3", "S", *',,,\n\r"\0é ']), max_size=30))
def test_any_csv_is_answered_or_refused(titanic_server, pieces):
    headers = {"Content-Type": "text/csv", "Accept": "text/csv"}
    check(titanic_server.http.post("/invocations", content="".join(pieces), headers=headers))


@pytest.fixture(scope="module")
def infer():
    """The V2 handler itself, so that its allocations can be seen and many cases are quick."""
    worker, route = Worker(read_settings(examples=True)), v2.routes(None)[0]

    def status(name, content, headers):
        raw = {key.lower().encode(): value.encode() for key, value in headers.items()}
        try:
            return route.handler(worker, Call({"name": name}, b"", raw, content)).status
        except FitserveError as error:
            return route.errors(error).status

    return status


def test_damaged_bytes_in_a_binary_request_are_answered_or_refused(infer):
    rng, valid = random.Random(0), in_binary(*passenger_tensors())
    length, statuses = int(valid["headers"][LENGTH]), set()
    for _ in range(3000):
        content = bytearray(valid["content"])
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(rng.choice([0, length, length]), len(content))
            content[place : place + rng.choice([0, 1, 1, 1, 1, 2])] = rng.randbytes(1)
        stated = rng.choice([length] * 9 + [rng.randrange(-1, 2 * length)])
        statuses.add(infer("titanic", bytes(content), {LENGTH: str(stated)}))
    assert statuses == {200, 400}


def test_a_false_length_or_shape_is_a_400_that_allocates_nothing(infer):
    rng, lies = random.Random(0), []
    for _ in range(1000):
        datatype = rng.choice(list(DATATYPES))
        width, lie = DATATYPES[datatype].itemsize, rng.randrange(2 ** rng.randint(8, 70)) + 100
        raw = struct.pack("<I", 0) * 4 if datatype == "BYTES" else bytes(4 * width)
        shape, size = [1, 4], len(raw)
        match rng.randrange(5):
            case 0:
                shape[rng.randrange(2)] = rng.choice([lie, -lie])
            case 1:
                size = rng.choice([lie, -lie, size - 1, size + 1])
            case 2:
                shape[0], size = lie, lie * size
            case 3:
                shape, size, raw = rng.choice([[lie, 0], [0, lie]]), 0, b""
            case 4:
                datatype, size = "BYTES", 16
                raw = struct.pack("<4I", *rng.sample([0, 0, 0, min(lie, 2**32 - 1)], 4))
        head = {"name": "in", "datatype": datatype, "shape": shape}
        lies.append(framed({"inputs": [head | {"parameters": {"binary_data_size": size}}]}, raw))
    tracemalloc.start()
    try:
        statuses = {infer("iris", **request) for request in lies}
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert statuses == {400}
    assert peak < 500_000


@pytest.mark.parametrize(
    ("datatype", "raw", "cause"),
    [
        ("BOOL", b"\x02", "0 or 1"),
        ("BYTES", b"\x01\0\0\0\xff", "UTF-8"),
        ("BYTES", b"\x01\0\0\0ab", "lengths"),
        ("BYTES", b"\x03\0\0\0ab", "lengths"),
        ("FP32", b"abc", "has 3 bytes"),
    ],
)
def test_a_binary_fault_is_named(http, datatype, raw, cause):
    head = {"name": "text", "datatype": datatype, "shape": [1]}
    request = framed({"inputs": [head | {"parameters": {"binary_data_size": len(raw)}}]}, raw)
    assert cause in refusal(http.post("/v2/models/spam/infer", **request))
