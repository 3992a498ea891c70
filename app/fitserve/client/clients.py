"""The two clients. Each only carries out the requests and pauses that a call asks for."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar, Unpack, cast, overload

import httpx

from fitserve.client.calls import Call, Calls, Options, Outcome, Results, T

if TYPE_CHECKING:
    from pandas import DataFrame

LOCAL_SERVER = "http://127.0.0.1:8000"

Row = Mapping[str, Any]
Rows = Sequence[Row]
Frame: TypeAlias = "DataFrame"
Result = dict[str, Any]
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class _Connected(Generic[Http]):
    _kind: type[Http]

    def __init__(
        self,
        url: str = LOCAL_SERVER,
        *,
        api_key: str | None = None,
        timeout: float | None = 60,
        retries: int = 3,
        **httpx_options: Any,
    ) -> None:
        self._http: Http = self._kind(base_url=url, timeout=timeout, **httpx_options)
        self._calls = Calls(self._http, api_key, retries)


class Client(_Connected[httpx.Client]):
    """Calls a running server: `Client(url).predict("iris", rows)`.

    `rows` is a dict, a list of dicts or a data frame, and the answer has the same form. Other
    keywords, such as `verify` or `transport`, go to `httpx.Client`.
    """

    _kind = httpx.Client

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
        outcome: Outcome | None = None
        while True:
            try:
                step = call.send(outcome)
                if isinstance(step, httpx.Request):
                    outcome = self._http.send(step)
                else:
                    time.sleep(step)
            except httpx.TransportError as error:
                outcome = error
            except StopIteration as finished:
                return cast(T, finished.value)


class AsyncClient(_Connected[httpx.AsyncClient]):
    """`Client` for asyncio: `await AsyncClient(url).predict("iris", rows)`."""

    _kind = httpx.AsyncClient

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
        outcome: Outcome | None = None
        while True:
            try:
                step = call.send(outcome)
                if isinstance(step, httpx.Request):
                    outcome = await self._http.send(step)
                else:
                    await asyncio.sleep(step)
            except httpx.TransportError as error:
                outcome = error
            except StopIteration as finished:
                return cast(T, finished.value)
