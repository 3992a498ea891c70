"""Two real servers behind real nginx with deploy/nginx.conf, and steady traffic to send them."""

import shutil
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path

import httpx

from tests.deploy.programs import DEPLOY, running
from tests.processes import Server, free_port


class Replicas:
    """`with Replicas("--examples") as replicas:`. Only the configuration's addresses change."""

    def __init__(self, *arguments, env=None):
        self._arguments, self._env = arguments, env
        self.servers = {}

    def __enter__(self):
        with ExitStack() as stack:
            self._lives = [stack.enter_context(ExitStack()) for _ in range(2)]
            for index in range(2):
                self.start(index)
            self.port = free_port()
            self.url = f"http://127.0.0.1:{self.port}"
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            folder.chmod(0o755)  # Started by root, nginx's workers run as nobody.
            (folder / "nginx.conf").write_text(self._configuration())
            nginx = shutil.which("nginx") or "/usr/sbin/nginx"
            command = (nginx, "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf")
            stack.enter_context(running(*command, until=self._is_listening))
            self.http = stack.enter_context(client(self.url))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self, index):
        port = self.servers[index].port if index in self.servers else free_port()
        server = Server(*self._arguments, "--port", port, port=port, env=self._env)
        self.servers[index] = self._lives[index].enter_context(server)

    def stop(self, index):
        self._lives[index].close()

    def restart(self, index):
        self.stop(index)
        self.start(index)

    def _configuration(self):
        text = (DEPLOY / "nginx.conf").read_text()
        addresses = {
            f"replica-{i + 1}:8080": f"127.0.0.1:{s.port}" for i, s in self.servers.items()
        }
        for shipped, here in (addresses | {"listen 8080": f"listen 127.0.0.1:{self.port}"}).items():
            assert shipped in text
            text = text.replace(shipped, here)
        return text

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def client(url):
    return httpx.Client(base_url=url, timeout=300, trust_env=False)


@contextmanager
def traffic(url, calls, callers=4):
    """Make the (path, body) calls over and over, with no retry, until the block ends.

    Yields a growing list of (call's index, status, answer). A broken connection has status 0.
    """
    outcomes, enough = [], threading.Event()

    def call():
        with client(url) as http:
            for index, (path, body) in cycle(enumerate(calls)):
                if enough.is_set():
                    return
                try:
                    response = http.post(path, json=body)
                    outcomes.append((index, response.status_code, response.content))
                except httpx.TransportError as error:
                    outcomes.append((index, 0, repr(error).encode()))

    with ThreadPoolExecutor(callers) as pool:
        work = [pool.submit(call) for _ in range(callers)]
        try:
            yield outcomes
        finally:
            enough.set()
        for each in work:
            each.result()
