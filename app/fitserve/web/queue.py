"""A bounded queue for work that is too heavy for the event loop."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from fitserve.errors import Unavailable

T = TypeVar("T")


class Queue:
    """One thread does the work, since more would share one interpreter and only add memory."""

    def __init__(self, places: int) -> None:
        self._free = places
        self._thread = ThreadPoolExecutor(1)

    @contextmanager
    def place(self) -> Iterator[None]:
        """Hold a place, or refuse at once when none is free."""
        if not self._free:
            raise Unavailable("The server has too many heavy requests waiting. Try again shortly.")
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
