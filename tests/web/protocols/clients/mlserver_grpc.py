"""Run by test_clients.py with the clients' Python: MLServer's stub, converters and codecs."""

import json
import sys

import grpc
import pandas as pd
from mlserver.codecs import NumpyCodec, PandasCodec, StringCodec
from mlserver.grpc import converters, dataplane_pb2, dataplane_pb2_grpc
from mlserver.types import RequestOutput

stub = dataplane_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel(sys.argv[2]))
frame = pd.DataFrame(json.load(sys.stdin))


def send(table, outputs=None, **keywords):
    """Protobuf has no null, so gaps are NaN and the empty text."""
    request = PandasCodec.encode_request(table.drop(columns="age").fillna(""))
    request.inputs.append(NumpyCodec.encode_input("age", table.age.to_numpy()))
    request.inputs[-1].data.root = table.age.tolist()
    request.outputs = outputs
    message = converters.ModelInferRequestConverter.from_types(request, "titanic", **keywords)
    return converters.ModelInferResponseConverter.to_types(stub.ModelInfer(message))


def answer(table, **keywords):
    (labels,) = send(table, **keywords).outputs
    (probabilities,) = send(table, [RequestOutput(name="predict_proba")], **keywords).outputs
    return {
        "labels": StringCodec.decode_output(labels),
        "probabilities": NumpyCodec.decode_output(probabilities).tolist(),
    }


forms = {
    "typed": answer(frame),
    "raw": answer(frame, use_raw=True),
    "version": answer(frame, model_version="1"),
}
described = stub.ModelMetadata(dataplane_pb2.ModelMetadataRequest(name="titanic"))
metadata = converters.ModelMetadataResponseConverter.to_types(described)
as_frame = PandasCodec.decode_response(send(frame))
checks = [
    stub.ServerReady(dataplane_pb2.ServerReadyRequest()).ready,
    [entry.name for entry in metadata.inputs] == list(frame),
    json.loads(metadata.outputs[1].parameters.classes) == ["died", "survived"],
    as_frame["predict"].tolist() == [label.encode() for label in forms["typed"]["labels"]],
]
try:
    send(frame.assign(sex="x"))
except grpc.RpcError as refusal:
    print(json.dumps({"forms": forms, "checks": checks, "error": refusal.details()}))
