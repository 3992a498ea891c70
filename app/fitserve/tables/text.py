"""Turns a file's bytes into lines of text, and reads JSON Lines: one object on each of them."""

import io
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any, Self

from pydantic_core import from_json

from fitserve.checks import Finding
from fitserve.errors import BadTable
from fitserve.tables.source import CHUNK_CHARACTERS, CHUNK_ROWS, Chunk, Source

MAX_LINE = 32_000_000
MAX_KEYS = 10_000
MAX_CELL = 10_000_000

_BLOCK = 1 << 17
_FIRST_BLOCK = 1 << 16
_SAMPLED_BLOCKS = 32
_Record = tuple[int, dict[str, Any] | None]


@dataclass(frozen=True)
class TextFile:
    """A file with its encoding, and a note if that was a guess worth checking."""

    path: Path
    encoding: str
    notes: tuple[Finding, ...] = ()

    @classmethod
    def open(cls, path: Path, encoding: str | None) -> Self:
        _check_lines(path)
        if encoding or not (sample := _non_ascii_cells(path)):
            return cls(path, encoding or "utf-8")
        import chardet  # It takes a while to load, and most files are ASCII.

        found = chardet.detect(
            sample,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            prefer_superset=True,
            compat_names=False,
        )
        if not (encoding := found["encoding"]):
            raise BadTable(
                f"{path.name} is not CSV, Excel, Parquet or JSON Lines. Unpack it or save it as "
                "one of those. If it is text, name its encoding with --encoding."
            )
        if encoding.lower().startswith("utf"):
            return cls(path, encoding)
        note = f"Read the text as {encoding}. If letters look wrong, give --encoding."
        return cls(path, encoding, (Finding("encoding", note),))

    def lines(self) -> Iterator[str]:
        """The lines with their own endings, and without a byte-order mark."""
        for block in self.blocks():
            yield from io.StringIO(block, newline="")

    def blocks(self, skipped: int = 0, most: int = CHUNK_CHARACTERS) -> Iterator[str]:
        """Runs of whole lines, after so many skipped. They start short, for a look at the top."""
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                if "\0" in (first := file.readline().removeprefix("\ufeff")):
                    raise UnicodeError
                lines = islice(chain([first], iter(file.readline, "")), skipped, None)
                block, size = next(lines, ""), min(_FIRST_BLOCK, most)
                while block := block + file.read(size) + file.readline():
                    yield block
                    block, size = "", min(8 * size, most)
        except UnicodeError:
            raise BadTable(
                f"{self.path.name} is not all {self.encoding} text. Name its encoding with "
                "--encoding, or save it as UTF-8."
            ) from None


def _check_lines(path: Path) -> None:
    """Refuse a line that is too long to hold, before anything reads it whole."""
    start, size = 0, path.stat().st_size
    if size <= MAX_LINE:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while size - start > MAX_LINE and (last := _last_line_end(data, start)) >= 0:
            start = last + 1
    if size - start > MAX_LINE:
        raise BadTable(
            f"{path.name} has a line of over {MAX_LINE / 1e6:g} MB, which is the limit. Write each "
            "row on a line of its own."
        )


def _last_line_end(data: mmap.mmap, start: int) -> int:
    last = data.rfind(b"\n", start, start + MAX_LINE)
    return last if last >= 0 else data.rfind(b"\r", start, start + MAX_LINE)


def _non_ascii_cells(path: Path) -> bytes:
    """The cells that are not ASCII. Thousands of numbers around them would only blur the guess."""
    cells: dict[bytes, None] = {}
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        for block in islice(filterfalse(bytes.isascii, blocks), _SAMPLED_BLOCKS):
            cells.update((c, None) for c in re.split(rb"[,;\t\r\n]", block) if not c.isascii())
            if sum(map(len, cells)) >= _BLOCK:
                break
    return b"\n".join(cells)


def open_json_lines(file: TextFile) -> Source:
    """The columns are all the keys in the file, in the order in which they first appear."""
    keys: dict[str, Any] = {}
    for records in _records(file):
        for _, record in records:
            keys.update(record or ())
        if len(keys) > MAX_KEYS:
            message = f"{file.path.name} has over {MAX_KEYS:,} different keys, which is the limit."
            raise BadTable(f"{message} Key each line by the names of the columns.")
    if not keys or next(file.lines()).strip() == "[":
        raise BadTable(
            f"{file.path.name} is not JSON Lines. Write one whole object of up to {MAX_CELL:,} "
            "characters on each line, with no array around them: jq -c '.[]' does that."
        )

    def chunks() -> Iterator[Chunk]:
        fault = (
            f"Is not one whole JSON object of up to {MAX_CELL:,} characters. Correct the line, or "
            "remove it."
        )
        for records in _records(file, len(keys)):
            rows = [record or {} for _, record in records]
            yield Chunk.of(
                [line for line, _ in records],
                [[row.get(key) for row in rows] for key in keys],
                {row: fault for row, (_, record) in enumerate(records) if record is None},
            )

    names = [key.strip() for key in keys]
    return Source(file.path.name, names, chunks, "line", list(file.notes))


def _records(file: TextFile, width: int = 0) -> Iterator[list[_Record]]:
    """Lists of lines, each with its number and its object, or None if it holds no object."""
    held: list[_Record] = []
    size = 0
    for line, text in enumerate(file.lines(), 1):
        if text.isspace():
            continue
        try:
            record = from_json(text.removeprefix("\ufeff")) if len(text) <= MAX_CELL else None
        except ValueError:
            record = None
        held.append((line, record if isinstance(record, dict) else None))
        size += len(text) + width
        if len(held) == CHUNK_ROWS or size > CHUNK_CHARACTERS:
            yield held
            held, size = [], 0
    if held:
        yield held
