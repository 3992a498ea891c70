"""Run by test_clients.py with the clients' Python: KServe's InferenceGRPCClient."""

import asyncio
import json
import sys

import grpc
import pandas as pd
from kserve import InferenceGRPCClient, InferInput, InferRequest
from kserve.utils.numpy_codec import from_np_dtype

frame = pd.DataFrame(json.load(sys.stdin))


def raw(name, array):
    entry = InferInput(name, list(array.shape), from_np_dtype(array.dtype))
    entry.set_data_from_numpy(array)
    return entry


def typed(name, array):
    values = [*map(str, array)] if array.dtype == object else array.tolist()
    return InferInput(name, list(array.shape), from_np_dtype(array.dtype), values)


def columns(table, form):
    return [form(name, table[name].to_numpy()) for name in table]


async def ask(client, inputs):
    response = await client.infer(InferRequest("titanic", inputs))
    labels = response.get_output_by_name("predict").as_numpy().ravel()
    return {
        "labels": [label.decode() if isinstance(label, bytes) else label for label in labels],
        "probabilities": response.get_output_by_name("predict_proba").as_numpy().tolist(),
    }


async def main():
    async with InferenceGRPCClient(sys.argv[2]) as client:
        forms = {
            "raw": await ask(client, columns(frame, raw)),
            "typed": await ask(client, columns(frame, typed)),
            "mixed": await ask(client, columns(frame, typed)[:3] + columns(frame, raw)[3:]),
            "matrix": await ask(client, [raw("input-0", frame.to_numpy())]),
        }
        checks = [
            await client.is_server_live(),
            await client.is_server_ready(),
            await client.is_model_ready("titanic"),
        ]
        try:
            await ask(client, columns(frame.assign(sex="x"), typed))
        except grpc.RpcError as refusal:
            print(json.dumps({"forms": forms, "checks": checks, "error": refusal.details()}))


asyncio.run(main())
