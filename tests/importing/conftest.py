from pathlib import Path

import joblib
import pytest

import fitserve
from fitserve.importing.run import import_pipeline
from fitserve.options import ImportOptions
from fitserve.store.folder import ModelFolder
from tests.importing.made_up import customers


@pytest.fixture
def frame():
    return customers()


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports a model with a frame as its data, and gives what was saved and the loaded model.

    Both go through files, unless `in_memory`. None is the model of the call before.
    """
    # Drawing the report takes longer than all the rest, and the command's own test covers it.
    monkeypatch.setattr("fitserve.publishing.saving.render_report", lambda *_: "")

    def run(model, data, target=None, in_memory=False, **options):
        file = tmp_path / "model.joblib"
        if isinstance(model, bytes):
            file.write_bytes(model)
        elif in_memory or isinstance(model, Path):
            file = model
        elif model is not None:
            joblib.dump(model, file)
        if not (in_memory or isinstance(data, Path)):
            data.to_csv(tmp_path / "data.csv", index=False)
            data = tmp_path / "data.csv"
        given = ImportOptions(name="own", target=target, **options)
        saved = import_pipeline(
            file, data, given, ModelFolder(tmp_path / "models"), lambda message: None
        )
        trust = not saved.manifest.compiled
        return saved, fitserve.load("own", tmp_path / "models", saved.version, trust_pickles=trust)

    return run
