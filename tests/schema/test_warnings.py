"""A warning marks a row that is unlike training's, and accents are read in one form."""

import unicodedata
from functools import partial

import numpy as np
import pandas as pd
import pytest

import fitserve
from fitserve.schema.spellings import composed
from tests.monitoring.loans import records, serving, train
from tests.processes import ROOT

decomposed = partial(unicodedata.normalize, "NFD")


def sales(rows, seed):
    random = np.random.default_rng(seed)

    def lacking(share, values):
        return pd.Series(values).mask(random.random(rows) < share)

    price, size = random.uniform(2.5, 4.3, rows).round(3), random.normal(50, 9, rows).round(1)
    return pd.DataFrame(
        {
            "price": price,
            "size": lacking(0.12, size),
            "holiday": lacking(0.9, random.integers(1, 5, rows)),
            "rain": lacking(0.01, random.random(rows).round(2)),
            "street": [f"street {n}" for n in random.zipf(1.3, rows) % 5000],
            "sold": (40 * price + size + random.normal(0, 3, rows)).round(2),
        }
    )


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    models = tmp_path_factory.mktemp("sales") / "models"
    keys = {"model": {"kind": "linear"}, "columns": {"street": {"type": "category"}}}
    train(sales(800, 0), models, name="sales", target="sold", **keys)
    return models


@pytest.mark.parametrize(
    ("change", "is_news"),
    [
        ({"price": 4.6}, False),
        ({"price": 2.3}, False),
        ({"price": 349}, True),
        ({"price": 0.0349}, True),
        ({"price": 3.49 * 2.2}, True),
        ({"price": 3.49 / 2.2}, True),
        ({"holiday": None}, False),
        ({"rain": None}, True),
        ({"size": None}, True),
        ({"street": "a new street"}, False),
    ],
)
def test_only_news_draws_a_warning(models, change, is_news):
    model = fitserve.load("sales", models)
    row = model.description["example"] | change
    alone, together = model.predict(row), model.predict([row])[0]
    assert alone.get("warnings") == together.get("warnings")
    assert ("warnings" in alone) == is_news


def test_few_later_rows_draw_a_warning(models):
    later = sales(1000, 1).eval("price = price * 1.05").dropna(subset="size")
    results = fitserve.load("sales", models).predict(records(later, "sold"))
    assert np.mean(["warnings" in result for result in results]) < 0.05


def test_only_the_playground_gets_warnings_as_data(models):
    with serving(models) as http:
        row = http.get("/models/sales").json()["example"] | {"rain": None}
        post = partial(http.post, "/models/sales/explain?interval=0.99999", json=row)
        plain, shown = post().json(), post(headers={"X-Fitserve-Playground": "1"}).json()
    remarks = shown.pop("remarks")
    assert shown == plain
    assert [(r["field"], r["code"]) for r in remarks] == [
        ("rain", "missing"),
        (None, "extrapolated"),
    ]
    assert plain["warnings"][0] == f"rain: {remarks[0]['message']}"


def reviews(form):
    random = np.random.default_rng(0)
    labels = random.choice(["tốt", "tệ"], 120)
    words = ["hàng", "sản phẩm", "giao", "rất", "mua về", "dùng thấy", "quá", "tôi"]
    rows = [
        [" ".join([*random.choice(words, 6), label]), random.choice(["Huế", "Hà Nội"]), label]
        for label in labels
    ]
    return pd.DataFrame(rows, columns=["lời", "phố", "nhãn"]).map(form).rename(columns=form)


def test_decomposed_accents_give_the_same_model_and_the_same_answers(tmp_path):
    answers = []
    for form in (composed, decomposed):
        train(reviews(form), models := tmp_path / str(len(answers)), target="nhãn")
        with serving(models) as http:
            for asked in (reviews(composed)[:5], reviews(decomposed)[:5]):
                rows = asked.to_dict("records")
                answers += [[http.post("/explain", json=each).json() for each in (rows, rows[0])]]
                answers[-1] += [http.post("/predict", json=rows[0]).json()]
                answers[-1] += [fitserve.load("loans", models).predict(asked).to_dict()]
    assert answers[0][2]["prediction"] in ("tốt", "tệ")
    assert answers == [answers[0]] * 4


def test_a_released_version_reads_decomposed_accents_too():
    model = fitserve.load("tickets", ROOT / "tests/released/models")
    [name] = (each["name"] for each in model.description["features"] if each["type"] == "text")
    row = model.description["example"] | {name: "thé refundé invoicé"}
    assert model.predict(row | {name: decomposed(row[name])}) == model.predict(row)


def test_a_run_of_marks_that_would_be_slow_to_compose_is_left_alone():
    assert composed(text := "e" + "\u0301\u0316" * 50_000) == text
    assert composed(decomposed("한국어" * 500)) == "한국어" * 500
