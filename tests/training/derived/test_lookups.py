"""A model with derived and looked-up columns, from training to every way of asking it."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fitserve
from fitserve.errors import CannotTrain, FitserveError, UsageError
from fitserve.schema.columns import MISSING, KeyColumn
from fitserve.tables.table import Table
from fitserve.training.derived.additions import AddedColumns
from fitserve.training.preparation.prepare import prepare
from tests import guides
from tests.processes import Server
from tests.training.made_up import recipe

DERIVE = {"each": "paid / items", "crowded": "items > area / 100 and region == 'Norrland'"}
SECRETS = re.compile(r"(?i)shop-\d|Norrland|Svealand|Gotaland|\d\d\d\.625")


def tables(rows=400):
    """The last 20 shops took no order."""
    random = np.random.default_rng(0)
    shops = pd.DataFrame({"shop": [f"SHOP-{n}" for n in range(70)]})
    shops["area"] = random.integers(100, 900, 70) + 0.625
    shops["region"] = [*random.choice(["Norrland", "Svealand"], 69), "Gotaland"]
    orders = pd.DataFrame({"shop": random.choice(shops.shop[:50], rows)})
    orders["paid"], orders["items"] = random.uniform(5, 99, rows), random.integers(1, 9, rows)
    orders["y"] = truth(orders, shops) + random.normal(size=rows)
    return orders, shops


def truth(orders, shops):
    whole = orders.merge(shops, how="left")
    return whole.paid / whole["items"] + whole.area / 10 + 20 * (whole.region == "Norrland")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, (orders, shops) = tmp_path_factory.mktemp("lookups"), tables()
    orders.to_csv(home / "orders.csv", index=False)
    shops.to_csv(home / "shops.csv", index=False)
    (home / "orders.toml").write_text(
        'target = "y"\nindependent = true\ndrop = ["paid"]\ndata.path = "orders.csv"\n'
        'lookup.shop = "shops.csv"\nmodel = { kind = "linear", C = 100 }\n'
    )
    fitserve.train(home / "orders.toml", derive=DERIVE, models=home / "models", progress=False)
    return home


@pytest.fixture(scope="module")
def model(home):
    return fitserve.load("orders", home / "models", 1)


@pytest.fixture(scope="module")
def server(home):
    with Server("--models", home / "models", "--record", home / "log.db") as server:
        yield server


def test_keys_that_training_never_saw_get_their_own_answers(model):
    shops = tables()[1]
    rows = pd.DataFrame({"shop": shops.shop[50:69].to_numpy(), "paid": 60.0, "items": 3})
    answers = model.predict(rows)
    np.testing.assert_allclose(answers["prediction"], truth(rows, shops), atol=1)
    alone = [model.predict(row) for row in rows.to_dict("records")]
    np.testing.assert_allclose([each["prediction"] for each in alone], answers["prediction"])
    assert not any("warnings" in each for each in alone)


def test_a_request_sends_only_the_inputs(server):
    description = server.http.get("/models/orders").json()
    assert [each["name"] for each in description["features"]] == ["shop", "paid", "items"]
    assert {"name": "each", "formula": "paid / items", "key": None} in description["added"]
    row = {"shop": "SHOP-1", "paid": 60, "items": 3, "each": 1}
    assert server.http.post("/models/orders/predict", json=row).status_code == 422


@pytest.mark.parametrize("route", ["predict", "predict?interval=0.9", "explain?method=shap"])
def test_an_unknown_key_and_a_division_by_zero_are_answered(server, route):
    row = {"shop": "elsewhere", "paid": 60, "items": 0}
    answer = server.http.post(f"/models/orders/{route}", json=row).json()
    assert np.isfinite(answer["prediction"])
    assert answer["warnings"][0].startswith("shop: 'elsewhere' is not in the lookup table")


def test_an_explanation_names_derived_columns_and_credits_the_table_to_its_key(server):
    row = {"shop": "shop-3", "paid": 90, "items": 2}
    answer = server.http.post("/models/orders/explain", json=row).json()
    entries = {each["feature"]: each for each in answer["contributions"]}
    assert {name: each["value"] for name, each in entries.items()} == row | {"each": 45}
    total = sum(each["contribution"] for each in entries.values())
    assert answer["baseline"] + total == pytest.approx(answer["score"])
    assert entries["each"]["contribution"] > 20


def test_no_route_shows_the_tables_keys_or_values(server):
    rows = tables()[0].drop(columns="y").to_dict("records")
    assert server.http.post("/models/orders/predict", json=rows).status_code == 200
    paths = ["/models", "/openapi.json", "/metrics", "/v2/models/orders", "/models/orders"]
    for path in [*paths, "/models/orders/report", "/models/orders/monitor"]:
        answer = server.http.get(path)
        assert (answer.status_code, SECRETS.findall(answer.text)) == (200, []), path


def test_files_are_scored_and_explained(home, model):
    from tests.processes import fitserve as run

    options = ["--models", home / "models", "--method", "shap", "-o", home / "scored.csv"]
    assert run("predict", "orders", home / "orders.csv", *options).returncode == 0
    scored = pd.read_csv(home / "scored.csv")
    np.testing.assert_allclose(scored.prediction, model.predict(tables()[0])["prediction"])
    parts = scored.filter(like="contribution_")
    assert "contribution_each" in parts
    np.testing.assert_allclose(parts.sum(axis=1) + scored.baseline, scored.score)


@pytest.mark.slow
def test_a_retrain_reads_the_table_afresh(home):
    from tests.processes import fitserve as run

    retrain = ("retrain", "orders", "--models", home / "models", "--no-promote")
    assert "Nothing has changed" in run(*retrain).stderr
    with (home / "shops.csv").open("a") as shops:
        shops.write("SHOP-NEW,800,Norrland\n")
    assert run(*retrain, "--derive", "twice = 2 * paid").returncode == 0
    new = fitserve.load("orders", home / "models", 2)
    answer = new.predict({"shop": "SHOP-NEW", "paid": 60, "items": 3})
    assert (answer["prediction"], "warnings" in answer) == (pytest.approx(120, abs=2), False)
    assert "twice" in [each["name"] for each in new.description["added"]]


@pytest.mark.slow
def test_frames_can_be_looked_up_and_a_key_kept_as_a_feature(tmp_path):
    orders, shops = tables()
    orders["y"] += 100 * (orders.shop == "SHOP-7")
    options = {"keep": "shop", "independent": True, "effort": "quick", "progress": False}
    model = fitserve.train(orders, "y", lookup={"shop": shops}, models=tmp_path, **options)
    own = orders[orders.shop == "SHOP-7"]
    assert abs((model.predict(own)["prediction"] - own.y).mean()) < 30
    assert not SECRETS.search(str(model.description))


def test_a_faulty_frame_is_named_by_its_key(tmp_path):
    orders, shops = tables()
    with pytest.raises(CannotTrain, match="repeated in the table for 'shop'"):
        fitserve.train(orders, "y", lookup={"shop": pd.concat([shops, shops])}, models=tmp_path)


def prepared(orders, lookups, **keys):
    paths = {key: {"path": f"{key}s.csv"} for key in lookups}
    asked = recipe(lookup=paths, independent=True, **keys)
    others = {key: Table.of(dict(table.items())) for key, table in lookups.items()}
    additions, table = AddedColumns.to(Table.of(dict(orders.items())), asked, others)
    return prepare(table, asked, None, additions)


def test_a_derived_column_that_leaks_the_target_is_dropped():
    orders, _ = tables()
    orders["total"] = orders.y * orders.paid
    data, settled = prepared(orders, {}, derive={"rate": "total / paid"})
    assert "rate" not in data.schema.names
    assert "leak" in settled.drop["rate"]


def test_a_retrain_still_takes_a_word_for_missing_in_an_input_that_is_no_feature():
    orders, _ = tables()
    older = orders.assign(paid=["-", *orders.paid.map(str)[1:]])
    data, settled = prepared(older, {}, derive={"each": "paid / items"}, drop=["paid"])
    additions, table = AddedColumns.to(Table.of(dict(orders.items())), settled, {})
    live = SimpleNamespace(inputs=data.inputs.schema)
    schema = prepare(table, settled, live, additions).data.inputs.schema
    assert schema.columns[schema.names.index("paid")].read("-") is MISSING


def test_two_keys_can_share_a_table():
    orders, shops = tables()
    orders["to"] = orders.shop[::-1].to_numpy()
    data, _ = prepared(orders, {"shop": shops, "to": shops.rename(columns={"shop": "to"})})
    assert {"area", "to.area"} <= {*data.schema.names}
    assert data.inputs.schema.names == ("shop", "paid", "items", "to")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda s: pd.concat([s, s[3:4]]), CannotTrain, "'SHOP-3' is repeated.*row 4 and row 71"),
        (lambda s: s.rename(columns={"shop": "store"}), UsageError, "not in shops.csv.*same name"),
        (lambda s: s.assign(shop=s.shop + "x"), UsageError, "No row's 'shop' is in shops.csv"),
        (lambda s: s.assign(paid=1), UsageError, "'paid' is a column of both"),
        (lambda s: s[["shop"]], CannotTrain, "nothing to look up"),
        (lambda s: s.assign(area=[*s.area[:69], "big"]), FitserveError, "shops.csv.*row 70"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(change, error, message):
    orders, shops = tables()
    with pytest.raises(error, match=message):
        prepared(orders, {"shop": change(shops)})


def test_a_keys_spelling_counts_only_where_it_tells_keys_apart():
    loose, _ = KeyColumn.of("k", ["007", "Ab"])
    exact, order = KeyColumn.of("k", keys := ["aB", "Ab", "7", "07"])
    assert [*map(loose.read, [7, 7.0, "7", " 007", "AB"])] == [0, 0, 0, 0, 1]
    assert [keys[order[int(exact.read(key))]] for key in ("aB", "Ab ", 7, "07")] == keys
    assert exact.read("ab").kind == "unknown_key"
    assert [loose.read(wrong).value for wrong in (True, [], 1e17, "x" * 2000)] == [None] * 4
    assert [loose.show_given(-1.0, key) for key in (8, 10**30)] == [8, str(10**30)]


@pytest.mark.slow
def test_the_guide_can_be_followed(tmp_path):
    guides.follow("derived.md", tmp_path)


def test_a_day_is_the_same_key_as_its_midnight():
    column, _ = KeyColumn.of("day", ["2024-01-01 00:00:00", "2024-01-02 00:00:00"])
    spellings = ["2024-01-02", "2024-01-02T00:00:00", "2024-01-02 00:00:00"]
    assert [*map(column.read, spellings)] == [1, 1, 1]
