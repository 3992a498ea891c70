import os
import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest

from fitserve.errors import CannotTrain
from fitserve.training.selection.workers import Workers

# It has no __main__ guard. Each task says that it has begun, and then never ends.
SCRIPT = """
import functools, signal, joblib
from fitserve.training.selection.workers import Workers

signal.signal(signal.SIGINT, signal.default_int_handler)
joblib.cpu_count = lambda: 2
endless = functools.partial(exec, "import os, time; os.write(2, b'.'); time.sleep(600)")
try:
    with Workers.started(print, long=True) as workers:
        workers.run("Waiting", [endless] * 3)
except KeyboardInterrupt:
    print("Stopped")
"""


@pytest.fixture
def workers(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    before = psutil.Process().children()
    with Workers.started(print, long=True) as workers:
        yield workers
    assert set(psutil.Process().children()) <= set(before)


def test_results_come_in_the_order_of_the_tasks_from_other_processes(workers):
    assert workers.run("", [partial(pow, n, 2) for n in range(7)]) == [n * n for n in range(7)]
    assert len({*workers.run("", [os.getpid] * 2)} - {os.getpid()}) == 2


def test_a_tasks_error_is_raised_as_it_was(workers):
    with pytest.raises(ValueError, match="invalid literal"):
        workers.run("", [partial(int, "x")])


def test_a_process_that_is_killed_is_reported(workers):
    with pytest.raises(CannotTrain, match="want of memory"):
        workers.run("", [partial(signal.raise_signal, signal.SIGKILL)])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_busy_processes_end_in_silence_with_the_script_that_started_them(tmp_path, number):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-u", script], process_group=0, **pipes) as process:
        assert process.stderr.read(2) == ".."
        os.killpg(process.pid, number)
        # The processes share its standard error, which ends only when they all have.
        assert process.communicate(timeout=60) == (
            "Waiting\n" + ("Stopped\n" if number == signal.SIGINT else ""),
            "",
        )
