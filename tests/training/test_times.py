import tomllib

import numpy as np
import pytest

from fitserve.errors import ChoiceRequired
from fitserve.tables.table import Table
from fitserve.training.preparation.columns import read_column
from fitserve.training.preparation.times import calendars
from fitserve.training.recipe.reading import recorded
from tests.training.made_up import prepared
from tests.training.shapes import series, shuffled, taken, without

STEP = np.arange(240) // 10
YEAR, MONTH = 2019 + STEP // 12, STEP % 12 + 1
QUARTERS = [f"{year}-Q{(month + 2) // 3}" for year, month in zip(YEAR, MONTH, strict=True)]


def monthly(**columns):
    return columns | without(series(), "when")


def times_of(**columns):
    table = Table.of({name: np.asarray(cells).tolist() for name, cells in columns.items()})
    return calendars({name: read_column(table, name) for name in columns})


@pytest.mark.parametrize(
    "cells",
    [
        2000 + STEP,
        YEAR * 100 + MONTH,
        YEAR * 10_000 + MONTH * 100 + 28,
        1_600_000_000 + STEP * 50_000,
        1_600_000_000_000 + STEP * 50_000_000,
        QUARTERS,
        [f"W{month} {year}" for year, month in zip(YEAR, MONTH, strict=True)],
    ],
    ids=lambda cells: str(cells[0]),
)
def test_a_time_is_known_by_its_values_under_any_name(cells):
    assert (np.diff(times_of(Zeit=cells)["Zeit"]) >= 0).all()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("price", 1999.5 + STEP),
        ("price", 199_900 + 100 * STEP),
        ("Kunde", 200_001 + STEP),
        ("Konto", 1_000_000_000 + STEP),
        ("phone", 1_000_000_000 + STEP * 45_000_000),
        ("part", [f"2019-X{step}" for step in STEP]),
    ],
)
def test_what_only_looks_like_a_time_is_none(name, cells):
    assert not times_of(**{name: cells})


@pytest.mark.parametrize(
    ("year", "part", "cells", "belongs"),
    [
        ("Jahr", "Monat", MONTH, True),
        ("order_year", "order_month", np.array(["January", "February"])[MONTH // 7], True),
        ("year", "quarter", [label[-2:] for label in QUARTERS], True),
        ("year", "birth_month", MONTH, False),
        ("year", "rating", MONTH, False),
        ("year", "month", STEP, False),
    ],
)
def test_a_year_is_refined_only_by_its_own_parts(year, part, cells, belongs):
    assert (times_of(**{year: YEAR, part: cells})[year] != YEAR).any() == belongs


def test_two_years_go_by_their_months_newest_first_and_again_by_the_saved_recipe():
    table = taken(monthly(Jahr=YEAR, Monat=MONTH), slice(None, None, -1))
    first = prepared(table, drop=["Monat"])
    again = tomllib.loads(recorded(first.recipe, None))
    for each in (first, prepared(table, **again), prepared(table, time="Monat")):
        assert each.data.structure.keys.tolist() == STEP[::-1].tolist()


def test_periods_in_no_order_tell_the_time_and_later_ones_get_no_warning():
    data = prepared(shuffled(monthly(Periode=YEAR * 100 + MONTH))).data
    assert data.structure.validation.time_column == "Periode"
    assert data.schema.columns[0].read(202103) == 202103


def test_labels_of_periods_tell_the_time_and_are_no_feature_of_a_model_for_later_ones():
    table = monthly(quarter=[f"FY{label}" for label in QUARTERS])
    recipe = prepared(table).recipe
    assert (recipe.time, [*recipe.drop]) == ("quarter", ["quarter"])
    again = prepared(table, **tomllib.loads(recorded(recipe, None)))
    assert again.data.structure.keys.tolist() == (STEP // 3).tolist()


def test_a_weight_near_2000_is_no_time():
    weight, noise = np.random.default_rng(0).normal(size=(2, 240))
    table = {"weight": (2000 + 3 * weight).round(), "y": weight + noise}
    assert prepared(table).data.structure.keys is None


def test_a_year_and_a_dealer_that_are_scattered_through_the_rows_are_not_taken_for_time_unasked():
    random = np.random.default_rng(0)
    dealer, year = random.integers(30, size=900), random.integers(2005, 2025, 900)
    table = {
        "dealer_id": [f"D{each:03}" for each in dealer],
        "rating": random.uniform(3, 5, 30).round(2)[dealer],
        "year": year,
        "y": (35_000 * 0.87 ** (2024 - year) * random.lognormal(0, 0.1, 900)).round(),
    }
    with pytest.raises(ChoiceRequired):
        prepared(table)
