import math
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from fitserve.schema.columns import (
    MISSING,
    BooleanColumn,
    CategoryColumn,
    DateColumn,
    NumberColumn,
    Remark,
    TextColumn,
)
from fitserve.schema.spellings import category_key

NUMBER = NumberColumn(name="n", low=1, high=10)
COUNT = NumberColumn(name="n", type="integer", low=1, high=10)
DECLARED = NumberColumn(name="n", type="integer", whole=True, low=1, high=9, above=0, maximum=20)
SEX = CategoryColumn(name="c", categories=["female", "male"], closed=True)
CODES = CategoryColumn(
    name="c", categories=["01234", "3", "NA", "1.10", "1.1"], closed=False, public=[3, 4]
)
MEMBER = BooleanColumn(name="b", spellings={"yes": True, "no": False})
DAY = DateColumn(name="d", low=0, high=30_000, formats=["%d/%m/%Y"])
TEXT = TextColumn(name="t")


@pytest.mark.parametrize(
    ("column", "spellings", "value"),
    [
        (NUMBER, [5.1, "5.1", " +5.10 ", "51e-1", Decimal("5.1"), np.float64(5.1)], 5.1),
        (DECLARED, [4, 4.0, "4", "4.0", np.int8(4)], 4),
        (SEX, ["male", "Male", " male ", "MALE", "ｍａｌｅ"], 1),
        (CODES, [3, 3.0, "3", "3.0", "3.00"], 1),
        (CODES, ["01234", " 01234"], 0),
        (CODES, ["NA", "na"], 2),
        (CODES, ["1.10"], 3),
        (MEMBER, [True, 1, 1.0, "1", "true", "TRUE", "Yes", np.True_], 1),
        (MEMBER, [False, 0, "no "], 0),
        (DAY, ["1970-02-01", "01/02/1970", date(1970, 2, 1), "1970-02-01T01:00:00+01:00"], 31),
        (TEXT, [""], ""),
        (TEXT, ["NA"], "NA"),
    ],
)
def test_each_spelling_of_a_value_reads_the_same(column, spellings, value):
    assert [column.read(spelling) for spelling in spellings] == [value] * len(spellings)


@pytest.mark.parametrize("column", [NUMBER, SEX, MEMBER, DAY, TEXT])
def test_null_and_nan_are_missing_in_every_column(column):
    assert column.read(None) is column.read(math.nan) is MISSING


@pytest.mark.parametrize("spelling", ["", " ", "?", "NA"])
def test_words_for_missing_count_in_numbers_and_dates_and_a_blank_in_categories_too(spelling):
    assert NUMBER.read(spelling) is DAY.read(spelling) is MISSING
    assert TEXT.read(spelling) is not MISSING
    assert (CODES.read(spelling) is MISSING) == (not spelling.strip())


@pytest.mark.parametrize(
    ("column", "raw", "words"),
    [
        *(
            (NUMBER, raw, "Expected a number")
            for raw in (True, "abc", "1_0", "1,5", "inf", [1], {})
        ),
        *((NUMBER, raw, "finite") for raw in (math.inf, "1e999", 10**400)),
        (DECLARED, 3.7, "whole number"),
        (DECLARED, 0, "above 0"),
        (DECLARED, 21, "at most 20"),
        (SEX, "x", "'female', 'male'"),
        (SEX, ["male"], "Expected a category"),
        (SEX, Decimal("NaN"), "Expected a category"),
        (DAY, "45322", "format its cells as dates"),
        (CODES, "1.100", "could be any of"),
        (CODES, "\ud800", "surrogate"),
        (MEMBER, 2, "'yes'"),
        (DAY, "02-01-1970", "%d/%m/%Y"),
        (DAY, 19700201, "ISO 8601"),
        (TEXT, 5, "Expected a string"),
    ],
)
def test_a_refusal_names_the_rule(column, raw, words):
    remark = column.read(raw)
    assert remark.value is None
    assert words in remark.message


@pytest.mark.parametrize(
    ("column", "raw", "kind", "value"),
    [
        (NUMBER, -500, "out_of_range", -500),
        (COUNT, 2.5, "fraction", 2.5),
        (DECLARED, 15, "out_of_range", 15),
        (CODES, 1234, "unseen", CODES.unseen_code),
        (DAY, "1900-01-01", "out_of_range", -25567),
    ],
)
def test_what_was_only_inferred_warns_and_never_refuses(column, raw, kind, value):
    remark = column.read(raw)
    assert isinstance(remark, Remark)
    assert (remark.kind, remark.value) == (kind, value)


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_numpys_dates_are_dates(unit):
    assert DAY.read(np.datetime64("2060-01-01", unit)) == 32872


def test_later_dates_and_rising_numbers_draw_no_warning_until_they_are_absurd():
    year = NumberColumn(name="n", type="integer", low=2011, high=2012, rising=True)
    assert (year.read(2030), DAY.read("2060-01-01")) == (2030, 32872)
    for column, raw in [(year, 2010), (year, 20130), (DAY, "9999-12-31")]:
        assert column.read(raw).kind == "out_of_range"


def test_a_column_fitted_on_some_rows_knows_only_their_range_and_categories():
    rows = np.array([0, 1])
    number, _ = NUMBER.fitted_on(np.array([2, math.nan, 10]), rows)
    assert (number.low, number.high) == (2, 2)
    category, codes = SEX.fitted_on(np.array([1, SEX.missing_code, 0]), rows)
    assert category.categories == ("male",)
    assert codes.tolist() == [
        category.read("male").value,
        category.missing_code,
        category.unseen_code,
    ]
    assert category.read("female").kind == "unseen"


def test_an_exact_category_says_what_it_took_another_spelling_for():
    column = SEX.model_copy(update={"exact": True})
    assert column.read("male") == 1
    assert column.read("Male") == Remark("respelt", "'Male' was taken for 'male'.", 1)


def test_a_run_of_combining_marks_is_refused_or_left_unsorted():
    marks = "\u0301\u0316"
    assert CODES.read("a" + marks * 20_000).kind == "string_too_long"
    assert category_key("x" + marks * 200) == "x" + marks * 200
