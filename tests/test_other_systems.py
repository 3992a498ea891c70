"""What can be checked here of macOS and Windows."""

import os
import platform
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.processes import ROOT


@pytest.mark.parametrize(
    ("release", "machine", "tag"),
    [("15.3.1", "arm64", "macosx_15_0_arm64"), ("10.15.7", "x86_64", "macosx_10_15_x86_64")],
)
def test_a_macs_wheel_has_a_tag_that_installers_take(monkeypatch, release, machine, tag):
    """From macOS 11 on, a tag has no minor version."""
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "mac_ver", lambda: (release, ("", "", ""), machine))
    hatchling = SimpleNamespace(BuildHookInterface=object)  # Only a build installs it.
    monkeypatch.setitem(sys.modules, "hatchling.builders.hooks.plugin.interface", hatchling)
    assert runpy.run_path(str(ROOT / "hatch_build.py"))["wheel_platform"]() == tag


def test_make_finds_a_windows_environments_programs():
    command = ["make", "--dry-run", "--always-make", "serve", "OS=Windows_NT"]
    env = {"PATH": os.environ["PATH"]}  # Without the variables of a make that runs this test.
    shown = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert ".venv/Scripts/fitserve serve" in shown.stdout
    assert "/bin/" not in shown.stdout
