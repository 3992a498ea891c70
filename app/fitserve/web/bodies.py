"""Decompresses a request's body, within a limit."""

import zlib

from fitserve.errors import BadRequest, TooLarge, UnsupportedMedia, quoted

_WINDOWS = {
    b"gzip": 16 + zlib.MAX_WBITS,
    b"x-gzip": 16 + zlib.MAX_WBITS,
    b"deflate": zlib.MAX_WBITS,
}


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
