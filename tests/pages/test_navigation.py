"""Keys, addresses, and the ways between the playground, the report, the monitor and the docs."""

import pytest
from playwright.sync_api import expect

from tests.browser import KEY, only_chromium, visit

pytestmark = pytest.mark.browser


def test_without_a_key_the_report_is_a_plain_link(page, examples_server):
    visit(page, f"{examples_server.url}/#titanic")
    page.get_by_role("link", name="Report").click()
    expect(page).to_have_title("titanic · model report")
    expect(page.get_by_role("img", name="ROC curve")).to_be_visible()


def test_it_asks_for_the_key_and_keeps_it_out_of_urls(page, keyed):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{keyed}/")
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#key-problem")).to_contain_text("did not accept")
    visit(page, f"{keyed}/", KEY)
    page.reload()
    expect(page.locator("#prediction")).to_be_visible()
    assert all(url.startswith(f"{keyed}/") and KEY not in url for url in urls)


def test_with_a_key_the_report_opens_styled_in_a_sandbox(page, keyed):
    visit(page, f"{keyed}/", KEY)
    page.get_by_role("link", name="Report").click()
    report = page.frame_locator("#report-frame")
    expect(report.locator("h1")).to_have_text("odd")
    expect(report.locator(".scores")).to_have_css("display", "grid")
    expect(page.locator("#report-frame")).to_have_attribute("sandbox", "")
    page.set_viewport_size({"width": 360, "height": 640})
    assert report.locator("html").evaluate("(html) => html.scrollWidth === html.clientWidth")


@only_chromium
def test_with_a_key_the_report_can_be_downloaded(page, keyed):
    visit(page, f"{keyed}/", KEY)
    page.get_by_role("link", name="Report").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "odd-report.html"


def test_the_docs_try_a_request_under_the_prefix_with_the_key(page, keyed):
    visit(page, f"{keyed}/", KEY)
    page.get_by_role("link", name="API docs").click()
    page.locator('[data-path="/models/prices/predict"]').click()
    with page.expect_response(f"{keyed}/models/prices/predict") as trial:
        page.get_by_role("button", name="Execute").click()
    assert trial.value.ok, trial.value.text()
    assert trial.value.json()["model"] == "prices"


def test_without_its_closing_slash_a_prefix_says_what_to_do(page, keyed):
    page.goto(keyed)
    expect(page.get_by_text("Add a “/”")).to_be_visible()


def test_with_a_key_the_report_opens_again_and_back_and_escape_close_it(page, keyed):
    visit(page, f"{keyed}/", KEY)
    heading = page.frame_locator("#report-frame").locator("h1")

    def escape_from_inside():
        page.locator("#report-frame").click()
        expect(page.get_by_role("button", name="Close")).to_be_focused()
        page.keyboard.press("Escape")

    close = page.get_by_role("button", name="Close").click
    for leave in (close, escape_from_inside, lambda: page.evaluate("history.back()"), close):
        page.get_by_role("link", name="Report").click()
        expect(heading).to_be_visible()
        leave()
        expect(page.get_by_role("dialog")).to_be_hidden()
        page.wait_for_function("() => history.state === null")
        expect(page.locator("#prediction")).to_be_visible()


@only_chromium
def test_the_pages_link_to_one_another_and_keep_the_model(page, examples_server):
    visit(page, f"{examples_server.url}/#titanic")
    for link, title in [
        ("Report", "titanic · model report"),
        ("Monitor", "titanic · fitserve monitor"),
        ("Playground", "titanic · fitserve playground"),
        ("API docs", "fitserve API"),
        ("Monitor", "titanic · fitserve monitor"),
    ]:
        page.get_by_role("link", name=link).click()
        expect(page).to_have_title(title)


def test_an_address_opens_its_model_in_any_case_or_says_that_there_is_none(page, examples_server):
    visit(page, f"{examples_server.url}/#Titanic")
    expect(page.get_by_role("heading", level=1)).to_contain_text("titanic")
    page.goto(f"{examples_server.url}/#<b>nope%")
    expect(page.get_by_text("There is no model “<b>nope%”")).to_be_visible()
    expect(page.locator("#prediction")).to_be_hidden()
    page.get_by_label("Model").first.select_option("iris")
    expect(page.get_by_label("petal_length")).to_be_visible()
    expect(page.get_by_text("There is no model")).to_be_hidden()


@only_chromium
def test_logging_out_of_the_docs_forgets_the_key(page, keyed):
    visit(page, f"{keyed}/docs", KEY, shown=".auth-wrapper")
    page.locator(".auth-wrapper .authorize").click()
    page.get_by_text("Logout").click()
    expect(page.get_by_text("This server needs an API key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


@only_chromium
def test_docs_whose_schema_does_not_load_say_so_and_try_again(page, examples_server):
    page.route("**/openapi.json", lambda route: route.fulfill(status=502, body="<h1>Bad gateway"))
    page.goto(f"{examples_server.url}/docs")
    expect(page.get_by_text("The server answered with status 502")).to_be_visible()
    page.unroute("**/openapi.json")
    expect(page.locator('[data-path="/models/iris/predict"]')).to_be_visible()
    expect(page.get_by_text("status 502")).to_be_hidden()
