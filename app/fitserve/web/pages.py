"""The playground and the API docs. They hold no model's data, and ask for the key themselves."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fitserve.serving.worker import Worker
from fitserve.web.routes import Call, Reply, Route, json_reply

STATIC = Path(__file__).with_name("static")

_POLICY = b"default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'"
_VARY = (b"vary", b"accept")


def _page(name: str) -> Reply:
    headers = ((b"content-security-policy", _POLICY), _VARY)
    return Reply((STATIC / name).read_bytes(), 200, b"text/html; charset=utf-8", headers)


def _home(worker: Worker, call: Call) -> Reply:
    if b"text/html" in call.headers.get(b"accept", b""):
        return _page("playground.html")
    return json_reply({"status": "alive"}, headers=(_VARY,))


def routes(openapi: Callable[[], dict[str, Any]]) -> list[Route]:
    return [
        Route("GET", "/", _home, open=True),
        Route("GET", "/docs", lambda worker, call: _page("docs.html"), open=True),
        Route("GET", "/openapi.json", lambda worker, call: json_reply(openapi()), slow=True),
    ]
