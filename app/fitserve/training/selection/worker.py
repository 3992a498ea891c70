"""A process that runs the tasks which come over its standard input, a socket, and answers there.

It ends the moment that the socket closes, so it cannot outlive a parent that was killed.
"""

import os
import pickle
import traceback
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from threading import Thread

from threadpoolctl import threadpool_limits


def main() -> None:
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
    main()
