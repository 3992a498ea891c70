"""The pages of a forecast, of a model of claims whose columns have roles, and of several labels."""

import re
from unittest.mock import patch

import jsonschema_rs
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import fitserve
from tests.browser import PHONE, only_chromium, overflows, visit
from tests.forecasting.made_up import sales
from tests.monitoring.loans import tell
from tests.processes import Server

pytestmark = pytest.mark.browser

TOPICS = {"card": "card", "<i>pin</i>": "code", "fee": "charge"}


def tickets(rows):
    random, filler = np.random.default_rng(0), ["please", "help", "with", "my", "today", "thanks"]
    tags = [[tag for tag in TOPICS if random.random() < 0.35] for _ in range(rows)]
    texts = [" ".join([*random.choice(filler, 6), *map(TOPICS.get, own)]) for own in tags]
    return pd.DataFrame({"text": texts, "tags": [*map(",".join, tags)]})


def policies(rows):
    random = np.random.default_rng(0)
    shops = pd.DataFrame({"shop": range(100, 130), "staff": random.integers(2, 30, 30)})
    book = pd.DataFrame({name: random.integers(20, 80, rows) for name in ("age", "power", "mass")})
    book = book.assign(fines=random.integers(0, 5, rows), shop=random.choice(shops.shop, rows))
    book["years"] = random.uniform(0.1, 1, rows).round(2)
    book["claims"] = random.poisson(book.years * (book.power / book.mass + book.fines / 2))
    return book, shops


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, (book, shops) = tmp_path_factory.mktemp("kinds"), policies(400)
    usual = {"models": folder / "models", "effort": "quick", "progress": False}
    roles = {"exposure": "years", "increasing": ["fines"], "protected": ["age"]}
    added = {"derive": {"pace": "power / mass"}, "lookup": {"shop": shops}}
    rows = sales(4, 36).drop(columns="usual")
    with patch("fitserve.publishing.saving.render_report", return_value=""):
        fitserve.train(rows, "sales", name="sales", time="day", series="shop", horizon=5, **usual)
        fitserve.train(book, "claims", name="claims", independent=True, **roles, **added, **usual)
        fitserve.train(tickets(200), "tags", name="tags", multilabel=True, **usual)
    with Server("--models", folder / "models", "--record", folder / "log.db") as server:
        yield server


def test_the_playground_draws_the_chosen_series_and_its_interval(page, server):
    visit(page, f"{server.url}/#sales")
    expect(page.locator("#outlook circle")).to_have_count(5)
    expect(page.locator("#fields")).to_contain_text("no such series")
    page.get_by_label("shop").fill("s2")
    page.get_by_label("day", exact=True).select_option("2022-03-01")
    expect(page.locator("#fields")).not_to_contain_text("no such series")
    chosen = page.locator("#outlook circle[r='5'] title")
    expect(chosen).to_contain_text("2022-03-01")
    expect(chosen).to_contain_text(page.locator("#prediction").inner_text())
    assert len(page.locator("#outlook polygon").get_attribute("points").split()) == 10


@only_chromium
def test_the_playground_says_what_each_column_does(page, server):
    visit(page, f"{server.url}/#claims")
    for name, role in (("years", "exposure"), ("fines", "never lowers"), ("shop", "up “staff”")):
        expect(page.get_by_label(name)).to_have_accessible_description(re.compile(role))
    expect(page.get_by_text("never used: “age”")).to_be_visible()
    for name, value in (("power", "60"), ("mass", "40"), ("years", "0.5")):
        page.get_by_label(name).fill(value)
    expect(page.locator("#sureness")).to_contain_text(re.compile(r"“years” is 0\.5\b"))
    expect(page.locator("#added")).to_contain_text("pace = power / mass = 1.5")
    rate = re.search(r"rate of ([\d.]+)", page.locator("#rule").inner_text())[1]
    assert float(rate) == pytest.approx(2 * float(page.locator("#prediction").inner_text()), 1e-3)


def test_each_label_stands_against_its_threshold_and_any_can_be_explained(page, server):
    page.set_viewport_size(PHONE)
    visit(page, f"{server.url}/#tags")
    page.get_by_label("text", exact=True).fill("please help with my card charge")
    expect(page.locator("#prediction")).to_have_text("card, fee")
    for label, threshold in server.http.get("/models/tags").json()["thresholds"].items():
        sign = "<" if "pin" in label else "≥"
        bar = page.locator("#probabilities li", has_text=label)
        expect(bar).to_contain_text(f"{sign} {threshold:.1%}")
    for label in ("fee", "card"):
        page.get_by_label("Label to explain").select_option(label)
        expect(page.locator("#reasons")).to_contain_text(f"for “{label}”: “{TOPICS[label]}”")
    page.get_by_label("Label to explain").select_option("<i>pin</i>")
    expect(page.locator("#towards")).to_have_text("for “<i>pin</i>”")
    page.get_by_label("text", exact=True).fill("please help today")
    expect(page.locator("#prediction")).to_have_text("no label")
    assert not overflows(page)


@only_chromium
def test_the_monitor_scores_each_label(page, server):
    table = tickets(100)
    answer = server.http.post("/models/tags/predict", json=table[["text"]].to_dict("records"))
    tell(server.http, [each["id"] for each in answer.json()["results"]], table.tags, "tags")
    visit(page, f"{server.url}/monitor#tags", shown="[aria-label=Traffic]")
    page.get_by_text("Each label's real scores").click()
    cells = page.get_by_role("row", name="fee").get_by_role("cell")
    expect(cells).to_contain_text(["fee", str(table.tags.str.contains("fee").sum()), "%"])
    assert not re.search("NaN|undefined|null", page.locator("main").inner_text())


def test_the_api_page_gives_the_roles_and_the_shapes_that_are_served(server):
    document = server.http.get("/openapi.json").json()
    purposes = {tag["name"]: tag["description"] for tag in document["tags"]}
    assert "years: The exposure" in purposes["claims"]
    assert "pace = power / mass" in purposes["claims"]
    assert "A period is one month" in purposes["sales"]
    for path, item in document["paths"].items():
        if re.fullmatch(r"/models/\w+/(predict|predict_proba|explain)", path):
            example = item["post"]["requestBody"]["content"]["application/json"]["example"]
            schema = item["post"]["responses"]["200"]["content"]["application/json"]["schema"]
            answer = server.http.post(path, json=example, headers={"X-Fitserve-Playground": "1"})
            jsonschema_rs.validate(schema | {"components": document["components"]}, answer.json())
