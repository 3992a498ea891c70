"""docker-compose.yml, as Compose itself reads it. No engine is needed, and none is asked."""

import json
import re
import shutil

import pytest

from tests.deploy.programs import DEPLOY, run, running
from tests.processes import ROOT, Server, fitserve, free_port
from tests.s3 import only_cloud, weed

pytestmark = pytest.mark.deploy


@pytest.fixture
def compose(program, tmp_path):
    # A copy, so that a developer's own .env and override file play no part.
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    alone = {"HOME": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/no-engine"}

    def call(*arguments, env=None, check=True):
        command = (program("docker-compose"), *arguments)
        return run(*command, cwd=tmp_path, env=alone | (env or {}), check=check)

    return call


def services(compose, *arguments, env=None):
    return json.loads(compose(*arguments, "config", "--format", "json", env=env).stdout)["services"]


def test_the_file_is_valid_and_a_slip_in_it_would_be_caught(compose, tmp_path):
    assert compose("--profile", "replicas", "config", "-q").stderr == ""
    file = tmp_path / "docker-compose.yml"
    file.write_text(file.read_text().replace("read_only:", "readonly:"))
    assert "readonly" in compose("config", "-q", check=False).stderr


def test_up_runs_one_server_on_loopback_with_the_models_read_only(compose, tmp_path):
    (server,) = services(compose).values()
    (port,), (volume,) = server["ports"], server["volumes"]
    assert (port["host_ip"], port["published"], port["target"]) == ("127.0.0.1", "8000", 8080)
    assert (volume["source"], volume["target"]) == (str(tmp_path / "models"), "/models")
    assert volume["read_only"]


def test_every_service_is_confined_and_published_only_on_loopback(compose):
    for service in services(compose, "--profile", "*").values():
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))


def test_keys_reach_every_server_and_are_left_unset_when_there_are_none(compose):
    for env, passed in [({}, None), ({"FITSERVE_API_KEYS": "sesame"}, "sesame")]:
        found = services(compose, "--profile", "replicas", env=env)
        del found["proxy"]
        assert [s["environment"].get("FITSERVE_API_KEYS") for s in found.values()] == [passed] * 3


def test_the_replicas_are_those_that_nginx_names_and_their_command_works(compose):
    found = services(compose, "--profile", "replicas")
    named = set(re.findall(r"server ([\w-]+):8080", (DEPLOY / "nginx.conf").read_text()))
    assert named == set(found["proxy"]["depends_on"])
    ((command, *arguments),) = {tuple(found[name]["command"]) for name in named}
    assert command == "serve"
    with Server(*arguments, cwd=ROOT) as server:
        assert server.http.get("/ready").status_code == 200


def test_the_recording_server_is_given_its_databases_name_user_and_password(compose):
    found = services(compose, "--profile", "record", env={"POSTGRES_PASSWORD": "sesame"})
    server, database = found["recording"]["environment"], found["database"]["environment"]
    user = database["POSTGRES_USER"]  # The image names its database after its user.
    assert server["FITSERVE_RECORD"] == f"postgresql://{user}@database/{user}"
    assert server["PGPASSWORD"] == database["POSTGRES_PASSWORD"] == "sesame"
    assert "ports" not in found["database"]
    assert [volume["type"] for volume in found["database"]["volumes"]] == ["volume"]


def test_the_bucket_profiles_server_answers_from_its_storage(compose, tmp_path, monkeypatch):
    found = services(compose, "--profile", "bucket", env={"STORAGE_SECRET": "sesame"})
    server, storage = found["from-bucket"], found["storage"]
    assert not server.get("volumes")
    parts = {"master": 9333, "volume": 8080, "filer": 8888, "s3": 8333}
    ports = {str(usual): str(free_port()) for usual in parts.values()}

    def here(text):
        text = re.sub(r"storage(?=:)|0\.0\.0\.0", "127.0.0.1", text).replace("/data", str(tmp_path))
        return re.sub(r"(?<=:)\d{4}", lambda port: ports[port[0]], text)

    command = [weed(), *map(here, storage["command"])]
    for part, usual in parts.items():
        command += [f"-{part}.port={ports[str(usual)]}", f"-{part}.port.grpc={free_port()}"]
    check = ("sh", "-c", here(storage["healthcheck"]["test"][1]))
    only_cloud(
        monkeypatch, {name: here(text) for name, text in server["environment"].items() if text}
    )
    with running(
        *command, env=storage["environment"], until=lambda: not run(*check, check=False).returncode
    ) as process:
        run(*check)
        copy = ("copy", "iris", "--models", ROOT / "models", "--to", "s3://models")
        assert "403" in fitserve(*copy, env={"AWS_SECRET_ACCESS_KEY": "another"}).stderr
        assert fitserve(*copy).returncode == fitserve("promote", "iris", 1).returncode == 0
        with Server() as serving:
            assert serving.http.get("/models/iris").status_code == 200
        process.kill()
