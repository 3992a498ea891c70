import csv
import json
import random
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.browser import chromium, prefix_proxy
from tests.processes import Server, environment, fitserve
from tests.serving.fitted import add_margin, add_votes

pytestmark = pytest.mark.browser
expect.set_options(timeout=20_000)

KEY = "open-sesame"
LABELS = ("<img src=x>", "it's <i>no</i>")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A new tab. The test fails if a script throws, a policy is broken or another host is asked."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", lambda r: re.match(r"http(?!://127\.)", r.url) and faults.append(r))
        yield page
    assert not faults


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """The URL, behind a prefix and a key, of a classifier with hostile names and a regression."""
    folder, chance = tmp_path_factory.mktemp("playground"), random.Random(0)
    with (folder / "odd.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["<b>x</b>", "年龄", "__proto__", "member", "joined", "price", "label"])
        for _ in range(120):
            size, day = round(chance.uniform(0, 10), 2), f"2024-03-{chance.randint(10, 28)}"
            kind, member = chance.choice(["<u>a</u>", "o'b"]), chance.choice(["true", "false"])
            price, label = (
                round(size * 3 + chance.gauss(0, 4), 2),
                LABELS[size + chance.gauss(0, 2) > 5],
            )
            table.writerow([size, chance.randint(18, 80), kind, member, day, price, label])
    # Swagger UI loses a key named __proto__, so the model that it tries has none.
    for options in ("--target label", "--target price --name prices --drop __proto__"):
        done = fitserve("train", "odd.csv", *options.split(), cwd=folder)
        assert done.returncode == 0, done.stderr
    server = Server("--models", folder / "models", env={"FITSERVE_API_KEYS": KEY})
    with server, prefix_proxy(server, "/ml") as url:
        yield url


def visit(page, url, key=None):
    page.goto(url)
    if key:
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
    expect(page.locator("#prediction")).to_be_visible()


def copied(page, language):
    page.get_by_label(language, exact=True).check()
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_the_form_holds_the_example_and_the_answer_follows_typing(page, examples_server, http):
    visit(page, examples_server.url)
    example = http.get("/models/iris").json()["example"]
    for name, value in example.items():
        assert float(page.get_by_label(name).input_value()) == value
    row = example | {"petal_length": 6.5, "petal_width": 2.4}
    page.get_by_label("petal_length").fill("6.5")
    page.get_by_label("petal_width").fill("2.4")
    answer = http.post("/explain", json=row).json()
    expect(page.locator("#prediction")).to_have_text("virginica")
    expect(page.locator("#probabilities li")).to_have_count(3)
    expect(page.locator("#contributions li")).to_contain_text(
        [f"{part['feature']} {part['value']:g}" for part in answer["contributions"]]
    )


def test_errors_and_warnings_appear_beside_their_field(page, examples_server):
    visit(page, f"{examples_server.url}/#titanic")
    age, fare = page.get_by_label("age"), page.get_by_label("fare")
    age.fill("-500")
    expect(age).to_have_accessible_description(re.compile("Must be at least 0"))
    expect(age).to_have_attribute("aria-invalid", "true")
    expect(page.locator("#failure")).to_contain_text("Correct the marked input")
    age.fill("3o")
    expect(age).to_have_accessible_description(re.compile("Expected a number"))
    age.fill("30")
    fare.fill("9000")
    expect(fare).to_have_accessible_description(re.compile("outside the training range"))
    expect(age).to_have_attribute("aria-invalid", "false")
    expect(page.locator("#failure")).to_be_empty()


def test_a_texts_words_are_highlighted_and_it_stays_text(page, examples_server):
    visit(page, f"{examples_server.url}/#spam")
    text = "URGENT! Claim your FREE prize (now) <b>txt</b> WIN to 80086"
    page.get_by_label("text", exact=True).fill(text)
    expect(page.locator(".marked")).to_have_text(text)
    expect(page.locator("#prediction")).to_have_text("spam")
    expect(page.locator("mark.up", has_text="Claim")).to_be_visible()


def test_the_threshold_changes_the_answer_and_shows_its_trade_off(page, examples_server, http):
    visit(page, f"{examples_server.url}/#titanic")
    points = {p["threshold"]: p for p in http.get("/models/titanic").json()["operating_points"]}
    for threshold, label in ((0.02, "survived"), (0.9, "died")):
        page.get_by_label("sex").select_option("male")
        page.get_by_label("Threshold for survived").fill(str(threshold))
        expect(page.locator("#prediction")).to_have_text(label)
        for name in ("precision", "recall"):
            shown = float(page.locator(f"#{name}").inner_text().rstrip("%"))
            assert shown == pytest.approx(100 * points[threshold][name], abs=0.051)
    assert "threshold=0.9" in copied(page, "curl")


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


def test_it_works_by_keyboard_alone(page, examples_server):
    visit(page, f"{examples_server.url}/#spam")
    page.keyboard.press("Tab")
    page.keyboard.type("titanic")
    expect(page.locator("#name")).to_have_text("titanic")
    age = page.get_by_label("age")
    before, reached = float(age.input_value()), []
    for _ in range(14):
        page.keyboard.press("Tab")
        reached.append(
            page.evaluate(
                "(document.activeElement.labels?.[0] ?? document.activeElement).innerText"
            )
        )
        if reached[-1] == "age":
            page.keyboard.press("ArrowUp")
    assert reached[:13] == [
        *("Report", "API docs", "Reset to the example", "pclass", "sex", "age", "sibsp", "parch"),
        *("fare", "embarked", "Threshold for survived", "curl", "Copy"),
    ]
    expect(page.locator("#contributions")).to_contain_text(f"age {before + 1:g}")


@pytest.mark.parametrize("name", ["iris", "titanic", "spam"])
def test_on_a_phone_the_answer_stays_in_sight_and_nothing_overflows(page, examples_server, name):
    page.set_viewport_size({"width": 340, "height": 640})
    visit(page, f"{examples_server.url}/#{name}")
    expect(page.locator("#glance strong")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_it_follows_light_and_dark(page, examples_server):
    visit(page, examples_server.url)

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        style = "getComputedStyle(document.body)"
        colours = page.evaluate(f"[{style}.backgroundColor, {style}.color]")
        return [int(re.findall(r"\d+", colour)[1]) for colour in colours]

    (paper, ink), (night, chalk) = brightness("light"), brightness("dark")
    assert min(paper, chalk) > 200 > 50 > max(ink, night)


def test_a_server_that_has_gone_is_reported(page, examples_server):
    visit(page, examples_server.url)
    page.context.set_offline(True)
    page.get_by_label("petal_length").fill("2")
    expect(page.locator("#failure")).to_contain_text("does not answer")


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


def test_hostile_names_and_labels_stay_text(page, keyed):
    visit(page, f"{keyed}/", KEY)
    names = ["<b>x</b>", "年龄", "__proto__", "member", "joined", "price"]
    expect(page.locator("#fields label")).to_have_text(names)
    page.get_by_label("__proto__").select_option("<u>a</u>")
    expect(page.locator("#contributions")).to_contain_text("__proto__ <u>a</u>")
    expect(page.locator("#probabilities li")).to_contain_text(LABELS)
    assert page.locator("main img, main u, #fields b, .bars b, .verdict i").count() == 0


def test_copied_requests_run_and_hold_no_key(page, keyed):
    visit(page, f"{keyed}/", KEY)
    page.get_by_label("__proto__").select_option("o'b")
    page.get_by_label("<b>x</b>").fill("9.5")
    expect(page.locator("#contributions")).to_contain_text("9.5")
    shown = page.locator("#prediction").inner_text()

    def run(*command):
        assert KEY not in command[-1]
        return subprocess.check_output(
            command, env=environment({"FITSERVE_API_KEY": KEY}), text=True
        )

    answer = json.loads(run("sh", "-c", copied(page, "curl")))
    assert answer["prediction"] == shown
    assert run(sys.executable, "-c", copied(page, "Python")).strip() == str(answer)


def test_a_regression_shows_its_value_and_no_probabilities(page, keyed):
    visit(page, f"{keyed}/#prices", KEY)
    page.get_by_label("<b>x</b>").fill("9")
    expect(page.locator("#prediction")).to_have_text(re.compile(r"^2\d(\.\d+)?$"))
    expect(page.locator("#probabilities li")).to_have_count(0)
    expect(page.locator("#threshold")).to_be_hidden()


def test_with_a_key_the_report_opens_styled_in_a_sandbox(page, keyed):
    visit(page, f"{keyed}/", KEY)
    page.get_by_role("link", name="Report").click()
    report = page.frame_locator("#report-frame")
    expect(report.locator("h1")).to_have_text("odd")
    expect(report.locator(".scores")).to_have_css("display", "grid")
    expect(page.locator("#report-frame")).to_have_attribute("sandbox", "")
    page.set_viewport_size({"width": 360, "height": 640})
    assert report.locator("html").evaluate("(html) => html.scrollWidth === html.clientWidth")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "odd-report.html"


@pytest.mark.parametrize("through_playground", [True, False])
def test_the_docs_try_a_request_under_the_prefix_with_the_key(page, keyed, through_playground):
    if through_playground:
        visit(page, f"{keyed}/", KEY)
        page.get_by_role("link", name="API docs").click()
    else:
        page.goto(f"{keyed}/docs")
        page.get_by_label("API key").fill(KEY)
        page.keyboard.press("Enter")
    page.locator('[data-path="/models/prices/predict"]').click()
    with page.expect_response(f"{keyed}/models/prices/predict") as trial:
        page.get_by_role("button", name="Execute").click()
    assert trial.value.ok, trial.value.text()
    assert trial.value.json()["model"] == "prices"


def test_without_its_closing_slash_a_prefix_says_what_to_do(page, keyed):
    page.goto(keyed)
    expect(page.get_by_text("Add a “/”")).to_be_visible()


def test_a_model_without_probabilities_or_explanations_shows_what_it_has(page, tmp_path):
    add_votes(tmp_path)
    add_margin(tmp_path)
    with Server("--models", tmp_path) as server:
        for name, explained in (("votes", False), ("margin", True)):
            visit(page, f"{server.url}/#{name}")
            expect(page.locator("#name")).to_have_text(name)
            for x, label in (("0.1", "low"), ("0.9", "high")):
                page.get_by_label("x", exact=True).fill(x)
                expect(page.locator("#prediction")).to_have_text(label)
            expect(page.locator("#why")).to_be_visible(visible=explained)
            expect(page.locator("#threshold-panel")).to_be_hidden()
            assert not re.search("probable|NaN|undefined", page.locator(".answer").inner_text())
