"""Run by test_clients.py with the clients' Python: tritonclient.http at its default settings."""

import json
import sys

import numpy as np
import pandas as pd
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

client = triton.InferenceServerClient(sys.argv[1].removeprefix("http://"))
frame = pd.DataFrame(json.load(sys.stdin))


def tensor(name, array, **keywords):
    entry = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return entry.set_data_from_numpy(array, **keywords)


def columns(table, **keywords):
    return [tensor(name, table[name].to_numpy(), **keywords) for name in table]


def answer(inputs, **keywords):
    result = client.infer("titanic", inputs, **keywords)
    labels = result.as_numpy("predict").ravel()
    return {
        "labels": [label.decode() if isinstance(label, bytes) else label for label in labels],
        "probabilities": result.as_numpy("predict_proba").tolist(),
    }


try:
    client.infer("titanic", columns(frame.assign(sex="x")))
except InferenceServerException as refusal:
    error = refusal.message()

in_json = [triton.InferRequestedOutput(n, binary_data=False) for n in ("predict", "predict_proba")]
forms = {
    "columns": answer(columns(frame)),
    "float32": answer(columns(frame.astype({"age": np.float32, "fare": np.float32}))),
    "matrix": answer([tensor("input-0", frame.to_numpy())], model_version="1"),
    "json": answer(columns(frame, binary_data=False), outputs=in_json),
    "gzip": answer(columns(frame), request_compression_algorithm="gzip"),
    "deflate": answer(columns(frame), request_compression_algorithm="deflate"),
}
checks = [
    client.is_server_live(),
    client.is_server_ready(),
    client.is_model_ready("titanic", "1"),
    not client.is_model_ready("rose"),
    client.get_server_metadata()["name"] == "fitserve",
    [entry["name"] for entry in client.get_model_metadata("titanic")["inputs"]] == list(frame),
]
client.close()
print(json.dumps({"forms": forms, "checks": checks, "error": error}))
