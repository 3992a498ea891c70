"""The way of a small prediction in `fitserve serve`: to the gateway without passing through ASGI.

An ASGI round trip costs more than a prediction does. Every other request goes on to FastAPI, and
both ways meet in the gateway.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from starlette.routing import compile_path

from fitserve.serving.admission import SMALL
from fitserve.web.gateway import DRAW, Gateway
from fitserve.web.routes import Call, Route
from fitserve.web.server.connection import Connection

# These need uvicorn's, a middleware's or a queue's attention.
_UNUSUAL = frozenset({b"content-encoding", b"expect", b"origin", b"transfer-encoding", b"upgrade"})
_LONGEST_URL = 512

Match = tuple[Route, dict[str, str], bytes]

_arrived: list[tuple["ShortcutConnection", Route, Call, float]] = []


class ShortcutConnection(Connection):
    __slots__ = ("_longest_body", "_match", "_shortcut")

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._match = _matcher(self._gateway)
        self._longest_body = min(SMALL.size, self._gateway.worker.settings.max_body)
        self._shortcut: tuple[Route, Call] | None = None

    def on_headers_complete(self) -> None:
        headers, parser = dict(self._fields), self.parser
        if (
            parser.get_method() == b"POST"
            and len(self.url) < _LONGEST_URL
            and (match := self._match(self.url))
            and _UNUSUAL.isdisjoint(headers)
            and parser.should_keep_alive()
            and parser.get_http_version() == "1.1"
            and self._is_idle()
            and not self.flow.write_paused
            and int(headers.get(b"content-length", 0)) <= self._longest_body
        ):
            route, path, query = match
            self._shortcut = (route, Call(path, query, headers, b"", SMALL))
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._shortcut is None:
            super().on_body(body)
        else:
            self._shortcut[1].body += body

    def on_message_complete(self) -> None:
        if self._shortcut is None:
            super().on_message_complete()
            return
        if not _arrived:
            self.loop.call_soon(self._answer_arrived)
        _arrived.append((self, *self._shortcut, self._since))
        self._shortcut, self._receiving, self._waiting = None, False, True

    def _answer_arrived(self) -> None:
        """Answer all that this turn of the event loop has read, on any connection, and then write.

        No request waits for another to arrive. Keeping system calls out from between the
        predictions keeps the processor's caches warm, which nearly doubles the throughput.
        """
        requests, answer = _arrived.copy(), self._gateway.answer
        _arrived.clear()
        replies = [answer(route, call, since) for _, route, call, since in requests]
        self._gateway.worker.metrics.share()
        draining, headers = self.server_state.lame_duck, self._common_headers()
        for (connection, _, call, _), reply in zip(requests, replies, strict=True):
            connection._waiting = False
            if reply is not None:
                connection._write(reply, headers, draining or connection._closing)
            elif not connection.transport.is_closing():
                connection._hand_over(call)

    def _hand_over(self, call: Call) -> None:
        """Give uvicorn a whole request that has proved too heavy for the event loop."""
        super().on_headers_complete()
        self.scope[DRAW] = call.draw  # type: ignore[literal-required]
        super().on_body(call.body)
        super().on_message_complete()


@cache
def _matcher(gateway: Gateway) -> Callable[[bytes], Match | None]:
    patterns = [(compile_path(r.path)[0], r) for r in gateway.routes if r.method == "POST"]

    @lru_cache(maxsize=2048)
    def match(url: bytes) -> Match | None:
        path, _, query = url.partition(b"?")
        if path.isascii() and b"%" not in path and b"#" not in url:
            for pattern, route in patterns:
                if found := pattern.match(path.decode()):
                    queued = route.slow or route.waits
                    return None if queued else (route, found.groupdict(), query)
        return None

    return match
