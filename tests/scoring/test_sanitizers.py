"""Runs the kernels' tests under AddressSanitizer and UndefinedBehaviorSanitizer."""

import os
import runpy
import shutil
import subprocess
import sys

import pytest

from tests.processes import ROOT

pytestmark = pytest.mark.sanitizers

CHECKS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all", "-g"]
OVERRUN = """
import numpy as np
from fitserve.scoring.text import TermWeights
TermWeights(np.ones((1, 1000))).one(np.array([1000]), np.ones(1))
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python on a copy of the package whose kernels have the checks."""
    home = tmp_path_factory.mktemp("sanitized")
    shutil.copytree(ROOT / "app/fitserve", home / "fitserve")
    runpy.run_path(home / "fitserve/scoring/kernels/build.py")["build"](["gcc", *CHECKS])
    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    env = {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    # Python's own allocator would hide an overrun of a small object.
    env |= {"PYTHONPATH": str(home), "PYTHONMALLOC": "malloc"}
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | env, capture_output=True, text=True
    )


def test_a_read_out_of_bounds_would_be_caught(python):
    assert "heap-buffer-overflow" in python("-c", OVERRUN).stderr


def test_no_plan_or_text_makes_the_kernels_leave_their_arrays(python):
    done = python("-m", "pytest", "-qs", "-m", "", "tests/scoring/test_kernels.py")
    assert done.returncode == 0, done.stdout + done.stderr
