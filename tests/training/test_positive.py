import tomllib
from types import SimpleNamespace

import numpy as np
import pytest

from fitserve.tables.table import Table
from fitserve.training.preparation.prepare import prepare
from fitserve.training.recipe.reading import recorded
from tests.training.made_up import LINEAR, notes_of, prepared, recipe, trained

X = np.random.default_rng(0).normal(size=200).round(3)
RARE = X + np.random.default_rng(1).normal(size=200) > 1


def labelled(rare, common):
    return {"x": X.tolist(), "y": np.where(RARE, rare, common).tolist()}


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("fraud", "legit", "fraud"),
        ("spam", "ham", "spam"),
        (1, 2, 1),
        (0, 1, 1),
        (-1, 1, 1),
        ("No", "Yes", "Yes"),
        ("nein", "ja", "ja"),
        (False, True, True),
        ("negative", "positive", "positive"),
    ],
)
def test_the_positive_class_is_the_rarer_unless_the_labels_say_which(rare, common, positive):
    assert prepared(labelled(rare, common)).recipe.threshold.positive == positive


def test_of_two_equal_classes_the_last_is_positive():
    assert prepared({"x": X, "y": ["cat", "dog"] * 100}).recipe.threshold.positive == "dog"


def test_a_least_precision_aims_at_the_rarer_class_and_says_so():
    model = trained(labelled("fraud", "legit"), model=LINEAR, threshold={"min_precision": 0.7})
    assert model.card.positive_class == "fraud"
    assert "for the class 'fraud', the rarer one" in notes_of(model)[0]


def test_a_saved_recipe_keeps_its_positive_class_when_the_other_becomes_the_rarer():
    keys = tomllib.loads(recorded(prepared(labelled("fraud", "legit")).recipe, None))
    assert prepared(labelled("legit", "fraud"), **keys).recipe.threshold.positive == "fraud"


def test_a_saved_recipe_that_names_no_positive_class_keeps_the_last_and_says_so():
    keys = {"task": "classification", "other_columns": "drop", "columns": {"x": {"type": "number"}}}
    found = prepared(labelled("fraud", "legit"), **keys, threshold={"value": 0.8})
    assert found.recipe.threshold.positive == "legit"
    assert "--positive 'fraud'" in notes_of(found)[0]


def test_a_retrain_keeps_the_live_versions_positive_class_unless_it_is_told():
    table = Table.of(labelled("fraud", "legit"))
    live = SimpleNamespace(
        classes=("fraud", "legit"),
        positive_class="legit",
        inputs=prepared(labelled("fraud", "legit")).data.schema,
    )
    found = prepare(table, recipe(), live)
    assert found.recipe.threshold.positive == "legit"
    assert (
        "as in the live version. To aim at the other, give --positive 'fraud'" in notes_of(found)[0]
    )
    told = prepare(table, recipe(threshold={"positive": "FRAUD"}), live)
    assert (told.recipe.threshold.positive, notes_of(told)) == ("fraud", [])
