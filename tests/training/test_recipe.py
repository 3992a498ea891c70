import re
import tomllib

import pytest

from fitserve.errors import UsageError
from fitserve.options import TrainOptions
from fitserve.tables.table import Table
from fitserve.training.recipe.options import recipe_for
from fitserve.training.recipe.reading import checked, recorded
from fitserve.training.recipe.roles import with_real_names
from tests.training.made_up import customers, prepared, recipe


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"modle": {}}, "'modle' is not a recipe key. Did you mean 'model'?"),
        (
            {"model": {"penalti": "l1"}},
            "'model.penalti' is not a recipe key. Did you mean 'penalty'",
        ),
        (
            {"columns": {"x": {"minimun": 0}}},
            "'columns.x.minimun' is not a recipe key. Did you mean",
        ),
        ({"split": {"test": 0.3, "target": "y"}}, "'target' belongs above the first table"),
        ({"polynomial": 2}, "'polynomial' belongs under [features]"),
        ({"model": {"kind": "linear", "C": -1}}, "'model.C' cannot be -1"),
        ({"model": {"kind": "forest"}}, "'model.kind' cannot be 'forest'"),
        ({"model": {"C": 1}}, "'C' needs kind = \"linear\""),
        ({"model": {"kind": "linear", "penalty": "l1", "solver": "lbfgs"}}, 'solver = "saga"'),
        ({"data": {"url": "http://127.0.0.1/x.csv"}}, "'url' needs 'sha256'"),
        ({"data": {}}, "exactly one of 'path', 'url' and 'sklearn'"),
        ({"threshold": {"value": 0.2, "min_recall": 0.9}}, "only one of"),
        ({"split": {}}, "either 'test'"),
    ],
)
def test_a_faulty_recipe_is_refused_by_its_key(keys, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        recipe(**keys)


def test_a_file_that_is_not_toml_is_refused_with_its_line(tmp_path):
    (tmp_path / "r.toml").write_text('target = "y"\nname = oops\n')
    with pytest.raises(UsageError, match=r"not valid TOML.*line 2"):
        recipe_for(tmp_path / "r.toml", TrainOptions())


def test_a_recipe_finds_its_data_from_its_own_folder_and_takes_its_name(tmp_path):
    (tmp_path / "Churn 2.toml").write_text('target = 3\n[data]\npath = "in/t.csv"\n')
    found = recipe_for(tmp_path / "Churn 2.toml", TrainOptions())
    assert (found.name, found.target, found.data.path) == ("churn-2", "3", tmp_path / "in/t.csv")


def test_options_overrule_a_recipe(tmp_path):
    (tmp_path / "r.toml").write_text(
        'target = "y"\ndrop = ["a"]\n[data]\npath = "t.csv"\n[columns]\nb = {}\nc = {minimum = 0}\n'
        '[threshold]\npositive = "No"\nvalue = 0.3\n'
    )
    options = TrainOptions(keep=["a"], drop=["b"], type=["c=integer"], min_recall=0.9)
    found = recipe_for(tmp_path / "r.toml", options)
    assert (set(found.columns), set(found.drop)) == ({"a", "c"}, {"b"})
    assert (found.columns["c"].type, found.columns["c"].minimum) == ("integer", 0)
    assert found.threshold.given() == {"positive": "No", "min_recall": 0.9}


def test_a_recorded_recipe_gives_the_same_columns_again():
    columns = customers() | {
        "id": range(300),
        'a "b".c': [row % 7 for row in range(300)],
        "day": [f"{13 + row % 15}/02/2024" for row in range(300)],
        "member": ["yes", "no", None] * 100,
    }
    first = prepared(columns, target="Y")
    keys = tomllib.loads(recorded(first.recipe, None))
    assert keys["drop"] == {"id": "a row number or identifier"}
    assert checked(keys, "r.toml").data.path.is_absolute()
    assert prepared(columns, **keys).data.schema == first.data.schema


TABLE = Table.of({name: ["1"] for name in ("Shop ID", "Week", "x", "y")})


def test_every_role_takes_a_name_in_any_case_or_a_position():
    given = recipe(target="last", id="shop id", group=1, time="WEEK", columns={"X": {}})
    found = with_real_names(given, TABLE, "t.csv")
    named = [found.target, found.id, found.group, found.time, *found.columns]
    assert named == ["y", "Shop ID", "Shop ID", "Week", "x"]
    assert with_real_names(recipe(time="rows"), TABLE, "t.csv").time == "rows"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"time": "Y"}, "'y' is the target, so it cannot be the --time"),
        ({"drop": ["last"]}, "'y' is the target, so it cannot be dropped"),
        ({"id": "x", "columns": {"X": {}}}, "'x' is the --id, so it cannot be kept"),
        ({"drop": ["x"], "columns": {"3": {}}}, "'x' is dropped, so it cannot be kept"),
        ({"group": "shop_id"}, "'shop_id' is not in t.csv. Did you mean 'Shop ID'"),
    ],
)
def test_a_column_cannot_have_roles_that_contradict_each_other(keys, message):
    with pytest.raises(UsageError, match=message):
        with_real_names(recipe(**keys), TABLE, "t.csv")


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ({"time": "week"}, {"x", "shop"}),
        ({"time": "week", "group": "shop"}, {"x"}),
        ({"time": "week", "drop": ["SHOP"]}, {"x"}),
        ({"id": "X"}, set()),
    ],
)
def test_a_saved_recipes_features_follow_the_roles_that_options_give(tmp_path, options, features):
    (tmp_path / "r.toml").write_text(
        'target = "y"\ntask = "regression"\nother_columns = "drop"\ngroup = "shop"\n'
        '[data]\npath = "t.csv"\n[columns]\nx = {}\n[drop]\nshop = "names the groups"\n'
    )
    found = recipe_for(tmp_path / "r.toml", TrainOptions(**options))
    assert (set(found.columns), "shop" in found.drop) == (features, "shop" not in features)
