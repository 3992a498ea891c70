"""The profile and the rule of drift, on made-up columns."""

import json

import numpy as np
import pytest

from fitserve.monitoring.counts import Counts
from fitserve.monitoring.drift import measure_drift
from fitserve.monitoring.profiling import make_profile
from fitserve.schema.columns import (
    BooleanColumn,
    CategoryColumn,
    DateColumn,
    NumberColumn,
    Schema,
    TextColumn,
)
from fitserve.store.manifest import ModelCard, Scores
from fitserve.store.profile import Histogram, Profile, blurred_by

KINDS = {"a": 0.5, "b": 0.3, "c": 0.12, "rare": 0.08}
WORDS = np.array([f"w{n}" for n in range(4000)])


def draw(rows, seed, with_text=True):
    random = np.random.default_rng(seed)
    sentences = WORDS[random.zipf(1.3, (rows if with_text else 0, 12)) % len(WORDS)].tolist()
    texts = [" ".join(words[: random.integers(3, 13)]) for words in sentences]
    return {
        "height": random.normal(170, 10, rows).round(1),
        "gain": np.where(random.random(rows) < 0.9, 0, random.lognormal(7, 1, rows).round()),
        "rooms": random.poisson(3, rows).astype(float),
        "income": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(10, 1, rows)),
        "member": (random.random(rows) < 0.2).astype(float),
        "kind": random.choice(4, rows, p=[*KINDS.values()]),
        "town": np.minimum(random.zipf(1.2, rows), 10**6),
        "day": random.integers(19_000, 19_365, rows).astype(float),
    } | ({"note": np.array(texts, object)} if with_text else {})


class Trained:
    def __init__(self, table, groups=None):
        self.towns = {town: code for code, town in enumerate(np.unique(table.get("town", ())))}
        schema = Schema(columns=[self._column(name, values) for name, values in table.items()])
        scores = Scores(method="none", metrics={})
        self.card = ModelCard(
            task="regression", target="y", rows=1, estimator="none", inputs=schema, scores=scores
        )
        weights = np.linspace(0, 2 / len(table), len(table)).tolist()
        made = make_profile(self.card, *self._coded(table), weights, groups)
        self.profile = Profile.model_validate_json(made.model_dump_json(exclude_defaults=True))

    def drift(self, table):
        columns, answers = self._coded(table)
        counts = self.profile.count(columns, answers[:, 0])
        return measure_drift(self.profile, counts, len(answers))[0]

    def flagged(self, table):
        return [each.feature for each in self.drift(table) if each.drifted]

    def _coded(self, table):
        if "town" in table:
            codes = [self.towns.get(town, len(self.towns)) for town in table["town"].tolist()]
            table = table | {"town": np.array(codes)}
        columns = [*table.values()]
        return columns, np.nan_to_num(columns[0])[:, None]

    def _column(self, name, values):
        if name in ("kind", "town"):
            names = [*KINDS] if name == "kind" else [f"town {town}" for town in self.towns]
            column = CategoryColumn(name=name, categories=names, closed=name == "kind")
            return column.counted(self._coded({name: values})[0][0])
        if name in ("member", "note"):
            return (BooleanColumn if name == "member" else TextColumn)(name=name)
        kind = DateColumn if name == "day" else NumberColumn
        return kind(name=name, low=np.nanmin(values), high=np.nanmax(values)).published(values)


@pytest.fixture(scope="module")
def model():
    return Trained(draw(4000, 0))


def test_under_two_percent_of_unchanged_samples_flag_any_column():
    alarms = []
    for seed, trained_on in enumerate([150, 1000, 5000] * 2):
        model, rest = Trained(draw(trained_on, seed)), draw(4000, 100 + seed)
        for rows in (50, 200, 1000):
            for start in range(0, min(4000, 20 * rows), rows):
                sample = {name: values[start : start + rows] for name, values in rest.items()}
                alarms.append(bool(model.flagged(sample)))
    assert np.mean(alarms) < 0.02


def test_a_small_shift_is_no_drift_however_many_rows_show_it():
    model, table = Trained(draw(50_000, 0, with_text=False)), draw(100_000, 1, with_text=False)
    assert model.flagged(table | {"height": table["height"] + 0.5}) == []
    assert model.flagged(table | {"height": table["height"] + 4}) == ["height"]


def doubled(kinds):
    others = np.flatnonzero(kinds != 3)
    return np.where(np.isin(np.arange(len(kinds)), others[: 80 - (kinds == 3).sum()]), 3, kinds)


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("height", lambda values: values / 2.54, "100% of rows it is “under 1"),
        ("gain", lambda values: values * 100, "“over "),
        ("gain", lambda values: values * 0, "100% of rows it is “0”"),
        ("rooms", lambda values: values * 0 + 3, "100% of rows it is “3”"),
        ("income", lambda values: values * np.nan, "100% of rows it is “missing”"),
        ("member", lambda values: values * 0, "“false”"),
        ("kind", doubled, "16% of rows it is “rare”"),
        ("town", lambda values: -values, "“unseen in training”"),
        ("day", lambda values: values * 0, "“under 2022-01-"),
        ("day", lambda values: values * 0 + 47_481, "100% of rows it is “from 207"),
        ("day", lambda values: values * np.nan, "“missing”"),
        ("note", lambda texts: np.array([t.replace("w", "z") for t in texts]), "unknown words"),
        ("note", lambda texts: np.array([f"{t} {t} {t}" for t in texts]), "length"),
        ("note", lambda texts: np.array([""] * len(texts)), "“missing”"),
    ],
)
def test_a_fault_in_500_rows_is_found_and_named(model, name, change, said):
    table = draw(500, 1)
    first, second, *_ = model.drift(table | {name: change(table[name])})
    assert (first.feature, first.drifted, second.drifted) == (name, True, False)
    assert said in first.change


@pytest.mark.parametrize("days", [30, 200, 5000])
def test_dates_that_move_on_are_no_drift(model, days):
    table = draw(1000, 1)
    assert model.flagged(table | {"day": table["day"] + days}) == []


def towns(count, rows, seed):
    return {"town": np.random.default_rng(seed).integers(0, count, rows)}


@pytest.mark.parametrize("count", [8, 40, 330, 1500, 20_000])
def test_unchanged_rows_are_no_drift_however_many_values_a_column_has(count):
    models = [Trained(towns(count, rows, seed)) for seed in range(4) for rows in (600, 2500)]
    samples = [towns(count, rows, rows) for rows in (300, 1000, 20_000)]
    assert sum(bool(model.flagged(sample)) for model in models for sample in samples) <= 1


@pytest.mark.parametrize("count", [330, 1500])
def test_one_of_many_rare_values_that_surges_is_found(count):
    table, new = towns(count, 2500, 0), towns(count, 1000, 1)
    new["town"][:50] = np.flatnonzero(np.bincount(table["town"]) == 3)[0]
    [drift] = Trained(table).drift(new)
    assert "“one of the rarer values”, against at most" in drift.change
    assert len(drift.histograms) == 1


def test_counts_that_were_recorded_without_buckets_add_to_those_with_them():
    parts = [Counts(bins=np.array(bins)) for bins in ([1, 2], [1, 1, 5], [0, 1])]
    assert Counts.total(parts).bins.tolist() == [2, 4, 5]


@pytest.mark.parametrize("shares", [[0.99, 0.01], [0.6, 0.39, 0.01], [0.0198] * 50 + [0.01]])
def test_a_class_of_one_percent_that_vanishes_is_found(shares):
    random, classes = np.random.default_rng(0), np.eye(len(shares))
    card = Trained({"x": np.zeros(9)}).card
    card = card.model_copy(update={"task_name": "classification", "classes": range(len(shares))})
    trained = np.repeat(classes, np.round(np.multiply(shares, 2500)).astype(int), axis=0)
    profile = make_profile(card, [np.zeros(len(trained))], trained, [1])

    def has_drifted(answers):
        counts = profile.count([np.zeros(len(answers))], answers.argmax(axis=1))
        return measure_drift(profile, counts, len(answers))[1].drifted

    live = random.choice(classes, 10_000, p=shares)
    assert not has_drifted(live)
    assert has_drifted(live[live[:, -1] == 0])


@pytest.mark.parametrize(
    ("beats_baseline", "shift", "drifted"), [(True, 0, False), (True, 9, True), (False, 9, False)]
)
def test_predictions_may_differ_a_little_from_those_of_the_folds(beats_baseline, shift, drifted):
    random, card = np.random.default_rng(0), Trained({"x": np.zeros(9)}).card
    served = random.choice([10.0, 20.0, 30.0], (2000, 1))
    held_out = served + random.choice([-0.4, -0.1, 0.1, 0.2, 0.3], (2000, 1))
    scores = Scores(method="", metrics={"rmse": 5}, beats_baseline=beats_baseline)
    profile = blurred_by(scores, make_profile(card, [np.zeros(2000)], held_out, [1]))
    counts = profile.count([np.zeros(2000)], served[:, 0] + 2 * shift)
    assert measure_drift(profile, counts, 2000)[1].drifted == drifted


def test_columns_are_ranked_by_their_weight(model):
    table = draw(500, 1)
    stuck = {name: table[name] * 0 + 1 for name in ("height", "rooms", "member")}
    assert model.flagged(table | stuck) == ["member", "rooms", "height"]


def test_single_precision_moves_no_value_to_another_bin():
    table = {"size": np.random.default_rng(0).choice([0.1, 0.2, 0.7, 5.1], 1000)}
    [drift] = Trained(table).drift({"size": table["size"].astype(np.float32).astype(float)})
    assert drift.distance == 0


def test_a_few_new_groups_are_no_drift_in_what_is_constant_within_each():
    def patients(count, seed):
        random = np.random.default_rng(seed)
        ages = random.integers(30, 90, count).repeat(50).astype(float)
        return {"age": ages, "pulse": random.normal(70, 9, len(ages))}

    groups = [str(row // 50) for row in range(2000)]
    new = patients(10, 1)
    assert Trained(patients(40, 0)).flagged(new) == ["age"]
    model = Trained(patients(40, 0), groups)
    assert model.flagged(new) == []
    assert model.flagged(new | {"pulse": new["pulse"] + 9}) == ["pulse"]


def test_the_profile_holds_no_value_that_few_rows_have():
    table = draw(300, 0)
    table["note"][:4] = "zebediah called"
    table["phone"] = np.random.default_rng(0).integers(4_155_550_000, 9_999_999_999, 300) * 1.0
    table["phone"][:40] = 4_155_551_234
    profile = Trained(table).profile
    text = profile.model_dump_json()
    assert not any(secret in text for secret in ("zebediah", "415555", "4,155,55"))
    towns, counts = np.unique(table["town"], return_counts=True)
    assert not any(f'"town {town}"' in text for town in towns[counts < 5])
    [income] = next(each.histograms for each in profile.columns if each.name == "income")
    assert not np.isin(np.float32(income.edges[1:-1]), np.float32(table["income"])).any()
    bins = [b for c in json.loads(text)["columns"] for h in c["histograms"] for b in h["bins"]]
    assert not {each["rows"] for each in bins} & {1, 3, 4}


def test_no_share_is_shown_that_points_to_a_few_requests(model):
    def live(rows):
        drift = model.drift(draw(rows, 1))
        return [each.live for d in drift for shares in d.histograms for each in shares.bins]

    assert set(live(19)) == {None}
    assert min(filter(None, live(100))) == 0.05


@pytest.mark.parametrize(
    "values", [[1.0] * 9, [np.nan] * 8 + [1], [-1e308, 1e308] * 9, np.arange(99) * 1e-300]
)
def test_an_odd_column_has_a_profile_that_its_own_rows_fit(values):
    table = {"x": np.array(values), "day": np.arange(len(values)) * 1.0}
    assert Trained(table).flagged({name: np.tile(own, 9) for name, own in table.items()}) == []


def test_live_values_are_counted_in_the_bins_in_which_training_places_them():
    bins = [{"label": "", "rows": 0}] * 5
    histogram, random = Histogram(edges=(-1, 0, 5.1), bins=bins), np.random.default_rng(0)
    odd = [-1, 0, -0.0, 5.1, np.nan, -np.nan, np.inf, -np.inf, 1e308, -1e308, 1e-300, -1e-30]
    for rows in (0, 1, 7, 500):
        values = random.choice([*odd, *random.normal(0, 4, 9)], rows)
        placed = np.bincount(histogram.places(values), minlength=5)
        assert histogram.count(values).tolist() == placed.tolist()
