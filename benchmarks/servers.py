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


def create_app(models: Path) -> Server:
    return _uvicorn(sys.executable, "fitserve:create_app", {"FITSERVE_MODELS": models}, "--factory")


def earlier(program: Path, models: Path) -> Server:
    return Server("--models", models, command=[*PINNED, program, "serve"])


def program_at(commit: str) -> Path:
    """fitserve as it was at a commit, installed with today's libraries."""
    pins = ROOT / "requirements/training.txt"
    return _environment(commit, f"git+{ROOT.as_uri()}@{commit}", "-c", pins) / "fitserve"


def automl() -> Path:
    """The Python of CatBoost and AutoGluon, which choose their own releases of scikit-learn."""
    return _environment("automl", "-r", PEERS / "automl.txt") / "python"


def forecasters() -> Path:
    """The Python of statsforecast and mlforecast."""
    return _environment("forecasters", "-r", PEERS / "forecasters.txt") / "python"


def sentences() -> Path:
    """The Python of sentence-transformers."""
    return _environment("sentences", "-r", PEERS / "sentences.txt") / "python"


def bare() -> Server:
    return _uvicorn(sys.executable, "bare:app", {})


def plain(pipelines: Path, names: list[str]) -> Server:
    env = {"PIPELINES": pipelines, "MODELS": " ".join(names)}
    return _uvicorn(sys.executable, "plain:app", env)


def onnx(pipelines: Path) -> Server:
    python = _peer("onnx") / "python"
    subprocess.run([python, PEERS / "onnx_convert.py", pipelines], check=True)
    return _uvicorn(python, "onnx_app:app", {"PIPELINES": pipelines})


def onnx_table(booster: Path, columns: list[str], categories: list[str]) -> Server:
    env = {"BOOSTER": booster, "COLUMNS": " ".join(columns), "CATEGORIES": " ".join(categories)}
    return _uvicorn(sys.executable, "onnx_table:app", env)


def mlserver(pipelines: Path, names: list[str], libraries: tuple[str, ...] = ()) -> Server:
    """Each model twice, with adaptive batching and without. Logs, metrics and gzip are off."""
    home, port, grpc_port = pipelines / "mlserver", free_port(), free_port()
    for name in names:
        for suffix, batching in {
            "": {},
            BATCHED: {"max_batch_size": 32, "max_batch_time": 0.005},
        }.items():
            folder = home / f"{name}{suffix}"
            shutil.copytree(pipelines / name, folder)
            model = {"name": folder.name, "implementation": "mlserver_sklearn.SKLearnModel"}
            (folder / "model-settings.json").write_text(json.dumps(model | batching))
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": grpc_port}
    settings |= {"parallel_workers": 0, "debug": False}
    settings |= {"metrics_endpoint": None, "gzip_enabled": False}
    (home / "settings.json").write_text(json.dumps(settings))
    command = [*PINNED, _peer("mlserver", libraries) / "mlserver", "start", home]
    server = Server(command=command, port=port, env=ONE_THREAD, cwd=home)
    server.grpc_port = grpc_port
    return server


def _uvicorn(python: str | Path, app: str, env: dict, *more: str) -> Server:
    command = [*PINNED, python, "-m", "uvicorn", app, "--app-dir", PEERS, *more]
    options = ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--lifespan", "off"]
    options += ["--loop", "uvloop", "--http", "httptools", "--log-level", "warning"]
    return Server(*options, command=command, env=env | ONE_THREAD)


def _peer(name: str, libraries: tuple[str, ...] = ()) -> Path:
    """The peer's own environment, with the libraries that wrote the pipelines."""
    same = [f"{each}=={version(each)}" for each in ("scikit-learn", "pandas", "numpy", *libraries)]
    return _environment("-".join([name, *libraries[:1]]), "-r", PEERS / f"{name}.txt", *same)


def _environment(name: str, *requirements: str | Path) -> Path:
    home = ROOT / f".venv-{name}"
    if not (home / "installed").exists():
        print(f"Installing {name} into {home.name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        pip = [home / "bin/python", "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, *requirements], check=True)
        (home / "installed").touch()
    return home / "bin"
