"""Pages that are left open while the server goes away. Several tabs share each outage."""

import shutil
import signal

import pytest
from playwright.sync_api import expect

from tests.browser import KEY, only_chromium, prefix_proxy, visit
from tests.folders import add_line
from tests.processes import Server

pytestmark = pytest.mark.browser

SHOWN = {"": "#result", "monitor": "[aria-label=Traffic]", "docs": ".opblock >> nth=0"}
LIVE = {"": "#result", "monitor": "#verdict", "docs": "#swagger"}


def tab(new_tab, url, name, model, key=None):
    visit(page := new_tab(), f"{url}/{name}#{model}", key, SHOWN[name])
    return page


def expect_stale(page, name, cause):
    expect(page.locator("#outage")).to_contain_text(cause)
    expect(page.locator("#outage")).to_be_in_viewport()
    expect(page.locator(LIVE[name])).to_have_css("opacity", "0.4")


def expect_current(page, name, model):
    expect(page.locator("#outage")).to_be_empty()
    expect(page.locator(SHOWN[name])).to_be_visible()
    expect(page.locator(LIVE[name])).to_have_css("opacity", "1")
    expect(page.locator("#name")).to_have_text(model)
    expect(page.locator("#model")).to_have_value(model)


def test_a_server_that_hangs_is_reported_until_it_is_back(new_tab, examples_server):
    idle = {name: tab(new_tab, examples_server.url, name, "titanic") for name in ("", "monitor")}
    typist = tab(new_tab, examples_server.url, "", "spam")
    idle["monitor"].set_viewport_size({"width": 390, "height": 400})
    idle["monitor"].evaluate("scrollTo(0, 400)")
    examples_server.process.send_signal(signal.SIGSTOP)
    try:
        typist.get_by_label("text", exact=True).fill("URGENT! Claim your FREE prize, txt WIN")
        expect(typist.locator("#failure")).to_contain_text("does not answer")
        expect(typist.locator("#prediction")).to_be_hidden()
        for name, page in idle.items():
            expect_stale(page, name, "does not answer")
    finally:
        examples_server.process.send_signal(signal.SIGCONT)
    for name, page in idle.items():
        expect_current(page, name, "titanic")
    expect(typist.locator("#prediction")).to_have_text("spam")
    expect_current(typist, "", "spam")
    expect(typist.locator("#failure")).to_be_empty()


@only_chromium
def test_pages_follow_a_restart_with_other_models_and_another_key(new_tab, tmp_path):
    for slope, name in enumerate(["kept", "picked", "removed", "remade"], 1):
        add_line(tmp_path, slope, name)
    server = Server("--models", tmp_path, env={"FITSERVE_API_KEYS": f"{KEY},old"})
    with prefix_proxy(server, "/ml") as proxied:
        with server:
            idle = {name: tab(new_tab, proxied, name, "kept", KEY) for name in SHOWN}
            pickers = {
                name: tab(new_tab, server.url, name, "kept", KEY) for name in ("", "monitor")
            }
            orphan = tab(new_tab, server.url, "", "removed", KEY)
            locked = tab(new_tab, server.url, "", "remade", "old")
            locked.get_by_label("x", exact=True).fill("3")
            expect(locked.locator("#prediction")).to_have_text("12")
            idle["docs"].locator('[data-path="/models/kept/predict"]').click()
            idle["docs"].locator("textarea").fill('{"x": 7}')

        for name, page in idle.items():
            expect_stale(page, name, "status 502")
        for name, page in pickers.items():
            expect_stale(page, name, "does not answer")
            page.locator("#model").select_option("picked")
            expect(page.locator("#name")).to_have_text("picked")
            expect(page.locator(SHOWN[name])).to_be_hidden()

        for name in ("removed", "remade"):
            shutil.rmtree(tmp_path / name)
        add_line(tmp_path, 5, "remade")
        add_line(tmp_path, 1, "new")
        options = "--models", tmp_path, "--port", server.port
        with Server(*options, port=server.port, env={"FITSERVE_API_KEYS": KEY}):
            for name, page in idle.items():
                expect_current(page, name, "kept")
                expect(page.locator("#model option")).to_have_text(
                    ["kept", "new", "picked", "remade"]
                )
            expect(idle["docs"].locator('[data-path="/models/new/predict"]')).to_be_visible()
            expect(idle["docs"].locator("textarea")).to_have_value('{"x": 7}')
            for name, page in pickers.items():
                expect_current(page, name, "picked")
            expect(pickers[""].locator("#prediction")).to_have_text("2")
            expect(orphan.get_by_text("There is no model “removed”")).to_be_visible()
            expect(orphan.locator("#prediction")).to_be_hidden()

            expect(locked.get_by_text("did not accept that key")).to_be_visible()
            expect(locked.locator("#prediction")).to_be_hidden()
            locked.keyboard.type(f"{KEY}\n")
            expect(locked.get_by_text("Another version 1 has replaced")).to_be_visible()
            expect(locked.locator("#prediction")).to_have_text("15")
            expect(locked.get_by_label("x", exact=True)).to_be_focused()
