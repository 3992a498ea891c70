"""The report as a browser sets it, with names that are long, alike or in Chinese."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

from fitserve.report.page import render_report
from tests.browser import only_chromium, overflows, overlapping_labels
from tests.report.runs import report_of

pytestmark = pytest.mark.browser

PAYMENTS = ["Bank transfer (automatic)", "Bank transfer (by hand)", "信用卡自动扣款支付", "现金"]
NUMBERS = [
    "客户最近十二个月的平均消费金额",
    "customer_lifetime_value_estimate_for_the_first_year",
    "customer_lifetime_value_estimate_for_the_second_year",
]
CLASSES = np.array(["普通会员客户", "Premium customer, renewing", "Premium customer, leaving"])

BROKEN_WORDS = """() => [...document.querySelectorAll("th, td")].flatMap((cell) => {
    const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), broken = [];
    while (walker.nextNode()) {
        const node = walker.currentNode, range = new Range();
        const words = /(?<![\\p{L}\\d])[\\p{L}\\d]{2,12}(?![\\p{L}\\d])/gu;
        for (const word of node.data.matchAll(words)) {
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            const lines = new Set([...range.getClientRects()].map((box) => box.top));
            if (lines.size > 1) broken.push(word[0]);
        }
    }
    return broken;
})"""


@pytest.fixture(scope="session")
def reports():
    random = np.random.default_rng(0)
    cells = {name: random.normal(size=300) for name in NUMBERS}
    payment = random.integers(4, size=300)
    cells["支付方式"] = np.take(PAYMENTS, payment)
    score = 2 * payment + cells[NUMBERS[0]]
    forest = RandomForestClassifier(5, max_depth=3, max_features=None, random_state=0)
    runs = [
        (CLASSES[np.digitize(score, [2, 4])], forest),
        (CLASSES[np.digitize(score, [3])], forest),
        (CLASSES[np.digitize(score, [2, 4])], LogisticRegression()),
        (score, LinearRegression()),
    ]
    return [render_report(report_of(cells, *run, target=NUMBERS[0] * 2)[0], 1) for run in runs]


@pytest.mark.parametrize("width", [390, 1200])
def test_every_name_is_whole_and_no_label_covers_another(page, reports, width):
    page.set_viewport_size({"width": width, "height": 800})
    for report in reports:
        page.set_content(report)
        assert overlapping_labels(page) == []
        assert page.evaluate(BROKEN_WORDS) == []
        assert not overflows(page)
        shown = page.locator("main").inner_text()
        assert "…" not in shown
        assert all(name in shown for name in (*PAYMENTS, *NUMBERS))


@only_chromium
def test_its_plots_follow_light_and_dark(page, reports):
    page.set_content(reports[0])
    for scheme, ink in (("light", "rgb(27, 35, 48)"), ("dark", "rgb(232, 237, 243)")):
        page.emulate_media(color_scheme=scheme)
        label = page.locator("svg text", has_text="Rows found").first
        assert label.evaluate("(text) => getComputedStyle(text).fill") == ink
