"""`make bench-grpc`: one row a request over gRPC, beside MLServer, in interleaved rounds."""

import argparse
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import servers, workloads
from benchmarks.trials import Trial, run_in_turn, tensors
from benchmarks.wrk import LOAD_CORE, Load
from fitserve.store.folder import EXAMPLE_NAMES
from fitserve.web.grpc.messages import SERVICE
from tests.grpc_calls import Caller, outputs, serialized, typed
from tests.processes import Server, free_port

GOAL = 3
_CHECKED_ROWS = 40


@dataclass
class GrpcTrial(Trial):
    """`paths` holds the model's name."""

    def message(self, row: dict) -> bytes:
        request = tensors([row])
        return serialized(
            "ModelInfer",
            model_name=self.paths[0],
            parameters={n: {"string_param": text} for n, text in request["parameters"].items()},
            inputs=map(typed, request["inputs"]),
            outputs=request["outputs"],
        )

    def check(self) -> None:
        if self.tolerance is None:
            return
        rows, answers = self.workload.rows, self.workload.answers
        with Caller(self.server.grpc_port) as call:
            for at in range(0, len(rows), len(rows) // _CHECKED_ROWS):
                given = outputs(call.send("ModelInfer", self.message(rows[at])))["predict_proba"]
                np.testing.assert_allclose(given[0], answers[at], 0, self.tolerance)

    def run(self, seconds: int) -> Load:
        load = h2load(self.server.grpc_port, self.message(self.workload.rows[0]), seconds)
        self.check()
        return load


class BareServer(Server):
    def __init__(self) -> None:
        self.grpc_port = free_port()
        command = [*servers.PINNED, sys.executable, servers.PEERS / "bare_grpc.py", self.grpc_port]
        super().__init__(command=command, port=self.grpc_port)

    def _is_up(self) -> bool:
        assert self.process.poll() is None, self.log
        return "Listening" in self.log


def h2load(port: int, message: bytes, seconds: int) -> Load:
    """32 callers, each with a connection. h2load can send only the one message."""
    with tempfile.TemporaryDirectory() as scratch:
        body, log = Path(scratch, "body"), Path(scratch, "log")
        body.write_bytes(struct.pack(">BI", 0, len(message)) + message)
        command = ["taskset", "-c", LOAD_CORE, "h2load", "-c32", f"-D{seconds}", "-d", body]
        command += ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        command += [f"--log-file={log}", f"http://127.0.0.1:{port}/{SERVICE}/ModelInfer"]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        milliseconds = np.loadtxt(log, usecols=2) / 1000
    # MLServer never answers a call that it has batched with one of those that h2load left behind.
    time.sleep(1)
    answered, failed = map(int, re.findall(r"(\d+) succeeded, (\d+) failed", output)[0])
    # A refusal is a 200 too, but without a message.
    with Caller(port) as call:
        size = 5 + call.send("ModelInfer", message).ByteSize()
    if failed or int(re.findall(r"\((\d+)\) data", output)[0]) < answered * size:
        raise SystemExit(f"Some requests were not answered:\n{output}")
    return Load(answered / seconds, *np.percentile(milliseconds, [50, 99]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--models", nargs="+", default=EXAMPLE_NAMES)
    options = parser.parse_args()
    if not (shutil.which("h2load") and shutil.which("taskset") and (os.cpu_count() or 0) > 1):
        raise SystemExit("The benchmark needs h2load, taskset and two cores.")
    with tempfile.TemporaryDirectory() as scratch:
        models, pipelines = Path(scratch, "models"), Path(scratch, "pipelines")
        work, port = workloads.prepare(models, pipelines), free_port()
        with (
            servers.fitserve(models, "--grpc-port", str(port)) as ours,
            servers.mlserver(pipelines, options.models) as theirs,
            BareServer() as bare,
        ):
            ours.grpc_port = port
            trials = {
                name: [
                    GrpcTrial(server, [name + suffix], work[name])
                    for server, suffix in [(ours, ""), (theirs, ""), (theirs, servers.BATCHED)]
                ]
                for name in options.models
            }
            floor = GrpcTrial(bare, ["iris"], work["iris"], tolerance=None)
            every = [floor, *(trial for three in trials.values() for trial in three)]
            run_in_turn(every, options.rounds, options.seconds)
    print("Requests a second, and p99 in milliseconds\n")
    print("| Model | fitserve | MLServer | MLServer, batching | Times the better |")
    print("| --- " * 5 + "|")
    ratios = []
    for name, (own, *peers) in trials.items():
        ratios.append(own.median("rate") / max(peer.median("rate") for peer in peers))
        cells = [f"{t.median('rate'):,.0f} ({t.median('p99'):.1f})" for t in (own, *peers)]
        print(f"| {name} | {' | '.join(cells)} | {ratios[-1]:.1f} |")
    print(f"\ngrpcio alone, with a constant answer: {floor.median('rate'):,.0f}")
    sys.exit(0 if min(ratios) >= GOAL else 1)


if __name__ == "__main__":
    main()
