"""Finds what an Arrow stream would cost to read, from its headers alone.

nanoarrow checks that a stream is valid, but spends whatever the stream asks for on the way. Its
buffers may be compressed, and any number of fields or views may point at the same bytes.
The numbers of the tables' slots are those of Arrow's `Message.fbs` and `Schema.fbs`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from struct import unpack_from
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import InvalidInput, Problem, UnsupportedMedia, shortened

_CONTINUATION = b"\xff\xff\xff\xff"
_SCHEMA, _DICTIONARY, _RECORD_BATCH = 1, 2, 3
_NULL, _UTF8, _TIMESTAMP, _LARGE_UTF8, _UTF8_VIEW = 1, 5, 10, 20, 24
_INT, _FLOAT, _BOOL, _DECIMAL, _DATE, _TIME, _DURATION = 2, 3, 6, 7, 8, 9, 18
_BUFFERS = {
    _NULL: 0,
    **dict.fromkeys((_INT, _FLOAT, _BOOL, _DECIMAL, _DATE, _TIME, _TIMESTAMP, _DURATION), 2),
    **{_UTF8: 3, _LARGE_UTF8: 3, _UTF8_VIEW: 2},
}
_ODD_TYPE = "Expected a column of numbers, booleans, strings, dates or times. Cast it, or drop it."
_MOST_SHARED = 4
"""How many times over a header's bytes may be read, as when its fields share a name."""


class _Header:
    """The bytes of one flatbuffer, and how many more may be read from its vectors and strings."""

    def __init__(self, content: memoryview) -> None:
        self.content, self.left = content, _MOST_SHARED * len(content)

    def number(self, form: str, at: int) -> int:
        if at < 0:
            raise ValueError("an offset is negative")
        return int(unpack_from(f"<{form}", self.content, at)[0])

    def table(self, at: int) -> "_Table":
        return _Table(self, at + self.number("I", at))


class _Table(NamedTuple):
    header: _Header
    start: int

    def number(self, slot: int, form: str) -> int:
        return self.header.number(form, at) if (at := self._place(slot)) else 0

    def table(self, slot: int) -> "_Table":
        if not (at := self._place(slot)):
            raise ValueError("a header is incomplete")
        return self.header.table(at)

    def has(self, slot: int) -> bool:
        return bool(self._place(slot))

    def tables(self, slot: int) -> Iterator["_Table"]:
        return map(self.header.table, self._vector(slot, 4))

    def text(self, slot: int) -> str:
        span = self._vector(slot, 1)
        return str(self.header.content[span.start : span.stop], "utf-8")

    def integers(self, slot: int, width: int) -> NDArray[np.int64]:
        span = self._vector(slot, 8 * width)
        return np.frombuffer(self.header.content[span.start : span.stop], "<i8").reshape(-1, width)

    def metadata(self, slot: int) -> dict[str, range]:
        """Each key, and where its value lies."""
        return {pair.text(0): pair._vector(1, 1) for pair in self.tables(slot)}

    def _place(self, slot: int) -> int:
        number = self.header.number
        slots = self.start - number("i", self.start)
        offset = number("H", slots + 4 + 2 * slot) if 4 + 2 * slot < number("H", slots) else 0
        return offset and self.start + offset

    def _vector(self, slot: int, size: int) -> range:
        if not (at := self._place(slot)):
            return range(0)
        start = self.header.table(at).start + 4
        length = self.header.number("I", start - 4) * size
        self.header.left -= length
        if self.header.left < 0 or start + length > len(self.header.content):
            raise ValueError("a header holds more than its bytes can")
        return range(start, start + length, size)


class _Field(NamedTuple):
    kind: int
    dictionary: int | None


@dataclass
class Cost:
    """Of a stream so far."""

    rows: int = 0
    arrays: int = 0
    """One for each column of each message, which costs time however short it is."""
    size: int = 0
    """The bytes of its buffers, unpacked. A dictionary counts with each batch that uses it."""
    text: int = 0
    """The bytes that its string views point at."""


def survey(stream: bytes) -> Iterator[Cost]:
    """The cost after each message. Raises `ValueError` or `struct.error` on a malformed one."""
    messages, cost = _messages(memoryview(stream)), Cost()
    kind, schema, _ = next(messages, (None, None, None))
    if kind != _SCHEMA or schema is None or schema.number(0, "h"):
        raise ValueError("it does not begin with a little-endian schema")
    schema.metadata(2)
    fields = []
    for table in schema.tables(1):
        fields.append(_field(table))
        cost.arrays += 1
        yield cost
    stored = [_INT if each.dictionary is not None else each.kind for each in fields]
    values = {each.dictionary: each.kind for each in fields}
    held = dict.fromkeys(values, 0)
    if any(values[each.dictionary] != each.kind for each in fields if each.dictionary is not None):
        raise ValueError("two types share a dictionary")
    for kind, table, body in messages:
        if kind == _RECORD_BATCH:
            cost.rows += table.number(0, "q")
            cost.size += _batch(table, body, stored, cost)
            cost.size += sum(
                held[each.dictionary] for each in fields if each.dictionary is not None
            )
        elif kind == _DICTIONARY and (key := table.number(0, "q")) in values:
            batch, earlier = table.table(1), held[key] * table.number(2, "?")
            held[key] = earlier + batch.number(0, "q") + _batch(batch, body, [values[key]], cost)
            cost.size += held[key]
        else:
            raise ValueError("a message is neither a batch nor one of its dictionaries")
        yield cost


def _messages(stream: memoryview) -> Iterator[tuple[int, _Table, memoryview]]:
    while stream:
        if stream[:4] != _CONTINUATION:
            is_file = bytes(stream[:6]) == b"ARROW1"
            raise ValueError(
                "it is in Arrow's file format" if is_file else "it has no message marker"
            )
        length = unpack_from("<I", stream, 4)[0]
        if length == 0 and len(stream) > 8:
            raise ValueError("more follows its end")
        if length == 0:
            return
        if 8 + length > len(stream):
            raise ValueError("it is cut short")
        message = _Header(stream[8 : 8 + length]).table(0)
        message.metadata(4)
        if not 0 <= (size := message.number(3, "q")) <= len(stream := stream[8 + length :]):
            raise ValueError("it is cut short")
        yield message.number(1, "B"), message.table(2), stream[:size]
        stream = stream[size:]


def _field(table: _Table) -> _Field:
    name, kind = table.text(0), table.number(2, "B")
    if kind not in _BUFFERS or any(table.tables(5)) or "ARROW:extension:name" in table.metadata(6):
        raise InvalidInput([Problem(_ODD_TYPE, "arrow_type", field=shortened(name))])
    if kind == _TIMESTAMP:
        table.table(3).text(1)
    return _Field(kind, table.table(4).number(0, "q") if table.has(4) else None)


def _batch(table: _Table, body: memoryview, kinds: list[int], cost: Cost) -> int:
    """Counts in its arrays and views, and returns the size of its buffers."""
    rows, nodes, buffers = table.number(0, "q"), table.integers(1, 2), table.integers(2, 2)
    counts = np.array([_BUFFERS[kind] for kind in kinds], np.int64)
    views = np.flatnonzero(np.equal(kinds, _UTF8_VIEW))
    counts[views] += np.clip(table.integers(4, 1)[:, 0], 0, len(buffers))
    starts, lengths = np.clip(buffers, -1, len(body) + 1).T
    if rows < 0 or nodes[:, 0].tolist() != [rows] * len(kinds) or counts.sum() != len(buffers):
        raise ValueError("a batch does not match the schema")
    if (buffers < 0).any() or (starts + lengths > len(body)).any():
        raise ValueError("a buffer lies outside its message")
    cost.arrays += len(kinds) or 1
    if not table.has(3):
        if (size := int(lengths.sum())) <= len(body):
            places = (counts.cumsum() - counts)[views] + 1
            cost.text += sum(_viewed(body[starts[at] :][: lengths[at]]) for at in places)
            return size
        raise ValueError("its buffers overlap")
    if len(views):
        raise UnsupportedMedia(
            "Compressed string views are not read. Write the stream uncompressed, and send it "
            "with Content-Encoding: gzip if it must be smaller."
        )
    sizes: Any = (unpack_from("<q", body, start)[0] for start in starts[lengths > 0].tolist())
    return sum(map(max, sizes, lengths[lengths > 0].tolist()))


def _viewed(views: memoryview) -> int:
    return int(np.frombuffer(views, "<u4", len(views) // 4)[::4].sum(dtype=np.int64))
