"""Converts the iris and Titanic pipelines for onnxruntime: `python onnx_convert.py PIPELINES`."""

import json
import sys
from pathlib import Path

import joblib
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType


def convert(pipeline, width):
    inputs = [("x", FloatTensorType([None, width]))]
    return to_onnx(pipeline, initial_types=inputs, options={"zipmap": False}).SerializeToString()


def encoding(columns):
    """skl2onnx has no missing indicator, so the app fills, scales and encodes a row itself."""
    found = {"numbers": [], "marked": [], "categories": []}
    for _, step, names in columns.transformers_:
        if hasattr(step, "categories_"):
            for name, values in zip(names, step.categories_, strict=True):
                found["categories"] += [[name, v if isinstance(v, str) else None] for v in values]
        elif hasattr(step, "steps"):
            imputer, scaler = step[0], step[-1]
            found["numbers"] = list(zip(names, imputer.statistics_.tolist(), strict=True))
            marked = imputer.indicator_.features_ if imputer.add_indicator else []
            found["marked"] = [names[at] for at in marked]
            found["scale"] = list(zip(scaler.mean_.tolist(), scaler.scale_.tolist(), strict=True))
    return found


folder = Path(sys.argv[1])
iris = joblib.load(folder / "iris/model.joblib")
(folder / "iris.onnx").write_bytes(convert(iris, 4))
titanic = joblib.load(folder / "titanic/model.joblib")
(folder / "titanic.json").write_text(json.dumps(encoding(titanic[0])))
(folder / "titanic.onnx").write_bytes(convert(titanic[1:], titanic[1].n_features_in_))
