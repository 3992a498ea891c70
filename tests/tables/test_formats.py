"""Workbooks, Parquet and JSON Lines give the table that a CSV file would."""

import re
import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fitserve.errors import BadTable, UsageError
from fitserve.tables.inference import infer_column
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table

HEADER = ["zip", "age", "rate", "member", "joined"]
ROWS = [
    ["01234", 41, 1.234, True, datetime(2024, 1, 31)],
    ["AB1", None, 2.5, False, datetime(2024, 2, 1, 9, 30)],
]
TEXT = {
    "zip": ["01234", "AB1"],
    "age": ["41", None],
    "rate": ["1.234", "2.5"],
    "member": ["true", "false"],
    "joined": ["2024-01-31", "2024-02-01T09:30:00"],
}


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_a_sheet_is_found_below_a_title_and_away_from_the_corner(workbook):
    rows = [[], [None, "Members"], [], *([None, *row] for row in [HEADER, *ROWS])]
    table = read_table(workbook(data=[*rows, [None, "Total", 41, 3.734]]))
    assert table.columns == TEXT
    assert table.place(0) == "row 5"


def test_a_stored_number_is_never_respelt(workbook):
    table = read_table(workbook(data=[["x", "y"], [1.234, 1], ["2,5", 2], ["1.234", 3]]))
    assert table.columns["x"] == ["1.234", "2.5", "1234"]


def test_several_sheets_need_a_choice_unless_one_has_the_expected_name(workbook):
    path = workbook(cars=[["mpg", "year"], [20, 1970]], members=[HEADER, *ROWS])
    with pytest.raises(BadTable, match=r"'cars', 'members'.*--sheet"):
        read_table(path)
    found = read_table(path, expected=["rate"])
    assert found.columns == read_table(path, ReadOptions(sheet="Members")).columns == TEXT
    assert "not 'cars'" in found.notes[0].message
    with pytest.raises(UsageError, match="Did you mean 'members'"):
        read_table(path, ReadOptions(sheet="membres"))


def test_parquet_is_known_by_its_content(tmp_path):
    table = pa.table(list(map(list, zip(*ROWS, strict=True))), HEADER)
    pq.write_table(table.set_column(2, "rate", table["rate"].cast("float32")), tmp_path / "part-0")
    assert read_table(tmp_path / "part-0").columns == TEXT


def test_a_cut_parquet_file_is_refused(tmp_path):
    path = tmp_path / "cut.parquet"
    pq.write_table(pa.table({"day": [date(2024, 1, 31)]}), path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BadTable, match="cannot be read as Parquet"):
        read_table(path)


def test_json_lines_may_reorder_leave_out_and_add_keys(tmp_path):
    path = tmp_path / "rows.json"
    path.write_text('{"a": 1, "b": NaN}\n\n{"c": [1, "é"], "a": 2.5}\n', "utf-8")
    table = read_table(path)
    assert table.columns == {"a": ["1", "2.5"], "b": [None, None], "c": [None, '[1, "é"]']}
    assert table.place(1) == "line 3"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": \n{"a": 3}\n', "line 2: Is not one whole JSON object"),
        ('[{"a": 1}, {"a": 2}]', "is not JSON Lines"),
        ('[\n{"a": 1},\n{"a": 2}\n]', "is not JSON Lines"),
    ],
)
def test_json_that_is_not_one_object_a_line_is_refused(tmp_path, content, message):
    (tmp_path / "rows.json").write_text(content)
    with pytest.raises(BadTable, match=message):
        read_table(tmp_path / "rows.json")


def test_parquet_keeps_what_pandas_meant_and_not_its_index(tmp_path):
    part = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2024-01", None], freq="M"),
            "kind": pd.Categorical([10, 20]),
            "count": pd.array([1, pd.NA], dtype="Int64"),
        }
    )
    pd.concat([part, part]).to_parquet(tmp_path / "rows.parquet")
    table = read_table(tmp_path / "rows.parquet")
    assert table.take([0, 1]).columns == {
        "month": ["2024-01-01", None],
        "kind": ["10", "20"],
        "count": ["1", None],
    }
    assert infer_column(table, "kind").type == "category"
    assert [note.code for note in table.notes] == ["index"]
    part.set_index("kind").to_parquet(tmp_path / "named.parquet")
    assert "kind" in read_table(tmp_path / "named.parquet").columns


def test_pandas_index_in_a_text_file_is_known_as_such(tmp_path):
    part = pd.DataFrame({"x": [1.5, 2.5], "y": ["a", "b"]})
    pd.concat([part, part]).to_csv(tmp_path / "rows.csv")
    assert read_table(tmp_path / "rows.csv").index == "column_1"
    part.to_csv(tmp_path / "rows.csv", index=False)
    assert read_table(tmp_path / "rows.csv").index is None


def test_a_merge_s_value_fills_its_cells(workbook):
    rows = [["Sales"], ["region", "plan", "real"], ["north", 1, 2], [None, 3], ["south", 5, 6]]
    path = workbook(data=[[], *([None, *row] for row in rows)])
    book = openpyxl.load_workbook(path)
    for cells in ("B2:D2", "B4:B5", "C5:D5"):
        book["data"].merge_cells(cells)
    book.save(path)
    assert read_table(path).columns == {
        "region": ["north", "north", "south"],
        "plan": ["1", "3", "5"],
        "real": ["2", "3", "6"],
    }


def test_formulas_that_were_never_computed_are_named(workbook):
    rows = [["x", "twice"], [1, 2], [2, "=A3*2"], [3, "=A4*2"]]
    with pytest.raises(BadTable, match=r"'twice' has formulas .* 'B3', 'B4'"):
        read_table(workbook(data=rows))
    above_the_table = workbook(
        data=[["Made on", None, None], ["=TODAY()"], ["x", "y", "z"], [1, 2, 3]]
    )
    assert read_table(above_the_table).columns == {"x": ["1"], "y": ["2"], "z": ["3"]}


@pytest.mark.parametrize(("saved", "is_computed"), [("0", False), ("4", True)])
def test_a_zero_that_only_stands_in_for_a_formula_s_value_is_none(workbook, saved, is_computed):
    path = workbook(data=[["x", "twice"], [1, 2], [2, "=A3*2"]])
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, content in parts.items():
            book.writestr(name, re.sub(rb"<v ?/>|<v></v>", f"<v>{saved}</v>".encode(), content))
    assert list(open_table(path).unreadable) == ([] if is_computed else ["twice"])


def test_a_merge_s_value_fills_its_cells_in_opendocument(tmp_path):
    def cell(text, rows=1, columns=1):
        spans = f'table:number-rows-spanned="{rows}" table:number-columns-spanned="{columns}"'
        attributes = f'office:value-type="string" {spans}'
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    def sheet(name, *rows):
        above = (
            '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
        )
        margin = '<table:table-cell table:number-columns-repeated="3"/>'
        body = "".join(f"<table:table-row>{margin}{row}</table:table-row>" for row in rows)
        return f'<table:table table:name="{name}">{above}{body}</table:table>'

    covered = "<table:covered-table-cell/>"
    sheets = sheet("other", cell("title", 4, 3)) + sheet(
        "data",
        cell("region") + cell("plan") + cell("real"),
        cell("north", rows=2) + cell(1) + cell(2),
        covered + cell(3, columns=2) + covered,
        cell("south", rows=2) + cell(5) + cell(6),
        covered + cell(7) + cell(8),
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f"<office:body {spaces}>{sheets}</office:body>")
    assert read_table(tmp_path / "book.ods").columns == {
        "region": ["north", "north", "south", "south"],
        "plan": ["1", "3", "5", "7"],
        "real": ["2", "3", "6", "8"],
    }
