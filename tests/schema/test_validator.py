from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fitserve.errors import InvalidInput
from fitserve.schema.cells import Coded, Zoned, plain
from fitserve.schema.columns import (
    BooleanColumn,
    CategoryColumn,
    DateColumn,
    NumberColumn,
    Remark,
    Schema,
    TextColumn,
    example_row,
)
from fitserve.schema.remarks import warning
from fitserve.schema.validator import Validator

SCHEMA = Schema(
    columns=[
        NumberColumn(name="age", type="integer", low=18, high=80, minimum=0, nullable=True),
        NumberColumn(name="income", low=0, high=100),
        CategoryColumn(
            name="class", categories=["1", "2"], closed=False, nullable=True, public=[0, 1]
        ),
        BooleanColumn(name="member", nullable=True),
        DateColumn(name="joined", low=0, high=20_000, nullable=True),
        TextColumn(name="note", nullable=True),
    ],
    ignored=["plan"],
)
VALIDATOR = Validator(SCHEMA, max_text=10)
ANYTHING = st.one_of(
    st.sampled_from([None, True, 1, 2.0, 41, "41", "", "?", "2020-01-01", 10**400, [], {}]),
    st.floats(),
    st.integers(),
    st.text(max_size=12),
)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(SCHEMA.names), ANYTHING, max_size=3), st.booleans())
def test_a_row_is_read_the_same_alone_and_in_a_batch(record, fill):
    def alone():
        values, remarks = VALIDATOR.row(record, fill)
        return values, [warning(*remark) for remark in remarks.items()]

    def together():
        batch = VALIDATOR.records([{"income": 5}, record], fill)
        return [column[1] for column in batch.columns], batch.warnings.get(1, [])

    def outcome(read):
        try:
            return read()
        except InvalidInput as error:
            return [(problem.field, problem.message) for problem in error.problems]

    np.testing.assert_equal(outcome(alone), outcome(together))


STRICT = [
    NumberColumn(name="x", low=1, high=9, above=0, maximum=100, gaps=["5", "-9999"]),
    NumberColumn(name="x", type="integer", low=0, high=9, whole=True, nullable=True),
    CategoryColumn(name="x", categories=["0", "1", "a", "1.5"], closed=True, nullable=True),
    CategoryColumn(name="x", categories=["1", "a", "1970-01-02"], closed=False, common=[0, 1]),
    BooleanColumn(name="x", numeric=True, nullable=True, quiet=["missing"]),
    DateColumn(name="x", low=0, high=9, zones=["+0000"], gaps=["1970-01-03"], nullable=True),
    DateColumn(name="x", low=0, high=20_000, clock="local", zones=["+0100"], formats=["%d/%m/%y"]),
    DateColumn(name="x", low=0, high=20_000, formats=["%Y-%d-%m", "%s"], fillable=False),
]
SIZE = 6
NEAR = st.integers(-2, 12)
MOMENTS = st.one_of(
    st.none(),
    st.datetimes(datetime(1969, 12, 25), datetime(1970, 1, 15)),
    NEAR.map(lambda day: np.datetime64(day, "D").item()),
)


def several(values):
    return st.lists(values, min_size=SIZE, max_size=SIZE)


DAYS = st.from_regex(
    r"(1970|2020|0000)-[01][0-3]-[03][0-3]([T ][012][14]:00:[06]0Z?)?", fullmatch=True
)
CHANGE = st.datetimes(datetime(2020, 3, 28), datetime(2020, 3, 30))
ZONES = st.sampled_from([UTC, timezone(timedelta(hours=-5)), ZoneInfo("Europe/Paris")])
FLAT = st.one_of(
    *(arrays(kind, SIZE) for kind in ("f8", "i8", "u8", "i1", "?", "M8[s]", "M8[ns]")),
    arrays("f8", SIZE, elements=NEAR.map(lambda n: n / 2) | st.sampled_from([np.nan, -0.0])),
    arrays("i4", SIZE, elements=NEAR),
    *(
        several(MOMENTS).map(lambda own, kind=kind: np.array(own, kind))
        for kind in ("M8[D]", "M8[ns]")
    ),
    several(ANYTHING | MOMENTS | st.sampled_from(["a", "A ", 0, 0.0, -0.0, False, "5"])),
    several(DAYS | st.none()),
    st.builds(Zoned, several(MOMENTS | CHANGE).map(lambda own: np.array(own, "M8[us]")), ZONES),
)
CELLS = FLAT | st.builds(Coded, arrays("i1", SIZE, elements=st.integers(-1, SIZE - 1)), FLAT)


@pytest.mark.parametrize("column", [*SCHEMA.columns, *STRICT], ids=lambda column: column.type)
@settings(max_examples=25, derandomize=True)
@given(CELLS, st.booleans())
def test_a_column_in_any_form_is_read_as_its_rows_are_alone(column, cells, fill):
    other = NumberColumn(name="other", low=0, high=1)
    validator = Validator(Schema(columns=[column, other]), max_text=10)
    batch = validator.columns({column.name: cells, "other": np.ones(SIZE)}, fill, keep_going=True)
    beyond = 0
    for row, cell in enumerate(plain(cells)):
        refusals = [(p.field, p.kind, p.message) for p in batch.problems if p.row == row]
        try:
            values, remarks = validator.row({column.name: cell, "other": 1}, fill)
        except InvalidInput as error:
            assert refusals == [(p.field, p.kind, p.message) for p in error.problems]  # noqa: PT017
            continue
        assert not refusals
        np.testing.assert_equal(batch.columns[0][row], values[0])
        assert batch.warnings.get(row, []) == [warning(*remark) for remark in remarks.items()]
        beyond += any(remark.kind == "out_of_range" for remark in remarks.values())
    assert batch.out_of_range.get(column.name, 0) == beyond


def test_a_readers_remark_refuses_its_rows_and_no_others():
    income = Coded(np.array([0, 1, 0]), [Remark("ambiguous", "Could be either."), "5"])
    batch = VALIDATOR.columns({"income": income}, keep_going=True)
    assert batch.refusals == {0: ["income: Could be either."], 2: ["income: Could be either."]}


@pytest.mark.parametrize("record", [{}, {"plan": "x"}, {"income": None, "age": "?"}])
def test_a_row_of_missing_values_is_refused_even_when_they_may_be_filled(record):
    with pytest.raises(InvalidInput, match="Every field is missing"):
        VALIDATOR.row(record, fill=True)


def test_positional_rows_must_have_every_column():
    with pytest.raises(InvalidInput, match="row 0: Expected 6 values, in this order: 'age'"):
        VALIDATOR.positional([[1, 2]])


def test_the_example_is_valid_and_is_no_training_row():
    row = {"age": 41, "income": 50, "class": 1, "member": True, "joined": "2020-01-01", "note": ""}
    schema = Schema(columns=SCHEMA.columns[:5])
    validator = Validator(schema)
    del row["note"]
    example = example_row(schema, validator.records([row] * 3).columns)
    assert example != row
    assert validator.row(example)[1] == {}


WIDE = Validator(
    Schema(columns=[NumberColumn(name=f"sensor_{n}", low=0, high=1) for n in range(1000)])
)


def test_a_wide_model_names_every_misspelt_field_and_suggests_for_the_first():
    with pytest.raises(InvalidInput) as refusal:
        WIDE.row({f"sensr_{n}": 1 for n in range(500, 520)})
    messages = [problem.message for problem in refusal.value.problems]
    assert messages[0].endswith("Did you mean 'sensor_500'?")
    assert messages[2:] == ["The model has no such field."] * 18


def test_columns_that_are_left_out_are_filled_with_a_few_warnings_a_row():
    batch = WIDE.records([{"sensor_3": 0.5}] * 2, fill=True)
    assert np.isnan(batch.columns).sum() == 2 * 999
    assert batch.warnings[1] == [
        f"sensor_{n}: Missing, so it was filled in." for n in range(11) if n != 3
    ]
