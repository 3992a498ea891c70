"""The playground shows no answer that is not that of the form, from the live version."""

import json
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser import copied, visit
from tests.folders import add_line
from tests.processes import Server

pytestmark = pytest.mark.browser


def test_a_late_answer_never_replaces_a_newer_one(page, examples_server):
    visit(page, examples_server.url)
    # Answers about the long petal are held back.
    page.evaluate("""() => {
        const real = fetch;
        window.held = [];
        window.fetch = async (path, options) => {
            const body = await (await real(path, options)).json();
            if (options.body.includes(":6.9")) await new Promise((resume) => held.push(resume));
            return {ok: true, json: async () => body};
        };
    }""")
    page.get_by_label("petal_length").fill("6.9")
    page.wait_for_function("() => held.length === 2")
    page.get_by_label("petal_length").fill("1.1")
    expect(page.locator("#contributions")).to_contain_text("petal_length 1.1")
    page.evaluate(
        "async () => { held.forEach((go) => go()); await new Promise(requestAnimationFrame) }"
    )
    assert "petal_length 1.1" in page.locator("#contributions").inner_text()


def test_the_answer_keeps_up_while_a_slider_is_dragged(page, examples_server):
    visit(page, examples_server.url)
    page.locator(".field", has_text="petal_length").locator(
        "[type=range]"
    ).evaluate("""(slider) => {
        slider.value = 6.3;
        setInterval(() => slider.dispatchEvent(new Event("input", {bubbles: true})), 10);
    }""")
    expect(page.get_by_label("petal_length")).to_have_value("6.3")
    expect(page.locator("#contributions")).to_contain_text("petal_length 6.3")


def test_a_server_that_has_gone_is_reported(page, examples_server):
    visit(page, examples_server.url)
    page.context.set_offline(True)
    page.get_by_label("petal_length").fill("2")
    expect(page.locator("#failure")).to_contain_text("does not answer")
    expect(page.locator("#prediction")).to_be_hidden()
    page.context.set_offline(False)
    expect(page.locator("#contributions")).to_contain_text("petal_length 2")
    expect(page.locator("#failure")).to_be_empty()


def test_a_paused_server_is_waited_for_then_reported_until_it_is_back(page, examples_server):
    visit(page, f"{examples_server.url}/#spam")
    text = page.get_by_label("text", exact=True)
    text.fill("URGENT! Claim your FREE prize, txt WIN to 80086")
    expect(page.locator("#prediction")).to_have_text("spam")
    examples_server.process.send_signal(signal.SIGSTOP)
    try:
        text.fill("See you at lunch, love")
        expect(page.locator("#waiting")).to_be_visible()
        expect(page.locator("#result")).to_have_css("opacity", "0.25")
        expect(page.locator("#failure")).to_contain_text("does not answer")
        expect(page.locator("#prediction")).to_be_hidden()
    finally:
        examples_server.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("status").filter(has_text="ham")).to_be_visible()
    expect(page.locator("#failure")).to_be_empty()
    expect(page.locator("#waiting")).to_be_empty()


def test_while_an_input_is_wrong_there_is_no_answer_to_see_or_hear(page, examples_server):
    visit(page, examples_server.url)
    verdict = page.locator("#prediction").inner_text()
    page.get_by_label("petal_length").fill("abc")
    expect(page.locator("#failure")).to_be_visible()
    assert verdict not in page.locator("main").inner_text()
    assert verdict not in page.locator("main").aria_snapshot()


def test_after_a_promotion_the_page_the_request_and_the_report_agree(page, tmp_path):
    add_line(tmp_path, 1)
    with Server("--models", tmp_path) as server:
        visit(page, server.url)
        page.get_by_label("x", exact=True).fill("4")
        expect(page.locator("#prediction")).to_have_text("4")
        add_line(tmp_path, 2, extras={"report.html": b"<body>The second report"})
        expect(page.get_by_text("Version 2 has replaced version 1")).to_be_visible()
        expect(page.locator("#prediction")).to_have_text("8")
        answer = json.loads(subprocess.check_output(["sh", "-c", copied(page, "curl")]))
        assert answer["prediction"] == pytest.approx(8)
        page.get_by_role("link", name="Report").click()
        expect(page.get_by_text("The second report")).to_be_visible()
