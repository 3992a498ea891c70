"""What every request passes through, whatever its route: keys, admission, metrics and logs."""

import asyncio
import hashlib
import hmac
import logging
import re
import zlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from time import perf_counter

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fitserve.errors import (
    BadRequest,
    FitserveError,
    TooLarge,
    Unauthorized,
    UnsupportedMedia,
    UploadStalled,
    quoted,
)
from fitserve.serving.admission import MEDIUM, Budget, OverBudget, Ticket
from fitserve.serving.service import log_fault
from fitserve.serving.worker import Worker
from fitserve.web import UNKNOWN_PROPAGATORS
from fitserve.web.native import METRICS
from fitserve.web.routes import Call, Reply, Route

TRIED = "fitserve.tried"
"""The key in a scope of the call that was tried on the event loop, and proved too heavy."""

_PIECE = 128 * 1024
_REQUEST_ID = re.compile(rb"[!-~][ -~]{0,199}")
_ERROR_HEADERS = {401: ((b"www-authenticate", b"Bearer"),), 503: ((b"retry-after", b"1"),)}

log = logging.getLogger("fitserve")

_WINDOWS = {
    b"gzip": 16 + zlib.MAX_WBITS,
    b"x-gzip": 16 + zlib.MAX_WBITS,
    b"deflate": zlib.MAX_WBITS,
}


class _Fault(FitserveError):
    status = 500


class _Answer(Response):
    """Keeps its request's place in a queue until the client has taken it, or it could pile up."""

    def __init__(self, reply: Reply, ticket: Ticket, patience: Callable[[int], float]) -> None:
        super().__init__(reply.body, reply.status)
        self.raw_headers += [(b"content-type", reply.content_type), *reply.headers]
        self._ticket, self._patience = ticket, patience

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        head = {"status": self.status_code, "headers": self.raw_headers}
        began = asyncio.get_running_loop().time()
        try:
            # Buffers hide a slow reader's progress for minutes, so it is held to an average rate.
            async with asyncio.timeout(self._patience(0)) as deadline:
                await send({"type": "http.response.start", **head})
                for start in range(0, len(self.body) + 1, _PIECE):
                    if start:
                        deadline.reschedule(began + self._patience(start))
                    end = start + _PIECE
                    piece = {"body": self.body[start:end], "more_body": end <= len(self.body)}
                    await send({"type": "http.response.body", **piece})
        except TimeoutError:
            log.warning("A client stopped reading its answer, which was dropped.")
        finally:
            self._ticket.close()


class Gateway:
    def __init__(self, worker: Worker, routes: list[Route]) -> None:
        self.worker, self.routes = worker, routes
        self._settings = worker.settings
        self._keys = [hashlib.sha256(key.encode()).digest() for key in worker.settings.api_keys]
        for name in UNKNOWN_PROPAGATORS:
            log.warning("OTEL_PROPAGATORS names %r, which is not installed and is ignored.", name)

    async def respond(self, route: Route, request: Request) -> Response:
        """Answer a request that came through FastAPI."""
        self.worker.start()  # A mounted app gets no start-up event.
        call = Call(
            request.path_params, request.scope["query_string"], dict(request.headers.raw), b""
        )
        if tried := request.scope.pop(TRIED, None):
            call.draw, call.heavy = tried.draw, tried.heavy
        if self._is_scrape(route, request):
            route = replace(route, open=True)
        reply, ticket = await self.receive(route, call, partial(self._read_body, request))
        return _Answer(reply, ticket, self.patience)

    async def receive(
        self, route: Route, call: Call, read: Callable[[Ticket], Awaitable[bytes]]
    ) -> tuple[Reply, Ticket]:
        """Answer a request whose body is yet to be read. Close the ticket once the reply has gone.

        `read` gives the body, and makes the ticket fit it.
        """
        started = perf_counter()
        ticket = self.worker.admission.ticket(route.waits)
        try:
            self._authorize(route, call.headers)
            body = await self._in_time(read(ticket)) if route.method == "POST" else b""
            if route.slow or route.waits:
                ticket.fit(MEDIUM.size)
            elif call.heavy:
                ticket.move(call.heavy)
            reply = await ticket.run(partial(self._unpack_and_handle, route, call, body))
        except FitserveError as error:
            reply = _refusal(route, error)
        except BaseException:
            ticket.close()
            raise
        reply = self._finish(route, call, reply, started)
        self.worker.metrics.share()
        ticket.hold(len(reply.body))
        return reply, ticket

    def patience(self, size: int) -> float:
        """The seconds in which a client must have read so many bytes of its answer."""
        return self._settings.upload_timeout * (1 + size // _PIECE)

    def flush(self) -> None:
        """Write or send all that has been kept for later."""
        self.worker.monitor.flush()

    def answer(self, route: Route, call: Call, started: float) -> Reply | None:
        """Answer at once, or give None for a request that is over its budget."""
        try:
            if self._keys:
                self._authorize(route, call.headers)
            reply = self._handle(route, call)
        except Unauthorized as error:
            reply = _refusal(route, error)
        except OverBudget as heavy:
            # Without the frames, which hold the parsed body.
            call.heavy = OverBudget(heavy.owner, heavy.long)
            return None
        return self._finish(route, call, reply, started)

    def _is_scrape(self, route: Route, request: Request) -> bool:
        """Prometheus sends no key to a pod that it finds by its annotations."""
        port = self._settings.metrics_port
        return route is METRICS and port is not None and port in (request.get("server") or ())

    def _authorize(self, route: Route, headers: Mapping[bytes, bytes]) -> None:
        if route.open or not self._keys:
            return
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = (headers.get(b"x-api-key", b""), token if scheme.lower() == b"bearer" else b"")
        # Digests have one length, so the comparison tells nothing of a key's length either.
        digests = [hashlib.sha256(key.strip()).digest() for key in offered if key]
        if not sum(hmac.compare_digest(digest, key) for digest in digests for key in self._keys):
            raise Unauthorized(
                "A valid API key is needed. Send 'Authorization: Bearer KEY' or 'X-API-Key: KEY'."
            )

    async def _in_time(self, body: Awaitable[bytes]) -> bytes:
        timeout = self._settings.upload_timeout
        try:
            async with asyncio.timeout(timeout):
                return await body
        except TimeoutError:
            raise UploadStalled(f"The body did not arrive within {timeout:g} seconds.") from None

    async def _read_body(self, request: Request, ticket: Ticket) -> bytes:
        limit = self._settings.max_body

        def admit(size: int) -> None:
            if size > limit:
                raise _too_large(limit)
            ticket.fit(size)

        admit(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async for chunk in request.stream():
                admit(len(body) + len(chunk))
                body += chunk
        except ClientDisconnect:
            raise BadRequest("The client left before its body had arrived.") from None
        return bytes(body)

    def _unpack_and_handle(self, route: Route, call: Call, body: bytes, budget: Budget) -> Reply:
        """A compressed body is as heavy as what it holds."""
        limit = int(min(budget.size, self._settings.max_body))
        try:
            call.body = body and _decompressed(body, call.headers, limit)
        except TooLarge:
            if limit < self._settings.max_body:
                raise OverBudget from None
            raise
        call.budget = budget
        try:
            return self._handle(route, call)
        finally:
            call.body = b""  # Or it would wait in the next queue unpacked.

    def _handle(self, route: Route, call: Call) -> Reply:
        try:
            return route.handler(self.worker, call)
        except OverBudget:
            raise
        except FitserveError as error:
            return _refusal(route, error)
        except Exception as error:
            log_fault(route.path, error)
            return _refusal(route, _Fault("The server failed. Its log says where."))

    def _finish(self, route: Route, call: Call, reply: Reply, started: float) -> Reply:
        seconds = perf_counter() - started
        self.worker.metrics.finished(route.path, reply.status, seconds)
        if call.digest:
            reply.headers += ((b"x-fitserve-digest", call.digest.encode()),)
        request_id = call.headers.get(b"x-request-id")
        if request_id is not None and _REQUEST_ID.fullmatch(request_id):
            reply.headers += ((b"x-request-id", request_id),)
        else:
            request_id = None
        if self._settings.access_log:
            name = call.path.get("name")
            facts = {
                "method": route.method,
                "route": route.path,
                "model": name if name in self.worker.catalog.live else None,
                "status": reply.status,
                "milliseconds": round(seconds * 1000, 3),
                "request_id": request_id and request_id.decode(),
            }
            log.info("request", extra={"facts": facts})
        return reply


def _refusal(route: Route, error: FitserveError) -> Reply:
    reply = route.errors(error)
    reply.headers += _ERROR_HEADERS.get(reply.status, ())
    return reply


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"The body is over the limit of {limit:,} bytes. Send fewer rows at a time.")


def _decompressed(body: bytes, headers: Mapping[bytes, bytes], limit: int) -> bytes:
    encoding = headers.get(b"content-encoding", b"").strip().lower()
    if encoding in (b"", b"identity"):
        return body
    if encoding not in _WINDOWS:
        shown = quoted(encoding.decode(errors="replace"))
        raise UnsupportedMedia(f"The Content-Encoding {shown} is not read. Use gzip or deflate.")
    stream = zlib.decompressobj(_WINDOWS[encoding])
    try:
        content = stream.decompress(body, limit + 1)
    except zlib.error:
        content = b""
    if len(content) > limit:
        raise _too_large(limit)
    if not stream.eof or stream.unused_data:
        raise BadRequest(f"The body is not one whole {encoding.decode()} stream.")
    return content
