"""Calls a server's gRPC port, with tensors written as they are for V2's JSON."""

import grpc
import numpy as np

from fitserve.web.grpc.messages import MESSAGES, SERVICE

FIELDS = {
    "BOOL": "bool_contents",
    "BYTES": "bytes_contents",
    "FP32": "fp32_contents",
    "FP64": "fp64_contents",
    "INT16": "int_contents",
    "INT64": "int64_contents",
    "UINT8": "uint_contents",
}


class Caller:
    """`with Caller(port) as call: call("ModelReady", name="iris")`, on a connection of its own."""

    def __init__(self, port, *options):
        own = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(f"127.0.0.1:{port}", [*own, *options])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def __call__(self, method, metadata=(), **fields):
        return self.send(method, serialized(method, **fields), metadata=metadata)

    def send(self, method, body, **keywords):
        answer = self.channel.unary_unary(f"/{SERVICE}/{method}")(body, timeout=60, **keywords)
        return MESSAGES[f"{method}Response"].FromString(answer)

    def infer(self, model, *tensors, **fields):
        return self("ModelInfer", model_name=model, inputs=map(typed, tensors), **fields)


def serialized(method, **fields):
    return MESSAGES[f"{method}Request"](**fields).SerializeToString()


def typed(tensor):
    values = np.array(tensor["data"], object).ravel().tolist()
    if tensor["datatype"] == "BYTES":
        values = [str(value).encode() for value in values]
    values = [np.nan if value is None else value for value in values]
    return head(tensor) | {"contents": {FIELDS[tensor["datatype"]]: values}}


def head(tensor):
    parameters = {n: {"string_param": text} for n, text in tensor.get("parameters", {}).items()}
    return {key: tensor[key] for key in ("name", "datatype", "shape")} | {"parameters": parameters}


def outputs(response):
    return {
        o.name: np.reshape(getattr(o.contents, FIELDS[o.datatype]), o.shape)
        for o in response.outputs
    }


def refusal(action, *arguments, **keywords):
    """The name of the status, and its details."""
    try:
        action(*arguments, **keywords)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    raise AssertionError("The call was answered.")
