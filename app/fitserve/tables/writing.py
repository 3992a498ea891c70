"""Writes a table that was read, with more columns after its own, as CSV, JSON Lines or Parquet."""

import math
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fitserve.errors import UsageError
from fitserve.schema.cells import NULL, Cells, coded, plain
from fitserve.schema.spellings import FORMULA, FORMULA_SIGNS, joined_labels
from fitserve.store.durable import replacing
from fitserve.tables import arrays
from fitserve.tables.arrays import Array, RawColumn
from fitserve.tables.cells import as_text
from fitserve.tables.decimals import PlainNumbers
from fitserve.tables.locations import is_standard_input
from fitserve.tables.numbers import readings
from fitserve.tables.source import Chunk, Source

ADDED_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    list: pa.list_(pa.string()),
    tuple: pa.list_(pa.string()),
}
"""A list holds sentences, and a tuple labels."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA_STARTS = bytes(range(9, 33)) + FORMULA_SIGNS.encode() + b"\xc2\xe1\xe2\xe3"
"""The first byte of every formula is one of these. The last four begin the wider spaces."""
_NEED_QUOTES = b',"\r\n'
_NEED_ESCAPES = bytes(range(32)) + b'"\\'


@dataclass(frozen=True)
class Writer:
    """`encode` takes a chunk and its added columns, on any thread. `write` takes what it gives."""

    encode: Callable[[Chunk, Sequence[Cells]], Any]
    write: Callable[[Any], object]


@contextmanager
def _csv(file: IO[bytes], source: Source, added: Mapping[str, type]) -> Iterator[Writer]:
    def encode(chunk: Chunk, answers: Sequence[Cells]) -> bytes:
        own = map(_csv_cells, chunk.columns)
        return _csv_lines([*own, *map(_csv_answers, answers, added.values())])

    def write(lines: bytes) -> None:
        file.write(for_terminal(lines.decode()).encode() if file.isatty() else lines)

    names = _csv_cells([*(source.headings if source.has_header else source.names), *added])
    write(f"{','.join(_quoted(names).to_pylist())}\n".encode())
    yield Writer(encode, write)


def _csv_lines(columns: list[Array]) -> bytes:
    """Arrow's writer is the quicker, but it quotes every text or none."""
    if any(_needs_quotes(texts) for texts in columns):
        return _lines([*map(_quoted, columns)], ",")
    lines = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    pyarrow.csv.write_csv(pa.record_batch(columns, [""] * len(columns)), lines, options)
    return bytes(lines.getvalue())


def _needs_quotes(texts: Array) -> bool:
    content = arrays.content(texts)
    return any(byte in content for byte in _NEED_QUOTES)


def _quoted(texts: Array) -> Array:
    if not _needs_quotes(texts):
        return texts
    needs = pc.match_substring_regex(texts, f"[{_NEED_QUOTES.decode()}]")
    return pc.if_else(needs, _joined('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def _lines(parts: Sequence[Any], separator: str) -> bytes:
    """Each row's parts, which are arrays of texts or the same text for all."""
    last = _joined(parts[-1], "\n")
    return arrays.content(_joined(*parts[:-1], last, separator=separator))


def _joined(*parts: Any, separator: str = "") -> Array:
    return pc.binary_join_element_wise(*parts, separator, null_handling="replace")


def for_terminal(text: str) -> str:
    """The text with its control characters spelt out, so that a terminal does not obey them."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def _csv_answers(cells: Cells, kind: type) -> Array:
    if kind is float:
        return arrays.float_texts(_floats(cells))
    if kind not in (list, tuple):
        return _of_each(cells, _csv_cells)
    join = " ".join if kind is list else joined_labels
    return _of_each(cells, lambda lists: _csv_cells([join(each or ()) for each in lists]))


def _floats(cells: Cells) -> Any:
    return cells if isinstance(cells, np.ndarray) else np.array(plain(cells), np.float64)


def _of_each(cells: Cells, encode: Callable[[list[Any]], Array]) -> Array:
    """What `encode` makes of the different values and of None, for each row."""
    own = coded(cells)
    values = [*plain(own.values), None]
    return encode(values).take(np.where(own.codes == NULL, len(values) - 1, own.codes))


def _csv_cells(cells: RawColumn) -> Array:
    texts = arrays.texts_of(cells)
    if arrays.is_numeric(cells) and b"inf" not in arrays.content(texts):
        return texts
    return _guarded(texts)


def _guarded(texts: Array) -> Array:
    """The texts, with an apostrophe before each that a spreadsheet would run as a formula."""
    if not (starts := arrays.starts_with_any(texts, _FORMULA_STARTS)).any():
        return texts
    suspects = arrays.where(texts, starts)
    if bare := PlainNumbers.of(suspects):
        suspects = arrays.where(suspects, np.isnan(bare.numbers))
    formulas = filter(FORMULA.match, suspects.drop_null().unique().to_pylist())
    if not (guarded := [text for text in formulas if not readings(text.strip())]):
        return texts
    return pc.if_else(pc.is_in(texts, pa.array(guarded)), _joined("'", texts), texts)


@contextmanager
def _json_lines(file: IO[bytes], source: Source, added: Mapping[str, type]) -> Iterator[Writer]:
    names = [orjson.dumps(name).decode() for name in (*source.names, *added)]
    keys = [f"{',' if position else '{'}{name}:" for position, name in enumerate(names)]

    def encode(chunk: Chunk, answers: Sequence[Cells]) -> bytes:
        columns = [*map(_json_cells, chunk.columns), *map(_json_answers, answers, added.values())]
        return _lines([*chain.from_iterable(zip(keys, columns, strict=True)), "}"], "")

    yield Writer(encode, file.write)


def _json_answers(cells: Cells, kind: type) -> Array:
    if kind is float:
        return arrays.float_texts(_floats(cells), b"null")
    return _of_each(cells, _json_texts)


def _json_cells(cells: RawColumn) -> Array:
    if arrays.is_text(cells):
        content = arrays.content(cells)
        if len(content.translate(None, _NEED_ESCAPES)) == len(content):
            return pc.binary_join_element_wise('"', cells, '"', "").fill_null("null")
    elif arrays.is_numeric(cells) and b"inf" not in arrays.content(texts := arrays.texts_of(cells)):
        return pc.if_else(pc.is_null(cells, nan_is_null=True), "null", texts)
    return _of_each(arrays.distinct(cells), _json_texts)


def _json_texts(values: list[Any]) -> Array:
    return pa.array([orjson.dumps(_json_value(value)) for value in values], pa.string())


def _json_value(cell: Any) -> Any:
    """A value as itself where JSON can hold it, and as text otherwise."""
    match cell:
        case None | str() | bool():
            return cell
        case float():
            return str(cell) if math.isinf(cell) else cell
        case int() | Decimal():
            return orjson.Fragment(str(cell))
        case list() | tuple():
            return list(map(_json_value, cell))
        case dict():
            return {key: _json_value(value) for key, value in cell.items()}
    return as_text(cell)


@contextmanager
def _parquet(file: IO[bytes], source: Source, added: Mapping[str, type]) -> Iterator[Writer]:
    # Its writer takes a while to load, and the other formats do not need it.
    from fitserve.tables.parquet import own_arrays, own_types, row_groups

    types = own_types(source)
    fields = zip(
        [*source.names, *added], [*types, *map(ADDED_TYPES.get, added.values())], strict=True
    )
    schema = pa.schema(fields)

    def encode(chunk: Chunk, answers: Sequence[Cells]) -> Any:
        columns = [*own_arrays(chunk, types), *map(answer_array, answers, added.values())]
        return pa.record_batch(columns, schema=schema)

    with row_groups(file, schema) as write:
        yield Writer(encode, write)


def answer_array(cells: Cells, kind: type) -> Array:
    if kind is float:
        return pa.array(_floats(cells), from_pandas=True)
    return _of_each(cells, lambda values: pa.array(values, ADDED_TYPES[kind]))


_FORMATS = {".csv": _csv, ".parquet": _parquet, ".jsonl": _json_lines, ".ndjson": _json_lines}


def check_destination(location: str | Path, out: Path | None) -> None:
    """Refuse to write over what is read, by whatever name, or in an unknown format."""
    path = Path(location)
    with suppress(OSError):
        read = os.fstat(sys.stdin.fileno()) if is_standard_input(location) else path.stat()
        written = out.stat() if out else os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(read.st_mode) and os.path.samestat(read, written):
            raise UsageError(f"The output would overwrite the input, {path}. Name another file.")
    if out is None:
        return
    if path.resolve() in out.resolve().parents:
        raise UsageError(f"{out} would become a part of the input. Name a file outside {path}.")
    if out.suffix.lower() not in _FORMATS:
        raise UsageError(f"{out} names no format. End it with .csv, .parquet or .jsonl.")
    if not out.resolve().parent.is_dir():
        raise UsageError(f"There is no folder {out.parent} for the output. Make it first.")
    if out.exists() and not out.is_file():
        raise UsageError(f"{out} is a folder or a device. Name a file.")


@contextmanager
def writer(out: Path | None, source: Source, added: Mapping[str, type]) -> Iterator[Writer]:
    """Without `out`, it prints CSV.

    `out` appears whole when the block ends, or is left as it was if the block fails.
    """
    if out is None:
        with _csv(sys.stdout.buffer, source, added) as write:
            yield write
        sys.stdout.buffer.flush()
        return
    with (
        replacing(out.resolve()) as file,
        _FORMATS[out.suffix.lower()](file, source, added) as write,
    ):
        yield write
