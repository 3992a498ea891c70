"""With only --target, each public file gives a model as good as a careful person's."""

import pytest

from fitserve.options import TrainOptions
from fitserve.store.folder import ModelFolder
from fitserve.training.recipe.options import recipe_for
from fitserve.training.run import run_recipe
from tests.training.real_files import REAL_FILES

pytestmark = pytest.mark.slow

TYPES = {
    "wild/telco_churn.csv": {"TotalCharges": "number"},
    "wild/kaggle_iris.csv": {"PetalWidthCm": "number"},
}


@pytest.mark.parametrize("file", REAL_FILES, ids=lambda file: file.name)
def test_a_real_file_reaches_its_score(file, data_file, tmp_path):
    options = TrainOptions(target=file.target, task=file.task, independent=bool(file.independent))
    manifest = run_recipe(
        recipe_for(data_file(file.name), options), ModelFolder(tmp_path), print
    ).manifest
    types = {column.name: column.type for column in manifest.inputs.columns}
    assert manifest.rows == file.rows
    assert file.low <= manifest.scores.metrics[file.metric] <= file.high
    assert manifest.scores.beats_baseline
    assert file.dropped <= {column.name for column in manifest.dropped}
    assert TYPES.get(file.name, {}).items() <= types.items()
    if "spam" in file.name.lower():
        assert list(types.values()) == ["text"]


def test_cars_score_lower_on_later_years_than_on_random_folds(data_file, tmp_path):
    recipe = recipe_for(data_file("wild/mpg.csv"), TrainOptions(target="mpg", time="model_year"))
    scores = run_recipe(recipe, ModelFolder(tmp_path), print).manifest.scores
    assert (scores.validation.kind, scores.validation.column) == ("time", "model_year")
    assert 0.5 < scores.metrics["r2"] < scores.other_scores[0].metrics["r2"]
