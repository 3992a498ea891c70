"""The server, started as each platform starts the image: its real ENV and command, with its
folders moved under a temporary root and its ports moved to free ones.
"""

import asyncio
import json
import re
import shlex
from pathlib import Path

import httpx
import pytest
import yaml

from fitserve import create_app
from fitserve.settings import read_settings
from tests.folders import add_line
from tests.processes import FITSERVE, ROOT, Server, fitserve, free_port

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
VERTEX = "/v1/endpoints/1/deployedModels/2"


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


ENV = dict(pair.split("=", 1) for line in instruction("ENV") for pair in shlex.split(line))
CMD = json.loads(instruction("CMD")[-1])


class Image:
    """The model in the image's own /models is `line`, with the slope 1."""

    def __init__(self, root):
        self.root, self.port = root, free_port()
        folders = ENV["FITSERVE_IMAGE_MODELS"].split(":")
        self.env = {name: value for name, value in ENV.items() if name.startswith("FITSERVE_")} | {
            "FITSERVE_IMAGE_HOST": "127.0.0.1",
            "FITSERVE_IMAGE_PORT": self.port,
            "FITSERVE_IMAGE_MODELS": ":".join(f"{root}{folder}" for folder in folders),
        }
        self.mount("/models", slope=1)

    def mount(self, folder, slope, name="line"):
        path = Path(f"{self.root}{folder}")
        add_line(path, slope, name)
        return path

    def run(self, *arguments, port=None, **env):
        """As `docker run`: arguments replace CMD. `port` is where it is expected to listen."""
        arguments = arguments or CMD
        return Server(*arguments, command=[FITSERVE], env=self.env | env, port=port or self.port)


@pytest.fixture
def image(tmp_path):
    return Image(tmp_path)


def slope(server, path="/invocations"):
    """Tells which folder's model answers."""
    response = server.http.post(path, json={"instances": [[1]]})
    assert response.status_code == 200, response.text
    return round(response.json()["predictions"][0])


def ask(method, path, body=None):
    """The answer of an app that is made in this process, under its environment."""
    transport = httpx.ASGITransport(create_app(examples=True))
    client = httpx.AsyncClient(transport=transport, base_url="http://app")
    return asyncio.run(client.request(method, path, json=body)).json()


def test_the_image_listens_where_the_platforms_expect_and_is_not_root():
    assert (ENV["FITSERVE_IMAGE_HOST"], ENV["FITSERVE_IMAGE_PORT"]) == ("0.0.0.0", "8080")
    assert json.loads(instruction("ENTRYPOINT")[-1]) == ["fitserve"]
    assert "com.amazonaws.sagemaker.capabilities.accept-bind-to-port=true" in instruction("LABEL")
    assert int(instruction("USER")[-1].split(":")[0]) > 0


def test_sagemaker_says_serve_and_mounts_its_model(image):
    image.mount("/opt/ml/model", slope=2)
    with image.run("serve") as server:
        assert server.http.get("/ping").status_code == 200
        headers = {"Content-Type": "text/csv", "Accept": "text/csv"}
        lines = server.http.post("/invocations", content="1\n2\n", headers=headers).text.split()
        assert [*map(float, lines)] == pytest.approx([2, 4])
    assert server.process.returncode == 0


@pytest.mark.slow
def test_a_sagemaker_batch_may_be_as_large_as_the_server_says(image):
    (image.root / "opt/ml/model").mkdir(parents=True)  # Empty when the model is in the image.
    port = free_port()
    with image.run(
        "serve", port=port, SAGEMAKER_BIND_TO_PORT=port, SAGEMAKER_BATCH="true"
    ) as server:
        rows = server.http.get("/execution-parameters").json()["MaxPayloadInMB"] * 2**20 // 2
        headers = {"Content-Type": "text/csv", "Accept": "text/csv"}
        response = server.http.post("/invocations", content="1\n" * rows, headers=headers)
        assert (response.text.count("\n"), slope(server)) == (rows, 1)


@pytest.mark.parametrize(("stated", "megabytes"), [("6", 6), ("50", 50), ("0", 1)])
def test_a_batch_jobs_own_payload_sets_the_limits(monkeypatch, stated, megabytes):
    monkeypatch.setenv("SAGEMAKER_BATCH", "true")
    monkeypatch.setenv("SAGEMAKER_MAX_PAYLOAD_IN_MB", stated)
    settings, size = read_settings(), megabytes * 2**20
    assert (settings.max_rows, settings.max_body) == (size // 2, max(size, 10 * 2**20))
    assert ask("GET", "/execution-parameters")["MaxPayloadInMB"] == megabytes


@pytest.mark.parametrize("route", [f"{VERTEX}:predict", "/invocations"])
def test_vertex_ai_gets_classes_and_warnings_in_the_metadata_that_it_passes_on(monkeypatch, route):
    monkeypatch.setenv("AIP_PREDICT_ROUTE", route)
    body = {"instances": [[5, 3, 1, 99]], "parameters": {"predict_method": "predict_proba"}}
    metadata = ask("POST", route, body)["metadata"]
    assert metadata["classes"] == ["setosa", "versicolor", "virginica"]
    assert "outside the training range" in metadata["warnings"][0]["message"]


def test_kserves_oci_model_is_waited_for_and_the_images_own_is_not_served(image):
    late = image.mount("/modelcar", slope=2)
    (image.root / "mnt").mkdir()

    class Linking(Server):
        def _is_up(self):
            if "Waiting for the models" in self.log and not (image.root / "mnt/models").exists():
                (image.root / "mnt/models").symlink_to(late)
            return super()._is_up()

    env = image.env | {"MODEL_INIT_MODE": "async", "STORAGE_URI": "oci://example/line:1"}
    with Linking(*CMD, command=[FITSERVE], env=env, port=image.port) as server:
        assert slope(server) == 2


def test_vertex_ai_names_the_port_the_routes_and_the_folder(image):
    port = free_port()
    env = {
        "AIP_HTTP_PORT": port,
        "AIP_HEALTH_ROUTE": VERTEX,
        "AIP_PREDICT_ROUTE": f"{VERTEX}:predict",
        "AIP_STORAGE_URI": image.mount("/artifacts", slope=2),
    }
    with image.run(port=port, **env) as server:
        assert server.http.get(VERTEX).status_code == 200
        assert slope(server, f"{VERTEX}:predict") == 2
        refused = server.http.post(f"{VERTEX}:predict", json={"instances": [[1, 2]]})
        assert (refused.status_code, list(refused.json())) == (400, ["error"])


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        ("/predict", 1),
        ("/v1/models/default:predict", 1),
        ("/v1/models/steep:predict", 3),
    ],
)
@pytest.mark.slow
def test_a_vertex_ai_route_reaches_the_model_it_names_or_else_the_default(image, route, expected):
    image.mount("/models", slope=3, name="steep")
    env = {"AIP_PREDICT_ROUTE": route, "AIP_HEALTH_ROUTE": "/health", "AIP_STORAGE_URI": ""}
    with image.run(**env) as server:
        assert slope(server, route) == expected


@pytest.mark.parametrize("variable", ["AIP_STORAGE_URI", "STORAGE_URI"])
def test_a_platform_may_name_a_bucket(monkeypatch, variable):
    monkeypatch.setenv(variable, "gs://tenant/artifacts")
    assert read_settings().models == "gs://tenant/artifacts"  # It is not opened.


def test_cloud_run_names_the_port(image):
    port = free_port()
    with image.run(port=port, PORT=port, K_SERVICE="line") as server:
        assert slope(server) == 1


def test_kserve_runs_the_shipped_runtime(image):
    runtime = yaml.safe_load((ROOT / "deploy/kserve/servingruntime.yaml").read_text())
    [container] = runtime["spec"]["containers"]
    folder, port = image.mount("/mnt/models", slope=2), free_port()
    moves = {
        "/mnt/models": folder,
        container["ports"][0]["containerPort"]: port,
        "{{.Name}}": "line",
    }
    command = " ".join(container["args"])
    for old, new in moves.items():
        command = command.replace(str(old), str(new))
    with image.run(*command.split(), "--drain-delay=0", port=port) as server:
        assert server.http.get(container["readinessProbe"]["httpGet"]["path"]).status_code == 200
        assert server.http.get("/v2/models/line/ready").json()["ready"]
        assert slope(server, "/v1/models/line:predict") == 2


@pytest.mark.slow
def test_kserves_switch_for_probabilities_is_kept(image):
    with image.run(STORAGE_URI=ROOT / "models", PREDICT_PROBA="True") as server:
        answer = server.http.post("/v1/models/iris:predict", json={"instances": [[5, 3, 1, 0.2]]})
        assert sum(answer.json()["predictions"][0]) == pytest.approx(1)
        tensor = {"name": "in", "datatype": "FP64", "shape": [4], "data": [5, 3, 1, 0.2]}
        answer = server.http.post("/v2/models/iris/infer", json={"inputs": [tensor]})
        assert [output["name"] for output in answer.json()["outputs"]] == ["predict_proba"]


@pytest.mark.slow
def test_a_flag_beats_a_variable_which_beats_the_platform_which_beats_the_image(image):
    platform, variable, flag = free_port(), free_port(), free_port()
    env = {"PORT": platform, "STORAGE_URI": image.mount("/platform", slope=2)}
    with image.run(port=platform, **env) as server:
        assert slope(server) == 2
    env |= {"FITSERVE_PORT": variable, "FITSERVE_MODELS": image.mount("/variable", slope=3)}
    with image.run(port=variable, **env) as server:
        assert slope(server) == 3
    flags = ["--port", flag, "--models", image.mount("/flag", slope=4)]
    with image.run("serve", *flags, port=flag, **env, AIP_STORAGE_URI="hdfs://unread") as server:
        assert slope(server) == 4


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("AIP_STORAGE_URI", "hdfs://cluster/model", "does not download"),
        ("AIP_PREDICT_ROUTE", "score", "Set it to a path"),
        ("PORT", "http", "--port"),
    ],
)
@pytest.mark.slow
def test_a_variable_that_cannot_be_followed_stops_the_server(image, variable, value, advice):
    done = fitserve(*CMD, env=image.env | {variable: value}, timeout=60)
    assert (done.returncode, variable in done.stderr, advice in done.stderr) == (2, True, True)


@pytest.mark.slow
def test_an_unreadable_mount_is_never_passed_over_for_the_images_own_models(image):
    (image.root / "mnt").mkdir()
    (image.root / "mnt/models").touch()  # Unlike a permission, this stops root too.
    done = fitserve(*CMD, env=image.env, timeout=60)
    assert (done.returncode, "Cannot read the model folder" in done.stderr) == (1, True)
