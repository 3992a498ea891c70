"""A cell means the same in training and afterwards, by any route, or the user is asked."""

from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fitserve.batch.chunks import ChunkValidator
from fitserve.errors import BadTable
from fitserve.schema.columns import MISSING, CategoryColumn, ColumnRule, DateColumn, Schema
from fitserve.schema.validator import Validator
from fitserve.tables.ambiguous import column_notes
from fitserve.tables.inference import infer_column
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table
from fitserve.tables.table import Table

NUMBERS = [f"{n}.5" for n in range(40)]


@pytest.fixture
def saved(tmp_path):
    def save(cells, name="x"):
        path = tmp_path / "data.csv"
        path.write_text(f"{name}\ty\n" + "".join(f"{cell}\t1\n" for cell in cells), "utf-8")
        return path

    return save


@pytest.fixture
def learn(saved):
    def learn(cells, name="x", gaps=(), **rule):
        table = replace(
            read_table(saved(cells, name), expected=[name]), missing_words=frozenset(gaps)
        )
        return infer_column(table, name, ColumnRule(**rule))

    return learn


@pytest.fixture
def from_file(saved):
    def check(column, cells):
        source = open_table(saved(cells), expected=["x"])
        manifest = SimpleNamespace(inputs=Schema(columns=[column]))
        validator = ChunkValidator(source, manifest, ReadOptions())
        return validator.check(next(source.chunks()), fill=False)

    return check


@pytest.mark.parametrize("marker", [-9999, 20])
@pytest.mark.parametrize("spelling", ["{}", "{}.0", "{},00"])
def test_a_sentinel_is_missing_in_any_spelling_by_any_route(learn, from_file, marker, spelling):
    column = learn([*range(40), f"{marker}.000000"], gaps=[spelling.format(marker)])
    assert (column.low, column.high, column.nullable) == (0, 39, True)
    validator = Validator(Schema(columns=[column, column.model_copy(update={"name": "z"})]))
    spellings = [marker, float(marker), f" {marker}", f"{marker}.0", Decimal(marker)]
    for raw in spellings:
        assert validator.row({"x": raw, "z": 1})[1]["x"].kind == "missing"
    for cells in (spellings, [marker, 1], np.array([marker, 1]), np.float32([marker, 1])):
        assert np.isnan(validator.columns({"x": cells, "z": [1] * len(cells)}).columns[0][0])
    for neighbour in ("1", "NA", "1,5"):
        assert np.isnan(from_file(column, [marker, neighbour]).columns[0][0])


def test_a_sentinel_counts_in_booleans_dates_units_and_columns_that_never_had_it(learn):
    gaps = ["-1", "1900-01-01"]
    days = learn(["31/01/2024", "01/01/1900", "-1", "13/02/2024"], gaps=gaps)
    assert days.show(days.low) == "2024-01-31"
    for raw in ("01/01/1900", "1900-01-01T00:00:00Z", date(1900, 1, 1), -1):
        assert days.read(raw) is MISSING
    assert learn([0, 1, -1], gaps=gaps).read(-1.0) is MISSING
    weights = learn([f"{n} kg" for n in range(-1, 30)], gaps=gaps)
    assert (weights.low, weights.read("-1 kg")) == (0, MISSING)
    assert learn(NUMBERS, gaps=gaps).read(-1) is MISSING


def test_a_sentinel_empties_the_target_and_an_unused_one_is_pointed_out():
    table = replace(
        Table.of({"y": [1, -99.0, "Void"]}), missing_words=frozenset({"-99", "void", "-999"})
    )
    assert table.without_missing("y").columns["y"] == ["1", None, None]
    assert ["'-999'" in note.message for note in table.unused_missing_words()] == [True]


def test_a_version_that_forgets_a_sentinel_is_a_breaking_change(learn):
    old, new = learn([*NUMBERS, -99], gaps=["-99"]), learn([*NUMBERS, "NA"])
    assert list(new.breaking_changes(old)) == ["no longer takes '-99'"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*NUMBERS, *["<1", "<2", "<5", "<10"] * 3], "line 42: '<1' is not a number"),
        ([*NUMBERS, *["ND", "trace", "low", "pending"] * 3], "line 42: 'ND' is not a number"),
        ([*(f"{n},5" for n in range(40)), *(f">{n}" for n in range(9))], "'>0' is not a number"),
        ([*NUMBERS, *(f"{n} kg" for n in range(20))], "line 42: '0 kg' is not a number"),
        ([*NUMBERS, *(f"{n}%" for n in NUMBERS)], "'0.5%' is not in the unit of '0.5'"),
        ([*NUMBERS, "7%"], "line 42: '7%' is not in the unit of '0.5'"),
        ([f"{sign}{n}" for sign in "$€" for n in NUMBERS], r"'€0.5' is not in the unit of '\$0.5'"),
        ([f"{n} {unit}" for n in range(20) for unit in ("kg", "lb")], "lb' is not in the unit"),
        ([*(f"{n} kg" for n in range(900, 920)), "1.200 kg"], "line 22: .*'1.200 kg' may part"),
    ],
)
def test_a_column_that_is_nearly_numbers_stops_and_names_the_cell(learn, cells, message):
    with pytest.raises(BadTable, match=message):
        learn(cells)


def test_among_numbers_that_all_have_a_unit_the_stray_word_is_named(learn):
    cells = [*(f"{n} downs" for n in range(30)), "injured"]
    with pytest.raises(BadTable, match=r"line 32: 'injured' is not a number.*--gap 'injured'"):
        learn(cells, type="number")
    assert learn(cells, gaps=["injured"]).unit == "downs"


def test_a_format_that_any_number_fits_draws_no_note_on_other_columns():
    table = replace(Table.of({"x": [1200, 3400, 5600]}), date_format="%s")
    assert column_notes(table, infer_column(table, "x")) == []


def test_a_currency_is_a_unit(learn, from_file):
    column = learn(["$758.38", "$1,349.84", "$2,527.63", "900"])
    batch = from_file(column, ["$1,000.00", "1000", "¥1000", "1,000.00 €", "R$1000", "50%"])
    assert batch.columns[0][:2].tolist() == [1000, 1000]
    assert [problem.row for problem in batch.problems] == [2, 3, 4, 5]
    assert all("Expected a value in $" in problem.message for problem in batch.problems)
    assert (column.read("$1000"), column.read("€1000").kind) == (1000, "unit")


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        (["USD 1,200.50", "USD -5", "USD 0"], "USD"),
        (["1.200,50 EUR", "-5 EUR", "0 EUR"], "EUR"),
        ([" $1,200.50 ", " $(5.00)", " $-   "], "$"),
    ],
)
def test_money_is_read_with_a_code_or_as_accounts_show_it(learn, from_file, cells, unit):
    column = learn(cells)
    assert (column.unit, from_file(column, cells).columns[0].tolist()) == (unit, [1200.5, -5, 0])
    assert f"Expected a value in {unit}" in from_file(column, ["GBP 7"]).problems[0].message


def test_a_code_that_begins_as_a_currency_does_is_no_money(learn):
    for form in ("AUD-{}", "CAD{}"):
        assert learn([form.format(n) for n in range(101, 113)] * 3).type == "category"


def test_a_year_of_two_digits_takes_the_century_of_the_others(learn):
    born = [f"03/15/{year}" for year in range(1945, 2003)]
    short = [text[:6] + text[8:] for text in born]
    column = learn(short)
    assert (column.show(column.low), column.show(column.high)) == ("1945-03-15", "2002-03-15")
    days = [column.show(column.read(text)) for text in ("03/15/62", "03/15/10", "2062-03-15")]
    assert days == ["1962-03-15", "2010-03-15", "2062-03-15"]
    recent = learn(
        ["01/01/70", *(f"03/15/{year}" for year in range(20, 25))], date_format="%m/%d/%y"
    )
    assert recent.show(recent.high) == "2024-03-15"


@pytest.mark.parametrize("form", ["%m/%d/%Y, %I:%M %p", "%d%b%Y", "%Y-%m-%d %H:%M:%S.000 -0800"])
def test_dates_are_read_as_other_programs_export_them(learn, form):
    column = learn([datetime(2023, 3, day).strftime(form) for day in range(1, 29)])
    assert column.show(column.high) == "2023-03-28"


def test_figures_in_a_spelling_that_is_not_read_get_a_note():
    def kinds(cells):
        table = Table.of({"x": cells})
        return [note.code for note in column_notes(table, infer_column(table, "x"))]

    assert kinds([f"Rs. {n * 137:,} only" for n in range(60)]) == ["unread_figures"]
    assert kinds([f"S{n:02}" for n in range(60)] * 5) == []


def test_a_currency_on_bare_numbers_draws_one_warning_from_a_file_and_a_request(learn, from_file):
    column = learn(NUMBERS)
    batch = from_file(column, ["€12.50", "12.5"])
    asked = Validator(Schema(columns=[column])).records([{"x": "€12.50"}, {"x": 12.5}])
    assert batch.columns[0].tolist() == asked.columns[0].tolist() == [12.5, 12.5]
    warning = "x: The sign € was ignored, since the model knows of no currency."
    assert batch.warnings == asked.warnings == {0: [warning]}


def test_a_percentage_is_a_share_unless_training_s_bare_numbers_could_be_percentages(
    learn, from_file
):
    for cells in (["0%", "1,500.5%", "0"], ["0.01", "0.5"]):
        assert from_file(learn(cells), ["12%"]).columns[0].tolist() == [0.12]
    for cells in (NUMBERS, ["0.06", "8.53"]):
        assert "could be 0.12 or 12" in from_file(learn(cells), ["12%"]).problems[-1].message


def test_values_that_the_data_tells_apart_stay_apart(learn, from_file):
    column = learn(["1.1", "1.10", "1.2", "2.0"] * 5, type="category")
    assert column.categories == ("1.1", "1.10", "1.2", "2.0")
    assert from_file(column, ["1.10", "1.1"]).columns[0].tolist() == [1, 0]
    assert "could be any of '1.1', '1.10'" in column.read(1.10).message
    assert (column.read(1.2), column.read("1.20").value) == (2, None)
    assert learn(["1", "1.0", "2.00"], type="category").categories == ("1", "2")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "category") for name in ("zipcode", "Postal Code", "homeZip", "store_code")),
        *((name, "category") for name in ("Postleitzahl", "ZIP_CD", "郵便番号")),
        *((name, "integer") for name in ("income", "zip_population", "unzip")),
    ],
)
def test_digits_of_one_length_are_codes_where_their_name_says_so(learn, name, kind):
    assert learn([98127, 98195, 98031] * 5, name).type == kind


def test_lines_of_code_are_a_number(learn):
    assert learn([12, 4500, 98031], "lines_of_code").type == "integer"


@pytest.mark.parametrize(
    ("name", "cells", "offer"),
    [
        ("sold", [45322, 45323.5, 45400], "--type 'sold=date'"),
        ("birth_date", [25000, 31000], "--type 'birth_date=date'"),
        ("area", [98127, 98195, 98031] * 5, "--type 'area=category'"),
        ("release", ["1.1", "1.10", "1.2"] * 5, "--type 'release=category'"),
        ("gene", ["AA", "Aa", "aa"] * 5, "`categories`"),
        ("pay", [25000, 45000, 90000] * 5, None),
        ("city", ["Oslo"] * 50 + ["oslo"] * 2, None),
    ],
)
def test_a_likely_other_reading_is_offered(name, cells, offer):
    table = Table.of({name: cells})
    notes = column_notes(table, infer_column(table, name))
    assert [offer in note.message for note in notes] == ([True] if offer else [])


def test_serial_numbers_are_read_as_dates_on_request(learn, from_file):
    column = learn([45322, 45323.5, "2024-03-01"], type="date")
    assert [column.show(column.read(raw)) for raw in (45322, "45323.5", "2024-02-02")] == [
        "2024-01-31",
        "2024-02-01T12:00:00",
        "2024-02-02",
    ]
    assert from_file(column, [45322]).columns[0].tolist() == [column.low]
    with pytest.raises(BadTable, match="'2024' is not a date"):
        learn([2024, 2025], type="date")


def test_a_count_that_was_only_0_or_1_takes_2_with_a_warning(learn):
    column = learn([0, 1])
    for raw in (2, "2", 2.0):
        assert (column.read(raw).kind, column.read(raw).value) == ("out_of_range", 2)
    assert column.show(2.0) == 2
    assert learn([0, 1], type="boolean").read(2).value is None
    assert learn(["yes", "no"]).read(2).value is None


def test_the_hour_is_the_one_that_was_written(learn):
    column = learn(["2025-01-01T04:15:00+09:00", "2025-06-01T12:15:00-08:00"])
    noon = "2025-03-01T12:15:00"
    same = [noon, f"{noon}+09:00", f"{noon}-08:00", pd.Timestamp(noon, tz="Asia/Tokyo")]
    assert {column.show(column.read(raw)) for raw in same} == {noon}
    other = column.read(f"{noon}Z")
    assert (other.kind, column.show(other.value)) == ("time_zone", noon)


def test_a_time_with_no_zone_is_not_taken_for_utc_in_silence(learn):
    column = learn(["2025-01-01T04:15:00Z", "2025-06-01T12:15:00Z"])
    assert "taken for UTC" in column.read("2025-03-01 12:15").message


def test_a_column_saved_with_no_clock_keeps_utc():
    column = DateColumn(name="at", low=0, high=30_000)
    assert column.show(column.read("2025-03-01T12:15+09:00")) == "2025-03-01T03:15:00"


def test_pandas_values_in_memory_keep_their_meaning():
    frame = pd.DataFrame(
        {
            "month": pd.Series(pd.period_range("2024-01", periods=3, freq="M")),
            "note": pd.Series(["a", pd.NA, pd.NaT], dtype=object),
            "kind": pd.Series([10, 20, 30], dtype="category"),
        }
    )
    table = read_table(frame.assign(n=1))
    month = infer_column(table, "month")
    assert month.read(pd.Period("2024-02")) == month.read(datetime(2024, 2, 1))
    assert table.columns["note"] == ["a", None, None]
    assert infer_column(table, "kind").type == "category"


def test_an_empty_cell_is_the_empty_category_where_a_pipeline_was_fitted_on_one(from_file):
    column = CategoryColumn(name="x", categories=["", "a"], closed=True)
    assert from_file(column, ["a", ""]).columns[0].tolist() == [1, 0]


@pytest.mark.parametrize(("trained", "value"), [("2,5", 1234), ("2.5", 1.234)])
def test_training_s_decimal_mark_settles_what_a_file_leaves_open(learn, from_file, trained, value):
    column = learn([trained, "7"])
    assert from_file(column, ["1.234"]).columns[0].tolist() == [value]
    assert from_file(column, ["1.234", "0.5"]).columns[0][0] == 1.234
    assert from_file(column, ["1.234", "0,5"]).columns[0][0] == 1234


def test_only_numbers_that_a_person_spelt_settle_a_comma(learn, from_file):
    assert from_file(learn(["1,200.5", "7"]), ["1,234"]).columns[0].tolist() == [1234]
    assert "--decimal" in from_file(learn(["1200.5", "7"]), ["1,234"]).problems[-1].message


def test_months_and_numbered_times_are_dates_in_a_file_to_score(learn, from_file):
    months = learn(["Sep-15", "Jan-16"])
    assert months.show(from_file(months, ["Jun-16"]).columns[0][0]) == "2016-06-01"
    seconds = learn([1381014000, 1381100400], type="date")
    assert from_file(seconds, [1381014000]).columns[0].tolist() == [seconds.low]
