"""Nothing that a column says of itself gives away a value that few rows share."""

import numpy as np
import pytest

from fitserve.schema.columns import (
    CategoryColumn,
    ColumnRule,
    NumberColumn,
    Schema,
    TextColumn,
    example_row,
    public_example,
)
from fitserve.schema.validator import Validator
from fitserve.tables.inference import infer_column
from fitserve.tables.table import Table

RARE = [f"secret{n}@example.org" for n in range(8)]


def said(column, cells, asked):
    """All that the public can learn of a column."""
    schema = Schema(columns=[column])
    (values,) = Validator(schema).columns({"x": cells}).columns
    shown = [column.describe(), column.json_schema(100), example_row(schema, [values])]
    return repr([*shown, column.levels(values), *map(column.read, asked)])


def inferred(cells, **rule):
    return infer_column(Table.of({"x": cells}), "x", ColumnRule(**rule))


@pytest.mark.parametrize("rows", [1, 3, 4])
@pytest.mark.parametrize("common", [[], ["desk@example.org"]])
@pytest.mark.parametrize("closed", [False, True])
def test_a_category_that_fewer_than_five_rows_share_is_never_shown(rows, common, closed):
    cells = RARE * rows + common * 5
    text = said(inferred(cells).model_copy(update={"closed": closed}), cells, ["other"])
    assert "secret" not in text
    assert ("desk@" in text) == bool(common)


@pytest.mark.parametrize("spelt", [str, str.upper])
def test_a_right_guess_at_a_rare_category_is_told_what_a_wrong_one_is(spelt):
    cells = RARE * 4 + ["desk@example.org"] * 5
    column = inferred(cells).model_copy(update={"closed": False})
    (values,) = Validator(Schema(columns=[column])).columns({"x": cells}).columns
    column, _ = column.fitted_on(values, np.arange(len(cells)))
    validator = Validator(Schema(columns=[column]))

    def told(guess):
        batch = validator.columns({"x": [guess]})
        lone = validator.row({"x": guess})[1]["x"]
        said = [batch.warnings, batch.shown(0, column, slice(1)), lone.kind, lone.message]
        return repr(said).replace(guess, "…")

    assert told(spelt(RARE[0])) == told(spelt("nobody@example.org"))
    assert column.show(column.read(RARE[0]).value) == RARE[0]
    assert column.show(column.read(spelt("desk@example.org"))) == "desk@example.org"
    assert column.public_value(RARE[0]) == "desk@example.org"


def test_only_the_ten_commonest_categories_are_shown():
    cells = [f"town{n:02}" for n in range(25) for _ in range(5 + n)]
    described = inferred(cells).describe()
    assert described["categories"] == [f"town{n}" for n in range(15, 25)]
    assert described["category_count"] == 25


def test_categories_that_the_recipe_lists_are_public():
    column = inferred(["a", "b"], categories=("a", "b", "c"))
    assert column.json_schema(100)["enum"] == ["a", "b", "c"]


def test_without_counts_an_open_category_shows_no_value_even_in_its_saved_example():
    column = CategoryColumn(name="x", categories=RARE, closed=False)
    assert column.describe()["categories"] == []
    assert "secret" not in repr(column.json_schema(100))
    assert public_example(Schema(columns=[column]), {"x": RARE[0]}) == {"x": "example 1"}


def test_a_long_number_shows_only_a_rounded_range():
    cells = [4155550123, 4158675309, 6465551234]
    column = inferred(cells).published(np.array(cells * 5, float))
    assert column.describe()["training_range"] == [4150000000, 6470000000]
    assert not any(str(phone)[:5] in said(column, cells, [1]) for phone in cells)
    assert column.read(cells[0] - 1) == cells[0] - 1


def test_an_example_is_not_rounded_to_years_after_training():
    years = np.linspace(2016.5, 2017.4, 10).round(1).repeat(5)
    column = NumberColumn(name="x", low=2016.5, high=2017.4, rising=True)
    assert example_row(Schema(columns=[column]), [years]) == {"x": 2016.9}


def test_a_rounded_range_lets_nothing_past_a_declared_bound():
    column = NumberColumn(name="x", low=123456789, high=223456789, minimum=123456789)
    batch = Validator(Schema(columns=[column])).columns({"x": [123456788]}, keep_going=True)
    assert [problem.kind for problem in batch.problems] == ["greater_than_equal"]
    assert column.validator(1)["choices"][0]["ge"] == 123456789


def test_an_example_text_is_in_the_language_of_its_column():
    texts = [f"很好吃，送餐快{chr(0x5000 + n)}" for n in range(5)] + ["秘密"] * 9
    assert next(TextColumn(name="t").typical(np.array(texts, object))) == "好吃送餐"
