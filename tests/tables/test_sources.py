"""Archives, folders of parts, pipes and frames give the table that a plain file gives."""

import gc
import gzip
import io
import os
import tarfile
import tempfile
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fitserve.errors import BadTable, UsageError
from fitserve.tables.inference import infer_column
from fitserve.tables.opening import open_table
from fitserve.tables.reading import read_table
from fitserve.tables.writing import check_destination

CSV = "town;size\r\nKöln;1,5\r\nMünchen;2,25\r\n".encode()
COLUMNS = {"town": ["Köln", "München"], "size": ["1.5", "2.25"]}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    return buffer.getvalue()


def saved_as(method):
    getattr(pd.DataFrame({"town": COLUMNS["town"], "size": [1.5, 2.25]}), method)(
        buffer := io.BytesIO(), index=False
    )
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))


@pytest.fixture
def pipe(monkeypatch):
    return lambda content: monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))


PACKED = {
    "t.csv.gz": gzip.compress(CSV),
    "two-members.gz": gzip.compress(CSV[:20]) + gzip.compress(CSV[20:]),
    "t.parquet.gz": gzip.compress(saved_as("to_parquet")),
    "no-ending": zipped({"export": CSV}),
    "macos.zip": zipped({"d/": "", "d/t.csv": CSV, "__MACOSX/d/._t.csv": "x", "d/README.txt": "x"}),
    "climbing.zip": zipped({"../../t.csv": CSV}),
    "book.zip": zipped({"t.xlsx": saved_as("to_excel")}),
}


@pytest.mark.parametrize("name", PACKED)
def test_an_archive_gives_its_table_and_leaves_nothing_behind(name, tmp_path, pipe):
    Path(name).write_bytes(PACKED[name])
    pipe(PACKED[name])
    assert read_table(name).columns == read_table("-").columns == COLUMNS
    gc.collect()
    assert {path.name for path in tmp_path.rglob("*")} == {name, "scratch"}


UNREADABLE = {
    "cannot be unpacked": gzip.compress(CSV)[:-12],
    "cannot be unpacked: 'File is not a zip": zipped({"t.csv": CSV})[:-30],
    "holds 'a.csv', 'b.csv', not one table": zipped({"a.csv": CSV, "b.csv": CSV}),
    "holds no file": zipped({"d/": ""}),
    "holds another archive": tarred(),
    "t.zip holds another": gzip.compress(gzip.compress(CSV)),
}


@pytest.mark.parametrize("message", UNREADABLE)
def test_an_archive_without_one_whole_table_says_so(message):
    Path("t.zip").write_bytes(UNREADABLE[message])
    with pytest.raises(BadTable, match=message):
        read_table("t.zip")


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"t.csv": content})])
def test_an_archive_is_read_up_to_the_limit_and_no_further(pack, monkeypatch):
    monkeypatch.setattr("fitserve.tables.archives.MAX_UNPACKED", len(CSV))
    Path("fits").write_bytes(pack(CSV))
    Path("over").write_bytes(pack(CSV + b"\n"))
    assert read_table("fits").columns == COLUMNS
    with pytest.raises(BadTable, match=r"over unpacks to over .* which is the limit"):
        read_table("over")


def test_a_pipe_can_be_read_twice_and_has_its_files_digest(pipe):
    Path("t.csv").write_bytes(CSV)
    reading, writing = os.pipe()
    os.write(writing, CSV)
    os.close(writing)
    pipe(CSV)
    file = open_table("t.csv")
    for source in (open_table("-"), open_table(f"/dev/fd/{reading}")):
        assert list(source.chunks()) == list(source.chunks()) == list(file.chunks())
        assert source.sha256() == file.sha256()
    os.close(reading)


def test_standard_input_that_is_empty_or_a_terminal_is_refused(pipe, monkeypatch):
    pipe(b"")
    with pytest.raises(BadTable, match="the input is empty"):
        read_table("-")
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    with pytest.raises(UsageError, match="Nothing is piped"):
        read_table("-")


def write_parts(parts):
    for name, columns in parts.items():
        (path := Path("parts", name)).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path) if columns else path.write_text("other")


def test_parts_are_read_in_order_without_sparks_own_files():
    own = dict.fromkeys(["_SUCCESS", ".part-2.parquet.crc"]) | {"_temporary/0": {"n": [0]}}
    numbered = {"part-10.parquet": {"n": [2.5], "s": ["a"]}, "part-2": {"s": [None], "n": [1]}}
    write_parts(own | numbered)
    assert read_table("parts").columns == {"s": [None, "a"], "n": ["1.0", "2.5"]}


def test_hives_folders_give_columns_and_keep_leading_zeros():
    write_parts(
        {
            "year=2023/shop=007/000000_0": {"n": [1]},
            "year=2024/shop=__HIVE_DEFAULT_PARTITION__/000000_0": {"n": [2]},
            "year=2024/shop=a%2Fb/000000_0": {"n": [3]},
        }
    )
    expected = {"n": ["1", "2", "3"], "year": ["2023", "2024", "2024"]}
    assert read_table("parts").columns == expected | {"shop": ["007", None, "a/b"]}
    assert open_table("parts").arrow_schema.types == [pa.int64(), pa.int64(), pa.string()]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"b": {"n": [1], "m": [2]}}, "Only one of a and b has 'm'"),
        ({"b": {"n": ["one"]}}, "parts of parts disagree"),
        ({"notes.txt": None}, "notes.txt cannot be read as Parquet"),
        ({"_delta_log/0.json": None}, "also hold rows that were changed or deleted"),
    ],
)
def test_a_folder_that_is_not_one_table_is_refused(other, message):
    write_parts({"a": {"n": [1]}} | other)
    with pytest.raises(BadTable, match=message):
        read_table("parts")


def test_the_output_may_not_become_a_part():
    write_parts({"a": {"n": [1]}})
    with pytest.raises(UsageError, match="a part of the input"):
        check_destination("parts", Path("parts/scored.parquet"))


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_a_frame_keeps_its_types(convert):
    counts = range(40)
    frame = pd.DataFrame(
        {
            "integer": pd.array([None, *counts[1:]], "Int64"),
            "number": np.array([n + 0.1 for n in counts], np.float32),
            "boolean": pd.array([None, True, False, True] * 10, "boolean"),
            "date": [date(2024, 1, 1 + n % 28) for n in counts],
            "date 2": pd.date_range("2024-01-01 09:30", periods=40, tz="Asia/Tokyo"),
            "category": pd.Categorical([str(n / 2) for n in counts]),
            "category 2": [str(n) for n in counts],
        }
    )
    table = read_table(convert(frame))
    assert [infer_column(table, name).type for name in frame] == [n.split()[0] for n in frame]
    assert [cells[0] for cells in table.columns.values()] == [
        *(None, "0.1", None, "2024-01-01", "2024-01-01T09:30:00+09:00", "0.0", "0")
    ]


def test_an_index_is_a_column_only_if_it_has_a_name():
    frame = pd.DataFrame({0: [1, "one"]}, index=[5, 7])
    assert read_table(frame).columns == {"0": ["1", "one"]}
    assert read_table(frame.rename_axis("id")).columns == {"id": ["5", "7"], "0": ["1", "one"]}


def test_polars_widest_integers_are_read():
    frame = pl.DataFrame({"a": [1, None], "b": [2**100, 1]}, dict.fromkeys("ab", pl.Int128))
    assert read_table(frame).columns == {"a": ["1", None], "b": [str(2**100), "1"]}


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"t.csv": content})])
def test_an_archive_of_one_repeated_byte_is_refused_early(pack, monkeypatch):
    monkeypatch.setattr("fitserve.tables.archives._SMALL", 1000)
    Path("t").write_bytes(pack(b"\n" * 1_000_000))
    with pytest.raises(BadTable, match="the limit for its size"):
        read_table("t")
