import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fitserve.errors import FitserveError, UsageError
from fitserve.publishing.saving import already_saved
from fitserve.store.folder import ModelFolder
from tests.folders import add_line, line, truncate
from tests.processes import ROOT


def test_the_first_model_stays_the_default(tmp_path):
    add_line(tmp_path, 1, name="zebra")
    add_line(tmp_path, 1, name="aardvark")
    assert ModelFolder(tmp_path).default() == "zebra"


def test_a_version_held_back_says_how_to_promote_it(tmp_path):
    add_line(tmp_path, 1)
    published = add_line(tmp_path, 2, promote=False)
    assert ModelFolder(tmp_path).live("line") == 1
    assert f"fitserve promote line 2 --models {tmp_path}" in published.message


def test_only_a_sound_version_counts_as_already_trained(tmp_path):
    add_line(tmp_path, 1)
    assert already_saved(ModelFolder(tmp_path), "line", "slope 1").version == 1
    truncate(tmp_path / "line/1/weights.npz")
    assert already_saved(ModelFolder(tmp_path), "line", "slope 1") is None


@pytest.mark.parametrize("name", ["..", "../x", "a/b", "/tmp/x", "", ".lock", "live.txt", "a\n"])
def test_a_name_cannot_leave_the_folder(tmp_path, name):
    with pytest.raises(UsageError):
        add_line(tmp_path / "models", 1, name=name)
    assert list(tmp_path.iterdir()) == []


def test_saves_at_the_same_time_each_get_a_whole_version(tmp_path):
    line(1)
    with ThreadPoolExecutor(8) as pool:
        versions = [p.version for p in pool.map(lambda _: add_line(tmp_path, 1), range(8))]
    assert sorted(versions) == [*range(1, 9)]
    assert [ModelFolder(tmp_path).open("line", number).number for number in versions] == versions
    assert ModelFolder(tmp_path).live("line") == 8


def test_a_full_disk_leaves_the_folder_as_it_was(tmp_path):
    add_line(tmp_path, 1)
    line(2)
    before = sorted(tmp_path.rglob("*"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**26, limits[1]))
    try:
        with pytest.raises(FitserveError, match=r"Could not save into .* File too large"):
            add_line(tmp_path, 2, extras={"report.html": b"", "model.joblib": bytes(2**26 + 1)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(tmp_path.rglob("*")) == before
    assert ModelFolder(tmp_path).open("line").number == 1


KILLED_SAVES = """
import itertools, os, signal, sys
from tests.folders import ModelFolder, add_line, line

line(2)
for survived in itertools.count():
    if (child := os.fork()) == 0:
        steps = itertools.count()
        def hook(event, _):
            if event in ("open", "os.rename", "os.mkdir") and next(steps) == survived:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        add_line(sys.argv[1], 2)
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    folder = ModelFolder(sys.argv[1])
    for version in [None, *folder.versions("line")]:
        folder.open("line", version)
    if status != signal.SIGKILL:
        print(survived, status)
        break
"""


@pytest.mark.slow
def test_kill_9_at_any_step_of_a_save_damages_nothing(tmp_path):
    add_line(tmp_path, 1)
    done = subprocess.run(
        [sys.executable, "-c", KILLED_SAVES, tmp_path],
        cwd=ROOT,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    kills, status = map(int, done.stdout.split())
    assert (kills > 10, status) == (True, 0)
    assert not list(tmp_path.glob("line/.writing-*/"))
