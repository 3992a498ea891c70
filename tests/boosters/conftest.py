import itertools

import joblib
import numpy as np
import pandas as pd
import pytest

import fitserve
from fitserve.importing.run import import_pipeline
from fitserve.options import ImportOptions
from fitserve.store.folder import ModelFolder


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports a model or its file, with a frame as the data, and loads it."""
    monkeypatch.setattr("fitserve.publishing.saving.render_report", lambda *report: "")

    names = map("model-{}".format, itertools.count())

    def run(model, data):
        name = next(names)
        if not isinstance(path := model, type(tmp_path)):
            joblib.dump(model, path := tmp_path / "model.joblib")
        data.to_csv(tmp_path / "data.csv", index=False)
        options, folder = ImportOptions(name=name), ModelFolder(tmp_path / "models")
        import_pipeline(path, tmp_path / "data.csv", options, folder, lambda message: None)
        return fitserve.load(name, models=tmp_path / "models")

    return run


@pytest.fixture
def same(imported):
    """Checks that an import answers rows that its proof never saw as the library does."""

    def check(model, rows, predict=None, tolerance=1e-9, shown=slice(300)):
        own, fresh = imported(model, rows[shown]), rows[300:]
        expected = (predict or getattr(model, "predict_proba", None) or model.predict)(fresh)
        records = fresh.astype(object).where(fresh.notna(), None).to_dict("records")
        if own.description["task"] == "regression":
            found = [result["prediction"] for result in own.predict(records)]
        else:
            found = [[*result["probabilities"].values()] for result in own.predict_proba(records)]
            expected = expected if expected.ndim == 2 else np.c_[1 - expected, expected]
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
        for why in own.explain(records[:20]):
            parts = pd.DataFrame(why["contributions"])["contribution"]
            total = why["baseline"] + parts.sum()
            assert total == pytest.approx(why["score"], rel=1e-9, abs=1e-9)
        return own

    return check
