"""Starts `worker.py` and talks to it."""

import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from fitserve.errors import Unavailable, shortened
from fitserve.pickles import worker
from fitserve.pickles.worker import PROTOCOL

Result = TypeVar("Result")
Process = subprocess.Popen[bytes]

_OPENING_SECONDS = 300
_KILL = 9  # SIGKILL. Windows has no such name, and ends a process on any signal but Ctrl-C's.
_GUARD = f"import os, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), {_KILL})"
"""Kills the worker when this process ends, however that is. A model that hangs notices nothing."""


class ModelError(Exception):
    """What a function raised in the worker. `kind` is the name of its type."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(f"{kind}: {shortened(message.strip().partition(chr(10))[0], 200)}")
        self.kind, self.message = kind, message


class ProcessEnded(Unavailable):
    """The worker was gone, or went, before it answered."""


class ModelProcess:
    """The model that `opener(*arguments)` gives in `python`, or in one like this if that is None.

    Functions travel by name, and arguments must be built-in values, since the other NumPy may not
    read this one's. Calls take turns. The worker ends with this object, or with this process.
    """

    def __init__(self, python: str | None, opener: Callable[..., Any], *arguments: Any) -> None:
        self.python, self._opening = python, (True, opener, arguments)
        self._lock = threading.Lock()
        self._start()

    def ask(
        self, function: Callable[..., Result], *arguments: Any, timeout: float | None = None
    ) -> Result:
        """`function(model, *arguments)`. A worker that has died is started again, once.

        One that takes more than `timeout` seconds is killed, and the next call starts another.
        """
        request = (False, function, arguments)
        with self._lock:
            # Only asking tells: a process that is being killed still polls as running.
            with suppress(ProcessEnded):
                return cast(Result, self._exchange(request, timeout))
            try:
                self._start()
            except ModelError:
                raise Unavailable("The model's process ended, and cannot start again.") from None
            return cast(Result, self._exchange(request, timeout))

    def _start(self) -> None:
        try:
            self._process = process = _spawned(self.python or sys.executable, worker.__file__)
        except OSError as error:
            raise Unavailable(f"{self.python} cannot be run: {error.strerror}.") from None
        guard = _spawned(sys.executable, "-I", "-S", "-c", _GUARD, str(_family(process)))
        self.close = weakref.finalize(self, _stop, guard, process)
        try:
            self._exchange(self._opening, _OPENING_SECONDS)
        except ModelError:
            self.close()
            raise

    def _exchange(self, request: tuple[Any, ...], timeout: float | None) -> Any:
        process, late = self._process, threading.Event()
        assert process.stdin
        assert process.stdout

        def give_up() -> None:
            late.set()
            _kill(process)

        # Not every system can wait on a pipe with a timeout, but on all a kill ends the wait.
        timer = threading.Timer(timeout or threading.TIMEOUT_MAX, give_up)
        timer.daemon = True
        timer.start()
        try:
            pickle.dump(pickle.dumps(request, PROTOCOL), process.stdin, PROTOCOL)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except BaseException as interruption:
            # A reply that was left unread would be taken for the next call's.
            self.close()
            if not isinstance(interruption, Exception):
                raise
            if late.is_set():
                cause = f"it gave no answer in {timeout:.0f} s"
                raise Unavailable(f"The model was stopped: {cause}.") from None
            raise ProcessEnded("The model's process ended before it answered.") from None
        finally:
            timer.cancel()
        if error:
            raise ModelError(*error)
        return result


def _spawned(*command: str) -> Process:
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # A model's warnings may quote a caller's values, which no log may show.
        stderr=subprocess.DEVNULL,
        env={"OMP_NUM_THREADS": "1", **os.environ},
        # A signal to the server's group must not end it while requests drain.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _family(process: Process) -> int:
    """Its group, where there are groups, which holds any processes that the model has started."""
    return process.pid if sys.platform == "win32" else -process.pid


def _kill(process: Process) -> None:
    with suppress(OSError):
        os.kill(_family(process), _KILL)


def _stop(*processes: Process) -> None:
    for process in processes:
        with suppress(OSError), process:
            _kill(process)
