"""The tutorial's commands run as written, and print what it says that they print."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.processes import FITSERVE, ROOT, environment, free_port
from tests.public_data import FILES, FOLDER

pytestmark = pytest.mark.slow

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
BLOCKS = re.findall(r"^```(sh|text)\n(.*?)^```", TUTORIAL, re.S | re.M)
BREAK = "-- next block --"
[BIKES] = re.findall(r"https://\S+/bike\.csv", TUTORIAL)


def bikes(folder):
    """The table's address: of a copy, if the benchmarks' two parts of it are at hand."""
    first, second = (FOLDER / f"arena/bikes.{part}.csv" for part in ("train", "test"))
    if not first.is_file():
        return BIKES
    whole = folder / "both-years.csv"
    whole.write_text(first.read_text() + second.read_text().partition("\n")[2])
    return whole.as_uri()


def test_each_command_prints_the_lines_shown_after_it(data_file, tmp_path):
    port = free_port()
    script = f"echo '{BREAK}'\n".join(text for kind, text in BLOCKS if kind == "sh")
    script = script.replace("127.0.0.1:8000", f"127.0.0.1:{port}")
    for name, pinned in FILES.items():
        if pinned["url"] in script:
            script = script.replace(pinned["url"], data_file(name).as_uri())
    script = script.replace(BIKES, bikes(tmp_path))
    path = f"{Path(FITSERVE).parent}{os.pathsep}{os.environ['PATH']}"
    with (tmp_path / "printed").open("w+") as log:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=environment({"PATH": path, "FITSERVE_PORT": port}),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            shell.wait(900)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # A server that a failed command left running.
    printed = (tmp_path / "printed").read_text()
    assert shell.returncode == 0, printed
    outputs, output = iter(printed.split(BREAK)), ""
    for kind, text in BLOCKS:
        if kind == "sh":
            output = next(outputs)
        else:
            assert [line for line in text.splitlines() if line not in output] == [], output
