"""The three shipped recipes, trained afresh."""

import json

import pytest

from fitserve.store.folder import ModelFolder
from tests.processes import fitserve

pytestmark = pytest.mark.slow


def test_the_examples_reach_their_scores_and_training_again_writes_nothing(data_file, tmp_path):
    data_file("titanic.csv")
    data_file("SMSSpamCollection")
    done = fitserve("train", "--examples", "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    iris, titanic, spam = json.loads(done.stdout)["models"]
    assert iris["metrics"]["accuracy"] >= 0.95
    assert titanic["metrics"]["accuracy"] >= 0.80
    assert titanic["metrics"]["roc_auc"] >= 0.85
    assert spam["metrics"]["mcc"] >= 0.94
    assert "equal rows in one fold" in spam["method"]
    assert (titanic["classes"], spam["classes"]) == (["died", "survived"], ["ham", "spam"])

    again = fitserve("train", "--examples", "--json", cwd=tmp_path)
    folder = ModelFolder(tmp_path / "models")
    assert again.stdout == done.stdout
    assert [folder.versions(name) for name in folder.names()] == [[1]] * 3
    assert folder.default() == "iris"
    assert sum(path.stat().st_size for path in folder.path.rglob("*")) < 5_000_000
