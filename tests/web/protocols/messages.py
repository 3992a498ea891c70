"""Rows for the protocols' tests, and V2 messages built and read without any client library."""

import json
import struct

import numpy as np

from tests.rows import MAN

PASSENGERS = [
    MAN,
    MAN | {"pclass": 1, "sex": "female", "age": None, "fare": 71.2833, "embarked": "C"},
    MAN | {"pclass": 2, "sex": "female", "age": 0.42, "parch": 2, "embarked": None},
]
GAPS = [
    {"row": 1, "message": "age: Missing, so it was filled in."},
    {"row": 2, "message": "embarked: Missing, so it was filled in."},
]
FLOWERS = [[5.1, 3.5, 1.4, 0.2], [6.0, 2.7, 4.1, 1.2], [7.7, 3.0, 6.1, 2.3]]
SPECIES = ["setosa", "versicolor", "virginica"]
LENGTH = "Inference-Header-Content-Length"


def native_probabilities(http, name, rows):
    results = http.post(f"/models/{name}/predict_proba", json=rows).json()["results"]
    return np.array([list(result["probabilities"].values()) for result in results])


def tensor(name, datatype, data, shape=None, **parameters):
    shape = list(np.shape(data)) if shape is None else shape
    return {"name": name, "datatype": datatype, "shape": shape, "data": data} | (
        {"parameters": parameters} if parameters else {}
    )


def packed(entry):
    """A JSON tensor's data as the binary extension lays it out."""
    if entry["datatype"] == "BYTES":
        texts = [str(cell).encode() for cell in np.array(entry["data"], object).ravel()]
        return b"".join(struct.pack("<I", len(text)) + text for text in texts)
    return np.array(entry["data"], entry["datatype"].lower().replace("fp", "float")).tobytes()


def framed(request, raw):
    """The keywords with which httpx sends JSON followed by bytes."""
    head = json.dumps(request).encode()
    return {"content": head + raw, "headers": {LENGTH: str(len(head))}}


def in_json(*inputs, **request):
    return {"content": json.dumps({"inputs": inputs} | request)}


def in_binary(*inputs, **request):
    heads = [
        {key: entry[key] for key in ("name", "datatype", "shape")}
        | {"parameters": {"binary_data_size": len(packed(entry))}}
        for entry in inputs
    ]
    return framed({"inputs": heads} | request, b"".join(map(packed, inputs)))


def by_column(rows, **datatypes):
    return [tensor(n, datatypes.get(n, "BYTES"), [row[n] for row in rows]) for n in rows[0]]


def passenger_tensors(rows=PASSENGERS):
    return by_column(rows, pclass="INT64", age="FP64", sibsp="UINT8", parch="INT16", fare="FP32")


def outputs(response):
    assert response.status_code == 200, response.text
    return {o["name"]: np.reshape(o["data"], o["shape"]) for o in response.json()["outputs"]}


def v2_warnings(response):
    return json.loads(response.json().get("parameters", {}).get("warnings", "[]"))


def refusal(response, status=400):
    """The text of an error in the shape of V1 and V2."""
    assert (response.status_code, list(response.json())) == (status, ["error"]), response.text
    assert response.headers["content-type"] == "application/json"
    return response.json()["error"]
