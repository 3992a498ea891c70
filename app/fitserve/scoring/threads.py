"""Shares a large batch among the cores, where the caller has them to itself. A server has not."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from fitserve.platforms import usable_cpus

Part = TypeVar("Part")
Result = TypeVar("Result")

# Less work than this would not repay starting a thread.
_LEAST_MICROSECONDS = 2_000
_HAS_ALL_CORES = ContextVar("has_all_cores", default=False)


@contextmanager
def all_cores() -> Iterator[None]:
    """Within this, scorers on this thread may use every core that the process is allowed."""
    token = _HAS_ALL_CORES.set(True)
    try:
        yield
    finally:
        _HAS_ALL_CORES.reset(token)


def threads_for(microseconds: float) -> int:
    """Spark and joblib set `OMP_NUM_THREADS` to each worker's share of the cores."""
    if not _HAS_ALL_CORES.get() or microseconds < 2 * _LEAST_MICROSECONDS:
        return 1
    given = os.environ.get("OMP_NUM_THREADS", "")
    most = min(usable_cpus(), int(microseconds / _LEAST_MICROSECONDS))
    return max(min(most, int(given)), 1) if given.isdecimal() else most


def mapped(job: Callable[[Part], Result], parts: Sequence[Part], threads: int) -> list[Result]:
    if threads == 1:
        return [*map(job, parts)]
    # A pool that outlived the call would not survive a fork.
    with ThreadPoolExecutor(threads) as pool:
        return [*pool.map(job, parts)]
