"""Runs wrk on the load core against a loopback port, cycling through prepared requests."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

LOAD_CORE = "1"

_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for line in io.lines(arguments[1]) do
    local path, body = line:match("^(%S+) (.*)$")
    local headers = {["Content-Type"] = "application/json"}
    requests[#requests + 1] = wrk.format("POST", path, headers, body)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("[%f, %f, %f, %d]\\n", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Load:
    """Requests a second, and latencies in milliseconds."""

    rate: float
    p50: float
    p99: float


def run(port: int, requests: list[tuple[str, bytes]], connections: int, seconds: int) -> Load:
    with tempfile.TemporaryDirectory() as scratch:
        script, lines = Path(scratch, "script.lua"), Path(scratch, "requests")
        script.write_text(_SCRIPT)
        lines.write_bytes(b"".join(b"%b %b\n" % (path.encode(), body) for path, body in requests))
        command = ["taskset", "-c", LOAD_CORE, "wrk", "-t1", f"-c{connections}", f"-d{seconds}s"]
        command += ["--timeout", "30s", "-s", script, f"http://127.0.0.1:{port}", "--", lines]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    *figures, failures = json.loads(output.splitlines()[-1])
    if failures:
        raise SystemExit(f"{failures} requests to {requests[0][0]} failed.")
    return Load(*figures)
