"""`fitserve.create_app`: every route on a FastAPI app, so that its middleware sees them all."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.middleware.cors import CORSMiddleware
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from fitserve.errors import FitserveError, missing_extra, quoted
from fitserve.platforms import wants_traces
from fitserve.serving.worker import Worker
from fitserve.settings import Settings, read_settings
from fitserve.web import native, pages, protocols
from fitserve.web.gateway import Gateway
from fitserve.web.openapi import Json, document
from fitserve.web.routes import Call, Headers, Reply, Route, json_reply
from fitserve.web.shortcut import Shortcut

_GATHER_SECONDS = 0.02
_OWN_LAYERS = 3
"""FastAPI's middleware in front of an app's own, which acts only on errors."""

log = logging.getLogger("fitserve")


class _BeforeVerb(StringConvertor):
    """V1's `iris:predict` ends in a verb, which is no part of the model's name."""

    regex = "[^/:]+"


register_url_convertor("before_verb", _BeforeVerb())


class _App(FastAPI):
    """Enters at its shortcut, if nothing but FastAPI's own layers stand in front of that."""

    _entry: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._entry is None and self.middleware_stack is not None:
            self._entry = self._find_entry()
        await (self._entry or super().__call__)(scope, receive, send)

    def _find_entry(self) -> ASGIApp:
        layer: Any = self.middleware_stack
        for _ in range(_OWN_LAYERS):
            layer = getattr(layer, "app", None)
        whole = super().__call__
        # The count alone would pass over a user's middleware, were FastAPI to drop a layer.
        is_plain = len(self.user_middleware) == 1 and not (self.root_path or self.max_body_size)
        return layer.before(whole) if isinstance(layer, Shortcut) and is_plain else whole


def create_app(models: str | os.PathLike[str] | None = None, **settings: Any) -> FastAPI:
    """An app to run or to mount. Any setting of `fitserve serve` is a keyword."""
    app = build_app(read_settings(models=models, **settings))
    # A lifespan in its place would keep a user's own handlers from running.
    app.router.add_event_handler("shutdown", app.state.gateway.flush)
    if (monitor := app.state.gateway.worker.monitor).recorder:
        app.add_middleware(_FlushWhenMounted, monitor.flush)
    return app


class _FlushWhenMounted:
    """A mounted app is not told of a stop, but a server that stops does wait for its calls.

    So one call at a time goes on after its answer is sent, until the rows so far are written.
    """

    def __init__(self, app: ASGIApp, flush: Callable[[], None]) -> None:
        self._app, self._flush, self._thread = app, flush, ThreadPoolExecutor(1)
        self._has_lifespan = self._is_due = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._has_lifespan |= scope["type"] == "lifespan"
        await self._app(scope, receive, send)
        if scope.get("method") == "POST" and not (self._has_lifespan or self._is_due):
            self._is_due = True
            await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._write)))

    def _write(self) -> None:
        time.sleep(_GATHER_SECONDS)
        self._is_due = False
        self._flush()


def all_routes(openapi: Callable[[], Json] = dict) -> list[Route]:
    """The first to match wins, and a platform may claim any path, /predict too."""
    return [*protocols.routes(), *native.ROUTES, *pages.routes(openapi)]


def build_app(settings: Settings, lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    """The app, with its gateway in `app.state.gateway`."""
    app = _App(
        title="fitserve",
        openapi_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        # FastAPI's own spans would hold the query, and its events the text of errors. Its metrics
        # would miss the requests that take a shortcut.
        telemetry={"tracing": False, "logs": False, "metrics": False},
    )
    app.state.gateway = gateway = _gateway(settings, all_routes(lambda: app.openapi()))
    worker = gateway.worker
    worker.catalog.watch()

    def openapi() -> Json:
        added = get_openapi(title=app.title, version=app.version, routes=app.routes)
        return document(worker, gateway.routes, added)

    app.openapi = openapi  # type: ignore[method-assign]
    endpoints = {partial(gateway.respond, route): route for route in gateway.routes}
    for endpoint, route in endpoints.items():
        path = route.path.replace("}", ":before_verb}") if "/v1/" in route.path else route.path
        app.add_route(path, endpoint, [route.method])
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.mount("/static", StaticFiles(directory=pages.STATIC))
    for status in (404, 405):
        app.add_exception_handler(status, partial(_unmatched, gateway))
    app.add_middleware(Shortcut, gateway, app.router, endpoints)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Fitserve-Digest", "X-Request-ID"],
        )
    return app


def _gateway(settings: Settings, routes: list[Route]) -> Gateway:
    """A cluster may set the variables for traces in every pod, so they never stop a server."""
    if wants_traces(os.environ):
        try:
            from fitserve.web.tracing import TracedGateway, tracer_provider

            provider = tracer_provider()
        except ImportError:
            log.warning("No traces are sent. %s", missing_extra("Tracing", "tracing"))
        except (FitserveError, ValueError) as error:
            log.warning("No traces are sent. %s", error)
        else:
            return TracedGateway(settings, routes, provider)
    return Gateway(Worker(settings), routes)


async def _unmatched(gateway: Gateway, request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if isinstance(request.scope.get("route"), APIRoute):  # One that a user has added.
        return await http_exception_handler(request, error)
    headers: Headers = ()
    path, detail = request.scope["path"], error.detail
    root = path.removeprefix(request.scope.get("root_path", "")).lstrip("/").partition("/")[0]
    # The callers of V1 and V2 read an error under another key, and have no use for /docs.
    prefix = f"/{root}/models/{{name}}"
    offered = [r for r in gateway.routes if r.path.startswith(prefix) and "{version}" not in r.path]
    if error.headers and "Allow" in error.headers:
        allowed = ", ".join(sorted(error.headers["Allow"].split(", ")))
        detail = f"This route takes {allowed}, not {request.method}."
        headers = ((b"allow", allowed.encode()),)
    elif detail == "Not Found":
        routes = ", ".join(f"{route.method} {route.path}" for route in offered)
        advice = f"A model has {routes}." if offered else "/docs lists the routes."
        detail = f"There is no route {quoted(path)}. {advice}"

    def refuse(worker: Worker, call: Call) -> Reply:
        return json_reply({"error" if offered else "detail": detail}, error.status_code, headers)

    return await gateway.respond(Route("*", "unmatched", refuse, open=True), request)
