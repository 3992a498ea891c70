"""Reads, scores and writes a file's chunks at the same time, with only a few of them in memory.

Threads suffice, since Arrow, NumPy and the kernels do their work without Python's lock.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from fitserve.platforms import usable_cpus

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 4
"""One thread reads the file, and does not keep more than these busy."""


def overlapped(job: Callable[[Item], Result], items: Iterator[Item]) -> Generator[Result]:
    """`map`, with the items made in turn on one other thread, and the jobs done on several."""
    threads = min(usable_cpus(), _MOST_THREADS)
    context = copy_context()  # It may hold the texts that a training run has embedded.
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(threads) as workers:

        def start() -> Future[Result] | None:
            return next((workers.submit(context.copy().run, job, item) for item in items), None)

        started = deque(reader.submit(start) for _ in range(threads + 1))
        try:
            while running := started.popleft().result():
                result = running.result()
                started.append(reader.submit(start))
                yield result
        finally:
            reader.shutdown(cancel_futures=True)
            workers.shutdown(cancel_futures=True)
