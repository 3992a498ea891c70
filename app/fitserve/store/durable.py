"""Writes that a crash or a full disk leaves either whole or not begun."""

import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

UNFINISHED = ".writing-"


def replace_file(path: Path, content: bytes) -> None:
    """Put a file in place of the old one, in one step."""
    draft = _draft(path)
    try:
        _write(draft, content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _flush_folder(path.parent)


def create_folder(path: Path, files: Mapping[str, bytes]) -> None:
    """Make a folder appear with all its files, in one step."""
    draft = _draft(path)
    try:
        draft.mkdir()
        for name, content in files.items():
            _write(draft / name, content)
        _flush_folder(draft)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _flush_folder(path.parent)


def _draft(path: Path) -> Path:
    # Not from tempfile, whose private permissions would hide it from a container's user.
    return path.with_name(UNFINISHED + secrets.token_hex(8))


def _write(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _flush_folder(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
