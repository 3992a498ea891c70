"""How many workers a server starts."""

import math
import os
from contextlib import suppress
from pathlib import Path

from fitserve.settings import Settings


def worker_count(settings: Settings) -> int:
    return usable_cpus() if settings.workers == "auto" else settings.workers


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The whole CPUs that affinity and a container's quota leave this process, and at least one."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        # No quota is "max" in version 2 of cgroups, and -1 in version 1.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
            if quota > 0:
                cpus = min(cpus, math.floor(quota / period))
    return max(cpus, 1)
