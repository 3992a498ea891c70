import re

import pytest
from playwright.sync_api import expect

from tests.browser import KEY, only_chromium, overflows, overlapping_labels, prefix_proxy, visit
from tests.monitoring.loans import ask, command, loans, state, tell, train
from tests.processes import Server, eventually

pytestmark = pytest.mark.browser

AMOUNT = "<b>贷款金额</b>"


@pytest.fixture(scope="session")
def watched(tmp_path_factory):
    """Behind a prefix and a key: `loans`, whose amounts are now in cents, its shadow and `idle`."""
    folder = tmp_path_factory.mktemp("watched")
    table = loans(1000).rename(columns={"amount": AMOUNT})
    train(table, models := folder / "models")
    train(table[:500], models, promote=False)
    train(table[:200], models, name="idle")
    command("promote", "loans", 2, "--shadow", "--models", models)
    options = "--models", models, "--record", folder / "record.db"
    with Server(*options, env={"FITSERVE_API_KEYS": KEY}) as server:
        server.http.headers["X-API-Key"] = KEY
        later = loans(400, 1, 5000)
        later = later.assign(amount=100 * later.amount).rename(columns={"amount": AMOUNT})
        tell(server.http, [result["id"] for result in ask(server.http, later)], later.status)
        eventually(lambda: state(server.http)["trial"]["outcomes"] == 400)
        del server.http.headers["X-API-Key"]
        with prefix_proxy(server, "/ml") as url:
            yield url


def section(page, title):
    return page.get_by_role("region", name=title)


def test_it_opens_with_the_verdict_and_plots_what_bears_it_out(page, watched):
    visit(page, f"{watched}/monitor#loans", KEY, shown="#totals dd >> nth=0")
    verdict = page.get_by_text("has changed since training; accuracy has fallen.")
    expect(verdict).to_be_in_viewport()
    bar = section(page, "Traffic").locator("rect").first
    expect(bar).to_be_visible()
    expect(bar).to_contain_text("400 rows")

    changes = section(page, "Changes since training")
    expect(changes.locator("h3")).to_have_text([AMOUNT, "The model's predictions"])
    highest = changes.locator("figure").first.locator("dd", has_text="100.0%")
    then, now = (each.bounding_box()["width"] for each in highest.locator("i").all())
    assert now > 5 * then
    changes.get_by_text("3 that did not change").press("Enter")
    expect(changes.get_by_role("heading", name="purpose")).to_be_visible()

    plot = page.get_by_role("img", name="Accuracy over time")
    promise, real = (plot.locator(part).first.bounding_box() for part in (".promise", "circle"))
    assert real["y"] > promise["y"] + 50
    expect(section(page, "Trial")).to_contain_text(re.compile("Version 2, a shadow, agrees with"))
    assert not re.search("NaN|undefined|null", page.locator("main").inner_text())


def test_on_a_phone_nothing_overflows_or_overlaps(page, watched):
    page.set_viewport_size({"width": 340, "height": 640})
    visit(page, f"{watched}/monitor#loans", KEY, shown="[aria-label=Trial]")
    assert not overflows(page)
    assert overlapping_labels(page) == []


@only_chromium
def test_its_plots_follow_light_and_dark(page, watched):
    visit(page, f"{watched}/monitor#loans", KEY, shown="[aria-label=Trial]")
    for scheme, fill in (("light", "rgb(91, 102, 117)"), ("dark", "rgb(154, 167, 183)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("svg text").first).to_have_css("fill", fill)


def test_a_model_that_only_the_playground_has_asked_has_no_traffic(page, watched):
    visit(page, f"{watched}/#idle", KEY)
    page.get_by_role("link", name="Monitor").click()
    for text in ("No row has been answered yet", "too few to compare", "No outcome has arrived"):
        expect(page.get_by_text(text)).to_be_visible()
    expect(section(page, "Trial")).to_be_hidden()


def test_without_a_profile_or_a_record_it_says_how_to_get_them(page, shapes):
    page.goto(f"{shapes}/monitor#votes")
    expect(page.get_by_text("Train or import it again")).to_be_visible()
    expect(page.get_by_text("start the server with --record")).to_be_visible()


def test_a_state_that_cannot_be_refreshed_fades_until_the_server_is_back(page, examples_server):
    visit(page, f"{examples_server.url}/monitor", shown="[aria-label=Traffic]")
    page.context.set_offline(True)
    page.get_by_role("button", name="Refresh").click()
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    expect(page.locator("#verdict")).to_have_css("opacity", "0.25")
    page.context.set_offline(False)
    expect(page.locator("#verdict")).to_have_css("opacity", "1")
    expect(page.get_by_text("The server does not answer")).to_be_hidden()
