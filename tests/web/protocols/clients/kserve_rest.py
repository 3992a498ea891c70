"""Run by test_clients.py with the clients' Python: KServe's InferenceRESTClient, V1 and V2."""

import asyncio
import json
import sys

import httpx
import pandas as pd
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.utils.numpy_codec import from_np_dtype

url, rows = sys.argv[1], json.load(sys.stdin)
frame = pd.DataFrame(rows)
v1, v2 = InferenceRESTClient(), InferenceRESTClient(RESTConfig(protocol="v2"))


async def ask_v1(instances):
    body = {"instances": instances}
    labels = await v1.infer(url, body, "titanic")
    body["parameters"] = {"predict_method": "predict_proba"}
    probabilities = await v1.infer(url, body, "titanic")
    return {"labels": labels["predictions"], "probabilities": probabilities["predictions"]}


async def ask_v2(arrays, parameters=None, **keywords):
    inputs = [InferInput(n, list(a.shape), from_np_dtype(a.dtype)) for n, a in arrays.items()]
    for entry in inputs:
        entry.set_data_from_numpy(arrays[entry.name], **keywords)
    response = await v2.infer(
        url, InferRequest("titanic", inputs, parameters=parameters), "titanic"
    )
    return {
        "labels": response.get_output_by_name("predict").as_numpy().ravel().tolist(),
        "probabilities": response.get_output_by_name("predict_proba").as_numpy().tolist(),
    }


async def main():
    columns = {name: frame[name].to_numpy() for name in frame}
    forms = {
        "v1 records": await ask_v1(rows),
        "v1 positions": await ask_v1(frame.to_numpy().tolist()),
        "v1 wrapped": await ask_v1([frame.to_dict("list")]),
        "v2 columns": await ask_v2(columns),
        "v2 json": await ask_v2(columns, binary_data=False),
        "v2 binary answers": await ask_v2(columns, {"binary_data_output": True}),
        "v2 matrix": await ask_v2({"input-0": frame.to_numpy()}),
    }
    checks = [
        await v1.is_server_live(url),
        await v1.is_model_ready(url, "titanic"),
        await v2.is_server_live(url),
        await v2.is_server_ready(url),
        await v2.is_model_ready(url, "titanic"),
        not await v2.is_model_ready(url, "rose"),
    ]
    try:
        await ask_v1([rows[0] | {"sex": "x"}])
    except httpx.HTTPStatusError as refusal:
        print(json.dumps({"forms": forms, "checks": checks, "error": str(refusal)}))


asyncio.run(main())
