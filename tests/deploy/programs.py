"""Runs other people's programs for the deployment tests: to their end, or in the background."""

import re
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.processes import ROOT, eventually

DEPLOY = ROOT / "deploy"
CACHE = ROOT / ".venv-tools"


def run(*command, check=True, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=1800, **options
    )
    assert not (check and done.returncode), f"{command}\n{done.stdout}\n{done.stderr}"
    return done


@contextmanager
def running(*command, until, **options):
    """Start a program, wait for `until()` to hold, and stop the program afterwards."""
    with (
        tempfile.NamedTemporaryFile("a") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options) as process,
    ):

        def is_up():
            assert process.poll() is None, Path(log.name).read_text()
            return until()

        try:
            eventually(is_up, seconds=180)
            yield process
        finally:
            _stop(process)


def _stop(process):
    """Ask it to stop, and then leave none of its processes behind."""
    if process.poll() is not None:
        return
    family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(30)
    for member in (process, *family):
        with suppress(psutil.NoSuchProcess):
            member.kill()


def documented(language, holding):
    """The one code block in docs/deploying.md that holds these words."""
    page = (ROOT / "docs" / "deploying.md").read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (block,) = (block for block in blocks if holding in block)
    return block
