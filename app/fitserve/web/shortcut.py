"""Takes a prediction past FastAPI's router, which costs several times what a lone row does."""

import asyncio
import types
from collections.abc import Generator, Mapping
from functools import lru_cache
from time import perf_counter
from typing import Any

from starlette.requests import Request
from starlette.routing import Match, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fitserve.serving.admission import SMALL
from fitserve.web.gateway import TRIED, Gateway
from fitserve.web.routes import Call, Route

_LONGEST_PATH = 512


class Shortcut:
    """The innermost middleware, so that all others see the request. `routes` are by endpoint."""

    def __init__(
        self, app: ASGIApp, gateway: Gateway, router: Router, routes: Mapping[Any, Route]
    ) -> None:
        self._app, self._gateway, self._router, self._routes = app, gateway, router, routes
        self._settings = gateway.worker.settings
        self._longest_body = min(SMALL.size, self._settings.max_body)
        self._match = lru_cache(maxsize=2048)(self._find)

    def before(self, app: ASGIApp) -> ASGIApp:
        """The same shortcut, in front of another app."""
        return Shortcut(app, self._gateway, self._router, self._routes).__call__

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope.get("method") != "POST"
            or len(path := scope["path"]) > _LONGEST_PATH
            or not (match := self._match(path, scope.get("root_path", "")))
        ):
            return await self._app(scope, receive, send)
        (route, routed), gateway, headers = match, self._gateway, dict(scope["headers"])
        scope.update(routed)
        size = int(headers.get(b"content-length", 0))
        if not 0 < size <= self._longest_body or b"content-encoding" in headers or TRIED in scope:
            return await self._queue(route, scope, receive, send)
        started, steps = perf_counter(), receive().__await__()
        try:  # A timer costs a third of a prediction, so there is none for a body that is here.
            awaited = next(steps)
        except StopIteration as arrived:
            message = arrived.value
        else:
            try:
                async with asyncio.timeout(self._settings.upload_timeout):
                    message = await _resumed(steps, awaited)
            except TimeoutError:
                return await self._queue(route, scope, _stalled, send)
        call = Call(
            routed["path_params"], scope["query_string"], headers, message.get("body", b""), SMALL
        )
        if len(call.body) != size or (reply := gateway.answer(route, call, started)) is None:
            scope[TRIED] = call
            return await self._queue(route, scope, _replaying(message, receive), send)
        # This turn's other predictions go first: system calls between them would cool the caches.
        await asyncio.sleep(0)
        gateway.worker.metrics.share()
        length = b"content-length", b"%d" % len(reply.body)
        fields = [length, (b"content-type", reply.content_type), *reply.headers]
        await send({"type": "http.response.start", "status": reply.status, "headers": fields})
        return await send({"type": "http.response.body", "body": reply.body})

    async def _queue(self, route: Route, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._gateway.respond(route, Request(scope, receive))
        await response(scope, receive, send)

    def _find(self, path: str, root: str) -> tuple[Route, Scope] | None:
        """The route that the router would choose, and what it would add to the scope."""
        self._gateway.worker.start()  # A mounted app gets no start-up event.
        scope = {"type": "http", "method": "POST", "path": path, "root_path": root, "headers": []}
        for each in self._router.routes:
            match, routed = each.matches(scope)
            if match is Match.FULL:
                route = self._routes.get(routed.get("endpoint"))
                return (route, routed) if route and not (route.slow or route.waits) else None
        return None


@types.coroutine
def _resumed(steps: Generator[Any, Any, Message], awaited: Any) -> Generator[Any, Any, Message]:
    """The rest of a coroutine that has begun to wait."""
    try:
        while True:
            try:
                yield awaited
            except BaseException as error:
                awaited = steps.throw(error)
            else:
                awaited = next(steps)
    except StopIteration as done:
        message: Message = done.value
        return message


def _replaying(first: Message, receive: Receive) -> Receive:
    unread = [first]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _stalled() -> Message:
    raise TimeoutError
