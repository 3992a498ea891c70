import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.browser import KEY, LABELS, PHONE, copied, only_chromium, overflows, touch, visit
from tests.processes import environment

pytestmark = pytest.mark.browser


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


@only_chromium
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


def test_it_works_by_keyboard_alone(page, examples_server):
    visit(page, f"{examples_server.url}/#spam")
    page.keyboard.press("Tab")
    page.keyboard.type("titanic")
    expect(page.locator("#name")).to_have_text("titanic")
    age = page.get_by_label("age")
    before, reached = float(age.input_value()), []
    for _ in range(17):
        page.keyboard.press("Tab")
        reached.append(
            page.evaluate(
                "(document.activeElement.labels?.[0] ?? document.activeElement).innerText"
            )
        )
        if reached[-1] == "age":
            page.keyboard.press("ArrowUp")
    assert reached == [
        *("Playground", "Report", "Monitor", "API docs"),
        *("Scores for rows like its training data", "Get a link"),
        *("Reset to the example", "pclass", "sex", "age", "sibsp", "parch"),
        *("fare", "embarked", "Threshold for survived", "curl", "Copy"),
    ]
    expect(page.locator("#contributions")).to_contain_text(f"age {before + 1:g}")


@pytest.mark.parametrize("name", ["iris", "titanic", "spam"])
def test_on_a_phone_the_answer_stays_in_sight_and_nothing_overflows(page, examples_server, name):
    page.set_viewport_size({"width": 340, "height": 640})
    visit(page, f"{examples_server.url}/#{name}")
    expect(page.locator("#glance strong")).to_be_in_viewport()
    assert not overflows(page)


@only_chromium
def test_it_follows_light_and_dark(page, examples_server):
    visit(page, examples_server.url)

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        style = "getComputedStyle(document.body)"
        colours = page.evaluate(f"[{style}.backgroundColor, {style}.color]")
        return [int(re.findall(r"\d+", colour)[1]) for colour in colours]

    (paper, ink), (night, chalk) = brightness("light"), brightness("dark")
    assert min(paper, chalk) > 200 > 50 > max(ink, night)


def test_hostile_names_and_labels_stay_text(page, keyed):
    visit(page, f"{keyed}/", KEY)
    names = ["<b>x</b>", "年龄", "__proto__", "member", "joined", "price"]
    expect(page.locator("#fields label")).to_have_text(names)
    page.get_by_label("__proto__").select_option("<u>a</u>")
    expect(page.locator("#contributions")).to_contain_text("__proto__ <u>a</u>")
    expect(page.locator("#probabilities li")).to_contain_text(LABELS)
    assert page.locator("main img, main u, #fields b, .bars b, .verdict i").count() == 0


@only_chromium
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


@only_chromium
def test_a_regression_shows_its_value_and_no_probabilities(page, keyed):
    visit(page, f"{keyed}/#prices", KEY)
    page.get_by_label("<b>x</b>").fill("9")
    expect(page.locator("#prediction")).to_have_text(re.compile(r"^2\d(\.\d+)?$"))
    expect(page.locator("#probabilities li")).to_have_count(0)
    expect(page.locator("#threshold")).to_be_hidden()


@only_chromium
def test_a_regression_shows_the_interval_that_its_request_gives(page, keyed):
    visit(page, f"{keyed}/#prices", KEY)
    command = ["sh", "-c", copied(page, "curl")]
    answer = json.loads(
        subprocess.check_output(command, env=environment({"FITSERVE_API_KEY": KEY}))
    )
    said = page.get_by_text("90% of the time").inner_text()
    shown = [float(number) for number in re.findall(r"[\d.]+\d", said)[:2]]
    assert shown == pytest.approx([answer["lower"], answer["upper"]], rel=1e-3)


@only_chromium
def test_the_reasons_are_only_what_speaks_for_the_answer(page, examples_server, http):
    visit(page, f"{examples_server.url}/#titanic")
    row = http.get("/models/titanic").json()["example"] | {"sex": "male", "age": 1}
    page.get_by_label("sex").select_option("male")
    page.get_by_label("age").fill("1")
    answer = http.post("/models/titanic/explain?reasons=3", json=row).json()
    first, second, third = (reason["feature"] for reason in answer["contributions"])
    expect(page.get_by_text(f"for this answer: {first}, {second} and {third}.")).to_be_visible()
    expect(page.locator("#contributions li:has(.down)").first).to_contain_text("pclass")
    expect(page.locator("#reasons")).not_to_contain_text("pclass")


@only_chromium
def test_a_model_without_probabilities_or_explanations_shows_what_it_has(page, shapes):
    for name, explained in (("votes", False), ("margin", True)):
        visit(page, f"{shapes}/#{name}")
        expect(page.locator("#name")).to_have_text(name)
        for x, label in (("0.1", "low"), ("0.9", "high")):
            page.get_by_label("x", exact=True).fill(x)
            expect(page.locator("#prediction")).to_have_text(label)
        expect(page.locator("#why")).to_be_visible(visible=explained)
        expect(page.get_by_text("cannot say why")).to_be_visible(visible=not explained)
        expect(page.locator("#threshold-panel")).to_be_hidden()
        assert not re.search("probable|NaN|undefined", page.locator(".answer").inner_text())


@only_chromium
def test_a_bare_label_has_its_targets_name_and_an_unlisted_category_can_be_typed(page, shapes):
    visit(page, f"{shapes}/#bills")
    expect(page.locator(".verdict")).to_have_text(re.compile("^y: 0 "), use_inner_text=True)
    town = page.get_by_label("town")
    expect(town).to_have_accessible_description(re.compile("30 known values, 2 listed"))
    town.fill("town 29")
    expect(page.locator("#contributions")).to_contain_text("town 29")
    town.fill("nowhere")
    expect(town).to_have_attribute("aria-invalid", "true")
    assert "town 28" not in page.locator("main").inner_text()


def test_each_end_of_a_hint_can_be_typed_as_it_is_written(page, shapes):
    visit(page, f"{shapes}/#bills")
    for name, ends in (("total", ["-16,130", "8684.8"]), ("monthly", ["0.1", "118.75"])):
        field = page.locator(".field", has_text=name)
        assert field.locator(".aside").inner_text().split()[::2] == ends
        for end in ends:
            page.get_by_label(name).fill(end)
            expect(page.locator("#contributions")).to_contain_text(f"{name} {end.replace(',', '')}")
            expect(field.locator(".warning")).to_be_empty()
    page.get_by_label("monthly").fill("1,613")
    expect(page.locator("#failure")).to_contain_text("Correct the marked input")


def test_a_threshold_is_explained_in_the_answers_unit_and_can_be_put_back(page, examples_server):
    visit(page, f"{examples_server.url}/#titanic")
    page.get_by_label("Threshold for survived").fill("0.02")
    rule = page.get_by_text("The answer is “survived” whenever that is at least 2.0% probable")
    expect(rule).to_contain_text(page.locator("#sureness").inner_text().split()[0])
    slider, mark = (page.locator(f"#{id}").bounding_box() for id in ("threshold", "own-threshold"))
    middles = [box["x"] + box["width"] / 2 for box in (slider, mark)]
    assert middles[0] == pytest.approx(middles[1], abs=1)
    page.get_by_role("button", name="Back to 50.0%").click()
    expect(rule).to_be_hidden()
    assert "threshold" not in copied(page, "curl")


@only_chromium
@pytest.mark.parametrize("name", ["Threshold for survived", "fare"])
def test_a_slider_follows_a_tap_and_a_drag_but_not_a_thumb_that_scrolls(
    new_tab, examples_server, name
):
    page = new_tab(viewport=PHONE, has_touch=True, is_mobile=True)
    visit(page, f"{examples_server.url}/#titanic")
    control = page.get_by_label(name)
    slider = control.locator("..").locator("[type=range]")
    slider.evaluate("(slider) => slider.scrollIntoView({block: 'center'})")
    most = float(slider.get_attribute("max"))

    touch(page, slider, 0.8)
    assert float(control.input_value()) == pytest.approx(0.8 * most, rel=0.06)
    expect(page.locator("#snippet")).to_contain_text(control.input_value())
    touch(page, slider, 0.8, across=-0.4 * slider.bounding_box()["width"])
    assert float(dragged := control.input_value()) == pytest.approx(0.4 * most, rel=0.15)
    top = page.evaluate("scrollY")
    touch(page, slider, 0.1, down=-160)
    page.wait_for_function(f"() => scrollY > {top + 50}")
    assert control.input_value() == dragged


def test_the_row_outlasts_a_reload_and_goes_into_a_link_only_on_request(page, examples_server):
    visit(page, f"{examples_server.url}/#titanic")
    page.get_by_label("age").fill("61")
    page.get_by_label("sex").select_option("female")
    page.get_by_label("Threshold for survived").fill("0.9")
    page.reload()
    expect(page.get_by_label("age")).to_have_value("61")
    assert page.url.endswith("/#titanic")
    page.get_by_role("button", name="Get a link").click()
    expect(page.locator("#share")).to_have_text("Link copied")
    link, request = page.evaluate("navigator.clipboard.readText()"), copied(page, "curl")

    visit(colleague := page.context.new_page(), link)
    expect(colleague.locator("#snippet")).to_have_text(request)
    colleague.get_by_label("age").fill("5")
    expect(colleague).to_have_url(f"{examples_server.url}/#titanic")
    colleague.goto(link[:-20])
    expect(colleague.get_by_text("link is cut short")).to_be_visible()
