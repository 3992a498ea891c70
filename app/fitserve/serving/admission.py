"""Where a request runs: on the event loop, or in one of two bounded queues, so that a probe never
waits for a prediction, nor a playground's explanation behind a ten-megabyte batch.

A request starts in the lane that its bytes fit. What it costs is known only once it is read, so a
job that finds itself over its lane's budget stops, and is run again in the next lane.
"""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from fitserve.errors import Unavailable
from fitserve.serving.work import OverBudget

T = TypeVar("T")


class Budget(NamedTuple):
    size: float
    """Bytes of a request, after decompression."""
    work: float
    """Microseconds."""


SMALL = Budget(4 * 1024, 5_000)
MEDIUM = Budget(256 * 1024, 250_000)
LARGE = Budget(math.inf, math.inf)

_MEDIUM_PLACES_PER_LARGE = 16


@dataclass
class _Lane:
    budget: Budget
    free: float
    thread: ThreadPoolExecutor | None


class Admission:
    def __init__(self, max_queue: int) -> None:
        # One thread for each queue, since more would share one interpreter and only add memory.
        self._lanes = (
            _Lane(SMALL, math.inf, None),
            _Lane(MEDIUM, max_queue * _MEDIUM_PLACES_PER_LARGE, ThreadPoolExecutor(1)),
            _Lane(LARGE, max_queue, ThreadPoolExecutor(1)),
        )

    def ticket(self) -> "Ticket":
        return Ticket(self._lanes)


class Ticket:
    """One request's place, until `close`. Moving to a lane that is full raises `Unavailable`."""

    def __init__(self, lanes: tuple[_Lane, ...]) -> None:
        self._lanes, self._lane = lanes, lanes[0]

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
            budget, thread = self._lane.budget, self._lane.thread
            try:
                if thread is None:
                    return job(budget)
                return await asyncio.get_running_loop().run_in_executor(thread, job, budget)
            except OverBudget:
                self.fit(budget.size + 1)

    def close(self) -> None:
        self._lane.free += 1
        self._lane = self._lanes[0]
