import subprocess
import sys
from pathlib import Path

import pytest

from fitserve.web import protocols


def test_each_model_shows_its_own_fields_bounds_and_categories(http):
    row = http.get("/openapi.json").json()["components"]["schemas"]["titanic.Row"]
    fields = row["properties"]
    assert row["required"] == ["pclass", "sex", "sibsp", "parch", "fare"]
    assert (fields["age"]["type"], fields["age"]["maximum"]) == (["number", "null"], 120)
    assert (fields["pclass"]["enum"], fields["sibsp"]["type"]) == ([1, 2, 3], "integer")


def test_every_route_of_the_protocols_is_listed(http):
    paths = http.get("/openapi.json").json()["paths"]
    served = [route for route in protocols.routes() if route.listing]
    assert {"/v2/models/spam/infer", "/v1/models/iris:predict", "/invocations"} <= paths.keys()
    assert {"/v2", "/v2/health/ready", "/v1/models/{name}", "/ping"} <= paths.keys()
    for route in served:
        path = route.path if route.method == "GET" else route.path.format(name="iris", version=1)
        assert route.method.lower() in paths[path]


def test_every_documented_example_works(http):
    paths = http.get("/openapi.json").json()["paths"]
    posts = {path: item["post"] for path, item in paths.items() if "post" in item}
    assert {"/predict", "/models/spam/explain", "/models/iris/versions/1/predict"} <= posts.keys()
    for path, post in posts.items():
        example = post["requestBody"]["content"]["application/json"]["example"]
        assert "warnings" not in http.post(path, json=example).raise_for_status().json()


@pytest.mark.slow
def test_schemathesis_finds_no_500_and_no_answer_outside_the_document(examples_server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", "--seed", "1"]
    command += [f"{examples_server.url}/openapi.json", "--url", examples_server.url]
    command += ["--checks", f"{checks},response_schema_conformance", "--max-examples", "20"]
    command += ["--phases", "examples,coverage,fuzzing", "--generation-database", "none"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-5000:]
    assert " passed" in done.stdout
