import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fitserve.compiler.compile import compile_pipeline
from fitserve.errors import BadTable, CannotTrain, UsageError
from fitserve.schema.columns import MISSING
from fitserve.schema.validator import Validator
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table
from fitserve.tables.table import Table
from fitserve.training.preparation.prepare import prepare
from fitserve.training.recipe.reading import checked
from tests.publishing.runs import prices
from tests.training.made_up import LINEAR, customers, notes_of, prepared, recipe, trained

BASE = customers()
YES = BASE["y"] == "Yes"
ROWS = np.arange(300)


def drawn(seed=1):
    return np.random.default_rng(seed)


def words(count, size, seed=1):
    letters = drawn(seed).choice(list("abcdefghiklmnoprstu"), (count, size))
    return ["".join(row) for row in letters]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("a", [None] * 300, "empty"),
        ("a", ["x", "y", *[None] * 298], "nearly empty"),
        ("a", [7] * 300, "same in every row"),
        ("a", ROWS + 892, "row number"),
        ("a", ROWS + 20_240_001, "row number"),
        ("a", drawn().permutation(900)[:300], "identifier"),
        ("Order No", np.cumsum(drawn().integers(1, 9000, 300)), "identifier"),
        ("patient_id", [f"P{n}" for n in drawn().integers(0, 60, 300)], "identifier"),
        ("a", [{"age": n % 50} for n in range(300)], "JSON objects"),
        ("a", [f"{n}/{n + 1} in" for n in range(300)], "write them plainly"),
        ("userId", drawn().integers(0, 10**9, 300), "identifier"),
        ("a", [f"{n}-{word}" for n, word in enumerate(words(300, 4))], "identifier"),
        (
            "a",
            [f"{a} {b}".title() for a, b in zip(words(300, 5), words(300, 7, 2), strict=True)],
            "names",
        ),
        ("a", np.char.add("tier ", BASE["plan"]), "repeats 'plan'"),
        ("a", np.where(YES, "left", "stayed"), "stands for one class"),
        ("a", np.where(YES ^ (ROWS == 5), 0.25, 9.5), "stands for one class"),
        ("a", np.where(YES, "lost", drawn().choice(["new", "old"], 300)), "stands for one class"),
        ("a", np.where(YES & (ROWS % 3 == 0), drawn().random(300), None), "filled in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_is_dropped_with_its_reason_unless_it_is_kept(name, cells, reason):
    found = prepared(BASE | {name: cells})
    assert reason in found.recipe.drop[name]
    assert found.data.schema.names == ("x", "plan")
    assert found.data.schema.ignored == ("y", name)
    if reason != "empty":
        assert name in prepared(BASE | {name: cells}, columns={name: {}}).data.schema.names


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("width", (YES * 3 + drawn().normal(size=300)).round(1)),
        ("income", drawn().integers(20_000, 200_000, 300)),
        ("income", np.cumsum(drawn().integers(1, 9000, 300))),
        ("opened", 20_240_000 + ROWS // 28 * 100 + ROWS % 28 + 101),
        ("year", ROWS + 1800),
        ("store_id", drawn().integers(1, 20, 300)),
        ("paid", drawn().random(300)),
        ("flag", np.where(drawn().random(300) < 0.3, "x", None)),
        ("grade", np.where(drawn().random(300) < 0.5, drawn(2).random(300), None)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_honest_column_stays(name, cells):
    assert prepared(BASE | {name: cells}).recipe.drop == {}


def test_short_titles_stay_as_text_when_the_model_needs_them():
    goods = np.where(YES, "Kettle", "Jacket")
    titles = [f"{good} {word.title()}" for good, word in zip(goods, words(300, 6), strict=True)]
    assert prepared(BASE | {"title": titles}).data.schema.columns[-1].type == "text"


@pytest.mark.parametrize("share", [0.04, 0.15])
def test_a_comment_is_judged_on_the_rows_that_have_it(share):
    table, random = customers(2000), drawn()
    tone = np.where((table["y"] == "Yes") ^ (random.random(2000) < 0.05), "leaving", "happy")
    texts = [f"so {word} with {other}" for word, other in zip(tone, words(2000, 6), strict=True)]
    comments = np.where(random.random(2000) < share, texts, None)
    found = prepared(table | {"comment": comments, "idle": random.permutation(comments)})
    assert list(found.recipe.drop) == ["idle"]


def test_a_sparse_column_stays_if_its_rows_stand_out():
    random = drawn()
    filled = random.random(3000) < 0.04
    fraud = random.random(3000) < np.where(filled, 0.5, 0.02)
    counts = np.where(filled, random.integers(1, 5, 3000), None)
    found = prepared({"disputes": counts, "idle": random.permutation(counts), "y": fraud})
    assert list(found.recipe.drop) == ["idle"]


def test_sparse_numbers_are_judged_on_their_rows_without_a_fit(monkeypatch):
    monkeypatch.setattr("fitserve.training.preparation.screening.improves_fit", None)
    table = customers(3000)
    doses = np.where(drawn().random(3000) < 0.04, table["x"], None)
    found = prepared({"dose": doses, "idle": drawn().permutation(doses), "y": table["x"] > 0})
    assert list(found.recipe.drop) == ["idle"]


@pytest.mark.parametrize("keys", [{"time": "week"}, {"group": "week"}])
def test_names_that_only_one_period_or_group_has_are_dropped(keys):
    week = np.arange(200) // 20
    table = customers(200) | {"week": week, "agent": np.where(week == 9, words(200, 2), None)}
    assert "agent" in prepared(table, **keys).recipe.drop


def test_a_text_that_begins_late_is_fitted_in_folds_that_have_none_of_it():
    remarks = [f"the caller asked about {word} and said no more than that" for word in words(50, 6)]
    table = customers(200) | {"remark": [None] * 150 + remarks}
    assert "remark" in trained(table, time="rows", model=LINEAR).card.inputs.names


def test_a_sample_may_miss_a_rare_text_that_stands_out():
    table = prices(40_000, 0).to_dict("list") | {"remark": [None] * 40_000}
    table["remark"][::3000], table["y"][::3000] = words(14, 2), [140.0] * 14
    assert prepared(table, independent=True).recipe.drop["remark"].startswith("names or codes")


def test_a_category_that_nearly_tells_the_class_stays_with_a_note():
    reasons = np.where(YES ^ (ROWS < 4), drawn().choice(["pay", "boss"], 300), "employed")
    assert (
        "'exit' alone predicts the class of 296 of 300"
        in notes_of(prepared(BASE | {"exit": reasons}))[0]
    )


def test_a_word_among_numbers_can_be_declared_a_gap():
    table = BASE | {"x": ["Prefer not to say", *BASE["x"][1:]]}
    with pytest.raises(BadTable, match="--gap 'Prefer not to say'"):
        prepared(table)
    found = prepared(table, data={"path": "t.csv", "gaps": ["prefer NOT to say"]})
    assert found.data.schema.columns[0].read("Prefer not to say") is MISSING


def test_a_number_that_parts_the_classes_stays_with_a_note():
    found = prepared(BASE | {"score": YES + drawn().random(300)})
    assert found.recipe.drop == {}
    assert "'score' alone parts the two classes" in notes_of(found)[0]


@pytest.mark.parametrize("copy", [lambda y: y * 0.425, lambda y: (235 / y).round(1), np.log])
def test_a_quantity_in_other_units_is_dropped_but_a_strong_predictor_is_not(copy):
    y = drawn().uniform(10, 45, 300).round(2)
    found = prepared({"near": y + drawn(2).normal(size=300), "copy": copy(y), "y": y})
    assert list(found.recipe.drop) == ["copy"]


def test_with_every_column_dropped_the_message_says_how_to_keep_one():
    with pytest.raises(CannotTrain, match=r"No column is left.*'id': a row number.*--keep"):
        prepared({"id": ROWS, "y": BASE["y"]})


def test_rows_are_filtered_by_value_and_by_gaps():
    x = np.where(ROWS % 10 == 0, None, BASE["x"])
    found = prepared(BASE | {"x": x}, rows={"complete": True, "where": {"plan": ["Plus", "pro"]}})
    assert len(found.data) == np.sum((ROWS % 10 != 0) & (BASE["plan"] != "basic"))
    assert not found.data.schema.columns[0].nullable
    with pytest.raises(UsageError, match=r"asks for 'pluss'.*Did you mean 'plus'"):
        prepared(BASE, rows={"where": {"plan": ["pluss"]}})


def test_a_model_takes_the_rows_of_its_own_file_that_had_no_label():
    extra = {"x": [None, 0.5], "plan": ["basic", "gold"], "y": [None, None]}
    table = {name: [*BASE[name], *extra[name]] for name in BASE}
    model = trained(table, model=LINEAR)
    columns = model.card.inputs, model.evidence.columns
    rows = Validator(columns[0]).columns({name: extra[name] for name in ("x", "plan")})
    assert np.isfinite(compile_pipeline(model.pipeline, *columns).scorer.many(rows.columns)).all()
    strict = prepared(table, columns={"x": {"nullable": False}}).data.schema.columns[0]
    assert not strict.nullable


def test_a_cell_that_breaks_a_declared_rule_is_named():
    first = np.flatnonzero(BASE["x"] < 0)[0] + 1
    with pytest.raises(CannotTrain, match=rf"'x' at row {first} .*Must be at least 0"):
        prepared(BASE, columns={"x": {"minimum": 0}})


def test_a_number_too_large_to_fit_is_named():
    with pytest.raises(CannotTrain, match=r"'x' holds 1e\+300 at row 1"):
        prepared(BASE | {"x": [1e300, *BASE["x"][1:]]}, keep_outliers=True)


DOSE = np.arange(1, 101)
NOISE = drawn().normal(size=100).round(2)


@pytest.mark.parametrize(
    "y",
    [DOSE > 60, DOSE + 12 * NOISE > 50, DOSE / 10 + NOISE, (DOSE - 50) ** 2 / 100 + NOISE],
    ids=["cut", "classes", "line", "curve"],
)
@pytest.mark.parametrize("rows", [slice(None), drawn().permutation(100)], ids=["sorted", "mixed"])
def test_numbers_from_one_up_stay_when_the_model_needs_them(y, rows):
    table = {"dose": DOSE[rows], "other": drawn(5).normal(size=100), "y": y[rows]}
    assert prepared(table, independent=True).data.schema.names == ("dose", "other")


@pytest.mark.parametrize(("name", "signal"), [("flower", 2), ("Id", 0), ("S.No", 0), ("obs", 0)])
def test_the_row_number_of_a_file_that_is_sorted_by_class_is_dropped(name, signal):
    table = {name: DOSE, "width": signal * (DOSE > 50) + NOISE, "y": DOSE > 50}
    assert list(prepared(table).recipe.drop) == [name]


def test_a_later_file_may_lack_a_column_that_was_dropped_but_a_slip_is_refused():
    saved = prepared(BASE | {"id": ROWS}).recipe.model_dump(exclude_defaults=True)
    assert prepared(BASE, **saved).data.schema.ignored == ("y", "id")
    with pytest.raises(UsageError, match="'idd' is not in"):
        prepared(BASE, **saved | {"drop": ["idd"], "id": None})


def test_the_index_that_pandas_wrote_is_dropped_though_it_repeats(tmp_path):
    frame = pd.DataFrame(BASE)
    parts = [frame[rows].reset_index(drop=True) for rows in (YES, ~YES)]
    pd.concat(parts).to_csv(tmp_path / "t.csv")
    found = prepare(read_table(tmp_path / "t.csv", ReadOptions()), recipe())
    assert found.data.schema.names == ("x", "plan")


def test_a_saved_recipe_still_lets_a_column_of_0_and_1_take_a_2():
    table = BASE | {"children": ROWS % 2}
    again = prepared(table, **prepared(table).recipe.model_dump(exclude_defaults=True))
    assert again.data.schema.columns[-1].read(2).value == 2


def test_numbers_that_may_be_dates_get_a_note_unless_their_type_is_given():
    table = BASE | {"opened": drawn().integers(44_000, 46_000, 300)}
    assert "--type 'opened=date'" in notes_of(prepared(table))[0]
    assert notes_of(prepared(table, columns={"opened": {"type": "number"}})) == []


def test_a_saved_recipe_keeps_the_live_versions_order_of_columns():
    live = trained(BASE, model=LINEAR)
    reordered = Table.of({name: BASE[name].tolist() for name in ("plan", "y", "x")})
    saved = checked(tomllib.loads(live.recipe), "r.toml")
    assert prepare(reordered, saved, live.card).data.schema.names == ("x", "plan")


def test_whole_numbers_stay_numbers_in_a_later_file_that_holds_them_as_text():
    table = BASE | {"rooms": ROWS % 17}
    live = trained(table, model=LINEAR)
    later = Table.of({name: cells.tolist() for name, cells in table.items()})
    later = replace(later, categorical=frozenset({"rooms"}))
    saved = checked(tomllib.loads(live.recipe), "r.toml")
    assert prepare(later, saved, live.card).data.schema.columns[-1].type == "integer"


def test_the_key_is_the_one_given_or_a_dropped_identifier_that_tells_the_rows_apart():
    table = {"Unnamed: 0": ROWS, "user_id": ROWS // 3, "Order No": ROWS * 7} | BASE
    assert trained(table, model=LINEAR, independent=True).card.key == "Order No"
    assert prepared(BASE).recipe.id is None
    given = prepared(BASE, id="X")
    assert (given.recipe.id, given.data.schema.ignored) == ("x", ("y", "x"))
    with pytest.raises(UsageError, match="is the --id, so it cannot be kept"):
        prepared(BASE, id="x", columns={"x": {}})


def test_a_saved_recipe_takes_a_table_of_recorded_outcomes():
    keys = {"drop": ["phone"], "labels": {"Yes": "left", "No": "stayed"}, "model": LINEAR}
    live = trained(BASE | {"ref_id": ROWS, "phone": ROWS % 9}, **keys)
    outcomes = np.where(YES, "left", "stayed")
    history = BASE | {"y": outcomes, "prediction": outcomes}
    table = Table.of({name: cells.tolist() for name, cells in history.items()})
    data, saved = prepare(table, checked(tomllib.loads(live.recipe), "r.toml"), live.card)
    assert (data.schema.names, data.target.classes) == (("x", "plan"), live.card.classes)
    assert set(data.schema.ignored) == {*live.card.inputs.ignored, "prediction"}
    assert saved.id == "ref_id"
