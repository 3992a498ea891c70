from pathlib import Path

import pytest

from fitserve.publishing.promotion import objections, review
from fitserve.publishing.versions import add_version
from fitserve.schema.columns import CategoryColumn, NumberColumn, Schema
from fitserve.store.folder import ModelFolder
from fitserve.store.manifest import RANDOM, OtherScores, Validation
from fitserve.store.recipe import SavedRecipe
from fitserve.store.version import Version
from tests.folders import SCORES, add_line, line

AGE = NumberColumn(name="age", low=1, high=9, minimum=0, nullable=True)
CITY = CategoryColumn(name="city", categories=["Oslo", "Rome"], closed=True)


def manifest(*columns, ignored=("id",), scores=None, **changes):
    inputs = Schema(columns=columns or (AGE, CITY), ignored=ignored)
    facts = {"task_name": "classification", "classes": (0, 1), "positive_class": 1}
    facts |= {"inputs": inputs, "scores": SCORES.model_copy(update=scores)}
    return line(1)[0].model_copy(update=facts | changes)


def reviewed(live, new):
    """From the manifests alone."""
    return review(Version("m", 1, Path("absent"), live, None), new, SavedRecipe(), None)


def changed(column, **changes):
    return type(column)(**column.model_dump() | changes)


@pytest.mark.parametrize(
    ("arguments", "changes", "reason"),
    [
        ([AGE], {}, "lacks the fields 'city'"),
        ([AGE, CITY, changed(AGE, name="size")], {}, "adds the fields 'size'"),
        ([CITY, AGE], {}, "another order"),
        ([changed(AGE, type="integer"), CITY], {}, "'age' has the type integer"),
        ([changed(AGE, nullable=False), CITY], {}, "'age' may no longer be missing"),
        ([changed(AGE, above=0), CITY], {}, "stricter bounds"),
        ([changed(AGE, maximum=120), CITY], {}, "stricter bounds"),
        ([AGE, changed(CITY, categories=["Oslo"])], {}, "no longer takes 'Rome'"),
        ([], {"ignored": ()}, "refuses the fields 'id'"),
        ([], {"classes": (False, True)}, "its classes"),
        ([], {"target": "upgraded"}, "it predicts 'upgraded', not 'y'"),
        ([], {"positive_class": 0}, "positive class"),
        ([], {"compiled": False}, "--trust-pickles"),
        ([], {"task_name": "regression", "classes": None}, "it is a regression"),
        ([], {"scores": {"beats_baseline": False}}, "no better than the baseline"),
        ([], {"scores": {"beats_baseline": None}}, "no scores on unseen rows"),
        ([], {"scores": {"metrics": {"r2": 0.84}}}, "0.840 against 0.900"),
    ],
)
def test_a_version_that_could_break_callers_is_objected_to(arguments, changes, reason):
    [objection] = reviewed(manifest(), manifest(*arguments, **changes)).objections
    assert reason in objection


def test_a_change_of_unit_is_objected_to():
    live, new = (manifest(changed(AGE, unit=unit)) for unit in ("years", "months"))
    assert objections(live, new) == ["'age' no longer takes values in 'years'"]


def test_a_version_that_asks_less_and_scores_within_the_spread_is_not():
    looser = changed(AGE, minimum=-1, low=5), changed(CITY, categories=["oslo"], closed=False)
    assert (
        reviewed(manifest(), manifest(*looser, scores={"metrics": {"r2": 0.86}})).objections == ()
    )


def by_city(*columns, at_random=0.9, **changes):
    others = (OtherScores(validation=RANDOM, metrics={"r2": at_random}),)
    scores = {"validation": Validation(kind="group", column="city"), "metrics": {"r2": 0.3}}
    return manifest(*columns, scores=scores | {"other_scores": others}, **changes)


def test_a_stricter_validation_is_compared_like_with_like():
    verdict = reviewed(manifest(), by_city(data_sha256="more"))
    assert (verdict.objections, "for rows like these" in verdict.remark) == ((), True)
    [objection] = reviewed(manifest(), by_city(at_random=0.5, data_sha256="more")).objections
    assert "0.500 against 0.900" in objection


def test_a_stricter_validation_may_retire_its_own_column_and_no_other():
    verdict = reviewed(manifest(), by_city(AGE, ignored=("id", "city"), at_random=0.3))
    assert (verdict.objections, "It ignores 'city'" in verdict.remark) == ((), True)
    [objection] = reviewed(manifest(), by_city(CITY, ignored=("id", "age"))).objections
    assert "lacks the fields 'age'" in objection


def test_an_objection_keeps_the_live_version_and_is_told(tmp_path):
    add_line(tmp_path, 1)
    better, files = line(2)
    worse = better.model_copy(update={"scores": SCORES.model_copy(update={"metrics": {"r2": 0}})})
    published = add_version(ModelFolder(tmp_path), "line", worse, files, {})
    assert (published.live, ModelFolder(tmp_path).live("line")) == (False, 1)
    assert "its r2 is 0.000 against 0.900" in published.message
