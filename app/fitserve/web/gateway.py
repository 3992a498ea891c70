"""What every request passes through, whatever its route: keys, limits, queues, metrics and logs."""

import asyncio
import hashlib
import hmac
import logging
import re
import traceback
from collections.abc import Mapping
from contextlib import ExitStack
from time import perf_counter

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fitserve.errors import BadRequest, FitserveError, TooLarge, Unauthorized, UploadStalled
from fitserve.serving.service import Service
from fitserve.store.folder import VERSION
from fitserve.web.bodies import decompressed, too_large
from fitserve.web.queue import Queue
from fitserve.web.routes import Call, Reply, Route

SMALL_BODY = 4 * 1024
MEDIUM_BODY = 256 * 1024
_MEDIUM_PLACES_PER_LARGE = 16

_REQUEST_ID = re.compile(rb"[!-~][ -~]{0,199}")
_ERROR_HEADERS = {401: ((b"www-authenticate", b"Bearer"),), 503: ((b"retry-after", b"1"),)}

log = logging.getLogger("fitserve")


class _Fault(FitserveError):
    status = 500


class _Answer(Response):
    """Keeps its request's place in a queue until the client has taken it, or it could pile up."""

    def __init__(self, reply: Reply, places: ExitStack) -> None:
        super().__init__(reply.body, reply.status)
        self.raw_headers += [(b"content-type", reply.content_type), *reply.headers]
        self._places = places

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        head = {"status": self.status_code, "headers": self.raw_headers}
        with self._places:
            await send({"type": "http.response.start", **head})
            await send({"type": "http.response.body", "body": self.body, "more_body": True})
            await send({"type": "http.response.body"})  # This waits for the buffer to drain.


class Gateway:
    """Small requests run on the event loop. Medium and large ones each have a queue, so that a
    playground's explanation never waits behind a ten-megabyte batch.
    """

    def __init__(self, service: Service, routes: list[Route]) -> None:
        self.service, self.routes = service, routes
        self._settings = settings = service.settings
        self._keys = [hashlib.sha256(key.encode()).digest() for key in settings.api_keys]
        self._small = min(SMALL_BODY, settings.max_body)
        self._large = Queue(settings.max_queue)
        self._medium = Queue(settings.max_queue * _MEDIUM_PLACES_PER_LARGE)

    async def respond(self, route: Route, request: Request) -> Response:
        """Answer a request that came through FastAPI."""
        started = perf_counter()
        self.service.catalog.watch()  # A mounted app gets no start-up event.
        call = Call(
            request.path_params, request.scope["query_string"], dict(request.headers.raw), b""
        )
        with ExitStack() as places:
            try:
                self._authorize(route, call.headers)
                if route.method == "POST":
                    call.body = await self._read_body(request, places)
                reply = await self._run(route, call, places)
            except FitserveError as error:
                reply = _refusal(route, error)
            return _Answer(self._finish(route, call, reply, started), places.pop_all())

    def answer(self, route: Route, call: Call, started: float) -> Reply:
        """Answer a light request at once."""
        try:
            self._authorize(route, call.headers)
        except Unauthorized as error:
            return self._finish(route, call, _refusal(route, error), started)
        return self._finish(route, call, self._handle(route, call), started)

    def is_light(self, route: Route, call: Call, size: int) -> bool:
        """Whether a request with a body of this size may run on the event loop."""
        if route.slow or size > self._small:
            return False
        version = call.path.get("version")
        if version is None or not VERSION.fullmatch(version):
            return True
        return self.service.catalog.is_loaded(call.path["name"], int(version))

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

    async def _read_body(self, request: Request, places: ExitStack) -> bytes:
        """A large body takes its place in the queue before it takes memory."""
        limit, timeout = self._settings.max_body, self._settings.upload_timeout
        queued = False

        def admit(size: int) -> None:
            nonlocal queued
            if size > limit:
                raise too_large(limit)
            if size > MEDIUM_BODY and not queued:
                places.enter_context(self._large.place())
                queued = True

        admit(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(timeout):
                async for chunk in request.stream():
                    admit(len(body) + len(chunk))
                    body += chunk
        except TimeoutError:
            raise UploadStalled(f"The body did not arrive within {timeout:g} seconds.") from None
        except ClientDisconnect:
            raise BadRequest("The client left before its body had arrived.") from None
        return bytes(body)

    async def _run(self, route: Route, call: Call, places: ExitStack) -> Reply:
        """A compressed body is as heavy as what it holds."""
        encoding, limit = call.headers.get(b"content-encoding", b""), self._settings.max_body

        def unpack_and_handle() -> Reply:
            call.body = decompressed(call.body, encoding, limit)
            return self._handle(route, call)

        if len(call.body) > MEDIUM_BODY:
            return await self._large.run(unpack_and_handle)
        try:
            call.body = call.body and decompressed(call.body, encoding, min(MEDIUM_BODY, limit))
        except TooLarge:
            places.enter_context(self._large.place())
            return await self._large.run(unpack_and_handle)
        if self.is_light(route, call, len(call.body)):
            return self._handle(route, call)
        places.enter_context(self._medium.place())
        return await self._medium.run(lambda: self._handle(route, call))

    def _handle(self, route: Route, call: Call) -> Reply:
        try:
            return route.handler(self.service, call)
        except FitserveError as error:
            return _refusal(route, error)
        except Exception as error:
            # The exception's own text is left out, since it may quote the request.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s failed with %s\n%s", route.path, type(error).__name__, frames)
            return _refusal(route, _Fault("The server failed. Its log says where."))

    def _finish(self, route: Route, call: Call, reply: Reply, started: float) -> Reply:
        seconds = perf_counter() - started
        metrics = self.service.metrics
        metrics.requests(route.path, reply.status).inc()
        metrics.duration(route.path).observe(seconds)
        request_id = call.headers.get(b"x-request-id")
        if request_id is not None and _REQUEST_ID.fullmatch(request_id):
            reply = reply._replace(headers=(*reply.headers, (b"x-request-id", request_id)))
        else:
            request_id = None
        if self._settings.access_log:
            name = call.path.get("name")
            facts = {
                "method": route.method,
                "route": route.path,
                "model": name if name in self.service.catalog.live else None,
                "status": reply.status,
                "milliseconds": round(seconds * 1000, 3),
                "request_id": request_id and request_id.decode(),
            }
            log.info("request", extra={"facts": facts})
        return reply


def _refusal(route: Route, error: FitserveError) -> Reply:
    reply = route.errors(error)
    return reply._replace(headers=reply.headers + _ERROR_HEADERS.get(reply.status, ()))
