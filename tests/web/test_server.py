"""Starting, stopping and workers."""

import json
import os
import re
import time
from contextlib import suppress

import httpx
import psutil
import pytest

from fitserve.platforms import usable_cpus
from tests.folders import add_line, truncate
from tests.processes import Server, eventually, fitserve
from tests.rows import FLOWER
from tests.sockets import connect, head, response

FRESH = {"Connection": "close"}


def workers_of(server):
    workers = []
    for child in psutil.Process(server.process.pid).children():
        with suppress(psutil.NoSuchProcess):
            workers += [child] if "spawn_main" in " ".join(child.cmdline()) else []
    return workers


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_serving_process_imports_no_training_library():
    with Server("--examples", env={"PYTHONPROFILEIMPORTTIME": 1}) as server:
        for model in server.http.get("/models").json()["models"]:
            for operation in ("predict", "explain"):
                path = f"/models/{model['name']}/{operation}"
                server.http.post(path, json=[model["example"]]).raise_for_status()
        for path in ("/openapi.json", "/metrics", "/models/iris/report"):
            server.http.get(path).raise_for_status()
        imported = set(re.findall(r"\| +(\w+)", server.log))
    assert {"numpy", "fastapi"} <= imported
    assert not imported & {"sklearn", "pandas", "joblib", "scipy", "matplotlib", "pyarrow"}


def test_it_listens_on_loopback_by_default(examples_server):
    connections = psutil.Process(examples_server.process.pid).net_connections()
    assert [c.laddr.ip for c in connections if c.status == "LISTEN"] == ["127.0.0.1"]


def test_an_empty_folder_is_an_error_that_says_what_to_do(tmp_path):
    done = fitserve("serve", "--models", tmp_path)
    assert (done.returncode, str(tmp_path) in done.stderr, "--examples" in done.stderr) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_a_folder_whose_only_model_is_truncated_is_an_error_that_names_the_file(tmp_path, workers):
    add_line(tmp_path, 1)
    truncate(tmp_path / "line/1/weights.npz")
    done = fitserve("serve", "--models", tmp_path, "--workers", workers)
    assert (done.returncode, "line/1/weights.npz" in done.stderr) == (1, True)


def test_a_port_in_use_is_an_error_that_says_what_to_do(examples_server):
    done = fitserve("serve", "--examples", "--port", examples_server.port)
    assert (done.returncode, "--port" in done.stderr) == (1, True)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.slow
def test_sigterm_turns_ready_off_finishes_requests_and_leaves_no_process(workers):
    body = json.dumps(FLOWER).encode()
    with Server("--examples", "--workers", workers, "--drain-delay", 2) as server:
        eventually(lambda: server.log.count("Serving iris") == workers)
        family = psutil.Process(server.process.pid).children(recursive=True)
        with connect(server) as small, connect(server) as explained:
            small.sendall(head(len(body)) + body[:9])
            explained.sendall(head(len(body), b"/explain") + body[:9])
            server.http.get("/ready").raise_for_status()
            server.process.terminate()
            eventually(lambda: server.http.get("/ready", headers=FRESH).status_code == 503)
            assert server.http.post("/predict", json=FLOWER).status_code == 200
            eventually(lambda: not listens(server))
            for connection in (small, explained):
                connection.sendall(body[9:])
                assert response(connection)[1]["prediction"] == "setosa"
        assert server.process.wait(30) == 0
        eventually(lambda: all(map(is_gone, family)))


def listens(server):
    try:
        return server.http.get("/health", headers=FRESH).is_success
    except httpx.TransportError as error:
        return not isinstance(error, httpx.ConnectError)


@pytest.mark.slow
def test_two_workers_count_as_one_reload_together_and_are_replaced(tmp_path):
    add_line(tmp_path, 1)
    with Server("--models", tmp_path, "--workers", 2) as server:

        def counted():
            text = server.http.get("/metrics", headers=FRESH).text
            return float(re.search(r"^fitserve_predictions_total\S+ (\S+)", text, re.M)[1])

        eventually(lambda: server.log.count("Serving line version 1") == 2)
        # Holding one worker still sends the requests to the other.
        for held in workers_of(server):
            held.suspend()
            try:
                with httpx.Client(base_url=server.url, trust_env=False, timeout=30) as client:
                    for _ in range(50):
                        client.post("/predict", json={"x": 1}).raise_for_status()
            finally:
                held.resume()
        assert [counted() for _ in range(10)] == [100] * 10

        add_line(tmp_path, 2)
        eventually(lambda: server.log.count("Serving line version 2") == 2)

        workers_of(server)[0].kill()
        eventually(lambda: server.log.count("Serving line version 2") == 3)
        assert counted() == 100
        workers = workers_of(server)
        assert [worker.environ()["OPENBLAS_NUM_THREADS"] for worker in workers] == ["1", "1"]

        tmp_path.rename(away := tmp_path.with_suffix(".away"))
        workers[0].kill()
        eventually(lambda: "There are no models" in server.log)
        assert server.http.post("/predict", json={"x": 1}, headers=FRESH).status_code == 200
        away.rename(tmp_path)
        eventually(lambda: server.log.count("Serving line version 2") == 4, seconds=60)

        workers = workers_of(server)
        server.process.kill()
        eventually(lambda: all(map(is_gone, workers)))


@pytest.mark.slow
def test_a_load_of_eight_seconds_starts_no_restart_loop(tmp_path):
    add_line(tmp_path, 1)
    add_line(tmp_path, 2, promote=False)
    with Server("--models", tmp_path, "--workers", 2) as server:
        eventually(lambda: server.log.count("Serving line version 1") == 2)
        # A pipe in a file's place makes its reader wait, as a slow volume would.
        weights = tmp_path / "line/2/weights.npz"
        content = weights.read_bytes()
        weights.unlink()
        os.mkfifo(weights)
        (tmp_path / "line/previous.txt").write_text("1")
        (tmp_path / "line/live.txt").write_text("2")
        killed = workers_of(server)[0]
        killed.kill()
        eventually(lambda: is_gone(killed) and len(workers_of(server)) == 2)
        workers = workers_of(server)
        time.sleep(9)
        assert server.http.post("/predict", json={"x": 1}).json()["version"] == 1
        pipe = os.open(weights, os.O_WRONLY)
        weights.unlink()
        weights.write_bytes(content)
        os.close(pipe)
        eventually(lambda: server.log.count("Serving line version 2") == 2)
        assert workers_of(server) == workers


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({"cpu.max": "25000 100000"}, 1),
        ({"cpu.max": "150000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "25000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ({"cpu.max": "max 100000"}, None),
        ({}, None),
    ],
)
def test_auto_workers_follow_the_cpu_quota(tmp_path, files, most):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content + "\n")
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    assert usable_cpus(tmp_path) == (most or cpus)
