"""A server's memory, as the kernel counts it."""

import re
from pathlib import Path

from tests.processes import Server


def resident(server: Server) -> float:
    """Megabytes in memory now."""
    return _megabytes(server, "VmRSS")


def peak(server: Server) -> float:
    """The most megabytes it has ever held, which sampling could miss."""
    return _megabytes(server, "VmHWM")


def _megabytes(server: Server, field: str) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024 / 1e6
