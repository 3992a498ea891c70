"""Opens a table of any format, wherever it is, to be read a chunk at a time."""

import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from fitserve.errors import UsageError
from fitserve.frames import is_frame, labelled_columns
from fitserve.schema.spellings import name_key
from fitserve.tables.archives import is_archive, unpack
from fitserve.tables.delimited import AS_WRITTEN, is_history, open_delimited
from fitserve.tables.locations import (
    HANDED_OVER,
    Location,
    check_location,
    first_bytes,
    is_file,
    is_named,
    is_standard_input,
)
from fitserve.tables.options import NO_OPTIONS, ReadOptions
from fitserve.tables.queries import open_query
from fitserve.tables.source import Chunk, Source
from fitserve.tables.text import TextFile, open_json_lines

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("[^\n]*?"\s*:|\})')


def open_table(
    location: Location, options: ReadOptions = NO_OPTIONS, expected: Sequence[str] = ()
) -> Source:
    """The format is found from the content. `expected` names may settle where the header is."""
    scratch = _Scratch()
    source = _open(location, options, frozenset(map(name_key, expected)), scratch)

    def chunks(scratch: _Scratch = scratch) -> Iterator[Chunk]:
        """Holds on to the copies for as long as they can be read."""
        yield from source.chunks()

    return replace(source, chunks=chunks, decimal=source.decimal or options.decimal)


class _Scratch:
    """Private folders for copies of what cannot be read twice. They go when this object does."""

    def folder(self) -> Path:
        folder = tempfile.mkdtemp(prefix="fitserve-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)


def _open(
    location: Location, options: ReadOptions, expected: Collection[str], scratch: _Scratch
) -> Source:
    check_location(location, options.sql)
    if options.sql:
        return open_query(location, options.sql, scratch.folder())
    if is_frame(location):
        return _open_frame(location)
    path = Path(location)
    if is_named(location) and path.is_dir():
        from fitserve.tables.parquet import open_parts

        return open_parts(path)
    if not is_file(location):
        path = _copy_of_stream(location, scratch.folder() / HANDED_OVER)
    table = unpack(path, scratch.folder()) if is_archive(path) else path
    with table.open(encoding="utf-8", errors="replace") as file:
        if is_history(file.readline(1 << 20).rstrip().split(",")):
            options = AS_WRITTEN
    return replace(_open_file(table, options, expected), file=path, decimal=options.decimal)


def _open_frame(frame: Any) -> Source:
    """Its rows count from 0, as their positions in the frame do."""
    labelled = labelled_columns(frame)
    chunk = Chunk.of(range(len(frame)), (column for _, column in labelled))
    source = Source(HANDED_OVER, [n.strip() for n, _ in labelled], lambda: iter([chunk]), "row")
    kinds = (
        str(column.dtype if hasattr(column, "dtype") else column.type) for _, column in labelled
    )
    categorical = compress(source.names, (k.startswith(("category", "dictionary")) for k in kinds))
    return replace(
        source, has_types=True, categorical=frozenset(categorical), estimated_rows=len(frame)
    )


def _copy_of_stream(location: str | Path, copy: Path) -> Path:
    if is_standard_input(location) and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("Nothing is piped to standard input. Pipe a table in, or name a file.")
    with (
        nullcontext(sys.stdin.buffer)
        if is_standard_input(location)
        else Path(location).open("rb") as stream,
        copy.open("wb") as file,
    ):
        shutil.copyfileobj(stream, file)
    return copy


def _open_file(path: Path, options: ReadOptions, expected: Collection[str]) -> Source:
    """A reader that takes a while to load is imported only for its own format."""
    magic = first_bytes(path, 4)
    if magic == b"PAR1" and path.suffix.lower() not in (".csv", ".tsv"):
        from fitserve.tables.parquet import open_parquet

        return open_parquet(path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from fitserve.tables.workbooks import open_workbook

        return open_workbook(path, options, expected)
    file = TextFile.open(path, options.encoding)
    start = "".join(line[:1000] for line, _ in zip(file.lines(), range(5), strict=False))
    if start.strip() and (_JSON_START.match(start) or path.suffix.lower() in (".jsonl", ".ndjson")):
        return open_json_lines(file)
    return open_delimited(file, options, expected)
