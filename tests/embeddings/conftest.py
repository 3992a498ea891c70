import shutil

import pytest

import fitserve
from tests.embeddings.references import ORIGINAL
from tests.embeddings.tickets import MODEL, tickets


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A model folder with `tickets`, whose sentence model was named as a user would."""
    folder = tmp_path_factory.mktemp("models")
    fitserve.train(tickets(), "topic", name="tickets", embeddings=MODEL, models=folder)
    return folder


@pytest.fixture(scope="session")
def downloads():
    from huggingface_hub import snapshot_download

    settings = snapshot_download(ORIGINAL, allow_patterns="*.json")
    return settings, snapshot_download(MODEL, allow_patterns="onnx/model.onnx")


@pytest.fixture
def folder(downloads, tmp_path):
    """A sentence model's folder, with all of its settings."""
    settings, converted = downloads
    shutil.copytree(settings, own := tmp_path / "mini", ignore=shutil.ignore_patterns("model.*"))
    (own / "model.onnx").symlink_to(f"{converted}/onnx/model.onnx")
    return own
