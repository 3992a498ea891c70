"""What a route is: a plain function from a call to a reply, which knows nothing of ASGI."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import orjson

from fitserve.errors import (
    FitserveError,
    InvalidInput,
    InvalidOption,
    NotFound,
    Problem,
    nearest,
    quoted,
    shortened,
)
from fitserve.serving.model import Model, Options
from fitserve.serving.service import Service
from fitserve.store.folder import VERSION

JSON = b"application/json"


@dataclass(slots=True)
class Call:
    """A whole request. Header names are in lower case, and the body is decompressed."""

    path: Mapping[str, str]
    query: bytes
    headers: Mapping[bytes, bytes]
    body: bytes

    def model(self, service: Service) -> Model:
        """The model and version that the path names, or the default model."""
        if (version := self.path.get("version")) is None:
            return service.catalog.get(self.path.get("name"))
        if not VERSION.fullmatch(version):
            raise NotFound(f"There is no version {quoted(version)}. Versions count from 1.")
        return service.catalog.get(self.path["name"], int(version))

    def options(self) -> Options:
        return _options(self.query)


class Reply(NamedTuple):
    body: bytes
    status: int = 200
    content_type: bytes = JSON
    headers: tuple[tuple[bytes, bytes], ...] = ()


def json_reply(content: Any, status: int = 200) -> Reply:
    return Reply(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), status)


def native_error(error: FitserveError) -> Reply:
    """An error in FastAPI's shape."""
    if not isinstance(error, InvalidInput):
        return json_reply({"detail": str(error)}, error.status)
    source = "query" if isinstance(error, InvalidOption) else "body"
    detail = [
        {
            "loc": [source, *(part for part in (p.row, p.field) if part is not None)],
            "msg": p.message,
            "type": p.kind,
        }
        for p in error.problems
    ]
    return json_reply({"detail": detail}, error.status)


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str
    handler: Callable[[Service, Call], Reply]
    errors: Callable[[FitserveError], Reply] = native_error
    open: bool = False
    """Whether it answers without an API key."""
    slow: bool = False
    """Whether it leaves the event loop however small the request is."""


@lru_cache(maxsize=64)
def _options(query: bytes) -> Options:
    given: dict[str, str] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True)[:50]:
        # Proxies add parameters of their own, so only what looks like a slip is refused.
        if (meant := nearest(name, ("threshold", "missing"), 0.8)) is None:
            continue
        if meant != name or name in given:
            message = f"Give {meant!r} once, spelt exactly so."
            raise InvalidOption([Problem(message, "option", field=shortened(name))])
        given[name] = value
    return Options.read(**given)
