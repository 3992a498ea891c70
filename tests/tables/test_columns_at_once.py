"""What is read or written a column at a time is what the rules for one row or cell give."""

import csv
import io
import json
import math
import subprocess
import sys
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitserve.batch.overlap import overlapped
from fitserve.errors import BadTable
from fitserve.schema.cells import Coded
from fitserve.schema.spellings import NUMBER, to_datetime
from fitserve.store.folder import EXAMPLES
from fitserve.tables import arrays
from fitserve.tables.columns import TableColumn
from fitserve.tables.decimals import NumberReader, PlainNumbers
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table
from fitserve.tables.source import Chunk, Source
from fitserve.tables.splitting import Dialect, split
from fitserve.tables.timestamps import timestamps_in, zoned_in
from fitserve.tables.writing import writer

CELLS = st.sampled_from(["", "a", " b", '"c"', '"d,""e"', 'f"', '"g"h', '"', '"i\nj"', "\ufeffk"])
LINES = st.tuples(CELLS, CELLS, st.sampled_from(["\n", "\r\n", "\r", "\n\n", ",\n"]))


def split_rows(blocks, dialect):
    for piece in split(iter(blocks), dialect, 2):
        yield from piece.rows() if isinstance(piece, Chunk) else [(piece[0][0], piece[1])]


def csv_rows(blocks, dialect):
    reader, line = dialect.reader(io.StringIO("".join(blocks), newline="")), 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


@given(st.lists(st.lists(LINES, min_size=1, max_size=3), max_size=3), st.booleans(), st.booleans())
def test_blocks_are_split_as_the_csv_module_splits_the_file(blocks, quotes, padded):
    blocks = ["".join(f"{one},{other}{end}" for one, other, end in lines) for lines in blocks]

    def outcome(rows):
        try:
            return [row for row in rows(blocks, Dialect(",", quotes, padded)) if any(row[1])]
        except csv.Error:
            return "refused"

    assert outcome(split_rows) == outcome(csv_rows)


ODD_LINES = {
    "an empty row": ", ,",
    "a header": '\ufeff"",firm,sales',
    "a group's total": ",North Total,900",
    "a short row": "7,x",
    "a long row": "7,x,1,2",
    "a line break": '7,"x\ny",1',
    "a stray quote": '7,"x"y,1',
    "a formatted number": '7,x,"1,234.5"',
}


@pytest.mark.parametrize("end", ["", "Source: our survey\n", ",Total,5000\n"])
@pytest.mark.parametrize("odd", ODD_LINES)
def test_an_odd_line_deep_in_a_file_is_met_as_in_a_short_one(tmp_path, monkeypatch, odd, end):
    rows = "".join(f"{n},firm {n % 7},2.5\n" for n in range(130))
    (path := tmp_path / "data.csv").write_text(f",firm,sales\n{rows}{ODD_LINES[odd]}\n{rows}{end}")

    def outcome():
        try:
            table = read_table(path)
        except BadTable as error:
            return str(error)
        return table.columns, table.notes, [*table.lines]

    whole = outcome()
    monkeypatch.setattr("fitserve.tables.source.CHUNK_CHARACTERS", 500)
    assert outcome() == whole


def test_a_regular_file_is_not_read_row_by_row(tmp_path, monkeypatch):
    monkeypatch.setattr("fitserve.tables.source.CHUNK_CHARACTERS", 1000)
    (path := tmp_path / "data.csv").write_text("a,b\n" + ',"x, y"\r\n' * 1000)
    chunks = open_table(path, ReadOptions(header=True)).chunks()
    assert sum(len(chunk.lines) for chunk in chunks if isinstance(chunk.lines, range)) > 800


@given(st.lists(st.text("019.eE+-xn ", max_size=6) | st.sampled_from(["nan", "inf", "1e999"])))
def test_numbers_are_parsed_as_python_parses_each(texts):
    each = [float(text) if NUMBER.fullmatch(text) else math.nan for text in texts]
    found = arrays.numbers_in(pa.array(["7", *texts])[1:])
    np.testing.assert_array_equal(found, [n if math.isfinite(n) else math.nan for n in each])


@pytest.mark.parametrize(
    ("texts", "shows"),
    [(["1.234"] * 300, False), (["1.234"] * 300 + ["1.5"], True), (["n.a.", None, "7"], False)],
)
def test_one_number_anywhere_in_a_column_shows_its_mark(texts, shows):
    assert PlainNumbers.of(pa.array(texts)).shows_mark() == shows


SPELT = ["7", "950", "1.5", "1,5", "1.234", "1,234", "0.123", "1.200", " -2,25", "NA", "", "$3"]


@given(st.lists(st.sampled_from(SPELT), max_size=4), st.sampled_from([None, ".", ","]), st.data())
def test_bare_numbers_get_the_mark_that_each_would_get(texts, decimal, data):
    file = {"x": pa.array(texts, pa.string()), "y": pa.array([data.draw(st.sampled_from(SPELT))])}
    at_once, each = (NumberReader(decimal, ";", file.items) for _ in range(2))
    plain = each.respell("x", texts)
    if (bare := PlainNumbers.of(file["x"])) and at_once.agrees("x", bare):
        np.testing.assert_array_equal(bare.numbers, [float(plain.get(t, "nan")) for t in texts])


@pytest.mark.parametrize(
    "text", ["2024-01-31", "2024-01-31 09:30:05.25", "0000-01-01", "2024-02-30", "31/01/2024"]
)
@pytest.mark.parametrize("zone", ["", "Z", "+05:30"])
def test_dates_are_parsed_as_python_parses_each_or_left_to_it(text, zone):
    cells = pa.array([text + zone, ""])
    moments = zoned_in(cells) if zone else timestamps_in(cells)
    is_plain = text.startswith("2024-01") and (not zone or ":" in text)
    found = moments is not None and [*(moments if zone else moments.tolist())]
    assert found == (is_plain and [to_datetime(text + zone), None])


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m.%d.%Y %H:%M", "%Y/%m/%d %H:%M:%S", "%d/%m/%y"])
def test_dates_in_one_numeric_format_are_parsed_as_python_parses_each(form):
    padded = f"{datetime(1999, 2, 3, 4, 5, 6):{form}}"
    texts = [padded, padded.replace("02", "2").replace("04", "4"), "NA"]
    found = timestamps_in(pa.array(texts), [form])
    assert (
        found is None
        if "%y" in form
        else found.tolist() == [to_datetime(t, (form,)) for t in texts]
    )
    for odd in (padded.replace("03", "30"), padded.replace("1999", "0000"), f"{padded} x"):
        assert timestamps_in(pa.array([padded, odd]), [form]) is None


def test_a_column_keeps_its_type_and_shows_its_values_as_texts():
    numbers = TableColumn.of(np.array([2.5, np.nan, 1, 2.5, np.inf]))
    assert (numbers.values.type, [*numbers]) == (pa.float64(), ["2.5", None, "1.0", "2.5", "inf"])
    assert (numbers.words, numbers.take(np.array([2, 0, 0])).counts) == (
        {"inf": 1},
        {"1.0": 1, "2.5": 2},
    )
    assert TableColumn.of([" a", "a ", " ", 1, None]).counts == {"a": 2, "1": 1}
    assert TableColumn.of(np.array(["a", None], object)) == ["a", None]
    assert TableColumn.of([datetime(2024, 1, 31), None]) == ["2024-01-31", None]


@given(st.lists(st.text('a ,"\r\n\\\0é', max_size=4), min_size=1, max_size=4))
def test_whatever_is_written_is_read_back(tmp_path_factory, texts):
    texts = [f"x{text}" for text in texts]
    rows = range(len(texts))
    chunk, said = Chunk.of(rows, [texts]), Coded(np.array(rows), [(text,) for text in texts])
    source = Source("texts", ["text"], lambda: iter([chunk]), "row")
    paths = [tmp_path_factory.getbasetemp() / f"written.{end}" for end in ("csv", "jsonl")]
    for path in paths:
        with writer(path, source, {"value": float, "said": list}) as output:
            output.write(output.encode(chunk, [np.full(len(texts), np.nan), said]))
    lines = [*csv.reader(io.StringIO(paths[0].read_bytes().decode(), newline=""))]
    assert lines[1:] == [[text, "", text] for text in texts]
    records = map(json.loads, paths[1].read_bytes().splitlines())
    assert [*records] == [{"text": text, "value": None, "said": [text]} for text in texts]


def test_overlapped_work_keeps_its_order_and_reads_only_a_little_ahead():
    made = []

    def items():
        for n in range(50):
            made.append(n)
            yield n
        raise BadTable("late")

    results = overlapped(lambda n: n * 2, items())
    assert next(results) == 0
    assert len(made) < 10
    assert [next(results) for _ in range(49)] == [*range(2, 100, 2)]
    with pytest.raises(BadTable, match="late"):
        next(results)


def test_predict_loads_no_training_library_and_keeps_nanoseconds(tmp_path):

    code = (
        "import atexit, sys; from fitserve.cli.main import main; "
        "atexit.register(lambda: print({'pandas', 'sklearn', 'scipy'} & {*sys.modules})); main()"
    )
    command = [sys.executable, "-c", code, "predict", "spam", tmp_path / "in", "--models", EXAMPLES]
    for moment, shown in [(10**9, "00:00:01,"), (10**9 + 1, "00:00:01.000000001,")]:
        table = pa.table({"text": ["hello"], "at": pa.array([moment], pa.timestamp("ns"))})
        pq.write_table(table, tmp_path / "in")
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert shown in printed
        assert printed.endswith("set()\n") == (moment == 10**9)
