"""The HTTP connection of `fitserve serve`: uvicorn's, with a shortcut and a watchdog.

An ASGI round trip costs more than a prediction does. So a small POST is given to the gateway as
soon as it is parsed, and its answer is written in one piece. Every other request takes uvicorn's
usual way to FastAPI, and both ways meet in the gateway.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from time import perf_counter
from typing import Any

from starlette.routing import compile_path
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from fitserve.web.gateway import Gateway
from fitserve.web.routes import Call, Reply, Route, json_reply

MAX_HEAD = 64 * 1024

# These need uvicorn's or a middleware's attention.
_UNUSUAL = frozenset({b"expect", b"origin", b"transfer-encoding", b"upgrade"})

Match = tuple[Route, dict[str, str], bytes]


class Connection(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._gateway: Gateway = self.app_state["fitserve"]
        self._match = _matcher(self._gateway)
        self._fields: list[tuple[bytes, bytes]] = []
        self._shortcut: tuple[Route, Call] | None = None
        self._receiving = False  # True while no ASGI task is there to time the upload.
        self._received = 0
        self._closing = False
        self._since = perf_counter()
        self._watchdog = self.loop.call_later(1, self._watch)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        continued = self._receiving
        super().data_received(data)
        if continued and self._receiving:
            self._received += len(data)
            if self._received > MAX_HEAD:
                self._refuse(431, f"The request's headers are over {MAX_HEAD:,} bytes.")

    def on_message_begin(self) -> None:
        self.url, self._fields = b"", []
        self._receiving, self._received, self._since = True, 0, perf_counter()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        headers = dict(self._fields)
        if (
            self.parser.get_method() == b"POST"
            and len(self.url) < 512
            and (match := self._match(self.url))
            and _UNUSUAL.isdisjoint(headers)
            and self.parser.should_keep_alive()
            and self.parser.get_http_version() == "1.1"
            and (self.cycle is None or self.cycle.response_complete)
            and not self.flow.write_paused
        ):
            route, path, query = match
            call = Call(path, query, headers, b"")
            if self._gateway.is_light(route, call, int(headers.get(b"content-length", 0))):
                self._shortcut = (route, call)
                return
        self._receiving = False
        self._gateway.service.draining = self.server_state.lame_duck
        url = self.url
        super().on_message_begin()
        super().on_url(url)
        for field in self._fields:
            super().on_header(*field)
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
        route, call = self._shortcut
        self._shortcut, self._receiving = None, False
        reply = self._gateway.answer(route, call, self._since)
        self._write(reply, close=self._closing or self.server_state.lame_duck)

    def on_response_complete(self) -> None:
        self._since = perf_counter()
        if self._closing:
            self.transport.close()
        super().on_response_complete()

    def shutdown(self) -> None:
        if self._receiving:
            self._closing = True
        else:
            super().shutdown()

    def _write(self, reply: Reply, *, close: bool) -> None:
        if self.transport.is_closing():
            return
        body, status, content_type, headers = reply
        more = b"connection: close\r\n" if close else b""
        for header in (*self.server_state.default_headers, *headers):
            more += b"%b: %b\r\n" % header
        self.transport.write(
            b"%bcontent-type: %b\r\ncontent-length: %d\r\n%b\r\n%b"
            % (STATUS_LINE[status], content_type, len(body), more, body)
        )
        if close:
            self.transport.close()

    def _refuse(self, status: int, detail: str) -> None:
        self._receiving = False
        if self.cycle is None or self.cycle.response_complete:
            self._write(json_reply({"detail": detail}, status), close=True)
        else:
            self.transport.close()

    def _watch(self) -> None:
        """One timer a second is cheaper than one for each request."""
        waited = perf_counter() - self._since
        timeout = self._gateway.service.settings.upload_timeout
        if self._receiving and waited > timeout:
            self._refuse(408, f"The request did not arrive within {timeout:g} seconds.")
        elif not self._receiving and (self.cycle is None or self.cycle.response_complete):
            if waited > self.timeout_keep_alive + timeout:
                self.transport.abort()  # The client is not even reading its answer.
            elif waited > self.timeout_keep_alive:
                self.transport.close()
        self._watchdog = self.loop.call_later(1, self._watch)


@cache
def _matcher(gateway: Gateway) -> Callable[[bytes], Match | None]:
    patterns = [(compile_path(r.path)[0], r) for r in gateway.routes if r.method == "POST"]

    @lru_cache(maxsize=2048)
    def match(url: bytes) -> Match | None:
        path, _, query = url.partition(b"?")
        if b"%" not in path and b"#" not in url:
            for pattern, route in patterns:
                if found := pattern.match(path.decode(errors="replace")):
                    return route, found.groupdict(), query
        return None

    return match
