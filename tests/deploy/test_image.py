"""Both targets of the Dockerfile, built and run for real."""

import json
import shutil
import signal

import pytest

from fitserve.store.folder import EXAMPLE_NAMES
from tests.deploy.images import image_store
from tests.deploy.programs import documented, run
from tests.processes import ROOT, fitserve

pytestmark = pytest.mark.image

FLOWER = {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}
TABLE = "hours,result\n" + "".join(
    f"{n % 20 + n / 100},{'pass' if n % 20 + n % 7 > 12 else 'fail'}\n" for n in range(100)
)


@pytest.fixture(scope="module")
def own_models(tmp_path_factory):
    """A user's model folder, which holds one model named exam."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "exam.csv").write_text(TABLE)
    assert fitserve("train", "exam.csv", "--target", "result", cwd=folder).returncode == 0
    return folder / "models"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory, own_models):
    """A copy of this checkout, cloned with a strict umask, where a user has trained a model."""
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    shutil.copy(ROOT / ".dockerignore", folder)
    shutil.copytree(own_models / "exam", folder / "models" / "exam")
    run("chmod", "-R", "go-rwx", folder)
    return folder


@pytest.fixture(scope="module")
def images(checkout):
    with image_store() as images:
        images.add_base()
        images.build("fitserve", checkout)
        yield images


def predict(images, row, url="127.0.0.1:8080/predict"):
    status, body = images.request(url, "--json", json.dumps(row))
    assert status == 200, body
    return json.loads(body)


def served(images):
    listing = json.loads(images.request("127.0.0.1:8080/models")[1])
    return {model["name"] for model in listing["models"]}


def test_by_default_it_serves_the_examples_on_8080_and_is_not_root(images):
    assert images.config("fitserve")["User"] == "10001:10001"
    with images.serving("fitserve") as server:
        assert set(server.uids()) == set(server.gids()) == {10001}
        assert images.request("127.0.0.2:8080/ready")[0] == 200  # Not bound to 127.0.0.1 alone.
        assert predict(images, FLOWER)["prediction"] == "setosa"
        assert served(images) == set(EXAMPLE_NAMES)
        for page in ("docs", "static/playground.html", "models/spam/report"):
            assert images.request(f"127.0.0.1:8080/{page}")[0] == 200


def test_a_private_model_in_the_checkout_is_nowhere_in_the_image(images):
    found = images.run(
        "fitserve", "find", "/models", "/opt", "-name", "exam", "-o", "-name", "iris"
    )
    assert {path.rpartition("/")[2] for path in found.stdout.split()} == {"iris"}


def test_the_models_command_and_the_examples_option_work(images):
    listing = images.run("fitserve", "fitserve", "models").stdout
    assert all(name in listing for name in EXAMPLE_NAMES)
    with images.serving("fitserve", "serve", "--examples"):
        assert served(images) == set(EXAMPLE_NAMES)


@pytest.mark.parametrize(
    ("arguments", "options", "address"),
    [
        ([], [], "127.0.0.1:8080"),
        ([], ["--env=PORT=9001", "--env=FITSERVE_API_KEYS=sesame"], "127.0.0.1:9001"),
        (["serve", "--port", "9002", "--workers", "2"], ["--env=PORT=9001"], "127.0.0.1:9002"),
        (["serve", "--host", "127.0.0.9"], [], "127.0.0.9:8080"),
        (["serve", "--host", "::"], [], "[::1]:8080"),
    ],
    ids=["default", "PORT and keys", "flag and workers", "one address", "IPv6"],
)
def test_the_health_check_follows_the_address_in_use(images, arguments, options, address):
    with images.serving("fitserve", *arguments, options=options, address=address):
        checked = images.health_check("fitserve")
        assert (checked.returncode, checked.stderr) == (0, "")


def test_the_health_check_fails_when_the_server_hangs_or_is_gone(images):
    with images.serving("fitserve") as server:
        server.send_signal(signal.SIGSTOP)
        hung = images.health_check("fitserve")
        server.send_signal(signal.SIGCONT)
    gone = images.health_check("fitserve")
    assert (hung.returncode, gone.returncode) == (1, 1)
    assert "did not answer" in hung.stderr
    assert "not listening" in gone.stderr


def test_the_default_target_has_no_training_library_and_says_so(images, own_models):
    installed = images.run("fitserve", "find", "/opt/fitserve/lib", "-maxdepth", "3").stdout
    names = {path.rpartition("/")[2] for path in installed.split()}
    assert "numpy" in names
    assert names.isdisjoint({"sklearn", "scipy", "pandas", "joblib", "matplotlib", "pip"})
    command = ("fitserve", "train", "/data/exam.csv", "--target", "result")
    options = [f"--volume={own_models}/../exam.csv:/data/exam.csv:ro"]
    refused = images.run("fitserve", *command, options=options, check=False)
    assert refused.returncode == 1
    assert "'training' target" in refused.stderr


def test_starting_compiles_no_source_file(images):
    imports = "import fitserve.cli.main, fitserve.web.server.run"
    trace = images.run("fitserve", "python", "-v", "-c", imports).stderr
    loaded = [line for line in trace.splitlines() if line.startswith("# code object from")]
    assert len(loaded) > 100
    assert [line for line in loaded if not line.endswith(".pyc'")] == []


def test_sagemaker_gets_the_model_that_it_mounts(images, own_models):
    options = [f"--volume={own_models}:/opt/ml/model:ro"]
    with images.serving("fitserve", "serve", options=options):
        assert served(images) == {"exam"}
        assert images.request("127.0.0.1:8080/ping")[0] == 200
        csv = ("-H", "Content-Type: text/csv", "-H", "Accept: text/csv", "--data-binary", "19\n1\n")
        status, body = images.request("127.0.0.1:8080/invocations", *csv)
        assert (status, [line.split(",")[0] for line in body.split()]) == (200, ["pass", "fail"])


def test_vertex_ai_gets_its_port_and_routes(images):
    route = "/v1/endpoints/1/deployedModels/2"
    variables = {
        "HTTP_PORT": 9003,
        "HEALTH_ROUTE": route,
        "PREDICT_ROUTE": f"{route}:predict",
        "STORAGE_URI": "",
    }
    options = [f"--env=AIP_{name}={value}" for name, value in variables.items()]
    with images.serving("fitserve", options=options, address="127.0.0.1:9003"):
        assert images.request(f"127.0.0.1:9003{route}")[0] == 200
        answer = predict(images, {"instances": [FLOWER]}, f"127.0.0.1:9003{route}:predict")
        assert "setosa" in json.dumps(answer["predictions"])


def test_the_documented_dockerfile_bakes_in_only_the_users_models(images, own_models, tmp_path):
    shutil.copytree(own_models, tmp_path / "models")
    (tmp_path / "models" / "default.txt").unlink()  # As in a folder put together by hand.
    (tmp_path / "Dockerfile").write_text(documented("dockerfile", "FROM fitserve"))
    run("chmod", "-R", "go-rwx", tmp_path)
    images.build("own", tmp_path)
    with images.serving("own") as server:
        assert set(server.uids()) == {10001}
        assert served(images) == {"exam"}
        assert predict(images, {"hours": 19})["prediction"] == "pass"
    assert images.run("own", "ls", "/models").stdout.split() == ["exam"]


def test_the_training_target_trains_as_any_user_what_the_default_serves(images, checkout, tmp_path):
    images.build("training", checkout, "--target=training")
    (tmp_path / "exam.csv").write_text(TABLE)
    shutil.chown(tmp_path, 1234, 1234)
    options = ["--user=1234:1234", f"--volume={tmp_path}:/data", "--workingdir=/data"]
    command = ("fitserve", "train", "exam.csv", "--target", "result")
    images.run("training", *command, options=options)
    with images.serving("fitserve", options=[f"--volume={tmp_path}/models:/models:ro"]):
        assert served(images) == {"exam"}
        assert predict(images, {"hours": 1})["prediction"] == "fail"
