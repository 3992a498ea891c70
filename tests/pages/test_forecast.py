import pytest
from playwright.sync_api import expect

import fitserve
from tests.browser import visit
from tests.forecasting.made_up import sales
from tests.processes import Server

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("forecast"), sales(4, 36).drop(columns="usual")
    fitserve.train(rows, "sales", time="day", series="shop", horizon=5, models=folder)
    with Server("--models", folder) as server:
        yield server


def test_the_playground_draws_the_chosen_series_and_its_interval(page, server):
    visit(page, server.url)
    expect(page.locator("#outlook circle")).to_have_count(5)
    expect(page.locator("#fields")).to_contain_text("no such series")
    page.get_by_label("shop").fill("s2")
    page.get_by_label("day", exact=True).select_option("2022-03-01")
    expect(page.locator("#fields")).not_to_contain_text("no such series")
    chosen = page.locator("#outlook circle[r='5'] title")
    expect(chosen).to_contain_text("2022-03-01")
    expect(chosen).to_contain_text(page.locator("#prediction").inner_text())
    assert len(page.locator("#outlook polygon").get_attribute("points").split()) == 10
