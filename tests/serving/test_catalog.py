import gc
import shutil
import weakref
from unittest import mock

import pytest

from fitserve.errors import NotFound, Unavailable
from fitserve.scoring.text import WordCharacters
from fitserve.serving.catalog import SPARE_VERSIONS
from fitserve.serving.worker import Worker
from fitserve.settings import read_settings
from fitserve.store.folder import ExampleFolder, ModelFolder
from tests.folders import add_line, truncate
from tests.processes import Server, eventually, fitserve


def answer(server, path="/predict"):
    """The version that answered, having checked that the answer is that version's."""
    body = server.http.post(path, json={"x": 1}).raise_for_status().json()
    assert body["prediction"] == pytest.approx(body["version"])
    return body["version"]


def catalog_of(path):
    return Worker(read_settings(models=path)).catalog


def test_a_running_server_follows_new_versions_rollbacks_and_models(tmp_path):
    add_line(tmp_path, 1)
    with Server("--models", tmp_path) as server:
        add_line(tmp_path, 2)
        eventually(lambda: answer(server) == 2)
        assert answer(server, "/models/line/versions/1/predict") == 1

        assert fitserve("promote", "line", 1, "--models", tmp_path).returncode == 0
        eventually(lambda: answer(server) == 1)

        add_line(tmp_path, 1, name="another")
        eventually(lambda: server.http.get("/models/another").is_success)
        assert "/models/another/predict" in server.http.get("/openapi.json").json()["paths"]
        assert server.http.post("/predict", json={"x": 1}).json()["model"] == "line"


def test_a_damaged_version_leaves_the_old_one_serving_until_it_is_mended(tmp_path):
    add_line(tmp_path, 1)
    add_line(tmp_path, 2, promote=False)
    weights = tmp_path / "line/2/weights.npz"
    whole = weights.read_bytes()
    with Server("--models", tmp_path) as server:
        truncate(weights)
        (tmp_path / "line/live.txt").write_text("2")
        failing = 'fitserve_reload_failing{model="line",reason="checksum"} 1'
        eventually(lambda: failing in server.http.get("/metrics").text)
        eventually(lambda: f"{weights} does not match its checksum" in server.log)
        assert answer(server) == 1
        assert (
            'reload_failures_total{model="line",reason="checksum"} 1'
            in server.http.get("/metrics").text
        )

        named = server.http.post("/models/line/versions/2/predict", json={"x": 1})
        assert (named.status_code, str(tmp_path) in named.text) == (409, False)

        weights.write_bytes(whole)
        eventually(lambda: answer(server) == 2)
        eventually(lambda: failing not in server.http.get("/metrics").text)


def test_a_process_that_starts_on_a_damaged_version_serves_the_one_before(tmp_path):
    add_line(tmp_path, 1)
    add_line(tmp_path, 2)
    truncate(tmp_path / "line/2/plan.json")
    catalog = catalog_of(tmp_path)
    catalog.refresh()
    assert (catalog.get().version, catalog.failures["line"].kind) == (1, "checksum")


def test_a_model_trained_again_under_the_same_number_is_reloaded(tmp_path):
    add_line(tmp_path, 1)
    catalog = catalog_of(tmp_path)
    shutil.rmtree(tmp_path / "line")
    add_line(tmp_path, 2)
    catalog.refresh()
    assert catalog.get().manifest.fingerprint == "slope 2"


def test_a_removed_model_is_dropped_but_a_vanished_folder_drops_nothing(tmp_path):
    folder = tmp_path / "models"
    add_line(folder, 1)
    add_line(folder, 1, name="other")
    catalog = catalog_of(folder)
    for gone in (folder / "other", folder):
        shutil.rmtree(gone)
        catalog.refresh()
        assert list(catalog.live) == ["line"]


def test_the_only_model_is_retired_when_deleted_and_its_successor_is_served(tmp_path):
    add_line(tmp_path, 1)
    worker = Worker(read_settings(models=tmp_path))
    shutil.rmtree(tmp_path / "line")
    worker.catalog.refresh()
    with pytest.raises(NotFound):
        worker.catalog.get("line")
    with pytest.raises(Unavailable):
        worker.check_ready()
    add_line(tmp_path, 2)
    worker.catalog.refresh()
    assert worker.catalog.get("line", 1).manifest.fingerprint == "slope 2"


def test_a_deleted_model_is_retired_though_one_that_is_not_live_took_its_place_unseen(tmp_path):
    add_line(tmp_path, 1)
    catalog = catalog_of(tmp_path)
    shutil.rmtree(tmp_path / "line")
    add_line(tmp_path, 2)
    (tmp_path / "line/live.txt").unlink()
    catalog.refresh()
    assert catalog.live == {}


def test_old_versions_do_not_pile_up(tmp_path):
    for _ in range(SPARE_VERSIONS + 4):
        add_line(tmp_path, 1)
    catalog = catalog_of(tmp_path)
    old = [weakref.ref(catalog.get("line", n)) for n in ModelFolder(tmp_path).versions("line")[:-1]]
    gc.collect()
    assert sum(model() is not None for model in old) == SPARE_VERSIONS


def test_a_dropped_text_model_is_freed_without_waiting_for_the_collector():
    def analyzers():
        return sum(type(found) is WordCharacters for found in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = analyzers()
        version = ExampleFolder().open("spam")
        assert analyzers() == before + 1
        del version
        assert analyzers() == before
    finally:
        gc.enable()


def test_a_version_that_could_not_be_read_is_tried_again(tmp_path):
    add_line(tmp_path, 1)
    catalog = catalog_of(tmp_path)
    add_line(tmp_path, 2)
    with mock.patch("fitserve.store.version._checked", side_effect=OSError("the volume hiccups")):
        catalog.refresh()
    assert (catalog.get().version, catalog.failures["line"].kind) == (1, "unreadable")
    catalog.refresh()
    assert (catalog.get().version, catalog.failures) == (2, {})
