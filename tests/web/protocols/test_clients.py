"""Other servers' real clients. Each runs in a process of its own, because KServe and MLServer
cannot be imported together, and in an environment of their own, because they hold pandas back.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.processes import ROOT
from tests.web.protocols.messages import PASSENGERS, native_probabilities

pytestmark = pytest.mark.clients

PINS = ROOT / "requirements" / "clients.txt"
SCRIPTS = sorted(Path(__file__).with_name("clients").glob("*.py"))


@pytest.fixture(scope="session")
def clients_python():
    """The environment is kept, and made again only when the pins or the Python change."""
    home = ROOT / ".venv-clients"
    python, stamp = home / "bin" / "python", home / ".installed"
    wanted = f"{sys.version}\n{PINS.read_text()}"
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--no-compile"]
        subprocess.run([python, "-m", "pip", "install", *options, "-r", PINS], check=True)
        stamp.write_text(wanted)
    return python


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_passengers_with_gaps_get_the_same_answers_in_every_form(
    clients_python, titanic_server, script, tmp_path
):
    done = subprocess.run(
        [clients_python, script, titanic_server.url, f"127.0.0.1:{titanic_server.grpc_port}"],
        input=json.dumps(PASSENGERS),
        # No proxy is inherited, and MLflow sends no usage figures.
        env={"HOME": str(tmp_path), "MLFLOW_DISABLE_TELEMETRY": "true"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    expected = native_probabilities(titanic_server.http, "titanic", PASSENGERS)
    assert len(seen["forms"]) >= 3
    for form, answer in seen["forms"].items():
        assert np.array(answer["probabilities"]) == pytest.approx(expected, abs=1e-12), form
        assert answer["labels"] == ["died", "survived", "survived"], form
    assert set(seen["checks"]) == {True}, seen["checks"]
    assert "'x' is not one of" in seen["error"]


def test_the_descriptor_is_compiled_from_the_proto_file(clients_python, tmp_path):
    folder, made = ROOT / "app/fitserve/web/grpc", tmp_path / "made"
    protoc = [clients_python, "-m", "grpc_tools.protoc", "-I.", f"--descriptor_set_out={made}"]
    subprocess.run([*protoc, "inference.proto"], cwd=folder, check=True)
    assert made.read_bytes() == (folder / "inference.binpb").read_bytes()


def test_our_messages_load_beside_tritons_and_have_the_same_fields(clients_python):
    check = """
from tritonclient.grpc import service_pb2
from fitserve.web.grpc.messages import MESSAGES

del MESSAGES["Outline"]
for name, message in MESSAGES.items():
    theirs = getattr(service_pb2, name).DESCRIPTOR
    fields = [{(f.name, f.number, f.type) for f in m.fields} for m in (message.DESCRIPTOR, theirs)]
    print(fields[0] == fields[1])
"""
    done = subprocess.run([clients_python, "-c", check], cwd=ROOT / "app", capture_output=True)
    assert done.stdout.split() == [b"True"] * 14, done.stderr
