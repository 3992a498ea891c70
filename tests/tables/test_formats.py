"""Workbooks, Parquet and JSON Lines give the table that a CSV file would."""

from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fitserve.errors import BadTable, UsageError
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
