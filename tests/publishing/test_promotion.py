from pathlib import Path

import pytest

from fitserve.publishing.context import Context
from fitserve.publishing.promotion import review
from fitserve.publishing.saving import add_version
from fitserve.schema.columns import CategoryColumn, NumberColumn, Schema
from fitserve.store.folder import ModelFolder
from fitserve.store.manifest import RANDOM, OtherScores, Validation
from fitserve.store.version import SavedRecipe
from tests.folders import SCORES, add_line, line

AGE = NumberColumn(name="age", low=1, high=9, minimum=0, nullable=True)
CITY = CategoryColumn(name="city", categories=["Oslo", "Rome"], closed=True)
MCC = SCORES.model_copy(update={"metrics": {"mcc": 0.9}, "spread": {"mcc": 0.05}})


def manifest(*columns, ignored=("id",), scores=None, **changes):
    inputs = Schema(columns=columns or (AGE, CITY), ignored=ignored)
    facts = {"task_name": "classification", "classes": (0, 1), "positive_class": 1}
    facts |= {"inputs": inputs, "scores": MCC.model_copy(update=scores)}
    return line(1)[0].model_copy(update=facts | changes)


def reviewed(live, new, action="hold back", **more):
    """From the manifests alone."""
    findings = review(Context(live, new, Path("absent"), **more))
    return {each.code: each.message for each in findings if each.action == action}


def changed(column, **changes):
    return type(column)(**column.model_dump() | changes)


@pytest.mark.parametrize(
    ("arguments", "changes", "code", "reason"),
    [
        ([AGE], {}, "fields_lost", "lacks the fields 'city'"),
        ([AGE, CITY, changed(AGE, name="size")], {}, "fields_added", "adds the fields 'size'"),
        ([CITY, AGE], {}, "fields_reordered", "another order"),
        ([changed(AGE, type="integer"), CITY], {}, "field_stricter", "'age' has the type integer"),
        (
            [changed(AGE, nullable=False), CITY],
            {},
            "field_stricter",
            "'age' may no longer be missing",
        ),
        ([changed(AGE, above=0), CITY], {}, "field_stricter", "stricter bounds"),
        ([changed(AGE, maximum=120), CITY], {}, "field_stricter", "stricter bounds"),
        ([AGE, changed(CITY, categories=["Oslo"])], {}, "field_stricter", "no longer takes 'Rome'"),
        ([], {"ignored": ()}, "fields_refused", "refuses the fields 'id'"),
        ([], {"classes": (False, True)}, "target_changed", "its classes"),
        ([], {"target": "upgraded"}, "target_changed", "it predicts 'upgraded', not 'y'"),
        ([], {"positive_class": 0}, "target_changed", "positive class"),
        ([], {"compiled": False}, "uncompiled", "--trust-pickles"),
        ([], {"task_name": "regression", "classes": None}, "target_changed", "it is a regression"),
        (
            [],
            {"scores": {"beats_baseline": False}},
            "below_baseline",
            "no better than the baseline",
        ),
        ([], {"scores": {"beats_baseline": None}}, "no_scores", "no scores on unseen rows"),
        ([], {"scores": {"metrics": {"mcc": 0.84}}}, "worse_score", "0.840 against 0.900"),
    ],
)
def test_a_version_that_could_break_callers_is_objected_to(arguments, changes, code, reason):
    found = reviewed(manifest(), manifest(*arguments, **changes))
    assert (list(found), reason in found[code]) == ([code], True)


def test_a_change_of_unit_is_objected_to():
    live, new = (manifest(changed(AGE, unit=unit)) for unit in ("years", "months"))
    assert reviewed(live, new) == {"field_stricter": "'age' no longer takes values in 'years'"}


def test_a_version_that_asks_less_and_scores_within_the_spread_is_not():
    looser = changed(AGE, minimum=-1, low=5), changed(CITY, categories=["oslo"], closed=False)
    assert reviewed(manifest(), manifest(*looser, scores={"metrics": {"mcc": 0.86}})) == {}


def by_city(*columns, at_random=0.9, **changes):
    others = (OtherScores(validation=RANDOM, metrics={"mcc": at_random}),)
    scores = {"validation": Validation(kind="group", column="city"), "metrics": {"mcc": 0.3}}
    return manifest(*columns, scores=scores | {"other_scores": others}, **changes)


def test_a_stricter_validation_is_compared_like_with_like():
    both = manifest(), by_city(data_sha256="more")
    assert reviewed(*both) == {}
    assert "for rows like these" in reviewed(*both, "note")["comparison"]
    [objection] = reviewed(manifest(), by_city(at_random=0.5, data_sha256="more")).values()
    assert "0.500 against 0.900" in objection


def test_a_stricter_validation_may_retire_its_own_column_and_no_other():
    both = manifest(), by_city(AGE, ignored=("id", "city"), at_random=0.3)
    assert reviewed(*both) == {}
    assert "It ignores 'city'" in reviewed(*both, "note")["field_retired"]
    [objection] = reviewed(manifest(), by_city(CITY, ignored=("id", "age"))).values()
    assert "lacks the fields 'age'" in objection


def test_an_objection_keeps_the_live_version_and_is_told(tmp_path):
    add_line(tmp_path, 1)
    better, files = line(2)
    worse = better.model_copy(update={"scores": SCORES.model_copy(update={"metrics": {"r2": 0}})})
    published = add_version(ModelFolder(tmp_path), "line", worse, files)
    assert (published.live, ModelFolder(tmp_path).live("line")) == (False, 1)
    assert "its r2 is 0.000 against 0.900" in published.message
    assert [each.code for each in published.findings] == ["worse_score", "comparison"]


def test_a_default_threshold_may_move_and_one_that_is_asked_for_may_not():
    live, found = manifest(), manifest(threshold=0.07)
    assert reviewed(live, found) == reviewed(found, live) == {}
    assert reviewed(live, manifest(threshold=0.5), recipe=asking(0.5)) == {}
    assert [*reviewed(live, found, recipe=asking(0.07))] == ["decision_changed"]
    assert [*reviewed(found, manifest(threshold=0.5), recipe=asking(0.5))] == ["decision_changed"]
    assert [*reviewed(manifest(scores={"metrics": {}}), found)] == ["decision_changed"]


def asking(threshold):
    return SavedRecipe(threshold={"value": threshold})
