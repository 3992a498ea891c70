"""How a target of several labels is read, and when training asks whether it is one."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitserve.errors import CannotTrain, ChoiceRequired, UsageError
from fitserve.options import TrainOptions
from fitserve.progress import silent
from fitserve.schema.spellings import joined_labels
from fitserve.tasks.multilabel import parse_labels
from fitserve.training.preparation.labels import are_numbered_pairs, holds_labels
from fitserve.training.preparation.prepare import prepare
from fitserve.training.recipe.options import recipe_for
from fitserve.training.sources import load
from tests.publishing.runs import Home
from tests.tagging.made_up import WORDS, indicator, orders, tickets

TICKETS, ORDERS = tickets(120), orders(200)[0]


def prepared(data, **options):
    options = {"target": "tags", "multilabel": True, "independent": True} | options
    recipe = recipe_for(data, TrainOptions.of(options))
    frame = data if isinstance(data, pd.DataFrame) else None
    return prepare(load(recipe.data, [], silent, frame, recipe)[0], recipe)


@pytest.mark.parametrize(
    "cell",
    [
        *("a b,it's", " a b , it's,a b,", """["a b", "it's", null]""", """['a b', "it's"]"""),
        *(
            """['a b'\n "it's"]""",
            """{"a b",it's}""",
            r"('a b', 'it\'s')",
            r'["a\u0020b","it' "'s\"]",
        ),
    ],
)
def test_labels_are_read_however_they_were_printed(cell):
    assert parse_labels(cell) == ["a b", "it's"]


@pytest.mark.parametrize(
    "cell",
    [
        *("[ 3 10]", "(3, 10)", "c(3, 10)", 'c("3", "10")', "frozenset({3, 10})", "[3, None, 10]"),
        *("[np.int64(3), np.int64(10)]", "(np.str_('3'), np.str_('10'))"),
    ],
)
def test_arrays_tuples_and_vectors_are_lists_too(cell):
    assert parse_labels(cell) == ["3", "10"]


def test_labels_in_brackets_of_their_own_are_no_list():
    assert parse_labels("[bug], [ui]") == ["[bug]", "[ui]"]


@pytest.mark.parametrize(
    "cell", [None, "character(0)", "", " , ", "[]", "{}", "()", "set()", "NA", '[""]']
)
def test_a_row_may_have_no_label(cell):
    assert parse_labels(cell) == []


@given(st.lists(st.text("aN/A,'\"\\[]é ", min_size=1).map(str.strip).filter(bool), unique=True))
def test_labels_that_were_joined_for_a_file_are_read_back(labels):
    assert parse_labels(joined_labels(labels)) == labels


@pytest.mark.parametrize("form", ["frame", "arrays", "jsonl", "parquet", "printed", "commas"])
def test_every_form_of_file_gives_the_same_rows(form, tmp_path):
    data = tmp_path / f"t.{form if form in ('jsonl', 'parquet') else 'csv'}"
    if form == "jsonl":
        TICKETS.to_json(data, orient="records", lines=True)
    elif form == "parquet":
        TICKETS.to_parquet(data)
    elif form == "printed":
        TICKETS.to_csv(data, index=False)
    elif form == "commas":
        untidy = [
            " , ".join([*own[::-1], *map(str.upper, own[:1] * (n % 9 == 0))])
            for n, own in enumerate(TICKETS.tags)
        ]
        TICKETS.assign(tags=untidy).to_csv(data, index=False)
    else:
        data = TICKETS.assign(tags=TICKETS.tags.map(np.array if form == "arrays" else list))
    target = prepared(data).data.target
    assert target.classes == (*WORDS,)
    assert np.array_equal(target.truth, indicator(TICKETS.tags, WORDS))
    assert not target.truth.any(axis=1).all()


def test_numbered_labels_are_not_taken_for_numbers_with_a_decimal_comma(tmp_path):
    ORDERS.assign(tags=["3,10", "3", "10,200", "200"] * 50).to_csv(tmp_path / "t.csv", index=False)
    target = prepared(tmp_path / "t.csv").data.target
    assert (target.classes, target.truth.sum()) == (("10", "200", "3"), 300)


def test_a_rare_label_is_named_only_to_the_owner_and_counts_as_missed():
    data = prepared(ORDERS.assign(tags=["big,jo bloggs"] * 4 + [*ORDERS.tags[4:]])).data
    [note] = [each for each in data.notes if each.code == "rare_labels"]
    assert "jo bloggs" in str(note)
    assert "jo bloggs" not in note.message + repr(data.target.classes)
    perfect, found = data.target.scored(data.target.truth * 1.0), data.target.truth.sum()
    assert data.task.measure(perfect)["recall"] == pytest.approx(found / (found + 4))


def test_copies_of_a_label_or_of_all_are_dropped_as_leakage():
    leaky = ORDERS.assign(is_big=ORDERS.tags.str.contains("big"), copy="x " + ORDERS.tags)
    leaky["count"] = ORDERS.tags.str.count(r"\w+")
    leaky["main"] = ORDERS.tags.str.split(",").str[0]
    leaky["delay"] = ORDERS.a.abs().where(ORDERS.tags.str.contains("late"))
    assert prepared(leaky).data.schema.names == ("a", "b", "c")


def test_a_target_that_looks_like_labels_gets_a_question_and_the_recipe_keeps_a_no():
    with pytest.raises(ChoiceRequired) as asked:
        prepared(ORDERS, multilabel=None)
    assert [c.options for c in asked.value.choices] == [{"multilabel": True}, {"multilabel": False}]
    data, recipe = prepared(ORDERS, multilabel=False)
    assert "big,odd" in data.task.classes
    assert recipe.given()["multilabel"] is False
    # As every recipe that a release saved does.
    assert prepared(ORDERS, multilabel=None, task="classification").data.task == data.task


def test_the_question_ends_with_status_2_and_both_commands(tmp_path):
    home = Home(tmp_path)
    done = home.run("train", home.file(ORDERS), "--target", "tags")
    commands = [line.split()[-1] for line in done.stderr.splitlines() if "fitserve train" in line]
    assert (done.exit_code, commands) == (2, ["--multilabel", "--no-multilabel"])


@pytest.mark.parametrize(
    "tags", [ORDERS.tags.str.replace(",", ";"), ["3,10", "3", "10,27", "3,10,27", "27"] * 40]
)
def test_semicolons_and_numbered_labels_get_the_question_too(tags, tmp_path):
    ORDERS.assign(tags=tags).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(ChoiceRequired, match="several labels"):
        prepared(tmp_path / "t.csv", multilabel=None)


@pytest.mark.parametrize(("labels", "order"), [(8, sorted), (20, sorted), (20, list)])
def test_numbered_labels_get_the_question_though_no_row_has_three(labels, order, tmp_path):
    random = np.random.default_rng(0)
    rows = (random.choice(labels, random.integers(3), replace=False) for _ in range(600))
    table = orders(600)[0].assign(tags=[",".join(map(str, order(row))) for row in rows])
    table.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(ChoiceRequired, match="several labels"):
        prepared(tmp_path / "t.csv", multilabel=None)
    assert prepared(tmp_path / "t.csv", multilabel=False).data.task.name == "regression"
    assert prepared(tmp_path / "t.csv").data.task.width == labels


@pytest.mark.parametrize("form", ["{:.1f}", "{:.2f}", "{:.2g}", "{:.3g}"])
def test_decimals_are_not_taken_for_numbered_labels(form):
    random = np.random.default_rng(0)
    for rows, most in product((20, 50, 200, 2_000), (3, 10, 20, 100)):
        for values in (random.uniform(0, most, rows), random.exponential(most / 4, rows)):
            assert not are_numbered_pairs({*map(form.format, values)})
    assert not are_numbered_pairs([f"{n}.{cents}" for n in range(1, 49) for cents in (49, 50, 99)])


def test_a_short_text_that_tells_little_stays_if_nothing_tells_more():
    random, table = np.random.default_rng(0), tickets(1000)
    short = table.text.str.replace(r"\b(\w{3})\w+", r"\1", regex=True).str[:38]
    table["text"] = short.where(random.random(1000) < 0.45, random.permutation(short))
    assert "text" in prepared(table).data.schema.names


@pytest.mark.parametrize(
    "cells",
    [
        ["Portland, OR", "Portland, ME", "Salem, OR", "Seattle, WA", "Washington, DC", "Other"],
        ["Yes", "Yes, always", "Yes, at times", "No", "No, never"],
        ["$0 - $24,999", "$25,000 - $49,999", "$50,000+"],
        ["[0, 5]", "(5, 10]", "(10, 20]"],
        ["[unknown]", "cat", "dog"],
    ],
)
def test_classes_with_commas_or_brackets_get_no_question(cells):
    assert not holds_labels(dict.fromkeys(cells, 50))


@pytest.mark.parametrize(
    ("tags", "options", "message"),
    [
        (ORDERS.tags.str.replace(",", "|"), {}, r"separated by '\|'"),
        (ORDERS.tags.str.replace(",", " "), {}, "separated by spaces"),
        ("big,odd", {}, "not the same ones in every row"),
        ("big", {}, "takes 2 to"),
        (ORDERS.tags, {"increasing": "a"}, "may raise one label and lower another"),
        (ORDERS.tags, {"exposure": "a"}, "labels are no numbers"),
        (ORDERS.tags, {"positive": "big"}, "none is the positive one"),
        (
            ORDERS.tags,
            {"horizon": 2, "time": "a", "independent": False},
            "a forecast takes no 'multilabel'",
        ),
    ],
)
def test_what_has_no_meaning_is_refused_with_the_reason(tags, options, message):
    with pytest.raises((CannotTrain, UsageError), match=message):
        prepared(ORDERS.assign(tags=tags), **options)
