import hashlib
import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import fitserve
from fitserve.errors import DamagedModel
from fitserve.store.folder import ModelFolder
from tests.folders import add_line, truncate
from tests.monitoring.loans import loans, train
from tests.processes import ROOT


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


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(ROOT / "tests/released/models/loans", tmp_path / "loans") / "1"


def first_histogram(profile, column):
    return profile["columns"][column]["histograms"][0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda profile: profile["columns"].pop(1),
        lambda profile: profile["columns"].reverse(),
        lambda profile: profile["columns"][0]["histograms"].clear(),
        lambda profile: first_histogram(profile, 1)["edges"].pop(),
        lambda profile: first_histogram(profile, 1)["edges"].reverse(),
        lambda profile: first_histogram(profile, 1).update(measure="length"),
        lambda profile: first_histogram(profile, 2)["codes"].pop(),
        lambda profile: first_histogram(profile, 2).update(codes=[0, 1, 2, 3, 4, 70]),
        lambda profile: first_histogram(profile, 2).update(codes=[0] * 6, bins=[]),
        lambda profile: profile["predictions"]["histograms"][0].update(codes=[0]),
        lambda profile: profile.clear(),
    ],
)
def test_a_profile_with_no_checksum_must_fit_the_columns(released, damage):
    profile = json.loads((released / "profile.json").read_bytes())
    damage(profile)
    (released / "profile.json").write_text(json.dumps(profile))
    folder = ModelFolder(released.parents[1])
    for check in (folder.open, folder.promote):
        with pytest.raises(DamagedModel, match=r"profile\.json .* or delete it"):
            check("loans", 1)
    (released / "profile.json").unlink()
    folder.promote("loans", 1)


def test_a_recipe_with_no_checksum_must_be_readable(released):
    (released / "recipe.toml").write_text("threshold = [")
    with pytest.raises(DamagedModel, match=r"recipe\.toml"):
        ModelFolder(released.parents[1]).promote("loans", 1)


@pytest.mark.parametrize("name", ["profile.json", "report.html", "recipe.toml"])
def test_every_file_that_the_server_reads_has_a_checksum(tmp_path, name):
    train(loans(100), models := tmp_path / "models")
    with (models / "loans/1" / name).open("a") as file:
        file.write("\n")
    with pytest.raises(DamagedModel, match=f"{name} does not match its checksum"):
        ModelFolder(models).promote("loans", 1)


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
