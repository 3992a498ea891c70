"""Runs fits side by side. Each has one thread, so no answer depends on the number of cores.

The pools of multiprocessing and joblib will not do. The first runs a user's script again in each
process, and the second has threads that race with Ctrl-C. Here there is no thread and no lock, only
a socket to each process, so an exception at any point leaves nothing to put right.
"""

import os
import pickle
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from fitserve.errors import CannotTrain
from fitserve.progress import Progress, bar, silent

Result = TypeVar("Result")

# Each holds the libraries and a copy of the table, and there are seldom more fits to share out.
_MOST_PROCESSES = 4 if os.name == "posix" else 1


@dataclass(frozen=True)
class Workers:
    """With no connection to a process, the work is done in this one."""

    progress: Progress
    long: bool = False
    connections: Sequence[Connection] = ()

    @classmethod
    @contextmanager
    def started(cls, progress: Progress, *, long: bool) -> Iterator["Workers"]:
        """A process takes a second or two to start, so only `long` work is shared out."""
        count = min(joblib.cpu_count(), _MOST_PROCESSES) if long else 1
        with ExitStack() as stack:
            processes = (stack.enter_context(_process()) for _ in range(count))
            yield cls(progress, long, [*processes] if count > 1 else ())

    def run(self, title: str, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Each task's result. They start in order, so the longest should come first."""
        self.progress(title)
        done = self._shared_out(tasks) if self.connections else enumerate(task() for task in tasks)
        results: dict[int, Result] = {}
        with bar(self.progress if self.long else silent, len(tasks), results.__len__):
            results.update(done)
        return [results[number] for number in range(len(tasks))]

    def _shared_out(self, tasks: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
        waiting = enumerate(tasks)
        busy: dict[Any, int] = {}
        while True:
            idle = [each for each in self.connections if each not in busy]
            try:
                for connection, (number, task) in zip(idle, waiting, strict=False):
                    connection.send(task)
                    busy[connection] = number
                if not busy:
                    return
                ready: Any = wait(busy)[0]
                result = ready.recv()
            except (EOFError, OSError):
                raise CannotTrain(
                    "A process that was fitting a model was ended, most likely for want of memory. "
                    "Set LOKY_MAX_CPU_COUNT=1 to fit one at a time, or give --effort quick."
                ) from None
            if isinstance(result, Exception):
                raise result
            yield busy.pop(ready), result


@contextmanager
def _process() -> Iterator[Connection]:
    """It has a process group of its own, so that Ctrl-C in a terminal never reaches it."""
    ours, theirs = Pipe()
    with ours:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                process_group=0,
            )
        try:
            yield ours
        finally:
            process.kill()
            process.wait()


def _work() -> None:
    """Runs the tasks that come over standard input, a socket, and answers there.

    It ends the moment that the socket closes, so it cannot outlive a parent that was killed.
    """
    warnings.simplefilter("ignore")
    parent, tasks = Connection(0), SimpleQueue[bytes]()
    Thread(target=_listen, args=(parent, tasks), daemon=True).start()
    with suppress(OSError):
        while True:
            parent.send(_outcome(tasks.get()))


def _listen(parent: Connection, tasks: SimpleQueue[bytes]) -> None:
    try:
        while True:
            tasks.put(parent.recv_bytes())
    finally:
        os._exit(0)


def _outcome(pickled: bytes) -> object:
    """The task's result, or its exception."""
    try:
        task = pickle.loads(pickled)
        with threadpool_limits(1):
            return task()
    except Exception as error:
        error.add_note(traceback.format_exc())
        return error


if __name__ == "__main__":
    _work()
