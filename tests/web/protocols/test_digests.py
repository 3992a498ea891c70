"""Every protocol's answer names the content of the version that gave it."""

import pytest

from tests.grpc_calls import SERVICE, Caller, serialized, typed

X = {"name": "x", "datatype": "FP64", "shape": [1], "data": [1]}
POLICY = {"dose": 1, "release": "1.1", "cover": "Full", "member": True}


@pytest.mark.parametrize(
    ("route", "body", "answerer"),
    [
        ("/models/line/predict", {"x": 1}, "line/versions/2"),
        ("/models/line/versions/1/predict", {"x": 1}, "line/versions/1"),
        ("/models/line/explain", [{"x": 1}] * 100, "line/versions/2"),
        ("/v1/models/line:predict", {"instances": [[1]]}, "line/versions/2"),
        ("/v2/models/line/versions/1/infer", {"inputs": [X]}, "line/versions/1"),
        ("/invocations", {"dataframe_records": [POLICY]}, "policy"),
    ],
)
def test_an_answer_has_its_versions_digest(others, route, body, answerer):
    answer = others.post(route, json=body).raise_for_status()
    assert answer.headers["X-Fitserve-Digest"] == others.get(f"/models/{answerer}").json()["digest"]


def test_over_grpc_it_is_in_the_metadata_and_tells_versions_apart(others_server):
    digests = set()
    with Caller(others_server.grpc_port) as caller:
        infer = caller.channel.unary_unary(f"/{SERVICE}/ModelInfer")
        for version in "12":
            fields = {"model_name": "line", "model_version": version, "inputs": [typed(X)]}
            _, call = infer.with_call(serialized("ModelInfer", **fields), timeout=60)
            digests.add(digest := dict(call.trailing_metadata())["x-fitserve-digest"])
            assert digest in others_server.http.get(f"/models/line/versions/{version}").text
    assert len(digests) == 2
