"""The guides that need only a small public table run as written, and print what they say."""

import re

import pytest

from tests.guides import follow
from tests.processes import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("page", "files"),
    [
        ("quickstart.md", {"penguins.csv": "wild/penguins.csv"}),
        ("scoring.md", {"mpg.csv": "wild/mpg.csv"}),
        ("importing.md", {}),
        ("decisions.md", {}),
    ],
)
def test_a_guide_can_be_followed(page, files, data_file, tmp_path):
    follow(page, tmp_path, downloads={name: data_file(file) for name, file in files.items()})


def test_the_guide_to_training_can_be_followed_with_its_notebook(data_file, tmp_path, monkeypatch):
    passengers = data_file("wild/kaggle_titanic_train.csv")
    follow("training.md", tmp_path, downloads={"train.csv": passengers})
    [cell] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.S)
    monkeypatch.chdir(tmp_path)
    exec(cell, {})
    assert (tmp_path / "models/survived/1/report.html").is_file()
