"""Starts fitserve and each peer, with one worker on the server core."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from tests.processes import FITSERVE, ROOT, Server, free_port

PEERS = ROOT / "benchmarks/peers"
PINNED = ["taskset", "-c", "0"]
ONE_THREAD = {"OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1}
BATCHED = "-batched"


def fitserve(models: Path, *options: str) -> Server:
    return Server("--models", models, *options, command=[*PINNED, FITSERVE, "serve"])


def bare() -> Server:
    return _uvicorn(sys.executable, "bare", {})


def plain(pipelines: Path, names: list[str]) -> Server:
    return _uvicorn(sys.executable, "plain", {"PIPELINES": pipelines, "MODELS": " ".join(names)})


def onnx(pipelines: Path) -> Server:
    python = _environment("onnx") / "python"
    subprocess.run([python, PEERS / "onnx_convert.py", pipelines], check=True)
    return _uvicorn(python, "onnx_app", {"PIPELINES": pipelines})


def mlserver(pipelines: Path, names: list[str]) -> Server:
    """Each model twice, with adaptive batching and without. Logs, metrics and gzip are off."""
    home, port = pipelines / "mlserver", free_port()
    for name in names:
        for suffix, batching in {
            "": {},
            BATCHED: {"max_batch_size": 32, "max_batch_time": 0.005},
        }.items():
            folder = home / f"{name}{suffix}"
            shutil.copytree(pipelines / name, folder)
            model = {"name": folder.name, "implementation": "mlserver_sklearn.SKLearnModel"}
            (folder / "model-settings.json").write_text(json.dumps(model | batching))
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    settings |= {"parallel_workers": 0, "debug": False}
    settings |= {"metrics_endpoint": None, "gzip_enabled": False}
    (home / "settings.json").write_text(json.dumps(settings))
    command = [*PINNED, _environment("mlserver") / "mlserver", "start", home]
    return Server(command=command, port=port, env=ONE_THREAD, cwd=home)


def _uvicorn(python: str | Path, module: str, env: dict) -> Server:
    command = [*PINNED, python, "-m", "uvicorn", f"{module}:app", "--app-dir", PEERS]
    options = ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--lifespan", "off"]
    options += ["--loop", "uvloop", "--http", "httptools", "--log-level", "warning"]
    return Server(*options, command=command, env=env | ONE_THREAD)


def _environment(peer: str) -> Path:
    """The peer's own environment, with the libraries that wrote the pipelines."""
    home = ROOT / f".venv-{peer}"
    if not (home / "installed").exists():
        print(f"Installing {peer} into {home.name}", file=sys.stderr)
        same = [f"{name}=={version(name)}" for name in ("scikit-learn", "pandas", "numpy")]
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        pip = [home / "bin/python", "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, "-r", PEERS / f"{peer}.txt", *same], check=True)
        (home / "installed").touch()
    return home / "bin"
