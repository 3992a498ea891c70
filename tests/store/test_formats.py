"""Model folders that earlier releases wrote, from made-up data. The answers are scikit-learn's."""

import json
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import fitserve
from fitserve.errors import DamagedModel
from fitserve.store.version import read_manifest
from tests.processes import Server

HERE = Path(__file__).parent
TRAINED = json.loads((HERE / "format-1-answers.json").read_text(encoding="utf-8"))
IMPORTED = json.loads((HERE / "format-1-imported.json").read_text(encoding="utf-8"))


def test_a_format_1_folder_is_served_whole():
    recorded = TRAINED | IMPORTED
    with Server("--models", HERE / "format-1") as server:
        listing = server.http.get("/models").json()
        assert [model["name"] for model in listing["models"]] == sorted(recorded)
        assert listing["default"] == "late"
        assert server.http.get("/models/size/report").status_code == 200
        for name, cases in recorded.items():
            route, key = ("predict_proba", "probabilities")
            if name in ("price", "exp"):
                route, key = ("predict", "prediction")
            rows = [case["row"] for case in cases]
            alone = [server.http.post(f"/models/{name}/{route}", json=row).json() for row in rows]
            together = server.http.post(f"/models/{name}/{route}", json=rows).json()["results"]
            for result, case in zip(alone + together, cases * 2, strict=True):
                assert result[key] == pytest.approx(case["answer"], abs=1e-9, rel=0)
            assert server.http.post(f"/models/{name}/explain", json=rows).status_code == 200


@pytest.mark.parametrize("name", IMPORTED)
def test_a_format_1_model_gives_the_explanations_of_its_release(name):
    def flat(result):
        numbers = {key: result[key] for key in ("prediction", "score", "baseline")}
        for entry in result["contributions"]:
            numbers[entry["feature"]] = entry["contribution"]
            numbers |= {f"word {w['word']}": w["contribution"] for w in entry.get("words", ())}
        return numbers

    model = fitserve.load(name, HERE / "format-1")
    for case in IMPORTED[name]:
        assert flat(model.explain(case["row"])) == pytest.approx(flat(case["explained"]), abs=1e-9)


def test_a_format_1_manifest_gains_its_kind_of_validation():
    assert read_manifest(HERE / "format-1/late/1").scores.validation.kind == "random"
    assert read_manifest(HERE / "format-1/exp/1").scores.validation is None


def test_a_changed_format_1_file_is_refused(tmp_path):
    shutil.copytree(HERE / "format-1/exp", tmp_path / "exp")
    plan = tmp_path / "exp/1/plan.json"
    plan.write_text(plan.read_text().replace('"exp"', '"identity"'))
    with pytest.raises(DamagedModel, match="checksum"):
        fitserve.load("exp", tmp_path)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_format_1_pipeline_that_reads_dates_still_opens():
    pipeline = joblib.load(HERE / "format-1/softmax/1/model.joblib")
    cases = IMPORTED["softmax"]
    answers = pipeline.predict_proba(pd.DataFrame([case["row"] for case in cases]))
    assert answers == pytest.approx(np.array([[*case["answer"].values()] for case in cases]))
