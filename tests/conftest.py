"""Fixtures for every test: the public data files, the command line and real servers."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.processes import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_file():
    """Finds a public data file, such as 'wild/mpg.csv'. Outside CI, its absence skips the test."""

    def find(name):
        path = Path(os.environ.get("FITSERVE_DATA_DIR", "")) / name
        if not path.is_file():
            reason = f"{name} is needed: set FITSERVE_DATA_DIR to a folder that holds it"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        return path.resolve()

    return find


@pytest.fixture(scope="session")
def examples_server():
    """One `fitserve serve --examples` for all tests, with its `.url` and `.http` client."""
    with Server("--examples") as server:
        yield server


@pytest.fixture
def http(examples_server):
    return examples_server.http
