"""What a call sends and when it waits, with no input or output of its own.

A call is a generator. It yields a `Request` and is sent the response, or it yields the seconds to
wait. The sync and the async client run the same calls, and so cannot drift apart.
"""

import time
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from fitserve.client.bodies import answer, array, encoded, fitting
from fitserve.errors import TooLarge, Unavailable
from fitserve.frames import frame_columns, is_frame, not_rows, results_like, spare_columns
from fitserve.keywords import Keywords

LONGEST_WAIT = 60
"""Seconds. A server that asks for a longer pause is reported as unavailable instead."""

_SMALL_BODY = 32_768
"""Bytes. A list this small is tried without first asking the server for its limits."""


class Options(Keywords, total=False):
    version: int | None


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes | None = None
    query: dict[str, Any] = field(default_factory=dict)


T = TypeVar("T")
Results = list[dict[str, Any]]
Outcome = httpx.Response | httpx.TransportError
Call = Generator[Request | float, Any, T]


@dataclass(frozen=True)
class Calls:
    url: str
    retries: int

    def models(self) -> Call[Results]:
        return list(answer((yield from self._send(Request("GET", "models"))))["models"])

    def score(self, action: str, name: str, rows: Any, options: Options) -> Call[Any]:
        if unknown := sorted(options.keys() - Options.__optional_keys__):
            raise TypeError(f"{action}() got an unexpected keyword argument {unknown[0]!r}")
        query = {key: value for key, value in options.items() if value is not None}
        path = _path(name, query.pop("version", None))
        request = Request("POST", f"{path}/{action}", query=query)
        if isinstance(rows, Mapping):
            return answer((yield from self._send(replace(request, body=encoded(rows)))))
        if not is_frame(rows):
            lines = _lines(rows)
            if sum(map(len, lines)) <= _SMALL_BODY:
                with suppress(TooLarge):
                    return (yield from self._results(request, lines))
        model = answer((yield from self._send(Request("GET", path))))
        # Every part names the version, so a promotion midway cannot mix two models' answers.
        request = replace(request, path=f"{_path(name, model['version'])}/{action}")
        if not is_frame(rows):
            return (yield from self._in_parts(request, lines, model["limits"]))
        lines = _frame_lines(rows, model)
        results = yield from self._in_parts(request, lines, model["limits"])
        return results_like(rows, results, model, action, options)

    def _in_parts(
        self, request: Request, lines: list[bytes], limits: dict[str, int]
    ) -> Call[Results]:
        results: Results = []
        most_rows = limits["rows"]
        while (done := len(results)) < len(lines):
            part = fitting(lines[done : done + most_rows], limits["body_bytes"])
            try:
                results += yield from self._results(request, part, done)
            except TooLarge as error:
                # A proxy may take less than the server says, and so may a wide model's explain.
                if len(part) == 1:
                    raise TooLarge(f"Row {done} is too large even alone. {error}") from None
                most_rows = len(part) // 2
        return results

    def _results(self, request: Request, lines: list[bytes], first_row: int = 0) -> Call[Results]:
        response = yield from self._send(replace(request, body=array(lines)))
        return list(answer(response, first_row)["results"])

    def _send(self, request: Request) -> Call[httpx.Response]:
        """Any request is safe to send again, though a record may then hold its rows twice."""
        outcome: Outcome = yield request
        for attempt in range(self.retries):
            if (pause := _pause(outcome, attempt)) is None or pause > LONGEST_WAIT:
                break
            yield pause
            outcome = yield request
        if isinstance(outcome, httpx.TransportError):
            cause = str(outcome) or type(outcome).__name__
            advice = "Check the URL, and that `fitserve serve` is running."
            raise Unavailable(f"No answer from {self.url} ({cause}). {advice}") from outcome
        return outcome


def _path(name: str, version: object) -> str:
    model = f"models/{quote(name, safe='')}"
    return model if version is None else f"{model}/versions/{version}"


def _lines(rows: Any) -> list[bytes]:
    if not isinstance(rows, list | tuple):
        raise not_rows(rows)
    return [encoded(row, number) for number, row in enumerate(rows)]


def _frame_lines(frame: Any, model: dict[str, Any]) -> list[bytes]:
    """The features and, for the record, any key and columns of groups and time."""
    names = [feature["name"] for feature in model["features"]]
    ignored = [*filter(None, [model["target"], *(column["name"] for column in model["dropped"])])]
    columns = frame_columns(frame, names, ignored)
    validation = model.get("validation") or {}
    recorded = {model.get("key"), validation.get("column"), validation.get("time")}
    columns |= spare_columns(frame, [name for name in ignored if name in recorded], names)
    rows = zip(*columns.values(), strict=True)
    return _lines([dict(zip(columns, row, strict=True)) for row in rows])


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
