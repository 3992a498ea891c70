from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from fitserve.checks import Finding
from fitserve.report.canvas import house_style
from fitserve.report.data_plots import class_plots
from fitserve.report.evidence import CandidateScore, HeldOut
from fitserve.report.page import render_report
from fitserve.report.scales import first_scales
from fitserve.report.wording import amount, audience, distinct
from fitserve.store.manifest import (
    RANDOM,
    Abstention,
    Coverage,
    Dropped,
    OtherScores,
    Scores,
    Validation,
)
from tests.report.runs import Page, report_of


def two_classes(names=("age", "income"), labels=("no", "yes"), cut=0.0, **manifest):
    random = np.random.default_rng(0)
    cells = {name: random.normal(size=200) for name in names}
    truth = np.where(cells[names[0]] + random.normal(size=200) > cut, labels[1], labels[0])
    return report_of(cells, truth, LogisticRegression(), **manifest)[0]


def without_rows(report, **changes):
    return replace(report, truth=None, held_out=None, **changes)


@pytest.fixture(scope="module")
def report():
    dropped = (Dropped(name="id", reason="an identifier"),)
    leaderboard = (
        CandidateScore("forest", "log_loss", 0.61, 0.03, False),
        CandidateScore("line", "log_loss", 0.5, 0.02, True),
    )
    created = "2026-01-02T03:04:05+00:00"
    found = two_classes(dropped=dropped, threshold=0.3, positive_class="yes", created=created)
    notes = (Finding("outlier", "Mind the outlier in 'age'.", "age", "O'Hara AB-1"),)
    return replace(found, leaderboard=leaderboard, epoch_losses=(0.7, 0.6, 0.5), notes=notes)


@pytest.fixture(scope="module")
def html(report):
    return render_report(report, 3)


def test_it_opens_with_the_score_the_baseline_the_rows_and_what_was_dropped(html):
    opening = Page(html).text.partition("Scores")[0]
    for fact in ("87.5%", "62.5%", "200 rows", "“id” (an identifier)", "relies most on “age”"):
        assert fact in opening
    assert "Version 3, made on 2026-01-02" in opening
    assert "imbalanced" not in opening
    assert "Mind the outlier" not in opening


@pytest.mark.parametrize(
    ("tuned_for", "first"),
    [
        (("recall", 0.4), "it finds 42.4% of the “outcome: yes” rows, and was tuned to find 40%"),
        (("precision", 0.9), "88% of its “outcome: yes” answers are right, and it was tuned for"),
    ],
)
def test_it_opens_with_what_the_threshold_was_tuned_for(report, tuned_for, first):
    scores = Scores(method="folds", metrics={"accuracy": 0.7, "precision": 0.88, "recall": 0.424})
    manifest = report.manifest.model_copy(update={"scores": scores})
    html = render_report(without_rows(report, manifest=manifest, tuned_for=tuned_for), 1)
    assert f'<p class="lead">On rows like these {first}' in html
    assert "positive" not in Page(html).text
    assert "0.424" not in Page(html).text


def test_it_gives_the_cost_and_what_abstaining_gains(report):
    scores = Scores(
        method="folds",
        metrics={"cost": 0.546, "precision": 0.4, "recall": 0.9},
        baseline={"cost": 0.7},
        abstention=[Abstention(min_probability=0.8, answered=0.55, right=0.93)],
    )
    manifest = report.manifest.model_copy(update={"scores": scores, "miss_cost": 5})
    page = Page(render_report(replace(report, manifest=manifest), 1))
    assert "1,000 rows cost 546, against 700" in page.text.partition("Scores")[0]
    assert page.figures["Answering only when sure"][1] == ["80%", "55%", "93%"]


def test_names_that_are_alike_as_far_as_they_are_shown_are_told_apart():
    assert len({*distinct(["a", "x" * 200 + "1", "x" * 200 + "2"])}) == 3


def test_it_opens_with_whom_each_score_is_for_and_what_a_perfect_one_rests_on(report):
    scores = Scores(
        method="folds",
        validation=Validation(kind="group", column="patient_id"),
        metrics={"accuracy": 0.6},
        other_scores=[OtherScores(validation=RANDOM, metrics={"accuracy": 0.999})],
    )
    manifest = report.manifest.model_copy(update={"scores": scores})
    notes = (Finding("near_perfect", "It rests on 'age'."),)
    html = render_report(without_rows(report, manifest=manifest, notes=notes), 1)
    opening = Page(html.partition("</header>")[0]).text
    assert "On new patients it gets 60% right" in opening
    assert "(--group patient_id)" in opening
    assert "For rows like these: Accuracy 0.999. To train a model for those, give --ind" in opening
    assert '<p class="caution">It rests on' in html


@pytest.mark.parametrize(
    ("column", "whom"),
    [
        ("subject#", "new subjects"),
        ("CompanyID", "new companies"),
        ("batch no", "new batches"),
        ("id", "new values of “id”"),
        ("患者", "new values of “患者”"),
    ],
)
def test_groups_are_called_by_their_columns_name(column, whom):
    assert audience(Validation(kind="group", column=column)) == whom


def test_an_amount_that_rounds_up_takes_the_next_unit():
    written = map(amount, (999_900, -999_900_000, 9_999.7, 12_345, 999.7))
    assert [*written] == ["1M", "−1B", "10k", "12.3k", "1000"]


def test_a_note_keeps_the_names_that_it_quotes_and_loses_the_cells(html):
    assert "Mind the outlier in 'age'." in Page(html).text
    assert "Hara" not in html
    assert "AB-1" not in html


def test_two_classes_get_every_plot_that_applies(html):
    page = Page(html)
    assert list(page.figures) == [
        *("Confusion matrix", "Each class", "ROC curve", "Precision–recall curve", "Calibration"),
        *("Precision and recall against the threshold", "Feature importance", "Odds ratios"),
        *("Decision regions", "Scatter matrix", "The sigmoid"),
        *("Candidates tried", "Loss for each epoch", "Columns", "Notes from the run"),
    ]
    assert "chosen threshold, 30%" in page.text
    assert "○ test row" in page.text
    assert ["line chosen", "0.500 ± 0.020"] in page.figures["Candidates tried"]


def test_it_needs_no_script_and_no_other_file(html):
    page = Page(html)
    assert not page.tags & {"script", "link", "iframe", "object"}
    assert {link[0] for link in page.links} == {"#"}


def test_equal_reports_give_equal_pages_whatever_the_plotting_settings(report, html):
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9}):
        assert render_report(report, 3) == html
        assert matplotlib.rcParams["lines.linewidth"] == 9


def test_the_confusion_matrix_and_class_scores_match_the_textbook(report):
    predicted = np.array([0, 1, 0, 0, 0, 0, 0, 1, 1, 1])
    rows = np.arange(10)
    held_out = HeldOut(rows // 5, np.eye(2)[predicted], predicted, rows, 0 * rows)
    figures = Page(render_report(replace(report, truth=None, held_out=held_out), 1)).figures
    assert figures["Confusion matrix"][2:] == [["no", "4", "1"], ["yes", "2", "3"]]
    assert figures["Each class"][1:] == [
        ["no", "66.7%", "80%", "0.727", "5"],
        ["yes", "75%", "60%", "0.667", "5"],
    ]


def test_imbalanced_classes_and_a_useless_model_are_pointed_out():
    scores = Scores(method="a split", metrics={"accuracy": 0.9}, beats_baseline=False)
    text = Page(render_report(two_classes(["age"], cut=2, scores=scores), 1)).text
    assert "The classes are imbalanced" in text
    assert "no better than the baseline" in text


def test_names_and_labels_stay_text_in_tables_and_plots():
    names = ("<b>x</b>", r"$\frac{$ 年龄", "bell\x07\n")
    labels = ("</svg><script>1</script>", "_{{7*7}}")
    html = render_report(two_classes(names, labels, target="<img src=x>"), 1)
    page = Page(html)
    assert not page.tags & {"b", "script", "img"}
    assert all(name in page.text for name in (*names[:2], *labels))
    assert r"$\frac{$ 年龄</text>" in html
    assert "\x07" not in html


def test_a_regression_gets_its_errors_intervals_and_coefficients():
    coverage = [Coverage(level=0.9, covered=0.912, noisiest=0.87, width=12.5)]
    scores = Scores(method="a split", metrics={"mae": 1}, coverage=coverage)
    size = np.random.default_rng(0).normal(size=100)
    found, _ = report_of({"size": size}, 3 * size + 1, LinearRegression(), scores=scores)
    figures = Page(render_report(found, 1)).figures
    assert {"Predicted against actual", "Residuals"} <= figures.keys()
    assert figures["Intervals"][1] == ["90%", "91.2%", "87%", "12.5"]
    assert figures["Coefficients"][1][1] == "+3"


def test_a_model_with_no_coefficients_shows_the_effect_of_its_strongest_column():
    noise, size = np.random.default_rng(0).normal(size=(2, 100))
    found, _ = report_of(
        {"noise": noise, "size": size}, size**2, DecisionTreeRegressor(random_state=0)
    )
    figures = Page(render_report(found, 1)).figures
    assert "The effect of “size”" in figures
    assert "Coefficients" not in figures


def test_a_model_with_no_known_truth_says_that_it_was_not_measured(report):
    manifest = report.manifest.model_copy(update={"scores": Scores(method="", metrics={})})
    page = Page(render_report(without_rows(report, manifest=manifest), 1))
    assert "was not measured" in page.text
    assert "Odds ratios" in page.figures
    assert "ROC curve" not in page.figures


def test_no_text_row_rare_word_or_identifier_is_shown():
    random = np.random.default_rng(0)
    good = np.arange(400) % 2 == 1
    fillers = ["table", "lunch", "evening", "waiter", "music", "street", "corner", "window"]
    texts = [
        " ".join(["lovely 好吃 ring 07700900123 ann@example.org" if is_good else "awful", *words])
        for is_good, words in zip(good, random.choice(fillers, (400, 5)), strict=True)
    ]
    texts[1:40:2] = ["Zebediah Quillfeather was here"] * 20
    cells = {
        "review": texts,
        "customer": [f"ACCT{row % 40}" for row in range(400)],
        "doctor": ["Okonkwo" if row == 1 else "AB"[row % 3 % 2] for row in range(400)],
    }
    html = render_report(report_of(cells, good, LogisticRegression(), texts=["review"])[0], 1)
    words = {row[0] for row in Page(html).figures["Strongest words for “outcome: true”"]}
    assert {"lovely", "好吃"} <= words
    assert "awful" not in words
    for secret in ("zebediah", "07700900123", "example.org", "acct", "okonkwo"):
        assert secret not in html.lower()


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # scikit-learn 1.9 has no alpha.
def test_words_for_a_large_class_keep_their_weight_in_a_model_explained_in_probabilities():
    spam = np.arange(200) % 10 == 0
    verbs = ["meet", "walk", "talk"]
    texts = [f"{'prize' if s else verbs[n % 3]} today {n}" for n, s in enumerate(spam)]
    model = VotingClassifier([(str(c), LogisticRegression(C=c)) for c in (10, 99)], voting="soft")
    html = render_report(report_of({"sms": texts}, spam, model, texts=["sms"])[0], 1)
    _, *rows = Page(html).figures["Strongest words for “outcome: false”"]
    weights = dict(row[:2] for row in rows)
    assert float(weights["meet"]) > 1


def test_a_plot_shows_no_rows_own_number_and_no_extreme():
    phones = np.random.default_rng(0).integers(10**9, 10**10, 60).astype(float)
    phones[0] *= 100
    found, _ = report_of({"phone": phones}, np.arange(60) % 3 == 0, LogisticRegression())
    [scale] = first_scales(found, [0], np.arange(60), 1)
    assert not np.isin(scale.places, phones).any()
    assert np.median(np.abs(scale.places - phones)) < 1e8
    assert scale.high < 2e10


def test_the_sigmoid_is_the_same_however_far_out_one_row_lies():
    def sigmoid(highest):
        pay = np.append(highest, np.random.default_rng(0).normal(size=199))
        found, _ = report_of({"pay": pay}, pay + np.arange(200) % 3 > 1, LogisticRegression())
        with house_style():
            return class_plots(found)["data_plots"][-1]

    assert sigmoid(8) == sigmoid(10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "width", "classes"), [(40_000, 4, 2), (1000, 100, 7), (3000, 4, 200)]
)
def test_it_stays_under_a_megabyte_whatever_the_rows_columns_or_classes(rows, width, classes):
    random = np.random.default_rng(0)
    cells = {f"{'long name ' * 30}{n}": random.normal(size=rows) for n in range(width)}
    # Noise gives the most ragged curves and regions.
    labels = [f"{n} {'long label ' * 30}" for n in random.integers(classes, size=rows)]
    forest = RandomForestClassifier(3, max_leaf_nodes=2000, random_state=0)
    assert len(render_report(report_of(cells, labels, forest)[0], 1).encode()) < 1_000_000
