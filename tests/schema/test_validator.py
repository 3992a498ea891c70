import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitserve.errors import InvalidInput
from fitserve.schema.columns import (
    BooleanColumn,
    CategoryColumn,
    DateColumn,
    NumberColumn,
    Schema,
    TextColumn,
    example_row,
)
from fitserve.schema.validator import Validator, warning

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


@given(st.lists(st.floats(), min_size=1, max_size=5))
def test_an_array_of_numbers_is_read_as_its_list_is(ages):
    def read(cells):
        batch = VALIDATOR.columns({"age": cells, "income": [1] * len(ages)}, keep_going=True)
        return batch.columns[0], batch.warnings, batch.problems

    np.testing.assert_equal(read(np.array(ages)), read(ages))


@pytest.mark.parametrize("record", [{}, {"plan": "x"}, {"income": None, "age": "?"}])
def test_a_row_of_gaps_is_refused_even_when_gaps_may_be_filled(record):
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
