import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.processes import ROOT

SPAM = (
    "import fitserve; print(fitserve.load('spam', {!r}).predict({{'text': 'WIN £900! Txt 8000'}}))"
)


def score_spam(package_folder):
    command = [sys.executable, "-c", SPAM.format(str(ROOT / "models"))]
    return subprocess.run(command, cwd=package_folder, capture_output=True, text=True)


def test_kernels_from_before_a_change_of_the_c_are_not_loaded(tmp_path):
    shutil.copytree(ROOT / "app/fitserve", tmp_path / "fitserve")
    with (tmp_path / "fitserve/scoring/kernels/terms.c").open("a") as source:
        source.write("\n")
    assert "their source has changed. Install fitserve again" in score_spam(tmp_path).stderr


@pytest.mark.slow
def test_an_sdist_becomes_a_wheel_where_there_is_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    assert "-py3-none-" in wheel.name
    assert not wheel.name.endswith("-any.whl")
    shutil.unpack_archive(wheel, tmp_path / "unpacked", "zip")
    with zipfile.ZipFile(wheel) as files:
        [library] = (name for name in files.namelist() if name.endswith(".so"))
        assert b"GCC:" not in files.read(library)
    assert score_spam(tmp_path / "unpacked").stdout == score_spam(ROOT / "app").stdout != ""
