"""Starts `worker.py` and talks to it."""

import os
import pickle
import select
import signal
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

_OPENING_SECONDS = 300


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
            self._process = subprocess.Popen(
                [self.python or sys.executable, worker.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # A model's warnings may quote a caller's values, which no log may show.
                stderr=subprocess.DEVNULL,
                env={"OMP_NUM_THREADS": "1", **os.environ},
                # A signal to the server's group must not end it while requests drain.
                start_new_session=True,
            )
        except OSError as error:
            raise Unavailable(f"{self.python} cannot be run: {error.strerror}.") from None
        self.close = weakref.finalize(self, _stop, self._process)
        try:
            self._exchange(self._opening, _OPENING_SECONDS)
        except ModelError:
            self.close()
            raise

    def _exchange(self, request: tuple[Any, ...], timeout: float | None) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        try:
            pickle.dump(pickle.dumps(request, PROTOCOL), self._process.stdin, PROTOCOL)
            self._process.stdin.flush()
            replies = select.poll()
            replies.register(self._process.stdout, select.POLLIN)
            if not replies.poll(None if timeout is None else 1000 * timeout):
                raise Unavailable(f"The model was stopped: it gave no answer in {timeout:.0f} s.")
            result, error = pickle.load(self._process.stdout)
        except BaseException as interruption:
            # A reply that was left unread would be taken for the next call's.
            self.close()
            if isinstance(interruption, Unavailable) or not isinstance(interruption, Exception):
                raise
            raise ProcessEnded("The model's process ended before it answered.") from None
        if error:
            raise ModelError(*error)
        return result


def _stop(process: "subprocess.Popen[bytes]") -> None:
    # Its group holds any processes that the model has started.
    with suppress(OSError), process:
        os.killpg(process.pid, signal.SIGKILL)
