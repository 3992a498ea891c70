"""What a route is: a plain function from a call to a reply, with no ASGI in it."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import orjson

from fitserve.errors import FitserveError, InvalidInput, NotFound, quoted, shortened
from fitserve.protocols import native
from fitserve.protocols.endpoint import Endpoint, Method
from fitserve.serving.admission import LARGE, Budget, OverBudget
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import NO_OPTIONS, Options, Request, invalid_option, meant_option
from fitserve.serving.worker import Worker
from fitserve.store.folder import VERSION

JSON = b"application/json"

Headers = tuple[tuple[bytes, bytes], ...]


@dataclass(slots=True)
class Call:
    """A whole request. Header names are in lower case, and the body is decompressed."""

    path: Mapping[str, str]
    query: bytes
    headers: Mapping[bytes, bytes]
    body: bytes
    budget: Budget = LARGE
    draw: float = field(default_factory=random.random)
    """For a canary. It is made once, or a request would get another chance in each queue."""
    noted: dict[str, str | int] | None = None
    """For a trace: what answered."""
    digest: str | None = None
    """Of the version that answered."""
    heavy: OverBudget | None = None
    """Why the event loop did not answer, if it has tried."""

    def version(self) -> int | None:
        if (version := self.path.get("version")) is None:
            return None
        if not VERSION.fullmatch(version):
            raise NotFound(f"There is no version {quoted(version)}. Versions count from 1.")
        return int(version)

    def model(self, worker: Worker) -> Model:
        """The model and version that the path names, or the default model."""
        version = self.version() if "version" in self.path else None
        return worker.catalog.get(self.path.get("name"), version, self.budget.work)

    def predict(self, worker: Worker, request: Request) -> Prediction:
        prediction = worker.service.predict(request, self.budget.work)
        self.digest = prediction.model.digest
        return prediction

    def endpoint(self, worker: Worker, method: Method | None = None) -> Endpoint:
        model, parameters = self.model(worker), {}
        if self.query:
            read_options(self.query)  # To refuse one that is given twice.
            parameters = {name: value for name, value in _pairs(self.query) if value}
        version, budget = self.version(), self.budget.work
        return Endpoint(model, version, worker.limits, parameters, self.draw, method, budget)


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int = 200
    content_type: bytes = JSON
    headers: Headers = ()


def json_reply(content: Any, status: int = 200, headers: Headers = ()) -> Reply:
    return Reply(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), status, JSON, headers)


def native_error(error: FitserveError) -> Reply:
    return json_reply(native.encode_error(error), error.status)


class Listing(NamedTuple):
    """How OpenAPI lists a page or a protocol's route."""

    tag: str
    summary: str
    example: Callable[[Model], Any] | None = None
    """Makes a body that the model takes."""
    media: tuple[str, ...] = ("application/json",)


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str
    handler: Callable[[Worker, Call], Reply]
    errors: Callable[[FitserveError], Reply] = native_error
    open: bool = False
    """Whether it answers without an API key."""
    slow: bool = False
    """Whether it leaves the event loop however small the request is."""
    waits: bool = False
    """Whether it may wait for a database, and so has a queue that no prediction shares."""
    listing: Listing | None = None


@lru_cache(maxsize=64)
def read_options(query: bytes) -> Options:
    given: dict[str, str] = {}
    for name, value in _pairs(query):
        if (meant := meant_option(name)) is None:
            continue
        if meant != name or name in given:
            raise invalid_option(shortened(name), f"Give {meant!r} once, spelt exactly so.")
        given[name] = value
    return Options.read(**given) if given else NO_OPTIONS


def _pairs(query: bytes) -> list[tuple[str, str]]:
    return parse_qsl(query.decode(errors="replace"), keep_blank_values=True)[:50]


def status_of(error: FitserveError) -> int:
    """None of these protocols knows 422."""
    return 400 if isinstance(error, InvalidInput) else error.status


def plain_error(error: FitserveError) -> Reply:
    return json_reply({"error": str(error)}, status_of(error))
