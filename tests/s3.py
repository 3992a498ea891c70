"""A real S3 server, SeaweedFS, on loopback alone, and a relay that counts or spoils requests."""

import http.client
import json
import os
import secrets
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from filelock import FileLock

from tests.deploy.programs import CACHE, run, running
from tests.processes import free_port

BUCKET, OPEN_BUCKET = "models", "careless"
KEYS = {"AWS_ACCESS_KEY_ID": "job", "AWS_SECRET_ACCESS_KEY": "the-secret-of-the-job"}
READ_ONLY = {"AWS_ACCESS_KEY_ID": "server", "AWS_SECRET_ACCESS_KEY": "the-secret-of-the-server"}


def weed():
    prefix = CACHE / "seaweedfs"
    CACHE.mkdir(exist_ok=True)
    with FileLock(f"{prefix}.lock"):  # Each of pytest's workers comes here.
        if found := shutil.which("weed", path=prefix / "bin") or shutil.which("weed"):
            return found
        if not shutil.which("micromamba"):
            pytest.fail("SeaweedFS is needed: put weed, or micromamba, on PATH")
        run("micromamba", "create", "--yes", "--prefix", prefix, "-c", "conda-forge", "seaweedfs")
    return prefix / "bin" / "weed"


def _identity(keys, *actions):
    key, secret = keys.values()
    return {
        "name": key,
        "credentials": [{"accessKey": key, "secretKey": secret}],
        "actions": actions,
    }


@contextmanager
def seaweed(folder):
    """Gives its address, once it takes objects."""
    anyone = [f"{action}:{OPEN_BUCKET}" for action in ("Read", "Write", "List")]
    users = [_identity(KEYS, "Admin"), _identity(READ_ONLY, "Read", "List")]
    users.append({"name": "anonymous", "actions": anyone})
    (folder / "users.json").write_text(json.dumps({"identities": users}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 50,
        "volume.preStopSeconds": 0,
        "s3.port.iceberg": 0,
        "s3.config": folder / "users.json",
    }
    url = f"http://127.0.0.1:{ports['s3.port']}"

    def put(path):
        signed = ("--aws-sigv4", "aws:amz:us-east-1:s3", "--user", ":".join(KEYS.values()))
        command = ("curl", "-fs", "--noproxy", "*", "-X", "PUT", *signed, f"{url}/{path}")
        return run(*command, check=False).returncode == 0

    flags = (f"-{name}={value}" for name, value in options.items())
    with running(weed(), "server", "-s3", *flags, until=lambda: put(BUCKET), env={}) as process:
        assert put(OPEN_BUCKET)
        yield url
        process.kill()  # It has nothing to keep, and a clean stop takes long.


def only_cloud(monkeypatch, variables):
    """No variable of the developer's may lead to a real cloud."""
    for name in [*os.environ]:
        if name.startswith(("AWS_", "GOOGLE_", "AZURE_")):
            monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


class Relay(ThreadingHTTPServer):
    """Passes requests on and lists them. `before` may change one, and `after` lose its answer."""

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.target, self.url = url.removeprefix("http://"), f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.before = self.after = lambda request: None
        """What either returns is a status to answer with instead."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relaying(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.command, self.path))
        if not (status := self.server.before(self)):
            connection = http.client.HTTPConnection(self.server.target)
            connection.request(self.command, self.path, body, dict(self.headers))
            answer = connection.getresponse()
            headers, body = answer.getheaders(), answer.read()
            connection.close()
            status = self.server.after(self)
        if status:
            headers, body = [("Content-Length", "0")], b""
        self.send_response_only(status or answer.status)
        for name, value in headers:
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_PUT = do_GET


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("s3")) as url:
        yield url


@pytest.fixture
def bucket(s3, monkeypatch):
    """An empty model folder's address. This process and its children have the keys."""
    only_cloud(monkeypatch, KEYS | {"AWS_ENDPOINT_URL": s3})
    return f"s3://{BUCKET}/{secrets.token_hex(4)}/models"


@pytest.fixture
def relay(s3, bucket, monkeypatch):
    with Relay(s3) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        yield relay


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.s3)])
def store(request, tmp_path):
    """An empty model folder of each kind."""
    is_bucket = request.param == "bucket"
    return request.getfixturevalue("bucket") if is_bucket else str(tmp_path / "models")
