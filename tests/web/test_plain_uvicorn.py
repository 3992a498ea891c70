"""The HTTP tests once more, on servers that leave uvicorn's insides alone."""

import subprocess
import sys

import pytest

from tests.processes import ROOT, Server, environment
from tests.rows import FLOWER


@pytest.mark.slow
def test_the_http_tests_pass_without_the_fast_path():
    command = [sys.executable, "-m", "pytest", "-q", "tests/web", "tests/test_client.py"]
    env = environment({"FITSERVE_FAST_PATH": "false"})
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--fast-path", "--no-fast-path"])
def test_only_the_fast_path_loads_what_extends_uvicorn(option):
    with Server("--examples", option, env={"PYTHONVERBOSE": 1}) as server:
        assert server.http.post("/predict", json=FLOWER).json()["prediction"] == "setosa"
        assert ("import 'fitserve.web.server.connection'" in server.log) == (
            option == "--fast-path"
        )
