import hashlib
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fitserve
from fitserve.errors import DamagedModel
from tests.folders import add_line, truncate


@pytest.fixture
def version(tmp_path):
    add_line(tmp_path, 1)
    return tmp_path / "line/1"


def rewrite(version, name, content):
    """Change a file and its checksum with it, as whoever can write to the folder could."""
    (version / name).write_bytes(content)
    checksums = json.loads((version / "checksums.json").read_text())
    checksums[name] = hashlib.sha256(content).hexdigest()
    (version / "checksums.json").write_text(json.dumps(checksums))


def load(version):
    return fitserve.load("line", version.parents[1])


@pytest.mark.parametrize("damage", [truncate, Path.unlink])
@pytest.mark.parametrize("name", ["manifest.json", "plan.json", "weights.npz", "checksums.json"])
def test_a_damaged_file_is_named(version, name, damage):
    damage(version / name)
    with pytest.raises(DamagedModel, match=name):
        load(version)


def test_a_newer_format_is_refused_by_name(version):
    rewrite(version, "manifest.json", b'{"format": 99}')
    with pytest.raises(DamagedModel, match=r"has format 99, .* Upgrade fitserve"):
        load(version)


def test_a_plan_that_gives_other_answers_is_refused(version):
    add_line(version.parents[1], 2, promote=False)
    for name in ("plan.json", "weights.npz"):
        rewrite(version, name, (version.parent / "2" / name).read_bytes())
    with pytest.raises(DamagedModel, match="does not give the answers"):
        load(version)


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


def test_no_pickle_in_the_folder_is_ever_opened(version, tmp_path):
    trap = Trap(tmp_path / "opened")
    rewrite(version, "model.joblib", pickle.dumps(trap))
    assert load(version).predict({"x": 2})["prediction"] == pytest.approx(2)

    archive = io.BytesIO()
    with np.load(version / "weights.npz") as weights:
        np.savez(archive, **{name: np.array([trap]) for name in weights.files})
    for content in (archive.getvalue(), pickle.dumps(trap)):
        rewrite(version, "weights.npz", content)
        with pytest.raises(DamagedModel):
            load(version)
    assert not trap.marker.exists()
