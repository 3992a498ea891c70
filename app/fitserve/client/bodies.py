"""Rows into request bodies that fit the server's limits, and refusals into errors."""

import json
from bisect import bisect_left
from collections.abc import Mapping
from decimal import Decimal
from itertools import accumulate
from typing import Any

import httpx

from fitserve import errors
from fitserve.errors import FitserveError, InvalidInput, Problem
from fitserve.schema.spellings import written

_ERRORS = {
    kind.status: kind
    for kind in (
        errors.BadRequest,
        errors.Unauthorized,
        errors.NotFound,
        errors.DamagedModel,
        errors.TooLarge,
        errors.Unavailable,
    )
}


def encoded(row: Any, number: int | None = None) -> bytes:
    """One row as JSON. NaN and infinities go as they are, for the server to judge."""
    try:
        return _encode(row).encode()
    except (TypeError, ValueError) as error:
        fields = row.items() if isinstance(row, Mapping) else ()
        field = next((str(name) for name, value in fields if not _is_encodable(value)), None)
        raise InvalidInput([Problem(str(error), "json_type", number, field)]) from None


def fitting(rows: list[bytes], most_bytes: int) -> list[bytes]:
    """The first rows whose JSON array keeps within the limit, and never fewer than one."""
    sizes = list(accumulate(len(row) + len(b",") for row in rows))
    return rows[: max(bisect_left(sizes, most_bytes), 1)]


def array(rows: list[bytes]) -> bytes:
    return b"[" + b",".join(rows) + b"]"


def answer(response: httpx.Response, first_row: int = 0) -> dict[str, Any]:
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
    error = _ERRORS.get(response.status_code, FitserveError)(detail)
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
