"""Runs a guide's commands as written, and checks that they print what it says that they print.

The `sh` blocks run in one shell, which stops at the first failure. Each line of a `text` block must
be in what the `sh` block before it printed. Blocks of any other kind are not run.
"""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.processes import FITSERVE, ROOT, environment, free_port
from tests.public_data import FOLDER

BREAK = "-- next block --"


def follow(page, folder, *, downloads=None, replace=None, env=None):
    """Follow `docs/PAGE` in the empty `folder`, and return all that was printed.

    `downloads` maps how an address ends to the file that stands in for it. With None for a file,
    the address is fetched. Ports 8000 to 8009 become free ones, and the first is the default.
    """
    blocks = re.findall(
        r"^```(sh|text)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M
    )
    script = f"echo '{BREAK}'\n".join(text for kind, text in blocks if kind == "sh")
    ports = {f"800{n}": str(free_port()) for n in range(10)}
    script = re.sub(r"(?:(?<=127\.0\.0\.1:)|(?<=--port ))800\d\b", lambda m: ports[m[0]], script)
    for ending, file in (downloads or {}).items():
        [address] = set(re.findall(rf"https://\S+/{re.escape(ending)}", script))
        script = script.replace(address, file.as_uri() if file else address)
    for old, new in (replace or {}).items():
        assert old in script, old
        script = script.replace(old, str(new))
    printed = _run(script, folder, {"FITSERVE_PORT": ports["8000"], **(env or {})})
    outputs, output = iter(printed.split(BREAK)), ""
    for kind, text in blocks:
        if kind == "sh":
            output = next(outputs)
        else:
            assert [line for line in text.splitlines() if line not in output] == [], output
    return printed


def rejoined(table, folder):
    """A benchmark's table, such as 'arena/bikes', whole again. None if its parts are absent."""
    first, second = (FOLDER / f"{table}.{part}.csv" for part in ("train", "test"))
    if not first.is_file():
        return None
    whole = folder / f"whole-{Path(table).name}.csv"
    whole.write_text(first.read_text() + second.read_text().partition("\n")[2])
    return whole


def _run(script, folder, env):
    path = f"{Path(FITSERVE).parent}{os.pathsep}{os.environ['PATH']}"
    with (folder / "printed").open("w+") as log:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=folder,
            env=environment({"PATH": path, **env}),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            shell.wait(900)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # A server that a failed command left running.
    printed = (folder / "printed").read_text()
    assert shell.returncode == 0, printed
    return printed
