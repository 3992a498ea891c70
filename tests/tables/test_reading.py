"""Text files, as people save them, give the table of a clean file or say why they cannot."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitserve.errors import BadTable, UsageError
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table
from fitserve.tables.source import CHUNK_ROWS

HEADER = "city,age,income,plan\n"
ROWS = "Málaga,41,1234.5,a\nNA,7,20.25,b\nZürich,30,7.125,a\nMálaga,52,9,b\n"
CLEAN = {
    "city": ["Málaga", "NA", "Zürich", "Málaga"],
    "age": ["41", "7", "30", "52"],
    "income": ["1234.5", "20.25", "7.125", "9"],
    "plan": ["a", "b", "a", "b"],
}


@pytest.fixture
def read(tmp_path):
    def read(content, expected=(), **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), expected)

    return read


SPELLINGS = {
    "semicolons": (HEADER + ROWS).replace(",", ";"),
    "tabs": (HEADER + ROWS).replace(",", "\t"),
    "bars": (HEADER + ROWS).replace(",", "|"),
    "decimal commas": (HEADER + ROWS).replace(",", ";").replace(".", ","),
    "spaces around cells": (HEADER + ROWS).replace(",", " , "),
    "spaces before quotes": '"' + (HEADER + ROWS).replace(",", '", "').replace("\n", '"\n"')[:-1],
    "Windows line ends": (HEADER + ROWS).replace("\n", "\r\n"),
    "old Mac line ends": (HEADER + ROWS).replace("\n", "\r"),
    "no last line end": (HEADER + ROWS).strip(),
    "trailing separators": (HEADER + ROWS).replace("\n", ",\n"),
    "trailing separators in rows only": HEADER + ROWS.replace("\n", ",\n"),
    "a byte-order mark": (HEADER + ROWS).encode("utf-8-sig"),
    "UTF-16": (HEADER + ROWS).encode("utf-16"),
    "Windows-1252": (HEADER + ROWS).encode("cp1252"),
}
SURROUNDINGS = {
    "a title": ("Plans, 2024\n\n" + HEADER + ROWS, "line 1"),
    "a padded title": ("Plans,,,\n,,,\n" + HEADER + ROWS, "line 1"),
    "export details": ("Exported,2024-01-31\nRows,4\nBy,me\n\n" + HEADER + ROWS, "line 3"),
    "a separator line": ("sep=,\n" + HEADER + ROWS, "line 1"),
    "group names": ("who,,what,\n" + HEADER + ROWS, "line 1"),
    "units": (HEADER + ",(years),(EUR),\n" + ROWS, "line 2"),
    "dashes for units": (HEADER + ",-,-,\n" + ROWS, "line 2"),
    "empty rows": (HEADER + ROWS.replace("\nNA", "\n,,,\n  \nNA"), "line 3, and 1 more"),
    "a repeated header": (HEADER + ROWS.replace("\nNA", f"\n\ufeff{HEADER}NA"), "line 3"),
    "totals": (HEADER + ROWS + "Total,130,1270.875,\n", "line 6"),
    "a footer": (HEADER + ROWS + "\nSource: our own survey,,,\n", "line 7"),
    "a code fence": ("```csv\n" + HEADER + ROWS + "```\n", "line 7"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_spelling_gives_the_clean_table(read, spelling):
    assert read(SPELLINGS[spelling]).columns == CLEAN


@pytest.mark.parametrize("expected", [(), ("plan",)])
@pytest.mark.parametrize("surrounding", SURROUNDINGS)
def test_what_surrounds_the_table_is_skipped_with_a_note(read, surrounding, expected):
    content, place = SURROUNDINGS[surrounding]
    table = read(content, expected)
    assert table.columns == CLEAN
    assert any(note.code == "skipped_rows" and place in note.message for note in table.notes)


def test_a_clean_file_needs_no_note(read):
    assert read(HEADER + ROWS + "\n").notes == ()


@given(
    rows=st.lists(st.text('ab ,;"\n\té', max_size=8).map("x{}x".format), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "note"), *enumerate(rows)])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert read_table(path, expected=["note"]).columns["note"] == rows


def test_a_row_keeps_its_line_after_a_line_break_in_a_cell_and_after_take(read):
    table = read('Title\n\nid,note\n1,"two\nlines"\n2,x\n')
    assert table.columns["note"] == ["two\nlines", "x"]
    assert table.take([1]).place(0) == "line 6"


@pytest.mark.parametrize("expected", [(), ("last",), ("4",), ("a",)])
def test_a_file_without_a_header_keeps_its_first_row(read, expected):
    table = read(ROWS, expected)
    assert not table.has_header
    assert list(table.columns.items())[1] == ("column_2", CLEAN["age"])


def test_a_first_row_with_empty_cells_is_not_taken_for_a_title(read):
    assert read(",3,,\n" + ROWS).columns["column_2"] == ["3", *CLEAN["age"]]


def test_a_last_row_with_empty_cells_is_not_taken_for_a_footer(read):
    assert read(HEADER + ROWS + "Oslo,,,\n").columns["city"][-1] == "Oslo"


@pytest.mark.parametrize(
    ("label", "last"),
    [("{} Total", "Grand Total"), ("Total {}", "Total général"), ("{} Ergebnis", "Gesamtergebnis")],
)
def test_a_group_s_total_needs_no_blank_if_it_is_the_very_sum(read, label, last):
    def group(name):
        return "".join(f"{name},{n},2\n" for n in range(15)) + f"{label.format(name)},105,30\n"

    text = "region,visits,sales\n" + group("North") + group("South")
    assert set(read(f"{text}{last},210,60\n").columns["region"]) == {"North", "South"}
    assert len(read(text.replace(",105,30", ",106,31"))) == 32


def test_a_first_row_that_is_as_like_data_as_like_names_is_asked_about(read):
    rows = [
        f"Ann{n} Lee,{'York' if n % 3 else 'Bath'},{'yes' if n % 2 else 'no'}" for n in range(20)
    ]
    with pytest.raises(BadTable, match="--header or --no-header"):
        read("\n".join(["Jo Roe,Leeds,yes", *rows]))
    assert "yes" in read("\n".join(["name,city,yes", *rows]), expected=["yes"]).columns


def test_a_last_row_of_a_firm_called_total_is_data(read):
    assert len(read("firm,sales\nTotal,1\nShell,2\nTotal,3\n")) == 3


def test_a_full_last_row_that_holds_no_sum_is_data(read):
    assert len(read("firm,area,rooms\nAcme,50,2\nBolt,60,2\nTotal,70,3\n")) == 3
    assert len(read("firm,area,rooms\nAcme,50,2\nBolt,60,2\nTotal,110,4\n")) == 2


@pytest.mark.parametrize("size", [1, 3, 30])
def test_a_group_s_total_is_skipped_with_a_note_and_a_firm_with_a_blank_is_not(read, size):
    groups = [f"{at},Ann,2\n" * size + f"{at} Total,,{2 * size}\n" for at in ("North", "South")]
    table = read("region,seller,sales\n" + "".join(groups) + "East,Bo,9\nTotal,,5\nEast,Bo,1\n")
    assert table.columns["region"] == ["North"] * size + ["South"] * size + [
        "East",
        "Total",
        "East",
    ]
    assert f"Skipped the row of totals at line {size + 2}, and 1 more." in map(str, table.notes)


def test_an_accountant_s_negatives_are_numbers(read):
    table = read('firm,profit\na,"($2,999.04)"\nb,277.33-\nc,$5.50\nd,(3)\n')
    assert table.columns["profit"] == ["-2999.04", "-277.33", "5.50", "-3"]


def test_a_first_row_that_could_be_either_asks_about_the_header(read):
    content = "country,2019,2020,size\n" + "Peru,1,2,3\nChad,4,5,6\nFiji,7,8,9\n"
    with pytest.raises(BadTable, match="--header or --no-header"):
        read(content)
    assert read(content, header=True).columns["2019"] == ["1", "4", "7"]
    assert len(read(content, ["size"])) == 3
    assert len(read(content, header=False)) == 4


def test_skip_rows_and_separator_overrule_the_guess(read):
    table = read("x,y,z\n1,2,3\na:b\n1:2\n", skip_rows=2, separator=":")
    assert table.columns == {"a": ["1"], "b": ["2"]}


@pytest.mark.parametrize("top", ["", "Prices\n\na;b\n"])
def test_decimal_commas_are_not_taken_for_separators(read, top):
    assert list(read(top + "1,5;2,5\n3,5;4,5\n").columns.values()) == [
        ["1.5", "3.5"],
        ["2.5", "4.5"],
    ]


def test_columns_of_numbers_may_be_parted_by_spaces(read):
    assert read(" 1.5   2  3\n10.5  20 30 \n").columns["column_3"] == ["3", "30"]


def test_one_column_of_text_is_not_split_at_its_commas(read):
    texts = ["well, yes", "no, thanks", "a; b", "fine, then"]
    assert read("\n".join(["text", *texts]), ["text"]).columns == {"text": texts}


def test_repeated_and_empty_names_each_get_their_own(read):
    table = read(",a,a, a_2 \n1,2,3,4\n5,6,7,8\n")
    assert table.columns == {
        "column_1": ["1", "5"],
        "a": ["2", "6"],
        "a_3": ["3", "7"],
        "a_2": ["4", "8"],
    }
    assert len(table.notes) == 2


def test_row_numbers_that_r_leaves_out_of_the_header_shift_no_column(read):
    assert read('"x","y"\n"1",5,6\n"2",7,8\n').columns["x"] == ["5", "7"]


@pytest.mark.parametrize("row", ["Oslo,1,2\n", "Oslo,Norway,1,2,a\n"])
def test_a_ragged_row_is_refused_by_its_line(read, row):
    with pytest.raises(BadTable, match=r"line 6: Has \d"):
        read(HEADER + ROWS + row + ROWS)


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("closing", ["", '"'])
def test_stray_quotes_merge_no_rows(read, separator, closing):
    notes = ['"big nail', "screw", f"bolt 5{closing}", "nut"]
    lines = [f"{number}{separator}{note}" for number, note in enumerate(notes)]
    assert read("\n".join([f"id{separator}note", *lines])).columns["note"] == notes


@pytest.mark.parametrize("closing", ["", '"'])
def test_a_stray_quote_among_quoted_cells_is_refused_by_its_line(read, closing):
    with pytest.raises(BadTable, match=r"Line 3 .* quote mark"):
        read(f'id,note\n1,"a, b"\n2,"big nail\n3,screw\n4,bolt 5{closing}\n5,nut\n')


def test_one_bad_quote_does_not_turn_a_files_other_quotes_into_text(read):
    with pytest.raises(BadTable, match="Line 3"):
        read('"id","note"\n"1","nut"\n"2","5" nail"\n')


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        (["1.234,5", "2.000"], ["1234.5", "2000"]),
        (["1,234.5", "2,000"], ["1234.5", "2000"]),
        (["1\u00a0234,5", "−2,125"], ["1234.5", "-2.125"]),
        (["1'234.5", "１２"], ["1234.5", "12"]),
        (["$1,200.50", "-$3"], ["1200.50", "-3"]),
        (["12,5 €", "3 €"], ["12.5", "3"]),
        (["12.5%", "100%"], ["0.125", "1.00"]),
        (["1,23,456.5", "1,5e3"], ["123456.5", "1.5e3"]),
        (["01234", "1.50"], ["01234", "1.50"]),
        (["$3", "€4"], ["$3", "€4"]),
        (["1,2", "1,2,3"], ["1,2", "1,2,3"]),
    ],
)
def test_numbers_get_the_plain_spelling_and_other_cells_stay(read, written, plain):
    assert read("x;y\n" + "".join(f"{cell};a\n" for cell in written)).columns["x"] == plain


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        ("x;y\n7;1\n1.234;2\n", "1.234", "1234"),
        ('x,y\n7,1\n"1,234",2\n', "1234", "1.234"),
        ("x\ty\n7\t1\n1.200\t2\n", "1.200", "1200"),
    ],
)
def test_a_number_with_two_readings_asks_for_the_decimal_mark(read, content, point, comma):
    with pytest.raises(BadTable, match=r"'x', line 3: .*--decimal"):
        read(content)
    assert read(content, decimal=".").columns["x"][1] == point
    assert read(content, decimal=",").columns["x"][1] == comma


def test_another_column_can_settle_the_decimal_mark(read):
    assert read("x;y\n1.234;2,5\n").columns["x"] == ["1234"]
    assert read("x;y\n1.234;2.5\n").columns["x"] == ["1.234"]


@pytest.mark.parametrize(
    ("word", "encoding"), [("café", "utf-8"), ("Москва", "cp1251"), ("北京市", "gbk")]
)
def test_one_late_word_shows_the_encoding(read, word, encoding):
    content = "n,city\n" + "1,Paris and its surroundings\n" * 6000 + f"2,{word}\n"
    assert read(content.encode(encoding)).columns["city"][-1] == word


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_its_mark_is_read_once_it_is_named(read, encoding):
    content = "n,city\n1,Oslo\n".encode(encoding)
    with pytest.raises(BadTable, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding).columns["city"] == ["Oslo"]


@pytest.mark.parametrize(("first", "guard"), [("id", ""), ("fitserve_id", ""), ("row", "'")])
def test_only_a_history_loses_the_guards_before_its_formulas(read, first, guard):
    header = f"{first},time,version,'@user,prediction,probability,warnings,test\n"
    table = read(header + "a,2024-01-31,1,'@car,'+ve,0.9,,'-ve\nb,2024-01-31,1,'tis,x,0.8,,x\n")
    assert table.columns[f"{guard}@user"] == [f"{guard}@car", "'tis"]
    assert table.columns["test"] == [f"{guard}-ve", "x"]


def test_a_history_is_read_as_written_whatever_the_training_file_needed(read):
    history = "id,time,version,x,prediction,probability,warnings,y\na,2024-01-31,1,1.234,2,,,é\n"
    table = read(history, separator=";", decimal=",", skip_rows=1, encoding="cp1252", header=False)
    assert (table.columns["x"], table.columns["y"]) == (["1.234"], ["é"])


def test_a_wrong_encoding_is_refused(read):
    with pytest.raises(BadTable, match="--encoding"):
        read((HEADER + ROWS).encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize(
    "content", ["", "\n ,\n", HEADER, b"\x1f\x8b\x08\0" + bytes(range(256)), b"PK\x03\x04junk"]
)
def test_a_file_without_a_table_is_refused_by_name(read, content):
    with pytest.raises(BadTable, match=r"data\.csv"):
        read(content)


@given(st.binary(max_size=60) | st.text('a1,;."\n\t {}:\0', max_size=60).map(str.encode))
def test_any_bytes_give_a_table_or_a_clear_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "anything"
    path.write_bytes(content)
    try:
        table = read_table(path)
    except BadTable:
        return
    assert {len(cells) for cells in table.columns.values()} == {len(table)}


@pytest.mark.parametrize(
    "option",
    [{"separator": "ab"}, {"encoding": "hex"}, {"decimal": ";"}, {"date_format": "dd/mm/yyyy"}],
)
def test_a_senseless_option_is_a_wrong_call(option):
    with pytest.raises(UsageError, match="Give"):
        ReadOptions(**option)


def test_chunks_are_bounded_and_lose_no_row_at_their_edges(tmp_path, monkeypatch):
    monkeypatch.setattr("fitserve.tables.source.CHUNK_CHARACTERS", 5000)
    path, rows = tmp_path / "long.csv", 2 * CHUNK_ROWS - 10
    path.write_text("n,m\n" + "".join(f"{n},1\n" for n in range(rows)) + f"Total,{rows}\n")
    chunks = list(open_table(path).chunks())
    assert max(len(chunk.lines) for chunk in chunks) < rows / 4
    assert [int(cells[0]) for chunk in chunks for _, cells in chunk.rows()] == list(range(rows))


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [
        ("titanic.csv", 891, 15),
        ("SMSSpamCollection", 5574, 2),
        ("wild/Concrete_Data.xlsx", 1030, 9),
        ("wild/Restaurant_Reviews.tsv", 1000, 2),
        ("wild/bank-additional.csv", 4119, 21),
        ("wild/iris.data", 150, 5),
        ("wild/kaggle_iris.csv", 150, 6),
        ("wild/kaggle_spam.csv", 5572, 5),
        ("wild/kaggle_titanic_test.csv", 418, 11),
        ("wild/kaggle_titanic_train.csv", 891, 12),
        ("wild/mpg.csv", 398, 9),
        ("wild/penguins.csv", 344, 7),
        ("wild/telco_churn.csv", 7043, 21),
        ("wild/titanic3.csv", 1309, 14),
        ("wild/waimai_10k.csv", 11987, 2),
        ("wild/winequality-red.csv", 1599, 12),
    ],
)
def test_public_files_have_their_published_shape(data_file, name, rows, columns):
    table = read_table(data_file(name))
    assert (len(table), len(table.columns)) == (rows, columns)


@pytest.mark.parametrize("expected", [(), ("y",), ("before low", "after low")])
@pytest.mark.parametrize(
    "header",
    [
        "{0},,{1},,\nlow,high,low,high,y",
        "{0},{0},{1},{1},\nlow,high,low,high,y",
        "{0},,{1},,y\nlow,high,low,high,",
        "{0},{0},{1},{1},y\nlow,high,low,high,",
    ],
)
def test_a_header_in_two_rows_names_each_column_by_its_group(read, header, expected):
    first = read(header.format("before", "after") + "\n1,2,3,4,5" * 4, expected)
    swapped = read(header.format("after", "before") + "\n3,4,1,2,5" * 4, expected)
    assert list(first.columns) == ["before low", "before high", "after low", "after high", "y"]
    assert first.columns == swapped.columns


def test_a_model_that_knows_a_repeated_name_by_its_number_still_finds_it(read):
    table = read("before,,after,\nlow,high,low,high" + "\n1,2,3,4" * 4, ("low", "low_2"))
    assert list(table.columns) == ["low", "high", "low_2", "high_2"]


ANSWERS = "".join(f"{900 + n},{'Yes' if n % 2 else 'No'},{'abc'[n % 3]}\n" for n in range(60))


@pytest.mark.parametrize(
    "headings",
    [
        [",Response,Response"],
        [",Response,Response", ",Response,Open-Ended Response"],
        ["Respondent,Do you cycle?,Pick 1 of the 3 plans", "{id},{QID1},{QID2}", "int,text,text"],
    ],
)
def test_further_rows_of_headings_are_skipped_with_a_note_each(read, headings):
    table = read("\n".join(["id,cycles,plan", *headings, ANSWERS]), ["plan"])
    assert table.columns == read("id,cycles,plan\n" + ANSWERS).columns
    assert [note.code for note in table.notes] == ["skipped_rows"] * len(headings)


def test_a_survey_s_tick_boxes_do_not_hide_its_second_heading(read):
    rows = (
        f"{n},{'ab'[n % 2]},{'Bus' * (n % 2)},{'Car' * (n % 3 > 0)},{'cd'[n % 2]}"
        for n in range(60)
    )
    table = read("\n".join(["id,Age,Travel,,Buy", ",Response,Bus,Car,Response", *rows]), ["Buy"])
    assert (len(table), [*table.columns]) == (60, ["id", "Age", "Bus", "Car", "Buy"])


@pytest.mark.parametrize(
    "first", ["7,Maybe,d\n", ",Yes,d\n", "<5,Maybe,d\n", ",Maybe,d\n" * 10], ids=range(4)
)
def test_first_rows_with_unusual_values_are_no_headings(read, first):
    content = "id,cycles,plan\n" + first + ANSWERS
    assert len(read(content)) == content.count("\n") - 1


@pytest.mark.parametrize(
    "names",
    ["2000,2001,2002", "2020,2010,1995", "400,402,404", "1/22/20,1/23/20,1/24/20", "2000,a,b"],
)
@pytest.mark.parametrize("labels", ["", "country,indicator,"])
def test_years_dates_and_series_above_decimals_are_names(read, labels, names):
    rows = (f"c{n % 4},i{n % 3}," * bool(labels) + f"{n}.5,{n}.25,1.{n}" for n in range(12))
    assert [*read("\n".join([labels + names, *rows])).columns] == (labels + names).split(",")


def test_rows_of_years_are_no_header(read):
    assert len(read("".join(f"{n},{n + 1},{n + 2}\n" for n in range(1990, 2000)))) == 10


@pytest.mark.parametrize("first", ["1,2,,", "1,2,late,x", "1,2"])
def test_rows_may_leave_out_their_empty_last_cells(read, first):
    table = read(f"x,y,remark,by\n{first}\n3,4\n5,6,early\n7,8\n")
    assert table.take([1, 2, 3]).columns == {
        "x": ["3", "5", "7"],
        "y": ["4", "6", "8"],
        "remark": [None, "early", None],
        "by": [None] * 3,
    }
    assert [note.code for note in table.notes] == ["short_rows"]


def test_a_short_row_whose_cells_have_moved_is_still_refused(read):
    with pytest.raises(BadTable, match="line 4: Has 2"):
        read("x,town,remark\n1,Oslo,\n2,Bern,late\nRome,late\n3,Oslo,\n")


def test_a_line_or_a_row_past_the_limit_is_refused(read, monkeypatch):
    with pytest.raises(BadTable, match="over 100,000 cells"):
        read("a,b\n" * 9 + "1," * 100_000 + "1\n")
    monkeypatch.setattr("fitserve.tables.text.MAX_LINE", 100_000)
    with pytest.raises(BadTable, match="has a line of over"):
        read("a,b\n" + "x" * 500_000, encoding="utf-8")


def test_a_name_with_decomposed_accents_stays_as_its_source_has_it(read, tmp_path):
    table = read("re\u0301gion,y\nNord,1\n")
    assert [*table.columns] == open_table(tmp_path / "data.csv").names == ["re\u0301gion", "y"]
