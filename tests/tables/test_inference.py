"""A column gets the type that a careful reader would give it, and reads all of its own cells."""

from dataclasses import replace
from datetime import time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitserve.errors import BadTable
from fitserve.schema.columns import MISSING, ColumnRule, Schema
from fitserve.schema.validator import Validator
from fitserve.tables.inference import infer_column
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table
from fitserve.tables.table import Table


def infer(cells, **rule):
    return infer_column(Table.of({"x": cells}), "x", ColumnRule(**rule))


def refused_rows(column, cells):
    validator = Validator(Schema(columns=(column,)))
    batch = validator.columns(Table.of({"x": cells}).columns, keep_going=True)
    return [problem.row for problem in batch.problems if problem.kind != "empty_row"]


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("number", ["1.5", "2", "-3e2", "?", "", "NA", "#DIV/0!", "-"]),
        ("integer", ["1", "2.0", "30", "0"]),
        ("boolean", ["0", "1", "1.0"]),
        ("boolean", ["Yes", "no", "YES", "NA"]),
        ("boolean", ["TRUE", "false"]),
        ("category", ["yes", "no", "unknown"]),
        ("category", ["M", "F"]),
        ("category", ["N", "S", "N"]),
        ("category", ["01234", "12345", "99999"]),
        ("category", ["4111111111111111", "4111111111111112"]),
        ("category", [*map(str, range(536365, 536465)), "C536379", "C536383"]),
        ("category", ["0", "1", "2", "3+"] * 5),
        ("category", ["1.2.10", "1.3.11", "2.1.12"]),
        ("category", ["Ada Lovelace", "Grace Hopper", "Alan Turing", "Braund, Mr. Owen Harris"]),
        ("category", ["Bank transfer (automatic)", "No internet service"] * 3),
        ("category", ["北京", "上海", "乌鲁木齐"]),
        ("number", [f"{n}.5 kg" for n in range(20)]),
        ("number", [f"{n}:00" for n in range(20)]),
        ("category", ["36 months", "60 months"]),
        ("category", ["< 1 year", "1 year", *(f"{n} years" for n in range(2, 10)), "10+ years"]),
        ("category", [f"{n}{seat}" for n in range(1, 30) for seat in "ABC"]),
        ("category", ["428.0", "008.45", "007.1", "401.9"]),
        ("category", [*(f"{n}.1" for n in range(400, 440)), "V45.8", "V10.3", "E888.9", "V58.6"]),
        ("category", ["12E4", "45E1", "31E7"]),
        ("number", ["1E+05", "1.2E5", "1e5", "3e-2"]),
        ("number", ["001.25", "012.50", "130.75"]),
        ("date", ["20141013T000000", "20150225T093000Z"]),
        ("date", ["2024-01-31", "2024-02-01T09:30:00Z", "", "NaT"]),
        ("text", ["Loved this place.", "Crust is not good.", "Meh"]),
        ("text", ["很快，好吃，味道足", "送餐太慢了", "没有送水"]),
        ("text", [f"the parcel was {n} again today" for n in ("late", "wet", "fine")] * 9),
    ],
)
def test_a_column_gets_its_type_and_refuses_none_of_its_cells(kind, cells):
    column = infer(cells)
    assert column.type == kind
    assert refused_rows(column, cells) == []


@pytest.mark.parametrize(
    ("spelling", "taken", "refused"),
    [
        ("{} kg", {"3kg": 3, "4.0 kg": 4, 5: 5, "6": 6}, ["3 lb", "3:00"]),
        (
            "{}:30",
            {"1:15 PM": 13.25, "12:30 am": 0.5, time(9, 30): 9.5, 2.5: 2.5},
            ["3 kg", "9:75"],
        ),
        ("{}:30:00", {timedelta(days=1, hours=2): 26, "1 days 00:30:00": 24.5}, ["48:17"]),
    ],
)
def test_a_value_is_read_in_its_column_s_unit_and_in_no_other(spelling, taken, refused):
    column = infer([spelling.format(n) for n in range(30)])
    assert {raw: column.read(raw) for raw in taken} == taken
    assert refused_rows(column, refused) == list(range(len(refused)))


CELLS = ["1", "0", "2.5", "1.0", "-0", "007", "", "?", "NA", "nan", "Nan", "yes", "No", "no", "-"]
CELLS += ["a b", "A  b", "2024-01-31", "31/01/2024", "01/02/2024", "1e999", "None", "null", "٣"]


@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=6))
def test_what_is_inferred_never_refuses(cells):
    try:
        column = infer(cells)
    except BadTable:
        return
    assert refused_rows(column, cells) == []


def test_a_number_has_its_range_and_is_nullable_only_with_missing_values():
    column = infer(["3", "-1.5", "10"])
    assert (column.low, column.high, column.nullable) == (-1.5, 10, False)
    assert infer(["3", "?"]).nullable


def test_na_is_a_city_but_a_question_mark_is_missing():
    column = infer(["NA", "Oslo", "?", "Nan"])
    assert column.categories == ("NA", "Nan", "Oslo")
    assert column.nullable
    assert column.read("?") is column.read("") is MISSING


def test_spellings_of_one_category_take_the_commonest():
    assert infer(["new york", "New York", "New  York", "New York"]).categories == ("New York",)


def test_ten_categories_are_closed_and_eleven_are_not():
    assert infer(list("abcdefghij") * 5).closed
    assert not infer(list("abcdefghijk") * 5).closed


@pytest.mark.parametrize(("rows", "closed"), [(1, False), (2, False), (3, True)])
def test_a_value_seen_once_or_twice_shows_that_more_exist(rows, closed):
    assert infer(["tile"] * 50 + ["thatch"] * rows).closed == closed


def test_more_rows_may_close_a_short_list_without_making_a_new_demand():
    rows = ["tile"] * 20 + ["thatch"]
    assert list(infer(rows * 3).breaking_changes(infer(rows))) == []
    assert list(infer(rows, categories=("tile", "thatch")).breaking_changes(infer(rows)))


def test_a_column_of_ones_and_zeros_takes_true_and_false():
    column = infer(["0", "1"])
    assert [column.read(raw) for raw in (True, "false", 0, "1")] == [1, 0, 0, 1]


@pytest.mark.parametrize("strays", [["about 12"], ["inf"], ["<0.1"] * 20])
def test_stray_words_among_numbers_are_named_and_a_rule_settles_them(strays):
    cells = [*map(str, range(40)), *strays]
    with pytest.raises(BadTable, match=rf"'x', row 41: '{strays[0]}' is not a number.*--type"):
        infer(cells)
    assert infer(cells, type="category").type == "category"


@pytest.mark.parametrize(
    "written",
    [
        "31/01/2024",
        "1/31/2024",
        "31.01.2024",
        "31-01-24",
        "2024/01/31",
        "2024-1-31",
        "31 Jan 2024",
        "31-Jan-24",
        "January 31, 2024",
        "2024年1月31日",
        "31/01/2024 00:00",
        "1/31/2024 12:00:00 AM",
        "2024-01-31 00:00:00 UTC",
    ],
)
def test_a_date_is_read_in_its_spelling(written):
    column = infer([written, "2024-02-01"])
    assert (column.show(column.low), column.show(column.high)) == ("2024-01-31", "2024-02-01")


def test_one_date_settles_the_order_for_its_column():
    column = infer(["01/02/2024", "13/02/2024"])
    assert column.show(column.read("01/02/2024")) == "2024-02-01"


def test_dates_that_read_both_ways_ask_for_a_format_which_then_settles_them():
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(BadTable, match=r"row 2: .*--date-format '%d/%m/%Y' or .*'%m/%d/%Y'"):
        infer(cells)
    by_option = infer_column(replace(Table.of({"x": cells}), date_format="%m/%d/%Y"), "x")
    assert by_option == infer(cells, date_format="%m/%d/%Y")
    assert by_option.show(by_option.high) == "2024-01-02"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["13/01/2024", "01/13/2024"], "row 2: .* month first, but"),
        (["2024-01-30", "2024-01-31", "2024-02-31"], "row 3: '2024-02-31' is not a date"),
        (["24/01/31", "24/02/01", "23/12/05"], "year first or last.*--date-format '%y/%m/%d'"),
        (["", "?"], "is empty"),
    ],
)
def test_a_column_that_cannot_be_trusted_is_refused(cells, message):
    with pytest.raises(BadTable, match=message):
        infer(cells)


@pytest.mark.parametrize(
    ("rule", "rows"),
    [({}, []), ({"type": "integer"}, [1]), ({"above": 0}, [0]), ({"categories": (0, 7)}, [1])],
)
def test_only_a_declared_rule_refuses(rule, rows):
    cells = ["0", "2.5", "7.0"]
    assert refused_rows(infer(cells, **rule), cells) == rows


@pytest.mark.parametrize(
    ("name", "column", "kind"),
    [
        ("wild/telco_churn.csv", "TotalCharges", "number"),
        ("wild/telco_churn.csv", "customerID", "category"),
        ("wild/titanic3.csv", "boat", "category"),
        ("wild/titanic3.csv", "ticket", "category"),
        ("wild/waimai_10k.csv", "review", "text"),
    ],
)
def test_awkward_public_columns_get_their_types(data_file, name, column, kind):
    assert infer_column(read_table(data_file(name)), column).type == kind


@pytest.mark.parametrize(
    "cells",
    [
        [f"{hour:02}.00.00" for hour in range(24)] * 3,
        [f"{n % 24:02}.{n * 7 % 60:02}.{n * 13 % 60:02}" for n in range(300)],
        [f"{8 + n % 4:02}.{n % 4 * 15:02}.00" for n in range(40)] + ["09.15.00"] * 40,
        [f"10.0.{n % 7}.{n}" for n in range(60)],
        [f"<{n}" for n in range(60)],
        ["1st", "2nd", "3rd", *(f"{n}th" for n in range(4, 30))],
        ["Did not return", *(f"{n} downs" for n in range(30))],
        ["1 day", *(f"{n} days" for n in range(2, 30))],
        [f"{month}-{day:02}" for month in ("Jan", "Mar") for day in range(1, 32)],
    ],
)
def test_a_column_with_no_number_or_date_never_stops_as_one(cells):
    assert infer(cells).type in ("category", "text")


@pytest.mark.parametrize(
    ("written", "moment"),
    [
        *((text, "2015-09-01") for text in ("Sep-15", "SEP/15", "Sep '15", "2015 Sep", "09/2015")),
        *((text, "2015-09-01") for text in ("2015M09", "2015/09", "Sept. 2015", "2015年9月")),
        *((text, "2015-07-01") for text in ("2015Q3", "2015 Q3", "Q3 2015")),
        *((text, "2015-01-12") for text in ("2015-W03", "2015 W03", "2015W03")),
        ("Sat Oct 05 23:00:00 2013", "2013-10-05T23:00:00"),
        ("Sat Oct  5 23:00:00 PDT 2013", "2013-10-05T23:00:00"),
        ("Sat Oct 05 23:00:00 +0000 2013", "2013-10-05T23:00:00"),
        ("Sat, 05 Oct 2013 23:00:00 GMT", "2013-10-05T23:00:00"),
        ("Sat Oct 05 2013 23:00:00 GMT+0200 (CEST)", "2013-10-05T23:00:00"),
        ("05/Oct/2013:23:00:00 +0200", "2013-10-05T23:00:00"),
        ("05OCT2013:23:00:00", "2013-10-05T23:00:00"),
        ("Saturday, October 5th, 2013 at 11:00pm", "2013-10-05T23:00:00"),
        ("23:00 25.10.2013", "2013-10-25T23:00:00"),
        ("2013/10/05 23:00:00+02:00", "2013-10-05T23:00:00"),
    ],
)
def test_a_time_is_read_unasked_in_any_order_of_its_parts(written, moment):
    column = infer([written])
    assert (column.type, column.show(column.read(written))) == ("date", moment)


@pytest.mark.parametrize(
    ("raw", "form", "moment"),
    [
        (2015, "%Y", "2015-01-01"),
        (2015.5, "%Y", "2015-07-02T12:00:00"),
        (201509, None, "2015-09-01"),
        (201509.0, "%Y%m", "2015-09-01"),
        (20150930, None, "2015-09-30"),
        (1381014000, None, "2013-10-05T23:00:00"),
        (1381014000000, "%s", "2013-10-05T23:00:00"),
        (20153, "%Y%q", "2015-07-01"),
        (201503, "%Y%V", "2015-01-12"),
        ("2015 week 03", "%Y week %W", "2015-01-19"),
        ("29 Feb", "%d %b", "2000-02-29"),
        ("18.30.00", "%H.%M.%S", "2000-01-01T18:30:00"),
    ],
)
def test_any_spelling_of_a_time_is_read_with_its_type_and_format(raw, form, moment):
    table = replace(Table.of({"x": [raw]}), date_format=ReadOptions(date_format=form).date_format)
    column = infer_column(table, "x", ColumnRule(type="date"))
    assert column.show(column.read(raw)) == column.show(column.read(str(raw))) == moment
    assert column.read(True).kind == column.read(10**5000).kind == "date_type"


@pytest.mark.parametrize("form", ["%Y", "%s"])
def test_a_format_that_any_number_fits_leaves_other_columns_numbers(form):
    table = replace(Table.of({"x": [1200, 3400, 5600]}), date_format=form)
    assert infer_column(table, "x").type == "integer"


def test_a_negative_duration_is_a_number():
    spans = [timedelta(hours=n, minutes=30) for n in range(-30, 30)]
    column = infer(spans)
    assert [column.read(span) for span in spans] == [span / timedelta(hours=1) for span in spans]
    assert column.read("-1:30:00") == column.read("-1 days +22:30:00") == -1.5
