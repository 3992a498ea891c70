import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from fitserve.compiler.compile import compile_pipeline
from fitserve.errors import CannotTrain, ChoiceRequired, UsageError
from fitserve.options import TrainOptions
from fitserve.report.wording import audience, option_for, other_readings
from fitserve.training.recipe.reading import recorded
from fitserve.training.validation.splitters import splitter_for
from tests.training.made_up import LINEAR, customers, notes_of, prepared, trained
from tests.training.shapes import (
    coin_tosses,
    days,
    independent,
    series,
    shops,
    shuffled,
    sorted_by,
    taken,
    visits,
    without,
)

TREES = {"kind": "boosting", "leaves": 15, "iterations": 30, "learning_rate": 0.3}
RANDOM, ROWS = ("random", None), ("time", None)
PATIENTS, WHEN, SHOPS = ("group", "patient"), ("time", "when"), ("group", "shop")


def readings(table, **keys):
    """The validation that gives the scores, and then the others. Or the choices that are asked."""
    try:
        data = prepared(table, **keys).data
    except ChoiceRequired as question:
        return [dict(each.options) for each in question.choices if "horizon" not in each.options]
    found = [each.validation for each in (data.structure, *data.other_structures)]
    return [(validation.kind, validation.column) for validation in found]


def asks(*options):
    return [*({key: column} for key, column in options), {"independent": True}]


def weeks(seed):
    return {"week": np.arange(240) // 4} | without(series(seed=seed), "when")


def orders(seed, wander):
    """Orders of four lines each, one order a day."""
    table = visits(60, 4, seed, own=2)
    level = wander * np.random.default_rng(seed).normal(size=60).cumsum()[table["patient"] - 1]
    keys = {"when": days(table["patient"]), "order_no": table["patient"]}
    return keys | without(table, "patient") | {"y": table["y"] + level}


def by_shop(seed, counted=False):
    """Each shop's days, one shop after another."""
    table = shops(8, 24, seed, wander=2)
    if counted:
        table = {"week": np.arange(192) // 8 + 1} | without(table, "when")
    return sorted_by(table, "shop")


def few_return(seed, others, returning=15):
    """Some customers have twelve rows with one label. The many other rows have these IDs."""
    random = np.random.default_rng(seed)
    who = np.concatenate([np.repeat(range(returning), 12), returning + np.arange(len(others))])
    own = {name: random.normal(size=who.max() + 1).round(3)[who] for name in ("age", "income")}
    own["amount"] = random.normal(size=len(who)).round(3)
    ids = [f"C{number:04}" for number in who[: 12 * returning]] + others
    labels = random.choice(["won", "lost"], who.max() + 1)[who]
    return shuffled({"customer_id": ids} | own | {"y": labels})


def schools(seed, name):
    """Pupils fall into schools by chance, and a school says most of a mark."""
    random = np.random.default_rng(seed)
    school, x = random.integers(0, 30, 300), random.normal(size=300).round(3)
    y = x + 3 * random.normal(size=30)[school] + random.normal(size=300)
    return {name: [f"S{number}" for number in school], "x": x, "y": y}


def hourly(seed):
    table = series(seed=seed)
    hour = np.arange(240) % 12
    return table | {"when": days(np.arange(240) // 12), "hour": hour, "y": table["y"] + hour}


def weekdays(seed):
    table, day = series(seed=seed), np.arange(240) % 7
    return table | {"day": np.array([*"MTWRFSU"])[day], "y": table["y"] + 4 * (day > 4)}


def codes(seed):
    """A few codes have most of the rows, as a company's departments do."""
    random = np.random.default_rng(seed)
    table = {f"code_{n}_id": random.zipf(1.4, 400) % 90 for n in range(3)}
    y = sum(random.normal(size=90)[code] for code in table.values()) + random.normal(size=400)
    return {name: random.permutation(90_000)[code] for name, code in table.items()} | {"y": y}


CUSTOMERS, WEEK = ("group", "customer_id"), ("time", "week")
SHAPES = {
    "the same shops every day": (lambda s: shops(seed=s, wander=2), asks(WHEN, SHOPS)),
    "shops that never change": (lambda s: shops(seed=s), asks(WHEN, SHOPS)),
    "shops by a count of weeks": (lambda s: by_shop(s, counted=True), asks(WEEK, SHOPS)),
    "mostly guests": (lambda s: few_return(s, ["GUEST"] * 200), asks(CUSTOMERS)),
    "mostly one row each": (
        lambda s: few_return(s, [f"D{number:04}" for number in range(400)]),
        asks(CUSTOMERS),
    ),
    "patients": (lambda s: visits(seed=s), asks(PATIENTS)),
    "patients, one visit a day": (
        lambda s: shuffled(visits(seed=s)) | {"when": days(np.arange(240))},
        asks(WHEN, PATIENTS),
    ),
    "patients with dates of birth": (
        lambda s: (
            visits(seed=s)
            | {"born": days(-365 * visits(seed=s)["age"]), "week": np.arange(240) % 6}
        ),
        asks(WEEK, PATIENTS),
    ),
    "a label for each case": (coin_tosses, asks(("group", "file"))),
    "schools": (lambda s: schools(s, "school_id"), asks(("group", "school_id"))),
    "classes": (lambda s: schools(s, "class_id"), asks(("group", "class_id"))),
    "groups in a drifting time": (lambda s: orders(s, 4), [WHEN, RANDOM]),
    "a series": (lambda s: series(seed=s), [WHEN, RANDOM]),
    "a series of hours": (hourly, [WHEN, RANDOM]),
    "a series with weekdays": (weekdays, [WHEN, RANDOM]),
    "dates that come unevenly": (
        lambda s: series(seed=s) | {"when": days(np.sort(np.random.randint(0, 200, 240)))},
        asks(WHEN),
    ),
    "a count of weeks": (weeks, asks(WEEK)),
    "a counter": (
        lambda s: {"tick": np.arange(240)} | without(series(seed=s, wander=2), "when"),
        asks(("time", "tick")),
    ),
    "independent": (lambda s: independent(seed=s), [RANDOM]),
    "uneven codes": (codes, [RANDOM]),
    "patients who are all alike": (lambda s: visits(seed=s, own=0), [RANDOM]),
    "dates that change nothing": (lambda s: series(seed=s, wander=0), [RANDOM]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_groups_and_time_are_found_or_asked_about_only_where_they_matter(shape):
    make, expected = SHAPES[shape]
    assert readings(make(0)) == expected


@pytest.mark.parametrize(
    "shape", ["shops by a count of weeks", "a series", "a counter", "patients"]
)
def test_the_reading_survives_other_names_another_order_and_fewer_months(shape):
    make, expected = SHAPES[shape]
    table = make(0)
    if time := {"when", "week", "tick"} & table.keys():
        table = taken(table, table[min(time)] < np.sort(table[min(time)])[-40])
    renamed = {name if name == "y" else name[::-1] + "_type": table[name] for name in table}
    found = repr(readings(shuffled(renamed)))
    for name in table:
        found = found.replace(name[::-1] + "_type", name)
    assert found == repr(expected)


@pytest.mark.parametrize("name", ["y", "x", "birth_date", "zip"])
def test_a_file_that_is_merely_sorted_is_not_asked_about(name):
    assert readings(sorted_by(independent(), name))[0] == RANDOM


def test_the_bare_order_is_asked_about_where_other_columns_let_a_model_tell_the_time():
    table = without(series(wander=2), "when")
    assert readings(table) == [RANDOM, ROWS]
    prices = np.random.default_rng(1).normal(1, 1, size=(2, 240)).cumsum(axis=1).round(2)
    assert readings(table | {"oil": prices[0], "gas": prices[1]}) == asks(("time", "rows"))


def test_the_question_names_the_columns_and_says_what_each_choice_is_for():
    with pytest.raises(ChoiceRequired, match="with the same 'shop' are alike") as asked:
        prepared(shops())
    assert [choice.purpose for choice in asked.value.choices] == [
        "For later rows, of the same values of 'shop'",
        "For new values of 'shop', which it never saw",
        "For more rows like these, of the same values of 'shop'",
        "For a forecast of each 'shop' from its own past, as many periods ahead as you say",
    ]


def test_a_saved_recipe_with_no_answer_is_not_asked_but_gets_the_other_scores():
    keys = tomllib.loads(recorded(prepared(visits(own=0)).recipe, None))
    assert readings(visits(), **keys) == [RANDOM, PATIENTS]
    assert "give --group or --time" in notes_of(prepared(visits(), **keys))[0]


@pytest.mark.parametrize("keys", [{"time": "when"}, {"independent": True}])
@pytest.mark.parametrize("spell", [str, lambda code: int(code[1:])], ids=["codes", "numbers"])
def test_an_entity_stays_a_feature_of_a_model_for_the_same_ones(keys, spell):
    table = shops(60, 3)
    table = {"shop_id": [*map(spell, table["shop"])]} | without(table, "shop")
    assert "shop_id" in prepared(table, **keys).data.schema.names


@pytest.mark.parametrize(("rows", "codes"), [(240, ["one_season"]), (365, [])])
def test_under_a_year_of_history_no_other_season_was_seen(rows, codes):
    assert [note.code for note in prepared(series(rows), time="when").data.notes] == codes


def test_a_date_that_the_user_drops_still_tells_the_order():
    assert readings(series(), drop=["when"]) == [WHEN, RANDOM]


@pytest.mark.parametrize(
    ("table", "keys", "expected"),
    [
        (visits(), {"independent": True}, [RANDOM]),
        (visits(), {"split": {"test": 0.3}}, [RANDOM]),
        (independent(), {"group": "ZIP"}, [("group", "zip"), RANDOM]),
        (independent(), {"time": "birth_date"}, [("time", "birth_date"), RANDOM]),
        (independent(), {"time": "rows"}, [ROWS, RANDOM]),
    ],
)
def test_an_option_settles_the_validation(table, keys, expected):
    assert readings(table, **keys) == expected


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"group": "patinet"}, UsageError, "Did you mean 'patient'"),
        ({"group": "y"}, UsageError, "is the target, so it cannot be the --group"),
        ({"group": "arm"}, CannotTrain, "at least 3 groups"),
        ({"group": "ward"}, CannotTrain, "'ward' is empty in 88% of the rows"),
        ({"time": "arm"}, UsageError, "dates or numbers"),
        ({"time": "stage"}, CannotTrain, "--time rows"),
        ({"group": "patient", "independent": True}, UsageError, "only one of"),
        ({"group": "site", "time": "rows"}, CannotTrain, "Too few groups of 'site'"),
        ({"time": "x", "split": {"first": 100}}, UsageError, "only one of"),
    ],
)
def test_a_structure_that_cannot_be_used_is_refused(keys, error, message):
    more = {"arm": ["a", "b"] * 120, "stage": [2, 3] * 120, "site": np.repeat([*"abcd"], 60)}
    more["ward"] = [f"w{row // 6}" if row < 30 else "" for row in range(240)]
    with pytest.raises(error, match=message):
        prepared(visits() | more, **keys)


@pytest.mark.parametrize("periods", [3, 20])
def test_with_both_options_a_fold_is_fitted_on_other_groups_and_earlier_rows(periods):
    table = shuffled(shops(each=periods))
    ready = prepared(table, group="shop", time="when")
    splitter = splitter_for(ready.data, ready.data.structure)
    folds = splitter.folds()
    tested = np.concatenate([fold.test for fold in folds])
    assert sorted(tested) == np.flatnonzero(table["when"] >= min(table["when"][tested])).tolist()
    for number, outer in enumerate(folds):
        inner = splitter.inner_folds(number, few=False)
        assert {row for fold in inner for row in (*fold.train, *fold.test)} <= set(outer.train)
        for fold in (outer, *inner):
            assert set(table["shop"][fold.train]).isdisjoint(table["shop"][fold.test])
            assert max(table["when"][fold.train]) < min(table["when"][fold.test])


def test_a_model_for_later_rows_of_new_groups_is_scored_by_each_alone_too():
    model = trained(shops(wander=2), group="shop", time="when", model=LINEAR)
    scores = model.card.scores
    assert audience(scores.validation) == "later rows of new shops"
    assert option_for(scores.validation) == "--group shop --time when"
    assert [other.validation.kind for other in scores.other_scores] == ["random", "time", "group"]
    assert tomllib.loads(model.recipe).items() >= {"group": "shop", "time": "when"}.items()
    assert "shop" in model.card.inputs.ignored


def test_what_only_known_groups_have_is_dropped_unless_it_is_kept():
    table = visits()
    table["mail"] = [f"{'ab'[row % 2]}@{'x' * who}.org" for row, who in enumerate(table["patient"])]
    assert list(prepared(table, group="patient").recipe.drop) == ["patient", "mail"]
    kept = prepared(table, group="patient", columns={"patient": {}})
    assert "patient" in kept.data.schema.names


def test_a_saved_recipe_keeps_what_was_found_or_answered():
    first = prepared(series())
    assert tomllib.loads(recorded(first.recipe, None))["time"] == "when"
    assert "near each other by 'when' are alike" in str(first.data.notes[0])
    for answer in ({"group": "patient"}, {"independent": True}):
        first = prepared(visits(), **answer)
        keys = tomllib.loads(recorded(first.recipe, None))
        assert keys.items() >= answer.items()
        assert prepared(visits(), **keys).recipe.columns == first.recipe.columns


def test_many_rows_with_no_group_get_a_note():
    found = prepared(few_return(0, [""] * 200), group="customer_id")
    assert "empty in 53% of the rows" in notes_of(found)[-1]


def test_a_value_that_may_stand_for_no_group_gets_a_note():
    found = prepared(few_return(0, ["GUEST"] * 200), group="customer_id")
    assert "'GUEST' were held out as one group" in notes_of(found)[-1]


def test_a_score_without_the_groups_column_is_not_promised_for_another_model():
    scores = trained(visits(), group="patient", model=LINEAR).card.scores
    assert "may keep other columns" in [*other_readings(scores)][-1]


@pytest.mark.parametrize("option", ["group", "time"])
def test_a_second_column_for_one_option_is_refused(option):
    with pytest.raises(UsageError, match=f"--{option} takes one value"):
        TrainOptions.of({option: ["year", "month"]})


@pytest.mark.parametrize(
    ("table", "new"),
    [
        (visits(60), visits(200, seed=1)),
        (taken(series(400), slice(320)), taken(series(400), slice(320, 360))),
    ],
    ids=["new patients", "later days"],
)
def test_the_reported_error_is_that_on_new_rows_and_the_flattering_one_stands_beside_it(table, new):
    model = trained(table, model=TREES, **{} if "when" in table else {"group": "patient"})
    frame = pd.DataFrame(new).astype({"when": "datetime64[s]"} if "when" in new else {})
    real = np.sqrt(np.mean((model.pipeline.predict(frame) - new["y"]) ** 2))
    scores = model.card.scores
    assert 0.75 < scores.metrics["rmse"] / real < 2
    (usual,) = scores.other_scores
    assert usual.validation.kind == "random"
    assert usual.metrics["rmse"] < 0.7 * real
    assert model.card.rows == len(table["y"])


@pytest.mark.parametrize("seed", range(3))
def test_a_coin_toss_for_each_group_does_not_beat_the_baseline(seed):
    model = trained(coin_tosses(seed), group="file", model=TREES)
    assert model.card.scores.metrics["accuracy"] < 0.68
    assert model.card.scores.beats_baseline is False
    assert model.evidence.groups[:6] == [*["K001"] * 5, "K002"]


def test_forward_in_time_the_threshold_comes_from_later_rows_and_the_last_fit_from_all():
    table = customers(200) | {"when": days(np.arange(200))}
    model = trained(table, time="when", model={"kind": "linear"}, threshold={"min_recall": 0.9})
    held = model.evidence.held_out
    assert held.rows.tolist() == list(range(100, 200))
    assert held.fold.tolist() == np.repeat(range(5), 20).tolist()
    point = next(p for p in model.card.operating_points if p.threshold == model.card.threshold)
    actual = table["y"][100:] == "Yes"
    assert point.recall >= 0.9
    assert point.recall * actual.sum() == pytest.approx(round(point.recall * actual.sum()))
    assert model.pipeline[0].named_transformers_["numbers"][-1].n_samples_seen_ == 200


def test_no_threshold_is_sought_on_later_rows_of_one_class():
    table = customers(100)
    table["y"][45:] = "No"
    with pytest.raises(CannotTrain, match="all held-out rows are of one class"):
        trained(table, time="rows", model=LINEAR, threshold={"min_recall": 0.8})


@pytest.mark.parametrize("keys", [{"time": "rows"}, {"time": "year"}, {"group": "year"}])
@pytest.mark.parametrize("rows", [12, 120])
def test_few_rows_few_periods_and_a_column_that_starts_late_still_train(keys, rows):
    table = customers(rows) | {"year": 2021 + np.arange(rows) * 3 // rows}
    table["late"] = np.where(table["year"] == 2023, table["x"] ** 2, None)
    model = TREES if rows > 100 else {"kind": "linear"}
    assert trained(table, model=model, **keys).card.scores.validation.kind == next(iter(keys))


def test_a_year_or_a_counter_that_rises_with_time_takes_later_values_without_a_warning():
    table = series(wander=0) | {
        "total": np.arange(240) ** 2 // 7,
        "year": [2023] * 9 + [2024] * 231,
    }
    columns = {column.name: column for column in prepared(shuffled(table)).data.schema.columns}
    assert columns["total"].read(9000) == 9000
    assert columns["year"].read(2025) == 2025
    assert columns["x"].read(9).kind == "out_of_range"
    by_size = prepared(sorted_by(independent(), "x")).data.schema.columns[0]
    assert by_size.read(9).kind == "out_of_range"


def test_a_split_takes_ranges_and_categories_from_the_fitted_rows_alone():
    table = customers(100)
    table["x"][-1], table["plan"][-1] = 8, "new"
    x, plan = trained(table, split={"first": 80}, model=LINEAR).card.inputs.columns
    assert (x.low, x.high) == (table["x"][:80].min(), table["x"][:80].max())
    assert list(plan.categories) == ["basic", "plus", "pro"]


@pytest.mark.parametrize("model", [LINEAR, TREES])
def test_a_target_that_was_never_negative_gets_no_negative_prediction(model):
    x, z = np.random.default_rng(0).normal(size=(2, 200))
    counts = np.maximum(30 * (x + z), 0).round(1)
    found = trained({"x": x, "z": z, "y": counts}, model=model)
    asked = [np.array([-3.0, -2, -1, 2]), np.array([-3.0, -1, -2, 2])]
    scorer = compile_pipeline(found.pipeline, found.card.inputs, found.evidence.columns).scorer
    answers = found.pipeline.predict(pd.DataFrame({"x": asked[0], "z": asked[1]}))
    assert scorer.many(asked)[:, 0] == pytest.approx(answers)
    assert answers.min() >= 0 == found.evidence.held_out.answers.min()
    assert answers[-1] > 50
    signed = trained({"x": x, "z": z, "y": counts - 1}, model=LINEAR)
    assert signed.evidence.held_out.answers.min() < -1


def test_a_measurement_that_nearly_tells_the_class_is_no_group():
    measurements, species = load_iris(return_X_y=True)
    table = {f"x{n}": values for n, values in enumerate(measurements.T)}
    assert readings(table | {"y": species}) == [RANDOM]
