"""A column as a reader holds it, and what can be done to all of its cells at once.

It is an Arrow array of texts, numbers, booleans or moments. Only values of mixed or nested types
stay in a list.
"""

import sys
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from types import NoneType
from typing import Any, TypeAlias

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitserve.frames import plain_values
from fitserve.schema.cells import NULL, Coded, coded
from fitserve.schema.columns.number import as_written
from fitserve.schema.spellings import NUMBER
from fitserve.tables.cells import as_text

Array: TypeAlias = Any
"""A `pyarrow.Array`, which has no annotations."""
RawColumn: TypeAlias = Any
"""An `Array`, or a list."""
Mask: TypeAlias = NDArray[np.bool_]

_ARROW_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    date: pa.date32(),
}
TIMESTAMP = pa.timestamp("us")
DIGITS = b"0123456789"
_MOST_TEXT = 2**31 - 1
_TRIED_FIRST, _WORTH_A_TRY = 64, 5000


def skip_pandas_import() -> None:
    """Keep pyarrow from loading pandas, which takes longer than scoring 100,000 rows.

    It looks for pandas on its first conversion, and after that only when asked for a frame.
    """

    class Refusal:
        def find_spec(self, name: str, *_: object) -> None:
            if name == "pandas":
                raise ImportError

    sys.meta_path.insert(0, refusal := Refusal())
    pa.array([])
    sys.meta_path.remove(refusal)


def raw_column(cells: Any) -> RawColumn:
    """From Python's values, an Arrow array or a pandas column of any type."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return _of_arrow(cells)
    with suppress(pa.ArrowException, UnicodeError):
        is_typed = getattr(cells, "dtype", object) != object  # noqa: E721
        if is_typed and _is_flat((array := pa.array(cells)).type):
            return _of_arrow(array)
    cells = plain_values(cells) if hasattr(cells, "notna") else list(cells)
    with suppress(KeyError, ValueError, OverflowError):
        (kind,) = {*map(type, cells)} - {NoneType} or {str}
        if kind is datetime and not any(cell and cell.tzinfo for cell in cells):
            return pa.array(cells, TIMESTAMP)
        return pa.array(cells, _ARROW_TYPES[kind])
    return cells


def _is_flat(kind: Any) -> bool:
    if pa.types.is_dictionary(kind):
        return _is_flat(kind.value_type)
    families = ("string", "large_string", "int", "uint", "halffloat", "float", "double", "bool")
    return str(kind).startswith((*families, "date", "timestamp", "decimal"))


def _of_arrow(array: Array) -> RawColumn:
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    kind = array.type
    with suppress(pa.ArrowInvalid):
        if pa.types.is_timestamp(kind):
            array = array.cast(pa.timestamp("us", kind.tz))
        elif pa.types.is_string_view(kind) or pa.types.is_large_string(kind):
            array = array.cast(pa.large_string() if array.nbytes > _MOST_TEXT else pa.string())
    if "[ns" in str(array.type):
        pa.nulls(0).to_pandas()  # Only pandas' own types hold nanoseconds.
    elif _is_flat(kind):
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        if pa.types.is_floating(kind) and kind != pa.float64():
            narrow = array.to_numpy(zero_copy_only=False)
            return pa.array(as_written(narrow, narrow.dtype), from_pandas=True)
        return array
    return plain_values(array)


def is_text(cells: RawColumn) -> bool:
    return not isinstance(cells, list) and cells.type in (pa.string(), pa.large_string())


def is_numeric(cells: RawColumn) -> bool:
    return not isinstance(cells, list) and (
        pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    )


def is_decimal(cells: RawColumn) -> bool:
    return not isinstance(cells, list) and pa.types.is_decimal(cells.type)


def values_of(cells: RawColumn) -> list[Any]:
    return cells if isinstance(cells, list) else cells.to_pylist()


def taken(cells: RawColumn, rows: NDArray[Any]) -> RawColumn:
    return [cells[row] for row in rows.tolist()] if isinstance(cells, list) else cells.take(rows)


def joined(parts: list[RawColumn]) -> RawColumn:
    """One column of its parts, which are in a list unless all that have values have one type."""
    if not any(isinstance(part, list) for part in parts):
        kind, *others = {p.type for p in parts if p.null_count < len(p)} or {pa.string()}
        if not others:
            alike = [part if part.type == kind else pa.nulls(len(part), kind) for part in parts]
            whole = pa.chunked_array(alike)
            is_large = kind == pa.string() and whole.nbytes > _MOST_TEXT
            return whole.cast(pa.large_string()) if is_large else whole
    return [value for part in parts for value in values_of(part)]


def encoded(cells: RawColumn) -> tuple[NDArray[Any], RawColumn]:
    """Each row's position among the distinct values, and those in the order of their first rows."""
    if isinstance(cells, list):
        own = coded(cells)
        return own.codes, list(own.values)
    array = cells.dictionary_encode()
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    codes = array.indices.fill_null(NULL) if array.null_count else array.indices
    return codes.to_numpy(), array.dictionary


def distinct(cells: RawColumn) -> Coded:
    """With a Python object for each different value."""
    codes, values = encoded(cells)
    return Coded(codes, values_of(values))


def texts_of(cells: RawColumn) -> Array:
    """As a CSV file would hold them. A missing value is null or empty."""
    if is_text(cells):
        return cells
    if isinstance(cells, list):
        return _text_array([*map(as_text, cells)])
    if pa.types.is_floating(cells.type) and not pc.any(pc.is_inf(cells)).as_py():
        return float_texts(cells.to_numpy(zero_copy_only=False))
    if pa.types.is_timestamp(cells.type) or pa.types.is_floating(cells.type):
        array = cells.dictionary_encode()
        return texts_of(values_of(array.dictionary)).take(array.indices)
    return cells.cast(pa.string())


def _text_array(texts: list[str]) -> Array:
    try:
        return pa.array(texts, pa.string())
    except UnicodeError:
        return pa.array([text.encode(errors="backslashreplace") for text in texts], pa.string())


def float_texts(numbers: NDArray[np.float64], missing: bytes = b"") -> Array:
    """orjson gives the same digits as `repr`, many times sooner."""
    digits = orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)
    joined = pa.array([digits[1:-1].replace(b"null", missing)], pa.string())
    return pc.split_pattern(joined, ",").flatten()[: len(numbers)]


def _bytes_of(texts: Array) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """Where each text starts and the last one ends, and the bytes that those positions are in."""
    _, offsets, data = texts.buffers()
    width = np.int32 if texts.type == pa.string() else np.int64
    edges = np.frombuffer(offsets, width, texts.offset + len(texts) + 1)[texts.offset :]
    return edges, np.frombuffer(data or b"\0", np.uint8)


def content(texts: Array) -> bytes:
    """The texts end to end, in which a character is found far sooner than by a test of each."""
    edges, data = _bytes_of(texts)
    return data[edges[0] : edges[-1]].tobytes()


def fingerprint(cells: RawColumn) -> bytes:
    """Bytes that differ if any cell does."""
    if is_numeric(cells):
        return bytes(cells.to_numpy(zero_copy_only=False).tobytes())
    texts = texts_of(cells).fill_null("")
    return bytes(np.diff(_bytes_of(texts)[0]).tobytes() + content(texts))


def filled(texts: Array) -> Mask:
    """Which of the texts are not empty. None may be null."""
    edges, _ = _bytes_of(texts)
    return np.asarray(edges[1:] > edges[:-1])


def starts_with_any(texts: Array, firsts: bytes) -> Mask:
    edges, data = _bytes_of(texts)
    found: Mask = _is_among(firsts).take(data.take(edges[:-1], mode="clip"))
    return found & (edges[1:] > edges[:-1])


def ends_with_any(texts: Array, lasts: bytes) -> Mask:
    edges, data = _bytes_of(texts)
    found: Mask = _is_among(lasts).take(data.take(edges[1:] - 1, mode="clip"))
    return found & (edges[1:] > edges[:-1])


@cache
def _is_among(wanted: bytes) -> Mask:
    return np.array([byte in wanted for byte in range(256)])


def matching(texts: Array, pattern: str) -> Mask:
    """Which of the texts the pattern matches whole."""
    if not len(texts):  # Arrow compiles it anew for each call.
        return np.zeros(0, bool)
    return mask_of(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def mask_of(truths: Array) -> Mask:
    known = truths.fill_null(False) if truths.null_count else truths
    return np.asarray(known.to_numpy(zero_copy_only=False))


def where(cells: Array, mask: Mask) -> Array:
    if mask.all():
        return cells
    return cells.filter(pa.array(mask)) if mask.any() else cells[:0]


def numbers_in(cells: Array) -> NDArray[np.float64]:
    """Each cell's number, if it is a finite one that is stored as such or spelt plainly, or NaN."""
    if is_decimal(cells):
        cells = texts_of(cells)  # Arrow's own cast may miss the nearest float.
    if is_numeric(cells):
        numbers = np.asarray(cells.to_numpy(zero_copy_only=False), np.float64)
    elif not is_text(cells):
        numbers = np.full(len(cells), np.nan)
    else:
        try:
            numbers = parsed(cells, ends_with_any(cells, DIGITS + b"."), pa.float64())
        except pa.ArrowInvalid:
            numbers = parsed(cells, matching(cells, NUMBER.pattern), pa.float64())
    return np.where(infinite, np.nan, numbers) if (infinite := np.isinf(numbers)).any() else numbers


def parsed(texts: Array, mask: Mask, kind: Any) -> NDArray[Any]:
    """Those of the mask in this type, and NaN or NaT for the others. Raises `ArrowInvalid`."""
    chosen = where(texts, mask)
    if len(chosen) > _WORTH_A_TRY:  # A cast that fails goes on to the end, and slowly.
        chosen[:_TRIED_FIRST].cast(kind)
    values: NDArray[Any] = chosen.cast(kind).to_numpy(zero_copy_only=False)
    if len(values) == len(texts):
        return values
    whole = np.full(len(texts), None, values.dtype)
    whole[mask] = values
    return whole
