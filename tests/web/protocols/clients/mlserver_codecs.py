"""Run by test_clients.py with the clients' Python: MLServer's codecs, in both directions."""

import json
import sys

import httpx
import pandas as pd
from mlserver.codecs import NumpyCodec, NumpyRequestCodec, PandasCodec, StringCodec
from mlserver.types import InferenceResponse, MetadataModelResponse, RequestOutput

url = f"{sys.argv[1]}/v2/models/titanic"
frame = pd.DataFrame(json.load(sys.stdin))


def send(request):
    return httpx.post(f"{url}/infer", content=request.model_dump_json())


def answer(request):
    labels = InferenceResponse.model_validate_json(send(request).text)
    request = request.model_copy(update={"outputs": [RequestOutput(name="predict_proba")]})
    probabilities = InferenceResponse.model_validate_json(send(request).text)
    return {
        "labels": NumpyRequestCodec.decode_response(labels).ravel().tolist(),
        "probabilities": NumpyCodec.decode_output(probabilities.outputs[0]).tolist(),
    }


def encoded(table):
    """PandasCodec fails on a text column with a gap, which StringCodec can carry."""
    request = PandasCodec.encode_request(table.drop(columns="embarked"), use_bytes=False)
    request.inputs.append(StringCodec.encode_input("embarked", [*table.embarked], use_bytes=False))
    return request


forms = {
    "columns": answer(encoded(frame)),
    "objects": answer(encoded(frame.astype({"age": object, "pclass": object}))),
    "matrix": answer(NumpyRequestCodec.encode_request(frame.to_numpy())),
}
metadata = MetadataModelResponse.model_validate_json(httpx.get(url).text)
as_frame = PandasCodec.decode_response(InferenceResponse(**send(encoded(frame)).json()))
checks = [
    [entry.name for entry in metadata.inputs] == list(frame),
    as_frame["predict"].tolist() == forms["columns"]["labels"],
]
error = send(encoded(frame.assign(sex="x"))).json()["error"]
print(json.dumps({"forms": forms, "checks": checks, "error": error}))
