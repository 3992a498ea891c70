from dataclasses import replace

import numpy as np
import pytest

from fitserve.errors import CannotTrain, UsageError
from fitserve.tables.table import Table
from fitserve.training.preparation.target import read_target
from tests.training.made_up import notes_of, prepared
from tests.training.shapes import visits


def ready(labels, /, **keys):
    return prepared({"x": [(row * 7 % 11) / 3 for row in range(len(labels))], "y": labels}, **keys)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["Yes", "No"], ("No", "Yes")),
        (["10", "9", "9.0", "-1"], (-1, 9, 10)),
        (["True", "FALSE"], (False, True)),
        (["01", "02"], ("01", "02")),
        (["1", "other"], ("1", "other")),
        (["Big cat", "Big cat", "big  CAT ", "dog"], ("Big cat", "dog")),
        (["no", "no", "no\0", "\u200bno", "yes"], ("no", "yes")),
        (["1.1", "1.10", "beta"], ("1.1", "1.10", "beta")),
        (["EU", "NA"], ("EU", "NA")),
        (["none", "mild"], ("mild", "none")),
    ],
)
def test_classes_keep_their_type_and_spelling(labels, classes):
    assert repr(ready(labels * 10).data.target.classes) == repr(classes)


@pytest.mark.parametrize("labels", [["yes", "no"], ["1", "0"], ["0.5", "7.25"]])
def test_rows_with_no_label_are_left_out_and_counted(labels):
    found = ready([*labels * 10, None, "?", "NA"])
    assert len(found.data) == 20
    assert notes_of(found) == ["Left out 3 of 23 rows, which had no label in 'y'."]


def test_few_whole_numbers_are_classes_with_a_hint_and_more_are_a_quantity():
    few = ready(list(range(20)) * 5)
    assert few.data.target.task.name == "classification"
    assert "--task regression" in notes_of(few)[0]
    assert ready(list(range(21)) * 5).data.target.task.name == "regression"
    assert ready(list(range(20)) * 5, task="regression").data.target.task.name == "regression"


def test_a_recipe_renames_and_merges_classes():
    target = ready([0, 1, 2] * 5, labels={"0": "well", "1": "ill", "2": "ill"}).data.target
    assert target.classes == ("ill", "well")
    assert target.truth[:3].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"] * 20, "only one class, 'a'"),
        (["a", "b"] * 4, "Too few rows: 8"),
        (["a"] * 20 + ["b"] * 2, "Too few rows of 'b'"),
        ([f"name {n}" for n in range(30)], "30 different values in 30 rows"),
        ([n / 7 for n in range(30)] + ["oops"], "'oops' at row 31, which is not a number"),
        ([f"{'$€'[n % 2]}{n}" for n in range(30)] * 3, r"row 2: '€1' is not in the unit of '\$0'"),
        ([f"{n} kg" for n in range(30)], "such as '0 kg' with no unit"),
        ([1.5] * 20, "1.5 in every row"),
    ],
)
def test_a_target_that_cannot_be_learnt_is_refused(labels, message):
    with pytest.raises(CannotTrain, match=message):
        ready(labels)


def test_many_digits_that_are_stored_as_text_are_classes_with_a_note():
    table = replace(Table.of({"y": [*range(30)] * 3}), categorical=frozenset({"y"}))
    target, notes = read_target(table, "y", None, {})
    assert (len(target.classes), ["--task regression" in n.message for n in notes]) == (30, [True])
    assert read_target(table, "y", "classification", {})[1] == []


def test_a_misspelt_target_gets_the_nearest_name():
    with pytest.raises(
        UsageError, match=r"Column 'Survivd' is not in t.csv. Did you mean 'Survived'"
    ):
        prepared({"x": range(20), "Survived": [0, 1] * 10}, target="Survivd")


@pytest.mark.parametrize("kinds", [range(26), range(110, 410, 10)])
def test_many_numbered_kinds_get_a_line_that_offers_the_task(kinds):
    assert "give --task classification" in notes_of(ready([*kinds] * 4))[0]
    assert len(ready([*kinds] * 4, task="classification").data.target.classes) == len(kinds)


def numbered(seed=0):
    """Columns for the numbers 0 to 24: each says something of them, as kinds or as a count."""
    random = np.random.default_rng(seed)
    y = random.integers(0, 25, 500)
    words = random.choice([f"word{n}" for n in range(80)], (25, 3))

    def noisy(values):
        return (values + random.normal(size=500)).round(3)

    return y, {
        "kinds": noisy(3 * random.normal(size=25)[y]),
        "texts": [f"{' '.join(words[n])} and so on, asked {random.integers(9999)}" for n in y],
        "line": noisy(y / 3),
        "wave": noisy(3 * np.sin(y / 4)),
        "zero": noisy(9 * (y == 0)),
        "noise": noisy(0),
    }


@pytest.mark.parametrize("column", ["kinds", "texts"])
def test_numbers_whose_order_tells_nothing_are_classes(column):
    y, columns = numbered()
    table = {"x": columns[column], "y": y}
    found = prepared(table, independent=True)
    assert found.data.target.classes == tuple(range(25))
    assert found.data.target.truth.tolist() == y.tolist()
    assert ["--task regression" in note for note in notes_of(found)] == [True]
    assert prepared(table, task="regression", independent=True).data.target.classes is None


@pytest.mark.parametrize("column", ["line", "wave", "zero", "noise"])
def test_numbers_that_count_stay_a_quantity(column):
    y, columns = numbered()
    assert prepared({"x": columns[column], "y": y}, independent=True).recipe.task == "regression"


def test_a_number_for_each_patient_stays_a_quantity():
    table = visits(50, 8)
    assert (
        prepared(table | {"y": table["patient"] % 25}, group="patient").recipe.task == "regression"
    )
