import asyncio
import json
import socket
import subprocess
import sys
from datetime import date
from decimal import Decimal
from email.utils import formatdate
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fitserve import AsyncClient, Client, FitserveError, InvalidInput, errors, load
from fitserve.client.calls import encoded
from fitserve.keywords import ARROW_STREAM
from fitserve.store.folder import EXAMPLES
from tests.processes import Server

KEY = "open-sesame"
MOST_ROWS, MOST_BYTES = 10, 2000
FLOWER = {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}
FLOWERS = [FLOWER | {"petal_length": 1 + number / 5} for number in range(25)]
PASSENGER = {
    "pclass": 3,
    "sex": "male",
    "age": 30,
    "sibsp": 0,
    "parch": 0,
    "fare": 8.0,
    "embarked": "S",
}


@pytest.fixture(scope="module")
def strict_server():
    limits = {"FITSERVE_MAX_ROWS": MOST_ROWS, "FITSERVE_MAX_BODY": MOST_BYTES}
    with Server("--examples", env=limits | {"FITSERVE_API_KEYS": KEY}) as server:
        yield server


class Wire(httpx.HTTPTransport):
    """Carries requests to the real server and records them. `meddle` may answer in its place."""

    def __init__(self):
        super().__init__()
        self.sent = []
        self.meddle = lambda request: None

    def handle_request(self, request):
        self.sent.append(request)
        return self.meddle(request) or super().handle_request(request)


@pytest.fixture
def wire():
    return Wire()


@pytest.fixture
def client(strict_server, wire):
    with Client(strict_server.url, api_key=KEY, transport=wire) as client:
        yield client


@pytest.fixture
def pauses(monkeypatch, client):
    taken = []
    monkeypatch.setattr("fitserve.client.clients.time", SimpleNamespace(sleep=taken.append))
    return taken


@pytest.mark.parametrize("action", ["predict", "predict_proba", "explain"])
def test_it_gives_what_http_gives(client, http, action):
    call, path = getattr(client, action), f"/models/iris/{action}"
    assert call("iris", FLOWER) == http.post(path, json=FLOWER).json()
    assert call("iris", FLOWERS[:3]) == http.post(path, json=FLOWERS[:3]).json()["results"]
    assert call("iris", []) == []


def test_it_lists_the_models(client):
    assert {model["name"] for model in client.models()} == {"iris", "titanic", "spam"}


def test_options_reach_the_server(client):
    assert client.predict("titanic", PASSENGER)["prediction"] == "died"
    assert client.predict("titanic", PASSENGER, threshold=0)["prediction"] == "survived"
    assert client.predict("titanic", PASSENGER | {"fare": None}, missing="fill")["warnings"]
    with pytest.raises(errors.NotFound, match="99"):
        client.predict("titanic", PASSENGER, version=99)
    with pytest.raises(TypeError, match="treshold"):
        client.predict("titanic", PASSENGER, treshold=0.1)


def test_a_large_batch_is_split_in_order_and_held_to_one_version(client, wire, http):
    whole = http.post("/models/iris/predict", json=FLOWERS).json()
    assert client.predict("iris", FLOWERS) == [pytest.approx(each) for each in whole["results"]]
    parts = wire.sent[-3:]
    assert [len(json.loads(part.content)) for part in parts] == [10, 10, 5]
    assert {part.url.path for part in parts} == {
        f"/models/iris/versions/{whole['version']}/predict"
    }


@pytest.mark.parametrize(("spare", "counts"), [(0, [2, 2]), (-1, [1, 2, 1])])
def test_a_batch_is_split_at_the_very_byte(client, wire, spare, counts):
    room = MOST_BYTES - len('[{"text":""},{"text":"éé"}]'.encode()) - spare
    rows = [
        {"text": "a" * room},
        {"text": "éé"},
        {"text": "b" * 999},
        {"text": "c" * (970 - spare * 9)},
    ]
    assert len(client.predict("spam", rows)) == 4
    assert [len(json.loads(part.content)) for part in wire.sent[2:]] == counts


def test_parts_shrink_to_pass_a_proxy_with_a_lower_limit(client, wire):
    wire.meddle = lambda request: httpx.Response(413) if len(request.content) > 300 else None
    assert len(client.predict("iris", FLOWERS)) == len(FLOWERS)


def test_a_row_that_fits_no_request_is_named(client):
    with pytest.raises(errors.TooLarge, match="Row 1 "):
        client.predict("spam", [{"text": "hello"}, {"text": "a" * MOST_BYTES}])


@pytest.mark.parametrize("value", ["wide", float("inf"), object(), "\ud800"])
def test_an_error_names_the_field_and_the_row_in_the_whole_batch(client, value):
    rows = [*FLOWERS[:23], FLOWER | {"petal_width": value}]
    with pytest.raises(InvalidInput, match="row 23, field 'petal_width'"):
        client.predict("iris", rows)


def test_a_frame_keeps_its_index_and_sends_only_the_features(client, wire):
    frame = pd.DataFrame([PASSENGER] * 12, index=list("abcdefghijka")).assign(name="Secret")
    frame["age"] = pd.array([None, *range(11)], dtype="Int64")
    answers = client.predict_proba("titanic", frame)
    assert list(answers.index) == list(frame.index)
    assert [bool(warnings) for warnings in answers["warnings"]][:4:3] == [True, False]
    last = client.predict_proba("titanic", PASSENGER | {"age": 10})["probabilities"]
    assert answers["probability_survived"].iloc[-1] == pytest.approx(last["survived"])
    assert not any(b"Secret" in request.content for request in wire.sent)
    assert client.predict("titanic", frame[:0]).empty
    with pytest.raises(InvalidInput, match="'fare'"):
        client.predict("titanic", frame.drop(columns="fare"))


PASSENGERS = pd.DataFrame(
    [PASSENGER, PASSENGER | {"age": None, "sex": "female"}, PASSENGER | {"fare": 9000.5}] * 4,
    index=range(12, 0, -1),
)


def with_views(frame):
    return pa.table(pl.from_pandas(frame))


def without_media_types(wire):
    """As a server of an earlier release describes its models."""

    def meddle(request):
        if request.method != "GET":
            return None
        described = json.loads(httpx.HTTPTransport.handle_request(wire, request).read())
        del described["media_types"]
        return httpx.Response(200, json=described)

    return meddle


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, with_views])
@pytest.mark.parametrize(
    ("action", "options"),
    [("predict", {"min_probability": 0.8}), ("predict_proba", {}), ("explain", {"reasons": 2})],
)
def test_a_frame_has_one_answer_by_arrow_by_json_and_in_process(
    examples_server, wire, kind, action, options
):
    frame = kind(PASSENGERS if kind is pd.DataFrame else PASSENGERS.reset_index(drop=True))
    own = getattr(load("titanic", EXAMPLES), action)(frame, **options)
    with Client(examples_server.url, transport=wire) as client:
        for media in (ARROW_STREAM, "application/json"):
            answers = getattr(client, action)("titanic", frame, **options)
            assert wire.sent[-1].headers["Content-Type"] == media
            assert answers.equals(own)
            wire.meddle = without_media_types(wire)


def test_a_stream_shrinks_to_pass_a_proxy_and_holds_only_its_own_texts(examples_server, wire):
    frame = pd.DataFrame({"text": [f"note {number} " * 50 for number in range(40)]})
    wire.meddle = lambda request: httpx.Response(413) if len(request.content) > 6000 else None
    with Client(examples_server.url, transport=wire) as client:
        assert client.predict("spam", frame).equals(load("spam", EXAMPLES).predict(frame))
        assert wire.sent[-1].headers["Content-Type"] == ARROW_STREAM
        frame.loc[37, "text"] = None
        with pytest.raises(InvalidInput, match="row 37, field 'text'"):
            client.predict("spam", frame)


def test_a_pandas_frame_is_answered_where_there_is_no_pyarrow(examples_server):
    code = (
        "import sys; sys.modules.update(pyarrow=None, nanoarrow=None, pydantic=None)\n"
        "import fitserve, pandas\n"
        f"frame = pandas.DataFrame([{FLOWER}])\n"
        f"print(*fitserve.Client({examples_server.url!r}).predict('iris', frame)['prediction'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "setosa\n"


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (np.int8(3), 3),
        (np.bool_(True), True),
        (Decimal("1.50"), "1.50"),
        (date(2024, 1, 31), "2024-01-31"),
        (pd.Timestamp("2024-01-31 08:00Z"), "2024-01-31T08:00:00+00:00"),
        (np.datetime64("2024-01-31T08:00", "ns"), "2024-01-31T08:00:00"),
        (pd.Period("2024-02"), "2024-02-01"),
        (pd.Interval(18, 30), "(18, 30]"),
        (pd.NaT, None),
        (pd.NA, None),
    ],
)
def test_values_from_numpy_and_pandas_need_no_converting(value, sent):
    assert json.loads(encoded({"x": value})) == {"x": sent}


def test_a_busy_server_is_tried_again_when_it_says(client, wire, pauses, monkeypatch):
    monkeypatch.setattr("fitserve.client.calls.time", SimpleNamespace(time=lambda: 1000))
    waits = ["2", formatdate(1030, usegmt=True), "soon"]
    busy = (httpx.Response(503, headers={"Retry-After": wait}) for wait in waits)
    wire.meddle = lambda request: next(busy, None)
    assert client.predict("iris", FLOWER)["prediction"] == "setosa"
    assert pauses == [2, 30, 1]


@pytest.mark.parametrize(("wait", "tries"), [("1", 4), ("3600", 1)])
def test_retries_are_bounded(client, wire, pauses, wait, tries):
    wire.meddle = lambda _: httpx.Response(
        503, headers={"Retry-After": wait}, json={"detail": "Busy."}
    )
    with pytest.raises(errors.Unavailable, match="Busy"):
        client.predict("iris", FLOWER)
    assert len(wire.sent) == tries


def test_a_server_that_is_not_there_is_named_without_its_password(pauses):
    with socket.socket() as held:  # So that no other test's server takes the port.
        held.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{held.getsockname()[1]}"
        client = Client(f"http://ann:hush@{place}")
        with client, pytest.raises(errors.Unavailable) as raised:
            client.models()
    assert f"http://{place}" in str(raised.value)
    assert pauses == [0.25, 0.5, 1]


def test_an_answer_from_something_else_is_a_clear_error(client, wire):
    wire.meddle = lambda request: httpx.Response(502, text="<html>")
    with pytest.raises(FitserveError, match="502 Bad Gateway"):
        client.predict("iris", FLOWER)


def test_a_missing_key_says_how_to_give_one(strict_server):
    with Client(strict_server.url) as client, pytest.raises(errors.Unauthorized, match="api_key"):
        client.models()


def test_a_path_prefix_is_kept(wire):
    wire.meddle = lambda request: httpx.Response(200, json={})
    with Client("http://127.0.0.1/ml", transport=wire) as client:
        client.predict("iris", FLOWER)
    assert wire.sent[0].url.path == "/ml/models/iris/predict"


def test_the_async_client_answers_alike(strict_server, client):
    async def ask():
        async with AsyncClient(strict_server.url, api_key=KEY) as other:
            with pytest.raises(InvalidInput, match="field 'text'"):
                await other.predict("spam", {"text": 5})
            return await asyncio.gather(
                other.models(), other.predict_proba("iris", FLOWERS), other.explain("iris", FLOWER)
            )

    expected = [
        client.models(),
        client.predict_proba("iris", FLOWERS),
        client.explain("iris", FLOWER),
    ]
    assert asyncio.run(ask()) == expected


def test_importing_it_loads_no_server_or_training_library():
    code = "import sys; from fitserve import Client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "httpx" in loaded
    assert not loaded & {
        "fastapi",
        "starlette",
        "uvicorn",
        "pydantic",
        "numpy",
        "pandas",
        "sklearn",
    }
