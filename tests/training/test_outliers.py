import numpy as np
import pytest

from fitserve.schema.columns import MISSING
from tests.training.made_up import LINEAR, notes_of, prepared, trained
from tests.training.shapes import days

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(40, 8, 120).round(1)
Y = (2 * X + RANDOM.normal(0, 4, 120)).round(1)
TENTH = np.arange(120) % 10 == 3
ONE = np.arange(120) == 7


def spoilt(values, rows, cell):
    return np.where(rows, cell, np.asarray(values, dtype=object))


@pytest.mark.parametrize("marker", ["-9999", "999", "-99.9", "1000000"])
def test_a_stand_in_is_a_gap_in_training_and_in_requests(marker):
    model = trained({"x": spoilt(X, TENTH, marker), "y": Y}, model=LINEAR)
    (column,) = model.card.inputs.columns
    assert model.card.scores.metrics["r2"] > 0.75
    assert column.read(marker) is column.read(float(marker)) is MISSING
    assert (column.low, column.high, column.nullable) == (X[~TENTH].min(), X[~TENTH].max(), True)
    (note,) = model.evidence.notes
    assert f"--gap '{marker}'" in str(note)
    assert marker not in note.message


@pytest.mark.parametrize("cell", ["42000", "-1e300"])
def test_one_wild_cell_flattens_nothing_and_leaves_the_column_required(cell):
    model = trained({"x": spoilt(X, ONE, cell), "y": Y}, model=LINEAR)
    assert model.card.scores.metrics["r2"] > 0.9
    assert not model.card.inputs.columns[0].nullable
    assert f"At row 8, 'x' holds '{cell}'" in notes_of(model)[0]


@pytest.mark.parametrize(
    ("rows", "cell"), [(TENTH, "9999-12-31"), (TENTH, "1970-01-01"), (ONE, "0203-05-01")]
)
def test_dates_have_stand_ins_and_slips_too(rows, cell):
    table = {"due": spoilt(days(X * 60), rows, cell), "y": Y}
    model = trained(table, model=LINEAR, independent=True)
    assert model.card.scores.metrics["r2"] > 0.75
    assert (model.card.inputs.columns[0].read(cell) is MISSING) == (rows is TENTH)
    assert f"--gap '{cell}'" in notes_of(model)[0]


@pytest.mark.parametrize(("rows", "cell"), [(TENTH, "-9999"), (TENTH, "-32768"), (ONE, "81200")])
def test_a_row_whose_target_is_wild_is_left_out(rows, cell):
    found = prepared({"x": X, "y": spoilt(Y, rows, cell)})
    assert found.data.target.truth.tolist() == Y[~rows].tolist()
    assert f"--gap '{cell}'" in notes_of(found)[0]


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.lognormal(3, 2, 120).round(2),
        np.where(RANDOM.random(120) < 0.6, 0, RANDOM.normal(1000, 5, 120).round(1)),
        RANDOM.choice([1.5, 2, 3, 4, 5, 1000, 5000], 120),
        np.append(RANDOM.uniform(18, 80, 119).round(1), 99),
    ],
    ids=["a long tail", "mostly nothing", "two scales", "a real 99"],
)
def test_real_values_stay_in_a_column_and_in_the_target(values):
    assert prepared({"x": values, "y": Y}).data.columns[0].tolist() == values.tolist()
    assert prepared({"x": X, "y": values}).data.target.truth.tolist() == values.tolist()


def test_outliers_can_be_kept():
    found = prepared({"x": spoilt(X, ONE, 42000), "y": spoilt(Y, TENTH, -9999)}, keep_outliers=True)
    assert (found.data.columns[0].max(), found.data.target.truth.min()) == (42000, -9999)


@pytest.mark.parametrize("labels", [Y, np.where(Y > 80, "late", "early"), (Y > 80) * 1])
def test_a_declared_gap_in_the_target_leaves_its_row_out(labels):
    table = {"x": X, "y": spoilt(labels, TENTH, "-1.0")}
    found = prepared(table, data={"path": "t.csv", "gaps": ["-1"]})
    assert len(found.data) == 108
    assert notes_of(found)[0] == "Left out 12 of 120 rows, which had no label in 'y'."


def test_a_declared_gap_that_no_cell_holds_is_pointed_out():
    found = prepared({"x": X, "y": Y}, data={"path": "t.csv", "gaps": ["-999"]})
    assert "No cell holds '-999'" in notes_of(found)[0]
