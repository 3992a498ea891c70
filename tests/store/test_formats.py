"""Model folders that earlier releases wrote, from made-up data. The answers are scikit-learn's."""

import json
from pathlib import Path

import pytest

from tests.processes import Server

HERE = Path(__file__).parent


def test_a_format_1_folder_is_served_whole():
    recorded = json.loads((HERE / "format-1-answers.json").read_text(encoding="utf-8"))
    with Server("--models", HERE / "format-1") as server:
        listing = server.http.get("/models").json()
        assert [model["name"] for model in listing["models"]] == list(recorded)
        assert listing["default"] == "late"
        assert server.http.get("/models/size/report").status_code == 200
        for name, cases in recorded.items():
            route, key = ("predict_proba", "probabilities")
            if name == "price":
                route, key = ("predict", "prediction")
            rows = [case["row"] for case in cases]
            alone = [server.http.post(f"/models/{name}/{route}", json=row).json() for row in rows]
            together = server.http.post(f"/models/{name}/{route}", json=rows).json()["results"]
            for result, case in zip(alone + together, cases * 2, strict=True):
                assert result[key] == pytest.approx(case["answer"], abs=1e-9, rel=0)
            assert server.http.post(f"/models/{name}/explain", json=rows).status_code == 200
