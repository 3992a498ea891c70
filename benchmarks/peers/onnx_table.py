"""FastAPI with onnxruntime, one thread and no validation, for the large table's records."""

import os
from operator import itemgetter

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response
from onnxmltools.convert.common.data_types import FloatTensorType

booster = lightgbm.Booster(model_file=os.environ["BOOSTER"])
NAMES = os.environ["COLUMNS"].split()
CODES = {
    name: {value: code for code, value in enumerate(values)}
    for name, values in zip(
        os.environ["CATEGORIES"].split(), booster.pandas_categorical, strict=True
    )
}
inputs = [("x", FloatTensorType([None, len(NAMES)]))]
graph = onnxmltools.convert_lightgbm(booster, initial_types=inputs, zipmap=False)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
options.log_severity_level = 3
session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
app = FastAPI()


@app.post("/many")
async def many(request: Request):
    rows = orjson.loads(await request.body())
    matrix = np.empty((len(rows), len(NAMES)), np.float32)
    for at, name in enumerate(NAMES):
        cells = map(itemgetter(name), rows)
        if name == "joined":
            matrix[:, at] = np.array([*cells], "datetime64[D]").astype(np.int64)
        else:
            cells = map(CODES[name].get, cells) if name in CODES else cells
            matrix[:, at] = np.fromiter(cells, np.float32, len(rows))
    labels, answers = session.run(None, {"x": matrix})
    pairs = zip(labels.tolist(), answers.max(axis=1).tolist(), strict=True)
    results = [{"prediction": label, "probability": chance} for label, chance in pairs]
    return Response(orjson.dumps({"results": results}), media_type="application/json")
