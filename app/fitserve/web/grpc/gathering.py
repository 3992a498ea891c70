"""Lets calls that arrive together be answered together.

grpcio takes in one call at a time, by way of its own threads. On a shared core, their turns between
two predictions cool the caches, which costs about a third of the throughput.
"""

import asyncio

_MOST_CALLS = 16
_QUIET_TURNS = 3
"""The turns of the event loop that grpcio takes to bring in a call that has arrived."""


class Gathering:
    def __init__(self) -> None:
        self._calls, self._complete = 0, asyncio.Event()

    async def join(self) -> None:
        """Wait until the event loop finds no more calls. No call waits on a clock."""
        if not self._calls:
            asyncio.get_running_loop().call_soon(self._look, 0, 0)
        self._calls += 1
        await self._complete.wait()

    def _look(self, seen: int, quiet: int) -> None:
        quiet = quiet + 1 if self._calls == seen else 0
        if quiet <= _QUIET_TURNS and self._calls < _MOST_CALLS:
            asyncio.get_running_loop().call_soon(self._look, self._calls, quiet)
        else:
            self._complete.set()
            self._calls, self._complete = 0, asyncio.Event()
