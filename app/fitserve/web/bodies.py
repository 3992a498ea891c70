"""Turns a request's bytes into data, without letting a small body become a large one."""

import zlib
from typing import Any

import numpy as np
from pydantic_core import from_json

from fitserve.errors import BadRequest, InvalidInput, Problem, TooLarge, UnsupportedMedia, quoted

_WINDOWS = {b"gzip": 16 + zlib.MAX_WBITS, b"deflate": zlib.MAX_WBITS}
_WORTH_COUNTING = 500_000


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"The body is over the limit of {limit:,} bytes. Send fewer rows at a time.")


def decompressed(body: bytes, encoding: bytes, limit: int) -> bytes:
    encoding = encoding.strip().lower()
    if encoding in (b"", b"identity"):
        return body
    if encoding not in _WINDOWS:
        shown = quoted(encoding.decode(errors="replace"))
        raise UnsupportedMedia(f"The Content-Encoding {shown} is not read. Use gzip or deflate.")
    stream = zlib.decompressobj(_WINDOWS[encoding])
    try:
        content = stream.decompress(body, limit + 1)
    except zlib.error:
        content = b""
    if len(content) > limit:
        raise too_large(limit)
    if not stream.eof or stream.unused_data:
        raise BadRequest(f"The body is not one whole {encoding.decode()} stream.")
    return content


def parse_json(body: bytes, max_rows: int) -> Any:
    """JSON, with the bare NaN that real clients send, and whatever the Content-Type says."""
    if len(body) > _WORTH_COUNTING:
        _check_containers(body, max_rows)
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), cache_strings="keys")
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
