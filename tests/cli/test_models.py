import json

import pytest

from tests.folders import add_line, truncate
from tests.processes import fitserve


@pytest.fixture
def home(tmp_path):
    add_line(tmp_path / "models", 1)
    add_line(tmp_path / "models", 2, promote=False)
    return tmp_path


def test_models_lists_the_live_version_and_a_name_lists_them_all(home):
    [heads, only] = fitserve("models", cwd=home).stdout.splitlines()
    assert only.split()[:4] == ["line", "1", "live,", "default"]
    assert only.endswith("r2 0.900")
    assert heads.split()[-3:] == ["threshold", "validation", "scores"]
    assert fitserve("promote", "line", 2, cwd=home).returncode == 0
    listed = json.loads(fitserve("models", "line", "--json", cwd=home).stdout)["models"]
    assert [(model["version"], model["live"]) for model in listed] == [(1, False), (2, True)]


def test_a_damaged_version_is_listed_as_such_and_cannot_be_promoted(home):
    truncate(home / "models/line/2/plan.json")
    listing = fitserve("models", "line", cwd=home)
    assert (listing.returncode, "not live, damaged" in listing.stdout) == (1, True)
    done = fitserve("promote", "line", 2, cwd=home)
    assert (done.returncode, "plan.json" in done.stderr) == (1, True)
    assert (home / "models/line/live.txt").read_text() == "1\n"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["promote", "line", "9"], 1, "Its versions are 1, 2"),
        (["promote", "../models/line", "2"], 1, "The models are 'line'"),
        (["promote", "line"], 2, "Missing argument"),
        (["serve", "--workers", "0"], 2, "--workers (FITSERVE_WORKERS)"),
        (["serve", "--default-model", "lime"], 1, "The models are 'line'"),
    ],
)
def test_a_mistake_says_what_there_is(home, arguments, status, words):
    done = fitserve(*arguments, cwd=home)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr
