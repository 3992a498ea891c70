"""Run by test_clients.py with the clients' Python: tritonclient.grpc at its default settings."""

import json
import sys

import numpy as np
import pandas as pd
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

client = triton.InferenceServerClient(sys.argv[2])
frame = pd.DataFrame(json.load(sys.stdin))


def tensor(name, array):
    entry = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return entry.set_data_from_numpy(array)


def columns(table):
    return [tensor(name, table[name].to_numpy()) for name in table]


def answer(inputs, **keywords):
    result = client.infer("titanic", inputs, **keywords)
    return {
        "labels": [label.decode() for label in result.as_numpy("predict").ravel()],
        "probabilities": result.as_numpy("predict_proba").tolist(),
    }


try:
    client.infer("titanic", columns(frame.assign(sex="x")))
except InferenceServerException as refusal:
    error = refusal.message()

named = [triton.InferRequestedOutput(name) for name in ("predict_proba", "predict")]
forms = {
    "columns": answer(columns(frame)),
    "float32": answer(columns(frame.astype({"age": np.float32, "fare": np.float32}))),
    "matrix": answer([tensor("input-0", frame.to_numpy())], model_version="1"),
    "outputs": answer(columns(frame), outputs=named, priority=1, timeout=10**6),
    "gzip": answer(columns(frame), compression_algorithm="gzip"),
}
strict = client.infer("titanic", columns(frame), parameters={"threshold": 0.999}, request_id="7")
checks = [
    client.is_server_live(),
    client.is_server_ready(),
    client.is_model_ready("titanic", "1"),
    client.get_server_metadata().name == "fitserve",
    [entry.name for entry in client.get_model_metadata("titanic").inputs] == list(frame),
    strict.as_numpy("predict").ravel().tolist() == [b"died"] * 3,
    strict.get_response().id == "7",
]
client.close()
print(json.dumps({"forms": forms, "checks": checks, "error": error}))
