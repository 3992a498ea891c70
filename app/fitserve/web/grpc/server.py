"""Runs grpcio's server on a worker's event loop."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from weakref import WeakSet

import grpc

from fitserve.errors import BadRequest
from fitserve.serving.admission import SMALL, Ticket
from fitserve.web.gateway import Gateway
from fitserve.web.grpc.messages import SERVICE
from fitserve.web.grpc.methods import routes
from fitserve.web.routes import Call, Route

_MOST_CALLS = 16
_QUIET_TURNS = 3
"""The turns of the event loop that grpcio takes to bring in a call that has arrived."""

_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    404: grpc.StatusCode.NOT_FOUND,
    408: grpc.StatusCode.DEADLINE_EXCEEDED,
    409: grpc.StatusCode.FAILED_PRECONDITION,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}
_LONGEST_DETAILS = 2000
"""Bytes. Escaping can treble them, and clients drop a status of over 8 KiB."""
_CONNECTIONS = {
    "grpc.max_concurrent_streams": 100,
    "grpc.http2.lookahead_bytes": 65_535,
    # Clients keep one connection, and so one worker, until they are asked to make another.
    "grpc.max_connection_age_ms": 300_000,
    "grpc.max_connection_age_grace_ms": 600_000,
}

_calls: WeakSet[asyncio.Task[Any]] = WeakSet()


class Gathering:
    """Lets calls that arrive together be answered together.

    grpcio takes in one call at a time, by way of its own threads. On a shared core, their turns
    between two predictions cool the caches, which costs about a third of the throughput.
    """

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


@asynccontextmanager
async def serving(gateway: Gateway, address: str, shared: bool) -> AsyncIterator[None]:
    """Listen, with other workers if `shared`. Leaving waits for the calls in flight."""
    settings = gateway.worker.settings
    options = _CONNECTIONS | {
        "grpc.so_reuseport": shared,
        # Probing widens every call's window, which speeds large messages. Without it, a call that
        # has no key and is never read holds 64 KiB and not megabytes.
        "grpc.http2.bdp_probe": not settings.api_keys,
        "grpc.max_receive_message_length": settings.max_body,
        "grpc.max_connection_idle_ms": 1000 * settings.keep_alive,
    }
    gathering = Gathering()
    # On the wire a lone message is a stream of one. As a stream, it is read only when asked for.
    handlers = {
        route.path.rpartition("/")[2]: grpc.stream_unary_rpc_method_handler(
            partial(_answer, gateway, gathering, route)
        )
        for route in routes()
    }
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(SERVICE, handlers)],
        options=[(name, min(int(value), 2**31 - 1)) for name, value in options.items()],
    )
    logging.getLogger("grpc._cython.cygrpc").addFilter(_is_a_fault)
    server.add_insecure_port(address)
    await server.start()
    try:
        yield
    finally:
        await server.stop(2 * settings.upload_timeout)
        # Their tasks end a moment later, and grpcio prints a traceback for one that is cut short.
        if _calls:
            await asyncio.wait(set(_calls), timeout=1)


async def _answer(
    gateway: Gateway, gathering: Gathering, route: Route, _: Any, context: Any
) -> bytes:
    metadata = context.invocation_metadata()
    headers = {name.encode(): value.encode() for name, value in metadata if type(value) is str}
    read = _unread if route.open else partial(_read, context, gathering)
    reply, ticket = await gateway.receive(route, Call({}, b"", headers, b""), read)
    task = asyncio.current_task()
    assert task is not None
    _calls.add(task)
    if len(reply.body) <= SMALL.size:
        ticket.close()
    else:
        # grpcio sends the answer in this task, once the handler has returned. It cannot drop one
        # that goes unread, which gives up its place in time, and its memory with its connection.
        deadline = task.get_loop().call_later(gateway.patience(len(reply.body)), ticket.close)
        task.add_done_callback(partial(_release, ticket, deadline))
    # This turn's other predictions go first: system calls between them would cool the caches.
    await asyncio.sleep(0)
    if reply.headers:
        context.set_trailing_metadata([(n.decode(), v.decode()) for n, v in reply.headers])
    if reply.status != 200:
        details = reply.body[:_LONGEST_DETAILS].decode(errors="ignore")
        await context.abort(_CODES.get(reply.status, grpc.StatusCode.INTERNAL), details)
    return reply.body


async def _read(context: Any, gathering: Gathering, ticket: Ticket) -> bytes:
    """A message's size is known only once it has arrived."""
    message = await context.read()
    if not isinstance(message, bytes):
        raise BadRequest("The call ended without a message.")
    ticket.fit(len(message))
    await gathering.join()
    return message


async def _unread(ticket: Ticket) -> bytes:
    """A probe's message has no fields, and anyone may send one."""
    return b""


def _release(ticket: Ticket, deadline: asyncio.TimerHandle, _: Any) -> None:
    deadline.cancel()
    ticket.close()


def _is_a_fault(record: logging.LogRecord) -> bool:
    """grpcio logs a traceback when it cannot answer a call that has just ended."""
    return not (record.exc_info and isinstance(record.exc_info[1], grpc.aio.InternalError))
