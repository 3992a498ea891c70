"""From a table to series on a grid of periods."""

import numpy as np
import pandas as pd
import pytest

from fitserve.errors import CannotTrain, InvalidInput, UsageError
from fitserve.options import TrainOptions
from fitserve.schema.validator import Validator
from fitserve.tables.table import Table
from fitserve.training.forecasting.series import notes_on, prepare_series
from fitserve.training.recipe.options import recipe_for
from tests.forecasting.made_up import sales


def prepared(table, **options):
    options = {"target": "sales", "time": "day", "horizon": 2} | options
    cells = {name: values.astype(str).tolist() for name, values in table.items()}
    return prepare_series(Table.of(cells), recipe_for(table, TrainOptions.of(options)), None)[0]


def one_series(days):
    return pd.DataFrame({"day": [*days], "sales": np.arange(len(days)) % 5 + 0.5})


def dates(end, frequency, count=40):
    return pd.date_range(end=end, periods=count, freq=frequency)


OPEN_HOURS = [hour for hour in dates("2024-03-01 16:00", "h", 700) if 9 <= hour.hour <= 16]
QUARTERS = [f"{year} Q{quarter}" for year in range(2019, 2024) for quarter in range(1, 5)]
MONTHS = dates("2023-11-01", "MS")
CLOCKS = {
    "hours": (
        dates("2024-03-01 23:00", "h"),
        "hour",
        (24, 168),
        "2024-03-02",
        "2024-03-02T01:00:00",
    ),
    "hours in UTC": (
        dates("2024-03-01 23:00Z", "h"),
        "hour",
        (24, 168),
        "2024-03-02",
        "2024-03-02T01:00:00Z",
    ),
    "open hours": (OPEN_HOURS, "hour", (8, 56), "2024-03-02T09:00:00", "2024-03-02T10:00:00"),
    "days": (dates("2024-02-28", "D"), "day", (7, 364), "2024-02-29", "2024-03-01"),
    "weekdays": (dates("2024-02-29", "B"), "day", (5, 260), "2024-03-01", "2024-03-04"),
    "weeks": (dates("2024-03-01", "W-FRI"), "week", (52,), "2024-03-08", "2024-03-15"),
    "four weeks": (dates("2024-03-01", "28D"), "4 weeks", (13,), "2024-03-29", "2024-04-26"),
    "months": (MONTHS, "month", (12,), "2023-12-01", "2024-01-01"),
    "months' ends": (dates("2023-11-30", "ME"), "month", (12,), "2023-12-31", "2024-01-31"),
    "numbered months": (MONTHS.strftime("%Y%m"), "month", (12,), "2023-12-01", "2024-01-01"),
    "quarters' ends": (dates("2023-09-30", "QE"), "quarter", (4,), "2023-12-31", "2024-03-31"),
    "dated years": (dates("2023-07-01", "YS-JUL"), "year", (), "2024-07-01", "2025-07-01"),
    "years": (range(1990, 2024), "year", (), 2024, 2025),
    "fifth years": (range(1950, 2021, 5), "5 years", (), 2025, 2030),
    "counted": (range(1, 30), "step of 1", None, 30, 31),
    "labels": (QUARTERS, "quarter", (4,), "2024-01-01", "2024-04-01"),
    "labelled weeks": (
        [f"2020-W{n:02}" for n in range(1, 53)],
        "week",
        (52,),
        "2020-12-28",
        "2021-01-04",
    ),
}


@pytest.mark.parametrize("kind", CLOCKS)
def test_the_frequency_the_seasons_and_the_coming_periods_are_found(kind):
    days, frequency, seasons, *coming = CLOCKS[kind]
    series = prepared(one_series(days).drop([3, 4]).sample(frac=1, random_state=0))
    assert (series.grid.frequency.label, series.grid.frequency.seasons) == (frequency, seasons)
    assert (series.grid.periods, [*series.horizon.periods]) == (len(days), coming)
    validator, horizon = Validator(series.schema), series.horizon
    for step, period in enumerate(coming):
        [time], remarks = validator.row({"day": period})
        assert (horizon.step_of(time), remarks) == (step, {})
    later = prepared(one_series(days), horizon=3).horizon.periods[-1]
    for period in (series.grid.name(len(days) - 1), later):
        with pytest.raises(InvalidInput, match=f"the last is {coming[-1]}"):
            validator.row({"day": period})
        with pytest.raises(InvalidInput, match=f"the last is {coming[-1]}"):
            validator.records([{"day": coming[0]}, {"day": period}])


def test_any_day_of_a_month_names_it():
    series = prepared(one_series(MONTHS))
    days = Validator(series.schema).columns({"day": ["2023-12-31", "2024-01-17"]}).columns[0]
    assert series.horizon.each_step(days).tolist() == [0, 1]


def test_two_rows_for_a_series_and_period_are_refused_with_the_cause():
    table = sales(3, 12).drop(columns="usual")
    with pytest.raises(
        CannotTrain, match=r"2 where 'shop' is 's0' and 'day' is in the month of 2019-05"
    ):
        prepared(pd.concat([table, table[4:5]]), series="shop")
    with pytest.raises(CannotTrain, match=r"differ in 'shop'\. If that names a series, add it"):
        prepared(table)


def test_a_new_pair_of_known_values_is_a_new_series():
    table = sales(3, 12).drop(columns="usual")
    table["town"] = table["shop"].map({"s0": "Ely", "s1": "Ely", "s2": "Rye"})
    validator = Validator(prepared(table, series=["shop", "town"]).schema)
    rows = [{"shop": "s0", "town": town, "day": "2020-01-01"} for town in ("Ely", "Rye", "Wye")]
    assert [len(validator.row(row)[1]) for row in rows] == [0, 1, 1]
    assert [*validator.records(rows).warnings] == [1, 2]


def test_missing_periods_and_ended_series_are_noted_and_fixed_columns_dropped():
    table = sales(3, 12).drop(columns="usual").drop([2, 3, 35])
    series = prepared(table.assign(size=table["shop"].str[1].astype(int) * 1.5), series="shop")
    notes = notes_on(series, series.on_grid(series.data.target.truth))
    assert [note.code for note in notes] == ["missing_periods", "ended_series"]
    assert series.schema.names == ("shop", "day")
    assert "size" in series.schema.ignored


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": None, "series": "shop"}, "Say how far ahead with --horizon"),
        ({"time": None}, "needs --time"),
        ({"time": "rows"}, "give --time its own column"),
        ({"horizon": 0}, "--horizon cannot be 0"),
        ({"series": "sales"}, "is the target"),
        ({"group": "shop"}, "takes no 'group'"),
        ({"task": "classification"}, "takes no 'task'"),
        ({"time": "shop"}, "'shop'"),
    ],
)
def test_options_that_cannot_make_a_forecast_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        prepared(sales(3, 12).drop(columns="usual"), **options)


def test_times_with_no_even_step_are_refused():
    days = [800100 + 100 * month + day for month in range(12) for day in (1, 2, 3)]
    with pytest.raises(CannotTrain, match="no even frequency"):
        prepared(one_series(days))


def test_a_slip_in_a_year_does_not_become_the_origin():
    days = [*dates("2024-03-01", "D"), pd.Timestamp("2025-03-02")]
    with pytest.raises(CannotTrain, match="no row between 2024-03-01 and 2025-03-02"):
        prepared(one_series(days))


def test_a_horizon_of_over_a_century_is_refused():
    with pytest.raises(UsageError, match=r"ends at 2128-01-01.*shorter --horizon"):
        prepared(one_series(dates("2023-01-01", "YS")), horizon=105)


def test_an_hour_that_the_clocks_repeat_counts_once():
    hours = pd.date_range("2024-10-24", periods=120, freq="h", tz="Europe/Berlin")
    series = prepared(one_series(hours))
    assert len(series.data) == series.grid.periods == 119
    assert any("clocks went back" in note.message for note in series.data.notes)
    with pytest.raises(CannotTrain, match="duplicates"):
        prepared(one_series([*hours, hours[5]]))


def test_six_digits_are_weeks_if_they_cannot_be_months():
    series = prepared(one_series(dates("2024-02-05", "7D").strftime("%G%V")))
    assert series.horizon.periods == ("2024-02-12", "2024-02-19")
    assert Validator(series.schema).row({"day": 202407})
