"""What the prediction log holds of a row: its id, its key and its JSON."""

import hashlib
import itertools
import json
import os
import re
import secrets
import time
from collections.abc import Iterator
from typing import Any

import orjson
import pydantic_core

from fitserve.store.manifest import Label

Row = tuple[str, str, int, int, int, str | None, str, str]
"""The model, id, time, version, digest, key, inputs and answer."""
ShadowRow = tuple[str, str, int, str]
"""The model, the id, and the digest and answer of the version that scored it too."""
Outcome = tuple[str, Label | list[str]]
"""An id or a key, as `key_text` gives it, and what really happened."""

WHAT_IF = -1
"""In place of a version's digest, for a row that takes no outcome."""

_ID = re.compile("[0-9a-f]{32}")
_LONGEST_KEY = 200
_NUMBER_BITS = 80


def _restart() -> None:
    """Each process counts on from a random number."""
    global _numbers
    _numbers = itertools.count(secrets.randbits(_NUMBER_BITS - 1))


_numbers: Iterator[int]
_restart()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart)


def now() -> int:
    """In milliseconds since 1970, as every time in the log is."""
    return time.time_ns() // 1_000_000


def new_id(milliseconds: int) -> str:
    """32 hexadecimal digits that begin with the time, so the order of ids is that of time."""
    return (milliseconds << _NUMBER_BITS | next(_numbers)).to_bytes(16).hex()


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def is_new_id(text: str, seconds: float) -> bool:
    """Whether it is an id from within so many seconds of now, since clocks differ either way."""
    return is_id(text) and abs(id_time(text) / 1000 - time.time()) < seconds


def id_time(row: str) -> int:
    return int(row, 16) >> _NUMBER_BITS


def first_id(milliseconds: float) -> str:
    """What sorts after the ids of earlier times, and before all others."""
    return f"{max(0, int(milliseconds)):012x}"


def key_text(key: Any) -> str | None:
    """A key as it is matched: 42, 42.0 and "42" are one. Any database can index the result."""
    if key is None or key != key or isinstance(key, (list, dict)):
        return None
    text = str(key).strip()
    if text[-2:] == ".0" and text[:-2].removeprefix("-").isdecimal():
        return text[:-2]
    if len(text) <= _LONGEST_KEY and text.isprintable():
        return text or None
    return hashlib.sha256(ascii(text).encode()).hexdigest()


def to_json(value: Any) -> str:
    try:
        return orjson.dumps(value, str).decode()
    except TypeError:  # A request may hold an integer of any length, or a lone surrogate.
        return json.dumps(value, default=str)


def from_json(text: str) -> Any:
    try:
        return pydantic_core.from_json(text)  # Unlike orjson, it keeps a long integer whole.
    except ValueError:
        return json.loads(text)
