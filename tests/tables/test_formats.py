"""Workbooks, Parquet and JSON Lines give the table that a CSV file would."""

import re
import subprocess
import sys
import zipfile
from datetime import date, datetime
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fitserve.batch.chunks import ChunkValidator
from fitserve.errors import BadTable, UsageError
from fitserve.schema.columns import Schema
from fitserve.tables.ambiguous import column_notes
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
def test_a_zero_that_is_saved_in_place_of_a_formula_s_value_is_none(workbook, saved, is_computed):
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


def scored(path, column):
    """The batch and the notes, as a model of this one column takes the file."""
    source = open_table(path)
    manifest = SimpleNamespace(inputs=Schema(columns=[column]))
    batch = ChunkValidator(source, manifest, ReadOptions()).check(next(source.chunks()), False)
    return batch, [note.code for note in source.notes]


def test_spark_s_far_dates_are_kept_and_its_hours_get_a_note(tmp_path):
    def saved(*moments):
        table = pa.table({"at": pa.array(moments, pa.timestamp("us"))})
        pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
        return read_table(path)

    path = tmp_path / "spark.parquet"
    table = saved(datetime(9999, 12, 31), datetime(1, 1, 1), None)
    assert (table.columns["at"], table.notes) == (["9999-12-31", "0001-01-01", None], ())
    column = infer_column(table, "at")
    assert scored(path, column)[1] == []
    assert [note.code for note in saved(datetime(2024, 1, 31, 9)).notes] == ["time_zone"]
    assert scored(path, column)[1] == ["time_zone"]


def test_dates_that_a_spreadsheet_has_swapped_stop_training_and_scoring(workbook):
    days = [date(2024, 3, day) for day in range(1, 29)]
    cells = [date(2024, d.day, d.month) if d.day <= 12 else f"{d:%d/%m/%Y}" for d in days]
    path = workbook(data=[["sold", "y"], *([cell, 1] for cell in cells)])
    with pytest.raises(BadTable, match=r"'sold', row 14: .* swapped"):
        infer_column(read_table(path), "sold")
    honest = workbook(data=[["sold", "y"], *([cell, 1] for cell in [*days, cells[-1]])])
    column = infer_column(read_table(honest), "sold")
    with pytest.raises(BadTable, match=r"'sold', row 3: .* swapped"):
        scored(workbook(data=[["sold", "y"], [cells[0], 1], [cells[-1], 1]]), column)


def test_a_currency_that_a_cell_s_format_shows_counts_as_in_a_text_file(workbook):
    def priced(*forms):
        path = workbook(data=[["price", "y"], *([n + 0.125, 1] for n in range(30))])
        book = openpyxl.load_workbook(path)
        for n, cell in enumerate(book["data"]["A"]):
            cell.number_format = forms[n % len(forms)]
        book.save(path)
        return path

    dollars, euros = '"$"#,##0.00', "#,##0.00\\ [$€-407]"
    column = infer_column(read_table(priced(dollars, "[$-409]0.00_€")), "price")
    assert (column.unit, column.low) == ("$", 0.125)
    with pytest.raises(BadTable, match="is not in the unit of"):
        infer_column(read_table(path := priced(dollars, euros)), "price")
    batch, _ = scored(path, column)
    assert [problem.row for problem in batch.problems] == [*range(0, 30, 2)]
    assert batch.columns[0][1] == 1.125


def opendocument(path, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table")
    )
    body = "".join(
        f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'
        for count, cells in rows
    )
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        table = f'<table:table table:name="data">{body}</table:table>'
        book.writestr("content.xml", f"<office:body {spaces}>{table}</office:body>")
    return path


def test_opendocument_s_currencies_count_too(tmp_path):
    cell = '<table:table-cell office:value-type="currency" office:currency="{}" office:value="5"/>'
    path = opendocument(tmp_path / "b.ods", [(2, cell.format("EUR")), (1, cell.format("CHF"))])
    assert read_table(path).columns["column_1"] == ["5 €", "5 €", "5 CHF"]


def test_a_sheet_out_of_all_proportion_to_its_file_is_refused(workbook, tmp_path):
    path = workbook(data=[HEADER, *ROWS])
    book = openpyxl.load_workbook(path)
    book["data"]["CA1048576"] = "oops"
    book.save(path)
    cell = '<table:table-cell office:value-type="float" office:value="1" {}/>'
    repeated = [(10_000, cell.format('table:number-columns-repeated="300"'))]
    for each in (path, opendocument(tmp_path / "b.ods", repeated)):
        with pytest.raises(BadTable, match="stray cell"):
            read_table(each)


def test_digits_held_as_text_are_codes_only_beside_real_numbers(tmp_path):
    frame = pd.DataFrame({"area": [str(n) for n in range(40)], "y": range(40)})
    for rows, kind in ((frame, "category"), (frame.astype(str), "integer")):
        rows.to_parquet(tmp_path / "rows.parquet")
        for table in map(read_table, (rows, tmp_path / "rows.parquet")):
            column = infer_column(table, "area")
            # The note comes with the inferred type, so a given type draws none.
            offers = ["'area=number'" in note.message for note in column_notes(table, column)]
            assert (column.type, offers, table.notes) == (kind, [True] * (rows is frame), ())


def test_an_index_of_digits_that_is_left_out_is_no_category_of_the_table(tmp_path):
    pd.DataFrame({"x": [1, 2]}, index=["7", "8"]).to_parquet(tmp_path / "rows.parquet")
    table = read_table(tmp_path / "rows.parquet")
    assert ([*table.columns], table.categorical) == (["x"], set())


def test_a_long_value_that_parquet_stores_once_is_read_in_bounds(tmp_path, monkeypatch):
    texts = pa.DictionaryArray.from_arrays([0] * 5000, ["x" * 100_000])
    pq.write_table(pa.table({"text": texts}), tmp_path / "rows.parquet", store_schema=False)
    assert len(next(open_table(tmp_path / "rows.parquet").chunks()).lines) < 50
    monkeypatch.setattr("fitserve.tables.parquet.MAX_RATIO", 10)
    monkeypatch.setattr("fitserve.tables.parquet._SMALL", 0)
    with pytest.raises(BadTable, match="the limit for its size"):
        read_table(tmp_path / "rows.parquet")


def test_a_sheet_s_process_spends_its_memory_on_no_large_library():
    code = "import sys, fitserve.tables.sheets; print({'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
