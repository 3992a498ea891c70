"""Times /health while something else goes on."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from tests.deploy.replicas import client
from tests.processes import Server


@contextmanager
def watched(server: Server) -> Iterator[list[float]]:
    """Gives a list that gains each probe's seconds, or infinity for one that fails."""
    waits, done = [], threading.Event()

    def probe(http: httpx.Client) -> None:
        while not (waits and done.wait(0.01)):
            start = time.perf_counter()
            try:
                http.get("/health").raise_for_status()
                waits.append(time.perf_counter() - start)
            except httpx.HTTPError:
                waits.append(math.inf)

    with client(server.url) as http:
        (thread := threading.Thread(target=probe, args=(http,))).start()
        try:
            yield waits
        finally:
            done.set()
            thread.join()
