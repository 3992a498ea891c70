"""Runs fits side by side. Each has one thread, so no answer depends on the number of cores."""

import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import joblib
from threadpoolctl import threadpool_limits

from fitserve.progress import Progress, with_bar

Result = TypeVar("Result")

# Each holds the libraries and a copy of the table, and there are seldom more fits to share out.
_MOST_PROCESSES = 4


@dataclass(frozen=True)
class Workers:
    """A process takes a second or two to start, so only `long` work is shared out."""

    progress: Progress
    long: bool = False

    def run(self, title: str, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Each task's result. They start in order, so the longest should come first."""
        if not self.long:
            self.progress(title)
            return [task() for task in tasks]
        parallel = joblib.Parallel(
            n_jobs=min(joblib.cpu_count(), _MOST_PROCESSES),
            backend="loky",
            return_as="generator_unordered",
            batch_size=1,
            max_nbytes=None,
        )
        with _deaf_children():
            done = parallel(joblib.delayed(_numbered)(*each) for each in enumerate(tasks))
        self.progress(title)
        results = dict(with_bar(done, len(tasks)))
        return [results[number] for number in range(len(tasks))]


@contextmanager
def _deaf_children() -> Iterator[None]:
    """Processes that start meanwhile ignore Ctrl-C. This one ends them, with no tracebacks."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _numbered(number: int, task: Callable[[], Result]) -> tuple[int, Result]:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return number, task()
