"""Turns a file's bytes into lines of text."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import chardet

from fitserve.errors import BadTable

_BLOCK = 1 << 17


@dataclass(frozen=True)
class TextFile:
    """A file with its encoding, and a note if that was a guess worth checking."""

    path: Path
    encoding: str
    notes: tuple[str, ...] = ()

    @classmethod
    def open(cls, path: Path, encoding: str | None) -> Self:
        if encoding:
            return cls(path, encoding)
        found = chardet.detect(_telling_bytes(path), prefer_superset=True, compat_names=False)
        if not (encoding := found["encoding"]):
            raise BadTable(
                f"{path.name} is not CSV, Excel, Parquet or JSON Lines. Unpack it or save it as "
                "one of those. If it is text, name its encoding with --encoding."
            )
        if encoding.lower().startswith("utf") or _telling_bytes(path).isascii():
            return cls(path, encoding)
        note = f"Read the text as {encoding}. If letters look wrong, give --encoding."
        return cls(path, encoding, (note,))

    def lines(self) -> Iterator[str]:
        """The lines with their own endings, and without a byte-order mark."""
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                if first := file.readline().removeprefix(codecs.BOM_UTF8.decode()):
                    yield first
                yield from file
        except UnicodeError:
            raise BadTable(
                f"{self.path.name} is not all {self.encoding} text. Name its encoding with "
                "--encoding, or save it as UTF-8."
            ) from None


def _telling_bytes(path: Path) -> bytes:
    """The first block that is not plain ASCII, which is all that shows an encoding."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        first = next(blocks, b"")
        return next((b for b in blocks if not b.isascii()), first) if first.isascii() else first
