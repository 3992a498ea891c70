"""uvicorn's HTTP connection, with limits on what a client can make it hold or wait for, and a
shortcut that takes a small prediction to the gateway without passing through ASGI.

An ASGI round trip costs more than a prediction does. Every other request goes on to FastAPI, and
both ways meet in the gateway.
"""

import asyncio
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from time import perf_counter
from typing import Any

import httptools
from starlette.routing import compile_path
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from fitserve.serving.admission import SMALL
from fitserve.web.gateway import TRIED, Gateway
from fitserve.web.routes import Call, Reply, Route, json_reply
from fitserve.web.server.sockets import most_connections, warn_of_crowding

MAX_HEAD = 64 * 1024
_SLICE = 8 * 1024
_NOTHING = memoryview(b"")
# These need uvicorn's, a middleware's or a queue's attention.
_UNUSUAL = frozenset({b"content-encoding", b"expect", b"origin", b"transfer-encoding", b"upgrade"})
_LONGEST_URL = 512
_MOST_HEADS = 512

Fields = list[tuple[bytes, bytes]]
Match = tuple[Route, dict[str, str], bytes]
Head = tuple[int, Route, Mapping[str, str], bytes, Mapping[bytes, bytes], bytes, Fields]
"""The length of a request's body, its route, its call's parts, and its URL and fields as sent."""

_arrived: list[tuple["Connection", Route, Call, float]] = []


class _Flow(FlowControl):
    """uvicorn reads on whenever a request wants its body, however many are waiting behind it."""

    _held = False

    def hold(self, held: bool) -> None:
        if held != self._held:
            self._held = held
            (self.pause_reading if held else self.resume_reading)()

    def resume_reading(self) -> None:
        if not self._held:
            super().resume_reading()


class Connection(HttpToolsProtocol):
    """Gathers a request's head, and only then chooses between the shortcut and uvicorn."""

    flow: "_Flow"

    # With uvicorn's, these are too many for an instance's quick kind of dictionary.
    __slots__ = (
        *("_bodiless_bytes", "_closing", "_fields", "_gateway", "_receiving", "_since"),
        *("_unparsed", "_unsent_bytes", "_unsent_since", "_waiting", "_watchdog"),
        *("_without_upgrade", "_longest_body", "_match", "_shortcut", "_is_between", "_heads"),
    )

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._gateway: Gateway = self.app_state["fitserve"]
        self._match = _matcher(self._gateway)
        self._longest_body = min(SMALL.size, self._gateway.worker.settings.max_body)
        self._shortcut: tuple[Route, Call] | None = None
        self._fields: Fields = []
        self._receiving = False  # True while no ASGI task is there to time the upload.
        self._waiting = False  # True while a whole request waits for `_answer_arrived`.
        self._is_between = False  # True from the end of a shortcut's request to the next one.
        self._heads = _heads_of(self._gateway)
        self._closing = False
        self._without_upgrade, self._unparsed = b"", _NOTHING
        self._bodiless_bytes = self._unsent_bytes = 0
        self._since = self._unsent_since = perf_counter()
        self._watchdog = self.loop.call_later(1, self._watch)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _Flow(transport)
        if len(self.connections) > most_connections():
            self._close_longest_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if len(data) > _SLICE or self.pipeline:
            self._unparsed = memoryview(data)
            self._parse_on()
        elif self._is_between and self._is_unused() and not self.flow.write_paused:
            self._take_usual(data)
        else:
            self._parse(data)

    def _take_usual(self, data: bytes) -> None:
        """A client sends the same few heads again and again, and each is parsed only once."""
        head, _, body = data.partition(b"\r\n\r\n")
        if (known := self._heads.get(head)) and known[0] == len(body):
            _, route, path, query, headers, self.url, self._fields = known
            self._since = perf_counter()
            self._arrive(route, Call(path, query, headers, body, SMALL))
            return
        self._parse(data)
        if self._waiting and body and (call := _arrived[-1][2]).body == body:
            if len(self._heads) >= _MOST_HEADS:
                self._heads.clear()
            parts = _arrived[-1][1], call.path, call.query, call.headers
            self._heads[head] = len(body), *parts, self.url, self._fields

    def _arrive(self, route: Route, call: Call) -> None:
        if not _arrived:
            self.loop.call_soon(self._answer_arrived)
        _arrived.append((self, route, call, self._since))
        self._waiting = True

    def _parse_on(self) -> None:
        """Parse a slice at a time, and read no more while requests are waiting their turn."""
        while self._unparsed and not self.transport.is_closing():
            if self.pipeline or self._waiting:
                self.flow.hold(True)
                if not self.pipeline:  # Other connections go first.
                    self.loop.call_soon(self._parse_on)
                return
            piece, self._unparsed = self._unparsed[:_SLICE], self._unparsed[_SLICE:]
            self._parse(piece)
        self._unparsed = _NOTHING
        self.flow.hold(False)

    def _parse(self, data: bytes | memoryview) -> None:
        self._bodiless_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                # Java's client and `curl --http2` offer HTTP/2, and the parser stops at the offer.
                data, self._without_upgrade = self._without_upgrade + data[upgrade.args[0] :], b""
                self.parser = httptools.HttpRequestParser(self)
                continue
            except httptools.HttpParserError:
                self._refuse(400, "The request is not valid HTTP/1.1.")
            break
        if self._bodiless_bytes > MAX_HEAD:
            self._refuse(431, f"The request's headers go on past {MAX_HEAD:,} bytes.")

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has sent a whole request may shut its side, and wait for the answer."""
        self._answer_arrived()
        if self._is_idle() or self.cycle.more_body:
            return False
        self.cycle.keep_alive = False
        return True

    def resume_writing(self) -> None:
        self._unsent_since = perf_counter()
        super().resume_writing()

    def on_message_begin(self) -> None:
        if self._waiting:  # A request can be handed to uvicorn only until the next one begins.
            self._answer_arrived()
        self.url, self._fields, self._is_between = b"", [], False
        self._receiving, self._bodiless_bytes, self._since = True, 0, perf_counter()

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._receiving:  # Trailers are not kept.
            self._fields.append((name.lower(), value))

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
            self._hand_over_head()

    def _hand_over_head(self) -> None:
        url, method = self.url, self.parser.get_method()
        if self.parser.should_upgrade() and method != b"CONNECT":
            kept = b"".join(b"%b: %b\r\n" % f for f in self._fields if f[0] != b"upgrade")
            self._without_upgrade = b"%b %b HTTP/1.1\r\n%b\r\n" % (method, url, kept)
            return
        self._receiving = False
        super().on_message_begin()
        super().on_url(url)
        for field in self._fields:
            super().on_header(*field)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._shortcut is None:
            self._bodiless_bytes = 0
            super().on_body(body)
        else:
            self._shortcut[1].body += body

    def on_message_complete(self) -> None:
        if self._shortcut is not None:
            self._arrive(*self._shortcut)
            self._shortcut, self._receiving, self._is_between = None, False, True
        elif not self._without_upgrade:
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._since = perf_counter()
        if self._closing:
            self.transport.close()
        super().on_response_complete()
        self._unset_keepalive_if_required()  # The watchdog keeps the time.
        if self._unparsed:
            self.loop.call_soon(self._parse_on)

    def shutdown(self) -> None:
        self._answer_arrived()
        if self._receiving:
            self._closing = True
        else:
            super().shutdown()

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
        self._hand_over_head()
        self.scope[TRIED] = call  # type: ignore[literal-required]
        super().on_body(call.body)
        super().on_message_complete()

    def _is_idle(self) -> bool:
        """Whether FastAPI owes this connection no answer."""
        return self.cycle is None or self.cycle.response_complete

    def _common_headers(self) -> bytes:
        headers = self.server_state.default_headers
        if self._gateway.worker.settings.cors_origins:  # As the middleware adds it.
            headers = [*headers, (b"vary", b"Origin")]
        return b"".join([b"%b: %b\r\n" % header for header in headers])

    def _is_unused(self) -> bool:
        return self._is_idle() and not (self._receiving or self._waiting or self._unparsed)

    def _close_longest_idle(self) -> None:
        """Keep files free for new connections, a probe's among them, and for the model folder."""
        warn_of_crowding()
        unused = [c for c in self.connections if isinstance(c, Connection) and c._is_unused()]
        for connection in sorted(unused, key=lambda c: c._since)[: len(unused) // 8]:
            connection.transport.close()

    def _write(self, reply: Reply, headers: bytes, close: bool) -> None:
        if self.transport.is_closing():
            return
        for header in reply.headers:
            headers += b"%b: %b\r\n" % header
        if close:
            headers += b"connection: close\r\n"
        self.transport.write(
            b"%bcontent-type: %b\r\ncontent-length: %d\r\n%b\r\n%b"
            % (STATUS_LINE[reply.status], reply.content_type, len(reply.body), headers, reply.body)
        )
        if close:
            self.transport.close()

    def _refuse(self, status: int, detail: str) -> None:
        self._answer_arrived()
        self._receiving, self._bodiless_bytes = False, 0
        if self._is_idle() and not self.transport.is_closing():
            self._gateway.worker.metrics.requests("unmatched", status).inc()
            self._write(json_reply({"detail": detail}, status), self._common_headers(), True)
        self.transport.close()

    def _watch(self) -> None:
        """One timer a second is cheaper than one for each request."""
        now, timeout = perf_counter(), self._gateway.worker.settings.upload_timeout
        unsent = self.transport.get_write_buffer_size()
        if not unsent or unsent != self._unsent_bytes:
            self._unsent_bytes, self._unsent_since = unsent, now
        if now - self._unsent_since > timeout:
            self.transport.abort()  # The client has stopped reading its answer.
        elif self._receiving and not self.flow.read_paused and now - self._since > timeout:
            self._refuse(408, f"The request did not arrive within {timeout:g} seconds.")
        elif self._is_unused() and now - self._since > self.timeout_keep_alive:
            self.transport.close()
        self._watchdog = self.loop.call_later(1, self._watch)


@cache
def _heads_of(gateway: Gateway) -> dict[bytes, Head]:
    return {}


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
