"""Runs the real `fitserve` program for tests: a command to its end, or a server until told."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[1]
FITSERVE = str(Path(sys.executable).with_name("fitserve"))


def environment(extra=None):
    inherited = {name: value for name, value in os.environ.items() if name != "PORT"}
    return inherited | {name: str(value) for name, value in (extra or {}).items()}


def fitserve(*arguments, cwd=None, env=None, timeout=300):
    """Run a command, and return its `returncode`, `stdout` and `stderr`."""
    done = subprocess.run(
        [FITSERVE, *map(str, arguments)],
        cwd=cwd,
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=30):
    """Wait until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)
    return result


class Server:
    """`with Server("--models", folder) as server:` runs `fitserve serve` on a free port.

    With `port`, the arguments or `env` are expected to make the server listen there. `command`
    replaces `fitserve serve`.
    """

    def __init__(self, *arguments, env=None, port=None, command=(FITSERVE, "serve"), cwd=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [*command, *arguments, *([] if port else ["--port", self.port])]
        self._env, self._cwd = environment(env), cwd

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile()
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.process = subprocess.Popen(
            list(map(str, self._command)),
            env=self._env,
            cwd=self._cwd,
            stdout=self._log,
            stderr=self._log,
        )
        try:
            eventually(self._is_up, seconds=90)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.process.wait()
            self._log.close()

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def _is_up(self):
        assert self.process.poll() is None, self.log
        try:
            return self.http.get("/health").status_code < 500
        except httpx.TransportError:
            return False
