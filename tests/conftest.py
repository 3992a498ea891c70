"""Fixtures for every test: the public data files, the command line and real servers."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from threadpoolctl import threadpool_limits

from tests.postgres import postgres, postgres_url  # noqa: F401
from tests.processes import Server
from tests.public_data import FOLDER, public_file
from tests.s3 import bucket, relay, s3, store  # noqa: F401

# The examples' recipes look there before they download.
os.environ["FITSERVE_DATA_DIR"] = str(FOLDER)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws literals from the modules imported so far, which hang on the tests' order.
providers._get_local_constants = lambda: providers._local_constants


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """An estimator with no `random_state` draws from NumPy's global generator."""
    np.random.seed(0)


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """On cores that other tests share, OpenMP's threads spin for ten times as long as they work."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def data_file():
    """Finds a public data file, such as 'wild/mpg.csv'. Outside CI, its absence skips the test."""

    def find(name):
        if not (FOLDER / name).is_file():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} needs `make data`.")
        return public_file(name)

    return find


@pytest.fixture(scope="session")
def examples_server():
    """One `fitserve serve --examples` for all tests, with its `.url` and `.http` client."""
    with Server("--examples") as server:
        yield server


@pytest.fixture
def http(examples_server):
    return examples_server.http
