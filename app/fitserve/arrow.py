"""Arrow's arrays as cells, and cells as Arrow's arrays, with no Python object for a number.

The serving image has no pyarrow, so this uses nanoarrow, which takes and gives any library's array.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, timedelta, timezone, tzinfo
from itertools import accumulate, chain, pairwise
from typing import Any
from zoneinfo import ZoneInfo

import nanoarrow as na
import numpy as np
from nanoarrow.iterator import iter_py
from numpy.typing import NDArray

from fitserve.schema.cells import NULL, Cells, Coded, Lists, Zoned, coded, plain
from fitserve.schema.columns.number import as_written

_NUMBERS: dict[Any, np.dtype[Any]] = {
    na.Type.BOOL: np.dtype(bool),
    **{na.Type[name.upper()]: np.dtype(name) for name in ("int8", "int16", "int32", "int64")},
    **{na.Type[name.upper()]: np.dtype(name) for name in ("uint8", "uint16", "uint32", "uint64")},
    na.Type.HALF_FLOAT: np.dtype(np.float16),
    na.Type.FLOAT: np.dtype(np.float32),
    na.Type.DOUBLE: np.dtype(np.float64),
}
_TYPES = {dtype: kind for kind, dtype in _NUMBERS.items()}
_OFFSETS: dict[Any, np.dtype[Any]] = {
    na.Type.STRING: np.dtype(np.int32),
    na.Type.LARGE_STRING: np.dtype(np.int64),
}
_UNITS = {"SECOND": "s", "MILLI": "ms", "MICRO": "us", "NANO": "ns"}
_OFFSET = re.compile("([+-])([0-9]{2}):?([0-9]{2})")
_MOST_SHORT_TEXT = 2**31 - 1


def cells_of(column: Any) -> Cells:
    """Of an array or a chunked array of any Arrow library."""
    with na.c_array_stream(column) as stream:
        return joined_cells(stream.get_schema(), [*stream])


def joined_cells(field: Any, chunks: Sequence[Any]) -> Cells:
    """Of one column's arrays, end to end. They must be valid, and may be shared with the cells."""
    schema = na.Schema(field)
    kind = schema.type
    if kind is na.Type.DICTIONARY:
        return _dictionary(schema, chunks)
    if kind is na.Type.DATE32:
        return _moments(chunks, np.int32, "D")
    if kind is na.Type.DATE64:
        return _moments(chunks, np.int64, "ms")
    if kind is na.Type.TIMESTAMP:
        moments = _moments(chunks, np.int64, _UNITS[schema.unit.name])
        return Zoned(moments, _zone(schema.timezone)) if schema.timezone else moments
    if kind in _OFFSETS:
        return [*chain.from_iterable(_strings(chunk, _OFFSETS[kind]) for chunk in chunks)]
    if kind not in _NUMBERS:
        return [*chain.from_iterable(map(iter_py, chunks))]
    values, valid = _stored(chunks, _NUMBERS[kind]), _validity(chunks)
    if values.dtype.kind != "f":
        return (
            values
            if valid is None
            else Coded(np.where(valid, valid.cumsum() - 1, NULL), values[valid])
        )
    values = values if valid is None else np.where(valid, values, np.nan)
    return as_written(values, values.dtype) if values.itemsize < 8 else values


def _dictionary(schema: Any, chunks: Sequence[Any]) -> Coded:
    dictionaries = [chunk.dictionary for chunk in chunks]
    starts = [*accumulate(map(len, dictionaries), initial=0)][:-1]
    codes = _stored(chunks, _NUMBERS[schema.index_type.type]).astype(np.intp)
    if any(starts):
        codes += np.repeat(starts, [*map(len, chunks)])
    if (valid := _validity(chunks)) is not None:
        codes[~valid] = NULL
    values = joined_cells(schema.value_type, dictionaries)
    if isinstance(values, Coded):
        return Coded(np.append(values.codes, NULL)[codes], values.values)
    return Coded(codes, values)


def _strings(chunk: Any, offset: np.dtype[Any]) -> list[str | None]:
    """Several times sooner than nanoarrow's own iterator."""
    if not len(chunk):
        return []
    view = chunk.view()
    ends = np.frombuffer(view.buffer(1), offset)[chunk.offset : chunk.offset + len(chunk) + 1]
    data = bytes(memoryview(view.buffer(2))[ends[0] : ends[-1]])
    spans = pairwise((ends - ends[0]).tolist())
    if (valid := _validity([chunk])) is None:
        return [data[start:end].decode() for start, end in spans]
    return [
        data[a:b].decode() if has else None
        for (a, b), has in zip(spans, valid.tolist(), strict=True)
    ]


def _moments(chunks: Sequence[Any], stored: type, unit: str) -> NDArray[Any]:
    moments = _stored(chunks, np.dtype(stored)).astype(f"M8[{unit}]")
    if (valid := _validity(chunks)) is not None:
        moments[~valid] = "NaT"
    return moments


def _zone(name: str) -> tzinfo:
    if found := _OFFSET.fullmatch(name):
        sign, hours, minutes = found.groups()
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    return UTC if name.upper() in ("UTC", "ETC/UTC", "Z") else ZoneInfo(name)


def _stored(chunks: Sequence[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """What the arrays hold, which is anything at all in the place of a null."""
    parts = [_buffer(chunk, 1, dtype) for chunk in chunks if len(chunk)]
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])


def _validity(chunks: Sequence[Any]) -> NDArray[np.bool_] | None:
    """Which rows are not null, unless all are."""
    if not any(chunk.view().null_count for chunk in chunks):
        return None
    return np.concatenate(
        [
            _buffer(chunk, 0, np.dtype(bool))
            if chunk.view().null_count
            else np.ones(len(chunk), bool)
            for chunk in chunks
        ]
    )


def _buffer(chunk: Any, position: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    buffer, end = chunk.view().buffer(position), chunk.offset + len(chunk)
    if dtype.kind != "b":
        return np.frombuffer(buffer, dtype)[chunk.offset : end]
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=end, bitorder="little")
    return bits[chunk.offset :].view(bool)


def to_arrow(
    cells: Cells | Lists | Mapping[str, Any], metadata: dict[str, str] | None = None
) -> Any:
    """An array that `pyarrow.array` takes. NaN is null, and a mapping is a struct, or a batch."""
    if isinstance(cells, Mapping):
        children = {name: to_arrow(own) for name, own in cells.items()}
        schema = na.struct({name: child.schema for name, child in children.items()})
        schema = na.Schema(schema, metadata=metadata)
        size = len(next(iter(children.values())))
        return na.c_array_from_buffers(schema, size, [None], children=children.values())
    if isinstance(cells, Lists):
        items, offsets = to_arrow(cells.items), _offsets(np.maximum(cells.counts, 0))
        return _array(na.list_(items.schema), cells.counts != NULL, offsets, children=[items])
    if isinstance(cells, np.ndarray):
        return _numbers(cells, cells == cells)
    column = coded(cells)
    is_numeric = len(column.values) and all(isinstance(each, int | float) for each in column.values)
    if is_numeric and (numbers := np.array(column.values)).dtype in _TYPES:
        return _numbers(numbers.take(column.codes), column.codes != NULL)
    return _texts(column.trimmed())


def _numbers(values: NDArray[Any], valid: NDArray[np.bool_]) -> Any:
    is_boolean = values.dtype.kind == "b"
    data = np.packbits(values, bitorder="little") if is_boolean else np.ascontiguousarray(values)
    return _array(na.Schema(_TYPES[values.dtype]), valid, data)


def _texts(column: Coded) -> Any:
    codes, values = column.codes, [*plain(column.values), None]
    valid = np.array([value is not None for value in values]).take(codes)
    texts = [b"" if value is None else str(value).encode() for value in values]
    offsets = _offsets(np.fromiter(map(len, texts), np.intp, len(texts)).take(codes))
    data = b"".join(np.array(texts, object).take(codes).tolist())
    return _array(na.string() if offsets.itemsize == 4 else na.large_string(), valid, offsets, data)


def _offsets(lengths: NDArray[Any]) -> NDArray[Any]:
    offsets = np.concatenate([[0], lengths.cumsum()])
    return offsets.astype(np.int32) if offsets[-1] <= _MOST_SHORT_TEXT else offsets


def _array(schema: Any, valid: NDArray[np.bool_], *buffers: Any, children: Any = ()) -> Any:
    bits = None if valid.all() else np.packbits(valid, bitorder="little")
    return na.c_array_from_buffers(schema, len(valid), [bits, *buffers], children=children)
