import gzip
import io
import random
from datetime import time
from decimal import Decimal
from uuid import uuid4

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fitserve
from fitserve.arrow import cells_of
from fitserve.errors import FitserveError
from fitserve.keywords import ARROW_STREAM
from fitserve.protocols import arrow
from fitserve.schema.cells import plain
from fitserve.serving.admission import LARGE
from fitserve.serving.model import Model
from fitserve.serving.service import Limits
from fitserve.store.folder import EXAMPLES, ModelFolder
from tests.rows import MAN

SENT, WANTED = {"Content-Type": ARROW_STREAM}, {"Accept": ARROW_STREAM}
ROWS = [MAN, MAN | {"age": None, "sex": "Female"}, MAN | {"fare": 9000.5, "embarked": None}]
TABLE = pa.Table.from_pylist(ROWS)
CODED = TABLE.set_column(1, "sex", TABLE["sex"].dictionary_encode())
TITANIC = "/models/titanic/predict"


def stream(table, rows=None, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


def table_in(response):
    assert response.headers["content-type"] == ARROW_STREAM, response.text
    table = pa.ipc.open_stream(response.content).read_all()
    table.validate(full=True)
    return table


def with_ages(ages):
    return stream(TABLE.set_column(2, "age", ages))


@pytest.mark.parametrize(
    "body",
    [
        stream(TABLE),
        stream(CODED, rows=1),
        stream(CODED, compression="zstd"),
        stream(TABLE, compression="lz4"),
        stream(pa.Table.from_pandas(pd.DataFrame(ROWS, index=[7, 2, 3]).astype({"fare": "f4"}))),
        pl.DataFrame(ROWS).cast({"sex": pl.Categorical}).write_ipc_stream(None).getvalue(),
        with_ages(pa.array([Decimal(22), None, Decimal(22)])),
    ],
    ids=["plain", "batches", "zstd", "lz4", "pandas", "polars", "decimals"],
)
def test_a_stream_is_answered_as_its_rows_are_in_json(http, body):
    answer = http.post(TITANIC, content=body, headers=SENT)
    assert answer.json() == http.post(TITANIC, json=ROWS).json()


@pytest.mark.parametrize(
    ("name", "operation", "options"),
    [
        ("titanic", "predict", {"min_probability": 0.9}),
        ("titanic", "predict_proba", {}),
        ("titanic", "explain", {"reasons": 2, "top": 1}),
        ("spam", "explain", {}),
    ],
)
@pytest.mark.parametrize("rows", [0, 3])
def test_an_answer_has_the_columns_of_a_frame(http, name, operation, options, rows):
    table = (TABLE if name == "titanic" else pa.table({"text": ["WIN now", "é", "ok"]}))[:rows]
    path, model = f"/models/{name}/{operation}", fitserve.load(name, EXAMPLES)
    answer = table_in(http.post(path, params=options, content=stream(table), headers=SENT | WANTED))
    assert answer.equals(getattr(model, operation)(table, **options))
    assert answer.schema.metadata == {b"model": name.encode(), b"version": b"%d" % model.version}
    results = http.post(path, params=options, json=table.to_pylist()).json()["results"]
    for row, result in zip(answer.to_pylist(), results, strict=True):
        assert row["prediction"] == result["prediction"]
        assert row["warnings"] == result.get("warnings", [])
        as_text = [
            each | {"value": each["value"] if each["value"] is None else str(each["value"])}
            for each in result.get("contributions", [])
        ]
        assert row.get("contributions", []) == as_text


@pytest.mark.parametrize(
    ("accept", "is_arrow"),
    [
        (f"{ARROW_STREAM}, */*;q=0.1", True),
        (f"application/json, {ARROW_STREAM}; q=0.5", False),
        (f"{ARROW_STREAM};q=0", False),
    ],
)
def test_a_json_row_is_answered_in_the_type_that_ranks_first(http, accept, is_arrow):
    answer = http.post(TITANIC, json=MAN, headers={"Accept": accept})
    assert answer.headers["content-type"] == (ARROW_STREAM if is_arrow else "application/json")


@pytest.mark.parametrize("change", [{"sex": "x"}, {"fare": None}, {"fare": True}])
def test_a_value_is_refused_as_it_is_in_json(http, change):
    rows = [MAN | change] * 2
    answer = http.post(TITANIC, content=stream(pa.Table.from_pylist(rows)), headers=SENT | WANTED)
    assert (answer.status_code, answer.json()) == (422, http.post(TITANIC, json=rows).json())


def shared_views(rows, size):
    views = np.zeros((rows, 4), np.int32)
    views[:, 0], views[:, 1] = size, 0x61616161
    buffers = [None, pa.py_buffer(views), pa.py_buffer(b"a" * size)]
    return pa.table({"sex": pa.Array.from_buffers(pa.string_view(), rows, buffers)})


def in_file_format():
    return pl.DataFrame(ROWS).write_ipc(None).getvalue()


BAD = {
    "not a valid Arrow": (422, lambda: b""),
    "no message marker": (422, lambda: b'{"age": 1}'),
    "file format": (422, in_file_format),
    "cut short": (422, lambda: stream(TABLE)[:-30]),
    "more follows": (422, lambda: stream(TABLE) * 2),
    "UTF-8": (422, lambda: stream(TABLE).replace(b"Female", b"Fe\xff\xfele")),
    "index": (422, lambda: with_ages(pa.DictionaryArray.from_arrays([0, 9, 0], [1], safe=False))),
    "given twice": (422, lambda: stream(TABLE.append_column("age", TABLE["age"]))),
    "Did you mean 'age'": (422, lambda: stream(TABLE.append_column("agee", TABLE["age"]))),
    "Cast it": (422, lambda: with_ages(pa.array([[1], [2], [3]]))),
    "or drop it": (422, lambda: with_ages(pa.array([uuid4().bytes] * 3, pa.uuid()))),
    "Mars/Base": (422, lambda: with_ages(pa.array([1, 2, 3], pa.timestamp("s", "Mars/Base")))),
    "Cannot be read": (422, lambda: with_ages(pa.array([2**62] * 3, pa.duration("s")))),
    "of type time": (422, lambda: with_ages(pa.array([time(1)] * 3))),
    "limit is 50,000": (413, lambda: stream(pa.table({"age": pa.nulls(2 * 10**9)}))),
    "unpacks": (413, lambda: stream(pa.table({"sex": ["a" * 11_000_000]}), compression="zstd")),
    "unpacks to": (413, lambda: stream(shared_views(5000, 100_000))),
    "unpacks to more": (
        413,
        lambda: stream(
            pa.table({"sex": pa.DictionaryArray.from_arrays([0] * 999, ["a" * 99_999])})
        ),
    ),
    "Combine its batches": (413, lambda: stream(pa.Table.from_pylist([MAN] * 3000), rows=1)),
    "uncompressed": (415, lambda: stream(shared_views(1, 20), compression="zstd")),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_stream_is_refused_with_its_cause(http, cause):
    status, body = BAD[cause]
    answer = http.post(TITANIC, content=body(), headers=SENT)
    assert answer.status_code == status
    assert cause in answer.text


def test_a_stream_may_be_compressed_as_any_body_may(http):
    headers = SENT | WANTED | {"Content-Encoding": "gzip"}
    answer = http.post(TITANIC, content=gzip.compress(stream(TABLE)), headers=headers)
    assert len(table_in(answer)) == len(ROWS)


def test_a_damaged_stream_is_read_or_refused():
    model, limits = Model(ModelFolder(EXAMPLES).open("titanic")), Limits(100, 100_000, 100_000)
    bodies = [stream(CODED), stream(CODED, compression="lz4"), stream(shared_views(3, 20))]
    draws, refused = random.Random(0), 0
    for body in map(bytearray, bodies * 200):
        for _ in range(draws.randint(1, 3)):
            body[draws.randrange(len(body))] = draws.choice([0, 1, 8, 127, 128, 255])
        try:
            arrow.decode(bytes(body), model, limits, LARGE).check(model.validator, fill=True)
        except FitserveError:
            refused += 1
    assert 200 < refused < 600


@pytest.mark.parametrize(
    "kind",
    [
        *(pa.bool_(), pa.uint8(), pa.int64(), pa.string(), pa.date32(), pa.timestamp("us")),
        *(pa.timestamp("s", "Asia/Tokyo"), pa.timestamp("ms", "-03:30"), pa.duration("s")),
    ],
    ids=str,
)
def test_an_array_has_the_same_values_as_cells_however_it_is_cut(kind):
    numbers = pa.array(
        [1, None, 0, 1, 1, 0, None, 1, 0, 1], pa.int32() if kind == "date32" else None
    )
    array = numbers.cast(kind)
    for whole in (array, array.dictionary_encode(), array.dictionary_encode("encode")):
        column = pa.chunked_array([whole[3:], whole[:0], whole[2:5], whole[:1]])
        assert plain(cells_of(column)) == column.to_pylist()
