"""FastAPI with onnxruntime, one thread and no validation."""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

FOLDER = Path(os.environ["PIPELINES"])
TITANIC = json.loads((FOLDER / "titanic.json").read_text())


def passenger(row):
    numbers = [fill if row[name] is None else row[name] for name, fill in TITANIC["numbers"]]
    numbers += [row[name] is None for name in TITANIC["marked"]]
    scaled = [
        (x - mean) / scale for x, (mean, scale) in zip(numbers, TITANIC["scale"], strict=True)
    ]
    return scaled + [str(row[name]) == str(value) for name, value in TITANIC["categories"]]


def add_route(name, features):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(FOLDER / f"{name}.onnx"), options)

    @app.post(f"/{name}/one")
    async def one(request: Request):
        row = np.array([features(await request.json())], dtype=np.float32)
        labels, answers = session.run(None, {"x": row})
        return JSONResponse({"prediction": labels[0], "probability": float(answers.max())})

    @app.post(f"/{name}/many")
    async def many(request: Request):
        rows = np.array([*map(features, orjson.loads(await request.body()))], dtype=np.float32)
        labels, answers = session.run(None, {"x": rows})
        pairs = zip(labels.tolist(), answers.max(axis=1).tolist(), strict=True)
        results = [{"prediction": label, "probability": chance} for label, chance in pairs]
        return Response(orjson.dumps({"results": results}), media_type="application/json")


app = FastAPI()
add_route("iris", lambda row: list(row.values()))
add_route("titanic", passenger)
