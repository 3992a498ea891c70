"""Parses a message's JSON, without letting a small body become a large one."""

from typing import Any

import numpy as np
from pydantic_core import from_json

from fitserve.errors import InvalidInput, Problem, TooLarge

_WORTH_COUNTING = 500_000


def parse_json(body: bytes, max_rows: int) -> Any:
    """JSON, with the bare NaN that real clients send, and any byte order mark."""
    if len(body) > _WORTH_COUNTING:
        _check_containers(body, max_rows)
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        cause = f"is not valid JSON: {error}" if body.strip() else "is empty. Send JSON"
        raise InvalidInput([Problem(f"The body {cause}.", "json_invalid")]) from None


def _check_containers(body: bytes, max_rows: int) -> None:
    """Refuse `[{},{},…]` unparsed: three bytes of it would become a hundred in memory."""
    limits = {b"{": 2 * max_rows + 10_000, b"[": 20 * max_rows + 10_000}
    if all(body.count(opener) <= limit for opener, limit in limits.items()):
        return
    unescaped = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    outside_strings = unescaped[~np.logical_xor.accumulate(unescaped == ord('"'))].tobytes()
    if any(outside_strings.count(opener) > limit for opener, limit in limits.items()):
        raise TooLarge(f"The body holds more than {max_rows:,} rows can. Send fewer at a time.")
