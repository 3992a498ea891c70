"""No route, page or warning gives away the highest salary or the earliest birth date."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import fitserve
from fitserve.schema.columns import DateColumn, NumberColumn
from fitserve.schema.privacy import blurred, public_range
from fitserve.store.manifest import Manifest
from fitserve.store.profile import Profile
from fitserve.store.upgrades import public_version
from tests.monitoring.loans import ask, serving
from tests.processes import ROOT

RELEASED = ROOT / "tests/released"


def all_that_is_shown(models, name, table):
    """Of every route that needs no body, and of warnings, with no commas in numbers."""
    with serving(models) as http:
        ask(http, table, f"/models/{name}/predict?missing=fill")
        routes = ["/models", "/openapi.json", "/metrics", f"/v2/models/{name}"]
        routes += [f"/models/{name}{route}" for route in ("", "/report", "/monitor")]
        answers = [http.get(route) for route in routes]
        example = http.get(f"/models/{name}").json()["example"]
        for far in ({"salary": 1e12, "born": "1500-01-01"}, {"salary": -1, "born": "9000-01-01"}):
            answers.append(http.post(f"/models/{name}/explain", json=example | far))
            assert len(answers[-1].json()["warnings"]) == 2
    assert {answer.status_code for answer in answers} == {200}
    return re.sub(r"(?<=\d),(?=\d{3})", "", " ".join(answer.text for answer in answers))


def secrets(table):
    """The ends and the medians, and the day that was once the last bin's edge."""
    salaries, days = table.salary.dropna().astype(int), pd.to_datetime(table.born)
    late = days.max() + pd.Timedelta(days=18_262)
    shares = {"q": [0, 0.5, 1], "interpolation": "lower"}
    return [
        *map(str, salaries.quantile(**shares)),
        *(str(d)[:10] for d in (*days.quantile(**shares), late)),
    ]


def shown_among(secrets, text):
    return [secret for secret in secrets if re.search(rf"(?<![\d.]){secret}(?!\d)", text)]


def last_unwarned(model, usual, far):
    """The salary at which bisecting the warnings ends."""
    while abs(far - usual) > 1:
        middle = (usual + far) // 2
        is_warned = "warnings" in model.predict(model.description["example"] | {"salary": middle})
        usual, far = (usual, middle) if is_warned else (middle, far)
    return usual


def test_a_released_version_shows_no_ones_value():
    table = pd.read_csv(RELEASED / "tables/loans.csv")
    text = all_that_is_shown(RELEASED / "models", "loans", table)
    assert shown_among([*secrets(table), "8868", "129116", "1950-02-27", "35122"], text) == []
    assert "<svg" in text
    assert re.search(r'Decision regions</h3><p class="aside">This plot', text)
    model = fitserve.load("loans", RELEASED / "models")
    assert [last_unwarned(model, 40_000, far) for far in (0, 10**7)] == [6400, 166_400]


def test_a_released_versions_one_tiny_salary_is_not_shown_and_hides_no_change_of_unit():
    path = RELEASED / "models/loans/1"
    fields = json.loads((path / "manifest.json").read_bytes())
    del fields["format"]
    at = [column["name"] for column in fields["inputs"]["columns"]].index("salary")
    fields["inputs"]["columns"][at]["low"] = 537
    profile = Profile.model_validate_json((path / "profile.json").read_bytes())
    salary = public_version(Manifest(**fields), profile)[0].inputs.columns[at]
    salaries = pd.read_csv(RELEASED / "tables/loans.csv").salary.dropna()
    assert salary.low == 1000
    assert (salaries / 100 < salary.floor).mean() > 0.9
    assert salaries.between(salary.floor, salary.ceiling).all()


@pytest.mark.slow
def test_a_new_version_is_the_same_whatever_its_outliers_are(tmp_path):
    random, ranges = np.random.default_rng(0), []
    born = np.datetime64("1955-01-01") + random.integers(0, 15_000, 300)
    table = pd.DataFrame({"born": born.astype(str), "salary": random.integers(21_000, 90_000, 300)})
    table["bonus"] = (table.salary / 9 + random.normal(0, 900, 300)).round()
    for at, planted in enumerate(
        [["1921-03-17", 187_653, 23_457], ["1926-11-09", 163_219, 19_873]]
    ):
        table.loc[0] = planted
        table.to_csv(file := tmp_path / "staff.csv", index=False)
        model = fitserve.train(
            file, target="bonus", models=(models := tmp_path / str(at)), effort="quick"
        )
        text = all_that_is_shown(models, "staff", table)
        assert shown_among([*secrets(table), planted[2]], text) == []
        ends = [last_unwarned(model, 40_000, far) for far in (0, 10**7)]
        ranges.append([ends, [each["training_range"] for each in model.description["features"]]])
    assert ranges[0] == ranges[1]


@pytest.mark.parametrize("kind", ["number", "integer", "date"])
def test_no_end_of_a_range_is_a_value_that_few_rows_hold(kind):
    random = np.random.default_rng(0)
    for rows, digits in np.ndindex(12, 6):
        values = (random.lognormal(0, 0.7, 1 + rows**3) * 10**digits).round(2 * (kind == "number"))
        values -= random.choice([0, 3 * 10**digits]) * (kind != "date")
        column = (DateColumn if kind == "date" else NumberColumn)(
            name="x", type=kind, low=values.min(), high=values.max()
        ).published(values)
        for end in {column.low, column.high} - {0}:
            assert not 0 < (values == end).sum() < 5
        assert ((values < column.low) | (values > column.high)).sum() <= min(8, len(values) / 5)


@pytest.mark.parametrize(
    ("values", "ends"),
    [
        ([1, 2, 3] * 20, (1, 3)),
        ([*range(18, 81), 987], (15, 90)),
        ([-1.7e308, 1.7e308], (-1.7e308, 1.7e308)),
        ([0], (0, 0)),
        ([1237, *range(12_500, 130_000, 500)], (10_000, 140_000)),
    ],
)
def test_a_range_ends_at_a_shared_value_or_else_at_a_round_one(values, ends):
    assert public_range(np.array(values, float)) == ends


def test_a_plot_has_an_outlier_at_the_end_of_the_range():
    values = np.array([*range(18, 81), 987.0, np.nan])
    assert blurred(values[-3:], values) == pytest.approx([80.25, 90, np.nan], nan_ok=True)
