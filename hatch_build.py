"""Builds the C kernels into a wheel or an editable install."""

import runpy
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNELS = runpy.run_path(str(Path(__file__).parent / "app/fitserve/scoring/kernels/build.py"))


class KernelsHook(BuildHookInterface):
    def dependencies(self):
        return [] if KERNELS["system_compiler"]() else [KERNELS["ZIG"]]

    def initialize(self, version, build_data):
        KERNELS["build"]()
        # The library does not use Python's C interface, so one wheel serves every Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False
        build_data["artifacts"].append(KERNELS["LIBRARY"].name)
