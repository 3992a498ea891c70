"""Builds the C kernels into a wheel or an editable install."""

import runpy
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

KERNELS = runpy.run_path(str(Path(__file__).parent / "app/fitserve/scoring/kernels/build.py"))


def wheel_platform():
    """The first that installers take here, but for those that promise to run on other Linuxes."""
    return next(tag for tag in platform_tags() if not tag.startswith(("manylinux", "musllinux")))


class KernelsHook(BuildHookInterface):
    def dependencies(self):
        return [] if KERNELS["system_compiler"]() else [KERNELS["ZIG"]]

    def initialize(self, version, build_data):
        KERNELS["build"]()
        # The library does not use Python's C interface, so one wheel serves every Python.
        build_data["tag"] = f"py3-none-{wheel_platform()}"
        build_data["pure_python"] = False
        build_data["artifacts"].append(KERNELS["LIBRARY"].name)
