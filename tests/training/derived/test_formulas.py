"""What a formula computes, for one row and for a batch, and how a mistake in one is told."""

import math
import random

import numpy as np
import pytest

from fitserve.errors import UsageError
from fitserve.options import TrainOptions
from fitserve.schema.columns import Schema
from fitserve.tables.table import Table
from fitserve.training.derived.additions import AddedColumns, as_derived
from fitserve.training.preparation.columns import values_of
from fitserve.training.recipe.options import _changed
from tests.training.made_up import recipe

NAN = math.nan
TABLE = {
    "a": [6, -3.5, 0, None],
    "b": [4, 0, 0, 2],
    "unit price": [1.5, 2.5, 3.5, 4.5],
    "Sepal.Länge": [1.5, 2, 3, 4],
    "start": ["2024-01-31", "2023-12-31", "2024-02-29", None],
    "end": ["2024-03-01 12:00", "2024-01-01 00:00", "2024-02-29 06:00", "2024-01-01 00:00"],
    "size": ["S", "M", "L", None],
    "other": ["s", "L", "XL", "M"],
    "y": [0, 1, 0, 1],
}


def derived(formula, table=TABLE, **keys):
    """The column for a batch, after checking that each row alone gives the very same."""
    additions, wide = AddedColumns.to(Table.of(table), recipe(derive={"x": formula}, **keys), {})
    inputs = Schema(columns=tuple(additions.sources.values()))
    derivation = additions.derivation(inputs, Schema(columns=(as_derived("x"),)))
    columns, alone = [values_of(wide, column) for column in inputs.columns], derivation.row_form()
    [batch] = derivation.many(columns)
    rows = [alone(row)[0] for row in zip(*(values.tolist() for values in columns), strict=True)]
    np.testing.assert_array_equal(rows, batch, err_msg=formula)
    np.testing.assert_array_equal(wide.columns["x"].numbers, batch, err_msg=formula)
    return batch


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a / b", [1.5, NAN, NAN, NAN]),
        ("a // b + a % b", [3, NAN, NAN, NAN]),
        ("-a ** 2", [-36, -12.25, 0, NAN]),
        ("a ** 0.5 * 0", [0, NAN, 0, NAN]),
        ("10 ** (a * 100)", [NAN, 0, 1, NAN]),
        ("log(b) * 0 + sqrt(b)", [2, NAN, NAN, math.sqrt(2)]),
        ("round(`unit price`) + floor(a)", [8, -2, 4, NAN]),
        ("sepal.länge * 2", [3, 4, 6, 8]),
        ("0 <= a < b + 3", [1, 0, 1, NAN]),
        ("a != 0 and not b", [0, 1, 0, NAN]),
        ("a / b if b else -1", [1.5, -1, -1, NAN]),
        ("max(a, b, 1) - min(a, b)", [2, 4.5, 1, NAN]),
        ("coalesce(a / b, a, 7) + is_missing(a)", [1.5, -3.5, 0, 8]),
        ("end - start", [30.5, 1, 0.25, NAN]),
        ("(end - start).days > 1 or start + 1 == '2024-01-01'", [1, 1, 0, NAN]),
        ("year(start) * 100 + start.month", [202401, 202312, 202402, NAN]),
        ("quarter(start) * 100 + weekday(start) * 10 + hour(end) / 6", [122, 460, 131, NAN]),
        ("year(start + 1e20)", [9999, 9999, 9999, NAN]),
        ("size == 'm'", [0, 1, 0, NAN]),
        ("size not in ('S', 'L')", [0, 1, 0, NAN]),
        ("size != other", [0, 1, 1, NAN]),
        ("is_missing(size)", [0, 0, 0, 1]),
    ],
)
def test_a_formula_gives_its_value_or_a_missing_one(formula, expected):
    np.testing.assert_allclose(derived(formula), expected)


def test_any_formula_gives_a_row_what_it_gives_a_batch():
    draw = random.Random(0)
    numbers = [0, -0.0, 1, -1, 2.5, -7, 1e-300, 1e29, -1e29, None]
    table = {name: [draw.choice(numbers) for _ in range(40)] for name in "ab"} | {"y": [0] * 40}

    def made_up(depth):
        if not depth:
            return draw.choice(["a", "b", "a", "b", "0", "3"])
        one, other, third = (made_up(draw.randrange(depth)) for _ in range(3))
        sign = draw.choice(["+", "-", "*", "/", "//", "%", "**", "<", "==", "and", "or"])
        function = draw.choice(
            ["abs", "sqrt", "log", "log1p", "exp", "round", "ceil", "is_missing"]
        )
        of_two = f"{draw.choice(['min', 'max', 'coalesce'])}({one}, {other})"
        choice = f"({one} if {other} else {third})"
        return draw.choice([*[f"({one} {sign} {other})"] * 3, f"{function}({one})", of_two, choice])

    found = [derived(f"{made_up(3)} + 0 * a", table, keep_outliers=True) for _ in range(60)]
    assert 0.2 < np.isnan(found).mean() < 0.8
    assert not np.isinf(found).any()


@pytest.mark.parametrize(
    ("formula", "marked", "cause"),
    [
        ("a / bb", "bb", "no column 'bb'"),
        ("Sepal.Länge + `unit prize`", "`unit prize`", "Did you mean 'unit price'?"),
        ("Sepal.Länge + * 2", "*", "invalid syntax"),
        ("unit price * 2", "p", "between backticks"),
        ("lg(a)", "lg", "no function 'lg'"),
        ("round(a, 2)", "round", "takes one value"),
        ("a + size", "size", "is a category, where a number is needed"),
        ("month(a)", "a", "where a date is needed"),
        ("start + end", "end", "is a date, where a number is needed"),
        ("size == 'XXL'", "'XXL'", "no row of 'size' has this value"),
        ("start > 'soon'", "'soon'", "a date such as"),
        ("a * 1e999", "1e999", "a number"),
        ("a ^ 2", "a ^ 2", "is not understood"),
        ("a + __import__('os').getpid()", "__import__('os').getpid()", "is not understood"),
        ("a.__class__", "a.__class__", "no function '__class__'"),
    ],
)
def test_a_mistake_is_refused_with_its_place(formula, marked, cause):
    with pytest.raises(UsageError) as refusal:
        derived(formula)
    *_, shown, marks = (message := str(refusal.value)).splitlines()
    assert cause in message
    assert shown[marks.index("^") : len(marks)] == marked


@pytest.mark.parametrize(
    "formula", ["-" * 490 + "a", "(" * 240 + "a" + ")" * 240, "a+" * 999, "a\0"]
)
def test_an_outlandish_formula_is_refused(formula):
    with pytest.raises(UsageError):
        derived(formula)


@pytest.mark.parametrize(
    ("formula", "keys", "cause"),
    [
        ("y * 2", {}, "the target"),
        ("a * b", {"protected": ["A"]}, "--protected"),
        ("a * b", {"weight": "b"}, "--weight"),
        ("a * b", {"exposure": "b"}, "--exposure"),
        ("a * b", {"increasing": ["a"]}, "--increasing"),
        ("a * b", {"target": "x"}, "cannot be the target"),
        ("a * b", {"columns": {"x": {"type": "category"}}}, "so it is a number"),
    ],
)
def test_a_formula_cannot_undo_a_columns_role(formula, keys, cause):
    with pytest.raises(UsageError, match=cause):
        derived(formula, **keys)


def test_options_add_to_a_recipes_formulas_and_replace_them():
    old = recipe(derive={"x": "a", "z": "b"}, drop={"x": "the same in every row"})
    new = _changed(old, TrainOptions(derive=("x=a >= 2", "`w w` = b")))
    assert (new.derive, new.drop) == ({"x": "a >= 2", "z": "b", "w w": "b"}, {})
    for wrong in ("a >= 2", "a == 2", "x =", "a / b"):
        with pytest.raises(UsageError, match="NAME = FORMULA"):
            _changed(old, TrainOptions(derive=(wrong,)))
