"""The two clients. Each only carries out the requests and pauses that a call asks for."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, Unpack, overload

import httpx

from fitserve.client.calls import Call, Calls, Options, Outcome, Request, Results, T

if TYPE_CHECKING:
    from pandas import DataFrame

LOCAL_SERVER = "http://127.0.0.1:8000"

Row = Mapping[str, Any]
Rows = Sequence[Row]
Frame: TypeAlias = "DataFrame"
Result = dict[str, Any]


class Client:
    """Calls a running server: `Client(url).predict("iris", rows)`.

    `rows` is a dict, a list of dicts or a data frame, and the answer has the same form. Other
    keywords, such as `verify` or `transport`, go to `httpx.Client`.
    """

    def __init__(
        self,
        url: str = LOCAL_SERVER,
        *,
        api_key: str | None = None,
        timeout: float | None = 60,
        retries: int = 3,
        **httpx_options: Any,
    ) -> None:
        self._http = httpx.Client(base_url=url, timeout=timeout, **httpx_options)
        self._calls = _prepared(self._http, api_key, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def models(self) -> Results:
        """The description of each live model."""
        return self._run(self._calls.models())

    @overload
    def predict(self, name: str, rows: Row, **options: Unpack[Options]) -> Result: ...
    @overload
    def predict(self, name: str, rows: Rows, **options: Unpack[Options]) -> Results: ...
    @overload
    def predict(self, name: str, rows: Frame, **options: Unpack[Options]) -> Frame: ...
    def predict(self, name: str, rows: Any, **options: Unpack[Options]) -> Any:
        """The prediction, with its probability if it is a class."""
        return self._run(self._calls.score("predict", name, rows, options))

    @overload
    def predict_proba(self, name: str, rows: Row, **options: Unpack[Options]) -> Result: ...
    @overload
    def predict_proba(self, name: str, rows: Rows, **options: Unpack[Options]) -> Results: ...
    @overload
    def predict_proba(self, name: str, rows: Frame, **options: Unpack[Options]) -> Frame: ...
    def predict_proba(self, name: str, rows: Any, **options: Unpack[Options]) -> Any:
        """The prediction and the probability of every class."""
        return self._run(self._calls.score("predict_proba", name, rows, options))

    @overload
    def explain(self, name: str, rows: Row, **options: Unpack[Options]) -> Result: ...
    @overload
    def explain(self, name: str, rows: Rows, **options: Unpack[Options]) -> Results: ...
    @overload
    def explain(self, name: str, rows: Frame, **options: Unpack[Options]) -> Frame: ...
    def explain(self, name: str, rows: Any, **options: Unpack[Options]) -> Any:
        """The prediction and what each column contributed to it."""
        return self._run(self._calls.score("explain", name, rows, options))

    def _run(self, call: Call[T]) -> T:
        outcome = None
        while True:
            try:
                step = call.send(outcome)
            except StopIteration as finished:
                result: T = finished.value
                return result
            if isinstance(step, Request):
                outcome = self._send(step)
            else:
                time.sleep(step)

    def _send(self, request: Request) -> Outcome:
        try:
            return self._http.send(_built(self._http, request))
        except httpx.TransportError as error:
            return error


class AsyncClient:
    """`Client` for asyncio: `await AsyncClient(url).predict("iris", rows)`."""

    def __init__(
        self,
        url: str = LOCAL_SERVER,
        *,
        api_key: str | None = None,
        timeout: float | None = 60,
        retries: int = 3,
        **httpx_options: Any,
    ) -> None:
        self._http = httpx.AsyncClient(base_url=url, timeout=timeout, **httpx_options)
        self._calls = _prepared(self._http, api_key, retries)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def models(self) -> Results:
        """The description of each live model."""
        return await self._run(self._calls.models())

    @overload
    async def predict(self, name: str, rows: Row, **options: Unpack[Options]) -> Result: ...
    @overload
    async def predict(self, name: str, rows: Rows, **options: Unpack[Options]) -> Results: ...
    @overload
    async def predict(self, name: str, rows: Frame, **options: Unpack[Options]) -> Frame: ...
    async def predict(self, name: str, rows: Any, **options: Unpack[Options]) -> Any:
        """The prediction, with its probability if it is a class."""
        return await self._run(self._calls.score("predict", name, rows, options))

    @overload
    async def predict_proba(self, name: str, rows: Row, **options: Unpack[Options]) -> Result: ...
    @overload
    async def predict_proba(self, name: str, rows: Rows, **options: Unpack[Options]) -> Results: ...
    @overload
    async def predict_proba(self, name: str, rows: Frame, **options: Unpack[Options]) -> Frame: ...
    async def predict_proba(self, name: str, rows: Any, **options: Unpack[Options]) -> Any:
        """The prediction and the probability of every class."""
        return await self._run(self._calls.score("predict_proba", name, rows, options))

    @overload
    async def explain(self, name: str, rows: Row, **options: Unpack[Options]) -> Result: ...
    @overload
    async def explain(self, name: str, rows: Rows, **options: Unpack[Options]) -> Results: ...
    @overload
    async def explain(self, name: str, rows: Frame, **options: Unpack[Options]) -> Frame: ...
    async def explain(self, name: str, rows: Any, **options: Unpack[Options]) -> Any:
        """The prediction and what each column contributed to it."""
        return await self._run(self._calls.score("explain", name, rows, options))

    async def _run(self, call: Call[T]) -> T:
        outcome = None
        while True:
            try:
                step = call.send(outcome)
            except StopIteration as finished:
                result: T = finished.value
                return result
            if isinstance(step, Request):
                outcome = await self._send(step)
            else:
                await asyncio.sleep(step)

    async def _send(self, request: Request) -> Outcome:
        try:
            return await self._http.send(_built(self._http, request))
        except httpx.TransportError as error:
            return error


def _prepared(http: httpx.Client | httpx.AsyncClient, api_key: str | None, retries: int) -> Calls:
    http.headers["Content-Type"] = "application/json"
    if api_key:
        # A key that was read from a file ends in a newline, which httpx would quote in its error.
        http.headers["X-API-Key"] = api_key.strip()
    return Calls(str(http.base_url.copy_with(userinfo=b"")), retries)


def _built(http: httpx.Client | httpx.AsyncClient, request: Request) -> httpx.Request:
    method, path = request.method, request.path
    return http.build_request(method, path, content=request.body, params=request.query)
