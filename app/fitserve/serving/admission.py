"""Where a request runs: on the event loop, or in one of two bounded queues, so that a probe never
waits for a prediction, nor a playground's explanation behind a ten-megabyte batch.

A request starts in the lane that its bytes fit. What it costs is known only once it is read, so a
job that finds itself over its lane's budget stops, and is run again in the next lane. An uncompiled
version may take any time to open or to answer, and one with embeddings a minute, so each has queues
of its own.
"""

import asyncio
import math
import sys
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

from fitserve.errors import Unavailable

T = TypeVar("T")


class OverBudget(Exception):
    """The work is too heavy for where it is running. Nothing was done, so it can run elsewhere.

    Work that has no bound names an `owner`, and goes to the queues that are that owner's alone:
    to the last of them if it is known to be `long`.
    """

    def __init__(self, owner: Hashable = None, long: bool = False) -> None:
        self.owner, self.long = owner, long


class Budget(NamedTuple):
    size: float
    """Bytes of a request, after decompression."""
    work: float
    """Microseconds. It is infinite only in an owner's queues."""


SMALL = Budget(32 * 1024, 5_000)
MEDIUM = Budget(256 * 1024, 250_000)
LARGE = Budget(math.inf, sys.float_info.max)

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


class _Lanes(list[_Lane]):
    """The event loop, and then each queue in order of size."""

    def __init__(self, max_queue: int, *queues: Budget) -> None:
        super().__init__([_Lane(SMALL, math.inf)])
        for budget in queues:
            places = 1 if budget.size == LARGE.size else _MEDIUM_PLACES_PER_LARGE
            self.append(_Lane(budget, max_queue * places))


class Admission:
    def __init__(self, max_queue: int) -> None:
        self._max_queue = max_queue
        self._lanes = _Lanes(max_queue, MEDIUM, LARGE)
        self._waiting_lanes = _Lanes(max_queue, LARGE)
        self._owned: WeakValueDictionary[Hashable, _Lanes] = WeakValueDictionary()

    def ticket(self, waits: bool = False) -> "Ticket":
        """Work that `waits` for a database has a queue of its own."""
        return Ticket(self._waiting_lanes if waits else self._lanes, self._lanes_of)

    def _lanes_of(self, owner: Hashable) -> _Lanes:
        """They last, with their threads, for as long as a ticket holds them."""
        unbounded = (Budget(budget.size, math.inf) for budget in (MEDIUM, LARGE))
        return self._owned.get(owner) or self._owned.setdefault(
            owner, _Lanes(self._max_queue, *unbounded)
        )


class Ticket:
    """One request's place, until `close`. Moving to a lane that is full raises `Unavailable`."""

    def __init__(self, lanes: _Lanes, lanes_of: Callable[[Hashable], _Lanes]) -> None:
        self._lanes_of = lanes_of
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
            except OverBudget as heavy:
                self.move(heavy)

    def move(self, heavy: OverBudget) -> None:
        """To the lane that is next for work that has proved too heavy for this one."""
        size = self._lane.budget.size
        if heavy.owner is None:
            self.fit(size + 1)
        else:
            self.close()
            self._lanes = self._lanes_of(heavy.owner)
            self.fit(LARGE.size if heavy.long else max(size, MEDIUM.size))

    def hold(self, size: int) -> None:
        """Count an answer of so many bytes against the lane, until it has been read."""
        self._held = size
        self._lane.add_unread(size)

    def close(self) -> None:
        self._lane.free += 1
        self._lane.add_unread(-self._held)
        self._lane, self._held = self._lanes[0], 0
