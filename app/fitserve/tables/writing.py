"""Writes a table that was read, with more columns after its own, as CSV, JSON Lines or Parquet."""

import csv
import math
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import orjson

from fitserve.errors import UsageError
from fitserve.schema.spellings import FORMULA, FORMULA_SIGNS
from fitserve.store.durable import replacing
from fitserve.tables.cells import as_text
from fitserve.tables.locations import is_standard_input
from fitserve.tables.numbers import readings
from fitserve.tables.source import Chunk, Source

Write = Callable[[Chunk, Sequence[Sequence[Any]]], None]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@contextmanager
def _csv(file: IO[bytes], source: Source, added: Mapping[str, type]) -> Iterator[Write]:
    def write_columns(columns: Sequence[Sequence[Any]]) -> None:
        lines = _Lines()
        # With both in the line ending, every Python quotes a cell that holds either.
        csv.writer(lines, lineterminator="\r\n").writerows(zip(*columns, strict=True))
        text = "".join([line[:-2] + "\n" for line in lines])
        file.write((for_terminal(text) if file.isatty() else text).encode())

    def write(chunk: Chunk, answers: Sequence[Sequence[Any]]) -> None:
        own = chunk.columns if source.separator else [list(map(as_text, c)) for c in chunk.columns]
        write_columns([*map(_guarded, own), *map(_csv_column, added.values(), answers)])

    names = source.headings if source.has_header else source.names
    write_columns([[name] for name in _guarded([*names, *added])])
    yield write


def for_terminal(text: str) -> str:
    """The text with its control characters spelt out, so that a terminal does not obey them."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


class _Lines(list[str]):
    """Catches what a `csv.writer` writes, one row an item."""

    write = list.append


def _csv_column(kind: type, cells: Sequence[Any]) -> Sequence[Any]:
    if kind is float:
        # orjson gives the same digits as repr, several times sooner.
        return orjson.dumps(cells).decode()[1:-1].replace("null", "").split(",")
    if kind is list:
        return _guarded([" ".join(cell) if cell else "" for cell in cells])
    texts = {cell: as_text(cell) for cell in set(cells)}
    return _guarded(list(map(texts.__getitem__, cells)))


def _guarded(texts: Sequence[str]) -> Sequence[str]:
    """The texts, with an apostrophe before each that a spreadsheet would run as a formula."""
    joined = "".join(texts)
    if not any(sign in joined for sign in FORMULA_SIGNS):
        return texts
    suspects = filter(FORMULA.match, set(texts))
    guards = {text: f"'{text}" for text in suspects if not readings(text.strip())}
    return list(map(guards.get, texts, texts)) if guards else texts


@contextmanager
def _json_lines(file: IO[bytes], source: Source, added: Mapping[str, type]) -> Iterator[Write]:
    names = [*source.names, *added]

    def write(chunk: Chunk, answers: Sequence[Sequence[Any]]) -> None:
        own = chunk.columns if source.separator else map(_json_value, chunk.columns)
        rows = (dict(zip(names, row, strict=True)) for row in zip(*own, *answers, strict=True))
        file.writelines(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)

    yield write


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


def _parquet(file: IO[bytes], source: Source, added: Mapping[str, type]) -> Any:
    # pyarrow takes long to load, and the other formats do not need it.
    from fitserve.tables.parquet import parquet_writer

    return parquet_writer(file, source, added)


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
def writer(out: Path | None, source: Source, added: Mapping[str, type]) -> Iterator[Write]:
    """Gives a function that writes a chunk and its added columns. Without `out`, it prints CSV.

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
