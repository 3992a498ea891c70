"""Builds and runs images with buildah, which needs no engine and no registry.

Containers run in a network of their own that has only loopback, so an image can listen where it
would by default and still be out of everyone's reach.
"""

import json
import os
import ssl
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.deploy.programs import CACHE, run, running

PACKAGES = "python3,python3-venv,python3-pip,python-is-python3,ca-certificates"


def base_files():
    """Debian with Python, as a tar file. It stands in for the official slim image."""
    archive = CACHE / "base.tar"
    if not archive.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            root, draft = Path(folder, "root"), Path(folder, "base.tar")
            run("debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", root)
            # Like the official image, it has no manuals and no bytecode.
            unwanted = ("__pycache__", "./usr/share/doc", "./usr/share/locale", "./var/cache/apt/*")
            run("tar", "-cf", draft, *(f"--exclude={each}" for each in unwanted), "-C", root, ".")
            draft.rename(archive)
    return archive


class Images:
    def __init__(self, folder, network):
        storage = ("--storage-driver=vfs", f"--root={folder}/root", f"--runroot={folder}/run")
        self._buildah = ("buildah", *storage)
        self._inside = ("nsenter", f"--net=/proc/{network.pid}/ns/net")
        self._containers = {}

    def buildah(self, *arguments):
        return run(*self._buildah, *arguments).stdout.strip()

    def add_base(self):
        container = self.buildah("from", "scratch")
        self.buildah("add", container, base_files(), "/")
        self.buildah("config", "--env", "PATH=/usr/local/bin:/usr/bin:/usr/sbin", container)
        self.buildah("commit", "--rm", "--format=docker", container, "base")

    def build(self, name, context, *options):
        # This machine's certificates, in case its way to the package index needs them.
        trusted = f"{ssl.get_default_verify_paths().cafile}:/etc/ssl/certs/ca-certificates.crt:ro"
        fixed = ("--isolation=chroot", "--pull-never", "--format=docker", f"--volume={trusted}")
        self.buildah("bud", *fixed, "--build-arg=BASE=base", f"--tag={name}", *options, context)

    def config(self, name):
        return json.loads(self.buildah("inspect", "--type=image", name))["Docker"]["config"]

    def run(self, name, *command, options=(), check=True):
        return run(*self._command(name, options), *command, check=check)

    def health_check(self, name):
        kind, *command = self.config(name)["Healthcheck"]["Test"]
        assert kind == "CMD"
        return self.run(name, *command, check=False)

    @contextmanager
    def serving(self, name, *arguments, address="127.0.0.1:8080", options=()):
        """Start the image as an engine would, and yield the server's own process."""
        config = self.config(name)
        command = (*self._command(name, options), *config["Entrypoint"])

        def is_up():
            return self.request(f"{address}/health")[0] == 200

        with running(*command, *(arguments or config["Cmd"]), until=is_up) as buildah:
            inside = psutil.Process(buildah.pid).children(recursive=True)
            server = next(process for process in inside if process.name() == "fitserve")
            try:
                yield server
            finally:
                with suppress(psutil.NoSuchProcess):
                    server.terminate()
                assert buildah.wait(60) == 0

    def request(self, url, *options):
        """The status and body, by curl inside the containers' network."""
        curl = ("curl", "-sg", "--noproxy", "*", "--max-time", 60, "-w", "%{http_code}", *options)
        printed = run(*self._inside, *curl, f"http://{url}", check=False).stdout
        return int(printed[-3:]), printed[:-3]

    def _command(self, name, options):
        if name not in self._containers:
            self._containers[name] = self.buildah("from", "--pull-never", name)
        start = (*self._inside, *self._buildah, "run", "--isolation=chroot", *options)
        return (*start, self._containers[name], "--")


@contextmanager
def image_store():
    assert os.geteuid() == 0, "Building images with buildah's chroot isolation needs root."
    holder = ("unshare", "--net", "sh", "-c", "ip link set lo up && echo up && exec cat")
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as network,
    ):
        assert network.stdout.readline() == b"up\n"
        yield Images(folder, network)
