"""Where a request runs: on the event loop, or in one of two bounded queues, so that a probe never
waits for a prediction, nor a playground's explanation behind a ten-megabyte batch.

A request starts in the lane that its bytes fit. What it costs is known only once it is read, so a
job that finds itself over its lane's budget stops, and is run again in the next lane.
"""

import asyncio
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from fitserve.errors import Unavailable

T = TypeVar("T")


class OverBudget(Exception):
    """The work is too heavy for where it is running. Nothing was done, so it can run elsewhere."""


class Budget(NamedTuple):
    size: float
    """Bytes of a request, after decompression."""
    work: float
    """Microseconds."""


SMALL = Budget(4 * 1024, 5_000)
MEDIUM = Budget(256 * 1024, 250_000)
LARGE = Budget(math.inf, math.inf)

_MEDIUM_PLACES_PER_LARGE = 16
_MOST_UNREAD = 32 * 2**20
"""With so many bytes of its answers unread, a queue waits before it makes another."""


class _Lane:
    def __init__(self, budget: Budget, places: float) -> None:
        self.budget, self.free = budget, places
        # One thread, since more would share one interpreter and only add memory.
        self.thread = None if budget is SMALL else ThreadPoolExecutor(1)
        self._unread, self._changed = 0, threading.Condition()

    def add_unread(self, size: int) -> None:
        if self.thread and size:  # Only a thread waits for answers to be read.
            with self._changed:
                self._unread += size
                self._changed.notify()

    def work(self, job: Callable[[Budget], T]) -> T:
        with self._changed:
            self._changed.wait_for(lambda: self._unread < _MOST_UNREAD)
        return job(self.budget)


class Admission:
    def __init__(self, max_queue: int) -> None:
        self._lanes = (
            _Lane(SMALL, math.inf),
            _Lane(MEDIUM, max_queue * _MEDIUM_PLACES_PER_LARGE),
            _Lane(LARGE, max_queue),
        )
        self._waiting_lanes = (self._lanes[0], _Lane(LARGE, max_queue))

    def ticket(self, waits: bool = False) -> "Ticket":
        """Work that `waits` for a database has a queue of its own."""
        return Ticket(self._waiting_lanes if waits else self._lanes)


class Ticket:
    """One request's place, until `close`. Moving to a lane that is full raises `Unavailable`."""

    def __init__(self, lanes: tuple[_Lane, ...]) -> None:
        self._lanes, self._lane, self._held = lanes, lanes[0], 0

    def fit(self, size: float) -> None:
        """Make room for a request of so many bytes, before they take memory."""
        if size > self._lane.budget.size:
            lane = next(lane for lane in self._lanes if size <= lane.budget.size)
            if not lane.free:
                raise Unavailable(
                    "The server has too many heavy requests waiting. Try again shortly."
                )
            self.close()
            self._lane = lane
            lane.free -= 1

    async def run(self, job: Callable[[Budget], T]) -> T:
        while True:
            lane = self._lane
            try:
                if lane.thread is None:
                    return job(lane.budget)
                return await asyncio.get_running_loop().run_in_executor(lane.thread, lane.work, job)
            except OverBudget:
                self.fit(lane.budget.size + 1)

    def hold(self, size: int) -> None:
        """Count an answer of so many bytes against the lane, until it has been read."""
        self._held = size
        self._lane.add_unread(size)

    def close(self) -> None:
        self._lane.free += 1
        self._lane.add_unread(-self._held)
        self._lane, self._held = self._lanes[0], 0
