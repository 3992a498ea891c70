"""The programs that check the deployment files."""

import shutil

import pytest

from tests.deploy.programs import CACHE, run

PACKAGES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd", "docker-compose")


@pytest.fixture(scope="session")
def program():
    """Finds a program in the cache or on PATH, or else installs conda-forge's build of it."""
    prefix = CACHE / "conda"

    def find(name):
        if found := shutil.which(name, path=prefix / "bin") or shutil.which(name):
            return found
        if not shutil.which("micromamba"):
            pytest.fail(f"{name} is needed: put it, or micromamba, on PATH")
        run("micromamba", "create", "--yes", "--prefix", prefix, "-c", "conda-forge", *PACKAGES)
        return str(prefix / "bin" / name)

    return find
