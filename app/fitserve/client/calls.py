"""What a call sends and when it waits, with no input or output of its own.

A call is a generator. It yields a request and is sent the response, or it yields the seconds to
wait. The sync and the async client run the same calls, and so cannot drift apart.
"""

import json
import time
from bisect import bisect_left
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from decimal import Decimal
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from fitserve.client import frames
from fitserve.errors import (
    BadRequest,
    DamagedModel,
    FitserveError,
    InvalidInput,
    NotFound,
    Problem,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from fitserve.frames import is_frame, is_pandas, not_rows
from fitserve.keywords import ARROW_STREAM, Keywords
from fitserve.schema.spellings import written

LONGEST_WAIT = 60
"""Seconds. A server that asks for a longer pause is reported as unavailable instead."""

_SMALL_BODY = 32_768
"""Bytes. A list this small is tried without first asking the server for its limits."""

_REFUSALS = (BadRequest, Unauthorized, NotFound, DamagedModel, TooLarge, Unavailable)


class Options(Keywords, total=False):
    version: int | None


T = TypeVar("T")
Results = list[dict[str, Any]]
Outcome = httpx.Response | httpx.TransportError
Call = Generator[httpx.Request | float, Any, T]
Post = Callable[[bytes], Call[httpx.Response]]
Bodies = Callable[[int, int, int], tuple[int, bytes]]
"""From a first row and the most rows and bytes, how many rows a request takes, and its body."""


class Calls:
    def __init__(
        self, http: httpx.Client | httpx.AsyncClient, api_key: str | None, retries: int
    ) -> None:
        self._http, self._retries = http, retries
        http.headers["Content-Type"] = "application/json"
        if api_key:
            # A key from a file ends in a newline, which httpx would quote in its error.
            http.headers["X-API-Key"] = api_key.strip()

    def models(self) -> Call[Results]:
        return list(_answer((yield from self._send("GET", "models")))["models"])

    def score(self, action: str, name: str, rows: Any, options: Options) -> Call[Any]:
        if unknown := sorted(options.keys() - Options.__optional_keys__):
            raise TypeError(f"{action}() got an unexpected keyword argument {unknown[0]!r}")
        query = {key: value for key, value in options.items() if value is not None}
        path = _path(name, query.pop("version", None))
        post = partial(self._send, "POST", f"{path}/{action}", query)
        if isinstance(rows, Mapping):
            return _answer((yield from post(encoded(rows))))
        lines = None if is_frame(rows) else _lines(rows)
        if lines is not None and sum(map(len, lines)) <= _SMALL_BODY:
            with suppress(TooLarge):
                return _results([(yield from post(_array_of(lines)))])
        model = _answer((yield from self._send("GET", path)))
        # Every part names the version, so a promotion midway cannot mix two models' answers.
        post = partial(self._send, "POST", f"{_path(name, model['version'])}/{action}", query)
        limits = model["limits"]
        if lines is not None:
            return _results(
                (yield from _in_parts(post, partial(_json_part, lines), len(lines), limits))
            )
        columns = frames.sent_columns(rows, model)
        if (table := frames.as_table(columns, model)) is None:
            bodies = partial(_json_part, _lines(frames.as_records(columns, model)))
        else:
            # pandas holds each contribution's value in its own type, which only JSON carries.
            accepted = (
                "application/json" if action == "explain" and is_pandas(rows) else ARROW_STREAM
            )
            post = partial(post, headers={"Content-Type": ARROW_STREAM, "Accept": accepted})
            bodies = partial(_arrow_part, table)
        responses = yield from _in_parts(post, bodies, len(rows), limits)
        if responses and responses[0].headers.get("Content-Type") == ARROW_STREAM:
            return frames.from_streams(rows, [each.content for each in responses], options)
        return frames.from_results(rows, _results(responses), model, action, options)

    def _send(
        self,
        method: str,
        path: str,
        query: Any = None,
        body: bytes | None = None,
        headers: Any = None,
    ) -> Call[httpx.Response]:
        """Any request is safe to send again, though a prediction log may then hold it twice."""
        request = self._http.build_request(
            method, path, params=query, content=body, headers=headers
        )
        outcome: Outcome = yield request
        for attempt in range(self._retries):
            if (pause := _pause(outcome, attempt)) is None or pause > LONGEST_WAIT:
                break
            yield pause
            outcome = yield request
        if isinstance(outcome, httpx.TransportError):
            url = self._http.base_url.copy_with(userinfo=b"")
            cause = str(outcome) or type(outcome).__name__
            advice = "Check the URL, and that `fitserve serve` is running."
            raise Unavailable(f"No answer from {url} ({cause}). {advice}") from outcome
        return outcome


def _in_parts(
    post: Post, bodies: Bodies, rows: int, limits: dict[str, int]
) -> Call[list[httpx.Response]]:
    responses, done, most_rows = [], 0, limits["rows"]
    while done < rows:
        count, body = bodies(done, most_rows, limits["body_bytes"])
        response = yield from post(body)
        try:
            if not response.is_success:
                _answer(response, done)
        except TooLarge as error:
            # A proxy may take less than the server says, and so may a wide model's explain.
            if count == 1:
                raise TooLarge(f"Row {done} is too large even alone. {error}") from None
            most_rows = count // 2
        else:
            responses.append(response)
            done += count
    return responses


def _json_part(lines: list[bytes], first: int, rows: int, size: int) -> tuple[int, bytes]:
    part = lines[first : first + rows]
    sizes = list(accumulate(len(line) + len(b",") for line in part))
    part = part[: max(bisect_left(sizes, size), 1)]
    return len(part), _array_of(part)


def _arrow_part(table: Any, first: int, rows: int, size: int) -> tuple[int, bytes]:
    part = table.slice(first, rows)
    while len(body := frames.stream_of(part)) > size and len(part) > 1:
        part = part.slice(0, max(len(part) * 9 * size // (10 * len(body)), 1))
    return len(part), body


def _array_of(lines: list[bytes]) -> bytes:
    return b"[" + b",".join(lines) + b"]"


def _results(responses: list[httpx.Response]) -> Results:
    return [result for response in responses for result in _answer(response)["results"]]


def _path(name: str, version: object) -> str:
    model = f"models/{quote(name, safe='')}"
    return model if version is None else f"{model}/versions/{version}"


def _lines(rows: Any) -> list[bytes]:
    if not isinstance(rows, list | tuple):
        raise not_rows(rows)
    return [encoded(row, number) for number, row in enumerate(rows)]


def _pause(outcome: Outcome, attempt: int) -> float | None:
    """The seconds to wait before another try, or None when another would end alike."""
    backoff = min(0.25 * 2.0**attempt, 8)
    if not isinstance(outcome, httpx.Response):
        dropped = isinstance(outcome, httpx.NetworkError | httpx.RemoteProtocolError)
        return backoff if dropped else None
    if outcome.status_code != 503:
        return None
    asked = outcome.headers.get("Retry-After", "")
    if asked.isdecimal():
        return float(asked)
    moment = parsedate_tz(asked)
    return max(mktime_tz(moment) - time.time(), 0) if moment else backoff


def encoded(row: Any, number: int | None = None) -> bytes:
    """One row as JSON. NaN and infinities go as they are, for the server to judge."""
    try:
        return _encode(row).encode()
    except (TypeError, ValueError) as error:
        fields = row.items() if isinstance(row, Mapping) else ()
        field = next((str(name) for name, value in fields if not _is_encodable(value)), None)
        raise InvalidInput([Problem(str(error), "json_type", number, field)]) from None


def _answer(response: httpx.Response, first_row: int = 0) -> dict[str, Any]:
    """The body of a success. `first_row` is where the request's rows begin in the caller's."""
    try:
        body = response.json()
    except ValueError:
        body = None
    if isinstance(body, dict) and response.is_success:
        return body
    detail = body.get("detail") if isinstance(body, dict) else None
    if isinstance(detail, list):
        raise InvalidInput([_problem(entry, first_row) for entry in detail])
    if response.status_code == 401:
        detail = "The server needs a valid API key. Give it to the client as api_key."
    elif not isinstance(detail, str):
        status = f"{response.status_code} {response.reason_phrase}"
        detail = f"{response.url.path} gave {status}, with no answer from fitserve. Check the URL."
    kinds = {kind.status: kind for kind in _REFUSALS}
    error = kinds.get(response.status_code, FitserveError)(detail)
    error.status = response.status_code
    raise error


def _problem(entry: dict[str, Any], first_row: int) -> Problem:
    place = entry["loc"][1:]
    row = next((first_row + step for step in place if isinstance(step, int)), None)
    field = next((step for step in place if isinstance(step, str)), None)
    return Problem(entry["msg"], entry["type"], row, field)


def _plain(value: Any) -> Any:
    """What JSON carries for the values of NumPy, pandas and the standard library."""
    if str(value) in ("NaT", "<NA>"):
        return None
    if text := written(value):
        return text
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        # A datetime64 in nanoseconds would otherwise become an integer.
        return (value.astype("datetime64[us]") if value.dtype.kind == "M" else value).tolist()
    raise TypeError(f"A value of type {type(value).__name__} cannot be sent as JSON.")


_encode = json.JSONEncoder(default=_plain, ensure_ascii=False, separators=(",", ":")).encode


def _is_encodable(value: Any) -> bool:
    try:
        _encode(value).encode()
    except (TypeError, ValueError):
        return False
    return True
