import re

import numpy as np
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


def accuracies(table):
    """The first figure in each cell of the row for accuracy."""
    row = table.get_by_role("row", name="Accuracy")
    expect(row).to_be_visible()
    cells = [cell.replace("−", "-") for cell in row.get_by_role("cell").all_inner_texts()]
    return [float(found[0]) for cell in cells if (found := re.match(r"[-+\d.]+", cell))]


def test_it_opens_with_the_verdict_and_plots_what_bears_it_out(page, watched):
    visit(page, f"{watched}/monitor#loans", KEY, shown="#totals dd >> nth=0")
    verdict = page.get_by_text(f"“{AMOUNT}” has changed since training; accuracy has fallen.")
    expect(page.get_by_text("retrain on recent rows")).to_be_in_viewport()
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
    assert "Its promise is for rows like its training data." in page.locator("main").text_content()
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


@only_chromium
def test_a_model_that_only_the_playground_has_asked_has_no_traffic(page, watched):
    visit(page, f"{watched}/#idle", KEY)
    page.get_by_role("link", name="Monitor").click()
    for text in ("No row has been answered yet", "too few to compare", "No outcome has arrived"):
        expect(page.get_by_text(text)).to_be_visible()
    expect(section(page, "Trial")).to_be_hidden()


@only_chromium
def test_without_a_profile_or_a_record_it_says_how_to_get_them(page, shapes):
    page.goto(f"{shapes}/monitor#votes")
    expect(page.get_by_text("Train or import it again")).to_be_visible()
    expect(page.get_by_text("start the server with --record")).to_be_visible()


@only_chromium
def test_it_follows_traffic_a_trial_and_a_promotion_and_keeps_what_is_open(page, tmp_path):
    train(loans(1000), models := tmp_path / "models")
    train(loans(1000).assign(age=loans(1000, 9).age), models, promote=False)
    first, second = loans(800, 1, 5000), loans(400, 2, 7000)
    with Server("--models", models, "--record", tmp_path / "record.db") as server:
        http = server.http
        tell(http, [each["id"] for each in ask(http, first)], np.roll(first.status, 1))
        visit(page, f"{server.url}/monitor", shown="[aria-label=Traffic]")
        for title in ("did not change", "The figures"):
            (summary := page.get_by_text(title).first).press("Enter")
        page.evaluate("scrollTo(0, 300)")

        command("promote", "loans", 2, "--shadow", "--models", models)
        eventually(lambda: state(http)["trial"])
        results = ask(http, second)
        tell(http, [each["id"] for each in results], second.status)
        expect(page.locator("#totals dd")).to_have_text(["1,200", "1,200"])
        expect(page.get_by_text("Both versions on the same 400 rows")).to_be_visible()
        expect(summary).to_be_focused()
        expect(page.locator("details[open]")).to_have_count(2)
        expect(section(page, "Changes since training")).to_contain_text("purpose")
        assert page.evaluate("scrollY") == 300
        live, shadow, difference = accuracies(section(page, "Trial"))
        right = (second.status == [each["prediction"] for each in results]).mean()
        assert live == pytest.approx(100 * right, abs=0.051)
        assert shadow - live == pytest.approx(difference, abs=0.11)
        expect(section(page, "Real scores")).not_to_contain_text("Version 2")

        command("promote", "loans", 2, "--models", models)
        eventually(lambda: http.get("/models/loans").json()["version"] == 2)
        third = loans(100, 3, 9000)
        tell(http, [each["id"] for each in ask(http, third)], third.status)
        for version, role in ((2, "live"), (1, "earlier")):
            own = page.get_by_role("figure", name=f"Version {version} ({role})")
            promise = http.get(f"/models/loans/versions/{version}").json()["metrics"]["accuracy"]
            assert accuracies(own)[0] == pytest.approx(100 * promise, abs=0.051)
        expect(summary).to_be_focused()
