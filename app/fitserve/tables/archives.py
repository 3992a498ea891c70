"""Unpacks the one table in a gzip or zip file."""

import gzip
import lzma
import zipfile
import zlib
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO

from fitserve.errors import BadTable, listed, quoted
from fitserve.tables.locations import first_bytes

MAX_UNPACKED = 2_000_000_000
MAX_RATIO = 500
"""Only one line or a few bytes, repeated, pack tighter. It holds from `_SMALL` bytes on."""
_SMALL = 2_000_000

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype", "content.xml"}
_TABLES = {".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".xlsx", ".xls", ".ods"}
# zipfile raises RuntimeError for a password or an unknown method.
_DAMAGED = (
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
)


def is_archive(path: Path) -> bool:
    """A workbook is a zip file too, but no archive."""
    magic = first_bytes(path, 4)
    if magic != _ZIP:
        return magic.startswith(_GZIP)
    try:
        with zipfile.ZipFile(path) as archive:
            return _WORKBOOK_PARTS.isdisjoint(archive.namelist())
    except zipfile.BadZipFile:
        return path.suffix.lower() == ".zip"


def unpack(path: Path, folder: Path) -> Path:
    """The table's copy in the folder, under its own name, since messages use that."""
    try:
        if first_bytes(path, 2) == _GZIP:
            with gzip.open(path) as packed:
                name = path.stem if path.suffix.lower() == ".gz" else path.name
                copy = _copy(path, packed, folder / name)
        else:
            with zipfile.ZipFile(path) as archive:
                member = _the_table(path, archive)
                _check_size(path, member.file_size)
                with archive.open(member) as inner:
                    copy = _copy(path, inner, folder / PurePosixPath(member.filename).name)
    except _DAMAGED as error:
        cause = "it has a password" if "password" in str(error) else quoted(str(error))
        message = f"{path.name} cannot be unpacked: {cause}. Unpack it yourself, or fetch it again."
        raise BadTable(message) from None
    if is_archive(copy) or first_bytes(copy, 262)[257:] == b"ustar":
        raise BadTable(f"{path.name} holds another archive. Unpack it, and name the table.")
    return copy


def _the_table(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """The only file, or the only one that is named as a table. macOS adds hidden ones."""
    files = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or PurePosixPath(member.filename).name[:1] in ("", "."))
    ]
    tables = [file for file in files if PurePosixPath(file.filename).suffix.lower() in _TABLES]
    if len(found := tables or files) != 1:
        held = listed(member.filename for member in found) or "no file"
        raise BadTable(f"{path.name} holds {held}, not one table. Unpack it, and name the table.")
    return found[0]


def _copy(path: Path, packed: IO[bytes] | BufferedIOBase, copy: Path) -> Path:
    with copy.open("wb") as file:
        while block := packed.read(1 << 20):
            _check_size(path, file.tell() + len(block))
            file.write(block)
    return copy


def _check_size(path: Path, size: int) -> None:
    limit = min(MAX_UNPACKED, max(_SMALL, MAX_RATIO * path.stat().st_size))
    if size > limit:
        raise BadTable(
            f"{path.name} unpacks to over {limit / 1e6:,.0f} MB, which is the limit for its size. "
            "Unpack it yourself, and name the table or pipe it in."
        )
