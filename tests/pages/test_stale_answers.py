"""The playground shows no answer that is not that of the form, from the live version."""

import json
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
            const body = await (await real(path, options)).text();
            if (options.body?.includes(":6.9")) await new Promise((resume) => held.push(resume));
            return {ok: true, text: async () => body};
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


def test_while_an_input_is_wrong_there_is_no_answer_to_see_or_hear(page, examples_server):
    visit(page, examples_server.url)
    verdict = page.locator("#prediction").inner_text()
    page.get_by_label("petal_length").fill("abc")
    expect(page.locator("#failure")).to_be_visible()
    assert verdict not in page.locator("main").inner_text()
    assert verdict not in page.locator("main").aria_snapshot()


def test_a_promotion_leaves_the_caret_and_the_page_the_request_and_the_report_agree(page, tmp_path):
    add_line(tmp_path, 1)
    with Server("--models", tmp_path) as server:
        visit(page, server.url)
        field = page.get_by_label("x", exact=True)
        field.fill("4.")
        field.press("Home")
        expect(page.locator("#prediction")).to_have_text("4")
        add_line(tmp_path, 2, extras={"report.html": b"<body>The second report"})
        expect(page.get_by_text("Version 2 has replaced version 1")).to_be_visible()
        expect(page.locator("#prediction")).to_have_text("8")
        page.keyboard.type("1")  # It lands where the caret was.
        expect(field).to_have_value("14.")
        expect(page.locator("#prediction")).to_have_text("28")
        answer = json.loads(subprocess.check_output(["sh", "-c", copied(page, "curl")]))
        assert answer["prediction"] == pytest.approx(28)
        page.get_by_role("link", name="Report").click()
        expect(page.get_by_text("The second report")).to_be_visible()
